//! Matches one job's need for slots to the slots that workers offer it.
//!
//! This crate is internal: depend on `yarnflow` or `yarnflow-client` instead.
//!
//! The [`SlotPool`] is the JobMaster's whole side of the slot protocol, as one synchronous state
//! machine that the JobMaster embeds.
//!
//! - It declares totals to the ResourceManager, never differences.
//! - A slot that it has rejected, freed or lost is not accepted again.
//! - Every slot that leaves [`SlotPool::slots`] unasked is reported as [`SlotEvent::Lost`].

mod demand;
mod holdings;
mod pool;

pub use pool::{SlotEvent, SlotPool};
