//! A task's loop.

use std::sync::Arc;
use std::time::Instant;

use yarnflow_core::CheckpointId;
use yarnflow_core::checkpoint::Barrier;
use yarnflow_core::metrics::DROPPED_RECORDS;
use yarnflow_core::task::{Directive, TaskState};
use yarnflow_dataflow::Timestamp;
use yarnflow_dataflow::runtime::{Activity, Chain, Event, Halt, Payload, WatermarkValve};

use super::alignment::{Alignment, Verdict};
use super::watermark_alignment::WatermarkAlignment;
use super::{SnapshotWriter, Task};
use crate::exchange::{Doorbells, Item, Mail, Mailbox, Origin};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Phase {
    Working,
    /// The task has passed the barrier that is to end the job, and awaits its fate.
    ///
    /// No task finishes before all are here, and none looks at its connections here. That is why a
    /// worker that finishes and hangs up fails no other.
    Stopped(CheckpointId),
    Finished,
}

/// Feeds a chain from its mailbox.
pub(super) struct Runner<'a> {
    task: &'a Task,
    chain: &'a mut Chain,
    mailbox: &'a Mailbox,
    inputs: &'a [Origin],
    doorbells: &'a Doorbells,
    snapshots: SnapshotWriter,
    alignment: Alignment,
    watermarks: WatermarkValve,
    /// It holds channels only while the alignment holds none.
    watermark_alignment: WatermarkAlignment,
    open_inputs: usize,
    committed: Option<CheckpointId>,
    flushed: Instant,
    phase: Phase,
}

impl<'a> Runner<'a> {
    pub(super) fn new(
        task: &'a Task,
        chain: &'a mut Chain,
        mailbox: &'a Arc<Mailbox>,
        inputs: &'a [Origin],
        doorbells: &'a Doorbells,
    ) -> Self {
        Self {
            task,
            chain,
            mailbox,
            inputs,
            doorbells,
            snapshots: SnapshotWriter::new(&task.shared, &task.reporter, mailbox),
            alignment: Alignment::new(inputs.len()),
            watermarks: WatermarkValve::new(inputs.len()),
            watermark_alignment: WatermarkAlignment::new(Instant::now()),
            open_inputs: inputs.len(),
            committed: None,
            flushed: Instant::now(),
            phase: Phase::Working,
        }
    }

    /// Returns `Ok` when the task has committed the job's last checkpoint.
    pub(super) fn run(mut self) -> Result<(), Halt> {
        let outcome = self.work();
        // A cancellation that struck in the middle of a batch may have brought a commit with it.
        if outcome == Err(Halt::Canceled)
            && let Some(directive) = self.mailbox.take_directive()
        {
            self.commit(directive.committed)?;
        }
        outcome
    }

    fn work(&mut self) -> Result<(), Halt> {
        loop {
            match self.phase {
                Phase::Working => self.read_mail()?,
                Phase::Stopped(_) => {
                    self.obey(self.task.meter.idle(|| self.mailbox.wait_for_directive()))?;
                }
                Phase::Finished => return Ok(()),
            }
            if self.phase == Phase::Working {
                self.poll()?;
            }
        }
    }

    fn read_mail(&mut self) -> Result<(), Halt> {
        match self.mailbox.take() {
            None => Ok(()),
            Some(Mail::Directive(directive)) => self.obey(directive),
            Some(Mail::Broken(failure)) => Err(failure.into()),
            Some(Mail::Input(channel, Item::Event(event))) => self.on_event(channel, event),
            Some(Mail::Input(channel, Item::Batch(parcel))) => {
                self.task.meter.received(match &parcel.payload {
                    Payload::Typed(batch) => batch.bytes(),
                    Payload::Encoded(bytes) => bytes.len(),
                });
                let emptied = self.chain.process(parcel.payload)?;
                self.inputs[channel].return_credit(parcel.cost, emptied);
                Ok(())
            }
        }
    }

