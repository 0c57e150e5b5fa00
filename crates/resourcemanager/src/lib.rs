//! Finds the slots that a job has declared, and starts and stops the workers that have them.
//!
//! This crate is internal: depend on `yarnflow` or `yarnflow-client` instead.
//!
//! The [`ResourceManager`] is a synchronous state machine that joins the SlotManager, which leases
//! slots, to the worker lifecycle, which commands a driver. The entrypoint runs it in real time.
//!
//! - A need is met from free slots, then from pending and inherited workers, and only then from
//!   new ones.
//! - A host on which a worker fails to start or falls silent is avoided, unless the job cannot do
//!   without it.
//! - The job hears of a silent worker's loss once the driver has said whether it was recalled.
//! - A worker's newest slot report is the truth about its slots.
//! - Every worker that the driver names is released unless it exits, and never taken back.

mod lifecycle;
mod manager;
mod quarantine;
mod slot_manager;

pub use manager::{DriverError, Effect, Event, ResourceManager};
pub use slot_manager::Counts;
