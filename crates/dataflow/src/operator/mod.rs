//! The operators, and the two traits that join them into chains.
//!
//! An [`Operator`] holds the logic of one step, with its types. A [`Stage`] is an operator with all
//! that follows it in its task, or an exchange, without types.

mod appender;
mod async_map;
mod chain;
mod collector;
mod event_time;
mod exchange;
mod gate;
mod gather;
mod key_spelling;
mod node;
mod processing_time;
mod stored_watermark;
mod transform;

use yarnflow_core::CheckpointId;
use yarnflow_core::checkpoint::Barrier;
use yarnflow_state::{PendingState, Snapshot, State};

pub use async_map::AsyncCalls;
pub(crate) use async_map::AsyncMap;
pub use chain::Chain;
pub use collector::Collector;
pub(crate) use event_time::EventTime;
pub use exchange::ExchangeSetup;
pub(crate) use exchange::{ByKey, Exchange, InTurn, ToAll};
pub(crate) use gather::Gather;
pub(crate) use node::Node;
pub use node::{NodeSetup, guard};
pub(crate) use processing_time::ProcessingTime;
pub(crate) use stored_watermark::{restore_watermark, store_watermark};
pub(crate) use transform::{FlatMap, Transform};

use crate::channel::{AnyBatch, Batch, SourceEvent};
use crate::context::Activity;
use crate::context::metrics::SplitId;
use crate::halt::Halt;
use crate::{Data, Result, Timestamp};

/// Keyed state whose keys have deadlines.
pub(crate) type TimerMap<K, V> = yarnflow_state::TimerMap<K, V, Timestamp>;

/// Takes each [`State`] of an operator, with its stored name.
pub(crate) type StateVisitor<'a> = dyn FnMut(&str, &mut dyn State) + 'a;

/// One step of a job, in one task.
pub(crate) trait Operator: 'static {
    type In: Data;
    type Out: Data;

    /// Called once, when the operators after this one are open.
    fn start(&mut self, _out: &mut Collector<Self::Out>) -> Result<()> {
        Ok(())
    }

    /// Consumes a batch, usually through [`Collector::for_each`].
    fn process(
        &mut self,
        batch: &mut Batch<Self::In>,
        out: &mut Collector<Self::Out>,
    ) -> Result<()>;

    /// Takes in news about time. [`Timestamp::MAX`] arrives as a watermark before the input ends.
    fn signal(&mut self, signal: Signal, out: &mut Collector<Self::Out>) -> Result<()> {
        out.forward(signal)
    }

    /// Does work that no input causes, and says when there is more. Called after every batch.
    fn poll(&mut self, _out: &mut Collector<Self::Out>) -> Result<Activity> {
        Ok(Activity::Idle)
    }

    /// Whether the operator can finish, given whether its input has ended.
    fn is_done(&self, input_ended: bool) -> bool {
        input_ended
    }

    /// Emits what was held back for the end. Only `flush`, `snapshot` and `commit` follow.
    fn finish(&mut self, _out: &mut Collector<Self::Out>) -> Result<()> {
        Ok(())
    }

    /// Makes a source [done](Self::is_done) early.
    fn drain(&mut self) {}

    /// Passes on what is buffered outside the job.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    /// Emits what must go ahead of a checkpoint's barrier. Not called once the operator is finished.
    fn before_barrier(&mut self, _out: &mut Collector<Self::Out>) -> Result<()> {
        Ok(())
    }

    /// Lists the states that can grow. The task stores each at a barrier, and counts it against the
    /// worker's memory.
    fn states(&mut self, _visit: &mut StateVisitor<'_>) {}

    /// Stores what is not among the [`states`](Self::states), such as a watermark or splits.
    fn snapshot(&mut self, _snapshot: &mut Snapshot<'_>) -> Result<()> {
        Ok(())
    }

    /// `checkpoint` is complete.
    fn commit(&mut self, _checkpoint: CheckpointId) -> Result<()> {
        Ok(())
    }
}

/// News that keeps its place among the records of a chain.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    /// See [`Event::Watermark`](crate::runtime::Event::Watermark).
    Watermark(Timestamp),
    /// See [`Event::Idle`](crate::runtime::Event::Idle).
    Idle(bool),
    /// From a source's enumerator. Only its reader gets this.
    Source(SourceEvent),
    /// From a source's reader. It ends at the end of the chain.
    Split(SplitEvent),
}

/// What a source's reader tells the operator that assigns event time further down its chain, so
/// that a timestamp can come from the parsed record while watermarks stay per split.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SplitEvent {
    /// The records come from splits, and the first ones are still being dealt out.
    Assigning,
    /// The first ones have been dealt out.
    Assigned,
    /// More splits may exist than the reader was given, so watermarks must await [`Self::NoNewSplits`].
    Incomplete,
    /// The source has looked for splits again and found none, and the reader has no older news unread.
    NoNewSplits,
    /// The reader has got a split, which it may read much later.
    Added(SplitId),
    /// The records that follow are this split's.
    Reading(SplitId),
    /// The split was read and had nothing.
    Quiet(SplitId),
    /// The split has no more records.
    Ended(SplitId),
}

/// An order that visits every stage of a chain.
pub enum Control<'a> {
    /// Send all partly filled batches.
    Flush,
    /// Send the barrier on every outlet. It goes first, so that consumers need not wait for this
    /// task's snapshot.
    Forward(&'a Barrier),
    /// Add the state at this barrier to the list.
    Snapshot(&'a Barrier, &'a mut Vec<PendingState>),
    /// This checkpoint is complete.
    Commit(CheckpointId),
}

/// The rest of a chain, from one operator or exchange on. Each call is passed on to what follows.
pub trait Stage {
    /// Consumes a batch, and leaves it empty. `input` is the position, among the inputs of this
    /// stage's step, of the one that the batch came from.
    fn push(&mut self, input: usize, batch: &mut dyn AnyBatch) -> Result<(), Halt>;

    /// Takes in a signal, which holds for all inputs together.
    fn signal(&mut self, signal: Signal) -> Result<(), Halt>;

    /// Carries out an order.
    fn control(&mut self, control: &mut Control<'_>) -> Result<(), Halt>;

    /// Does work that no input causes, and says when there is more.
    fn poll(&mut self) -> Result<Activity, Halt>;

    /// No batch follows. The stage finishes in a later `poll`.
    fn end_input(&mut self);

    /// Makes a source end early. It is not passed on.
    fn drain(&mut self) {}
}
