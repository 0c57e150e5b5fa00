//! The source behind [`Environment::iter`](crate::Environment::iter).

use std::iter::Skip;
use std::time::{Duration, Instant};

use super::READ_LIMIT;
use crate::runtime::size_of_record;
use crate::{Context, Data, Discovery, Progress, Result, Source, SplitReader};

/// A slow iterator's items, and barriers, wait no longer than this for a read to fill.
const READ_TIME: Duration = Duration::from_millis(5);
const READ_BYTES: usize = 64 * 1024;

#[derive(Clone)]
pub(crate) struct Items<I>(pub(crate) I);

impl<I: IntoIterator<Item: Data> + Clone + Send + Sync + 'static> Source for Items<I> {
    type Record = I::Item;
    /// How many items were emitted.
    type Split = usize;
    type Discovered = ();
    type Reader = ItemReader<I::IntoIter>;

    fn name(&self) -> &str {
        "iter"
    }

    /// The standard library's endless iterators say so through their size hint.
    fn is_bounded(&self) -> bool {
        self.0.clone().into_iter().size_hint() != (usize::MAX, None)
    }

    fn discover(&mut self, _: &Context, _: u32, _: &mut ()) -> Result<Discovery<usize>> {
        Ok(Discovery::last(vec![0]))
    }

    fn open(&mut self, _: &Context, emitted: usize) -> Result<Self::Reader> {
        Ok(ItemReader { items: self.0.clone().into_iter().skip(emitted), emitted })
    }
}

pub(crate) struct ItemReader<I> {
    items: Skip<I>,
    emitted: usize,
}

impl<I: Iterator<Item: Data> + 'static> SplitReader for ItemReader<I> {
    type Record = I::Item;
    type Split = usize;

    fn read(&mut self, records: &mut Vec<I::Item>) -> Result<Progress> {
        let (began, mut bytes) = (Instant::now(), 0);
        for item in &mut self.items {
            bytes += size_of_record(&item);
            records.push(item);
            self.emitted += 1;
            if records.len() >= READ_LIMIT || bytes >= READ_BYTES || began.elapsed() >= READ_TIME {
                return Ok(Progress::More);
            }
        }
        Ok(Progress::End)
    }

    fn remainder(&self) -> usize {
        self.emitted
    }
}
