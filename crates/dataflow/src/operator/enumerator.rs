//! The first half of a source: finds splits and sends them to the readers as ordinary records, so
//! that barriers keep the assignment consistent.

use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::{Collector, Operator, Signal};
use crate::runtime::{Activity, Batch};
use crate::state::{Restore, Snapshot};
use crate::{Context, Result, Source, Timestamp};

const STATE: &str = "discovery";

/// Readers take any watermark from here to mean that the first assignment has ended.
const ASSIGNED: Signal = Signal::Watermark(Timestamp::from_millis(0));

#[derive(Default, Serialize, Deserialize)]
struct State<D> {
    discovered: D,
    complete: bool,
}

pub(crate) struct Enumerator<S: Source> {
    source: S,
    context: Context,
    state: State<S::Discovered>,
    due: Instant,
    draining: bool,
}

impl<S: Source> Enumerator<S> {
    pub(crate) fn open(source: S, context: &Context, restore: &mut Restore) -> Result<Self> {
        let state: State<_> = restore.items(STATE)?.pop().unwrap_or_default();
        source.check_restored(&state.discovered)?;
        Ok(Self { source, context: context.clone(), state, due: Instant::now(), draining: false })
    }
}

impl<S: Source> Operator for Enumerator<S> {
    type In = ();
    type Out = S::Split;

    fn process(&mut self, _: &mut Batch<()>, _: &mut Collector<S::Split>) -> Result<()> {
        Ok(())
    }

    fn poll(&mut self, out: &mut Collector<S::Split>) -> Result<Activity> {
        if !self.is_done(true) && Instant::now() >= self.due {
            let readers = self.context.consumers;
            let mut found =
                self.source.discover(&self.context, readers, &mut self.state.discovered)?;
            out.emit_all(&mut found.splits)?;
            out.signal(ASSIGNED)?;
            match found.again {
                Some(pause) => self.due = Instant::now() + pause,
                None => self.state.complete = true,
            }
        }
        Ok(Activity::Until(self.due))
    }

    fn is_done(&self, _: bool) -> bool {
        self.state.complete || self.draining
    }

    fn drain(&mut self) {
        self.draining = true;
    }

    fn snapshot(&mut self, snapshot: &mut Snapshot<'_>) -> Result<()> {
        snapshot.items(STATE, [&self.state])
    }
}