    /// Lets the chain do its own work, and sleeps if nothing is left to do.
    fn poll(&mut self) -> Result<(), Halt> {
        let activity = self.chain.poll()?;
        if activity == Activity::Exhausted {
            self.task.reporter.state(TaskState::Exhausted);
        }
        if self.watermark_alignment.resume(self.watermarks.merged(), Instant::now) {
            self.mailbox.release();
        }
        let dry = activity != Activity::Busy && !self.mailbox.has_mail();
        if dry || self.flushed.elapsed() >= self.task.shared.buffer_timeout {
            self.chain.flush()?;
            self.doorbells.ring();
            if dry {
                let deadline = if let Activity::Until(at) = activity { Some(at) } else { None };
                let deadline =
                    deadline.into_iter().chain(self.watermark_alignment.deadline()).min();
                self.task.meter.idle(|| self.mailbox.wait(deadline));
            }
            self.flushed = Instant::now();
        }
        Ok(())
    }

    fn obey(&mut self, directive: Directive) -> Result<(), Halt> {
        self.commit(directive.committed)?;
        if let Phase::Stopped(id) = self.phase {
            if directive.committed >= Some(id) {
                self.phase = Phase::Finished;
                return Ok(());
            }
            if directive.aborted >= Some(id) {
                self.phase = Phase::Working;
            }
        }
        if directive.cancel {
            return Err(Halt::Canceled);
        }
        if directive.aborted.is_some_and(|id| self.alignment.abort(id)) {
            self.mailbox.release();
        }
        if directive.drain {
            self.chain.drain();
        }
        match directive.barrier {
            Some(barrier) if self.inputs.is_empty() => self.on_barrier(0, barrier),
            _ => Ok(()),
        }
    }

    fn commit(&mut self, committed: Option<CheckpointId>) -> Result<(), Halt> {
        let Some(id) = committed.filter(|_| committed > self.committed) else { return Ok(()) };
        self.committed = committed;
        self.chain.commit(id)
    }

    fn on_event(&mut self, channel: usize, event: Event) -> Result<(), Halt> {
        match event {
            Event::Barrier(barrier) => self.on_barrier(channel, barrier),
            Event::Watermark(time) => {
                self.watermarks.watermark(channel, time).apply(self.chain)?;
                let merged = self.watermarks.merged();
                if !self.alignment.is_under_way()
                    && self.watermark_alignment.pause(time, merged, Instant::now())
                {
                    self.mailbox.hold(channel);
                }
                Ok(())
            }
            Event::Idle(idle) => self.watermarks.idle(channel, idle).apply(self.chain),
            Event::EndOfData => {
                self.on_event(channel, Event::Watermark(Timestamp::MAX))?;
                self.open_inputs = self.open_inputs.saturating_sub(1);
                if self.open_inputs == 0 {
                    self.chain.end_input();
                }
                Ok(())
            }
        }
    }

    fn on_barrier(&mut self, channel: usize, barrier: Barrier) -> Result<(), Halt> {
        match self.alignment.barrier(barrier.id) {
            Verdict::Ignore => {}
            Verdict::Begin => {
                self.watermark_alignment.forget_pauses();
                self.mailbox.release();
                self.mailbox.hold(channel);
            }
            Verdict::Hold => self.mailbox.hold(channel),
            Verdict::Complete => {
                self.mailbox.release();
                let began = Instant::now();
                let states = self.chain.checkpoint(&barrier)?;
                let (id, task, micros) = (barrier.id, self.task, began.elapsed().as_micros());
                tracing::debug!(
                    "Checkpoint {id} paused task {} of `{}` for {micros} µs",
                    task.id.subtask,
                    task.name()
                );
                if barrier.kind.ends_job() {
                    self.phase = Phase::Stopped(barrier.id);
                }
                self.snapshots.write(barrier, states, task.meter.counters.sum(DROPPED_RECORDS));
            }
        }
        Ok(())
    }
}
