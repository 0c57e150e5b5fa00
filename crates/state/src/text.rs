//! A string that makes a fast key.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::num::NonZeroU64;
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// An immutable string that is cheap to make, clone, hash and compare.
///
/// Up to 15 bytes are held in place, with no allocation; longer text is shared. It is stored and
/// routed exactly as a `String` is, so a job can change from one to the other and keep its state.
///
/// ```
/// # use yarnflow_state::Text;
/// let word = Text::from("yarn");
/// assert!(word.starts_with('y') && word == "yarn");
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Text(Repr);

/// Text that fits is always inline, so equal texts have equal representations.
#[derive(Clone, PartialEq, Eq)]
enum Repr {
    Inline(Inline),
    // A thin pointer, which keeps the whole at 16 bytes.
    Shared(Arc<String>),
}

/// In memory: the text, zeros, and the length plus one in the last byte.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
struct Inline {
    head: u64,
    tail: NonZeroU64,
}

impl Inline {
    const CAPACITY: usize = 15;

    /// Reads the two ends of `text` as overlapping integers, which is several times faster than
    /// a copy of variable length followed by a load.
    #[inline]
    fn new(text: &str) -> Option<Self> {
        let bytes = text.as_bytes();
        let len = bytes.len();
        let (head, rest) = if len > Self::CAPACITY {
            return None;
        } else if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
            let overlap = 8 * (16 - len) as u32;
            (u64::from_le_bytes(*first), u64::from_le_bytes(*last).unbounded_shr(overlap))
        } else if let (Some(first), Some(last)) = (bytes.first_chunk(), bytes.last_chunk()) {
            let [first, last] = [first, last].map(|end| u64::from(u32::from_le_bytes(*end)));
            (first | last << (8 * (len - 4)), 0)
        } else if len > 0 {
            let placed = |at: usize| u64::from(bytes[at]) << (8 * at);
            (placed(0) | placed(len / 2) | placed(len - 1), 0)
        } else {
            (0, 0)
        };
        let tail = rest | (len as u64 + 1) << 56;
        Some(Self { head: head.to_le(), tail: NonZeroU64::new(tail.to_le())? })
    }

    #[inline]
    #[expect(unsafe_code, reason = "a safe view needs a copy and a UTF-8 check on every use")]
    fn as_str(&self) -> &str {
        let len = (u64::from_le(self.tail.get()) >> 56) as usize - 1;
        // SAFETY: `Self` is 16 initialised bytes with no padding. `new` is its only constructor,
        // and puts the `len <= 15` bytes of a `str` at their start.
        unsafe {
            str::from_utf8_unchecked(std::slice::from_raw_parts((&raw const *self).cast(), len))
        }
    }
}

impl Text {
    /// The text.
    #[inline]
    pub fn as_str(&self) -> &str {
        match &self.0 {
            Repr::Inline(inline) => inline.as_str(),
            Repr::Shared(shared) => shared,
        }
    }

    /// The key encoding of inline text, which is how it lies in memory.
    #[inline]
    pub(crate) fn as_key_block(&self) -> Option<[u8; 16]> {
        let Repr::Inline(Inline { head, tail }) = self.0 else { return None };
        let mut block = [0; 16];
        block[..8].copy_from_slice(&head.to_ne_bytes());
        block[8..].copy_from_slice(&tail.get().to_ne_bytes());
        Some(block)
    }

    #[inline]
    fn new(text: impl AsRef<str> + Into<String>) -> Self {
        // It returns a pointer, not a `Text`, so that the common case can stay in registers.
        #[cold]
        fn share(text: impl Into<String>) -> Arc<String> {
            Arc::new(text.into())
        }
        Self(Inline::new(text.as_ref()).map_or_else(|| Repr::Shared(share(text)), Repr::Inline))
    }
}

impl From<&str> for Text {
    #[inline]
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

impl From<Text> for String {
    fn from(text: Text) -> Self {
        text.as_str().to_owned()
    }
}

impl Default for Text {
    fn default() -> Self {
        Self::from("")
    }
}

impl Deref for Text {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl AsRef<str> for Text {
    fn as_ref(&self) -> &str {
        self
    }
}

impl Hash for Text {
    #[inline(always)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match &self.0 {
            Repr::Inline(Inline { head, tail }) => {
                state.write_u128(u128::from(*head) << 64 | u128::from(tail.get()));
            }
            Repr::Shared(shared) => shared.hash(state),
        }
    }
}

impl Ord for Text {
    fn cmp(&self, other: &Self) -> Ordering {
        self.as_str().cmp(other)
    }
}

impl PartialOrd for Text {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq<&str> for Text {
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == *other
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl Serialize for Text {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl de::Visitor<'_> for Visitor {
            type Value = Text;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }

            #[inline]
            fn visit_str<E>(self, text: &str) -> Result<Text, E> {
                Ok(text.into())
            }
        }

        deserializer.deserialize_str(Visitor)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::codec::encode;

    #[test]
    fn a_text_takes_two_words() {
        assert_eq!(size_of::<Text>(), 16);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_text_behaves_as_its_string(a in "[ab\\x00é😀]{0,18}", b in "[ab\\x00]{0,18}") {
            let (text_a, text_b) = (Text::from(a.as_str()), Text::from(b.clone()));
            prop_assert_eq!((text_a.as_str(), text_b.as_str()), (a.as_str(), b.as_str()));
            prop_assert_eq!((text_a == text_b, text_a.cmp(&text_b)), (a == b, a.cmp(&b)));
            let (mut stored_text, mut stored_string) = (Vec::new(), Vec::new());
            encode(&mut stored_text, &text_a).unwrap();
            encode(&mut stored_string, &a).unwrap();
            prop_assert_eq!(stored_text, stored_string);
        }
    }
}
