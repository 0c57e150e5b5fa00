//! Chooses the files that a source reads.

mod filter;
#[cfg(test)]
mod tests;

pub(crate) use yarnflow_storage::listing::{Expect, input_files};

pub(crate) use self::filter::PartitionFilter;
