//! A file system in memory, with HDFS's rules for names and renames. Fake clusters use it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, stream};
use parking_lot::Mutex;

use crate::error::Fault;
use crate::file_system::{Chunks, Entries, FileSystem, OpenFile};
use crate::{CreateOptions, ErrorKind, Scan, Status, StoragePath};

/// Decides when, and whether, an operation on [`MemoryFiles`] takes effect.
#[async_trait]
pub trait Gate: Send + Sync {
    /// Returns when the operation may go on, or with the way in which it fails instead.
    async fn pass(&self) -> Result<(), ErrorKind>;
}

/// A tree of files. Clones share it.
#[derive(Debug, Clone, Default)]
pub struct MemoryFiles(Arc<Mutex<Tree>>);

impl MemoryFiles {
    /// The URL of the tree's root.
    pub const URL: &str = "hdfs://fake";
}

/// Each node by its path. The root is not among them.
#[derive(Debug, Default)]
struct Tree(BTreeMap<String, Node>);

#[derive(Debug, Clone)]
struct Node {
    /// `None` for a directory.
    content: Option<Arc<Mutex<Vec<u8>>>>,
    mode: u32,
    modified: SystemTime,
}

pub(crate) struct Memory {
    pub(crate) files: MemoryFiles,
    pub(crate) gate: Arc<dyn Gate>,
}

impl Memory {
    async fn apply<T>(
        &self,
        change: impl FnOnce(&mut Tree) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        self.gate
            .pass()
            .await
            .map_err(|kind| Fault::new(kind, "the fake cluster was told to fail"))?;
        change(&mut self.files.0.lock())
    }
}

impl Tree {
    fn node(&self, path: &StoragePath) -> Result<Node, Fault> {
        let root = path.parent().is_none().then(|| Node::new(None, 0o777));
        let found = root.or_else(|| self.0.get(path.path()).cloned());
        found.ok_or_else(|| Fault::new(ErrorKind::NotFound, "no such file or directory"))
    }

    /// The paths of all that is under `directory`.
    fn under(&self, directory: &StoragePath) -> Vec<String> {
        let prefix = format!("{}/", directory.path().trim_end_matches('/'));
        let later = self.0.range(prefix.clone()..).map(|(path, _)| path.clone());
        later.take_while(|path| path.starts_with(&prefix)).collect()
    }

    fn insert(&mut self, path: &StoragePath, node: Node) -> Result<(), Fault> {
        if self.node(path).is_ok() {
            return Err(Fault::new(ErrorKind::AlreadyExists, "the name is taken"));
        }
        path.parent().map(|parent| self.node(&parent)).transpose()?;
        self.0.insert(path.path().to_owned(), node);
        Ok(())
    }

    fn create_dir(&mut self, path: &StoragePath, mode: u32) -> Result<(), Fault> {
        match path.parent().filter(|_| self.node(path).is_err()) {
            Some(parent) => self.create_dir(&parent, mode)?,
            None => return Ok(()),
        }
        self.insert(path, Node::new(None, mode))
    }
}

impl Node {
    fn new(content: Option<Arc<Mutex<Vec<u8>>>>, mode: u32) -> Self {
        Self { content, mode, modified: SystemTime::now() }
    }

    fn status(&self, path: StoragePath) -> Status {
        Status {
            path,
            is_dir: self.content.is_none(),
            is_file: self.content.is_some(),
            length: self.content.as_ref().map_or(0, |bytes| bytes.lock().len() as u64),
            modified: self.modified,
            mode: self.mode,
            id: None,
            is_open: None,
        }
    }
}

#[async_trait]
impl FileSystem for Memory {
    async fn status(&self, path: &StoragePath) -> Result<Status, Fault> {
        self.apply(|tree| Ok(tree.node(path)?.status(path.clone()))).await
    }

    async fn scan(&self, directory: &StoragePath, scan: Scan<'_>) -> Result<Entries, Fault> {
        self.apply(|tree| {
            tree.node(directory)?;
            let paths = tree.under(directory).into_iter().map(|it| directory.root().join(&it));
            let children =
                paths.filter(|it| it.parent().as_ref() == Some(directory) && scan.takes(it.name()));
            let entries = Vec::from_iter(children.map(|it| Ok(tree.node(&it)?.status(it))));
            Ok(stream::iter(entries).boxed())
        })
        .await
    }

    async fn open(&self, path: &StoragePath, range: Range<u64>) -> Result<Chunks, Fault> {
        let content = self.apply(|tree| tree.node(path)).await?.content.unwrap_or_default();
        let bytes = Bytes::from(content.lock().clone());
        let [start, end] = [range.start, range.end].map(|at| at.min(bytes.len() as u64) as usize);
        Ok(stream::iter([Ok(bytes.slice(start..end))]).boxed())
    }

    async fn create(
        &self,
        path: &StoragePath,
        options: CreateOptions,
    ) -> Result<Box<dyn OpenFile>, Fault> {
        let content = Arc::<Mutex<Vec<u8>>>::default();
        self.apply(|tree| {
            if let Some(parent) = path.parent().filter(|_| options.parents) {
                tree.create_dir(&parent, 0o777)?;
            }
            tree.insert(path, Node::new(Some(content.clone()), options.mode))
        })
        .await?;
        Ok(Box::new(content))
    }

    async fn rename(&self, from: &StoragePath, to: &StoragePath) -> Result<(), Fault> {
        self.apply(|tree| {
            tree.insert(to, tree.node(from)?)?;
            for path in tree.under(from) {
                let moved = tree
                    .0
                    .remove(&path)
                    .map(|node| (path.replacen(from.path(), to.path(), 1), node));
                tree.0.extend(moved);
            }
            tree.0.remove(from.path());
            Ok(())
        })
        .await
    }

    async fn delete(&self, path: &StoragePath) -> Result<bool, Fault> {
        self.apply(|tree| {
            tree.under(path).iter().for_each(|path| drop(tree.0.remove(path)));
            Ok(tree.0.remove(path.path()).is_some())
        })
        .await
    }

    async fn create_dir(&self, path: &StoragePath, mode: u32) -> Result<(), Fault> {
        self.apply(|tree| tree.create_dir(path, mode)).await
    }

    async fn touch(&self, path: &StoragePath) -> Result<(), Fault> {
        self.apply(|tree| {
            let touched = Node { modified: SystemTime::now(), ..tree.node(path)? };
            tree.0.insert(path.path().to_owned(), touched);
            Ok(())
        })
        .await
    }
}

#[async_trait]
impl OpenFile for Arc<Mutex<Vec<u8>>> {
    async fn write(&mut self, bytes: Bytes) -> Result<(), Fault> {
        self.lock().extend_from_slice(&bytes);
        Ok(())
    }

    async fn close(self: Box<Self>) -> Result<(), Fault> {
        Ok(())
    }
}
