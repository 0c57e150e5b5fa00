//! Streams that steer the processing of another: rules, say, that every task must know.

use std::marker::PhantomData;
use std::sync::Arc;

use yarnflow_state::Restore;

use super::Stream;
use crate::channel::Batch;
use crate::operator::{Operator, Signal, StateVisitor};
use crate::plan::Step;
use crate::{Collector, Data, Either, Result};

const STATE: &str = "broadcast";

impl<T: Data> Stream<T> {
    /// Processes this stream with a state that `updates` change, and that every task holds in full.
    ///
    /// Tasks see updates from different producers in different orders, and records in no order
    /// with them. For a keyed stream, see
    /// [`process_with_broadcast`](crate::KeyedStream::process_with_broadcast).
    ///
    /// ```
    /// # use std::collections::HashSet;
    /// # use yarnflow_dataflow::Stream;
    /// # fn job(words: Stream<String>, bans: Stream<String>) {
    /// let allowed = words.with_broadcast(
    ///     bans,
    ///     |banned: &mut HashSet<String>, word| Ok(drop(banned.insert(word))),
    ///     |word, banned, out| Ok(out.extend((!banned.contains(&word)).then_some(word))),
    /// );
    /// # }
    /// ```
    pub fn with_broadcast<B: Data, V: Data + Default, U: Data>(
        self,
        updates: Stream<B>,
        update: impl FnMut(&mut V, B) -> Result<()> + Clone + Send + Sync + 'static,
        process: impl FnMut(T, &V, &mut Collector<U>) -> Result<()> + Clone + Send + Sync + 'static,
    ) -> Stream<U> {
        let both = self.tag(Either::Left).union(updates.into_updates());
        both.then_stateful("with_broadcast", move |_, restore: &mut Restore| {
            let state = Arc::new(restore.broadcast(STATE)?.unwrap_or_default());
            Ok(Steered {
                state,
                update: update.clone(),
                process: process.clone(),
                types: PhantomData,
            })
        })
    }

    /// Sends the records to every task, as the right side of a stream. Unless they have a time of
    /// their own, they do not hold back that of the left side.
    pub(crate) fn into_updates<L: Data>(self) -> Stream<Either<L, T>> {
        let timed = self.any_producer(|producer| producer.timed);
        let updates = self.tag(Either::Right);
        if timed {
            return updates.broadcast();
        }
        let idle = || Step::new("broadcast", |_, _| Ok(Timeless::<Either<L, T>>(PhantomData)));
        updates.adapt_with(idle).broadcast()
    }
}

/// Passes records on, and is idle from the start.
struct Timeless<T>(PhantomData<fn(T)>);

impl<T: Data> Operator for Timeless<T> {
    type In = T;
    type Out = T;

    fn start(&mut self, out: &mut Collector<T>) -> Result<()> {
        out.signal(Signal::Idle(true))
    }

    fn process(&mut self, batch: &mut Batch<T>, out: &mut Collector<T>) -> Result<()> {
        out.emit_all(&mut batch.records)
    }

    fn signal(&mut self, _: Signal, _: &mut Collector<T>) -> Result<()> {
        Ok(())
    }
}

struct Steered<T, B, U, V, F, G> {
    state: Arc<V>,
    update: F,
    process: G,
    types: PhantomData<fn(T, B) -> U>,
}

impl<T: Data, B: Data, U: Data, V: Data, F, G> Operator for Steered<T, B, U, V, F, G>
where
    F: FnMut(&mut V, B) -> Result<()> + 'static,
    G: FnMut(T, &V, &mut Collector<U>) -> Result<()> + 'static,
{
    type In = Either<T, B>;
    type Out = U;

    fn process(&mut self, batch: &mut Batch<Self::In>, out: &mut Collector<U>) -> Result<()> {
        out.for_each(batch, |record, _, out| match record {
            Either::Left(record) => (self.process)(record, &self.state, out),
            Either::Right(update) => (self.update)(Arc::make_mut(&mut self.state), update),
        })
    }

    fn states(&mut self, visit: &mut StateVisitor<'_>) {
        visit(STATE, &mut self.state);
    }
}
