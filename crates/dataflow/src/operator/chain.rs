//! The operators of one task.

use yarnflow_core::CheckpointId;
use yarnflow_core::checkpoint::Barrier;
use yarnflow_state::PendingState;

use super::{Control, Signal, Stage};
use crate::channel::{AnyBatch, Payload};
use crate::context::Activity;
use crate::halt::Halt;

/// A task's operators. An error or panic in them comes back as a [`Halt`] that names the operator.
pub struct Chain {
    pub(crate) head: Box<dyn Stage>,
    /// An empty batch of the head's input type, to decode into.
    pub(crate) inbox: Box<dyn AnyBatch>,
    /// Whether the head is a source's reader, whose input is splits.
    pub(crate) is_source: bool,
}

impl Chain {
    /// Processes a batch from the input at this position, and returns how many records it had.
    /// A typed batch comes back empty, for reuse.
    pub(crate) fn process(
        &mut self,
        input: usize,
        payload: Payload,
    ) -> Result<(usize, Option<Box<dyn AnyBatch>>), Halt> {
        let mut typed = match payload {
            Payload::Typed(batch) => Some(batch),
            Payload::Encoded(bytes) => self.inbox.decode(&bytes).map(|()| None)?,
        };
        let batch = &mut **typed.as_mut().unwrap_or(&mut self.inbox);
        let records = batch.count();
        self.head.push(input, batch)?;
        Ok((records, typed))
    }

    /// Takes in a signal that holds for all input channels together.
    pub(crate) fn signal(&mut self, signal: Signal) -> Result<(), Halt> {
        self.head.signal(signal)
    }

    /// Every input channel has ended. A task without inputs ends by itself.
    pub(crate) fn end_input(&mut self) {
        self.head.end_input();
    }

    /// Makes a source end as if its input had. Other chains ignore it.
    pub(crate) fn drain(&mut self) {
        self.head.drain();
    }

    /// Does the chain's own work: sources read, timers fire, and the end is flushed.
    ///
    /// Call it at the start, after every other call, when the task is woken, and when it asks.
    pub(crate) fn poll(&mut self) -> Result<Activity, Halt> {
        self.head.poll()
    }

    /// Sends all partly filled batches. Call it before the task sleeps.
    pub(crate) fn flush(&mut self) -> Result<(), Halt> {
        self.head.control(&mut Control::Flush)
    }

    /// Sends `barrier` on all outlets, after the records so far, and captures the state.
    pub(crate) fn checkpoint(&mut self, barrier: &Barrier) -> Result<Vec<PendingState>, Halt> {
        let mut states = Vec::new();
        self.head.control(&mut Control::Forward(barrier))?;
        self.head.control(&mut Control::Snapshot(barrier, &mut states))?;
        Ok(states)
    }

    /// Commits what was prepared for `checkpoint` and all earlier ones.
    pub(crate) fn commit(&mut self, checkpoint: CheckpointId) -> Result<(), Halt> {
        self.head.control(&mut Control::Commit(checkpoint))
    }
}
