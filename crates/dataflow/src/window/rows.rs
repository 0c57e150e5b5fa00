//! What a windowed aggregate emits.

use yarnflow_core::metrics::{DROPPED_RECORDS, LATE_RECORDS};

use super::Window;
use crate::sealed::Sealed;
use crate::{Collector, Context, Counter, Data, Either, Key};

/// The form of the rows of a [`Windowed`](super::Windowed) stream with keys `K` and records `T`.
pub trait Rows<K, T>: Sealed + 'static {
    /// A row with the value `V`.
    type Row<V: Data>: Data;

    #[doc(hidden)]
    fn row<V: Data>(window: Window, key: K, value: V) -> Self::Row<V>;

    #[doc(hidden)]
    fn late<V: Data>(_record: T) -> Option<Self::Row<V>> {
        None
    }
}

/// Rows are `(window, key, value)`.
#[derive(Debug)]
pub enum PerKey {}

/// Rows are `(window, value)`.
#[derive(Debug)]
pub enum Whole {}

/// Rows are `Left` of what `R` makes them, or `Right` of a late record.
#[derive(Debug)]
pub struct WithLate<R>(R);

impl Sealed for PerKey {}
impl Sealed for Whole {}
impl<R> Sealed for WithLate<R> {}

impl<K: Key, T> Rows<K, T> for PerKey {
    type Row<V: Data> = (Window, K, V);

    #[inline]
    fn row<V: Data>(window: Window, key: K, value: V) -> Self::Row<V> {
        (window, key, value)
    }
}

impl<T> Rows<(), T> for Whole {
    type Row<V: Data> = (Window, V);

    fn row<V: Data>(window: Window, (): (), value: V) -> Self::Row<V> {
        (window, value)
    }
}

impl<K, T: Data, R: Rows<K, T>> Rows<K, T> for WithLate<R> {
    type Row<V: Data> = Either<R::Row<V>, T>;

    #[inline]
    fn row<V: Data>(window: Window, key: K, value: V) -> Self::Row<V> {
        Either::Left(R::row(window, key, value))
    }

    fn late<V: Data>(record: T) -> Option<Self::Row<V>> {
        Some(Either::Right(record))
    }
}

/// Counts an operator's late records, and makes sure that none is dropped silently.
pub(crate) struct LateRecords {
    counter: Counter,
    /// Only an operator that has dropped a record has this counter.
    dropped_counter: Option<Counter>,
    context: Context,
    dropped: u64,
    logged: u64,
}

impl LateRecords {
    pub(crate) fn new(context: &Context) -> Self {
        let counter = context.counter(LATE_RECORDS);
        Self { counter, dropped_counter: None, context: context.clone(), dropped: 0, logged: 0 }
    }

    /// Counts one, and emits its `row` if the job wants late records.
    #[cold]
    pub(crate) fn take<U: Data>(&mut self, row: Option<U>, out: &mut Collector<U>) {
        self.counter.add(1);
        if let Some(row) = row {
            return out.emit(row);
        }
        self.dropped += 1;
        self.dropped_counter.get_or_insert_with(|| self.context.counter(DROPPED_RECORDS)).add(1);
        if self.dropped >= self.logged.saturating_mul(10) {
            self.log();
        }
    }

    fn log(&mut self) {
        let (operator, task) = (&self.context.operator, self.context.subtask());
        tracing::warn!("late records dropped by task {task} of `{operator}`: {}", self.dropped);
        self.logged = self.dropped;
    }
}

/// The log ends with the exact count, which outlives the job's metrics.
impl Drop for LateRecords {
    fn drop(&mut self) {
        if self.dropped > self.logged {
            self.log();
        }
    }
}
