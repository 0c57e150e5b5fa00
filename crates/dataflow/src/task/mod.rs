//! A task's loop, as a state machine. A worker steps it on a thread, and `TestJob` steps many in turn.

mod alignment;
mod host;
mod valve;
mod watermark_alignment;

use std::time::{Duration, Instant};

use yarnflow_core::checkpoint::Barrier;
use yarnflow_core::config::keys;
use yarnflow_core::graph::TaskId;
use yarnflow_core::task::Directive;
use yarnflow_core::{CheckpointId, Config, JobGraph};

use alignment::{Alignment, Verdict};
pub use host::{Mail, Parcel, TaskHost};
use valve::WatermarkValve;
use watermark_alignment::WatermarkAlignment;

use crate::Timestamp;
use crate::channel::{Credit, Event, InFlight, Item};
use crate::context::Activity;
use crate::debloater::Debloater;
use crate::halt::Halt;
use crate::operator::{Chain, Signal};

/// What must happen before a task's next step.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Next {
    /// Nothing.
    Step,
    /// The task has mail or is woken, or this time has come.
    AwaitMail(Option<Instant>),
    /// The task has a directive.
    AwaitDirective,
    /// There is no next step: the task has committed the job's last checkpoint.
    Finished,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Phase {
    Working,
    /// The task has passed the barrier that is to end the job, and awaits its completion or abort.
    ///
    /// No task finishes before all are here, and none looks at its connections here. That is why a
    /// worker that finishes and hangs up fails no other.
    Stopped(CheckpointId),
    Finished,
}

/// Feeds a chain from its mailbox, and aligns its barriers and watermarks.
pub struct StreamTask<H> {
    chain: Chain,
    host: H,
    /// For each channel, the position of the input that it belongs to.
    inputs: Vec<usize>,
    alignment: Alignment,
    watermarks: WatermarkValve,
    /// It holds channels only while the alignment holds none. A test has none, since it goes by the clock.
    watermark_alignment: Option<WatermarkAlignment>,
    /// Limits the records in all input channels together. A source has none, since it only queues
    /// the splits that it gets, and a test has none either.
    debloater: Option<Debloater>,
    open_channels: usize,
    committed: Option<CheckpointId>,
    buffer_timeout: Duration,
    /// Since when the task has worked without a flush.
    unflushed_since: Option<Instant>,
    phase: Phase,
}

/// For each input channel of `task`, the position of its edge among the task's inputs.
pub(crate) fn inputs_of(graph: &JobGraph, task: TaskId) -> Vec<usize> {
    let position = |(edge, _)| graph.inputs(task.vertex).take_while(|other| *other != edge).count();
    graph.input_channels(task).map(position).collect()
}

impl<H: TaskHost> StreamTask<H> {
    /// The task `id`, whose channels are numbered by edge and then by producer.
    pub fn new(chain: Chain, host: H, graph: &JobGraph, id: TaskId, config: &Config) -> Self {
        let inputs = inputs_of(graph, id);
        let in_all = |each: InFlight| each.0 as usize * inputs.len();
        let bounds = in_all(InFlight::LEAST)..=in_all(InFlight::MOST);
        Self {
            watermark_alignment: Some(WatermarkAlignment::new(Instant::now())),
            debloater: (!chain.is_source && !inputs.is_empty())
                .then(|| Debloater::new(config.get(&keys::DEBLOAT_TARGET), bounds)),
            buffer_timeout: config.get(&keys::BUFFER_TIMEOUT),
            ..Self::repeatable(chain, host, inputs)
        }
    }

    /// A task whose steps do not depend on how long they take.
    pub(crate) fn repeatable(chain: Chain, host: H, inputs: Vec<usize>) -> Self {
        Self {
            chain,
            host,
            alignment: Alignment::new(inputs.len()),
            watermarks: WatermarkValve::new(inputs.len()),
            watermark_alignment: None,
            debloater: None,
            open_channels: inputs.len(),
            inputs,
            committed: None,
            buffer_timeout: Duration::ZERO,
            unflushed_since: None,
            phase: Phase::Working,
        }
    }

    pub(crate) fn host(&mut self) -> &mut H {
        &mut self.host
    }

    /// Lets a task that has finished at a stop go on.
    pub(crate) fn resume(&mut self) {
        self.phase = Phase::Working;
    }

