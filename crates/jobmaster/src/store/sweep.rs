//! Removes what the janitor has no more use for.
//!
//! A failure here is only logged: the next sweep tries again.

use yarnflow_core::{CheckpointId, describe};
use yarnflow_storage::{CheckpointPointer, EpochDirectory, Error, JobDirectory, StoragePath};

use super::{Store, default_root, remove_if_empty};
use crate::Sweep;

impl Store {
    /// Sweeps while the job runs.
    pub(crate) async fn sweep(&self, sweep: &Sweep) {
        warn(self.remove_unless_deposed(sweep).await);
        self.remove_savepoints(sweep).await;
    }

    /// Sweeps after the job has ended. What is under the job's directory goes with that, unless
    /// the job has a key.
    pub(crate) async fn sweep_last(&self, sweep: &Sweep) {
        if self.has_key {
            warn(self.forget_swept_state(sweep).await);
        }
        if self.has_key || self.root != default_root(&self.job_directory) {
            match self.directories().await {
                Ok(directories) => self.remove_checkpoints(directories, sweep).await,
                Err(error) => warn::<()>(Err(error)),
            }
            warn(remove_if_empty(&self.storage, &self.root).await);
        }
        self.remove_savepoints(sweep).await;
    }

    /// Keeps the key from taking a checkpoint that goes on purpose for one that was lost.
    async fn forget_swept_state(&self, sweep: &Sweep) -> Result<(), Error> {
        let directory = JobDirectory::new(self.storage.clone(), self.job_directory.clone());
        let ours = |records: &EpochDirectory| *records.path() == self.epoch_directory;
        let Some(records) = directory.current().await?.filter(ours) else { return Ok(()) };
        let goes = |newest: CheckpointPointer| {
            sweep.removes(newest.id) && newest.directory.parent().as_ref() == Some(&self.root)
        };
        if records.newest_checkpoint().await?.is_some_and(goes) {
            records.forget_state().await?;
        }
        Ok(())
    }

    /// Pointers go first, so that none dangles. Finding them also shows that this master owned the
    /// job when it listed the directories, so a successor uses none of those ids, however long
    /// this one is frozen before it goes on.
    async fn remove_unless_deposed(&self, sweep: &Sweep) -> Result<(), Error> {
        let directories = self.directories().await?;
        for (_, path) in self.pointers().await?.iter().filter(|(id, _)| sweep.removes(*id)) {
            self.storage.delete(path).await?;
        }
        self.remove_checkpoints(directories, sweep).await;
        Ok(())
    }

    async fn remove_checkpoints(&self, found: Vec<(CheckpointId, StoragePath)>, sweep: &Sweep) {
        for (id, path) in found {
            if sweep.removes(id) && !self.is_users(&path) {
                warn(self.storage.delete(&path).await);
            }
        }
    }

    async fn remove_savepoints(&self, sweep: &Sweep) {
        for path in &sweep.savepoints {
            warn(self.storage.delete(path).await);
        }
    }

    /// Whether this is the checkpoint that the user named, however its file system is spelt.
    fn is_users(&self, checkpoint: &StoragePath) -> bool {
        self.restore.as_ref().is_some_and(|restore| restore.path() == checkpoint.path())
    }
}

fn warn<T>(outcome: Result<T, Error>) {
    if let Err(error) = outcome {
        tracing::warn!("{}", describe(&error));
    }
}
