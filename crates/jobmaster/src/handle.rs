//! The Dispatcher's hold on a running job.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot, watch};
use yarnflow_core::{Failure, FailureKind, JobId, JobOutcome, JobResult, JobStatus, describe};
use yarnflow_storage::{Error, ErrorKind, Storage, StoragePath};

use crate::store::{DIRECTORY_MODE, Store};
use crate::{Inspection, JobReport, SavepointAnswer, SavepointError, SavepointMode};

const CRASHED: &str = "the JobMaster has crashed; its log says why";

/// What a [`JobHandle`] asks.
#[derive(Debug)]
pub(crate) enum Command {
    Cancel,
    Savepoint { target: StoragePath, mode: SavepointMode, answer: oneshot::Sender<SavepointAnswer> },
    CleanUp(oneshot::Sender<()>),
    Inspect(oneshot::Sender<Inspection>),
}

/// Reads and steers one job.
#[derive(Debug, Clone)]
pub struct JobHandle {
    job: JobId,
    storage: Storage,
    store: Arc<Store>,
    commands: mpsc::UnboundedSender<Command>,
    reports: watch::Receiver<JobReport>,
}

impl JobHandle {
    pub(crate) fn new(
        job: JobId,
        storage: Storage,
        store: Arc<Store>,
        commands: mpsc::UnboundedSender<Command>,
        reports: watch::Receiver<JobReport>,
    ) -> Self {
        Self { job, storage, store, commands, reports }
    }

    /// The job as it stands.
    pub fn report(&self) -> JobReport {
        self.reports.borrow().clone()
    }

    /// The job in detail. A JobMaster that has crashed has none to show.
    pub async fn inspect(&self) -> Inspection {
        let (answer, answered) = oneshot::channel();
        self.send(Command::Inspect(answer));
        answered.await.unwrap_or_default()
    }

    /// Follows the job's changes.
    pub fn watch(&self) -> watch::Receiver<JobReport> {
        self.reports.clone()
    }

    /// Cancels the job. If its last checkpoint is already published, it commits that and finishes.
    pub fn cancel(&self) {
        self.send(Command::Cancel);
    }

    /// Takes a savepoint in `directory`, and returns its URL. A job that is then cancelled
    /// commits nothing that came after the savepoint.
    pub async fn savepoint(
        &self,
        directory: &str,
        then_cancel: bool,
    ) -> Result<String, SavepointError> {
        let mode = if then_cancel { SavepointMode::Cancel } else { SavepointMode::Continue };
        let savepoint = self.request(directory, mode).await?;
        if then_cancel {
            self.cancel();
        }
        Ok(savepoint.ok_or(SavepointError::NotRunning(JobStatus::Finished))?.to_string())
    }

    /// Stops the job with a savepoint, and returns that one's URL when the job has finished. A job
    /// that finishes by itself first has none.
    pub async fn stop(
        &self,
        directory: &str,
        drain: bool,
    ) -> Result<Option<String>, SavepointError> {
        if self.status() == JobStatus::Finished {
            return Ok(None);
        }
        let mode = if drain { SavepointMode::Drain } else { SavepointMode::Stop };
        Ok(self.request(directory, mode).await?.map(|savepoint| savepoint.to_string()))
    }

    /// Waits for the job to end.
    pub async fn result(&self) -> JobResult {
        let mut reports = self.watch();
        let ended = reports.wait_for(|report| report.result.is_some()).await;
        ended.ok().and_then(|report| report.result.clone()).unwrap_or_else(|| JobResult {
            job: self.job,
            outcome: JobOutcome::Failed(Failure::new(FailureKind::Unrecoverable, CRASHED)),
            runtime: Duration::ZERO,
            epilogue: <_>::default(),
        })
    }

    /// Whether the job failed because its records were out of this master's reach. That says
    /// nothing of the job, which a later master may be able to run.
    pub fn is_stranded(&self) -> bool {
        self.store.is_stranded()
    }

    /// Removes the checkpoints of an ended job that are not to be retained.
    ///
    /// Publish the result first: until then, a later master would need them.
    pub async fn clean_up(&self) {
        let (done, finished) = oneshot::channel();
        self.send(Command::CleanUp(done));
        // Dropping the sender is the signal.
        let _ = finished.await;
    }

    async fn request(&self, directory: &str, mode: SavepointMode) -> SavepointAnswer {
        let target = self.prepare(directory).await?;
        let (answer, answered) = oneshot::channel();
        self.send(Command::Savepoint { target, mode, answer });
        answered.await.unwrap_or_else(|_| Err(SavepointError::Failed(CRASHED.into())))
    }

    /// Finds out that a directory is unusable before any task is paused or drained for it.
    async fn prepare(&self, directory: &str) -> Result<StoragePath, SavepointError> {
        let target = StoragePath::parse(directory).map_err(|error| {
            SavepointError::Unusable(ErrorKind::Configuration, describe(&error))
        })?;
        let prepared = async {
            let target = self.storage.qualify(&target)?;
            if self.status() == JobStatus::Running {
                self.storage.create_dir(&target, DIRECTORY_MODE).await?;
                self.storage.check_writable(&target).await?;
            }
            Ok(target)
        };
        prepared
            .await
            .map_err(|error: Error| SavepointError::Unusable(error.kind(), describe(&error)))
    }

    fn status(&self) -> JobStatus {
        self.reports.borrow().status
    }

    fn send(&self, command: Command) {
        // An endpoint that is gone has crashed, which every wait reports.
        let _ = self.commands.send(command);
    }
}
