//! The operators of one task, as the TaskExecutor sees them.

use yarnflow_core::CheckpointId;
use yarnflow_core::checkpoint::Barrier;

use super::{Activity, AnyBatch, Halt, Payload, PendingState};
use crate::Timestamp;
use crate::operator::{Control, Signal, Stage};

/// A task's operators. An error or panic in them comes back as a [`Halt`] that names the operator.
pub struct Chain {
    pub(crate) head: Box<dyn Stage>,
    /// An empty batch of the head's input type, to decode into.
    pub(crate) inbox: Box<dyn AnyBatch>,
}

impl Chain {
    /// Processes a batch from any input channel. A typed batch comes back empty, for reuse.
    pub fn process(&mut self, payload: Payload) -> Result<Option<Box<dyn AnyBatch>>, Halt> {
        match payload {
            Payload::Typed(mut batch) => self.head.push(&mut *batch).map(|()| Some(batch)),
            Payload::Encoded(bytes) => {
                self.inbox.decode(&bytes)?;
                self.head.push(&mut *self.inbox).map(|()| None)
            }
        }
    }

    /// The watermark of all input channels together has risen.
    pub fn watermark(&mut self, time: Timestamp) -> Result<(), Halt> {
        self.head.signal(Signal::Watermark(time))
    }

    /// All input channels have become idle, or one is no longer.
    pub fn idle(&mut self, idle: bool) -> Result<(), Halt> {
        self.head.signal(Signal::Idle(idle))
    }

    /// Every input channel has ended. A task without inputs ends by itself.
    pub fn end_input(&mut self) {
        self.head.end_input();
    }

    /// Makes a source end as if its input had. Other chains ignore it.
    pub fn drain(&mut self) {
        self.head.drain();
    }

    /// Does the chain's own work: sources read, timers fire, and the end is flushed.
    ///
    /// Call it at the start, after every other call, when the task is woken, and when it asks.
    pub fn poll(&mut self) -> Result<Activity, Halt> {
        self.head.poll()
    }

    /// Sends all partly filled batches. Call it before the task sleeps.
    pub fn flush(&mut self) -> Result<(), Halt> {
        self.head.control(&mut Control::Flush)
    }

    /// Sends `barrier` on all outlets, after the records so far, and captures the state.
    pub fn checkpoint(&mut self, barrier: &Barrier) -> Result<Vec<PendingState>, Halt> {
        let mut states = Vec::new();
        self.head.control(&mut Control::Forward(barrier))?;
        self.head.control(&mut Control::Snapshot(barrier, &mut states))?;
        Ok(states)
    }

    /// Commits what was prepared for `checkpoint` and all earlier ones.
    pub fn commit(&mut self, checkpoint: CheckpointId) -> Result<(), Halt> {
        self.head.control(&mut Control::Commit(checkpoint))
    }
}
