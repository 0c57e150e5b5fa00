//! Runs one job: schedules its tasks, takes its checkpoints, and restarts it after a failure.
//!
//! This crate is internal: depend on `yarnflow` or `yarnflow-client` instead.
//!
//! Every decision is made by [`JobMaster`], a synchronous state machine. [`start`] runs one as an
//! endpoint, does its storage I/O, and returns a [`JobHandle`].
//!
//! - Tasks are told to commit a checkpoint only after it is published.
//! - An attempt starts when every task of the one before has ended or is lost, and no publication
//!   is under way. It restores the newest published checkpoint that commits.
//! - Once the checkpoint that ends the job is published, a cancellation waits for its commit.
//! - A job is `FINISHED` only when every task has committed that checkpoint.
//! - State that cannot be restored fails the job before it asks for a slot.
//! - Of a savepoint that was handed to a user, nothing is removed.

mod checkpoint;
mod endpoint;
#[cfg(test)]
mod fixtures;
mod handle;
mod inspection;
mod master;
mod report;
mod scheduler;
mod store;
mod task_counts;
mod termination;

pub use checkpoint::{
    Checkpoint, CheckpointRecord, CheckpointStats, CheckpointStatus, CompletedCheckpoint,
    Publication, PublishError, Recovery, RequestId, SavepointAnswer, SavepointError, SavepointMode,
    SavepointRequest, Sweep,
};
pub use endpoint::{Launch, start};
pub use handle::JobHandle;
pub use inspection::Inspection;
pub use master::{Effect, Event, JobMaster, Setup};
pub use report::JobReport;
pub use store::sweep_leftovers;
pub use task_counts::TaskCounts;
