//! What the JobMaster shows of its job.

use std::time::Duration;

use yarnflow_core::checkpoint::BarrierKind;
use yarnflow_core::task::TaskState;
use yarnflow_core::{CheckpointId, Failure, JobResult, JobStatus};

use crate::Checkpoint;

/// The job at one moment.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JobReport {
    /// Where it is in its life.
    pub status: JobStatus,
    /// How many times it was restarted.
    pub restarts: u32,
    /// Why its newest failed attempt failed.
    pub failure: Option<Failure>,
    /// Why it was first restarted, by this master or an earlier one. A preemption does not count.
    pub first_failure: Option<Failure>,
    /// The tasks of each vertex, in the graph's order.
    pub vertices: Vec<TaskCounts>,
    /// Its checkpoints and savepoints.
    pub checkpoints: CheckpointStats,
    /// How it ended, once it has.
    pub result: Option<JobResult>,
}

impl JobReport {
    /// The tasks of all vertices together.
    pub fn tasks(&self) -> TaskCounts {
        self.vertices.iter().fold(TaskCounts::default(), |sum, vertex| TaskCounts {
            created: sum.created + vertex.created,
            deploying: sum.deploying + vertex.deploying,
            running: sum.running + vertex.running,
            exhausted: sum.exhausted + vertex.exhausted,
            finished: sum.finished + vertex.finished,
            canceled: sum.canceled + vertex.canceled,
            failed: sum.failed + vertex.failed,
        })
    }
}

/// How many tasks are in each [`TaskState`].
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct TaskCounts {
    /// Not deployed yet.
    pub created: u32,
    /// Restoring state and opening operators.
    pub deploying: u32,
    /// Processing records.
    pub running: u32,
    /// At the end of their input.
    pub exhausted: u32,
    /// Done with the last commit.
    pub finished: u32,
    /// Stopped on request.
    pub canceled: u32,
    /// Failed, or lost with their worker.
    pub failed: u32,
}

impl TaskCounts {
    /// The number of tasks.
    pub fn total(&self) -> u32 {
        self.created + self.live() + self.finished + self.canceled + self.failed
    }

    pub(crate) fn live(&self) -> u32 {
        self.deploying + self.running + self.exhausted
    }

    pub(crate) fn shift(&mut self, from: &TaskState, to: &TaskState) {
        *self.of(from) -= 1;
        *self.of(to) += 1;
    }

    fn of(&mut self, state: &TaskState) -> &mut u32 {
        match state {
            TaskState::Deploying => &mut self.deploying,
            TaskState::Running => &mut self.running,
            TaskState::Exhausted => &mut self.exhausted,
            TaskState::Finished => &mut self.finished,
            TaskState::Canceled => &mut self.canceled,
            TaskState::Failed(_) => &mut self.failed,
        }
    }
}

/// Counts of a job's checkpoints, savepoints included.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct CheckpointStats {
    /// How many were published.
    pub completed: u64,
    /// How many were given up.
    pub failed: u64,
    /// How many attempts started from one.
    pub restored: u64,
    /// The one being taken.
    pub in_progress: Option<CheckpointId>,
    /// The newest published checkpoint.
    pub latest: Option<CompletedCheckpoint>,
    /// The newest published savepoint.
    pub latest_savepoint: Option<CompletedCheckpoint>,
    /// What the newest attempt started from.
    pub restored_from: Option<Checkpoint>,
    /// How many late records the job had dropped by then.
    pub dropped_earlier: u64,
}

impl CheckpointStats {
    pub(crate) fn record(&mut self, completed: CompletedCheckpoint) {
        self.completed += 1;
        match completed.kind {
            BarrierKind::Checkpoint | BarrierKind::Final => self.latest = Some(completed),
            BarrierKind::Savepoint | BarrierKind::Stop => self.latest_savepoint = Some(completed),
        }
    }
}

/// A published checkpoint or savepoint.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CompletedCheckpoint {
    /// The checkpoint's number.
    pub id: CheckpointId,
    /// The kind of checkpoint or savepoint.
    pub kind: BarrierKind,
    /// The URL of its directory.
    pub directory: String,
    /// The size of its state in bytes.
    pub size: u64,
    /// The time from its trigger to its publication.
    pub duration: Duration,
}
