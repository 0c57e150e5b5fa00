//! The second half of a source: takes splits as its input, and reads them.

use std::collections::VecDeque;
use std::mem;
use std::time::{Duration, Instant};

use yarnflow_core::CheckpointId;
use yarnflow_core::config::keys;
use yarnflow_core::metrics::PENDING_RECORDS;
use yarnflow_state::{Restore, Snapshot};

use crate::channel::{Batch, SourceEvent};
use crate::context::Activity;
use crate::context::metrics::{Gauges, SplitId};
use crate::debloater::Debloater;
use crate::operator::{Collector, Operator, Signal, SplitEvent};
use crate::{Context, Counter, Progress, Result, Source, SplitReader};

const STATE: &str = "splits";
/// The highest limit of a read. A source's own idea of a read is always smaller.
const MOST_RECORDS: usize = 1 << 20;
/// A barrier waits for a whole read and then for the channels, so a read gets only a part of the target.
const READS_PER_TARGET: u32 = 4;

pub(crate) struct Reader<S: Source> {
    source: S,
    context: Context,
    open: Vec<(SplitId, S::Reader)>,
    queued: VecDeque<(SplitId, S::Split)>,
    next_id: SplitId,
    records: Vec<S::Record>,
    /// Limits the records between two chances of a checkpoint.
    debloater: Debloater,
    /// Whether the first splits have been dealt out.
    assigned: bool,
    /// Whether a discovery has found no split, and the chain has yet to be told.
    found_no_split: bool,
    /// Whether anything has come from the enumerator since the last poll, so that more may wait.
    had_input: bool,
    draining: bool,
    /// What the source wants done when each of these checkpoints is complete, oldest first.
    on_completion: VecDeque<(CheckpointId, Box<dyn FnOnce()>)>,
    /// Only a source that knows its backlog has this metric.
    backlog: Option<Counter>,
}

/// The reads of one poll.
#[derive(Default)]
struct Round {
    records: usize,
    /// How long the operators after the reader have taken over the records.
    downstream: Duration,
}

impl<S: Source> Reader<S> {
    pub(crate) fn open(source: S, context: &Context, restore: &mut Restore) -> Result<Self> {
        let target = context.config.get(&keys::DEBLOAT_TARGET) / READS_PER_TARGET;
        let mut reader = Self {
            source,
            context: context.clone(),
            open: Vec::new(),
            queued: VecDeque::new(),
            next_id: SplitId::default(),
            records: Vec::new(),
            debloater: Debloater::new(target, 1..=MOST_RECORDS),
            assigned: false,
            found_no_split: false,
            had_input: false,
            draining: false,
            on_completion: VecDeque::new(),
            backlog: None,
        };
        for split in restore.items(STATE)? {
            reader.enqueue(split);
        }
        Ok(reader)
    }

    fn enqueue(&mut self, split: S::Split) -> SplitId {
        let id = self.next_id;
        self.next_id.0 += 1;
        if let Some(gauges) = self.context.service::<Gauges>() {
            gauges.split_added(id, split.to_string());
        }
        self.queued.push_back((id, split));
        id
    }

    fn has_no_split(&self) -> bool {
        self.open.is_empty() && self.queued.is_empty()
    }

    fn open_next(&mut self) -> Result<bool> {
        let Some((id, split)) = self.queued.pop_front() else { return Ok(false) };
        self.open.push((id, self.source.open(&self.context, split)?));
        Ok(true)
    }

    fn read(
        &mut self,
        index: usize,
        round: &mut Round,
        out: &mut Collector<S::Record>,
    ) -> Result<Progress> {
        let (id, reader) = &mut self.open[index];
        let progress = reader.read_up_to(&mut self.records, self.debloater.limit())?;
        if !self.records.is_empty() {
            let began = Instant::now();
            round.records += self.records.len();
            out.signal(Signal::Split(SplitEvent::Reading(*id)))?;
            out.emit_all(&mut self.records)?;
            round.downstream += began.elapsed();
        }
        match progress {
            Progress::More | Progress::Fetching(_) => {}
            Progress::Pending(_) => out.signal(Signal::Split(SplitEvent::Quiet(*id)))?,
            Progress::End => out.signal(Signal::Split(SplitEvent::Ended(*id)))?,
        }
        Ok(progress)
    }

