//! Windows of so many records.

use std::collections::VecDeque;
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};
use yarnflow_state::{KeyedMap, Snapshot};

use super::stored_shape;
use crate::channel::Batch;
use crate::operator::{Operator, StateVisitor};
use crate::sealed::Sealed;
use crate::{Aggregate, Aggregations, Collector, Data, KeySelector, KeyedStream, Result, Stream};

const STATE: &str = "tallies";

/// A keyed stream that is cut into windows by count. Its [`Aggregations`] emit `(key, value)`.
/// Records that do not fill a window at the end of the input give no row, as in Flink.
#[must_use = "choose an aggregate"]
#[derive(Debug)]
pub struct CountWindowed<T, S> {
    keyed: KeyedStream<T, S>,
    size: u64,
    slide: u64,
}

impl<T: Data, S: KeySelector<T>> KeyedStream<T, S> {
    /// Aggregates every `size` records of a key.
    pub fn count_window(self, size: u64) -> CountWindowed<T, S> {
        self.sliding_count_window(size, size)
    }

    /// After every `slide` records of a key, aggregates its last `size`, or as many as it has had.
    pub fn sliding_count_window(self, size: u64, slide: u64) -> CountWindowed<T, S> {
        if size == 0 || slide == 0 {
            self.stream.refuse("a count window's size and slide must be at least 1");
        }
        CountWindowed { keyed: self, size, slide }
    }
}

impl<T: Data> Stream<T> {
    /// Aggregates every `size` records of the whole stream, whose key is `()`.
    pub fn count_window_all(self, size: u64) -> CountWindowed<T, impl KeySelector<T, Key = ()>> {
        self.key_by_value(|_| ()).count_window(size)
    }
}

impl<T, S> Sealed for CountWindowed<T, S> {}

impl<T: Data, S: KeySelector<T>> Aggregations<T> for CountWindowed<T, S> {
    type Row<V: Data> = (S::Key, V);

    fn aggregate<A: Aggregate<T>>(self, aggregate: A) -> Stream<(S::Key, A::Output)> {
        let Self { keyed: KeyedStream { stream, selector }, size, slide } = self;
        stream.then_stateful("count_window", move |_, restore| {
            let (selector, aggregate) = (selector.clone(), aggregate.clone());
            stored_shape::check(restore, [size.into(), slide.into(), 0])?;
            aggregate.signature().check(restore)?;
            let tallies = KeyedMap::restore(restore, STATE)?;
            Ok(Counting { size, slide, selector, aggregate, tallies, records: PhantomData })
        })
    }
}

/// A key's recent records, in runs that no window starts or ends inside of.
#[derive(Clone, Serialize, Deserialize)]
struct Tally<V> {
    /// The records since the last row.
    since_row: u64,
    /// The length and the accumulator of each run, oldest first.
    runs: VecDeque<(u64, V)>,
}

struct Counting<T, S: KeySelector<T>, A: Aggregate<T>> {
    size: u64,
    slide: u64,
    selector: S,
    aggregate: A,
    tallies: KeyedMap<S::Key, Tally<A::Accumulator>>,
    records: PhantomData<fn(T)>,
}

impl<T: Data, S: KeySelector<T>, A: Aggregate<T>> Counting<T, S, A> {
    fn add(&mut self, record: &T, out: &mut Collector<(S::Key, A::Output)>) -> Result<()> {
        let key = self.selector.key(record);
        let tally = match self.tallies.get_mut(&key) {
            Some(tally) => tally,
            None => {
                self.tallies.insert((*key).clone(), Tally { since_row: 0, runs: VecDeque::new() })
            }
        };
        let starts_run = [0, self.slide - self.size % self.slide].contains(&tally.since_row);
        match tally.runs.back_mut() {
            Some((length, state)) if !starts_run => {
                *length += 1;
                self.aggregate.add(state, record)?;
            }
            _ => tally.runs.push_back((1, self.aggregate.start(record)?)),
        }
        tally.since_row += 1;
        if tally.since_row < self.slide {
            return Ok(());
        }
        tally.since_row = 0;
        let mut held: u64 = tally.runs.iter().map(|(length, _)| length).sum();
        while let Some((length, _)) =
            tally.runs.pop_front_if(|(length, _)| held - *length >= self.size)
        {
            held -= length;
        }
        let mut states = tally.runs.iter().map(|(_, state)| state);
        if let Some(mut total) = states.next().cloned() {
            states.try_for_each(|state| self.aggregate.merge(&mut total, state))?;
            out.emit(((*key).clone(), self.aggregate.finish(total)));
        }
        if self.size <= self.slide {
            self.tallies.remove(&key);
        }
        Ok(())
    }
}

impl<T: Data, S: KeySelector<T>, A: Aggregate<T>> Operator for Counting<T, S, A> {
    type In = T;
    type Out = (S::Key, A::Output);

    fn process(&mut self, batch: &mut Batch<T>, out: &mut Collector<Self::Out>) -> Result<()> {
        out.for_each(batch, |record, _, out| self.add(&record, out))
    }

    fn states(&mut self, visit: &mut StateVisitor<'_>) {
        visit(STATE, &mut self.tallies);
    }

    fn snapshot(&mut self, snapshot: &mut Snapshot<'_>) -> Result<()> {
        stored_shape::store(snapshot, [self.size.into(), self.slide.into(), 0]);
        self.aggregate.signature().store(snapshot);
        Ok(())
    }
}
