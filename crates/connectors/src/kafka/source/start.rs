//! Keeps a source's first splits until a checkpoint does.
//!
//! They are put on record in the job's directory before any reader gets them. So an attempt that
//! finds no checkpoint starts where the first one did, also under another master.

use yarnflow_dataflow::runtime::{from_stored, to_stored};
use yarnflow_dataflow::{Context, Result};
use yarnflow_storage::JobDirectory;

use super::PartitionSplit;
use crate::location::storage;

/// The splits that are on record for `source`, or else those of `look_up`, which then are.
pub(super) fn fix_once(
    context: &Context,
    source: u64,
    look_up: impl FnOnce() -> Result<Vec<PartitionSplit>>,
) -> Result<Vec<PartitionSplit>> {
    if context.is_loading_table() {
        return look_up();
    }
    // A test's job has no directory, and no second attempt.
    let Some(Some(directory)) = context.service::<Option<JobDirectory>>() else { return look_up() };
    let storage = storage(context)?;
    if let Some(start) = storage.block_on(directory.start_of(source))? {
        return from_stored(&start);
    }
    let splits = look_up()?;
    storage.block_on(directory.publish_start(source, to_stored(&splits)?))?;
    Ok(splits)
}
