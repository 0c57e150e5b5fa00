//! The operator behind session windows.

use std::marker::PhantomData;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use yarnflow_state::{Restore, Snapshot};

use super::{LateRecords, Rows, Window};
use crate::channel::Batch;
use crate::operator::{
    Operator, Signal, StateVisitor, TimerMap, restore_watermark, store_watermark,
};
use crate::{Aggregate, Collector, Context, Data, KeySelector, Result, Timestamp};

const SESSIONS: &str = "sessions";

#[derive(Clone, Serialize, Deserialize)]
struct Session<V> {
    window: Window,
    fired: bool,
    state: V,
}

impl<V> Session<V> {
    /// When it fires or, if it has, when it is dropped.
    fn due(&self, lateness: Duration) -> Timestamp {
        self.window.last() + if self.fired { lateness } else { Duration::ZERO }
    }
}

/// A key's sessions in the order of time. No two touch.
type Timeline<V> = std::collections::VecDeque<Session<V>>;

/// Sessions fire and expire in order, so only the first, and the first that is yet to fire, count.
fn next_due<V>(timeline: &Timeline<V>, lateness: Duration) -> Option<Timestamp> {
    let unfired = timeline.iter().find(|session| !session.fired);
    timeline.front().into_iter().chain(unfired).map(|session| session.due(lateness)).min()
}

pub(super) struct Sessions<T, S: KeySelector<T>, A: Aggregate<T>, R> {
    gap: Duration,
    lateness: Duration,
    selector: S,
    aggregate: A,
    timelines: TimerMap<S::Key, Timeline<A::Accumulator>>,
    /// Unlike the input's watermark, it survives a restore, so that what was late stays late.
    watermark: Timestamp,
    late: LateRecords,
    types: PhantomData<fn(T) -> R>,
}

impl<T: Data, S: KeySelector<T>, A: Aggregate<T>, R: Rows<S::Key, T>> Sessions<T, S, A, R> {
    pub(super) fn open(
        (gap, lateness): (i64, i64),
        selector: S,
        aggregate: A,
        context: &Context,
        restore: &mut Restore,
    ) -> Result<Self> {
        aggregate.signature().check(restore)?;
        let [gap, lateness] =
            [gap, lateness].map(|millis| Duration::from_millis(millis.unsigned_abs()));
        Ok(Self {
            gap,
            lateness,
            selector,
            aggregate,
            timelines: TimerMap::restore(restore, SESSIONS, |timeline| {
                next_due(timeline, lateness)
            })?,
            watermark: restore_watermark(restore, context)?,
            late: LateRecords::new(context),
            types: PhantomData,
        })
    }

    fn add(
        &mut self,
        record: T,
        time: Timestamp,
        out: &mut Collector<R::Row<A::Output>>,
    ) -> Result<()> {
        let key = self.selector.key(&record);
        let own = Window { start: time, end: time + self.gap };
        let timeline = self.timelines.get_or_insert_with(&key, Timeline::new);
        let first = timeline.partition_point(|session| session.window.end < own.start);
        let after = timeline.partition_point(|session| session.window.start <= own.end);
        if first < after {
            self.aggregate.add(&mut timeline[first].state, &record)?;
            for _ in first + 1..after {
                let later = timeline.remove(first + 1).expect("it is before `after`");
                self.aggregate.merge(&mut timeline[first].state, &later.state)?;
                timeline[first].window.end = later.window.end;
            }
            let Window { start, end } = &mut timeline[first].window;
            (*start, *end) = (own.start.min(*start), own.end.max(*end));
        } else if own.last() + self.lateness > self.watermark {
            let state = self.aggregate.start(&record)?;
            timeline.insert(first, Session { window: own, fired: false, state });
        } else {
            if timeline.is_empty() {
                self.timelines.remove(&key);
            }
            drop(key);
            self.late.take(R::late(record), out);
            return Ok(());
        }
        let session = &mut timeline[first];
        session.fired = session.window.last() <= self.watermark;
        if session.fired {
            out.set_time(session.window.last());
            out.emit(R::row(session.window, (*key).clone(), self.aggregate.output(&session.state)));
        }
        let due = session.due(self.lateness);
        self.timelines.register_timer(&key, due);
        Ok(())
    }

    /// Fires and drops the sessions of `key` that are due at `now`.
    fn visit(&mut self, key: &S::Key, now: Timestamp, out: &mut Collector<R::Row<A::Output>>) {
        let Some(timeline) = self.timelines.get_mut(key) else { return };
        let mut emit = |window: Window, value| {
            out.set_time(window.last());
            out.emit(R::row(window, key.clone(), value));
        };
        while let Some(session) = timeline.pop_front_if(|s| s.window.last() + self.lateness <= now)
        {
            if !session.fired {
                emit(session.window, self.aggregate.finish(session.state));
            }
        }
        let closed = timeline.iter_mut().take_while(|session| session.window.last() <= now);
        for session in closed.filter(|session| !session.fired) {
            session.fired = true;
            emit(session.window, self.aggregate.output(&session.state));
        }
        match next_due(timeline, self.lateness) {
            Some(due) => self.timelines.register_timer(key, due),
            None => drop(self.timelines.remove(key)),
        }
    }

    fn advance(&mut self, out: &mut Collector<R::Row<A::Output>>) -> Result<()> {
        while let Some((now, key)) = self.timelines.pop_due(self.watermark) {
            self.visit(&key, now, out);
            out.check_interrupts()?;
        }
        Ok(())
    }
}

impl<T: Data, S: KeySelector<T>, A: Aggregate<T>, R: Rows<S::Key, T>> Operator
    for Sessions<T, S, A, R>
{
    type In = T;
    type Out = R::Row<A::Output>;

    /// After a change of parallelism, the watermark may be ahead of what some keys have seen.
    fn start(&mut self, out: &mut Collector<Self::Out>) -> Result<()> {
        self.advance(out)
    }

    fn process(&mut self, batch: &mut Batch<T>, out: &mut Collector<Self::Out>) -> Result<()> {
        out.for_each(batch, |record, time, out| self.add(record, time, out))
    }

    fn signal(&mut self, signal: Signal, out: &mut Collector<Self::Out>) -> Result<()> {
        if let Signal::Watermark(watermark) = signal {
            self.watermark = self.watermark.max(watermark);
            self.advance(out)?;
        }
        out.forward(signal)
    }

    fn states(&mut self, visit: &mut StateVisitor<'_>) {
        visit(SESSIONS, &mut self.timelines);
    }

    fn snapshot(&mut self, snapshot: &mut Snapshot<'_>) -> Result<()> {
        store_watermark(snapshot, self.watermark);
        self.aggregate.signature().store(snapshot);
        Ok(())
    }
}
