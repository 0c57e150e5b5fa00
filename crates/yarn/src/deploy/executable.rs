//! Executables, named by their content.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use sha2::{Digest, Sha256};
use yarnflow_storage::StoragePath;

use crate::Error;

/// An executable on this machine, as it was when it was hashed.
#[derive(Debug, Clone)]
pub(super) struct Executable {
    pub(super) source: StoragePath,
    pub(super) length: u64,
    /// SHA-256, in hexadecimal.
    pub(super) hash: String,
}

impl Executable {
    /// Hashes both roles' executables, and reads one that serves both only once.
    pub(super) async fn pair(master: &Path, worker: &Path) -> Result<[Self; 2], Error> {
        if master == worker {
            let both = Self::read(master).await?;
            return Ok([both.clone(), both]);
        }
        Ok(tokio::try_join!(Self::read(master), Self::read(worker))?.into())
    }

    async fn read(path: &Path) -> Result<Self, Error> {
        let owned = path.to_owned();
        let read =
            async { tokio::task::spawn_blocking(move || Self::read_blocking(&owned)).await? };
        read.await.map_err(|source| Error::Read { path: path.to_owned(), source })
    }

    fn read_blocking(path: &Path) -> io::Result<Self> {
        let source = StoragePath::local(path).map_err(io::Error::other)?;
        let (mut file, mut buffer) = (File::open(path)?, vec![0; 1 << 16]);
        let (mut hasher, mut length) = (Sha256::new(), 0);
        while let count @ 1.. = file.read(&mut buffer)? {
            hasher.update(&buffer[..count]);
            length += count as u64;
        }
        Ok(Self { source, length, hash: hex::encode(hasher.finalize()) })
    }
}
