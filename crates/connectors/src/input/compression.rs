//! The codecs that a file's name can stand for.

use std::io::{self, BufRead, Cursor, Read};

use bzip2::bufread::MultiBzDecoder;
use flate2::bufread::{GzDecoder, ZlibDecoder};
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};
use yarnflow_storage::StoragePath;

/// Hadoop's blocks have 256 KiB by default.
const MAX_BLOCK_BYTES: usize = 64 << 20;
/// How the frames of the `lz4` command and of Snappy's own tools start. No block of Hadoop's is so
/// long that its length could start like that.
const LZ4_FRAME: &[u8] = b"\x04\x22\x4d\x18";
const SNAPPY_FRAME: &[u8] = b"\xff\x06\0\0";

/// A codec for files of text. A source tells it from the end of a file's name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// `.gz`
    Gzip,
    /// `.zst`
    Zstd,
    /// `.bz2`
    Bzip2,
    /// `.deflate`, which is zlib's format and Hadoop's default codec.
    Deflate,
    /// `.snappy`, in Hadoop's blocks.
    Snappy,
    /// `.lz4`, in Hadoop's blocks.
    Lz4,
}

impl Compression {
    pub(crate) fn extension(self) -> &'static str {
        match self {
            Self::Gzip => ".gz",
            Self::Zstd => ".zst",
            Self::Bzip2 => ".bz2",
            Self::Deflate => ".deflate",
            Self::Snappy => ".snappy",
            Self::Lz4 => ".lz4",
        }
    }

    pub(crate) fn of(path: &StoragePath) -> Option<Self> {
        match path.name().rsplit_once('.')?.1.to_ascii_lowercase().as_str() {
            "gz" | "gzip" => Some(Self::Gzip),
            "zst" | "zstd" => Some(Self::Zstd),
            "bz2" => Some(Self::Bzip2),
            "deflate" => Some(Self::Deflate),
            "snappy" => Some(Self::Snappy),
            "lz4" => Some(Self::Lz4),
            _ => None,
        }
    }

    pub(crate) fn decoder(self, mut input: impl BufRead + 'static) -> io::Result<Box<dyn Read>> {
        let head = input.fill_buf()?;
        Ok(match self {
            Self::Gzip => Streams::boxed(input, GzDecoder::new, GzDecoder::into_inner),
            Self::Deflate => Streams::boxed(input, ZlibDecoder::new, ZlibDecoder::into_inner),
            Self::Zstd => Box::new(ZstdFrames { input, frame: FrameDecoder::new() }),
            Self::Bzip2 => Box::new(MultiBzDecoder::new(input)),
            Self::Snappy if head.starts_with(SNAPPY_FRAME) => {
                Box::new(snap::read::FrameDecoder::new(input))
            }
            Self::Lz4 if head.starts_with(LZ4_FRAME) => {
                let open = |input| lz4_flex::frame::FrameDecoder::new(WithinFrame(input));
                Streams::boxed(input, open, |decoder| decoder.into_inner().0)
            }
            Self::Snappy => HadoopBlocks::boxed(input, |chunk, out| {
                snap::raw::Decoder::new().decompress(chunk, out).map_err(io::Error::other)
            }),
            Self::Lz4 => HadoopBlocks::boxed(input, |chunk, out| {
                lz4_flex::decompress_into(chunk, out).map_err(io::Error::other)
            }),
        })
    }
}

/// Reads stream after stream, as `cat` joins them, and passes over zeros that pad them.
struct Streams<R, D> {
    decoder: Option<D>,
    open: fn(R) -> D,
    close: fn(D) -> R,
}

impl<R: BufRead + 'static, D: Read + 'static> Streams<R, D> {
    fn boxed(input: R, open: fn(R) -> D, close: fn(D) -> R) -> Box<dyn Read> {
        Box::new(Self { decoder: Some(open(input)), open, close })
    }
}

impl<R: BufRead, D: Read> Read for Streams<R, D> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(mut decoder) = self.decoder.take() {
            let count = decoder.read(buffer);
            if buffer.is_empty() || !matches!(count, Ok(0)) {
                self.decoder = Some(decoder);
                return count;
            }
            let mut input = (self.close)(decoder);
            while input.fill_buf()?.first() == Some(&0) {
                input.consume(1);
            }
            self.decoder = (!input.fill_buf()?.is_empty()).then(|| (self.open)(input));
        }
        Ok(0)
    }
}

/// Input that must not end, since `lz4_flex` takes an end between two blocks for that of the frame.
struct WithinFrame<R>(R);

impl<R: Read> Read for WithinFrame<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if !buffer.is_empty() => Err(io::Error::other("it ends within a frame")),
            count => Ok(count),
        }
    }
}

/// Decompresses a chunk into the start of a buffer, and returns how much of that it has filled.
type Decompress = fn(&[u8], &mut [u8]) -> io::Result<usize>;

/// What Hadoop's `BlockCompressorStream` writes. A block is its plain length and then compressed
/// chunks, each after its own length.
struct HadoopBlocks<R> {
    input: R,
    decompress: Decompress,
    block: Cursor<Vec<u8>>,
}

impl<R: BufRead + 'static> HadoopBlocks<R> {
    fn boxed(input: R, decompress: Decompress) -> Box<dyn Read> {
        Box::new(Self { input, decompress, block: Cursor::default() })
    }

    fn buffer_of_next_length(&mut self) -> io::Result<Vec<u8>> {
        let mut length = [0; 4];
        self.input.read_exact(&mut length)?;
        match u32::from_be_bytes(length) as usize {
            length @ ..=MAX_BLOCK_BYTES => Ok(vec![0; length]),
            _ => Err(io::Error::other("it is not in Hadoop's blocks of up to 64 MiB")),
        }
    }

    fn next_block(&mut self) -> io::Result<Vec<u8>> {
        let (mut block, mut filled) = (self.buffer_of_next_length()?, 0);
        while filled < block.len() {
            let mut chunk = self.buffer_of_next_length()?;
            self.input.read_exact(&mut chunk)?;
            filled += (self.decompress)(&chunk, &mut block[filled..])?;
        }
        Ok(block)
    }
}

impl<R: BufRead + 'static> Read for HadoopBlocks<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.block.fill_buf()?.is_empty() && !self.input.fill_buf()?.is_empty() {
            self.block = Cursor::new(self.next_block()?);
        }
        self.block.read(buffer)
    }
}

/// Reads frame after frame and verifies their checksums, which `ruzstd` leaves to its caller.
struct ZstdFrames<R> {
    input: R,
    frame: FrameDecoder,
}

impl<R: BufRead> ZstdFrames<R> {
    fn next_frame(&mut self) -> io::Result<()> {
        match self.frame.reset(&mut self.input) {
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                length,
                ..
            })) => io::copy(&mut (&mut self.input).take(length.into()), &mut io::sink()).map(drop),
            result => result.map_err(io::Error::other),
        }
    }
}

impl<R: BufRead> Read for ZstdFrames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.frame.can_collect() == 0 {
            if !self.frame.is_finished() {
                let one_block = BlockDecodingStrategy::UptoBlocks(1);
                self.frame.decode_blocks(&mut self.input, one_block).map_err(io::Error::other)?;
                continue;
            }
            let stored = self.frame.get_checksum_from_data();
            if stored.is_some() && stored != self.frame.get_calculated_checksum() {
                return Err(io::Error::other("a frame does not match its checksum"));
            }
            if self.input.fill_buf()?.is_empty() {
                return Ok(0);
            }
            self.next_frame()?;
        }
        self.frame.read(buffer)
    }
}
