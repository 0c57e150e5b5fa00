//! A map of keyed state whose snapshot takes constant time.

use std::borrow::Cow;
use std::mem;
use std::sync::Arc;

use super::hash_table::{HashTable, Place};
use super::{Restore, Snapshot, heap_bytes};
use crate::{Data, Key, KeySelector, Result};

type Delta<K, V> = hashbrown::HashMap<K, Option<V>, foldhash::fast::RandomState>;

/// How many changes one call of [`KeyedMap::merge_delta`] merges.
const MERGE_STEP: usize = 1024;
/// How many records to [locate](KeyedMap::locate) at a time. Their entries fit the nearest cache.
pub(crate) const LOOKAHEAD: usize = 256;

/// A value per key.
///
/// A snapshot is copy-on-write: it shares the whole table with the thread that writes it. Meanwhile,
/// changed entries are copied into a delta, which is merged a few entries at a time afterwards.
/// So neither end of a checkpoint pauses the task for a time that grows with the state.
pub(crate) struct KeyedMap<K, V> {
    /// The entries, unless a snapshot shares them.
    entries: HashTable<K, V>,
    shared: Option<Arc<HashTable<K, V>>>,
    /// What has changed since the snapshot began, and is not merged yet. `None` is a removal.
    delta: Delta<K, V>,
}

impl<K, V> Default for KeyedMap<K, V> {
    fn default() -> Self {
        Self { entries: HashTable::default(), shared: None, delta: Delta::default() }
    }
}

impl<K, V> From<HashTable<K, V>> for KeyedMap<K, V> {
    fn from(entries: HashTable<K, V>) -> Self {
        Self { entries, ..Self::default() }
    }
}

impl<K: Key, V: Data> KeyedMap<K, V> {
    pub(crate) fn restore(restore: &mut Restore, name: &str) -> Result<Self> {
        let mut map = Self::default();
        restore.keyed(name, |key, value| {
            map.entries.insert(key, value);
            Ok(())
        })?;
        Ok(map)
    }

    pub(crate) fn snapshot(&mut self, snapshot: &mut Snapshot<'_>, name: &str) {
        snapshot.keyed::<(K, V), _>(name, || {
            let entries = self.freeze();
            move |writer| entries.iter().try_for_each(|(key, value)| writer.put(key, value))
        });
    }

    /// The entries as they are now. The map goes on without changing them.
    pub(crate) fn freeze(&mut self) -> Arc<HashTable<K, V>> {
        let entries = Arc::new(self.take());
        self.shared.insert(entries).clone()
    }

    /// About how much memory it takes.
    pub(crate) fn bytes(&self) -> usize {
        let (base, delta) = (self.base(), &self.delta);
        let tables = base.allocation_size() + delta.allocation_size();
        let keys = heap_bytes(base.iter().map(|(key, _)| key)) + heap_bytes(delta.keys());
        let values = heap_bytes(base.iter().map(|(_, value)| value));
        tables + keys + values + heap_bytes(delta.values())
    }

    /// The entries without the delta, whether or not a snapshot shares them.
    fn base(&self) -> &HashTable<K, V> {
        self.shared.as_deref().unwrap_or(&self.entries)
    }

    /// Takes all entries out.
    pub(crate) fn take(&mut self) -> HashTable<K, V> {
        if let Some(shared) = self.shared.take() {
            // Only a snapshot that is still being written forces a copy.
            self.entries = Arc::unwrap_or_clone(shared);
        }
        self.apply_delta(usize::MAX);
        mem::take(&mut self.entries)
    }

    /// Does a bounded share of the work that follows a snapshot. Call it once per batch.
    pub(crate) fn merge_delta(&mut self) {
        if let Some(entries) = self.shared.as_mut().and_then(Arc::get_mut) {
            self.entries = mem::take(entries);
            self.shared = None;
        }
        if self.shared.is_none() {
            self.apply_delta(MERGE_STEP);
        }
    }

    fn apply_delta(&mut self, most: usize) {
        if self.delta.is_empty() {
            return;
        }
        for (key, change) in self.delta.extract_if(|_, _| true).take(most) {
            apply(&mut self.entries, key, change);
        }
        if self.delta.is_empty() {
            self.delta = Delta::default();
        }
    }

    /// Fills `places` with where the key of each record probably is, for [`get_at`](Self::get_at).
    ///
    /// A lookup in a large table spends most of its time waiting for memory. Asking for many
    /// entries in advance lets those waits overlap.
    #[inline]
    pub(crate) fn locate<T>(
        &self,
        selector: &impl KeySelector<T, Key = K>,
        records: &[T],
        places: &mut Vec<Place>,
    ) {
        places.clear();
        // Making a key on the heap twice would cost more than the wait.
        let is_costly = |record| matches!(selector.key(record), Cow::Owned(_));
        if self.is_near_snapshot()
            || mem::needs_drop::<K>() && records.first().is_some_and(is_costly)
        {
            places.resize(records.len(), Place::UNKNOWN);
        } else {
            places.extend(records.iter().map(|record| self.entries.locate(&selector.key(record))));
        }
    }

