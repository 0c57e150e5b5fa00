//! Keys: how they are taken from records, and which key group they belong to.

mod encoding;

use std::any::Any;
use std::borrow::Cow;

use xxhash_rust::xxh3::xxh3_64;

use crate::sealed::Sealed;
use crate::{Key, Result, Text};
pub(crate) use encoding::Encoder;

/// Takes the key from a record. [`Stream::key_by`](crate::Stream::key_by) makes one of a closure.
pub trait KeySelector<T>: Sealed + Clone + Send + Sync + 'static {
    /// The key.
    type Key: Key;

    #[doc(hidden)]
    fn key<'a>(&self, record: &'a T) -> Cow<'a, Self::Key>;
}

/// Selects a part of the record.
#[derive(Clone)]
pub(crate) struct Borrowing<F>(pub(crate) F);

impl<F> Sealed for Borrowing<F> {}

impl<T, K: Key, F: Fn(&T) -> &K + Clone + Send + Sync + 'static> KeySelector<T> for Borrowing<F> {
    type Key = K;

    #[inline]
    fn key<'a>(&self, record: &'a T) -> Cow<'a, K> {
        Cow::Borrowed((self.0)(record))
    }
}

/// Computes a key from the record.
#[derive(Clone)]
pub(crate) struct Computing<F>(pub(crate) F);

impl<F> Sealed for Computing<F> {}

impl<T, K: Key, F: Fn(&T) -> K + Clone + Send + Sync + 'static> KeySelector<T> for Computing<F> {
    type Key = K;

    #[inline]
    fn key<'a>(&self, record: &'a T) -> Cow<'a, K> {
        Cow::Owned((self.0)(record))
    }
}

/// Assigns keys to key groups. Stored state depends on the answer, so it can never change:
/// `docs/stored-formats.md` specifies it.
pub(crate) struct KeyGrouper {
    groups: u32,
    encoder: Encoder,
}

impl KeyGrouper {
    pub(crate) fn new(groups: u32) -> Self {
        Self { groups, encoder: Encoder::default() }
    }

    #[inline]
    pub(crate) fn group<K: Key>(&mut self, key: &K) -> Result<u32> {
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
