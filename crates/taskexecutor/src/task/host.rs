//! Connects a task's loop to its worker.

use std::time::Duration;

use yarnflow_core::checkpoint::Barrier;
use yarnflow_core::metrics::DROPPED_RECORDS;
use yarnflow_core::task::{Directive, TaskState};
use yarnflow_dataflow::runtime::{AnyBatch, Credit, Item, Mail, Payload, PendingState, TaskHost};

use super::{SnapshotWriter, Task};
use crate::exchange::{Doorbells, Mailbox, Origin};

pub(super) struct WorkerHost<'a> {
    pub(super) task: &'a Task,
    pub(super) mailbox: &'a Mailbox,
    pub(super) inputs: &'a [Origin],
    pub(super) doorbells: &'a Doorbells,
    pub(super) snapshots: SnapshotWriter,
}

impl TaskHost for WorkerHost<'_> {
    fn take_mail(&mut self) -> Option<Mail> {
        let mail = self.mailbox.take();
        if let Some(Mail::Input(_, Item::Batch(parcel))) = &mail {
            self.task.meter.received(match &parcel.payload {
                Payload::Typed(batch) => batch.bytes(),
                Payload::Encoded(bytes) => bytes.len(),
            });
        }
        mail
    }

    fn take_directive(&mut self) -> Option<Directive> {
        self.mailbox.take_directive()
    }

    fn has_mail(&self) -> bool {
        self.mailbox.has_mail()
    }

    fn hold(&mut self, channel: usize) {
        self.mailbox.hold(channel);
    }

    fn release(&mut self) {
        self.mailbox.release();
    }

    fn return_credit(
        &mut self,
        channel: usize,
        credit: Credit,
        emptied: Option<Box<dyn AnyBatch>>,
    ) {
        self.inputs[channel].return_credit(credit, emptied);
    }

    fn flushed(&mut self) {
        self.doorbells.ring();
    }

    fn exhausted(&mut self) {
        self.task.reporter.state(TaskState::Exhausted);
    }

    fn store(&mut self, barrier: Barrier, states: Vec<PendingState>, pause: Duration) {
        let (id, task, micros) = (barrier.id, self.task, pause.as_micros());
        tracing::debug!(
            "Checkpoint {id} paused task {} of `{}` for {micros} µs",
            task.id.subtask,
            task.name()
        );
        self.snapshots.write(barrier, states, task.meter.counters.sum(DROPPED_RECORDS));
    }
}
