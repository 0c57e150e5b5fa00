//! Moves batches and events from task to task, within this process or over TCP.
//!
//! A *channel* leads from one task to another over one edge. A producer pays for each batch with
//! credit from the channel's [`Credits`], and the consumer returns it when it has taken the batch.
//! So memory is bounded, and a channel that is not read holds up only its own producer. With the
//! credit the consumer says how many records it wants in flight, which is few when it is slow.

mod budget;
mod credits;
mod mailbox;
mod outlet;
mod tcp;
mod wiring;

use yarnflow_core::graph::EdgeId;

pub(crate) use budget::Budget;
pub(crate) use credits::Credits;
pub(crate) use mailbox::{Doorbells, Mailbox};
pub(crate) use outlet::{Destination, EdgeOutlet, Origin, OutputChannel};
pub use tcp::DataPort;
#[cfg(any(test, feature = "fuzzing"))]
pub use tcp::data_frames;
pub(crate) use tcp::{Links, Session};
pub(crate) use wiring::{Placement, TaskWiring, Wiring};

/// Names a channel in the same way on every worker.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ChannelId {
    edge: EdgeId,
    producer: u32,
    consumer: u32,
}

/// Names a worker within one deployment, by the lowest of the job's slots that it runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Peer(u32);
