//! Tells a committed file that a consumer has moved from a pending one that was deleted.
//!
//! Both have neither of their names. So a task numbers its batches, and once it has seen all files
//! of one, and before it shows any, it says so in the name of an empty file: `<task>-<first>-<last>`.
//! A commit that fails for a lasting cause may leave files pending for long, so it voids its receipt.

use std::ops::RangeInclusive;

use yarnflow_dataflow::Result;
use yarnflow_storage::{ErrorKind, Scan, StoragePath};

use super::directory::Directory;
use super::names::KEPT;

/// The receipt of a task's own batches.
#[derive(Default)]
pub(super) struct Receipt {
    numbered: u64,
    committed: u64,
    /// Whether a savepoint names a batch, which may then be restored at any time.
    is_kept: bool,
    file: Option<StoragePath>,
}

impl Receipt {
    pub(super) fn next_number(&mut self) -> u64 {
        self.numbered += 1;
        self.numbered
    }

    /// A checkpoint that outlasts the job stores every batch that is not yet committed.
    pub(super) fn keep_if_pending(&mut self) {
        self.is_kept |= self.committed < self.numbered;
    }

    /// Extends the receipt of `task` to the batch `number`.
    pub(super) fn advance(
        &mut self,
        directory: &Directory,
        task: &StoragePath,
        number: u64,
    ) -> Result<()> {
        if number <= self.committed {
            return Ok(());
        }
        let next = name(task, 1..=number, self.is_kept);
        if !self.file.as_ref().map_or(Ok(false), |file| directory.rename(file, &next))? {
            directory.create_empty(&next)?;
        }
        (self.committed, self.file) = (number, Some(next));
        Ok(())
    }

    /// The job has ended, and its last checkpoint is committed.
    pub(super) fn retire(&mut self, directory: &Directory) -> Result<()> {
        self.file.take().filter(|_| !self.is_kept).map_or(Ok(()), |file| directory.delete(&file))
    }
}

pub(super) fn name(task: &StoragePath, batches: RangeInclusive<u64>, is_kept: bool) -> StoragePath {
    let (first, last, end) = (batches.start(), batches.end(), if is_kept { KEPT } else { "" });
    directory_of(task).join(&format!("{}-{first}-{last}{end}", task.name()))
}

/// The file that voids the receipt of a batch, while its commit has failed.
pub(super) fn failure(task: &StoragePath, number: Option<u64>) -> StoragePath {
    directory_of(task).join(&format!("{}-{}.failed", task.name(), number.unwrap_or(0)))
}

/// Whether any attempt has begun to commit the batch `number` of `task`.
pub(super) fn exists(directory: &Directory, task: &StoragePath, number: u64) -> Result<bool> {
    let prefix = &format!("{}-", task.name());
    let scan = Scan { prefix, ..Scan::default() };
    let receipts = match directory.storage.scan_blocking(&directory_of(task), scan) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
        receipts => receipts?,
    };
    let batches = |name: &str| {
        let (first, last) = name.strip_prefix(prefix)?.trim_end_matches(KEPT).split_once('-')?;
        Some(first.parse::<u64>().ok()?..=last.parse().ok()?)
    };
    for receipt in receipts {
        if batches(receipt?.path.name()).is_some_and(|batches| batches.contains(&number)) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn directory_of(task: &StoragePath) -> StoragePath {
    task.parent().unwrap_or_else(|| task.root())
}
