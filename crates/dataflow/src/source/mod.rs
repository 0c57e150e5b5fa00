//! Sources: the traits, the two operators behind each, and those that need nothing outside the process.

mod enumerator;
mod items;
mod reader;
mod sequence;
mod traits;

use enumerator::Enumerator;
use items::Items;
use reader::Reader;
pub use sequence::Sequence;
pub use traits::{Discovery, Progress, Source, SplitReader};

use crate::plan::Step;
use crate::{Data, Environment, Stream};

/// How many records one read of a built-in source gives at most.
const READ_LIMIT: usize = 1024;

impl Environment {
    /// The records of `source`.
    pub fn source<S: Source>(&self, mut source: S) -> Stream<S::Record> {
        if let Err(error) = source.plan(self) {
            self.refuse(error);
        }
        let name = source.name().to_owned();
        let bounded = source.is_bounded();

        let finder = source.clone();
        let mut enumerator =
            Step::new(name.clone() + Step::ENUMERATOR_SUFFIX, move |context, restore| {
                Enumerator::open(finder.clone(), context, restore)
            });
        enumerator.stateful = true;
        enumerator.bounded = bounded;
        enumerator.parallelism = Some(1);
        let splits = Stream::<S::Split>::of(self, enumerator).rebalance();

        let mut reader =
            Step::new(name, move |context, restore| Reader::open(source.clone(), context, restore));
        reader.stateful = true;
        reader.is_reader = true;
        splits.then(reader)
    }

    /// The items of a collection or iterator, in order, from one task.
    ///
    /// A restored job skips the items that it had already emitted, so `items` must give the same
    /// ones first in every process. If it does not, as a `HashSet` would not, the restore fails.
    pub fn iter<I>(&self, items: I) -> Stream<I::Item>
    where
        I: IntoIterator<Item: Data> + Clone + Send + Sync + 'static,
    {
        self.source(Items(items)).parallelism(1)
    }
}
