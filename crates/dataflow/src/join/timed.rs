//! Joins of records that are near each other in time: in one window, or within an interval.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};

use serde::{Deserialize, Serialize};
use yarnflow_state::Snapshot;

use crate::channel::Batch;
use crate::operator::{
    Operator, Signal, StateVisitor, TimerMap, restore_watermark, store_watermark,
};
use crate::window::{LateRecords, Windows};
use crate::{Collector, Data, Either, KeySelector, KeyedStream, Result, Stream, Timestamp};

const STATE: &str = "waiting records";

impl<L: Data, S: KeySelector<L>> KeyedStream<L, S> {
    /// Pairs each record with those of `other` that have its key and share a window with it. Pairs
    /// are emitted when the window fires.
    ///
    /// For an outer join, [`connect`](Self::connect) the streams and
    /// [`apply`](crate::window::Windowed::apply) a function to their windows.
    pub fn window_join<R: Data>(
        self,
        other: KeyedStream<R, impl KeySelector<R, Key = S::Key>>,
        windows: Windows,
    ) -> Stream<(L, R)> {
        let pairs = self.connect(other).window(windows).apply(|_, _, records, out| {
            let (mut lefts, mut rights) = (Vec::new(), Vec::new());
            for record in records {
                match record {
                    Either::Left(left) => lefts.push(left),
                    Either::Right(right) => rights.push(right),
                }
            }
            for left in lefts {
                out.extend(rights.iter().map(|right| (left.clone(), right.clone())));
            }
            Ok(())
        });
        pairs.name("window_join")
    }

    /// Pairs each record with those of `other` that have its key, and whose time minus its own is
    /// within `millis`. A pair is emitted at once, with the later of its two times. A record older
    /// than the watermark is counted as `late_records` and dropped.
    ///
    /// ```
    /// # use yarnflow_dataflow::Stream;
    /// # fn job(orders: Stream<u64>, payments: Stream<u64>) {
    /// let paid_within_a_minute =
    ///     orders.key_by(|id| id).interval_join(payments.key_by(|id| id), 0..=60_000);
    /// # }
    /// ```
    pub fn interval_join<R: Data>(
        self,
        other: KeyedStream<R, impl KeySelector<R, Key = S::Key>>,
        millis: impl RangeBounds<i64>,
    ) -> Stream<(L, R)> {
        let KeyedStream { stream, selector } = self.connect(other);
        stream.require_time("an interval join");
        let interval = Interval::new(&millis).unwrap_or_else(|| {
            stream.refuse("the interval of a join needs both of its ends, and cannot be empty");
            Interval { lower: 0, upper: 0 }
        });
        stream.then_stateful("interval_join", move |context, restore| {
            Ok(IntervalJoin {
                interval,
                selector: selector.clone(),
                waiting: TimerMap::restore(restore, STATE, |sides: &mut Sides<L, R>| {
                    sides.due(interval)
                })?,
                watermark: restore_watermark(restore, context)?,
                late: LateRecords::new(context),
                records: PhantomData,
            })
        })
    }
}

/// The least and the greatest difference between a right record's time and a left one's.
#[derive(Clone, Copy)]
struct Interval {
    lower: i64,
    upper: i64,
}

impl Interval {
    fn new(range: &impl RangeBounds<i64>) -> Option<Self> {
        let closed = |bound: Bound<&i64>, inwards: i64| match bound {
            Bound::Included(millis) => Some(*millis),
            Bound::Excluded(millis) => millis.checked_add(inwards),
            Bound::Unbounded => None,
        };
        let (lower, upper) = (closed(range.start_bound(), 1)?, closed(range.end_bound(), -1)?);
        (lower <= upper).then_some(Self { lower, upper })
    }

    /// The same, seen from the right side.
    fn mirrored(self) -> Self {
        Self { lower: self.upper.saturating_neg(), upper: self.lower.saturating_neg() }
    }

    /// The times of the partners of a record at `time`.
    fn partners(self, time: Timestamp) -> std::ops::RangeInclusive<Timestamp> {
        let shifted = |by| Timestamp::from(time.as_millis().saturating_add(by));
        shifted(self.lower)..=shifted(self.upper)
    }

