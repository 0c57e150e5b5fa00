//! The operator that stamps records with the clock.

use std::marker::PhantomData;
use std::time::Duration;

use yarnflow_core::config::keys;

use super::{Collector, Operator, Signal};
use crate::channel::Batch;
use crate::context::Activity;
use crate::{Context, Data, Result, Timestamp};

const TICK: Duration = Duration::from_millis(1);

pub(crate) struct ProcessingTime<T> {
    context: Context,
    interval: Duration,
    /// The latest reading. Time never goes back here, even if the machine's clock is set back.
    latest: Timestamp,
    due: Timestamp,
    records: PhantomData<fn(T)>,
}

impl<T> ProcessingTime<T> {
    pub(crate) fn new(context: &Context) -> Self {
        Self {
            context: context.clone(),
            interval: context.config.get(&keys::WATERMARK_INTERVAL).max(TICK),
            latest: Timestamp::MIN,
            due: Timestamp::MIN,
            records: PhantomData,
        }
    }

    fn now(&mut self) -> Timestamp {
        self.latest = self.latest.max(self.context.now());
        self.latest
    }
}

impl<T: Data> Operator for ProcessingTime<T> {
    type In = T;
    type Out = T;

    fn process(&mut self, batch: &mut Batch<T>, out: &mut Collector<T>) -> Result<()> {
        out.set_time(self.now());
        out.extend(batch.drain().map(|(record, _)| record));
        Ok(())
    }

    fn signal(&mut self, _: Signal, _: &mut Collector<T>) -> Result<()> {
        Ok(())
    }

    fn poll(&mut self, out: &mut Collector<T>) -> Result<Activity> {
        let now = self.now();
        if now >= self.due {
            out.signal(Signal::Watermark(now - TICK))?;
            self.due = now + self.interval;
        }
        Ok(self.context.wake_at(Some(self.due)))
    }
}
