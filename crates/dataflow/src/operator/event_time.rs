//! The operator that gives records their event time, and makes watermarks.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::time::{Duration, Instant};

use yarnflow_core::config::keys;
use yarnflow_core::metrics::FUTURE_RECORDS;

use super::gate::Gate;
use super::{Collector, Operator, Signal, SplitEvent};
use crate::channel::Batch;
use crate::context::Activity;
use crate::context::metrics::{Slowest, SplitId};
use crate::{Context, Data, Result, Timestamp, WatermarkGenerator, Watermarks};

/// How often generators are asked while no record arrives and the interval is 0.
const QUIET_INTERVAL: Duration = Duration::from_millis(50);

/// Splits that are found together reach their readers at slightly different moments, and a reader
/// that is still idle does not hold back the watermark. So for this long a split that came after the
/// first ones can hold back the watermark, but cannot advance it.
const NEW_SPLIT_GRACE: Duration = Duration::from_secs(1);
/// A backlog is read at millions of records an interval, and its windows would all stay open.
const MAX_UNMARKED: usize = 100_000;

/// A split that has had only records from the future for this long counts as idle. It would
/// otherwise hold time back for as long as its clock is wrong.
const LONGEST_AHEAD: Duration = Duration::from_secs(10);

const ADDED_FIRST: &str = "a reader adds a split before it reads it";

/// The progress of one split.
struct Track<G> {
    generator: G,
    /// The generator's last answer.
    watermark: Timestamp,
    /// Since when every read has returned no record.
    quiet_since: Option<Instant>,
    /// Since when all of its records have been from the future.
    ahead_since: Option<Instant>,
    idle: bool,
    /// When its [`NEW_SPLIT_GRACE`] ends.
    trusted_from: Instant,
}

impl<G> Track<G> {
    fn new(generator: G, grace: Duration) -> Self {
        Self {
            generator,
            watermark: Timestamp::MIN,
            quiet_since: None,
            ahead_since: None,
            idle: false,
            trusted_from: Instant::now() + grace,
        }
    }

    fn found_records(&mut self, are_all_ahead: bool, idle_after: Option<Duration>) {
        if are_all_ahead {
            let since = self.ahead_since.get_or_insert_with(Instant::now);
            self.idle |= since.elapsed() >= idle_after.unwrap_or(LONGEST_AHEAD);
        } else {
            (self.quiet_since, self.ahead_since, self.idle) = (None, None, false);
        }
    }

    /// Only reads that found nothing count, so time spent blocked never makes a split idle.
    fn found_nothing(&mut self, idle_after: Option<Duration>) {
        let since = *self.quiet_since.get_or_insert_with(Instant::now);
        self.idle |= idle_after.is_some_and(|timeout| since.elapsed() >= timeout);
    }
}

/// Keeps a watermark per split where a source's reader is upstream in the same chain. Anywhere
/// else, the task's whole input counts as one split.
pub(crate) struct EventTime<T, F, G> {
    time_of: F,
    strategy: Watermarks<G>,
    tracks: BTreeMap<SplitId, Track<G>>,
    current: SplitId,
    per_split: bool,
    assigning: bool,
    /// The highest watermark of the splits that have ended.
    ended: Timestamp,
    /// Splits that have ended, until their grace period has too: its end, and their watermark.
    ending: Vec<(Instant, Timestamp)>,
    /// Only a source that may have splits which it has not found has one.
    gate: Option<Gate>,
    interval: Duration,
    due: Instant,
    context: Context,
    /// The records since the last watermark.
    unmarked: usize,
    records: PhantomData<fn(T)>,
}

impl<T: Data, F, G: WatermarkGenerator<T>> EventTime<T, F, G> {
    pub(crate) fn new(time_of: F, strategy: Watermarks<G>, context: &Context) -> Self {
        let whole_input =
            (SplitId::default(), Track::new(strategy.generator.clone(), Duration::ZERO));
        Self {
            time_of,
            strategy,
            tracks: BTreeMap::from([whole_input]),
            current: SplitId::default(),
            per_split: false,
            assigning: false,
            ended: Timestamp::MIN,
            ending: Vec::new(),
            gate: None,
            interval: context.config.get(&keys::WATERMARK_INTERVAL),
            due: Instant::now(),
            context: context.clone(),
            unmarked: 0,
            records: PhantomData,
        }
    }

    fn emit_watermark(&mut self, out: &mut Collector<T>) -> Result<()> {
        if self.assigning {
            return Ok(());
        }
        self.unmarked = 0;
        let (watermark, idle) = self.progress();
        let limit = self.gate.as_ref().map_or(Timestamp::MAX, Gate::limit);
        out.signal(Signal::Watermark(watermark.min(limit)))?;
        out.signal(Signal::Idle(idle && watermark <= limit))
    }

    /// The watermark of the known splits, and whether all of them are idle.
    fn progress(&mut self) -> (Timestamp, bool) {
        let now = Instant::now();
        for (_, watermark) in self.ending.extract_if(.., |(trusted_from, _)| *trusted_from <= now) {
            self.ended = self.ended.max(watermark);
        }
        let (mut slowest_active, mut highest) = (Timestamp::MAX, self.ended);
        let mut idle = self.ending.is_empty();
        for track in self.tracks.values_mut() {
            let (watermark, trusted) = (track.generator.watermark(), track.trusted_from <= now);
            track.watermark = watermark;
            if trusted {
                highest = highest.max(watermark);
            }
            if !track.idle {
                slowest_active = slowest_active.min(watermark);
            }
            idle &= track.idle && trusted;
        }
        (slowest_active.min(highest), idle)
    }

