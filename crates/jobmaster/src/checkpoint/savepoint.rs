//! Requests for savepoints, and their answers.

use yarnflow_core::JobStatus;
use yarnflow_core::checkpoint::BarrierKind;
use yarnflow_storage::{ErrorKind, StoragePath};

/// Pairs a [`SavepointRequest`] with its answer. The caller chooses it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestId(pub u64);

/// Asks for a savepoint.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SavepointRequest {
    /// Names the answer.
    pub id: RequestId,
    /// The directory in which the savepoint gets a directory of its own.
    pub target: StoragePath,
    /// What becomes of the job.
    pub mode: SavepointMode,
}

/// What becomes of a job that takes a savepoint.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SavepointMode {
    /// It runs on, and commits nothing.
    Continue,
    /// It takes no further checkpoint, since it is about to be cancelled.
    Cancel,
    /// It commits and finishes, and can be resumed.
    Stop,
    /// Its sources end, its windows and timers fire, and then it stops.
    Drain,
}

impl SavepointMode {
    pub(super) fn barrier(self) -> BarrierKind {
        match self {
            Self::Continue | Self::Cancel => BarrierKind::Savepoint,
            Self::Stop | Self::Drain => BarrierKind::Stop,
        }
    }

    pub(crate) fn stops(self) -> bool {
        self.barrier() == BarrierKind::Stop
    }
}

/// The savepoint's directory, or `None` for a stop of a job that has finished by itself.
pub type SavepointAnswer = Result<Option<StoragePath>, SavepointError>;

/// Why there is no savepoint. The job runs on, unless it has ended for another reason.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum SavepointError {
    /// The job's tasks are not deployed.
    #[error("a savepoint needs a running job, and this one is {0}")]
    NotRunning(JobStatus),
    /// A stop was asked for earlier.
    #[error("the job is already being stopped with a savepoint")]
    Stopping,
    /// Too many requests wait for their turn.
    #[error("too many savepoints are waiting; try again when they have completed")]
    TooMany,
    /// The directory cannot take a savepoint, so none was begun.
    #[error("the savepoint failed: {1}")]
    Unusable(ErrorKind, String),
    /// It was begun, and given up.
    #[error("the savepoint failed: {0}")]
    Failed(String),
}
