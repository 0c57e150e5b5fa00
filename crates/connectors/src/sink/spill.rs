//! A local file in which the records of partitions without an open file wait.
//!
//! Each chunk starts with the place of its partition's previous one. So memory holds one place for
//! each partition, however much has been written.

use std::env;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use crate::error::FileError;

const BUFFER_BYTES: usize = 64 << 10;
const LINK_BYTES: usize = 16;

/// Where a chunk's bytes are, after its link. No chunk is at offset 0.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Chunk {
    offset: u64,
    length: u64,
}

/// Has no name, so it goes with its process.
#[derive(Default)]
pub(super) struct Spill {
    file: Option<BufWriter<File>>,
    length: u64,
}

impl Spill {
    pub(super) fn length(&self) -> u64 {
        self.length
    }

    /// Adds a chunk after `last`, and makes it the last.
    pub(super) fn append(&mut self, last: &mut Chunk, bytes: &[u8]) -> Result<(), FileError> {
        let link = [last.offset, last.length].map(u64::to_le_bytes);
        self.with_file(|file| {
            file.write_all(link.as_flattened()).and_then(|()| file.write_all(bytes))
        })?;
        *last = Chunk { offset: self.length + LINK_BYTES as u64, length: bytes.len() as u64 };
        self.length = last.offset + last.length;
        Ok(())
    }

    /// The chunks up to `last`, in the order in which they were added.
    pub(super) fn chain(&mut self, mut last: Chunk) -> Result<Vec<Chunk>, FileError> {
        let mut chunks = Vec::new();
        while last.offset > 0 {
            chunks.push(last);
            let mut link = [[0; LINK_BYTES / 2]; 2];
            self.read_at(link.as_flattened_mut(), last.offset - LINK_BYTES as u64)?;
            let [offset, length] = link.map(u64::from_le_bytes);
            last = Chunk { offset, length };
        }
        chunks.reverse();
        Ok(chunks)
    }

    pub(super) fn read(&mut self, chunk: Chunk) -> Result<Vec<u8>, FileError> {
        let mut bytes = vec![0; chunk.length as usize];
        self.read_at(&mut bytes, chunk.offset).map(|()| bytes)
    }

    fn read_at(&mut self, bytes: &mut [u8], offset: u64) -> Result<(), FileError> {
        self.with_file(|file| {
            file.flush().and_then(|()| file.get_ref().read_exact_at(bytes, offset))
        })
    }

    fn with_file(
        &mut self,
        work: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
    ) -> Result<(), FileError> {
        let outcome = match &mut self.file {
            Some(file) => work(file),
            empty => tempfile::tempfile_in(directory())
                .and_then(|file| work(empty.insert(BufWriter::with_capacity(BUFFER_BYTES, file)))),
        };
        outcome.map_err(|source| FileError::Spill { directory: directory(), source })
    }
}

/// A NodeManager names the disks that its containers may fill.
fn directory() -> PathBuf {
    let given = env::var("LOCAL_DIRS").unwrap_or_default();
    given.split(',').find(|it| !it.is_empty()).map_or_else(env::temp_dir, PathBuf::from)
}
