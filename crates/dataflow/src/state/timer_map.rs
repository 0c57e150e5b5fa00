//! Keyed state with a timer for each key.

use std::collections::BTreeMap;

use super::{KeyedMap, Restore, Snapshot};
use crate::{Data, Key, Result, Timestamp};

/// A place in the timer queue. The number keeps timers of equal time in the order of their registration.
type TimerId = (Timestamp, u64);

#[derive(Clone, serde::Serialize, serde::Deserialize)]
#[serde(transparent)]
struct Entry<V> {
    value: V,
    #[serde(skip)]
    timer: Option<TimerId>,
}

/// A value per key, and at most one timer per key.
///
/// The deadline itself, such as a user's timer or the end of a session, is part of the value. The
/// timer queue is only an index over the values: a snapshot leaves it out, and a restore builds it
/// again. A timer may fire too early, so postponing a deadline costs nothing.
pub(crate) struct TimerMap<K, V> {
    entries: KeyedMap<K, Entry<V>>,
    timer_queue: BTreeMap<TimerId, K>,
    timers_registered: u64,
}

impl<K: Key, V: Data> TimerMap<K, V> {
    /// Restores the values, each with a timer at the time that `due` gives.
    pub(crate) fn restore(
        restore: &mut Restore,
        name: &str,
        mut due: impl FnMut(&mut V) -> Option<Timestamp>,
    ) -> Result<Self> {
        let mut this = Self {
            entries: KeyedMap::default(),
            timer_queue: BTreeMap::new(),
            timers_registered: 0,
        };
        restore.keyed(name, |key: K, mut value| {
            let due = due(&mut value);
            this.get_or_insert_with(&key, || value);
            this.register_timer(&key, due);
            Ok(())
        })?;
        Ok(this)
    }

    pub(crate) fn snapshot(&mut self, snapshot: &mut Snapshot<'_>, name: &str) {
        self.entries.snapshot(snapshot, name);
    }

    /// About how much memory it takes.
    pub(crate) fn bytes(&self) -> usize {
        self.entries.bytes() + self.timer_queue.len() * size_of::<(TimerId, K)>()
    }

    /// See [`KeyedMap::merge_delta`].
    pub(crate) fn merge_delta(&mut self) {
        self.entries.merge_delta();
    }

    pub(crate) fn get(&self, key: &K) -> Option<&V> {
        self.entries.get(key).map(|entry| &entry.value)
    }

    pub(crate) fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.entries.get_mut(key).map(|entry| &mut entry.value)
    }

    pub(crate) fn get_or_insert_with(&mut self, key: &K, new: impl FnOnce() -> V) -> &mut V {
        if self.entries.get(key).is_none() {
            let entry = Entry { value: new(), timer: None };
            return &mut self.entries.insert(key.clone(), entry).value;
        }
        self.get_mut(key).expect("the key was just found")
    }

    /// Removes a key's value and its timer.
    pub(crate) fn remove(&mut self, key: &K) -> Option<V> {
        let entry = self.entries.remove(key)?;
        if let Some(timer) = entry.timer {
            self.timer_queue.remove(&timer);
        }
        Some(entry.value)
    }

    /// Makes sure that the timer of `key`, if the key has a value, fires at `time` or before.
    pub(crate) fn register_timer(&mut self, key: &K, time: impl Into<Option<Timestamp>>) {
        let Some(time) = time.into() else { return };
        let Some(entry) = self.entries.get_mut(key) else { return };
        if entry.timer.is_some_and(|(registered, _)| registered <= time) {
            return;
        }
        self.timers_registered += 1;
        let timer = (time, self.timers_registered);
        let moved = entry.timer.replace(timer).and_then(|old| self.timer_queue.remove(&old));
        self.timer_queue.insert(timer, moved.unwrap_or_else(|| key.clone()));
    }

    /// The time of the first timer.
    pub(crate) fn next_due(&self) -> Option<Timestamp> {
        self.timer_queue.first_key_value().map(|((time, _), _)| *time)
    }

    /// Takes the first timer, if it is at `now` or before.
    pub(crate) fn pop_due(&mut self, now: Timestamp) -> Option<(Timestamp, K)> {
        let first = self.timer_queue.first_entry().filter(|first| first.key().0 <= now)?;
        let ((time, _), key) = first.remove_entry();
        self.entries.get_mut(&key)?.timer = None;
        Some((time, key))
    }
}
