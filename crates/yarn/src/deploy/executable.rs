//! Executables, named by their content.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use futures::TryStreamExt;
use sha2::{Digest, Sha256};
use yarnflow_storage::{Storage, StoragePath};

use crate::Error;

/// An executable, as it was when it was hashed.
#[derive(Debug, Clone)]
pub(super) struct Executable {
    pub(super) source: StoragePath,
    pub(super) length: u64,
    /// SHA-256, in hexadecimal.
    pub(super) hash: String,
}

impl Executable {
    /// Hashes both roles' executables, and reads one that serves both only once. Each is a path on
    /// this machine or a URL. Those in `shared` are named by their hashes already.
    pub(super) async fn pair(
        [master, worker]: [&Path; 2],
        storage: &Storage,
        shared: &StoragePath,
    ) -> Result<[Self; 2], Error> {
        let read = async |path| match remote_executable(path) {
            Some(url) => Self::read_remote(storage.qualify(&url)?, storage, shared).await,
            None => Self::read_local(path).await,
        };
        if master == worker {
            let both = read(master).await?;
            return Ok([both.clone(), both]);
        }
        Ok(tokio::try_join!(read(master), read(worker))?.into())
    }

    async fn read_remote(
        source: StoragePath,
        storage: &Storage,
        shared: &StoragePath,
    ) -> Result<Self, Error> {
        let length = storage.status(&source).await?.length;
        if source.parent().as_ref() == Some(shared) {
            return Ok(Self { hash: source.name().to_owned(), source, length });
        }
        let (mut chunks, mut hasher) = (storage.open(&source, 0..length).await?, Sha256::new());
        while let Some(chunk) = chunks.try_next().await? {
            hasher.update(&chunk);
        }
        Ok(Self { source, length, hash: hex::encode(hasher.finalize()) })
    }

    async fn read_local(path: &Path) -> Result<Self, Error> {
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

/// The URL that `path` spells, if it names an executable on HDFS.
pub fn remote_executable(path: &Path) -> Option<StoragePath> {
    StoragePath::parse(path.to_str()?).ok().filter(|url| !url.is_local())
}
