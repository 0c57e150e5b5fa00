//! A hash table that can say where a key probably is, before anything has been read from there.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::fast::RandomState;

/// Where a key probably is. It may be wrong or stale, so the key that is there must be compared.
#[derive(Debug, Clone, Copy)]
pub struct Place(u32);

impl Place {
    pub(crate) const UNKNOWN: Self = Self(u32::MAX);
}

/// A map from keys to values, in no order.
#[derive(Clone)]
pub struct HashTable<K, V> {
    buckets: hashbrown::HashTable<(K, V)>,
    seed: RandomState,
}

impl<K, V> Default for HashTable<K, V> {
    fn default() -> Self {
        Self { buckets: hashbrown::HashTable::new(), seed: RandomState::default() }
    }
}

impl<K: Hash + Eq, V> HashTable<K, V> {
    /// How many entries it has.
    pub fn count(&self) -> usize {
        self.buckets.len()
    }

    pub(crate) fn allocation_size(&self) -> usize {
        self.buckets.allocation_size()
    }

    /// The entries.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&K, &V)> {
        self.buckets.iter().map(|(key, value)| (key, value))
    }

    /// Takes the entries out, and keeps the memory.
    pub fn drain(&mut self) -> impl Iterator<Item = (K, V)> {
        self.buckets.drain()
    }

    /// Frees the memory beyond what so many entries need.
    pub fn shrink_to(&mut self, entries: usize) {
        self.buckets.shrink_to(entries, |(key, _)| hash(&self.seed, key));
    }

    #[inline]
    pub(crate) fn get(&self, key: &K) -> Option<&V> {
        let entry = self.buckets.find(hash(&self.seed, key), |(stored, _)| stored == key);
        entry.map(|(_, value)| value)
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        let entry = self.buckets.find_mut(hash(&self.seed, key), |(stored, _)| stored == key);
        entry.map(|(_, value)| value)
    }

    /// Sets the value of `key`, and returns it.
    #[inline]
    pub(crate) fn insert(&mut self, key: K, value: V) -> &mut V {
        let rehash = |(key, _): &(K, V)| hash(&self.seed, key);
        let entry = self.buckets.entry(hash(&self.seed, &key), |(old, _)| *old == key, rehash);
        &mut entry.insert((key, value)).into_mut().1
    }

    pub(crate) fn remove(&mut self, key: &K) -> Option<V> {
        let entry = self.buckets.find_entry(hash(&self.seed, key), |(stored, _)| stored == key);
        let ((_, value), _) = entry.ok()?.remove();
        Some(value)
    }

    /// Finds the first entry with the hash of `key`, and starts to load it into the cache.
    #[inline(always)]
    pub(crate) fn locate(&self, key: &K) -> Place {
        let Some(index) = self.buckets.find_bucket_index(hash(&self.seed, key), |_| true) else {
            return Place::UNKNOWN;
        };
        self.buckets.get_bucket(index).inspect(|entry| prefetch(*entry));
        Place(index as u32)
    }

    /// Whether `key` is at `place`.
    #[inline(always)]
    pub(crate) fn is_at(&self, place: Place, key: &K) -> bool {
        self.buckets.get_bucket(place.0 as usize).is_some_and(|(stored, _)| stored == key)
    }

    #[inline(always)]
    pub(crate) fn value_at(&mut self, place: Place) -> Option<&mut V> {
        self.buckets.get_bucket_mut(place.0 as usize).map(|(_, value)| value)
    }
}

impl<K, V> IntoIterator for HashTable<K, V> {
    type Item = (K, V);
    type IntoIter = hashbrown::hash_table::IntoIter<(K, V)>;

    fn into_iter(self) -> Self::IntoIter {
        self.buckets.into_iter()
    }
}

#[inline(always)]
#[expect(clippy::manual_hash_one, reason = "`hash_one` is not inlined into the loops that use it")]
fn hash(seed: &RandomState, key: &impl Hash) -> u64 {
    let mut hasher = seed.build_hasher();
    key.hash(&mut hasher);
    hasher.finish()
}

/// Asks for both ends of `value`, which may lie in different cache lines.
#[inline(always)]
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
