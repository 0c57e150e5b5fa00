//! Which key group a key belongs to, and which task owns that group.

use std::any::Any;
use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;
use yarnflow_core::checkpoint::key_groups_of;

use crate::{Key, KeyEncoder, Result, Text};

/// One of the parallel instances of an operator.
#[derive(Debug, Clone, Copy)]
pub struct Subtask {
    /// Its position among them, from 0.
    pub index: u32,
    /// How many there are.
    pub parallelism: u32,
    /// How many key groups they share.
    pub key_groups: u32,
}

impl Subtask {
    pub(crate) fn owned_groups(self) -> Range<u32> {
        key_groups_of(self.index, self.parallelism, self.key_groups)
    }
}

/// Assigns keys to key groups. Stored state depends on the answer, so it can never change:
/// `docs/stored-formats.md` specifies it.
pub struct KeyGrouper {
    groups: u32,
    encoder: KeyEncoder,
}

impl KeyGrouper {
    /// A grouper for so many key groups.
    pub fn new(groups: u32) -> Self {
        Self { groups, encoder: KeyEncoder::default() }
    }

    /// The group of `key`.
    #[inline]
    pub fn group<K: Key>(&mut self, key: &K) -> Result<u32> {
        // The commonest keys skip the buffer. The compiler keeps only the branch for `K`.
        let any: &dyn Any = key;
        let hash = if let Some(block) = any.downcast_ref().and_then(Text::as_key_block) {
            xxh3_64(&block)
        } else if let Some(number) = any.downcast_ref::<u64>() {
            xxh3_64(&number.to_le_bytes())
        } else {
            xxh3_64(self.encoder.encode(key)?)
        };
        Ok((((hash >> 32) * u64::from(self.groups)) >> 32) as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn group<K: Key>(key: K) -> u32 {
        KeyGrouper::new(32_768).group(&key).unwrap()
    }

    #[test]
    fn text_and_string_keys_fall_into_one_group() {
        for len in 0..40 {
            let key = &"the quick brown fox jumps over a lazy dog"[..len];
            assert_eq!(group(Text::from(key)), group(key.to_owned()), "{key}");
        }
    }

    #[test]
    fn widening_an_integer_key_keeps_its_group() {
        assert_eq!([group(42u8), group(42u32), group(42i64)], [group(42u64); 3]);
        assert_eq!(group(-1i16), group(-1i64));
    }

    #[test]
    fn key_groups_never_change() {
        let groups = [group(42u64), group("hello".to_owned()), group((Some(7u8), true, ()))];
        assert_eq!(groups, [27_347, 16_819, 30_787]);
    }
}
