//! The operators, and the two traits that join them into chains.
//!
//! An [`Operator`] holds the logic of one step, with its types. A [`Stage`] is an operator with all
//! that follows it in its task, or an exchange, without types.

mod aggregate;
mod appender;
mod async_map;
mod collector;
mod enumerator;
mod event_time;
mod exchange;
mod gate;
mod gather;
mod node;
mod processing_time;
mod reader;
mod transform;
mod writer;

use yarnflow_core::CheckpointId;
use yarnflow_core::checkpoint::Barrier;

pub(crate) use aggregate::{Accumulate, Fold, KeyedAggregate, Mergeable};
pub use async_map::AsyncCalls;
pub(crate) use async_map::AsyncMap;
pub use collector::Collector;
pub(crate) use enumerator::Enumerator;
pub(crate) use event_time::EventTime;
pub(crate) use exchange::{ByKey, Exchange, ExchangeSetup, InTurn, ToAll};
pub(crate) use gather::Gather;
pub(crate) use node::{Node, NodeSetup, guard};
pub(crate) use processing_time::ProcessingTime;
pub(crate) use reader::Reader;
pub(crate) use transform::{FlatMap, Transform};
pub(crate) use writer::Writer;

use crate::runtime::{Activity, AnyBatch, Batch, Halt, PendingState};
use crate::state::Snapshot;
use crate::{Data, Result, Timestamp};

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

    /// Captures the state. The task waits for this, so large state is only frozen here.
    fn snapshot(&mut self, _snapshot: &mut Snapshot<'_>) -> Result<()> {
        Ok(())
    }

    /// About how much memory the state takes. `None` for an operator whose state cannot grow.
    fn state_bytes(&self) -> Option<usize> {
        None
    }

    /// `checkpoint` is complete.
    fn commit(&mut self, _checkpoint: CheckpointId) -> Result<()> {
        Ok(())
    }
}

/// News that keeps its place among the records of a chain.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Signal {
    Watermark(Timestamp),
    Idle(bool),
    Split(SplitEvent),
}

/// What a source's reader tells the operator that assigns event time further down its chain, so
/// that a timestamp can come from the parsed record while watermarks stay per split.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SplitEvent {
    /// The records come from splits, and the first ones are still being dealt out.
    Assigning,
    /// The first ones have been dealt out.
    Assigned,
    /// More splits may exist than the reader was given, so watermarks must await [`Self::Looked`].
    Incomplete,
    /// The source has looked for splits again and found none, and the reader has no older news unread.
    Looked,
    /// The reader has got a split, which it may read much later.
    Added(SplitId),
    /// The records that follow are this split's.
    Reading(SplitId),
    /// The split was read and had nothing.
    Quiet(SplitId),
    Ended(SplitId),
}

/// Names a split within one reader.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SplitId(u64);

/// An order that visits every stage of a chain.
pub(crate) enum Control<'a> {
    Flush,
    /// Send the barrier on every outlet. It goes first, so that consumers need not wait for this
    /// task's snapshot.
    Forward(&'a Barrier),
    Snapshot(&'a Barrier, &'a mut Vec<PendingState>),
    Commit(CheckpointId),
}

/// The rest of a chain, from one operator or exchange on.
pub(crate) trait Stage {
    /// Consumes a batch, and leaves it empty.
    fn push(&mut self, batch: &mut dyn AnyBatch) -> Result<(), Halt>;
    fn signal(&mut self, signal: Signal) -> Result<(), Halt>;
    fn control(&mut self, control: &mut Control<'_>) -> Result<(), Halt>;
    fn poll(&mut self) -> Result<Activity, Halt>;
    /// No batch follows. The stage finishes in a later `poll`.
    fn end_input(&mut self);
    fn drain(&mut self) {}
}
