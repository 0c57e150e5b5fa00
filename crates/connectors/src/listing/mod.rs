//! Which files a path stands for.

mod filter;
mod glob;
mod tables;
#[cfg(test)]
mod tests;

use yarnflow_storage::{ErrorKind, Status, Storage, StoragePath};

pub(crate) use self::filter::PartitionFilter;
use self::glob::Glob;
use crate::error::FileError;

/// Far more than real trees have, and fewer than the links that the kernel follows in one path.
const MAX_DEPTH: usize = 32;
/// How `hdfs dfs -put` and Flume end the name of a file that they are still writing.
const UNFINISHED: [&str; 2] = ["._COPYING_", ".tmp"];

/// Whether a glob may match nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Expect {
    Matches,
    /// Files are yet to come. The directory in which the glob's wildcards start must still exist.
    MatchesLater,
}

/// The files at or under `path`, or under its matches if it does not exist, in path order.
pub(crate) fn input_files(
    storage: &Storage,
    path: &StoragePath,
    expect: Expect,
    filter: &PartitionFilter,
) -> Result<Vec<Status>, FileError> {
    let roots = match storage.block_on(storage.try_status(path))? {
        Some(literal) => {
            if literal.is_dir {
                tables::check_ancestors(storage, path)?;
            }
            vec![literal]
        }
        None => {
            let glob = Glob::new(storage, path)?;
            tables::check_ancestors(storage, glob.base())?;
            let matches = glob.matches(storage)?;
            if matches.is_empty() && (expect == Expect::Matches || !glob.starts_with_wildcard()) {
                return Err(FileError::NoMatch(path.clone()));
            }
            matches
        }
    };
    let is_unfinished = |file: &StoragePath| {
        UNFINISHED.iter().any(|end| file.name().ends_with(end) && !path.name().ends_with(end))
    };
    let mut files = Vec::new();
    for entry in roots.into_iter().flat_map(|root| Walk::filtered(storage, root, filter.clone())) {
        let entry = entry?;
        if !entry.is_dir && !is_unfinished(&entry.path) && filter.keeps(&entry.path)? {
            files.push(entry);
        }
    }
    files.sort_by(|a, b| a.path.cmp(&b.path));
    files.dedup_by(|a, b| a.path == b.path);
    match files.iter().find(|file| !file.is_file) {
        Some(special) => Err(FileError::NotAFile(special.path.clone())),
        None => Ok(files),
    }
}

/// Yields a file or a directory, and everything visible under it.
pub(crate) struct Walk<'a> {
    storage: &'a Storage,
    filter: PartitionFilter,
    /// With their depths.
    pending: Vec<(Status, usize)>,
}

impl<'a> Walk<'a> {
    pub(crate) fn new(storage: &'a Storage, root: Status) -> Self {
        Self::filtered(storage, root, PartitionFilter::default())
    }

    fn filtered(storage: &'a Storage, root: Status, filter: PartitionFilter) -> Self {
        Self { storage, filter, pending: vec![(root, 0)] }
    }

    fn enter(&mut self, directory: &StoragePath, depth: usize) -> Result<(), FileError> {
        if !self.filter.enters(directory) {
            return Ok(());
        }
        if depth == MAX_DEPTH {
            return Err(FileError::TooDeep(directory.clone()));
        }
        let entries = visible_entries(self.storage, directory)?;
        self.pending.extend(entries.into_iter().rev().map(|entry| (entry, depth + 1)));
        Ok(())
    }
}

impl Iterator for Walk<'_> {
    type Item = Result<Status, FileError>;

    fn next(&mut self) -> Option<Self::Item> {
        let (entry, depth) = self.pending.pop()?;
        Some(if entry.is_dir { self.enter(&entry.path, depth).map(|()| entry) } else { Ok(entry) })
    }
}

fn visible_entries(storage: &Storage, directory: &StoragePath) -> Result<Vec<Status>, FileError> {
    let mut entries = match storage.block_on(storage.list(directory)) {
        // It was deleted after its parent had been listed.
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        entries => entries?,
    };
    tables::check_entries(storage, directory, &entries)?;
    // As in Spark, a partition's name may start with `_`.
    let is_partition = |name: &str| name.starts_with('_') && name.contains('=');
    entries.retain(|it| !it.path.is_hidden() || (it.is_dir && is_partition(it.path.name())));
    Ok(entries)
}
