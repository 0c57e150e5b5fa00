//! Estimates how much memory state takes, from a few of its entries.

use std::collections::BTreeMap;
use std::mem;

use bincode::enc::write::SizeWriter;
use parking_lot::Mutex;
use yarnflow_core::OperatorId;

use crate::Data;

/// How many entries stand for all.
const SAMPLE: usize = 64;

/// About how many bytes `record` takes, with what it owns on the heap.
#[inline]
pub fn size_of_record<T: Data>(record: &T) -> usize {
    let mut heap = SizeWriter::default();
    if mem::needs_drop::<T>()
        && let Err(error) = bincode::serde::encode_into_writer(
            record,
            &mut heap,
            bincode::config::standard().with_fixed_int_encoding(),
        )
    {
        // A record that cannot be encoded is reported when its batch is.
        drop(error);
    }
    size_of::<T>() + heap.bytes_written
}

/// About how many bytes `items` own on the heap.
pub fn heap_bytes<'a, T: Data>(items: impl ExactSizeIterator<Item = &'a T>) -> usize {
    let count = items.len();
    let sampled: usize = items.take(SAMPLE).map(|item| size_of_record(item) - size_of::<T>()).sum();
    sampled.saturating_mul(count) / count.clamp(1, SAMPLE)
}

/// The service to which operators report the estimated size of their state, a few times a second.
#[derive(Debug, Default)]
pub struct StateSizes(Mutex<BTreeMap<(OperatorId, u32), usize>>);

impl StateSizes {
    /// Replaces the estimate for one task of an operator.
    pub fn set(&self, operator: OperatorId, subtask: u32, bytes: usize) {
        self.0.lock().insert((operator, subtask), bytes);
    }

    /// The operator whose tasks together have the most state, and how many bytes that is.
    pub fn largest(&self) -> Option<(OperatorId, usize)> {
        let mut totals = BTreeMap::<_, usize>::new();
        for (&(operator, _), &bytes) in self.0.lock().iter() {
            *totals.entry(operator).or_default() += bytes;
        }
        totals.into_iter().filter(|&(_, bytes)| bytes > 0).max_by_key(|&(_, bytes)| bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{KeyedMap, State};

    #[test]
    fn a_map_is_estimated_with_what_its_values_own_also_while_a_snapshot_has_it() {
        let mut map = KeyedMap::default();
        for key in 0..10_000_u64 {
            map.insert(key, "x".repeat(1000));
        }
        let bytes = map.bytes();
        assert!((10_000_000..11_000_000).contains(&bytes), "{bytes}");
        let _snapshot = map.freeze();
        assert_eq!(map.bytes(), bytes);
    }

    #[test]
    fn the_tasks_of_an_operator_add_up_and_each_counts_with_its_newest_estimate() {
        let (sizes, [wide, narrow]) = (StateSizes::default(), [1, 2].map(OperatorId::from_bits));
        sizes.set(wide, 0, 0);
        assert_eq!(sizes.largest(), None);
        [(narrow, 0, 9), (narrow, 0, 5), (wide, 0, 3), (wide, 1, 3)]
            .into_iter()
            .for_each(|(operator, subtask, bytes)| sizes.set(operator, subtask, bytes));
        assert_eq!(sizes.largest(), Some((wide, 6)));
    }
}
