//! The bytes of a file, decompressed if its name says so.

use std::cell::Cell;
use std::io::{self, BufReader, Read};
use std::rc::Rc;

use yarnflow_storage::{BlockingReader, Storage, StoragePath};

use super::{Compression, FileSplit};
use crate::error::FileError;

const COMPRESSED_BUFFER_BYTES: usize = 64 << 10;

/// How files start that are not plain UTF-8, what they are, and what to do about it.
const SIGNATURES: &[(&[u8], &str)] = &[
    (b"\x1f\x8b", "is compressed with gzip; give it a name that ends with `.gz`"),
    (b"\x28\xb5\x2f\xfd", "is compressed with zstd; give it a name that ends with `.zst`"),
    (b"\xfd7zXZ\0", "is compressed with xz, which cannot be read; use gzip or zstd"),
    (b"\x89LZO\0", "is compressed with LZO, which cannot be read; use gzip or zstd"),
    (b"\x04\x22\x4d\x18", "is compressed with LZ4; give it a name that ends with `.lz4`"),
    (b"BZh91AY&SY", "is compressed with bzip2; give it a name that ends with `.bz2`"),
    (b"\x78\x9c", "is compressed with zlib; give it a name that ends with `.deflate`"),
    (b"Obj\x01", "is an Avro file, which cannot be read; convert it to Parquet"),
    (b"SEQ\x06", "is a SequenceFile, which cannot be read; convert it to Parquet"),
    (b"PK\x03\x04", "is a zip archive or a workbook; unpack it, or save it as UTF-8 text"),
    (b"PAR1\x15", "is a Parquet file; read it with the `Parquet` format"),
    (b"\xff\xfe", "is UTF-16 text; save it as UTF-8"),
    (b"\xfe\xff", "is UTF-16 text; save it as UTF-8"),
];

/// Refuses a file whose first bytes show that it is no text, which would be all undecodable.
pub(crate) fn check_signature(path: &StoragePath, head: &[u8]) -> Result<(), FileError> {
    let advice = match (head, SIGNATURES.iter().find(|(start, _)| head.starts_with(start))) {
        (_, Some((_, advice))) => advice,
        // Text can start with these letters too, but has no zero bytes.
        ([b'O', b'R', b'C', rest @ ..], _) if rest.contains(&0) => {
            "is an ORC file, which cannot be read; convert it to Parquet"
        }
        // The lengths of a block and of its first chunk.
        ([0, a, b, c, 0, ..], _) if [a, b, c] != [&0; 3] => {
            "is no text; if it is Hadoop's Snappy or LZ4, end its name with `.snappy` or `.lz4`"
        }
        _ => return Ok(()),
    };
    Err(FileError::NotText { path: path.clone(), advice })
}

/// The file of `split`, from `offset` on. A compressed one can be read only from 0.
pub(crate) fn open(
    storage: &Storage,
    split: &FileSplit,
    offset: u64,
) -> Result<Box<dyn Read>, FileError> {
    let (path, length) = (split.path.clone(), split.file_length);
    let input = storage.open_blocking(&path, offset..length)?;
    let has_failed = Rc::<Cell<bool>>::default();
    let file = Whole {
        has_failed: has_failed.clone(),
        input,
        path: path.clone(),
        length,
        unread: length.saturating_sub(offset),
    };
    let Some(compression) = Compression::of(&path) else { return Ok(Box::new(file)) };
    let input = BufReader::with_capacity(COMPRESSED_BUFFER_BYTES, file);
    let decoder = compression.decoder(input);
    let decoder = decoder.map_err(|source| FileError::Compressed { path: path.clone(), source })?;
    Ok(Box::new(Decompressed { decoder, path, input_has_failed: has_failed }))
}

/// Fails if a file ends before the length that it was found with.
struct Whole {
    input: BlockingReader,
    path: StoragePath,
    length: u64,
    unread: u64,
    has_failed: Rc<Cell<bool>>,
}

impl Read for Whole {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer).inspect_err(|_| self.has_failed.set(true))?;
        if count == 0 && self.unread > 0 && !buffer.is_empty() {
            let (path, length) = (self.path.clone(), self.length);
            return Err(io::Error::other(FileError::Shrunk { path, length }));
        }
        self.unread -= count as u64;
        Ok(count)
    }
}

/// Adds the file's name to a decoder's errors.
struct Decompressed {
    decoder: Box<dyn Read>,
    path: StoragePath,
    /// Only then is the file itself not at fault, and a restart worth trying.
    input_has_failed: Rc<Cell<bool>>,
}

impl Read for Decompressed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.decoder.read(buffer).map_err(|source| {
            let (kind, path) = (source.kind(), self.path.clone());
            let error = FileError::Compressed { path, source };
            match self.input_has_failed.get() {
                true => io::Error::new(kind, error),
                false => io::Error::other(error.into_failure()),
            }
        })
    }
}
