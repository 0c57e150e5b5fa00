//! Yarnflow's worker: the slot table, the tasks' threads, the exchange of records, and snapshots.
//!
//! This crate is internal: depend on `yarnflow` instead.
//!
//! [`main`] and its siblings are whole processes. An [`Engine`] is their data plane alone, which
//! runs deployments without any gateway.
//!
//! - Each task has a thread of its own, so user code may block. The async runtime only moves
//!   bytes, and never waits for a task.
//! - Every channel holds a bounded number of bytes, and one that is not read holds up no other.
//! - Events keep their place among the records of their channel, and sending one never blocks.
//! - Every task ends with a terminal report, after its operators have been dropped. Only a
//!   worker that runs out of memory reports earlier, which ends the job.

pub mod control;

mod engine;
mod exchange;
#[cfg(test)]
mod fixtures;
mod memory;
mod meter;
mod process;
mod task;

pub use engine::{Engine, Execution};
pub use exchange::DataPort;
#[cfg(any(test, feature = "fuzzing"))]
pub use exchange::data_frames;
pub use meter::Meters;
pub use process::{local_main, main, plan_main, yarn_main};
