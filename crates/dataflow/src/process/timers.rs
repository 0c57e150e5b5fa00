//! The timers of a process function.

use std::collections::BTreeSet;

use yarnflow_state::Restore;

use crate::operator::{StateVisitor, TimerMap};
use crate::{Key, Result, Timestamp};

/// A point at which a [`Process`](super::Process) wants to be called for a key. A key has each
/// timer at most once, and timers are part of a checkpoint.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Timer {
    /// When the watermark reaches this time. The end of the input fires all of these.
    EventTime(Timestamp),
    /// When the clock reaches this time. The end of the input drops those that are left.
    ProcessingTime(Timestamp),
}

/// The timers of one kind.
pub(super) struct Timers<K> {
    name: &'static str,
    times: TimerMap<K, BTreeSet<Timestamp>>,
}

impl<K: Key> Timers<K> {
    pub(super) fn restore(restore: &mut Restore, name: &'static str) -> Result<Self> {
        let first = |times: &mut BTreeSet<_>| times.first().copied();
        Ok(Self { name, times: TimerMap::restore(restore, name, first)? })
    }

    pub(super) fn visit(&mut self, visit: &mut StateVisitor<'_>) {
        visit(self.name, &mut self.times);
    }

    pub(super) fn set(&mut self, key: &K, time: Timestamp) {
        self.times.get_or_insert_with(key, BTreeSet::new).insert(time);
        self.times.register_timer(key, time);
    }

    pub(super) fn cancel(&mut self, key: &K, time: Timestamp) {
        if self.times.get_mut(key).is_some_and(|times| times.remove(&time) && times.is_empty()) {
            self.times.remove(key);
        }
    }

    /// When to call [`pop_due`](Self::pop_due) next.
    pub(super) fn next_due(&self) -> Option<Timestamp> {
        self.times.next_due()
    }

    /// Takes the first timer that is due at `now`.
    pub(super) fn pop_due(&mut self, now: Timestamp) -> Option<(Timestamp, K)> {
        loop {
            let (time, key) = self.times.pop_due(now)?;
            let times = self.times.get_mut(&key)?;
            let is_still_set = times.remove(&time);
            match times.first().copied() {
                Some(next) => self.times.register_timer(&key, next),
                None => drop(self.times.remove(&key)),
            }
            if is_still_set {
                return Some((time, key));
            }
        }
    }
}
