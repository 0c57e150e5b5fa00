//! Readers and writers for task threads, which run away from tokio and may block.
//!
//! On a local file they make plain system calls on the caller's thread.

use std::fs::File;
use std::io::{self, Read, Take, Write};
use std::iter;
use std::ops::Range;
use std::path::Path;

use bytes::{Buf, Bytes};
use futures::{StreamExt, TryStreamExt};

use crate::error::{During, Fault};
use crate::{CreateOptions, Error, Reader, Scan, Status, Storage, StoragePath, Writer, local};

/// Reads a range of a file. Its errors name the file.
pub struct BlockingReader(Input);

enum Input {
    Local { file: Take<File>, path: StoragePath },
    Remote { chunks: Reader, unread: Bytes, storage: Storage },
}

/// Writes a new file, without a buffer of its own. Its errors name the file.
pub struct BlockingWriter(Output);

enum Output {
    Local { file: File, path: StoragePath },
    Remote { writer: Writer, storage: Storage },
}

impl Storage {
    /// Entries of a directory, in no order, of which only a few are in memory at a time.
    pub fn scan_blocking(
        &self,
        directory: &StoragePath,
        scan: Scan<'_>,
    ) -> Result<impl Iterator<Item = Result<Status, Error>> + use<>, Error> {
        let (mut entries, storage) = (self.block_on(self.scan(directory, scan))?, self.clone());
        Ok(iter::from_fn(move || storage.block_on(entries.next())))
    }

    /// Like [`open`](Self::open), for a thread that is not tokio's.
    pub fn open_blocking(
        &self,
        path: &StoragePath,
        range: Range<u64>,
    ) -> Result<BlockingReader, Error> {
        Ok(BlockingReader(match path.as_local() {
            Some(file) => Input::Local {
                file: local::open(file, range).during("read", path)?,
                path: path.clone(),
            },
            None => Input::Remote {
                chunks: self.block_on(self.open(path, range))?,
                unread: Bytes::new(),
                storage: self.clone(),
            },
        }))
    }

    /// Like [`create`](Self::create), for a thread that is not tokio's.
    pub fn create_blocking(
        &self,
        path: &StoragePath,
        options: CreateOptions,
    ) -> Result<BlockingWriter, Error> {
        Ok(BlockingWriter(match path.as_local() {
            Some(file) => Output::Local {
                file: local::create(file, options).during("create", path)?,
                path: path.clone(),
            },
            None => Output::Remote {
                writer: self.block_on(self.create(path, options))?,
                storage: self.clone(),
            },
        }))
    }
}

impl Read for BlockingReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.0 {
            Input::Local { file, path } => naming(file.read(buffer), "read", path),
            Input::Remote { chunks, unread, storage } => {
                while unread.is_empty() {
                    let Some(chunk) = storage.block_on(chunks.try_next())? else { return Ok(0) };
                    *unread = chunk;
                }
                let length = unread.len().min(buffer.len());
                unread.copy_to_slice(&mut buffer[..length]);
                Ok(length)
            }
        }
    }
}

impl BlockingWriter {
    /// See [`Writer::close`].
    pub fn close(self) -> Result<(), Error> {
        match self.0 {
            Output::Local { file, path } => {
                local::close(file, Path::new(path.path())).during("finish writing", &path)
            }
            Output::Remote { writer, storage } => storage.block_on(writer.close()),
        }
    }
}

impl Write for BlockingWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.0 {
            Output::Local { file, path } => naming(file.write(bytes), "write", path),
            Output::Remote { writer, storage } => {
                storage.block_on(writer.write(Bytes::copy_from_slice(bytes)))?;
                Ok(bytes.len())
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Adds the path to an error, and keeps its kind so that an interrupted call is still repeated.
fn naming(result: io::Result<usize>, action: &str, path: &StoragePath) -> io::Result<usize> {
    result.map_err(|error| io::Error::new(error.kind(), Fault::from(error).during(action, path)))
}
