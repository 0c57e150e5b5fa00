//! The operator that runs a process function.

use std::marker::PhantomData;
use std::time::Duration;

use yarnflow_state::{Restore, Snapshot};

use super::context::Scope;
use super::timers::Timers;
use super::{BroadcastContext, BroadcastProcess, KeyContext, Process, States, Timer};
use crate::channel::Batch;
use crate::context::Activity;
use crate::operator::{Operator, Signal, StateVisitor, restore_watermark, store_watermark};
use crate::{Collector, Context, Data, Either, Key, KeySelector, Result, Timestamp};

/// Takes each input record to the right method of `P`.
pub(super) trait Dispatch<P>: 'static {
    type In: Data;
    type Key: Key;
    /// The records that have a key.
    type Keyed;

    fn dispatch(
        &self,
        function: &mut P,
        record: (Self::In, Timestamp),
        scope: &mut Scope<Self::Key>,
        out: &mut Collector<P::Out>,
    ) -> Result<()>
    where
        P: Process<Self::Key, Self::Keyed>;
}

pub(super) struct Plain<T, S>(S, PhantomData<fn(T)>);

impl<T, S> Plain<T, S> {
    pub(super) fn new(selector: S) -> Self {
        Self(selector, PhantomData)
    }
}

impl<T: Data, S: KeySelector<T>, P> Dispatch<P> for Plain<T, S> {
    type In = T;
    type Key = S::Key;
    type Keyed = T;

    #[inline]
    fn dispatch(
        &self,
        function: &mut P,
        (record, time): (T, Timestamp),
        scope: &mut Scope<S::Key>,
        out: &mut Collector<P::Out>,
    ) -> Result<()>
    where
        P: Process<S::Key, T>,
    {
        // The function takes the record, so the key cannot stay borrowed from it.
        let key = self.0.key(&record).into_owned();
        function.process(record, &mut KeyContext { scope, key: &key, time }, out)
    }
}

pub(super) struct WithBroadcast<T, B, S>(Plain<T, S>, PhantomData<fn(B)>);

impl<T, B, S> WithBroadcast<T, B, S> {
    pub(super) fn new(selector: S) -> Self {
        Self(Plain::new(selector), PhantomData)
    }
}

impl<T: Data, B: Data, S: KeySelector<T>, P: BroadcastProcess<S::Key, T, B>> Dispatch<P>
    for WithBroadcast<T, B, S>
{
    type In = Either<T, B>;
    type Key = S::Key;
    type Keyed = T;

    #[inline]
    fn dispatch(
        &self,
        function: &mut P,
        (record, time): (Either<T, B>, Timestamp),
        scope: &mut Scope<S::Key>,
        out: &mut Collector<P::Out>,
    ) -> Result<()> {
        match record {
            Either::Left(record) => self.0.dispatch(function, (record, time), scope, out),
            Either::Right(update) => function.on_broadcast(update, &mut BroadcastContext { scope }),
        }
    }
}

pub(super) struct ProcessOperator<D: Dispatch<P>, P> {
    dispatcher: D,
    function: P,
    scope: Scope<D::Key>,
}

impl<D: Dispatch<P>, P: Process<D::Key, D::Keyed>> ProcessOperator<D, P> {
    pub(super) fn open(
        dispatcher: D,
        open: impl Fn(&mut States<'_, D::Key>) -> Result<P>,
        context: &Context,
        restore: &mut Restore,
    ) -> Result<Self> {
        let mut states = States::new(context, restore);
        let function = open(&mut states)?;
        let scope = Scope {
            context: context.clone(),
            tables: states.tables,
            event_timers: Timers::restore(restore, "event-time timers")?,
            clock_timers: Timers::restore(restore, "processing-time timers")?,
            watermark: restore_watermark(restore, context)?,
        };
        Ok(Self { dispatcher, function, scope })
    }

    fn fire(&mut self, timer: Timer, key: &D::Key, out: &mut Collector<P::Out>) -> Result<()> {
        let (time, output_time) = match timer {
            Timer::EventTime(time) => (time, time),
            Timer::ProcessingTime(due) => match self.scope.watermark {
                Timestamp::MIN => (Timestamp::MIN, due),
                watermark => (Timestamp::MIN, watermark + Duration::from_millis(1)),
            },
        };
        out.set_time(output_time);
        self.function.on_timer(
            timer,
            &mut KeyContext { scope: &mut self.scope, key, time },
            out,
        )?;
        Ok(out.check_interrupts()?)
    }
}

impl<D: Dispatch<P>, P: Process<D::Key, D::Keyed>> Operator for ProcessOperator<D, P> {
    type In = D::In;
    type Out = P::Out;

    fn process(&mut self, batch: &mut Batch<D::In>, out: &mut Collector<P::Out>) -> Result<()> {
        out.for_each(batch, |record, time, out| {
            self.dispatcher.dispatch(&mut self.function, (record, time), &mut self.scope, out)
        })
    }

    fn signal(&mut self, signal: Signal, out: &mut Collector<P::Out>) -> Result<()> {
        if let Signal::Watermark(watermark) = signal {
            let watermark = watermark.max(self.scope.watermark);
            self.scope.watermark = watermark;
            while let Some((time, key)) = self.scope.event_timers.pop_due(watermark) {
                self.fire(Timer::EventTime(time), &key, out)?;
            }
        }
        out.forward(signal)
    }

    fn poll(&mut self, out: &mut Collector<P::Out>) -> Result<Activity> {
        // A timer that keeps setting one for the past must not keep barriers out.
        const MOST_AT_ONCE: usize = 4096;
        let now = self.scope.context.now();
        for _ in 0..MOST_AT_ONCE {
            let Some((time, key)) = self.scope.clock_timers.pop_due(now) else { break };
            self.fire(Timer::ProcessingTime(time), &key, out)?;
        }
        let expiries = self.scope.tables.iter_mut().filter_map(|table| table.expire(now));
        match expiries.chain(self.scope.clock_timers.next_due()).min() {
            Some(due) if due <= now => Ok(Activity::Busy),
            due => Ok(self.scope.context.wake_at(due)),
        }
    }

    fn states(&mut self, visit: &mut StateVisitor<'_>) {
        self.scope.tables.iter_mut().for_each(|table| table.visit(visit));
        self.scope.event_timers.visit(visit);
        self.scope.clock_timers.visit(visit);
    }

    fn snapshot(&mut self, snapshot: &mut Snapshot<'_>) -> Result<()> {
        store_watermark(snapshot, self.scope.watermark);
        Ok(())
    }
}
