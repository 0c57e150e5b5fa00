//! Drops the records whose key was seen a short time before.

use std::marker::PhantomData;
use std::time::Duration;

use yarnflow_state::Snapshot;

use crate::channel::Batch;
use crate::operator::{
    Operator, Signal, StateVisitor, TimerMap, restore_watermark, store_watermark,
};
use crate::window::LateRecords;
use crate::{Collector, Counter, Data, KeySelector, KeyedStream, Result, Stream, Timestamp};

const STATE: &str = "expiries";
const DUPLICATES: &str = "duplicate_records";

impl<T: Data, S: KeySelector<T>> KeyedStream<T, S> {
    /// Passes on the first record of each key, and drops those whose time is less than `ttl` after
    /// that record's, or before it. They are counted as `duplicate_records`.
    ///
    /// The time is event time or processing time, whichever the stream has. A record that is `ttl`
    /// or more behind the watermark could be the duplicate of a forgotten one, so it is counted as
    /// `late_records` and dropped. A key is kept until all of its duplicates would be that late,
    /// which is twice the `ttl`.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use yarnflow_dataflow::Stream;
    /// # fn job(orders: Stream<(String, u32)>) {
    /// let once = orders.key_by(|(id, _)| id).deduplicate(Duration::from_secs(3600));
    /// # }
    /// ```
    pub fn deduplicate(self, ttl: Duration) -> Stream<T> {
        let Self { stream, selector } = self;
        stream.require_time("`deduplicate`");
        if ttl < Duration::from_millis(1) {
            stream.refuse("the `ttl` of `deduplicate` must be at least 1 ms");
        }
        stream.then_stateful("deduplicate", move |context, restore| {
            Ok(Deduplicate {
                ttl,
                selector: selector.clone(),
                expiries: TimerMap::restore(restore, STATE, |expiry| Some(*expiry + ttl))?,
                watermark: restore_watermark(restore, context)?,
                duplicates: context.counter(DUPLICATES),
                late: LateRecords::new(context),
                records: PhantomData,
            })
        })
    }
}

struct Deduplicate<T, S: KeySelector<T>> {
    ttl: Duration,
    selector: S,
    /// For each key, the time from which a record is no longer a duplicate.
    expiries: TimerMap<S::Key, Timestamp>,
    watermark: Timestamp,
    duplicates: Counter,
    late: LateRecords,
    records: PhantomData<fn(T)>,
}

impl<T: Data, S: KeySelector<T>> Operator for Deduplicate<T, S> {
    type In = T;
    type Out = T;

    fn process(&mut self, batch: &mut Batch<T>, out: &mut Collector<T>) -> Result<()> {
        out.for_each(batch, |record, time, out| {
            let (key, expiry) = (self.selector.key(&record), time + self.ttl);
            if self.expiries.get(&key).is_some_and(|earlier| time < *earlier) {
                self.duplicates.add(1);
            } else if expiry <= self.watermark {
                self.late.take(None, out);
            } else {
                *self.expiries.get_or_insert_with(&key, || expiry) = expiry;
                self.expiries.register_timer(&key, expiry + self.ttl);
                out.emit(record);
            }
            Ok(())
        })
    }

    fn signal(&mut self, signal: Signal, out: &mut Collector<T>) -> Result<()> {
        if let Signal::Watermark(watermark) = signal {
            self.watermark = self.watermark.max(watermark);
            while let Some((_, key)) = self.expiries.pop_due(watermark) {
                let kept_until = self.expiries.get(&key).map(|expiry| *expiry + self.ttl);
                match kept_until.filter(|time| *time > watermark) {
                    Some(time) => self.expiries.register_timer(&key, time),
                    None => drop(self.expiries.remove(&key)),
                }
                out.check_interrupts()?;
            }
        }
        out.forward(signal)
    }

    fn states(&mut self, visit: &mut StateVisitor<'_>) {
        visit(STATE, &mut self.expiries);
    }

    fn snapshot(&mut self, snapshot: &mut Snapshot<'_>) -> Result<()> {
        store_watermark(snapshot, self.watermark);
        Ok(())
    }
}
