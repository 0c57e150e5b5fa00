//! The vocabulary that Yarnflow's components share.
//!
//! This crate is internal: depend on `yarnflow` or `yarnflow-client` instead.
//!
//! Everything here is plain data. Nothing opens a file or a socket, and nothing needs an async
//! runtime, so that the coordinators built on it can run in virtual time.

pub mod checkpoint;
pub mod config;
pub mod graph;
pub mod launch;
pub mod liveness;
pub mod metrics;
pub mod protocol;
pub mod rest;
pub mod task;
pub mod worker;

mod certificate;
mod epilogue;
mod epoch;
mod failure;
mod ids;
mod job;
mod positions;
mod secret;
mod startup_step;

pub use certificate::Certificate;
pub use config::Config;
pub use epilogue::Epilogue;
pub use epoch::Epoch;
pub use failure::{Failure, FailureKind, describe, describe_panic};
pub use graph::JobGraph;
pub use ids::{
    AllocationId, Attempt, CheckpointId, JobId, OperatorId, ParseIdError, TriggerId, WorkerId,
};
pub use job::{JobOutcome, JobResult, JobStatus};
pub use positions::{Displaced, Position, Positions};
pub use secret::Secret;
pub use startup_step::StartupStep;

/// The version of Yarnflow that this executable was built with.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
