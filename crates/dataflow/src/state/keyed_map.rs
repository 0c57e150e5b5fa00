//! A map of keyed state whose snapshot takes constant time.

use std::borrow::Cow;
use std::mem;
use std::sync::Arc;

use super::{Restore, Snapshot, heap_bytes};
use crate::{Data, Key, KeySelector, Result};

type Map<K, V> = hashbrown::HashMap<K, V, foldhash::fast::RandomState>;

/// How many changes one call of [`KeyedMap::thaw_some`] moves back.
const THAW_STEP: usize = 1024;
/// A smaller table stays in the cache by itself.
const CACHED_BYTES: usize = 256 * 1024;

/// A value per key.
///
/// A snapshot lends the whole table to the thread that writes it. Meanwhile, changed entries are
/// copied into a second table; afterwards they move back a few at a time. So neither end of a
/// checkpoint pauses the task for a time that grows with the state.
pub(crate) struct KeyedMap<K, V> {
    /// The entries, unless they are lent.
    entries: Map<K, V>,
    lent: Option<Arc<Map<K, V>>>,
    /// What has changed since they were lent, and has not moved back. `None` is a removal.
    changes: Map<K, Option<V>>,
}

impl<K, V> Default for KeyedMap<K, V> {
    fn default() -> Self {
        Self { entries: Map::default(), lent: None, changes: Map::default() }
    }
}

impl<K, V> From<Map<K, V>> for KeyedMap<K, V> {
    fn from(entries: Map<K, V>) -> Self {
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
        snapshot.keyed(name, || {
            let entries = self.freeze();
            move |writer| entries.iter().try_for_each(|(key, value)| writer.put(key, value))
        });
    }

    /// The entries as they are now. The map goes on without changing them.
    pub(crate) fn freeze(&mut self) -> Arc<Map<K, V>> {
        let entries = Arc::new(self.take());
        self.lent.insert(entries).clone()
    }

    /// About how much memory it takes.
    pub(crate) fn bytes(&self) -> usize {
        bytes_of(self.lent.as_deref().unwrap_or(&self.entries)) + bytes_of(&self.changes)
    }

    /// Takes all entries out.
    pub(crate) fn take(&mut self) -> Map<K, V> {
        if let Some(lent) = self.lent.take() {
            // Only a snapshot that is still being written forces a copy.
            self.entries = Arc::unwrap_or_clone(lent);
        }
        self.apply_changes(usize::MAX);
        mem::take(&mut self.entries)
    }

    /// Does a bounded share of the work that follows a snapshot. Call it once per batch.
    pub(crate) fn thaw_some(&mut self) {
        if let Some(entries) = self.lent.as_mut().and_then(Arc::get_mut) {
            self.entries = mem::take(entries);
            self.lent = None;
        }
        if self.lent.is_none() {
            self.apply_changes(THAW_STEP);
        }
    }

    fn apply_changes(&mut self, most: usize) {
        if self.changes.is_empty() {
            return;
        }
        for (key, change) in self.changes.extract_if(|_, _| true).take(most) {
            apply(&mut self.entries, key, change);
        }
        if self.changes.is_empty() {
            self.changes = Map::default();
        }
    }

    /// Starts to load the entries of these records' keys into the processor's cache.
    ///
    /// A lookup in a large table spends most of its time waiting for memory. Asking for a batch's
    /// entries in advance lets those waits overlap.
    #[inline]
    pub(crate) fn prefetch<T>(&self, selector: &impl KeySelector<T, Key = K>, records: &[T]) {
        let entries = self.lent.as_deref().unwrap_or(&self.entries);
        if entries.capacity() * size_of::<(K, V)>() < CACHED_BYTES {
            return;
        }
        for record in records {
            let key = selector.key(record);
            if mem::needs_drop::<K>() && matches!(key, Cow::Owned(_)) {
                // Making the key twice would cost more than the wait.
                return;
            }
            if let Some((key, value)) = entries.get_key_value(&SameHash(&*key)) {
                prefetch(key);
                prefetch(value);
            }
        }
    }

