//! The two forms of aggregate over a whole keyed stream.

use super::operator::{Accumulate, Fold, KeyedAggregate, Mergeable};
use super::{Aggregate, Aggregations};
use crate::sealed::Sealed;
use crate::{Data, KeySelector, KeyedStream, Result, Stream};

impl<T: Data, S: KeySelector<T>> KeyedStream<T, S> {
    /// Aggregates that emit a key's new value after each of its records, as Flink's do.
    pub fn running(self) -> Running<T, S> {
        Running(self)
    }

    /// Aggregates that emit one final value for each key, at the end of the input. Planning fails
    /// if the input has no end.
    pub fn at_end(self) -> AtEnd<T, S> {
        if !self.stream.is_bounded() {
            self.stream.refuse(
                "`at_end` would never emit anything, because its input is unbounded; use \
                 `running` or a window",
            );
        }
        AtEnd(self)
    }

    fn accumulate<A: Accumulate<T>, const RUNNING: bool>(
        self,
        aggregate: A,
    ) -> Stream<(S::Key, A::Value)> {
        let Self { stream, selector } = self;
        let rows = stream.then_stateful("aggregate", move |_, restore| {
            KeyedAggregate::<T, S, A, RUNNING>::open(selector.clone(), aggregate.clone(), restore)
        });
        // A final value belongs to no point in time.
        rows.env.draft().steps[rows.step()].timed &= RUNNING;
        rows
    }
}

macro_rules! form {
    ($(#[$doc:meta])* $form:ident, running: $running:literal) => {
        $(#[$doc])*
        #[must_use = "choose an aggregate"]
        #[derive(Debug, Clone)]
        pub struct $form<T, S>(KeyedStream<T, S>);

        impl<T, S> Sealed for $form<T, S> {}

        impl<T: Data, S: KeySelector<T>> Aggregations<T> for $form<T, S> {
            type Row<V: Data> = (S::Key, V);

            fn aggregate<A: Aggregate<T>>(self, aggregate: A) -> Stream<(S::Key, A::Output)> {
                self.0.accumulate::<_, $running>(Mergeable(aggregate))
            }
        }

        impl<T: Data, S: KeySelector<T>> $form<T, S> {
            /// Starts each key from `initial`, and lets `add` take each record into it.
            pub fn fold<V: Data>(
                self,
                initial: V,
                add: impl Fn(&mut V, &T) + Clone + Send + Sync + 'static,
            ) -> Stream<(S::Key, V)> {
                self.try_fold(initial, move |value, record| {
                    add(value, record);
                    Ok(())
                })
            }

            /// As [`fold`](Self::fold), where an error fails the job.
            pub fn try_fold<V: Data>(
                self,
                initial: V,
                add: impl Fn(&mut V, &T) -> Result<()> + Clone + Send + Sync + 'static,
            ) -> Stream<(S::Key, V)> {
                self.0.accumulate::<_, $running>(Fold(initial, add)).name("fold")
            }
        }
    };
}

form! {
    /// A keyed stream whose [`Aggregations`] emit `(key, value)` after each record.
    Running, running: true
}

form! {
    /// A keyed stream whose [`Aggregations`] emit one `(key, value)` for each key, at the end.
    AtEnd, running: false
}
