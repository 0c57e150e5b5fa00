//! The bytes of a new file, compressed if the sink says so.

use std::io::{self, Write};

use bzip2::write::BzEncoder;
use flate2::write::{GzEncoder, ZlibEncoder};
use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use yarnflow_dataflow::Result;
use yarnflow_storage::BlockingWriter;

use crate::format::{OpenFile, WriteFormat};
use crate::input::Compression;

/// Even if it does not shrink, such a block fits the 256 KiB of Hadoop's decompressors.
const HADOOP_BLOCK_BYTES: usize = 128 << 10;
/// Each open file has an encoder, which takes 1.2 MB at this level and 7.6 MB at the highest.
const BZIP2_LEVEL: bzip2::Compression = bzip2::Compression::fast();
const ZSTD_FRAME_BYTES: usize = 1 << 20;

/// A file of records.
pub(super) enum RecordFile<F> {
    Plain(F),
    Compressed(Box<dyn Output>),
}

impl<F: OpenFile> RecordFile<F> {
    pub(super) fn create<T>(
        format: &impl WriteFormat<T, File = F>,
        compression: Option<Compression>,
        file: BlockingWriter,
    ) -> Result<Self> {
        if compression.is_none() {
            return format.create(file).map(Self::Plain);
        }
        let mut output = output(compression, file);
        output.write_all(format.header())?;
        Ok(Self::Compressed(output))
    }

    pub(super) fn append<T>(
        &mut self,
        format: &impl WriteFormat<T, Buffer = F::Buffer>,
        records: F::Buffer,
    ) -> Result<()> {
        match self {
            Self::Plain(file) => file.append(records),
            Self::Compressed(_) => self.append_packed(format.pack(records)?),
        }
    }

    pub(super) fn append_packed(&mut self, bytes: Vec<u8>) -> Result<()> {
        match self {
            Self::Plain(file) => file.append_packed(bytes),
            Self::Compressed(output) => Ok(output.write_all(&bytes)?),
        }
    }

    pub(super) fn held_bytes(&self) -> usize {
        if let Self::Plain(file) = self { file.held_bytes() } else { 0 }
    }

    pub(super) fn release(&mut self) -> Result<()> {
        if let Self::Plain(file) = self { file.release() } else { Ok(()) }
    }

    pub(super) fn finish(self) -> Result<()> {
        match self {
            Self::Plain(file) => file.finish(),
            Self::Compressed(output) => Ok(output.end()?.close()?),
        }
    }
}

/// Takes the text of a file.
pub(super) trait Output: Write {
    /// Writes what is held back, and gives the file to be closed.
    fn end(self: Box<Self>) -> io::Result<BlockingWriter>;
}

pub(super) fn output(compression: Option<Compression>, file: BlockingWriter) -> Box<dyn Output> {
    let Some(compression) = compression else { return Box::new(file) };
    match compression {
        Compression::Gzip => Box::new(GzEncoder::new(file, flate2::Compression::default())),
        Compression::Deflate => Box::new(ZlibEncoder::new(file, flate2::Compression::default())),
        Compression::Bzip2 => Box::new(BzEncoder::new(file, BZIP2_LEVEL)),
        Compression::Zstd => Blocks::boxed(file, ZSTD_FRAME_BYTES, |text| {
            Ok(compress_to_vec(text, CompressionLevel::Fastest))
        }),
        Compression::Snappy => Blocks::boxed(file, HADOOP_BLOCK_BYTES, |text| {
            Ok(hadoop_block(text, &snap::raw::Encoder::new().compress_vec(text)?))
        }),
        Compression::Lz4 => Blocks::boxed(file, HADOOP_BLOCK_BYTES, |text| {
            Ok(hadoop_block(text, &lz4_flex::compress(text)))
        }),
    }
}

fn hadoop_block(text: &[u8], compressed: &[u8]) -> Vec<u8> {
    let lengths = [text, compressed].map(|bytes| (bytes.len() as u32).to_be_bytes());
    [lengths.as_flattened(), compressed].concat()
}

impl Output for BlockingWriter {
    fn end(self: Box<Self>) -> io::Result<BlockingWriter> {
        Ok(*self)
    }
}

impl Output for GzEncoder<BlockingWriter> {
    fn end(self: Box<Self>) -> io::Result<BlockingWriter> {
        (*self).finish()
    }
}

impl Output for ZlibEncoder<BlockingWriter> {
    fn end(self: Box<Self>) -> io::Result<BlockingWriter> {
        (*self).finish()
    }
}

impl Output for BzEncoder<BlockingWriter> {
    fn end(self: Box<Self>) -> io::Result<BlockingWriter> {
        (*self).finish()
    }
}

type Compress = fn(&[u8]) -> io::Result<Vec<u8>>;

/// Compresses each block of `size` bytes on its own.
struct Blocks {
    file: BlockingWriter,
    size: usize,
    compress: Compress,
    block: Vec<u8>,
}

impl Blocks {
    fn boxed(file: BlockingWriter, size: usize, compress: Compress) -> Box<dyn Output> {
        Box::new(Self { file, size, compress, block: Vec::new() })
    }
}

impl Write for Blocks {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        if self.block.len() == self.size {
            self.flush()?;
        }
        let length = text.len().min(self.size - self.block.len());
        self.block.extend_from_slice(&text[..length]);
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        if !self.block.is_empty() {
            self.file.write_all(&(self.compress)(&self.block)?)?;
            self.block.clear();
        }
        Ok(())
    }
}

impl Output for Blocks {
    fn end(mut self: Box<Self>) -> io::Result<BlockingWriter> {
        self.flush().map(|()| self.file)
    }
}
