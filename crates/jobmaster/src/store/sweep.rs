//! Removes what the janitor has no more use for.
//!
//! A failure here is only logged: the next sweep tries again.

use yarnflow_core::describe;
use yarnflow_storage::{Error, StoragePath};

use super::{Store, default_root, remove_if_empty};
use crate::Sweep;

impl Store {
    /// Sweeps while the job runs.
    pub(crate) async fn sweep(&self, sweep: &Sweep) {
        // Pointers go first, so that none dangles. A deposed master gets no further than this.
        if warn(self.remove_pointers(sweep).await) {
            warn(self.remove_checkpoints(sweep).await);
        }
        self.remove_savepoints(sweep).await;
    }

    /// Sweeps after the job has ended. What is under the job's directory goes with that.
    pub(crate) async fn sweep_last(&self, sweep: &Sweep) {
        if self.root != default_root(&self.job_directory) {
            warn(self.remove_checkpoints(sweep).await);
            warn(remove_if_empty(&self.storage, &self.root).await);
        }
        self.remove_savepoints(sweep).await;
    }

    async fn remove_pointers(&self, sweep: &Sweep) -> Result<(), Error> {
        for (_, path) in self.pointers().await?.iter().filter(|(id, _)| sweep.removes(*id)) {
            self.storage.delete(path).await?;
        }
        Ok(())
    }

    async fn remove_checkpoints(&self, sweep: &Sweep) -> Result<(), Error> {
        for (id, path) in self.directories().await? {
            if sweep.removes(id) && !self.is_users(&path) {
                warn(self.storage.delete(&path).await);
            }
        }
        Ok(())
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

/// Logs a failure, and returns whether there was none.
fn warn<T>(outcome: Result<T, Error>) -> bool {
    outcome.inspect_err(|error| tracing::warn!("{}", describe(error))).is_ok()
}