    /// The watermark from which a record at `time` can get no further partner.
    fn expiry(self, time: Timestamp) -> Timestamp {
        time.max(*self.partners(time).end())
    }
}

/// The records of one key that can still get partners, by time.
#[derive(Clone, Serialize, Deserialize)]
struct Sides<L, R> {
    left: BTreeMap<Timestamp, Vec<L>>,
    right: BTreeMap<Timestamp, Vec<R>>,
}

impl<L, R> Sides<L, R> {
    fn due(&self, interval: Interval) -> Option<Timestamp> {
        let left = self.left.keys().next().map(|time| interval.expiry(*time));
        let right = self.right.keys().next().map(|time| interval.mirrored().expiry(*time));
        left.into_iter().chain(right).min()
    }
}

fn expire<T>(side: &mut BTreeMap<Timestamp, T>, interval: Interval, watermark: Timestamp) {
    while let Some(oldest) = side.first_entry().filter(|e| interval.expiry(*e.key()) <= watermark) {
        oldest.remove();
    }
}

/// Emits `pair` of each partner that `others` hold for a record at `time`.
fn meet<T, U: Data>(
    others: &BTreeMap<Timestamp, Vec<T>>,
    interval: Interval,
    time: Timestamp,
    pair: impl Fn(&T) -> U,
    out: &mut Collector<U>,
) {
    for (other_time, partners) in others.range(interval.partners(time)) {
        out.set_time(time.max(*other_time));
        out.extend(partners.iter().map(&pair));
    }
}

struct IntervalJoin<L, R, S: KeySelector<Either<L, R>>> {
    interval: Interval,
    selector: S,
    waiting: TimerMap<S::Key, Sides<L, R>>,
    watermark: Timestamp,
    late: LateRecords,
    records: PhantomData<fn(L, R)>,
}

impl<L: Data, R: Data, S: KeySelector<Either<L, R>>> Operator for IntervalJoin<L, R, S> {
    type In = Either<L, R>;
    type Out = (L, R);

    fn process(&mut self, batch: &mut Batch<Self::In>, out: &mut Collector<(L, R)>) -> Result<()> {
        out.for_each(batch, |record, time, out| {
            if time < self.watermark {
                self.late.take(None, out);
                return Ok(());
            }
            let key = self.selector.key(&record).into_owned();
            let empty = || Sides { left: BTreeMap::new(), right: BTreeMap::new() };
            let sides = self.waiting.get_or_insert_with(&key, empty);
            match record {
                Either::Left(left) => {
                    meet(
                        &sides.right,
                        self.interval,
                        time,
                        |right| (left.clone(), right.clone()),
                        out,
                    );
                    sides.left.entry(time).or_default().push(left);
                }
                Either::Right(right) => {
                    let interval = self.interval.mirrored();
                    meet(&sides.left, interval, time, |left| (left.clone(), right.clone()), out);
                    sides.right.entry(time).or_default().push(right);
                }
            }
            let due = sides.due(self.interval);
            self.waiting.register_timer(&key, due);
            Ok(())
        })
    }

    fn signal(&mut self, signal: Signal, out: &mut Collector<(L, R)>) -> Result<()> {
        if let Signal::Watermark(watermark) = signal {
            self.watermark = self.watermark.max(watermark);
            while let Some((_, key)) = self.waiting.pop_due(watermark) {
                let Some(sides) = self.waiting.get_mut(&key) else { continue };
                expire(&mut sides.left, self.interval, watermark);
                expire(&mut sides.right, self.interval.mirrored(), watermark);
                match sides.due(self.interval) {
                    Some(due) => self.waiting.register_timer(&key, due),
                    None => drop(self.waiting.remove(&key)),
                }
            }
        }
        out.forward(signal)
    }

    fn states(&mut self, visit: &mut StateVisitor<'_>) {
        visit(STATE, &mut self.waiting);
    }

    fn snapshot(&mut self, snapshot: &mut Snapshot<'_>) -> Result<()> {
        store_watermark(snapshot, self.watermark);
        Ok(())
    }
}
