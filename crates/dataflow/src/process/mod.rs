//! Functions with keyed state and timers.
//!
//! ```
//! use std::time::Duration;
//! # use yarnflow_dataflow::process::{KeyContext, Process, Timer, ValueState};
//! # use yarnflow_dataflow::{Collector, Result, Stream, Timestamp};
//!
//! /// Reports each device that has been silent for a minute.
//! struct Silence {
//!     deadline: ValueState<Timestamp>,
//! }
//!
//! impl Process<String, String> for Silence {
//!     type Out = String;
//!
//!     fn process(&mut self, _: String, cx: &mut KeyContext<String>, _: &mut Collector<String>) -> Result<()> {
//!         if let Some(earlier) = self.deadline.take(cx) {
//!             cx.cancel_timer(Timer::EventTime(earlier));
//!         }
//!         let deadline = cx.time().ok_or("a ping has no time")? + Duration::from_secs(60);
//!         self.deadline.set(cx, deadline);
//!         cx.set_timer(Timer::EventTime(deadline));
//!         Ok(())
//!     }
//!
//!     fn on_timer(&mut self, _: Timer, cx: &mut KeyContext<String>, out: &mut Collector<String>) -> Result<()> {
//!         self.deadline.take(cx);
//!         out.emit(cx.key().clone());
//!         Ok(())
//!     }
//! }
//!
//! # fn job(pings: Stream<String>) {
//! let silent = pings
//!     .key_by(|device| device)
//!     .process(|states| Ok(Silence { deadline: states.value("deadline")? }));
//! # }
//! ```

mod context;
mod handles;
mod operator;
mod states;
mod table;
mod timers;

pub use context::{BroadcastContext, KeyContext};
pub use handles::{BroadcastState, ListState, MapState, ValueState};
pub use states::{StateName, States};
pub use timers::Timer;

use crate::sealed::Sealed;
use crate::{Collector, Data, Either, KeySelector, KeyedStream, Result, Stream};
use operator::{Plain, ProcessOperator, WithBroadcast};

/// Handles the records of type `T` that have keys of type `K`.
///
/// Each task has one such value for all of its keys. Only what it keeps in state is part of a
/// checkpoint; its own fields are for handles, settings and connections. For a side output, make
/// `Out` an [`Either`] and [`split`](Stream::split) the stream.
pub trait Process<K, T>: 'static {
    /// The type of the records that the function emits.
    type Out: Data;

    /// Handles a record. What it emits has the record's event time.
    fn process(
        &mut self,
        record: T,
        cx: &mut KeyContext<'_, K>,
        out: &mut Collector<Self::Out>,
    ) -> Result<()>;

    /// Handles a timer of the current key. What it emits has the time of an event-time timer, and
    /// for a processing-time timer the first time that is not late, or before any watermark its own.
    fn on_timer(
        &mut self,
        _timer: Timer,
        _cx: &mut KeyContext<'_, K>,
        _out: &mut Collector<Self::Out>,
    ) -> Result<()> {
        Ok(())
    }
}

/// A [`Process`] that also gets every record of type `B` of a second stream.
pub trait BroadcastProcess<K, T, B>: Process<K, T> {
    /// Handles a record of that stream. It runs in every task, and must change
    /// [`BroadcastState`] in the same way in each.
    fn on_broadcast(&mut self, record: B, cx: &mut BroadcastContext<'_, K>) -> Result<()>;
}

impl<T: Data, S: KeySelector<T>> KeyedStream<T, S> {
    /// Runs a function with state and timers for each key. `open` makes it in each task, and
    /// declares its states.
    pub fn process<P: Process<S::Key, T>>(
        self,
        open: impl Fn(&mut States<'_, S::Key>) -> Result<P> + Send + Sync + 'static,
    ) -> Stream<P::Out> {
        let Self { stream, selector } = self;
        stream.then_stateful("process", move |context, restore| {
            ProcessOperator::open(Plain::new(selector.clone()), &open, context, restore)
        })
    }

    /// As [`process`](Self::process), where every task also gets all of `updates`. Unless those
    /// have an event time of their own, they do not hold back the watermark.
    pub fn process_with_broadcast<B: Data, P: BroadcastProcess<S::Key, T, B>>(
        self,
        updates: Stream<B>,
        open: impl Fn(&mut States<'_, S::Key>) -> Result<P> + Send + Sync + 'static,
    ) -> Stream<P::Out> {
        let Self { stream, selector } = self;
        let keyed = KeyedStream::new(stream.tag(Either::<T, B>::Left), LeftKey(selector.clone()));
        keyed.stream.union(updates.into_updates()).then_stateful(
            "process",
            move |context, restore| {
                ProcessOperator::open(WithBroadcast::new(selector.clone()), &open, context, restore)
            },
        )
    }
}

/// Routes a stream that holds only the left side.
#[derive(Clone)]
struct LeftKey<S>(S);

impl<S> Sealed for LeftKey<S> {}

impl<T, B, S: KeySelector<T>> KeySelector<Either<T, B>> for LeftKey<S> {
    type Key = S::Key;

    fn key<'a>(&self, record: &'a Either<T, B>) -> std::borrow::Cow<'a, S::Key> {
        match record {
            Either::Left(record) => self.0.key(record),
            Either::Right(_) => unreachable!("the right side is broadcast, not keyed"),
        }
    }
}
