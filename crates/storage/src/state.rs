//! The bytes of a checkpoint's states: inline when they are small, else each in a file.

use std::collections::HashMap;
use std::io::{self, BufWriter, Read, Write};

use async_recursion::async_recursion as boxed;
use futures::TryStreamExt;
use yarnflow_core::checkpoint::StateData;

use crate::error::{During, Fault};
use crate::format::{Format, HEADER_BYTES};
use crate::publish::{PRIVATE_FILE, unique_name};
use crate::{
    BlockingWriter, CreateOptions, Error, ErrorKind, FormatError, MANIFEST_FILE, Manifest, Storage,
    StoragePath,
};

/// The most that goes into the manifest. Flink's threshold is 20 KiB.
const MAX_INLINE_BYTES: usize = 16 << 10;
/// Serializers write a few bytes at a time.
const BUFFER_BYTES: usize = 256 << 10;

const FORMAT: Format = Format { magic: b"YFLWSTAT", description: "a Yarnflow state file" };

impl Storage {
    /// Stores what `write` writes, as part of the checkpoint in `directory`. This blocks.
    ///
    /// A small state touches no file system. For a larger one the directory is created, and a
    /// failure leaves no file in it.
    pub fn write_state(
        &self,
        directory: &StoragePath,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<StateData, Error> {
        let path = directory.join(&unique_name("state"));
        let mut output = StateWriter::new(self, &path);
        let written = {
            let mut buffered = BufWriter::with_capacity(BUFFER_BYTES, &mut output);
            let written = write(&mut buffered).and_then(|()| buffered.flush());
            // Dropping it would try the failed write again.
            let _ = buffered.into_parts();
            written
        };
        let has_file = output.file.is_some();
        let data = written.map_err(|error| recover(error, "write", &path));
        let data = data.and_then(|()| output.finish());
        if data.is_err() && has_file {
            self.block_on(self.discard(&path));
        }
        data
    }

    /// Reads and verifies a state of the checkpoint in `directory`. This blocks.
    pub fn read_state(&self, directory: &StoragePath, data: &StateData) -> Result<Vec<u8>, Error> {
        let (path, length, checksum) = match data {
            StateData::Inline(bytes) => return Ok(bytes.clone()),
            StateData::File { name, length, checksum } => (directory.join(name), *length, checksum),
        };
        check_length(self.block_on(self.status(&path))?.length, length).during("read", &path)?;
        let mut bytes = Vec::with_capacity(length as usize);
        let mut file = self.open_blocking(&path, 0..length)?;
        file.read_to_end(&mut bytes).map_err(|error| recover(error, "read", &path))?;
        FORMAT.body(&bytes).during("read", &path)?;
        if crc32fast::hash(&bytes) != *checksum {
            return Err(FormatError::Checksum).during("read", &path);
        }
        bytes.drain(..HEADER_BYTES);
        Ok(bytes)
    }

    /// Checks, by one listing, that `directory` has each file of `manifest` at its length.
    #[boxed]
    pub async fn check_files(
        &self,
        directory: &StoragePath,
        manifest: &Manifest,
    ) -> Result<(), Error> {
        let entries = self.list(directory).await?;
        let lengths: HashMap<_, _> = entries.iter().map(|e| (e.path.name(), e.length)).collect();
        for part in &manifest.parts {
            let StateData::File { name, length, .. } = &part.data else { continue };
            let checked = match lengths.get(name.as_str()) {
                Some(&found) => check_length(found, *length).map_err(Fault::from),
                None => Err(Fault::new(ErrorKind::NotFound, "the file is missing")),
            };
            checked.map_err(|fault| {
                let action = format!("restore `{}` from", part.label.operator_name);
                fault.during(action, &directory.join(name))
            })?;
        }
        Ok(())
    }

    /// Does what [`check_files`](Self::check_files) does, and then reads each file for its checksum.
    #[boxed]
    pub async fn verify_files(
        &self,
        directory: &StoragePath,
        manifest: &Manifest,
    ) -> Result<(), Error> {
        self.check_files(directory, manifest).await?;
        for part in &manifest.parts {
            let StateData::File { name, length, checksum } = &part.data else { continue };
            let path = directory.join(name);
            let mut chunks = self.open(&path, 0..*length).await?;
            let mut found = crc32fast::Hasher::new();
            while let Some(chunk) = chunks.try_next().await? {
                found.update(&chunk);
            }
            if found.finalize() != *checksum {
                return Err(FormatError::Checksum).during("read", &path);
            }
        }
        Ok(())
    }

    /// Removes the savepoint or checkpoint at `path`, which is its directory or its manifest.
    ///
    /// Only an intact manifest and the files that it lists are removed, and the directory if that
    /// empties it, so a mistyped path deletes nobody's data.
    #[boxed]
    pub async fn dispose_checkpoint(&self, path: &StoragePath) -> Result<(), Error> {
        let parent = path.parent().filter(|_| path.name() == MANIFEST_FILE);
        let directory = parent.as_ref().unwrap_or(path);
        let manifest_file = directory.join(MANIFEST_FILE);
        for part in self.read_record::<Manifest>(&manifest_file).await?.parts {
            if let StateData::File { name, .. } = part.data {
                self.delete(&directory.join(&name)).await?;
            }
        }
        // It goes last, so that an interrupted disposal can be repeated.
        self.delete(&manifest_file).await?;
        if self.list(directory).await?.is_empty() {
            self.delete(directory).await?;
        }
        Ok(())
    }
}

fn check_length(length: u64, expected: u64) -> Result<(), FormatError> {
    if length == expected { Ok(()) } else { Err(FormatError::WrongLength { length, expected }) }
}

/// Unwraps an error of ours that passed through `std::io`, and attributes any other to `path`.
fn recover(error: io::Error, action: &str, path: &StoragePath) -> Error {
    error.downcast().unwrap_or_else(|error| Fault::from(error).during(action, path))
}

/// Gathers bytes in memory until they are too many, and then moves on to a file.
struct StateWriter<'a> {
    storage: &'a Storage,
    path: &'a StoragePath,
    inline: Vec<u8>,
    file: Option<BlockingWriter>,
    length: u64,
    checksum: crc32fast::Hasher,
}

impl<'a> StateWriter<'a> {
    fn new(storage: &'a Storage, path: &'a StoragePath) -> Self {
        let mut checksum = crc32fast::Hasher::new();
        checksum.update(&FORMAT.header());
        let length = HEADER_BYTES as u64;
        Self { storage, path, inline: Vec::new(), file: None, length, checksum }
    }

    fn finish(self) -> Result<StateData, Error> {
        let Some(file) = self.file else { return Ok(StateData::Inline(self.inline)) };
        file.close()?;
        let (name, checksum) = (self.path.name().to_owned(), self.checksum.finalize());
        Ok(StateData::File { name, length: self.length, checksum })
    }
}

impl Write for StateWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.file.is_none() && self.inline.len() + bytes.len() > MAX_INLINE_BYTES {
            let options = CreateOptions { mode: PRIVATE_FILE, ..CreateOptions::default() };
            let file = self.storage.create_blocking(self.path, options)?;
            let start = [FORMAT.header(), std::mem::take(&mut self.inline)].concat();
            self.file.insert(file).write_all(&start)?;
        }
        match &mut self.file {
            Some(file) => file.write_all(bytes)?,
            None => self.inline.extend_from_slice(bytes),
        }
        self.length += bytes.len() as u64;
        self.checksum.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
