//! Runs the real JobMaster, SlotPool, ResourceManager and TaskExecutor in virtual time, or else
//! the real client.
//!
//! The network, YARN, storage and the tasks' threads are models. A seed decides the job, its
//! settings, every delay and every fault, so it replays exactly. See `docs/simulation.md`.

mod campaign;
mod endpoint;
mod event_queue;
mod fault;
mod keys;
mod master;
mod network;
mod oracle;
mod scale;
mod scenario;
mod storage;
mod task;
#[cfg(test)]
mod tests;
mod worker;
mod world;
mod yarn;

pub use campaign::{FailedSeed, Subject, Tally, run, trace};
pub use oracle::{Invariant, Violation};
pub use scale::{Cost, scale};
