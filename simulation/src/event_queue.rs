//! Virtual time, and chance.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::{Duration, Instant};

use crate::world::{Input, Pid, SimEvent};

/// What is yet to happen. Things that are due at once happen in the order of their planning.
pub(crate) struct EventQueue {
    start: Instant,
    pub(crate) now: Instant,
    /// From then on no fault begins.
    pub(crate) calm: Instant,
    pub(crate) random: fastrand::Rng,
    /// The faults that have fired, and the rare paths that were taken.
    pub(crate) marks: BTreeSet<&'static str>,
    queue: BTreeMap<(Instant, u64), Box<SimEvent>>,
    planned: u64,
}

impl EventQueue {
    pub(crate) fn new(random: fastrand::Rng, storm: Duration) -> Self {
        // An `Instant` cannot be made up. Only differences from this one matter.
        let start = Instant::now();
        let (marks, queue) = Default::default();
        Self { start, now: start, calm: start + storm, random, marks, queue, planned: 0 }
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.now - self.start
    }

    pub(crate) fn plan(&mut self, at: Instant, sim_event: SimEvent) {
        self.planned += 1;
        self.queue.insert((at.max(self.now), self.planned), Box::new(sim_event));
    }

    /// Plans something for a random time, so many milliseconds from now.
    pub(crate) fn after(&mut self, millis: Range<u64>, sim_event: SimEvent) {
        let at = self.now + self.span(millis);
        self.plan(at, sim_event);
    }

    pub(crate) fn tell(&mut self, pid: Pid, millis: Range<u64>, input: Input) {
        self.after(millis, SimEvent::To(pid, input));
    }

    pub(crate) fn pop(&mut self) -> Option<SimEvent> {
        let ((at, _), sim_event) = self.queue.pop_first()?;
        self.now = at;
        Some(*sim_event)
    }

    pub(crate) fn span(&mut self, millis: Range<u64>) -> Duration {
        Duration::from_micros(self.random.u64(millis.start * 1000..millis.end * 1000))
    }

    pub(crate) fn chance(&mut self, percent: u8) -> bool {
        self.random.u8(..100) < percent
    }

    pub(crate) fn is_calm(&self) -> bool {
        self.now >= self.calm
    }

    /// Whether a fault with this chance fires now.
    pub(crate) fn strikes(&mut self, percent: u8, fault: &'static str) -> bool {
        let fires = percent > 0 && !self.is_calm() && self.chance(percent);
        if fires {
            self.mark(fault);
        }
        fires
    }

    pub(crate) fn mark(&mut self, mark: &'static str) {
        self.marks.insert(mark);
    }
}

/// A wake-up that can only be brought forward. It may thus ring for nothing, but is never missed.
#[derive(Default)]
pub(crate) struct Alarm(Option<Instant>);

impl Alarm {
    pub(crate) fn set(
        &mut self,
        at: Instant,
        pid: Pid,
        input: Input,
        event_queue: &mut EventQueue,
    ) {
        if self.0.is_none_or(|earlier| at < earlier) {
            self.0 = Some(at);
            event_queue.plan(at, SimEvent::To(pid, input));
        }
    }

    pub(crate) fn rings(&mut self, now: Instant) -> bool {
        self.0.take_if(|at| *at <= now).is_some()
    }
}
