//! What the coordinator learns from the store, and what it hands to it.

use yarnflow_core::checkpoint::StatePart;
use yarnflow_core::{CheckpointId, Failure};

use super::Checkpoint;

/// What a master starts from.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct Recovery {
    /// The checkpoint or savepoint that the user named, verified.
    pub restore: Option<Checkpoint>,
    /// What earlier masters of this job published, oldest first. The newest outranks `restore`.
    pub published: Vec<Checkpoint>,
    /// How many late records the job had dropped by the newest of those.
    pub dropped_records: u64,
    /// The highest id that is known to have been used.
    pub last_id: CheckpointId,
    /// The first failure that an earlier master recorded.
    pub first_failure: Option<Failure>,
}

/// A checkpoint that every task has answered.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Publication {
    /// The checkpoint.
    pub checkpoint: Checkpoint,
    /// The contents of its manifest.
    pub parts: Vec<StatePart>,
    /// How many late records the job has dropped up to it, in all attempts.
    pub dropped_records: u64,
}

/// Why a [`Publication`] did not succeed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PublishError {
    /// No master will ever recover from it.
    Failed(String),
    /// Another master may recover from it, or has taken over. This one may neither commit it nor go
    /// back to an earlier one, and must leave all files alone.
    InDoubt(String),
}