    /// Shows which split the watermark waits for.
    fn show_slowest(&self) {
        let active = self.tracks.iter().filter(|(_, track)| !track.idle);
        let each = active.map(|(&id, track)| Slowest {
            split: self.per_split.then_some(id),
            watermark: track.watermark,
            silent: track.quiet_since.is_some(),
        });
        self.context.gauges.waits_for(each.min_by_key(|slowest| slowest.watermark));
    }

    fn follow(&mut self, event: SplitEvent, out: &mut Collector<T>) -> Result<()> {
        match event {
            SplitEvent::Assigning => {
                (self.per_split, self.assigning) = (true, true);
                self.tracks.clear();
            }
            SplitEvent::Assigned => {
                self.assigning = false;
                self.emit_watermark(out)?;
            }
            SplitEvent::Incomplete => self.gate = Some(Gate::CLOSED),
            SplitEvent::NoNewSplits => {
                let (watermark, _) = self.progress();
                if let Some(gate) = &mut self.gate {
                    gate.found_no_split(watermark);
                    self.emit_watermark(out)?;
                }
            }
            SplitEvent::Added(id) => {
                let grace = if self.assigning { Duration::ZERO } else { NEW_SPLIT_GRACE };
                self.tracks.insert(id, Track::new(self.strategy.generator.clone(), grace));
                out.signal(Signal::Idle(false))?;
            }
            SplitEvent::Reading(id) => self.current = id,
            SplitEvent::Quiet(id) => {
                if let Some(track) = self.tracks.get_mut(&id) {
                    track.found_nothing(self.strategy.idle_after);
                }
            }
            SplitEvent::Ended(id) => {
                if let Some(mut track) = self.tracks.remove(&id) {
                    self.ending.push((track.trusted_from, track.generator.watermark()));
                }
            }
        }
        Ok(())
    }

    /// Emits the records with their times.
    fn stamp(&mut self, batch: &mut Batch<T>, out: &mut Collector<T>) -> Result<()>
    where
        F: Fn(&T) -> Timestamp,
    {
        let track = self.tracks.get_mut(&self.current).expect(ADDED_FIRST);
        batch.times.clear();
        batch.times.extend(batch.records.iter().map(&self.time_of));
        let latest = self.context.latest_credible_time();
        let ahead = observe(&mut track.generator, &batch.records, &batch.times, latest);
        track.found_records(
            ahead > 0 && ahead == batch.times.len() as u64,
            self.strategy.idle_after,
        );
        if ahead > 0 {
            self.context.counter(FUTURE_RECORDS).add(ahead);
        }
        out.emit_batch(batch)
    }

    fn current_track(&mut self) -> &mut Track<G> {
        self.tracks.get_mut(&self.current).expect(ADDED_FIRST)
    }
}

/// Shows the generator the records up to the time `latest`, and counts the others. As a function
/// of its own, it can keep the generator in registers.
fn observe<T>(
    generator: &mut impl WatermarkGenerator<T>,
    records: &[T],
    times: &[Timestamp],
    latest: Timestamp,
) -> u64 {
    let mut ahead = 0;
    for (record, &time) in records.iter().zip(times) {
        if time <= latest {
            generator.observe(record, time);
        } else {
            ahead += 1;
        }
    }
    ahead
}

impl<T: Data, F, G: WatermarkGenerator<T>> Operator for EventTime<T, F, G>
where
    F: Fn(&T) -> Timestamp + 'static,
{
    type In = T;
    type Out = T;

    fn process(&mut self, batch: &mut Batch<T>, out: &mut Collector<T>) -> Result<()> {
        out.signal(Signal::Idle(false))?;
        if !self.interval.is_zero() {
            self.unmarked += batch.records.len();
            self.stamp(batch, out)?;
            return if self.unmarked < MAX_UNMARKED { Ok(()) } else { self.emit_watermark(out) };
        }
        let mut alone = Batch::default();
        batch.drain().try_for_each(|(record, _)| {
            alone.push(record, None);
            self.stamp(&mut alone, out)?;
            self.emit_watermark(out)
        })
    }

    fn signal(&mut self, signal: Signal, out: &mut Collector<T>) -> Result<()> {
        match signal {
            Signal::Split(event) => self.follow(event, out),
            Signal::Idle(idle) if !self.per_split => {
                self.current_track().idle = idle;
                Ok(())
            }
            // This operator's watermarks replace the earlier ones, and the end brings its own.
            Signal::Idle(_) | Signal::Watermark(_) | Signal::Source(_) => Ok(()),
        }
    }

    fn poll(&mut self, out: &mut Collector<T>) -> Result<Activity> {
        let now = Instant::now();
        if now >= self.due {
            if !self.per_split {
                let (idle_after, blocked) = (self.strategy.idle_after, now - self.due);
                let track = self.current_track();
                // Records may have waited for as long as this poll is overdue.
                track.quiet_since = track.quiet_since.map(|since| since + blocked);
                track.found_nothing(idle_after);
            }
            self.emit_watermark(out)?;
            self.show_slowest();
            self.due = now + if self.interval.is_zero() { QUIET_INTERVAL } else { self.interval };
        }
        Ok(Activity::Until(self.due))
    }

    fn finish(&mut self, _: &mut Collector<T>) -> Result<()> {
        self.context.gauges.waits_for(None);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_split_that_stays_in_the_future_is_idle_until_it_has_a_credible_record() {
        let mut track = Track::new((), Duration::ZERO);
        track.found_records(true, None);
        assert!(!track.idle, "one such record says nothing about the next");
        track.ahead_since = Some(Instant::now() - LONGEST_AHEAD);
        track.found_records(true, None);
        assert!(track.idle);
        track.found_records(false, None);
        assert!(!track.idle);
    }
}
