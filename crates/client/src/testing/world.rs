//! All that a fake cluster holds, and each client's way to it.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{future, mem};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};
use yarnflow_core::rest::{Checkpoints, OperationResult};
use yarnflow_core::{JobResult, JobStatus, TriggerId};
use yarnflow_storage::{ErrorKind as StorageKind, Gate, MemoryFiles, Storage};
use yarnflow_yarn::{ApplicationId, ApplicationReport, ApplicationState, Description, FinalStatus};

use crate::error::{Error, ErrorKind, Result};
use crate::ids;
use crate::savepoint::Purpose;

/// What the jobs of one executable do.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Behavior {
    /// They run until they are ended. They take a checkpoint at once, and then at their interval.
    #[default]
    Runs,
    /// They commit their output and finish.
    Finishes,
    /// They fail with this cause before their first checkpoint.
    Fails(String),
}

/// The calls to a cluster that can be [told to fail](super::FakeCluster::fail_next).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operation {
    /// Running a job's executable for its plan.
    Plan,
    /// Trying a job's executable on stored state.
    Restore,
    /// Uploading a job's files.
    Upload,
    /// Submitting an application.
    Submit,
    /// Asking YARN about applications.
    Report,
    /// Killing an application.
    Kill,
    /// Any other access to HDFS. The kinds that HDFS lacks count as `Unreachable`.
    Storage,
    /// A request to a job's master.
    Request,
    /// Taking a savepoint. The kinds that a savepoint lacks count as `Savepoint`.
    Savepoint,
}

/// A job has committed its output up to a checkpoint, a stop's savepoint, or its end.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Commit {
    /// The job's application.
    pub application_id: ids::ApplicationId,
    /// The URL of the state that it had before, which it has restored or stored itself.
    pub from: Option<String>,
    /// The URL of the state that it has now, unless it has finished.
    pub to: Option<String>,
}

#[derive(Default)]
pub(super) struct World {
    pub(super) state: Mutex<State>,
    pub(super) files: MemoryFiles,
    pub(super) is_queue_full: watch::Sender<bool>,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) last_id: u32,
    pub(super) last_checkpoint: u64,
    pub(super) applications: BTreeMap<ApplicationId, Application>,
    /// What the staging directories hold.
    pub(super) staged: HashMap<ApplicationId, Description>,
    /// The descriptions that failed jobs have left.
    pub(super) failed: HashMap<ApplicationId, Description>,
    pub(super) behaviors: HashMap<PathBuf, Behavior>,
    pub(super) faults: Vec<(Operation, ErrorKind)>,
    pub(super) commits: Vec<Commit>,
    pub(super) delays: Option<fastrand::Rng>,
    /// The stall of the next client that connects.
    pub(super) stall: Option<(u32, Duration)>,
}

/// What YARN knows of an application, and what its master would answer.
pub(super) struct Application {
    pub(super) report: ApplicationReport,
    pub(super) commands: mpsc::UnboundedSender<Command>,
    pub(super) status: JobStatus,
    pub(super) failure: Option<String>,
    pub(super) checkpoints: Checkpoints,
    pub(super) operations: HashMap<TriggerId, (Purpose, Option<OperationResult>)>,
    pub(super) result: Option<JobResult>,
}

pub(super) enum Command {
    Finish,
    Fail(String),
    CrashLoop(String),
    Cancel,
    Savepoint(TriggerId, Purpose, String),
    Killed,
}

impl World {
    pub(super) fn command(&self, id: ApplicationId, command: Command) {
        self.update(id, |application| drop(application.commands.send(command)));
    }

    pub(super) fn update(&self, id: ApplicationId, change: impl FnOnce(&mut Application)) {
        self.state.lock().applications.get_mut(&id).into_iter().next().map(change);
    }

    /// As on YARN, the master lives on for a moment.
    pub(super) fn kill(&self, id: ApplicationId, reason: &str) {
        self.end(id, ApplicationState::Killed, FinalStatus::Killed, reason.into());
        self.command(id, Command::Killed);
    }

    pub(super) fn end(
        &self,
        id: ApplicationId,
        state: ApplicationState,
        status: FinalStatus,
        diagnostics: String,
    ) {
        self.update(id, |Application { report, .. }| {
            if !report.state.is_terminal() {
                (report.state, report.final_status, report.diagnostics) =
                    (state, status, diagnostics);
                (report.master, report.containers) = (None, 0);
                report.runtime = report.started.elapsed().unwrap_or_default();
            }
        });
    }

    pub(super) fn take_fault(&self, operation: Operation) -> Option<ErrorKind> {
        let faults = &mut self.state.lock().faults;
        faults.iter().position(|(it, _)| *it == operation).map(|index| faults.remove(index).1)
    }

    pub(super) async fn delay(&self) {
        let millis = self.state.lock().delays.as_mut().map(|random| match random.u32(..400) {
            0 => random.u64(..15_000),
            1..20 => random.u64(..300),
            _ => random.u64(..5),
        });
        match millis {
            Some(millis) => tokio::time::sleep(Duration::from_millis(millis)).await,
            None => tokio::task::yield_now().await,
        }
    }

    /// HDFS as a master sees it, for which it never fails.
    pub(super) fn storage(self: &Arc<Self>) -> Storage {
        Storage::in_memory(self.files.clone(), self.clone())
    }
}

#[async_trait]
impl Gate for World {
    async fn pass(&self) -> Result<(), StorageKind> {
        self.delay().await;
        Ok(())
    }
}

/// One client's way to the cluster.
pub(super) struct Connection {
    pub(super) world: Arc<World>,
    /// How many operations it has left, if it is to crash.
    remaining: Mutex<Option<u32>>,
    has_crashed: watch::Sender<bool>,
    /// After how many more operations it stalls, and for how long.
    stall: Mutex<Option<(u32, Duration)>>,
}

impl Connection {
    pub(super) fn new(world: Arc<World>, operations: Option<u32>) -> Self {
        let stall = world.state.lock().stall.take().into();
        Self { world, remaining: operations.into(), has_crashed: watch::Sender::new(false), stall }
    }

    pub(super) fn crash(&self) -> impl Future<Output = ()> + use<> {
        let mut has_crashed = self.has_crashed.subscribe();
        async move {
            if has_crashed.wait_for(|it| *it).await.is_err() {
                future::pending().await
            }
        }
    }

    /// Returns when `operation` is to take effect.
    pub(super) async fn begin(&self, operation: Operation) -> Result<()> {
        self.world.delay().await;
        let stall =
            self.stall.lock().take_if(|(left, _)| mem::replace(left, left.saturating_sub(1)) == 0);
        if let Some((_, pause)) = stall {
            tokio::time::sleep(pause).await;
        }
        let crashes = self
            .remaining
            .lock()
            .as_mut()
            .is_some_and(|left| mem::replace(left, left.saturating_sub(1)) == 0);
        if crashes {
            self.has_crashed.send_replace(true);
            future::pending::<()>().await;
        }
        let failure = |kind| {
            Err(Error::new(kind, format!("the fake cluster was told to fail: {operation:?}")))
        };
        self.world.take_fault(operation).map_or(Ok(()), failure)
    }
}

#[async_trait]
impl Gate for Connection {
    async fn pass(&self) -> Result<(), StorageKind> {
        self.begin(Operation::Storage).await.map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied => StorageKind::PermissionDenied,
            ErrorKind::QuotaExceeded => StorageKind::QuotaExceeded,
            _ => StorageKind::TimedOut,
        })
    }
}
