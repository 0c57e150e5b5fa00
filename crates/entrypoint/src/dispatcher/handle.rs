//! How the rest of the master reaches the Dispatcher.

use std::collections::HashMap;
use std::time::SystemTime;

use tokio::sync::{mpsc, oneshot, watch};
use yarnflow_core::rest::{Checkpoints, OperationFailure, OperationFailureKind, TaskCounts};
use yarnflow_core::{JobGraph, JobId, JobResult, JobStatus};

use super::failures::Failures;

/// The job as the Dispatcher shows it. It has ended only once its result is published.
#[derive(Debug, Clone)]
pub(crate) struct JobView {
    pub(crate) id: JobId,
    pub(crate) name: String,
    pub(crate) status: JobStatus,
    pub(crate) started: SystemTime,
    /// When the status last changed.
    pub(crate) modified: SystemTime,
    /// When it last entered each status.
    pub(crate) entered: HashMap<JobStatus, SystemTime>,
    pub(crate) tasks: TaskCounts,
    pub(crate) restarts: u32,
    /// How many late records it had dropped before the last restart.
    pub(crate) dropped_earlier: u64,
    pub(crate) failures: Failures,
    pub(crate) checkpoints: Checkpoints,
    pub(crate) result: Option<JobResult>,
}

impl JobView {
    pub(super) fn set_status(&mut self, status: JobStatus) {
        if status != self.status {
            self.status = status;
            self.modified = SystemTime::now();
            self.entered.insert(status, self.modified);
        }
    }

    pub(crate) fn end(&mut self, result: JobResult) {
        self.set_status(result.outcome.status());
        self.result = Some(result);
    }
}

/// Something that takes a while, and whose outcome a client collects later.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Operation {
    Savepoint { directory: String, then_cancel: bool },
    Stop { directory: String, drain: bool },
    Dispose { path: String },
}

/// The URL of the savepoint if one was taken, or why the operation failed.
pub(crate) type Outcome = Result<Option<String>, OperationFailure>;

#[derive(Debug)]
pub(crate) enum Command {
    /// The reply says whether the cancellation will outlast this master.
    Cancel(oneshot::Sender<Result<(), String>>),
    Perform(Operation, oneshot::Sender<Outcome>),
}

/// Lent to the REST endpoint, which starts first. Commands wait until the Dispatcher runs.
#[derive(Debug, Clone)]
pub(crate) struct Handle {
    commands: mpsc::UnboundedSender<Command>,
    view: watch::Receiver<JobView>,
}

/// The Dispatcher's end of its [`Handle`]s.
#[derive(Debug)]
pub(crate) struct Mailbox {
    pub(crate) commands: mpsc::UnboundedReceiver<Command>,
    pub(crate) view: watch::Sender<JobView>,
}

impl Handle {
    pub(crate) fn new(graph: &JobGraph) -> (Self, Mailbox) {
        let now = SystemTime::now();
        let total = graph.vertices.iter().map(|vertex| vertex.parallelism).sum();
        let (shown, view) = watch::channel(JobView {
            id: graph.id,
            name: graph.name.clone(),
            status: JobStatus::Initializing,
            started: now,
            modified: now,
            entered: HashMap::from([(JobStatus::Initializing, now)]),
            tasks: TaskCounts { total, running: 0 },
            restarts: 0,
            dropped_earlier: 0,
            failures: Failures::default(),
            checkpoints: Checkpoints::default(),
            result: None,
        });
        let (commands, received) = mpsc::unbounded_channel();
        (Self { commands, view }, Mailbox { commands: received, view: shown })
    }

    pub(crate) fn job(&self) -> JobView {
        self.view.borrow().clone()
    }

    /// Completes when the job has ended, or the Dispatcher is gone.
    pub(crate) async fn ended(&self) {
        let _ = self.view.clone().wait_for(|job| job.result.is_some()).await;
    }

    /// Cancels the job, and returns once a later master would do so too.
    pub(crate) async fn cancel(&self) -> Result<(), String> {
        let (reply, recorded) = oneshot::channel();
        let _ = self.commands.send(Command::Cancel(reply));
        recorded.await.unwrap_or_else(|_| match self.view.borrow().result {
            Some(_) => Ok(()),
            None => Err("this master is giving up, and another may take over".to_owned()),
        })
    }

    pub(crate) async fn cancel_on(self, event: impl Future<Output = ()>) {
        event.await;
        if let Err(cause) = self.cancel().await {
            tracing::warn!("the cancellation is not on record: {cause}");
        }
    }

    /// Starts `operation` at once. The future only collects its outcome.
    pub(crate) fn perform(&self, operation: Operation) -> impl Future<Output = Outcome> + use<> {
        let (reply, outcome) = oneshot::channel();
        let _ = self.commands.send(Command::Perform(operation, reply));
        let ended =
            |_| Err(OperationFailure::new(OperationFailureKind::Other, "the job has ended"));
        async move { outcome.await.unwrap_or_else(ended) }
    }
}
