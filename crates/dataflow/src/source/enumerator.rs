//! The first half of a source: finds splits and sends them to the readers as ordinary records, so
//! that barriers keep the assignment consistent. [`SourceEvent`]s keep their place among them.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use yarnflow_state::{Restore, Snapshot};

use crate::channel::{Batch, SourceEvent};
use crate::context::Activity;
use crate::operator::{Collector, Operator, Signal};
use crate::{Context, Result, Source};

const STATE: &str = "discovery";

/// For this long after splits were dealt out, an idle reader may not have taken its own yet. It holds
/// nothing back until then, so the other readers must.
const DELIVERY: Duration = Duration::from_secs(1);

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
    /// Whether the readers were told that the first splits are assigned.
    has_assigned: bool,
    /// When the readers can be trusted to have all splits that came after the first ones.
    delivered: Instant,
    draining: bool,
}

impl<S: Source> Enumerator<S> {
    pub(crate) fn open(source: S, context: &Context, restore: &mut Restore) -> Result<Self> {
        let state: State<_> = restore.items(STATE)?.pop().unwrap_or_default();
        source.check_restored(context, &state.discovered)?;
        let (context, now) = (context.clone(), Instant::now());
        Ok(Self {
            source,
            context,
            state,
            due: now,
            has_assigned: false,
            delivered: now,
            draining: false,
        })
    }

    fn end_assignment(&mut self, out: &mut Collector<S::Split>) -> Result<()> {
        self.has_assigned = true;
        out.signal(Signal::Source(SourceEvent::SplitsAssigned))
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
            let has_found = !found.splits.is_empty();
            out.emit_all(&mut found.splits)?;
            if !self.has_assigned {
                self.end_assignment(out)?;
            } else if has_found {
                self.delivered = Instant::now() + DELIVERY;
            } else if self.source.watermarks_await_discovery()
                && !found.has_failed
                && self.delivered <= Instant::now()
            {
                out.signal(Signal::Source(SourceEvent::NoNewSplits))?;
            }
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

    /// An enumerator that is restored after its last discovery makes none.
    fn finish(&mut self, out: &mut Collector<S::Split>) -> Result<()> {
        if self.has_assigned { Ok(()) } else { self.end_assignment(out) }
    }

    fn drain(&mut self) {
        self.draining = true;
    }

    fn snapshot(&mut self, snapshot: &mut Snapshot<'_>) -> Result<()> {
        snapshot.items(STATE, [&self.state])
    }
}
