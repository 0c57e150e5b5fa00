//! The one handle through which files are reached.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use async_recursion::async_recursion as boxed;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use tokio::runtime::Handle;
use tokio::sync::watch;
use yarnflow_core::Config;
use yarnflow_core::launch::HADOOP_CONFIG_FILE;
use yarnflow_hadoop::{Configuration, HdfsClient, Login};

use crate::error::{During, Fault};
use crate::file_system::FileSystem;
use crate::hdfs::{Hdfs, Origin};
use crate::local::Local;
use crate::memory::{Gate, Memory, MemoryFiles};
use crate::{
    CreateOptions, Error, ErrorKind, FormatError, Reader, Scan, Status, StoragePath, Writer,
};

/// The mode of a directory that is as open as the umask allows.
const ORDINARY_DIRECTORY: u32 = 0o777;

/// The local file system and HDFS, as one user sees them. Clones share their connections.
///
/// It must be made inside a tokio runtime, on which its connections will run.
#[derive(Clone)]
pub struct Storage {
    hdfs: Arc<Hdfs>,
    /// What serves the paths that are not local: `hdfs`, or a stand-in for it.
    remote: Arc<dyn FileSystem>,
    runtime: Handle,
}

impl Storage {
    /// Reaches HDFS as `login`, with `configuration` and nothing else.
    pub fn new(configuration: Configuration, login: impl Into<Login>) -> Self {
        Self::with(Origin::Given(configuration, login.into()))
    }

    /// Reaches HDFS as the current user, with the site files that the environment names.
    pub fn from_env() -> Self {
        Self::for_local_job(&Config::default())
    }

    /// As [`Storage::from_env`], with the keytab that `config` names, if any.
    pub fn for_local_job(config: &Config) -> Self {
        Self::with(Origin::Environment(config.clone()))
    }

    /// Reaches HDFS as the current user, with the configuration that YARN put into `directory`.
    pub fn in_container(directory: &Path) -> Self {
        Self::with(Origin::Shipped(directory.join(HADOOP_CONFIG_FILE)))
    }

    fn with(origin: Origin) -> Self {
        let runtime = Handle::current();
        let hdfs = Arc::new(Hdfs::new(origin, runtime.clone()));
        Self { remote: hdfs.clone(), hdfs, runtime }
    }

    /// Keeps in `files` what would be on HDFS. Each operation passes `gate` first.
    pub fn in_memory(files: MemoryFiles, gate: Arc<dyn Gate>) -> Self {
        let mut site = Configuration::default();
        site.set("fs.defaultFS", MemoryFiles::URL);
        Self { remote: Arc::new(Memory { files, gate }), ..Self::new(site, "nobody") }
    }

    fn file_system(&self, path: &StoragePath) -> &dyn FileSystem {
        if path.is_local() { &Local } else { &*self.remote }
    }

    /// Runs some of the async operations from a thread that is not tokio's.
    pub fn block_on<T>(&self, operations: impl Future<Output = T>) -> T {
        self.runtime.block_on(operations)
    }

    /// Tells why, whenever a call has to wait for a NameNode.
    pub fn waits(&self) -> watch::Receiver<String> {
        self.hdfs.waits.subscribe()
    }

    /// The authority of each HDFS cluster that holds a part of the tree at `path`.
    pub fn clusters(&self, path: &StoragePath) -> Result<BTreeSet<String>, Error> {
        if path.is_local() {
            return Ok(BTreeSet::new());
        }
        self.hdfs.authorities(path).during("reach", path)
    }

    /// This storage's own client of the cluster that holds `path`.
    pub fn hdfs_client(&self, path: &StoragePath) -> Result<Arc<HdfsClient>, Error> {
        self.hdfs.client(path).during("reach", path)
    }

    /// Names the cluster of an `hdfs:///` or `viewfs://` path. Other paths stay as they are.
    pub fn qualify(&self, path: &StoragePath) -> Result<StoragePath, Error> {
        if path.is_local() {
            Ok(path.clone())
        } else {
            self.hdfs.qualify(path).during("reach", path)
        }
    }

    /// What is at `path`.
    #[boxed]
    pub async fn status(&self, path: &StoragePath) -> Result<Status, Error> {
        self.file_system(path).status(path).await.during("look up", path)
    }