    /// Handles one mail, and lets the chain do its own work. After an error there is no next step.
    pub fn step(&mut self) -> Result<Next, Halt> {
        let began = Instant::now();
        let next = self.work(began);
        if let Some(debloater) = &mut self.debloater {
            debloater.spend(began.elapsed());
        }
        // A cancellation that struck in the middle of a batch may have brought a commit with it.
        if next == Err(Halt::Canceled)
            && let Some(directive) = self.host.take_directive()
        {
            self.commit(directive.committed)?;
        }
        next
    }

    fn work(&mut self, now: Instant) -> Result<Next, Halt> {
        let unflushed_since = *self.unflushed_since.get_or_insert(now);
        match self.phase {
            Phase::Working => self.read_mail()?,
            Phase::Stopped(_) => match self.host.take_directive() {
                Some(directive) => self.obey(directive)?,
                None => return Ok(Next::AwaitDirective),
            },
            Phase::Finished => return Ok(Next::Finished),
        }
        if self.phase == Phase::Working { self.poll(unflushed_since) } else { Ok(Next::Step) }
    }

    fn read_mail(&mut self) -> Result<(), Halt> {
        match self.host.take_mail() {
            None => Ok(()),
            Some(Mail::Directive(directive)) => self.obey(directive),
            Some(Mail::Broken(failure)) => Err(failure.into()),
            Some(Mail::Input(channel, Item::Event(event))) => self.on_event(channel, event),
            Some(Mail::Input(channel, Item::Batch(parcel))) => self.on_batch(channel, parcel),
        }
    }

    fn on_batch(&mut self, channel: usize, Parcel { payload, cost }: Parcel) -> Result<(), Halt> {
        let (records, emptied) = self.chain.process(self.inputs[channel], payload)?;
        let in_flight = self.debloater.as_mut().map_or(InFlight::MOST, |debloater| {
            let in_flight = InFlight((debloater.limit() / self.inputs.len()) as u32);
            debloater.count(records, records >= in_flight.batch_records());
            in_flight
        });
        self.host.return_credit(channel, Credit { cost, in_flight }, emptied);
        Ok(())
    }

    /// Lets the chain do its own work, and flushes it if nothing is left to do.
    fn poll(&mut self, unflushed_since: Instant) -> Result<Next, Halt> {
        let activity = self.chain.poll()?;
        if activity == Activity::Exhausted {
            self.host.exhausted();
        }
        let merged = self.watermarks.merged();
        if self.watermark_alignment.as_mut().is_some_and(|it| it.resume(merged, Instant::now)) {
            self.host.release();
        }
        let is_dry = activity != Activity::Busy && !self.host.has_mail();
        if is_dry || unflushed_since.elapsed() >= self.buffer_timeout {
            self.chain.flush()?;
            self.host.flushed();
            self.unflushed_since = None;
        }
        if !is_dry {
            return Ok(Next::Step);
        }
        let own = if let Activity::Until(at) = activity { Some(at) } else { None };
        let resumption = self.watermark_alignment.as_ref().and_then(WatermarkAlignment::deadline);
        Ok(Next::AwaitMail(own.into_iter().chain(resumption).min()))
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
            self.host.release();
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
                self.watermarks.watermark(channel, time).apply(&mut self.chain)?;
                let merged = self.watermarks.merged();
                if !self.alignment.is_under_way()
                    && let Some(alignment) = &mut self.watermark_alignment
                    && alignment.pause(time, merged, Instant::now())
                {
                    self.host.hold(channel);
                }
                Ok(())
            }
            Event::Idle(idle) => self.watermarks.idle(channel, idle).apply(&mut self.chain),
            Event::Source(event) => self.chain.signal(Signal::Source(event)),
            Event::EndOfData => {
                self.on_event(channel, Event::Watermark(Timestamp::MAX))?;
                self.open_channels = self.open_channels.saturating_sub(1);
                if self.open_channels == 0 {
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
                self.watermark_alignment.iter_mut().for_each(WatermarkAlignment::forget_pauses);
                self.host.release();
                self.host.hold(channel);
            }
            Verdict::Hold => self.host.hold(channel),
            Verdict::Complete => {
                self.host.release();
                let began = Instant::now();
                let states = self.chain.checkpoint(&barrier)?;
                if barrier.kind.ends_job() {
                    self.phase = Phase::Stopped(barrier.id);
                }
                self.host.store(barrier, states, began.elapsed());
            }
        }
        Ok(())
    }
}
