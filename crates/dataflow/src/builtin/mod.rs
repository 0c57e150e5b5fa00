//! The sources and sinks that need nothing outside the process.

mod items;
mod print;
mod sequence;

pub(crate) use items::Items;
pub(crate) use print::Print;
pub use sequence::Sequence;

/// How many records one read gives at most.
const READ_LIMIT: usize = 1024;
