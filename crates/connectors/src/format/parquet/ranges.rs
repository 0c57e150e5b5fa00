//! Lets the `parquet` crate read a file in storage, with few calls and little memory.
//!
//! It asks for one page at a time, from each column in turn. Opening the file for each would be
//! slow on HDFS, and fetching a whole row group would take as much memory as its writer chose.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use parking_lot::Mutex;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use yarnflow_storage::{Storage, StoragePath};

use crate::error::FileError;

/// How much of a column is fetched at once, unless a page is larger.
const WINDOW_BYTES: u64 = 2 << 20;

/// A file, and the latest bytes that were fetched from each of some column chunks.
#[derive(Clone)]
pub(super) struct Ranges {
    storage: Storage,
    path: StoragePath,
    length: u64,
    buffers: Arc<Mutex<Vec<BufferedRange>>>,
    storage_has_failed: Arc<AtomicBool>,
}

struct BufferedRange {
    chunk: Range<u64>,
    start: u64,
    bytes: Bytes,
}

/// Where in its file a column chunk is.
pub(super) fn range_of(chunk: &ColumnChunkMetaData) -> Range<u64> {
    // Some writers give 0 for a dictionary that they did not write.
    let dictionary = chunk.dictionary_page_offset().filter(|offset| *offset > 0);
    let start = dictionary.unwrap_or(chunk.data_page_offset()).cast_unsigned();
    start..start.saturating_add(chunk.compressed_size().cast_unsigned())
}

impl Ranges {
    pub(super) fn new(storage: &Storage, path: &StoragePath, length: u64) -> Self {
        Self {
            storage: storage.clone(),
            path: path.clone(),
            length,
            buffers: Arc::default(),
            storage_has_failed: Arc::default(),
        }
    }

    /// The same file, ready for `chunks` to be read.
    pub(super) fn of_chunks(&self, chunks: &[ColumnChunkMetaData]) -> Self {
        let buffer =
            |chunk| BufferedRange { chunk: range_of(chunk), start: 0, bytes: Bytes::new() };
        Self { buffers: Arc::new(Mutex::new(chunks.iter().map(buffer).collect())), ..self.clone() }
    }

    /// The job's error for a failed read. A restart is worth trying only if storage was at fault.
    pub(super) fn unreadable(&self, reason: impl ToString) -> yarnflow_dataflow::Error {
        let error = FileError::Unreadable { path: self.path.clone(), reason: reason.to_string() };
        if self.storage_has_failed.load(Ordering::Relaxed) {
            error.into()
        } else {
            error.unrecoverable()
        }
    }

    fn fetch(&self, range: Range<u64>) -> io::Result<Bytes> {
        let length = range.end - range.start;
        let mut bytes = Vec::with_capacity(length as usize);
        let input = self.storage.open_blocking(&self.path, range).map_err(io::Error::from);
        let read = input.and_then(|mut input| input.read_to_end(&mut bytes));
        read.inspect_err(|_| self.storage_has_failed.store(true, Ordering::Relaxed))?;
        if (bytes.len() as u64) < length {
            let (path, length) = (self.path.clone(), self.length);
            return Err(io::Error::other(FileError::Shrunk { path, length }));
        }
        Ok(bytes.into())
    }

    /// At least `least` bytes from `start` on, and whatever follows them in the same buffer.
    fn at(&self, start: u64, least: usize) -> Result<Bytes> {
        let end = start.checked_add(least as u64).filter(|end| *end <= self.length);
        let end = end.ok_or_else(|| ParquetError::EOF("it points past its own end".into()))?;
        let mut buffers = self.buffers.lock();
        let Some(buffer) = buffers.iter_mut().find(|buffer| buffer.chunk.contains(&start)) else {
            return Ok(self.fetch(start..end)?);
        };
        if start < buffer.start || end > buffer.start + buffer.bytes.len() as u64 {
            let ahead = (start + WINDOW_BYTES).min(buffer.chunk.end).min(self.length);
            (buffer.start, buffer.bytes) = (start, self.fetch(start..end.max(ahead))?);
        }
        Ok(buffer.bytes.slice((start - buffer.start) as usize..))
    }
}

impl Length for Ranges {
    fn len(&self) -> u64 {
        self.length
    }
}

impl ChunkReader for Ranges {
    type T = Cursor;

    fn get_read(&self, start: u64) -> Result<Cursor> {
        Ok(Cursor { file: self.clone(), position: start, unread: Bytes::new() })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        Ok(self.at(start, length)?.slice(..length))
    }
}

/// Reads a page's header, whose length is not known before.
pub(super) struct Cursor {
    file: Ranges,
    position: u64,
    unread: Bytes,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unread.is_empty() {
            let wanted = self.file.length.saturating_sub(self.position).min(buffer.len() as u64);
            self.unread = self.file.at(self.position, wanted as usize)?;
            self.position += self.unread.len() as u64;
        }
        let length = self.unread.len().min(buffer.len());
        buffer[..length].copy_from_slice(&self.unread.split_to(length));
        Ok(length)
    }
}
