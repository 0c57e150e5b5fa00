//! What travels between tasks, and the ends of a channel as a task sees them.

mod anatomy;
mod batch;
mod credit;
mod queues;

use yarnflow_core::checkpoint::Barrier;

pub(crate) use anatomy::Proofs;
pub(crate) use batch::round_trip;
pub use batch::{AnyBatch, Batch, MAX_RECORD_BYTES, Payload};
pub use credit::{Credit, InFlight};
pub use queues::{Item, Queues};

use crate::Timestamp;
use crate::halt::Halt;

/// What travels on a channel besides records. It keeps its place among them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    /// No later record is expected to have this time or an earlier one.
    Watermark(Timestamp),
    /// The producer has nothing to say about time (`true`), or has again (`false`).
    Idle(bool),
    /// The records so far belong to this checkpoint.
    Barrier(Barrier),
    /// From a source's enumerator to its readers.
    Source(SourceEvent),
    /// No record follows, though barriers still do. It implies the highest watermark.
    EndOfData,
}

/// What a source's enumerator tells its readers. It keeps its place among the splits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SourceEvent {
    /// The splits of the first discovery have all been sent.
    SplitsAssigned,
    /// A later discovery has found no split.
    NoNewSplits,
}

/// The channels from one task over one edge, in the order of
/// [`JobGraph::consumers`](yarnflow_core::JobGraph::consumers).
pub trait Outlet {
    /// How many bytes of records make a full batch. A batch passes it by at most one record.
    fn batch_bytes(&self) -> usize;

    /// How many records make a full batch on `channel`. It can change with each batch that is sent.
    fn batch_records(&self, channel: usize) -> usize;

    /// Whether the batches of `channel` are handed over as they are, without being encoded.
    fn is_local(&self, channel: usize) -> bool;

    /// Sends a batch, and blocks while the channel is full. It may return an empty batch that it
    /// was given earlier, for reuse.
    fn send(
        &mut self,
        channel: usize,
        batch: Box<dyn AnyBatch>,
    ) -> Result<Option<Box<dyn AnyBatch>>, Halt>;

    /// Sends an event on every channel. It needs no credit.
    fn broadcast(&mut self, event: &Event) -> Result<(), Halt>;
}
