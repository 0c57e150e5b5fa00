//! An operator's output.

use std::sync::Arc;
use std::{fmt, mem};

use yarnflow_state::size_of_record;

use super::appender::Appender;
use super::{Control, Signal, Stage};
use crate::channel::Batch;
use crate::context::{Activity, Interrupts};
use crate::halt::Halt;
use crate::{Data, Result, Timestamp};

/// Batches between the operators of a chain stay small enough for the processor's cache.
const MAX_RECORDS: usize = 1024;
const MAX_BYTES: usize = 32 * 1024;

/// Takes the records that a function emits.
pub struct Collector<T> {
    batch: Batch<T>,
    /// How many records make a full batch, judged from the size of the last ones.
    limit: usize,
    /// The event time of what is emitted next. `None` if the stream has no event time.
    time: Option<Timestamp>,
    targets: Vec<Box<dyn Stage>>,
    interrupts: Arc<Interrupts>,
    interrupts_seen: u32,
    /// What stopped a target during [`emit`](Self::emit), which cannot report it.
    halt: Option<Halt>,
    watermark: Timestamp,
    idle: bool,
}

impl<T: Data> Collector<T> {
    /// Emits a record. It blocks while the operators after this one are behind.
    #[inline]
    pub fn emit(&mut self, record: T) {
        self.batch.push(record, self.time);
        if self.batch.records.len() >= self.limit {
            self.push_downstream_or_remember();
        }
    }

    pub(crate) fn new(
        targets: Vec<Box<dyn Stage>>,
        timed: bool,
        interrupts: Arc<Interrupts>,
    ) -> Self {
        Self {
            batch: Batch::default(),
            limit: 1,
            time: timed.then_some(Timestamp::MIN),
            targets,
            interrupts,
            interrupts_seen: 0,
            halt: None,
            watermark: Timestamp::MIN,
            idle: false,
        }
    }

    /// The newest watermark, or [`Timestamp::MIN`] if the stream has no event time.
    pub(super) fn event_time(&self) -> Timestamp {
        if self.time.is_some() { self.watermark } else { Timestamp::MIN }
    }

    /// Sets the event time of the records that are emitted from now on.
    #[inline]
    pub(crate) fn set_time(&mut self, time: Timestamp) {
        if let Some(current) = &mut self.time {
            *current = time;
        }
    }

    /// Calls `step` for each record. What it emits has that record's time.
    #[inline]
    pub(crate) fn for_each<I: Data>(
        &mut self,
        batch: &mut Batch<I>,
        mut step: impl FnMut(I, Timestamp, &mut Self) -> Result<()>,
    ) -> Result<()> {
        for (record, time) in batch.drain() {
            self.set_time(time);
            step(record, time, self)?;
            self.check_interrupts()?;
        }
        Ok(())
    }

    /// Emits records that have no event time, and leaves `records` empty.
    pub(crate) fn emit_all(&mut self, records: &mut Vec<T>) -> Result<()> {
        self.push_downstream()?;
        mem::swap(&mut self.batch.records, records);
        Ok(self.push_downstream()?)
    }

    /// Emits the records of `batch` with their times, and leaves it empty.
    pub(crate) fn emit_batch(&mut self, batch: &mut Batch<T>) -> Result<()> {
        self.push_downstream()?;
        batch.bytes = 0;
        mem::swap(&mut self.batch, batch);
        self.push_downstream()?;
        Ok(self.check_interrupts()?)
    }

