//! A bounded memory of what has ended.

use std::collections::{BTreeSet, VecDeque};

/// Enough for every slot of the widest job to end at once.
const CAPACITY: usize = crate::graph::MAX_PARALLELISM as usize;

/// The leases or workers that ended most recently, which a late message must not bring back.
///
/// The oldest are forgotten, so that a job can run for years. A message that is later still is
/// taken for news, and the next heartbeat corrects that.
#[derive(Debug)]
pub struct Tombstones<K> {
    keys: BTreeSet<K>,
    oldest_first: VecDeque<K>,
}

impl<K> Default for Tombstones<K> {
    fn default() -> Self {
        Self { keys: BTreeSet::new(), oldest_first: VecDeque::new() }
    }
}

impl<K: Ord + Clone> Tombstones<K> {
    /// Notes that `key` has ended.
    pub fn insert(&mut self, key: K) {
        if !self.keys.insert(key.clone()) {
            return;
        }
        if self.oldest_first.len() == CAPACITY
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.keys.remove(&oldest);
        }
        self.oldest_first.push_back(key);
    }

    /// Whether `key` is known to have ended.
    pub fn contains(&self, key: &K) -> bool {
        self.keys.contains(key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_newest_are_remembered_and_a_repeat_displaces_none() {
        let mut ended = Tombstones::default();
        (0..CAPACITY + 2).chain([CAPACITY]).for_each(|key| ended.insert(key));
        assert!((0..CAPACITY + 2).filter(|key| !ended.contains(key)).eq([0, 1]));
    }
}
