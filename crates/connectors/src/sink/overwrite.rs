//! Replaces a directory's data, or that of some partitions, when the job's input has ended.
//!
//! The committer holds all files back until the last checkpoint. That one shows them, and only then
//! deletes the old ones, so a job that fails before it has changed nothing that a reader sees.

use std::collections::BTreeSet;
use std::iter;

use yarnflow_dataflow::Result;
use yarnflow_storage::{ErrorKind, StoragePath};

use super::committable::Committable;
use super::directory::Directory;
use crate::error::FileError;

/// Which old data a sink replaces.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    Directory,
    /// The partitions that get a new file.
    Partitions,
}

/// How far a committer has come with an overwrite.
pub(super) struct Overwrite {
    scope: Scope,
    /// Whether the last checkpoint has the deletions. It is `None` in a restored job until its
    /// checkpoint has said so.
    is_done: Option<bool>,
}

impl Overwrite {
    pub(super) fn new(scope: Scope, is_restored: bool) -> Self {
        Self { scope, is_done: (!is_restored).then_some(false) }
    }

    pub(super) fn restore(&mut self, is_done: bool) {
        self.is_done = Some(is_done);
    }

    /// What each checkpoint stores.
    pub(super) fn progress(&self) -> Committable {
        Committable::Overwrite { is_done: self.is_done == Some(true) }
    }

    /// Fails if the restored job did not overwrite. Its committed files would count as old data.
    pub(super) fn check_restored(&self, root: &StoragePath) -> Result<()> {
        match self.is_done {
            Some(_) => Ok(()),
            None => Err(FileError::OverwriteOnResume(root.clone()).unrecoverable()),
        }
    }

    /// Fails if a restored file was written for another directory. Even under another spelling of
    /// this one, its partition would seem to be old data.
    pub(super) fn check_file(hidden: &StoragePath, root: &StoragePath) -> Result<()> {
        match hidden.parent().as_ref() == Some(root) {
            true => Ok(()),
            false => Err(FileError::OverwriteOnResume(root.clone()).unrecoverable()),
        }
    }

    /// The deletions that must follow `steps`, which publish all of the job's files. It gives them
    /// once: a job that restarts from its last checkpoint takes another, which has no files.
    pub(super) fn finish(
        &mut self,
        directory: &Directory,
        steps: &[Committable],
    ) -> Result<Vec<Committable>> {
        if self.is_done == Some(true) {
            return Ok(Vec::new());
        }
        let root = &directory.root;
        let (mut new, mut partitions) = (BTreeSet::new(), BTreeSet::new());
        for step in steps {
            let Committable::Publish { visible, .. } = step else { continue };
            partitions.extend(visible.parent());
            new.extend(iter::successors(Some(visible.clone()), StoragePath::parent));
        }
        let mut unlisted = match self.scope {
            Scope::Directory => vec![root.clone()],
            Scope::Partitions => Vec::from_iter(partitions),
        };
        let mut deletions = Vec::new();
        while let Some(next) = unlisted.pop() {
            let entries = match directory.storage.block_on(directory.storage.list(&next)) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                entries => entries?,
            };
            for entry in entries.into_iter().filter(|entry| !entry.path.is_hidden()) {
                if !new.contains(&entry.path) {
                    deletions.push(Committable::Discard { hidden: entry.path });
                } else if entry.path.as_local().is_some_and(|path| path.is_symlink()) {
                    // The new files would land in its target, which may be old data.
                    return Err(FileError::LinkedPartition(entry.path).unrecoverable());
                } else if !entry.is_file {
                    unlisted.push(entry.path);
                }
            }
        }
        self.is_done = Some(true);
        Ok(deletions)
    }
}