    /// What is at `path`, if anything.
    #[boxed]
    pub async fn try_status(&self, path: &StoragePath) -> Result<Option<Status>, Error> {
        match self.status(path).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            result => result.map(Some),
        }
    }

    /// All that can be known of a file. The length of an open one counts what has been flushed.
    #[boxed]
    pub async fn inspect(&self, file: &StoragePath) -> Result<Status, Error> {
        self.file_system(file).inspect(file).await.during("look up", file)
    }

    /// The entries of a directory, hidden ones too, in the order of their names.
    #[boxed]
    pub async fn list(&self, directory: &StoragePath) -> Result<Vec<Status>, Error> {
        let mut entries: Vec<_> =
            self.scan(directory, Scan::default()).await?.try_collect().await?;
        entries.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        Ok(entries)
    }

    /// Entries of a directory, in no order, of which only a few are in memory at a time.
    pub(crate) async fn scan(
        &self,
        directory: &StoragePath,
        scan: Scan<'_>,
    ) -> Result<BoxStream<'static, Result<Status, Error>>, Error> {
        let entries = self.file_system(directory).scan(directory, scan).await;
        let (entries, directory) = (entries.during("list", directory)?, directory.clone());
        Ok(entries.map(move |entry| entry.during("list", &directory)).boxed())
    }

    /// Reads as much of `range` as the file has at this moment.
    #[boxed]
    pub async fn open(&self, path: &StoragePath, range: Range<u64>) -> Result<Reader, Error> {
        let chunks = self.file_system(path).open(path, range).await.during("read", path)?;
        let path = path.clone();
        Ok(chunks.map(move |chunk| chunk.during("read", &path)).boxed())
    }

    /// Reads a whole file, unless it has more than `limit` bytes.
    #[boxed]
    pub async fn read(&self, path: &StoragePath, limit: u64) -> Result<Vec<u8>, Error> {
        let length = self.file_system(path).status(path).await.during("read", path)?.length;
        if length > limit {
            return Err(FormatError::TooLarge { length, limit }).during("read", path);
        }
        let mut chunks = self.open(path, 0..length).await?;
        let mut bytes = Vec::with_capacity(length as usize);
        while let Some(chunk) = chunks.try_next().await? {
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    }

    /// Creates a file, unless the name is taken.
    #[boxed]
    pub async fn create(
        &self,
        path: &StoragePath,
        options: CreateOptions,
    ) -> Result<Writer, Error> {
        let file = self.file_system(path).create(path, options).await.during("create", path)?;
        Ok(Writer { path: path.clone(), file })
    }

    /// Creates a file, writes `bytes` to it and closes it.
    pub async fn write(
        &self,
        path: &StoragePath,
        bytes: impl Into<Bytes>,
        options: CreateOptions,
    ) -> Result<(), Error> {
        let bytes = bytes.into();
        let mut writer = self.create(path, options).await?;
        writer.write(bytes).await?;
        writer.close().await
    }

    /// Renames a file or a directory atomically, if `to` is free and its directory exists.
    ///
    /// When the NameNode's reply is lost, the rename counts as done if `from` is gone and `to` is
    /// there.
    #[boxed]
    pub async fn rename(&self, from: &StoragePath, to: &StoragePath) -> Result<(), Error> {
        let renamed = if from.is_local() == to.is_local() {
            self.file_system(from).rename(from, to).await
        } else {
            Err(Fault::new(ErrorKind::Other, "they are on different file systems"))
        };
        renamed.map_err(|fault| fault.during(format!("rename {from} to"), to))
    }

    /// Makes this machine's time the modification time of `path`. It needs no DataNode.
    #[boxed]
    pub async fn touch(&self, path: &StoragePath) -> Result<(), Error> {
        self.file_system(path).touch(path).await.during("touch", path)
    }

    /// Has HDFS keep so many copies of a file. It makes them in the background.
    #[boxed]
    pub async fn set_replication(&self, path: &StoragePath, copies: u32) -> Result<(), Error> {
        self.file_system(path).set_replication(path, copies).await.during("replicate", path)
    }

    /// Deletes a file, or a directory with all that it holds. Returns whether it was there.
    #[boxed]
    pub async fn delete(&self, path: &StoragePath) -> Result<bool, Error> {
        self.file_system(path).delete(path).await.during("delete", path)
    }

    /// Creates a directory with `mode` less the umask, unless it exists.
    ///
    /// Missing parents are created too. Others may need them, so they get the umask's own mode.
    #[boxed]
    pub async fn create_dir(&self, path: &StoragePath, mode: u32) -> Result<(), Error> {
        let file_system = self.file_system(path);
        let create = async {
            if let Some(parent) = path.parent().filter(|_| mode != ORDINARY_DIRECTORY) {
                file_system.create_dir(&parent, ORDINARY_DIRECTORY).await?;
            }
            file_system.create_dir(path, mode).await
        };
        create.await.during("create the directory", path)
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Storage").finish_non_exhaustive()
    }
}
