//! Keyed state with a timer for each key.

use std::collections::BTreeMap;

use crate::{Data, Key, KeyedMap, Restore, Result, Snapshot, State};

/// A place in the timer queue. The number keeps timers of equal time in the order of their registration.
type TimerId<T> = (T, u64);

#[derive(Clone, serde::Serialize, serde::Deserialize)]
#[serde(transparent)]
struct Entry<V, T> {
    value: V,
    #[serde(skip, default = "Option::default")]
    timer: Option<TimerId<T>>,
}

/// A value per key, and at most one timer per key, at a time of type `T`.
///
/// The deadline itself, such as a user's timer or the end of a session, is part of the value. The
/// timer queue is only an index over the values: a snapshot leaves it out, and a restore builds it
/// again. A timer may fire too early, so postponing a deadline costs nothing.
pub struct TimerMap<K, V, T> {
    entries: KeyedMap<K, Entry<V, T>>,
    timer_queue: BTreeMap<TimerId<T>, K>,
    timers_registered: u64,
}

impl<K: Key, V: Data, T: Key + Copy + Ord> TimerMap<K, V, T> {
    /// Restores the values, each with a timer at the time that `due` gives.
    pub fn restore(
        restore: &mut Restore,
        name: &str,
        mut due: impl FnMut(&mut V) -> Option<T>,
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

    /// The value of `key`.
    pub fn get(&self, key: &K) -> Option<&V> {
        self.entries.get(key).map(|entry| &entry.value)
    }

    /// The value of `key`, to be changed.
    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.entries.get_mut(key).map(|entry| &mut entry.value)
    }

    /// As [`get_mut`](Self::get_mut), where a key without a value gets the one that `new` makes.
    pub fn get_or_insert_with(&mut self, key: &K, new: impl FnOnce() -> V) -> &mut V {
        if self.entries.get(key).is_none() {
            let entry = Entry { value: new(), timer: None };
            return &mut self.entries.insert(key.clone(), entry).value;
        }
        self.get_mut(key).expect("the key was just found")
    }

    /// Removes a key's value and its timer.
    pub fn remove(&mut self, key: &K) -> Option<V> {
        let entry = self.entries.remove(key)?;
        if let Some(timer) = entry.timer {
            self.timer_queue.remove(&timer);
        }
        Some(entry.value)
    }

    /// Makes sure that the timer of `key`, if the key has a value, fires at `time` or before.
    pub fn register_timer(&mut self, key: &K, time: impl Into<Option<T>>) {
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
    pub fn next_due(&self) -> Option<T> {
        self.timer_queue.first_key_value().map(|((time, _), _)| *time)
    }

    /// Takes the first timer, if it is at `now` or before.
    pub fn pop_due(&mut self, now: T) -> Option<(T, K)> {
        let first = self.timer_queue.first_entry().filter(|first| first.key().0 <= now)?;
        let ((time, _), key) = first.remove_entry();
        self.entries.get_mut(&key)?.timer = None;
        Some((time, key))
    }
}

impl<K: Key, V: Data, T: Key + Copy + Ord> State for TimerMap<K, V, T> {
    fn snapshot(&mut self, name: &str, snapshot: &mut Snapshot<'_>) -> Result<()> {
        self.entries.snapshot(name, snapshot)
    }

    fn bytes(&self) -> usize {
        self.entries.bytes() + self.timer_queue.len() * size_of::<(TimerId<T>, K)>()
    }
}
