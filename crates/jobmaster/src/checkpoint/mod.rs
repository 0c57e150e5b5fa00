//! Decisions about checkpoints and savepoints. [`crate::store`] does their I/O.

mod cadence;
mod committed;
mod coordinator;
mod history;
mod janitor;
mod pending;
mod records;
mod savepoint;
mod stats;

pub(crate) use coordinator::{CheckpointCoordinator, Decision};
pub use history::{CheckpointRecord, CheckpointStatus};
pub use janitor::Sweep;
pub use pending::Checkpoint;
pub use records::{Publication, PublishError, Recovery};
pub use savepoint::{RequestId, SavepointAnswer, SavepointError, SavepointMode, SavepointRequest};
pub use stats::{CheckpointStats, CompletedCheckpoint};

/// With its id, the name of a checkpoint's directory.
pub(crate) const DIRECTORY_PREFIX: &str = "chk-";
