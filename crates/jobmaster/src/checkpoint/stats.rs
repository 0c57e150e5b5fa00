//! What the JobMaster shows of its checkpoints.

use std::time::Duration;

use yarnflow_core::CheckpointId;
use yarnflow_core::checkpoint::BarrierKind;

use super::Checkpoint;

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
