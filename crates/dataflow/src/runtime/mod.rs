//! The seam between a job's typed operators and the TaskExecutor that runs them.
//!
//! The TaskExecutor owns threads, channels, barrier alignment and storage, and knows no record
//! type. It builds a [`Chain`] from the [`Plan`] on each task's thread, feeds it, and takes its
//! output through [`Outlet`]s. Types are erased per batch, never per record.

mod batch;
mod chain;
mod interrupts;
pub mod metrics;
mod watermarks;

use std::any::Any;
use std::io::{self, Write};
use std::sync::Arc;
use std::task::Waker;
use std::time::Instant;

use yarnflow_core::Failure;
use yarnflow_core::checkpoint::{Barrier, StateLabel};
use yarnflow_core::graph::TaskId;

pub use batch::{AnyBatch, MAX_RECORD_BYTES, Payload, size_of_record};
pub(crate) use batch::{Batch, round_trip};
pub use chain::Chain;
pub use interrupts::Interrupts;
pub use watermarks::{Change, WatermarkValve};

use crate::Timestamp;
pub use crate::plan::{Jobs, Plan, PlanError};
use crate::state::codec;
pub use crate::state::{Signature, StateSizes};
pub use crate::stream::CommitStage;

/// `value` as a checkpoint stores it, for a connector's golden files.
pub fn to_stored(value: &impl crate::Data) -> crate::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    codec::encode(&mut bytes, value)?;
    Ok(bytes)
}

/// The reverse of [`to_stored`].
pub fn from_stored<T: crate::Data>(bytes: &[u8]) -> crate::Result<T> {
    Ok(codec::Decoder::new(bytes).value()?)
}

/// What a task is given by its worker.
pub struct TaskSetup {
    /// The task.
    pub id: TaskId,
    /// See [`Context::attempt_name`](crate::Context::attempt_name).
    pub attempt_name: String,
    /// Whether the attempt starts from a checkpoint or savepoint.
    pub restored: bool,
    /// Makes the task call [`Chain::poll`] soon.
    pub waker: Waker,
    /// Reaches the operators while they are in the middle of a batch.
    pub interrupts: Arc<Interrupts>,
    /// What [`Context::service`](crate::Context::service) finds.
    pub services: Vec<Arc<dyn Any + Send + Sync>>,
}

/// Why a task stops before its end.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Halt {
    /// It was cancelled.
    #[error("the task was cancelled")]
    Canceled,
    /// The task failed, for this reason.
    #[error(transparent)]
    Failed(Box<Failure>),
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Self {
        Self::Failed(Box::new(failure))
    }
}

/// When a chain next has work of its own. The smaller of two is the more urgent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activity {
    /// At once.
    Busy,
    /// At this time.
    Until(Instant),
    /// Not before it gets input or is woken.
    Idle,
    /// Never: it has sent [`Event::EndOfData`] on all of its outlets.
    Exhausted,
}

/// What travels on a channel besides records. It keeps its place among them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    /// No later record is expected to have this time or an earlier one.
    Watermark(Timestamp),
    /// The producer has nothing to say about time (`true`), or has again (`false`).
    Idle(bool),
    /// The records so far belong to this checkpoint.
    Barrier(Barrier),
    /// No record follows, though barriers still do. It implies the highest watermark.
    EndOfData,
}

/// The channels from one task over one edge, in the order of
/// [`JobGraph::consumers`](yarnflow_core::JobGraph::consumers).
pub trait Outlet {
    /// How many bytes of records make a full batch. A batch passes it by at most one record.
    fn batch_bytes(&self) -> usize;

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

/// Encodes a state as it was at its barrier. It can run on any thread, while the task goes on.
/// An error that holds a [`Failure`] would recur at every checkpoint.
pub type StateEncoder = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()> + Send>;

/// One state of a snapshot, not yet written.
pub struct PendingState {
    /// Which state of which operator this is.
    pub label: StateLabel,
    /// Writes its bytes.
    pub encode: StateEncoder,
}

/// One state of a checkpoint, read for a task that [needs it](StateLabel::is_needed_by).
#[derive(Debug, Clone)]
pub struct RestoredState {
    /// Which state of which operator this is.
    pub label: StateLabel,
    /// The encoded state.
    pub bytes: Vec<u8>,
}