    #[inline]
    pub(crate) fn get(&self, key: &K) -> Option<&V> {
        match self.changes.get(key) {
            Some(change) => change.as_ref(),
            None => self.lent.as_deref().unwrap_or(&self.entries).get(key),
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        let settled = self.lent.as_deref().unwrap_or(&self.entries).iter();
        let changed = self.changes.iter().filter_map(|(key, value)| Some((key, value.as_ref()?)));
        settled.filter(|(key, _)| !self.changes.contains_key(*key)).chain(changed)
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        if self.lent.is_none() && self.changes.is_empty() {
            self.entries.get_mut(key)
        } else {
            self.get_mut_near_snapshot(key)
        }
    }

    #[inline(never)]
    fn get_mut_near_snapshot(&mut self, key: &K) -> Option<&mut V> {
        let Some(lent) = &self.lent else {
            if let Some((key, change)) = self.changes.remove_entry(key) {
                apply(&mut self.entries, key, change);
            }
            return self.entries.get_mut(key);
        };
        if !self.changes.contains_key(key) {
            self.changes.insert(key.clone(), Some(lent.get(key)?.clone()));
        }
        self.changes.get_mut(key)?.as_mut()
    }

    /// Sets the value of `key`, and returns it.
    #[inline]
    pub(crate) fn insert(&mut self, key: K, value: V) -> &mut V {
        if self.lent.is_some() {
            return self.changes.entry(key).or_default().insert(value);
        }
        if !self.changes.is_empty() {
            self.changes.remove(&key);
        }
        self.entries.entry(key).insert(value).into_mut()
    }

    pub(crate) fn remove(&mut self, key: &K) -> Option<V> {
        match &self.lent {
            Some(lent) if lent.contains_key(key) => {
                self.changes.insert(key.clone(), None).unwrap_or_else(|| lent.get(key).cloned())
            }
            _ => {
                let settled = self.entries.remove(key);
                self.changes.remove(key).unwrap_or(settled)
            }
        }
    }
}

/// Finds the entry that probably has a key, without reading it.
#[derive(Hash)]
struct SameHash<'a, K>(&'a K);

impl<K> hashbrown::Equivalent<K> for SameHash<'_, K> {
    #[inline]
    fn equivalent(&self, _: &K) -> bool {
        true
    }
}

/// Asks for both ends of `value`, which may lie in different cache lines.
#[inline]
#[cfg(target_arch = "x86_64")]
#[expect(
    unsafe_code,
    reason = "stable Rust has no safe prefetch, and lookups mostly wait for memory"
)]
fn prefetch<T>(value: &T) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    let first = std::ptr::from_ref(value).cast::<i8>();
    for byte in [first, first.wrapping_add(size_of::<T>().saturating_sub(1))] {
        // SAFETY: the instruction is only a hint, and every x86_64 processor has it.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(byte) }
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn prefetch<T>(_: &T) {}

fn bytes_of<K: Key, V: Data>(map: &Map<K, V>) -> usize {
    map.allocation_size() + heap_bytes(map.keys()) + heap_bytes(map.values())
}

fn apply<K: Key, V>(entries: &mut Map<K, V>, key: K, change: Option<V>) {
    match change {
        Some(value) => entries.insert(key, value),
        None => entries.remove(&key),
    };
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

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
                prop_assert_eq!(&map.iter().map(|(k, v)| (*k, *v)).collect::<Map<_, _>>(), &model);
                match step {
                    0 => {
                        map.insert(key, value);
                        model.insert(key, value);
                    }
                    1 => prop_assert_eq!(map.remove(&key), model.remove(&key)),
                    2 => prop_assert_eq!(
                        map.get_mut(&key).map(|old| mem::replace(old, value)),
                        model.get_mut(&key).map(|old| mem::replace(old, value))
                    ),
                    3 => snapshots.push((map.freeze(), model.clone())),
                    4 => map.thaw_some(),
                    // The state in the middle of thawing a table with many changes.
                    5 if snapshots.is_empty() => {
                        if let Some(lent) = map.lent.take() {
                            map.entries = Arc::unwrap_or_clone(lent);
                        }
                    }
                    _ => {
                        for (frozen, expected) in snapshots.drain(..) {
                            prop_assert_eq!(&*frozen, &expected);
                        }
                    }
                }
            }
            prop_assert_eq!(map.take(), model);
        }
    }
}