    /// Emits all that `map` makes of each record, with that record's time.
    #[inline]
    pub(crate) fn flat_map<I: Data, R: IntoIterator<Item = T>>(
        &mut self,
        batch: &mut Batch<I>,
        map: &mut impl FnMut(I) -> Result<R>,
    ) -> Result<()> {
        let (timed, mut inputs) = (self.time.is_some(), batch.drain());
        loop {
            let (room, interrupts, seen) = (self.room(), &*self.interrupts, self.interrupts_seen);
            let mut records = Appender::new(&mut self.batch.records, room);
            let mut times = Appender::new(&mut self.batch.times, if timed { room } else { 0 });
            let unfinished = 'inputs: loop {
                let Some((input, time)) = inputs.next() else { return Ok(()) };
                let mut outputs = (*map)(input)?.into_iter();
                // This is known at compile time for an `Option`, which then never goes to memory.
                if outputs.size_hint().1.is_none_or(|most| most > 1) {
                    while let Some(record) = outputs.next() {
                        records.push(record);
                        if timed {
                            times.push(time);
                        }
                        if records.is_full() || interrupts.count() != seen {
                            break 'inputs Some((outputs, time));
                        }
                    }
                } else if let Some(record) = only_item(outputs) {
                    records.push(record);
                    if timed {
                        times.push(time);
                    }
                }
                if records.is_full() || interrupts.count() != seen {
                    break None;
                }
            };
            drop((records, times));
            self.make_room()?;
            if let Some((outputs, time)) = unfinished {
                self.set_time(time);
                self.extend(outputs);
            }
        }
    }

    /// How many more records the batch takes.
    #[inline]
    fn room(&self) -> usize {
        self.limit.saturating_sub(self.batch.records.len()).max(1)
    }

    /// Deals with whichever of a full batch and an interrupt has stopped a loop.
    #[inline(never)]
    fn make_room(&mut self) -> Result<(), Halt> {
        if self.batch.records.len() >= self.limit {
            self.push_downstream()?;
        }
        self.check_interrupts()
    }

    /// Fails if the task is to stop, and flushes if that is due. Every long loop calls this.
    #[inline]
    pub(crate) fn check_interrupts(&mut self) -> Result<(), Halt> {
        if self.interrupts.count() == self.interrupts_seen {
            Ok(())
        } else {
            self.handle_interrupt()
        }
    }

    #[cold]
    fn handle_interrupt(&mut self) -> Result<(), Halt> {
        self.interrupts_seen = self.interrupts.count();
        if self.interrupts.is_canceled() {
            self.halt.get_or_insert(Halt::Canceled);
        }
        self.control(&mut Control::Flush)
    }

    #[inline(never)]
    fn push_downstream_or_remember(&mut self) {
        if let Err(halt) = self.push_downstream() {
            self.remember(halt);
        }
    }

    /// Keeps `halt` for the next [`check_interrupts`](Self::check_interrupts).
    #[cold]
    fn remember(&mut self, halt: Halt) {
        self.halt = Some(halt);
        self.batch = Batch::default();
        self.interrupts.request_flush();
    }

    /// Hands the records so far to the targets.
    pub(crate) fn push_downstream(&mut self) -> Result<(), Halt> {
        if let Some(halt) = &self.halt {
            return Err(halt.clone());
        }
        let Some(sample) = self.batch.records.last() else { return Ok(()) };
        let fitting = MAX_BYTES / size_of_record(sample).max(1);
        self.limit = fitting.clamp(1, MAX_RECORDS.min(2 * self.limit));
        match self.targets.split_last_mut() {
            Some((last, others)) => {
                others.iter_mut().try_for_each(|target| target.push(0, &mut self.batch.clone()))?;
                last.push(0, &mut self.batch)
            }
            None => {
                self.batch.drain().for_each(drop);
                Ok(())
            }
        }
    }

    /// Passes on a signal after the records so far, unless it says nothing new.
    pub(crate) fn signal(&mut self, signal: Signal) -> Result<()> {
        match signal {
            Signal::Watermark(time) if time <= self.watermark => return Ok(()),
            Signal::Idle(idle) if idle == self.idle => return Ok(()),
            Signal::Watermark(time) => self.watermark = time,
            Signal::Idle(idle) => self.idle = idle,
            Signal::Source(_) | Signal::Split(_) => {}
        }
        self.push_downstream()?;
        Ok(self.targets.iter_mut().try_for_each(|target| target.signal(signal))?)
    }

    /// Passes on a signal about time. News of splits ends here, because the records that follow
    /// it need not come from the split that it names.
    pub(crate) fn forward(&mut self, signal: Signal) -> Result<()> {
        if matches!(signal, Signal::Split(_)) { Ok(()) } else { self.signal(signal) }
    }

    pub(super) fn control(&mut self, control: &mut Control<'_>) -> Result<(), Halt> {
        self.push_downstream()?;
        self.targets.iter_mut().try_for_each(|target| target.control(control))
    }

    pub(super) fn poll(&mut self) -> Result<Activity, Halt> {
        self.push_downstream()?;
        let mut targets = self.targets.iter_mut();
        targets.try_fold(Activity::Exhausted, |soonest, target| Ok(soonest.min(target.poll()?)))
    }

    pub(super) fn end(&mut self) -> Result<()> {
        // An idle channel's watermark would be ignored.
        self.signal(Signal::Idle(false))?;
        self.signal(Signal::Watermark(Timestamp::MAX))?;
        self.push_downstream()?;
        self.targets.iter_mut().for_each(|target| target.end_input());
        Ok(())
    }
}

/// The item, if any, of an iterator that has promised no more than one.
#[inline(always)]
#[expect(clippy::never_loop, reason = "`next` would lose the rest of one that breaks its promise")]
fn only_item<T>(items: impl Iterator<Item = T>) -> Option<T> {
    items.reduce(|_, _| panic!("an iterator has more items than its `size_hint` allows"))
}

impl<T: Data> Extend<T> for Collector<T> {
    #[inline]
    fn extend<I: IntoIterator<Item = T>>(&mut self, records: I) {
        let mut records = records.into_iter();
        loop {
            let (room, interrupts, seen) = (self.room(), &*self.interrupts, self.interrupts_seen);
            let mut batch = Appender::new(&mut self.batch.records, room);
            let ended = loop {
                let Some(record) = records.next() else { break true };
                batch.push(record);
                // The iterator may be endless, or slow.
                if batch.is_full() || interrupts.count() != seen {
                    break false;
                }
            };
            drop(batch);
            if let Some(time) = self.time {
                self.batch.times.resize(self.batch.records.len(), time);
            }
            if ended {
                return;
            }
            if let Err(halt) = self.make_room() {
                return self.remember(halt);
            }
        }
    }
}

impl<T> fmt::Debug for Collector<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Collector").finish_non_exhaustive()
    }
}
