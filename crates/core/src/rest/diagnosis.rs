//! Why a job makes no progress.

use serde::{Deserialize, Serialize};

use crate::JobStatus;

/// `GET /v1/jobs/:id/diagnosis`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diagnosis {
    /// The job's status.
    pub state: JobStatus,
    /// How many times it was restarted.
    pub restarts: u32,
    /// What holds it back, the gravest first. A healthy job has none.
    pub findings: Vec<Finding>,
}

/// One thing that holds a job back.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    /// What sort of thing it is.
    pub kind: FindingKind,
    /// A sentence for people, which names the slot, operator, split or checkpoint.
    pub message: String,
}

/// The sorts of [`Finding`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FindingKind {
    /// The job has failed, or restarts after a failure.
    Failure,
    /// It has fewer slots than it needs. The message has YARN's reason, if there is one.
    MissingSlots,
    /// A worker does not answer.
    SilentWorker,
    /// Its checkpoints fail, or one is overdue.
    Checkpoint,
    /// An operator is too slow for those before it.
    Backpressure,
    /// A split holds event time back.
    Watermark,
    /// Records came too late, and were dropped.
    DroppedRecords,
    /// Records had a time far ahead of the clock, which the watermark did not follow.
    FutureRecords,
    /// One that only a newer master knows.
    #[serde(other)]
    Other,
}
