//! A directory for tests, on either file system.

use std::sync::Arc;

use tokio::runtime::Runtime;
use yarnflow_dataflow::Context;
use yarnflow_storage::{CreateOptions, Storage, StoragePath};
use yarnflow_testbed::Testbed;

/// An empty directory, which is deleted afterwards.
pub(crate) struct Place {
    pub(crate) storage: Storage,
    pub(crate) root: StoragePath,
    _runtime: Runtime,
}

impl Place {
    pub(crate) fn local() -> Self {
        Self::new(StoragePath::local(tempfile::tempdir().unwrap().keep()).unwrap())
    }

    pub(crate) fn hdfs() -> Self {
        let bed = Testbed::from_env();
        Self::new(bed.hdfs().url(&bed.hdfs().unique_path("connectors")).parse().unwrap())
    }

    fn new(root: StoragePath) -> Self {
        let runtime = Runtime::new().unwrap();
        let storage = runtime.block_on(async { Storage::from_env() });
        storage.block_on(storage.create_dir(&root, 0o755)).unwrap();
        Self { storage, root, _runtime: runtime }
    }

    pub(crate) fn url(&self, name: &str) -> String {
        self.root.join(name).to_string()
    }

    pub(crate) fn context(&self, subtask: u32, attempt: &str, restored: bool) -> Context {
        Context::detached(subtask, 2, attempt, restored, vec![Arc::new(self.storage.clone())])
    }

    /// Writes a file, in place of any that has the name.
    pub(crate) fn put(&self, name: &str, bytes: impl Into<Vec<u8>>) -> StoragePath {
        self.delete(name);
        let path = self.root.join(name);
        let write = self.storage.write(&path, bytes.into(), CreateOptions::default());
        self.storage.block_on(write).unwrap();
        path
    }

    pub(crate) fn delete(&self, name: &str) {
        self.storage.block_on(self.storage.delete(&self.root.join(name))).unwrap();
    }

    /// The part of `path` below this directory.
    pub(crate) fn relative<'a>(&self, path: &'a StoragePath) -> &'a str {
        &path.path()[self.root.path().len() + 1..]
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let _ = self.storage.block_on(self.storage.delete(&self.root));
    }
}

/// Makes a local test and an HDFS test of each function that takes a [`Place`].
macro_rules! on_both {
    ($($test:ident,)*) => {
        mod local {
            $(#[test] fn $test() { super::$test(&super::Place::local()) })*
        }
        mod hdfs {
            $(#[test] #[ignore = "needs the testbed"] fn $test() { super::$test(&super::Place::hdfs()) })*
        }
    };
}

pub(crate) use on_both;