    /// As [`get_mut`](Self::get_mut). No snapshot may have begun since `place` was located.
    #[inline(always)]
    pub(crate) fn get_at(&mut self, place: Place, key: &K) -> Option<&mut V> {
        if self.entries.is_at(place, key) {
            self.entries.value_at(place)
        } else {
            self.get_mut(key)
        }
    }

    #[inline]
    fn is_near_snapshot(&self) -> bool {
        self.shared.is_some() || !self.delta.is_empty()
    }

    #[inline]
    pub(crate) fn get(&self, key: &K) -> Option<&V> {
        match self.delta.get(key) {
            Some(change) => change.as_ref(),
            None => self.base().get(key),
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        let base = self.base().iter();
        let changed = self.delta.iter().filter_map(|(key, value)| Some((key, value.as_ref()?)));
        base.filter(|(key, _)| !self.delta.contains_key(*key)).chain(changed)
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        if self.is_near_snapshot() {
            self.get_mut_near_snapshot(key)
        } else {
            self.entries.get_mut(key)
        }
    }

    #[inline(never)]
    fn get_mut_near_snapshot(&mut self, key: &K) -> Option<&mut V> {
        let Some(shared) = &self.shared else {
            if let Some((key, change)) = self.delta.remove_entry(key) {
                apply(&mut self.entries, key, change);
            }
            return self.entries.get_mut(key);
        };
        if !self.delta.contains_key(key) {
            self.delta.insert(key.clone(), Some(shared.get(key)?.clone()));
        }
        self.delta.get_mut(key)?.as_mut()
    }

    /// Sets the value of `key`, and returns it.
    #[inline]
    pub(crate) fn insert(&mut self, key: K, value: V) -> &mut V {
        if self.shared.is_some() {
            return self.delta.entry(key).or_default().insert(value);
        }
        if !self.delta.is_empty() {
            self.delta.remove(&key);
        }
        self.entries.insert(key, value)
    }

    pub(crate) fn remove(&mut self, key: &K) -> Option<V> {
        match &self.shared {
            Some(shared) if shared.get(key).is_some() => {
                self.delta.insert(key.clone(), None).unwrap_or_else(|| shared.get(key).cloned())
            }
            _ => {
                let base = self.entries.remove(key);
                self.delta.remove(key).unwrap_or(base)
            }
        }
    }
}

fn apply<K: Key, V>(entries: &mut HashTable<K, V>, key: K, change: Option<V>) {
    match change {
        Some(value) => _ = entries.insert(key, value),
        None => _ = entries.remove(&key),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::key::Computing;

    type Map = std::collections::HashMap<u8, u16>;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn snapshots_and_the_map_never_see_each_others_changes(
            steps in prop::collection::vec((0..7u8, 0..5u8, any::<u16>()), 0..200),
        ) {
            let (mut map, mut model) = (KeyedMap::default(), Map::default());
            let mut snapshots = Vec::new();
            for (step, key, value) in steps {
                prop_assert_eq!(map.get(&key), model.get(&key));
                prop_assert_eq!(&map.iter().map(|(k, v)| (*k, *v)).collect::<Map>(), &model);
                match step {
                    0 => {
                        map.insert(key, value);
                        model.insert(key, value);
                    }
                    1 => prop_assert_eq!(map.remove(&key), model.remove(&key)),
                    2 => {
                        // The place of another key stands for a wrong guess.
                        let mut places = Vec::new();
                        map.locate(&Computing(u8::clone), &[key, key ^ 1], &mut places);
                        let place = places[usize::from(value % 2)];
                        prop_assert_eq!(
                            map.get_at(place, &key).map(|old| mem::replace(old, value)),
                            model.get_mut(&key).map(|old| mem::replace(old, value))
                        );
                    }
                    3 => snapshots.push((map.freeze(), model.clone())),
                    4 => map.merge_delta(),
                    // The state in the middle of merging a large delta.
                    5 if snapshots.is_empty() => {
                        if let Some(shared) = map.shared.take() {
                            map.entries = Arc::unwrap_or_clone(shared);
                        }
                    }
                    _ => {
                        for (frozen, expected) in snapshots.drain(..) {
                            prop_assert_eq!(HashTable::clone(&frozen).into_iter().collect::<Map>(), expected);
                        }
                    }
                }
            }
            prop_assert_eq!(map.take().into_iter().collect::<Map>(), model);
        }
    }
}
