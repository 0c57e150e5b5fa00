//! A map of keyed state whose snapshot takes constant time.

use std::borrow::Cow;
use std::mem;
use std::sync::Arc;

use crate::{Data, HashTable, Key, Place, Restore, Result, Snapshot, State, heap_bytes};

type Delta<K, V> = hashbrown::HashMap<K, Option<V>, foldhash::fast::RandomState>;

/// So many changes are merged at a time. Each step scans the delta from its start, so they are few.
const MERGE_STEP: usize = 1024;
/// A step follows so many writes, which makes the merge four times as fast as the delta grew.
const WRITES_PER_STEP: usize = MERGE_STEP / 4;
/// How many records to [locate](KeyedMap::locate) at a time. Their entries fit the nearest cache.
pub const LOOKAHEAD: usize = 256;

/// A value per key.
///
/// A snapshot is copy-on-write: it shares the whole table with the thread that writes it. Meanwhile,
/// changed entries are copied into a delta, which later writes merge a few entries at a time.
/// So neither end of a checkpoint pauses the task for a time that grows with the state.
pub struct KeyedMap<K, V> {
    /// The entries, unless a snapshot shares them.
    entries: HashTable<K, V>,
    shared: Option<Arc<HashTable<K, V>>>,
    /// What has changed since the snapshot began, and is not merged yet. `None` is a removal.
    delta: Delta<K, V>,
    writes_until_step: usize,
}

impl<K, V> Default for KeyedMap<K, V> {
    fn default() -> Self {
        Self {
            entries: HashTable::default(),
            shared: None,
            delta: Delta::default(),
            writes_until_step: 0,
        }
    }
}

impl<K, V> From<HashTable<K, V>> for KeyedMap<K, V> {
    fn from(entries: HashTable<K, V>) -> Self {
        Self { entries, ..Self::default() }
    }
}

impl<K: Key, V: Data> KeyedMap<K, V> {
    /// The map that was stored as `name`, or an empty one.
    pub fn restore(restore: &mut Restore, name: &str) -> Result<Self> {
        let mut map = Self::default();
        restore.keyed(name, |key, value| {
            map.entries.insert(key, value);
            Ok(())
        })?;
        Ok(map)
    }

    /// The entries as they are now. The map goes on without changing them.
    pub fn freeze(&mut self) -> Arc<HashTable<K, V>> {
        let entries = Arc::new(self.take());
        self.shared.insert(entries).clone()
    }

    /// The entries without the delta, whether or not a snapshot shares them.
    fn base(&self) -> &HashTable<K, V> {
        self.shared.as_deref().unwrap_or(&self.entries)
    }

    /// Takes all entries out.
    pub fn take(&mut self) -> HashTable<K, V> {
        if let Some(shared) = self.shared.take() {
            // Only a snapshot that is still being written forces a copy.
            self.entries = Arc::unwrap_or_clone(shared);
        }
        self.apply_delta(usize::MAX);
        self.writes_until_step = 0;
        mem::take(&mut self.entries)
    }

    /// Does one write's share of the work that follows a snapshot.
    #[inline(never)]
    fn merge_delta(&mut self) {
        // Unlike `get_mut`, reading the count takes no locked instruction.
        if let Some(shared) = self.shared.take_if(|shared| Arc::strong_count(shared) == 1) {
            self.entries = Arc::unwrap_or_clone(shared);
        }
        if self.shared.is_some() {
            return;
        }
        if self.writes_until_step == 0 {
            self.writes_until_step = WRITES_PER_STEP;
            self.apply_delta(MERGE_STEP);
        }
        self.writes_until_step -= 1;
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
    pub fn locate<'a, T>(
        &self,
        key_of: impl Fn(&'a T) -> Cow<'a, K>,
        records: &'a [T],
        places: &mut Vec<Place>,
    ) {
        places.clear();
        // Making a key on the heap twice would cost more than the wait.
        let is_costly = |record| matches!(key_of(record), Cow::Owned(_));
        if self.is_near_snapshot()
            || mem::needs_drop::<K>() && records.first().is_some_and(is_costly)
        {
            places.resize(records.len(), Place::UNKNOWN);
        } else {
            places.extend(records.iter().map(|record| self.entries.locate(&key_of(record))));
        }
    }

    /// As [`get_mut`](Self::get_mut). No snapshot may have begun since `place` was located.
    #[inline(always)]
    pub fn get_at(&mut self, place: Place, key: &K) -> Option<&mut V> {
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

    /// The value of `key`.
    #[inline]
    pub fn get(&self, key: &K) -> Option<&V> {
        match self.delta.get(key) {
            Some(change) => change.as_ref(),
            None => self.base().get(key),
        }
    }

    /// The entries, in no order.
    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        let base = self.base().iter();
        let changed = self.delta.iter().filter_map(|(key, value)| Some((key, value.as_ref()?)));
        base.filter(|(key, _)| !self.delta.contains_key(*key)).chain(changed)
    }

    /// The value of `key`, to be changed.
    #[inline]
    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        if self.is_near_snapshot() {
            self.get_mut_near_snapshot(key)
        } else {
            self.entries.get_mut(key)
        }
    }

    #[inline(never)]
    fn get_mut_near_snapshot(&mut self, key: &K) -> Option<&mut V> {
        self.merge_delta();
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
    pub fn insert(&mut self, key: K, value: V) -> &mut V {
        if self.is_near_snapshot() {
            self.merge_delta();
            if self.shared.is_some() {
                return self.delta.entry(key).or_default().insert(value);
            }
            self.delta.remove(&key);
        }
        self.entries.insert(key, value)
    }

    /// Takes the value of `key` out.
    pub fn remove(&mut self, key: &K) -> Option<V> {
        if self.is_near_snapshot() {
            self.merge_delta();
        }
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

impl<K: Key, V: Data> State for KeyedMap<K, V> {
    fn snapshot(&mut self, name: &str, snapshot: &mut Snapshot<'_>) -> Result<()> {
        snapshot.keyed::<(K, V), _>(name, || {
            let entries = self.freeze();
            move |writer| entries.iter().try_for_each(|(key, value)| writer.put(key, value))
        });
        Ok(())
    }

    fn bytes(&self) -> usize {
        let (base, delta) = (self.base(), &self.delta);
        let tables = base.allocation_size() + delta.allocation_size();
        let keys = heap_bytes(base.iter().map(|(key, _)| key)) + heap_bytes(delta.keys());
        let values = heap_bytes(base.iter().map(|(_, value)| value));
        tables + keys + values + heap_bytes(delta.values())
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

    type Map = std::collections::HashMap<u8, u16>;

    #[test]
    fn writes_alone_merge_the_delta_in_bounded_steps_once_the_snapshot_is_written() {
        let mut map = KeyedMap::default();
        let snapshot = map.freeze();
        (0..10 * MERGE_STEP).for_each(|key| _ = map.insert(key, 0));
        drop(snapshot);
        map.get_mut(&usize::MAX);
        assert_eq!(map.delta.len(), 9 * MERGE_STEP);
        (0..9 * WRITES_PER_STEP).for_each(|_| _ = map.get_mut(&usize::MAX));
        assert!(!map.is_near_snapshot());
        assert_eq!(map.entries.count(), 10 * MERGE_STEP);
    }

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
                        map.locate(Cow::Borrowed, &[key, key ^ 1], &mut places);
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
                            map.writes_until_step = 3;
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
