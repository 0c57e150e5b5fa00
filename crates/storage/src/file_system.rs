//! What the local file system and HDFS have in common.

use std::ops::Range;
use std::time::{SystemTime, UNIX_EPOCH};

use async_recursion::async_recursion as boxed;
use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;

use crate::error::{During, Fault};
use crate::{Error, StoragePath};

/// The operations of one file system. [`Storage`](crate::Storage) documents them.
#[async_trait]
pub(crate) trait FileSystem: Send + Sync {
    async fn status(&self, path: &StoragePath) -> Result<Status, Fault>;
    async fn inspect(&self, file: &StoragePath) -> Result<Status, Fault> {
        self.status(file).await
    }
    async fn scan(&self, directory: &StoragePath, scan: Scan<'_>) -> Result<Entries, Fault>;
    async fn open(&self, path: &StoragePath, range: Range<u64>) -> Result<Chunks, Fault>;
    async fn create(
        &self,
        path: &StoragePath,
        options: CreateOptions,
    ) -> Result<Box<dyn OpenFile>, Fault>;
    async fn rename(&self, from: &StoragePath, to: &StoragePath) -> Result<(), Fault>;
    async fn delete(&self, path: &StoragePath) -> Result<bool, Fault>;
    async fn create_dir(&self, path: &StoragePath, mode: u32) -> Result<(), Fault>;
    /// A file system without replicas has nothing to do.
    async fn set_replication(&self, _: &StoragePath, _copies: u32) -> Result<(), Fault> {
        Ok(())
    }
    async fn touch(&self, path: &StoragePath) -> Result<(), Fault>;
}

pub(crate) type Entries = BoxStream<'static, Result<Status, Fault>>;
pub(crate) type Chunks = BoxStream<'static, Result<Bytes, Fault>>;

/// A file that is being written.
#[async_trait]
pub(crate) trait OpenFile: Send {
    async fn write(&mut self, bytes: Bytes) -> Result<(), Fault>;
    async fn close(self: Box<Self>) -> Result<(), Fault>;
}

/// What is at a path. Symbolic links are followed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Status {
    /// The path, with the scheme and authority that it was asked for under.
    pub path: StoragePath,
    /// Whether it is a directory.
    pub is_dir: bool,
    /// Whether it is a regular file. A pipe or a device is neither this nor a directory.
    pub is_file: bool,
    /// A file's length in bytes.
    pub length: u64,
    /// When it was last changed.
    pub modified: SystemTime,
    /// Its permission bits.
    pub mode: u32,
    /// Tells a file from others, and stays when it is renamed. On HDFS, only listings and
    /// [`inspect`](crate::Storage::inspect) give it.
    pub id: Option<u64>,
    /// Whether a writer has the file open. Only HDFS knows, and tells it only when asked.
    pub is_open: Option<bool>,
}

impl Status {
    /// When it was last changed, in milliseconds since 1970.
    pub fn modified_millis(&self) -> u64 {
        self.modified.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
    }
}

/// What to list of a directory.
#[derive(Debug, Clone, Copy, Default)]
pub struct Scan<'a> {
    /// Only the entries whose names start with this, and have more.
    pub prefix: &'a str,
    /// Whether to ask for [`Status::is_open`], which is more work for a NameNode.
    pub finds_open: bool,
}

impl Scan<'_> {
    pub(crate) fn takes(&self, name: &str) -> bool {
        name.len() > self.prefix.len() && name.starts_with(self.prefix)
    }
}

/// How to create a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CreateOptions {
    /// The permission bits, less the process's umask or HDFS's `fs.permissions.umask-mode`.
    pub mode: u32,
    /// How many copies HDFS keeps, if not the configured number.
    pub replication: Option<u32>,
    /// Whether missing directories are created.
    pub parents: bool,
}

impl Default for CreateOptions {
    fn default() -> Self {
        Self { mode: 0o666, replication: None, parents: true }
    }
}

/// The bytes of a file, piece by piece.
pub type Reader = BoxStream<'static, Result<Bytes, Error>>;

/// A new file. Unless it is closed, it may keep any part of what was written.
pub struct Writer {
    pub(crate) path: StoragePath,
    pub(crate) file: Box<dyn OpenFile>,
}

impl Writer {
    /// Appends `bytes`.
    #[boxed]
    pub async fn write(&mut self, bytes: Bytes) -> Result<(), Error> {
        self.file.write(bytes).await.during("write", &self.path)
    }

    /// Returns once the file is on the local disk, or with all DataNodes of its pipeline.
    #[boxed]
    pub async fn close(self) -> Result<(), Error> {
        self.file.close().await.during("finish writing", &self.path)
    }
}
