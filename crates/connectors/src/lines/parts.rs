//! The life of a part file: written under a hidden name, prepared, and committed by a rename.
//!
//! Hidden files all lie in the sink's own directory, whatever their bucket. So a bucket appears
//! only with its first committed file, and one listing finds what earlier attempts left.

use std::collections::VecDeque;
use std::io::Write;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;
use yarnflow_core::describe;
use yarnflow_dataflow::{Context, Result};
use yarnflow_storage::{BlockingWriter, CreateOptions, ErrorKind, Storage, StoragePath};

use crate::error::FileError;

/// What to do once a checkpoint is complete. Checkpoints store this under its names.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Committable {
    /// Make a closed file visible.
    Publish { hidden: StoragePath, visible: StoragePath },
    /// Delete a file of an earlier attempt. By then every task has committed those that the
    /// restored checkpoint named, so the lines of any other have been written again.
    Discard { hidden: StoragePath },
    /// Find the hidden files of the sink that took the checkpoint, which may be another job's.
    Succeed { owner: u64 },
}

/// The files of one task.
pub(super) struct Parts {
    storage: Storage,
    directory: StoragePath,
    owner: u64,
    /// How the hidden names of this attempt start.
    attempt_prefix: String,
    subtask: u32,
    created: u64,
    /// By bucket, the longest unused first.
    open: VecDeque<(String, BlockingWriter)>,
    max_open: usize,
    /// The hidden and the visible path of each file since the last checkpoint, open or closed.
    unprepared: Vec<(StoragePath, StoragePath)>,
    orphans: Vec<StoragePath>,
}

impl Parts {
    pub(super) fn new(
        storage: &Storage,
        directory: &StoragePath,
        owner: u64,
        context: &Context,
        max_open: usize,
    ) -> Self {
        let attempt = xxh3_64(context.attempt_name().as_bytes());
        Self {
            storage: storage.clone(),
            directory: directory.clone(),
            attempt_prefix: format!("{}{attempt:016x}-", prefix_of(owner)),
            owner,
            subtask: context.subtask(),
            created: 0,
            open: VecDeque::new(),
            max_open,
            unprepared: Vec::new(),
            orphans: Vec::new(),
        }
    }

    /// Notes the hidden files of `owner`'s other attempts, to be discarded at the next commit.
    ///
    /// Should this task be the outdated one, no checkpoint of its own will ever complete.
    pub(super) fn find_orphans(&mut self, owner: u64) -> Result<(), FileError> {
        let entries = self.storage.block_on(self.storage.list(&self.directory))?;
        let paths = entries.into_iter().map(|entry| entry.path);
        let (owned, current) = (prefix_of(owner), &self.attempt_prefix);
        let is_orphan = |name: &str| name.starts_with(&owned) && !name.starts_with(current);
        self.orphans.extend(paths.filter(|path| is_orphan(path.name())));
        Ok(())
    }

    /// What lets another job that resumes from a checkpoint remove this one's orphans.
    pub(super) fn recovery(&self) -> Option<Committable> {
        (self.subtask == 0).then_some(Committable::Succeed { owner: self.owner })
    }

    fn is_of_this_attempt(&self, hidden: &StoragePath) -> bool {
        hidden.name().starts_with(&self.attempt_prefix)
    }

    /// Writes to the bucket's open file, or to a new one.
    pub(super) fn append(&mut self, bucket: &str, lines: &str) -> Result<()> {
        let index = self.open.iter().position(|(name, _)| name == bucket);
        let (bucket, mut file) = match index.and_then(|index| self.open.remove(index)) {
            Some(open) => open,
            None => (bucket.to_owned(), self.create(bucket)?),
        };
        file.write_all(lines.as_bytes())?;
        self.open.push_back((bucket, file));
        Ok(())
    }

    fn create(&mut self, bucket: &str) -> Result<BlockingWriter, FileError> {
        self.close_all_but(self.max_open - 1)?;
        let name = format!("{}{}-{}", self.attempt_prefix, self.subtask, self.created);
        self.created += 1;
        let hidden = self.directory.join(&format!("{name}.inprogress"));
        let visible = self.directory.join(bucket).join(name.trim_start_matches('.'));
        // Noted first, since a creation that fails may still leave a file.
        self.unprepared.push((hidden.clone(), visible));
        Ok(self.storage.create_blocking(&hidden, CreateOptions::default())?)
    }

    fn close_all_but(&mut self, keep: usize) -> Result<(), FileError> {
        let excess = self.open.len().saturating_sub(keep);
        Ok(self.open.drain(..excess).try_for_each(|(_, file)| file.close())?)
    }

    /// Closes every file, and hands them over to a checkpoint.
    pub(super) fn prepare(&mut self) -> Result<Vec<Committable>, FileError> {
        self.close_all_but(0)?;
        let publish = |(hidden, visible)| Committable::Publish { hidden, visible };
        let discard = |hidden| Committable::Discard { hidden };
        Ok(self
            .unprepared
            .drain(..)
            .map(publish)
            .chain(self.orphans.drain(..).map(discard))
            .collect())
    }

    pub(super) fn commit(&mut self, committable: &Committable) -> Result<(), FileError> {
        match committable {
            Committable::Publish { hidden, visible } => {
                self.storage.block_on(self.publish(hidden, visible))
            }
            Committable::Discard { hidden } => self.storage.block_on(self.delete(hidden)),
            // Its own were found when the writer was opened.
            Committable::Succeed { owner } if *owner == self.owner => Ok(()),
            Committable::Succeed { owner } => self.find_orphans(*owner),
        }
    }

    async fn publish(&self, hidden: &StoragePath, visible: &StoragePath) -> Result<(), FileError> {
        if let Some(bucket) = visible.parent().filter(|_| visible.parent() != hidden.parent()) {
            self.storage.create_dir(&bucket, 0o777).await?;
        }
        let Err(error) = self.storage.rename(hidden, visible).await else { return Ok(()) };
        match error.kind() {
            // No other file ever has this name. On NFS, a rename is a link and then a deletion.
            ErrorKind::AlreadyExists => self.delete(hidden).await,
            ErrorKind::NotFound if self.storage.try_status(hidden).await?.is_none() => {
                self.check_committed(hidden, visible).await
            }
            _ => Err(error.into()),
        }
    }

    /// Judges a commit whose hidden file is gone.
    async fn check_committed(
        &self,
        hidden: &StoragePath,
        visible: &StoragePath,
    ) -> Result<(), FileError> {
        if self.storage.try_status(visible).await?.is_some() {
            return Ok(());
        }
        if self.is_of_this_attempt(hidden) {
            return Err(FileError::Lost(hidden.clone()));
        }
        // Consumers move and expire committed files, and that must not prevent a restore.
        tracing::warn!("neither {hidden} nor {visible} exists; taking it as committed and removed");
        Ok(())
    }

    async fn delete(&self, hidden: &StoragePath) -> Result<(), FileError> {
        self.storage.delete(hidden).await?;
        Ok(())
    }
}

/// How the hidden names of one sink start.
fn prefix_of(owner: u64) -> String {
    format!(".part-{owner:016x}-")
}

/// Deletes the files that no checkpoint can name.
impl Drop for Parts {
    fn drop(&mut self) {
        self.open.clear();
        let delete = |(hidden, _): &(StoragePath, _)| self.storage.block_on(self.delete(hidden));
        // One failure ends it, since each further call could wait out its deadline.
        if let Err(error) = self.unprepared.iter().try_for_each(delete) {
            tracing::warn!("unfinished files are left behind: {}", describe(&error));
        }
    }
}
