//! Streams that are cut into time windows.

use std::fmt;
use std::marker::PhantomData;

use super::calendar::Calendar;
use super::grid::{Cuts, Even, Grid};
use super::session::Sessions;
use super::sliced::Sliced;
use super::{PerKey, Rows, Shape, Whole, Window, Windows, WithLate};
use crate::sealed::Sealed;
use crate::{
    Aggregate, Aggregations, Collector, Data, KeySelector, KeyedStream, Result, Stream, aggregate,
};

/// A stream that is cut into windows. Its [`Aggregations`] emit rows of the form `R`.
#[must_use = "choose an aggregate"]
pub struct Windowed<T, S, R = PerKey> {
    keyed: KeyedStream<T, S>,
    windows: Windows,
    /// Whether all records are in one group, so that one task does all the work.
    whole: bool,
    rows: PhantomData<fn() -> R>,
}

impl<T: Data, S: KeySelector<T>> KeyedStream<T, S> {
    /// Cuts each key's records into windows of event time or processing time, whichever the
    /// stream has.
    pub fn window(self, windows: Windows) -> Windowed<T, S> {
        self.stream.require_time("a window");
        if !windows.is_valid() {
            self.stream.refuse("a window's size, slide and gap must be at least 1 ms");
        }
        Windowed { keyed: self, windows, whole: false, rows: PhantomData }
    }
}

impl<T: Data> Stream<T> {
    /// Cuts the whole stream into windows, in one task.
    pub fn window_all(self, windows: Windows) -> Windowed<T, impl KeySelector<T, Key = ()>, Whole> {
        let Windowed { keyed, .. } = self.key_by_value(|_| ()).window(windows);
        Windowed { keyed, windows, whole: true, rows: PhantomData }
    }
}

impl<T: Data, S: KeySelector<T>, R: Rows<S::Key, T>> Windowed<T, S, R> {
    /// Emits late records beside the rows, for [`split`](Stream::split) to take apart.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use yarnflow_dataflow::{Aggregations, Stream, window::Windows};
    /// # fn job(timed: Stream<u64>) {
    /// let seconds = Windows::tumbling(Duration::from_secs(1));
    /// let (counts, late) = timed.window_all(seconds).with_late().count().split();
    /// # }
    /// ```
    pub fn with_late(self) -> Windowed<T, S, WithLate<R>> {
        let Self { keyed, windows, whole, .. } = self;
        Windowed { keyed, windows, whole, rows: PhantomData }
    }
}

impl<T: Data, S: KeySelector<T>> Windowed<T, S> {
    /// Calls `apply` with all records of a window and key at once. They are kept until then, so
    /// prefer an aggregate where one will do. With late records or for a whole stream, aggregate
    /// with [`aggregate::records`].
    pub fn apply<U: Data>(
        self,
        mut apply: impl FnMut(Window, S::Key, Vec<T>, &mut Collector<U>) -> Result<()>
        + Clone
        + Send
        + Sync
        + 'static,
    ) -> Stream<U> {
        let rows = self.aggregate(aggregate::records());
        rows.adapt("apply", move |(window, key, records), out| apply(window, key, records, out))
    }
}

impl<T, S, R> Sealed for Windowed<T, S, R> {}

impl<T: Data, S: KeySelector<T>, R: Rows<S::Key, T>> Aggregations<T> for Windowed<T, S, R> {
    type Row<V: Data> = R::Row<V>;

    fn aggregate<A: Aggregate<T>>(self, aggregate: A) -> Stream<R::Row<A::Output>> {
        let KeyedStream { stream, selector } = self.keyed;
        let Windows { shape, offset, lateness } = self.windows;
        let sliced = |stream: Stream<T>, cuts, selector: S, aggregate: A| {
            stream.then_stateful("window", move |context, restore| {
                let (grid, selector) = (Grid::new(cuts, lateness), selector.clone());
                Sliced::<T, S, A, R>::open(grid, selector, aggregate.clone(), context, restore)
            })
        };
        let rows = match shape {
            Shape::Sliding { size, slide } => {
                sliced(stream, Cuts::Even(Even::new(size, slide, offset)), selector, aggregate)
            }
            Shape::Calendar { period, zone } => {
                let calendar = Calendar { period, zone, offset: offset.into() };
                sliced(stream, Cuts::Calendar(calendar), selector, aggregate)
            }
            Shape::Session { gap } => stream.then_stateful("sessions", move |context, restore| {
                let (selector, aggregate) = (selector.clone(), aggregate.clone());
                Sessions::<T, S, A, R>::open((gap, lateness), selector, aggregate, context, restore)
            }),
        };
        if self.whole { rows.parallelism(1) } else { rows }
    }
}

impl<T, S, R> fmt::Debug for Windowed<T, S, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Windowed").field(&self.keyed).field(&self.windows).finish()
    }
}
