//! Keyed state whose keys can ask to be looked at again.

use std::collections::BTreeMap;

use super::{KeyedMap, Restore, Snapshot};
use crate::{Data, Key, Result, Timestamp};

/// A place in the agenda. The number keeps keys with one time in the order in which they asked.
type Appointment = (Timestamp, u64);

#[derive(Clone, serde::Serialize, serde::Deserialize)]
#[serde(transparent)]
struct Entry<V> {
    value: V,
    #[serde(skip)]
    appointment: Option<Appointment>,
}

/// A value per key, and at most one appointment per key.
///
/// What is due, such as a timer or the end of a session, is part of the value. The agenda is only
/// an index over the values: a snapshot leaves it out, and a restore builds it again. An
/// appointment may come too early, so a deadline that moves back costs nothing.
pub(crate) struct Scheduled<K, V> {
    entries: KeyedMap<K, Entry<V>>,
    agenda: BTreeMap<Appointment, K>,
    appointments_made: u64,
}

impl<K: Key, V: Data> Scheduled<K, V> {
    /// Restores the values, each with an appointment at the time that `due` gives.
    pub(crate) fn restore(
        restore: &mut Restore,
        name: &str,
        mut due: impl FnMut(&mut V) -> Option<Timestamp>,
    ) -> Result<Self> {
        let mut this =
            Self { entries: KeyedMap::default(), agenda: BTreeMap::new(), appointments_made: 0 };
        restore.keyed(name, |key: K, mut value| {
            let due = due(&mut value);
            this.get_or_insert_with(&key, || value);
            this.wake_by(&key, due);
            Ok(())
        })?;
        Ok(this)
    }

    pub(crate) fn snapshot(&mut self, snapshot: &mut Snapshot<'_>, name: &str) {
        self.entries.snapshot(snapshot, name);
    }

    /// About how much memory it takes.
    pub(crate) fn bytes(&self) -> usize {
        self.entries.bytes() + self.agenda.len() * size_of::<(Appointment, K)>()
    }

    /// See [`KeyedMap::thaw_some`].
    pub(crate) fn thaw_some(&mut self) {
        self.entries.thaw_some();
    }

    pub(crate) fn get(&self, key: &K) -> Option<&V> {
        self.entries.get(key).map(|entry| &entry.value)
    }

    pub(crate) fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.entries.get_mut(key).map(|entry| &mut entry.value)
    }

    pub(crate) fn get_or_insert_with(&mut self, key: &K, new: impl FnOnce() -> V) -> &mut V {
        if self.entries.get(key).is_none() {
            let entry = Entry { value: new(), appointment: None };
            return &mut self.entries.insert(key.clone(), entry).value;
        }
        self.get_mut(key).expect("the key was just found")
    }

    /// Removes a key's value and its appointment.
    pub(crate) fn remove(&mut self, key: &K) -> Option<V> {
        let entry = self.entries.remove(key)?;
        if let Some(appointment) = entry.appointment {
            self.agenda.remove(&appointment);
        }
        Some(entry.value)
    }

    /// Makes sure that `key`, if it has a value, comes up at `time` or before.
    pub(crate) fn wake_by(&mut self, key: &K, time: impl Into<Option<Timestamp>>) {
        let Some(time) = time.into() else { return };
        let Some(entry) = self.entries.get_mut(key) else { return };
        if entry.appointment.is_some_and(|(booked, _)| booked <= time) {
            return;
        }
        self.appointments_made += 1;
        let appointment = (time, self.appointments_made);
        let moved = entry.appointment.replace(appointment).and_then(|old| self.agenda.remove(&old));
        self.agenda.insert(appointment, moved.unwrap_or_else(|| key.clone()));
    }

    /// The time of the first appointment.
    pub(crate) fn next_due(&self) -> Option<Timestamp> {
        self.agenda.first_key_value().map(|((time, _), _)| *time)
    }

    /// Takes the first appointment, if it is at `now` or before.
    pub(crate) fn pop_due(&mut self, now: Timestamp) -> Option<(Timestamp, K)> {
        let first = self.agenda.first_entry().filter(|first| first.key().0 <= now)?;
        let ((time, _), key) = first.remove_entry();
        self.entries.get_mut(&key)?.appointment = None;
        Some((time, key))
    }
}