    fn show_backlog(&mut self) {
        let known = self.open.iter().filter_map(|(_, reader)| reader.backlog());
        let total = known.reduce(u64::saturating_add);
        if total.is_some() || self.backlog.is_some() {
            let metric = self.backlog.get_or_insert_with(|| self.context.counter(PENDING_RECORDS));
            metric.set(total.unwrap_or(0));
        }
    }
}

impl<S: Source> Operator for Reader<S> {
    type In = S::Split;
    type Out = S::Record;

    fn start(&mut self, out: &mut Collector<S::Record>) -> Result<()> {
        out.signal(Signal::Split(SplitEvent::Assigning))?;
        if self.source.watermarks_await_discovery() {
            out.signal(Signal::Split(SplitEvent::Incomplete))?;
        }
        self.queued.iter().try_for_each(|(id, _)| out.signal(Signal::Split(SplitEvent::Added(*id))))
    }

    fn process(
        &mut self,
        splits: &mut Batch<S::Split>,
        out: &mut Collector<S::Record>,
    ) -> Result<()> {
        self.had_input = true;
        splits.drain().try_for_each(|(split, _)| {
            out.signal(Signal::Split(SplitEvent::Added(self.enqueue(split))))
        })
    }

    fn signal(&mut self, signal: Signal, out: &mut Collector<S::Record>) -> Result<()> {
        match signal {
            Signal::Source(SourceEvent::NoNewSplits) => {
                (self.found_no_split, self.had_input) = (true, true);
                Ok(())
            }
            Signal::Source(SourceEvent::SplitsAssigned) => {
                self.assigned = true;
                out.signal(Signal::Split(SplitEvent::Assigned))
            }
            Signal::Watermark(_) | Signal::Idle(_) | Signal::Split(_) => Ok(()),
        }
    }

    fn poll(&mut self, out: &mut Collector<S::Record>) -> Result<Activity> {
        // Reports of empty discoveries pile up while the task is blocked. They predate the records
        // that it reads next, so it takes all of them first, and counts them as one.
        if mem::take(&mut self.had_input) && self.found_no_split {
            return Ok(Activity::Busy);
        }
        if mem::take(&mut self.found_no_split) {
            out.signal(Signal::Split(SplitEvent::NoNewSplits))?;
        }
        // This is for an operator that assigns event time too far down to hear of splits.
        out.signal(Signal::Idle(self.assigned && self.has_no_split()))?;
        let mut activity = Activity::Idle;
        let (mut index, mut round) = (0, Round::default());
        // Records that were read earlier would pass without watermarks.
        let may_read = self.assigned && !self.draining;
        while may_read && (index < self.open.len() || self.open_next()?) {
            match self.read(index, &mut round, out)? {
                Progress::More => {
                    activity = Activity::Busy;
                    index += 1;
                }
                Progress::Pending(pause) | Progress::Fetching(pause) => {
                    activity = activity.min(Activity::Until(Instant::now() + pause));
                    index += 1;
                }
                Progress::End => {
                    activity = Activity::Busy;
                    let (id, _) = self.open.remove(index);
                    if let Some(gauges) = self.context.service::<Gauges>() {
                        gauges.split_ended(id);
                    }
                }
            }
            if activity == Activity::Busy && !self.source.interleaves() {
                break;
            }
        }
        self.debloater.count(round.records, round.records >= self.debloater.limit());
        self.debloater.spend(round.downstream);
        self.show_backlog();
        Ok(activity)
    }

    fn is_done(&self, input_ended: bool) -> bool {
        input_ended && (self.draining || self.has_no_split())
    }

    fn drain(&mut self) {
        self.draining = true;
    }

    fn snapshot(&mut self, snapshot: &mut Snapshot<'_>) -> Result<()> {
        self.had_input = true;
        self.on_completion
            .extend(self.source.on_checkpoint().map(|it| (snapshot.barrier().id, it)));
        let begun: Vec<_> = self.open.iter().map(|(_, reader)| reader.remainder()).collect();
        snapshot.items(STATE, begun.iter().chain(self.queued.iter().map(|(_, split)| split)))
    }

    fn commit(&mut self, checkpoint: CheckpointId) -> Result<()> {
        while let Some((_, action)) = self.on_completion.pop_front_if(|(id, _)| *id <= checkpoint) {
            action();
        }
        Ok(())
    }
}
