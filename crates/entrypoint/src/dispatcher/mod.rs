//! The Dispatcher starts the JobMaster, acts on the job for clients, and publishes its result.

mod handle;
mod show;

use tokio::task::JoinSet;
use yarnflow_core::{JobResult, Step, describe};
use yarnflow_jobmaster::{JobHandle, Launch, dispose_savepoint};
use yarnflow_storage::{Storage, StoragePath};

pub(crate) use self::handle::{Command, Handle, JobView, Mailbox, Operation, Outcome};

/// How a job ended.
#[derive(Debug)]
pub(crate) struct Ending {
    pub(crate) result: JobResult,
    /// The savepoint with which it was stopped.
    pub(crate) stopped_at: Option<String>,
}

/// Runs the one job of this cluster.
pub(crate) struct Dispatcher {
    job: JobHandle,
    storage: Storage,
    mailbox: Mailbox,
    /// Each yields the savepoint with which it stopped the job, if it did.
    operations: JoinSet<Option<String>>,
    stopped_at: Option<String>,
}

impl Dispatcher {
    pub(crate) fn start(launch: Launch, mailbox: Mailbox) -> Self {
        Step::StartJobMaster
            .log(format_args!("the Dispatcher starts the JobMaster of job {}", launch.graph.id));
        let storage = launch.storage.clone();
        let job = yarnflow_jobmaster::start(launch);
        Self { job, storage, mailbox, operations: JoinSet::new(), stopped_at: None }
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
                Some(Ok(stopped_at)) = self.operations.join_next() => self.note(stopped_at),
            }
        }
    }

    /// Publishes `result` as `record`, and only then shows it and drops what recovery would need.
    pub(crate) async fn conclude(mut self, result: JobResult, record: &StoragePath) -> Ending {
        let scratch = record.parent().unwrap_or_else(|| record.clone());
        let published = self.storage.publish(&result, &scratch, record).await;
        self.show_report();
        self.mailbox.view.send_modify(|view| view.end(result.clone()));
        match published {
            Ok(()) => self.job.clean_up().await,
            // The outcome is true all the same, and YARN and the exit code can still tell it.
            Err(error) => tracing::warn!("the result is not on record: {}", describe(&error)),
        }
        while let Ok(command) = self.mailbox.commands.try_recv() {
            self.obey(command);
        }
        while let Some(joined) = self.operations.join_next().await {
            self.note(joined.ok().flatten());
        }
        Ending { result, stopped_at: self.stopped_at }
    }

    fn show_report(&self) {
        self.mailbox.view.send_modify(|view| show::report(view, self.job.report()));
    }

    fn note(&mut self, stopped_at: Option<String>) {
        self.stopped_at = self.stopped_at.take().or(stopped_at);
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Cancel => self.job.cancel(),
            Command::Perform(operation, reply) => {
                let (job, storage) = (self.job.clone(), self.storage.clone());
                self.operations.spawn(async move {
                    let stops = matches!(operation, Operation::Stop { .. });
                    let outcome = perform(operation, &job, &storage).await;
                    let stopped_at = outcome.clone().ok().flatten().filter(|_| stops);
                    let _ = reply.send(outcome);
                    stopped_at
                });
            }
        }
    }
}

async fn perform(operation: Operation, job: &JobHandle, storage: &Storage) -> Outcome {
    match operation {
        Operation::Savepoint { directory, then_cancel } => {
            let location = job.savepoint(Some(directory)).await.map_err(|e| describe(&e))?;
            if then_cancel {
                job.cancel();
            }
            Ok(Some(location))
        }
        Operation::Stop { directory, drain } => {
            job.stop(Some(directory), drain).await.map_err(|e| describe(&e))
        }
        Operation::Dispose { path } => {
            dispose_savepoint(storage, &path).await.map(|()| None).map_err(|e| describe(&e))
        }
    }
}
