//! The operator behind running and final aggregates.

use std::marker::PhantomData;

use yarnflow_state::{KeyedMap, LOOKAHEAD, Place, Restore, Snapshot};

use super::Signature;
use crate::channel::{AnyBatch, Batch};
use crate::operator::{Collector, Operator, StateVisitor};
use crate::{Aggregate, Data, KeySelector, Result, Timestamp};

const STATE: &str = "accumulators";

/// An [`Aggregate`] that need not be able to merge.
pub(super) trait Accumulate<T>: Clone + Send + Sync + 'static {
    type State: Data;
    type Value: Data;

    fn first(&self, record: &T) -> Result<Self::State>;
    fn next(&self, state: &mut Self::State, record: &T) -> Result<()>;
    fn value(&self, state: &Self::State) -> Self::Value;

    fn signature(&self) -> Signature {
        Signature::of(None)
    }
}

/// Lets an [`Aggregate`] accumulate.
#[derive(Clone)]
pub(super) struct Mergeable<A>(pub(super) A);

impl<T, A: Aggregate<T>> Accumulate<T> for Mergeable<A> {
    type State = A::Accumulator;
    type Value = A::Output;

    #[inline]
    fn first(&self, record: &T) -> Result<Self::State> {
        self.0.start(record)
    }

    #[inline]
    fn next(&self, state: &mut Self::State, record: &T) -> Result<()> {
        self.0.add(state, record)
    }

    #[inline]
    fn value(&self, state: &Self::State) -> Self::Value {
        self.0.output(state)
    }

    fn signature(&self) -> Signature {
        self.0.signature()
    }
}

/// Starts each key from a copy of a value, and lets a closure update it.
#[derive(Clone)]
pub(super) struct Fold<V, F>(pub(super) V, pub(super) F);

impl<T, V: Data, F> Accumulate<T> for Fold<V, F>
where
    F: Fn(&mut V, &T) -> Result<()> + Clone + Send + Sync + 'static,
{
    type State = V;
    type Value = V;

    fn first(&self, record: &T) -> Result<V> {
        let mut state = self.0.clone();
        self.next(&mut state, record).map(|()| state)
    }

    #[inline]
    fn next(&self, state: &mut V, record: &T) -> Result<()> {
        (self.1)(state, record)
    }

    #[inline]
    fn value(&self, state: &V) -> V {
        state.clone()
    }
}

/// Emits a key's value after each of its records if `RUNNING`, else once at the end.
pub(super) struct KeyedAggregate<T, S: KeySelector<T>, A: Accumulate<T>, const RUNNING: bool> {
    selector: S,
    aggregate: A,
    states: KeyedMap<S::Key, A::State>,
    places: Vec<Place>,
    records: PhantomData<fn(T)>,
}

impl<T, S: KeySelector<T>, A: Accumulate<T>, const RUNNING: bool> KeyedAggregate<T, S, A, RUNNING> {
    pub(super) fn open(selector: S, aggregate: A, restore: &mut Restore) -> Result<Self> {
        aggregate.signature().check(restore)?;
        let states = KeyedMap::restore(restore, STATE)?;
        Ok(Self { selector, aggregate, states, places: Vec::new(), records: PhantomData })
    }
}

impl<T: Data, S: KeySelector<T>, A: Accumulate<T>, const RUNNING: bool> Operator
    for KeyedAggregate<T, S, A, RUNNING>
{
    type In = T;
    type Out = (S::Key, A::Value);

    fn process(&mut self, batch: &mut Batch<T>, out: &mut Collector<Self::Out>) -> Result<()> {
        let Self { selector, aggregate, states, places, .. } = self;
        let mut times = batch.times.iter();
        for records in batch.records.chunks(LOOKAHEAD) {
            states.locate(|record| selector.key(record), records, places);
            for (record, place) in records.iter().zip(&*places) {
                let key = selector.key(record);
                let state = match states.get_at(*place, &key) {
                    Some(state) => {
                        aggregate.next(state, record)?;
                        state
                    }
                    None => states.insert((*key).clone(), aggregate.first(record)?),
                };
                if RUNNING {
                    out.set_time(times.next().copied().unwrap_or(Timestamp::MIN));
                    out.emit((key.into_owned(), aggregate.value(state)));
                }
                out.check_interrupts()?;
            }
        }
        batch.clear();
        Ok(())
    }

    fn finish(&mut self, out: &mut Collector<Self::Out>) -> Result<()> {
        if !RUNNING {
            let states = self.states.take().into_iter();
            out.extend(states.map(|(key, state)| (key, self.aggregate.value(&state))));
        }
        Ok(())
    }

    fn states(&mut self, visit: &mut StateVisitor<'_>) {
        visit(STATE, &mut self.states);
    }

    fn snapshot(&mut self, snapshot: &mut Snapshot<'_>) -> Result<()> {
        self.aggregate.signature().store(snapshot);
        Ok(())
    }
}
