//! The source behind [`Environment::iter`](crate::Environment::iter).

use std::fmt;
use std::time::{Duration, Instant};

use serde::{Deserialize, Deserializer, Serialize};
use xxhash_rust::xxh3::xxh3_64;
use yarnflow_core::{Failure, FailureKind};
use yarnflow_state::KeyEncoder;

use super::READ_LIMIT;
use crate::{Context, Data, Discovery, Progress, Result, Source, SplitReader};

/// A slow iterator's items, and barriers, wait no longer than this for a read to fill.
const READ_TIME: Duration = Duration::from_millis(5);
const READ_BYTES: usize = 64 * 1024;

#[derive(Clone)]
pub(crate) struct Items<I>(pub(crate) I);

/// How many items were emitted, and the sum of their digests. That is `None` in a position that
/// was stored as a bare number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub(crate) struct Emitted(usize, Option<u64>);

impl<'de> Deserialize<'de> for Emitted {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Stored {
            Count(usize),
            Both(usize, Option<u64>),
        }
        if !deserializer.is_human_readable() {
            return Deserialize::deserialize(deserializer).map(|(count, sum)| Self(count, sum));
        }
        Ok(match Stored::deserialize(deserializer)? {
            Stored::Count(count) => Self(count, None),
            Stored::Both(count, sum) => Self(count, sum),
        })
    }
}

impl fmt::Display for Emitted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the items after the first {}", self.0)
    }
}

impl<I: IntoIterator<Item: Data> + Clone + Send + Sync + 'static> Source for Items<I> {
    type Record = I::Item;
    type Split = Emitted;
    type Discovered = ();
    type Reader = ItemReader<I::IntoIter>;

    fn name(&self) -> &str {
        "iter"
    }

    /// The standard library's endless iterators say so through their size hint.
    fn is_bounded(&self) -> bool {
        self.0.clone().into_iter().size_hint() != (usize::MAX, None)
    }

    fn discover(&mut self, _: &Context, _: u32, _: &mut ()) -> Result<Discovery<Emitted>> {
        Ok(Discovery::last(vec![Emitted(0, Some(0))]))
    }

    fn open(&mut self, context: &Context, Emitted(count, sum): Emitted) -> Result<Self::Reader> {
        let items = self.0.clone().into_iter();
        let mut reader = ItemReader { items, encoder: KeyEncoder::default(), count: 0, sum: 0 };
        while reader.count < count && reader.next_item()?.is_some() {
            context.check_canceled()?;
        }
        if sum.is_some() && reader.remainder() != Emitted(count, sum) {
            let message = format!(
                "its first {count} items are not those that it emitted before the checkpoint, so \
                 some would be lost and others repeated. Give `iter` the same items in the same \
                 order every time: sort those of a `HashSet` or `HashMap`, and make random values \
                 in a `map` after it"
            );
            return Err(Failure::new(FailureKind::Unrecoverable, message).into());
        }
        Ok(reader)
    }
}

pub(crate) struct ItemReader<I> {
    items: I,
    encoder: KeyEncoder,
    count: usize,
    sum: u64,
}

impl<I: Iterator<Item: Data>> ItemReader<I> {
    /// Takes an item, and gives it with the length of its encoding.
    fn next_item(&mut self) -> Result<Option<(I::Item, usize)>> {
        let Some(item) = self.items.next() else { return Ok(None) };
        let bytes = self.encoder.encode(&item)?;
        // The order of its words is left out, since a hash table within it has another each time.
        let words = bytes.chunks(8).map(xxh3_64).fold(0, u64::wrapping_add);
        self.sum = self.sum.wrapping_add(xxh3_64(&words.to_le_bytes()));
        self.count += 1;
        Ok(Some((item, bytes.len())))
    }
}

impl<I: Iterator<Item: Data> + 'static> SplitReader for ItemReader<I> {
    type Record = I::Item;
    type Split = Emitted;

    fn read(&mut self, records: &mut Vec<I::Item>) -> Result<Progress> {
        self.read_up_to(records, usize::MAX)
    }

    fn read_up_to(&mut self, records: &mut Vec<I::Item>, limit: usize) -> Result<Progress> {
        let (began, mut bytes, limit) = (Instant::now(), 0, limit.min(READ_LIMIT));
        while let Some((item, size)) = self.next_item()? {
            bytes += size;
            records.push(item);
            if records.len() >= limit || bytes >= READ_BYTES || began.elapsed() >= READ_TIME {
                return Ok(Progress::More);
            }
        }
        Ok(Progress::End)
    }

    fn remainder(&self) -> Emitted {
        Emitted(self.count, Some(self.sum))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::channel::round_trip;
    use crate::runtime::{from_stored, to_stored};

    fn rest<T: Data>(items: Vec<T>, position: Emitted) -> Result<Vec<T>> {
        let context = Context::detached(0, 1, "test", true, Vec::new());
        Ok(Items(items).open(&context, position)?.items.collect())
    }

    /// The position after all of `items`, as a restored task gets it.
    fn after<T: Data>(items: Vec<T>) -> Result<Emitted> {
        let context = Context::detached(0, 1, "test", false, Vec::new());
        let mut reader = Items(items).open(&context, Emitted(0, Some(0)))?;
        while reader.read(&mut Vec::new())? != Progress::End {}
        Ok(round_trip(&[from_stored(&to_stored(&reader.remainder())?)?])?[0])
    }

    #[test]
    fn a_resume_needs_the_emitted_items_first_in_any_order() -> Result<()> {
        let position = after(vec![1, 2])?;
        assert_eq!(rest(vec![2, 1, 3], position)?, [3]);
        for changed in [vec![1, 3, 2], vec![1]] {
            let message = rest(changed, position).unwrap_err().to_string();
            assert!(message.contains("its first 2 items are not those"), "{message}");
        }
        Ok(())
    }

    #[test]
    fn an_item_may_hold_a_hash_table() -> Result<()> {
        let table = || HashSet::<u32>::from_iter(0..100);
        assert_eq!(rest(vec![table(), table()], after(vec![table()])?)?, [table()]);
        Ok(())
    }

    #[test]
    fn a_position_that_is_only_a_number_restores() -> Result<()> {
        assert_eq!(rest(vec!['a', 'b', 'c'], from_stored(&to_stored(&2usize)?)?)?, ['c']);
        Ok(())
    }
}
