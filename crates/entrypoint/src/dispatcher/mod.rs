//! The Dispatcher starts the JobMaster, acts on the job for clients, and publishes its result.

mod failures;
mod handle;
mod journal;
mod savepoints;
mod show;

use tokio::sync::oneshot;
use tokio::task::JoinSet;
use yarnflow_core::config::keys;
use yarnflow_core::rest::{OperationFailure, OperationFailureKind};
use yarnflow_core::{JobOutcome, JobResult, StartupStep, describe};
use yarnflow_jobmaster::{JobHandle, Launch};
use yarnflow_storage::{ErrorKind, StopOrder, Storage, StoragePath, retry_with_backoff};

pub(crate) use self::handle::{Command, Handle, JobView, Mailbox, Operation, Outcome};
pub(crate) use self::journal::Journal;
use self::savepoints::{Savepoints, in_storage};
use crate::error::Error;

/// Runs the one job of this cluster.
pub(crate) struct Dispatcher {
    job: JobHandle,
    savepoints: Savepoints,
    storage: Storage,
    mailbox: Mailbox,
    journal: Journal,
    operations: JoinSet<()>,
}

impl Dispatcher {
    pub(crate) fn start(launch: Launch, mailbox: Mailbox, mut journal: Journal) -> Self {
        StartupStep::StartJobMaster
            .log(format_args!("the Dispatcher starts the JobMaster of job {}", launch.graph.id));
        let (storage, timeout) =
            (launch.storage.clone(), launch.config.get(&keys::CHECKPOINT_TIMEOUT));
        let job = yarnflow_jobmaster::start(launch);
        if journal.inherited_cancellation() {
            tracing::info!("going on with the cancellation that an earlier master accepted");
            job.cancel();
        }
        let savepoints = Savepoints { job: job.clone(), timeout };
        let operations = journal.inherited_stop(savepoints.clone()).into_iter().collect();
        Self { job, savepoints, storage, mailbox, journal, operations }
    }

    pub(crate) fn job(&self) -> JobHandle {
        self.job.clone()
    }

    /// Serves commands until the JobMaster has a result.
    pub(crate) async fn supervise(&mut self) -> JobResult {
        let mut reports = self.job.watch();
        reports.mark_changed();
        loop {
            tokio::select! {
                result = self.job.result() => return result,
                Ok(()) = reports.changed() => self.show_report(),
                Some(command) = self.mailbox.commands.recv() => self.obey(command),
                Some(_) = self.operations.join_next() => {}
            }
        }
    }

    /// Publishes `result` as `record`, and only then shows it and drops what recovery would need.
    pub(crate) async fn conclude(
        mut self,
        mut result: JobResult,
        scratch: &StoragePath,
        record: &StoragePath,
    ) -> Result<JobResult, Error> {
        if let JobOutcome::Failed(cause) = &result.outcome
            && self.journal.is_fenced()
            && self.job.is_stranded()
        {
            return Err(Error::Stranded(cause.clone()));
        }
        let stop =
            self.job.report().checkpoints.latest_savepoint.filter(|last| last.kind.ends_job());
        result.epilogue.savepoint =
            stop.map(|it| it.directory).filter(|_| result.outcome == JobOutcome::Finished);
        let published = retry_with_backoff(|| self.storage.publish(&result, scratch, record)).await;
        self.show_report();
        // Another master may be running the job, and then only YARN can say how it ends.
        if published.is_ok() || !self.journal.is_fenced() {
            self.mailbox.view.send_modify(|view| view.end(result.clone()));
        }
        match published {
            Ok(()) => self.job.clean_up().await,
            Err(error) if error.kind() == ErrorKind::NotFound && self.journal.is_fenced() => {
                return Err(Error::Deposed(error));
            }
            Err(error) => tracing::warn!("the result is not on record: {}", describe(&error)),
        }
        while let Ok(command) = self.mailbox.commands.try_recv() {
            self.obey(command);
        }
        while self.operations.join_next().await.is_some() {}
        Ok(result)
    }

    fn show_report(&mut self) {
        let report = self.job.report();
        self.journal.observe(&report);
        self.mailbox.view.send_modify(|view| show::report(view, report));
    }

    fn obey(&mut self, command: Command) {
        let (job, savepoints, storage) =
            (self.job.clone(), self.savepoints.clone(), self.storage.clone());
        let (operation, reply) = match command {
            Command::Perform(operation, reply) => (operation, reply),
            Command::Cancel(reply) => {
                job.cancel();
                return self.perform(reply, self.journal.record_cancellation());
            }
        };
        match operation {
            Operation::Savepoint { directory, then_cancel } => {
                let record = self.journal.record_cancellation();
                self.perform(reply, async move {
                    let location =
                        savepoints.request(|| job.savepoint(&directory, then_cancel)).await?;
                    // The client needs the savepoint's path more than it needs this news.
                    if then_cancel && let Err(cause) = record.await {
                        tracing::warn!("the cancellation is not on record: {cause}");
                    }
                    Ok(Some(location))
                });
            }
            Operation::Stop { directory, drain } => {
                let stop = self.journal.stop(savepoints, StopOrder { directory, drain });
                self.perform(reply, stop);
            }
            Operation::Dispose { path } => self.perform(reply, async move {
                let path = StoragePath::parse(&path).map_err(|e| {
                    OperationFailure::new(OperationFailureKind::Other, describe(&e))
                })?;
                storage.dispose_checkpoint(&path).await.map(|()| None).map_err(|e| in_storage(&e))
            }),
        }
    }

    fn perform<T: Send + 'static>(
        &mut self,
        reply: oneshot::Sender<T>,
        operation: impl Future<Output = T> + Send + 'static,
    ) {
        // The client may have stopped waiting.
        self.operations.spawn(async move { drop(reply.send(operation.await)) });
    }
}
