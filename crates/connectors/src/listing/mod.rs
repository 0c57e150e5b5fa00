//! Which files a path stands for.

mod filter;
mod glob;
mod tables;
#[cfg(test)]
mod tests;

use yarnflow_storage::{ErrorKind, Scan, Status, Storage, StoragePath};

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
    // A source that looks again and again asks about the few files that have changed instead.
    let lister = Lister { storage, finds_open: expect == Expect::Matches };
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
            let matches = glob.matches(lister)?;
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
    for entry in roots.into_iter().flat_map(|root| Walk::new(lister, root, filter.clone())) {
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
struct Walk<'a> {
    lister: Lister<'a>,
    filter: PartitionFilter,
    /// With their depths.
    pending: Vec<(Status, usize)>,
}

impl<'a> Walk<'a> {
    fn new(lister: Lister<'a>, root: Status, filter: PartitionFilter) -> Self {
        Self { lister, filter, pending: vec![(root, 0)] }
    }

    fn enter(&mut self, directory: &StoragePath, depth: usize) -> Result<(), FileError> {
        if !self.filter.enters(directory) {
            return Ok(());
        }
        if depth == MAX_DEPTH {
            return Err(FileError::TooDeep(directory.clone()));
        }
        let entries = self.lister.visible_entries(directory)?;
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

#[derive(Clone, Copy)]
struct Lister<'a> {
    storage: &'a Storage,
    finds_open: bool,
}

impl Lister<'_> {
    fn visible_entries(self, directory: &StoragePath) -> Result<Vec<Status>, FileError> {
        let scan = Scan { finds_open: self.finds_open, ..Scan::default() };
        let entries = self.storage.scan_blocking(directory, scan).and_then(Iterator::collect);
        let mut entries: Vec<_> = match entries {
            // It was deleted after its parent had been listed.
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            entries => entries?,
        };
        tables::check_entries(self.storage, directory, &entries)?;
        entries.retain(is_visible);
        Ok(entries)
    }
}

fn is_visible(entry: &Status) -> bool {
    // As in Spark, a partition's name may start with `_`.
    let name = entry.path.name();
    !entry.path.is_hidden() || (entry.is_dir && name.starts_with('_') && name.contains('='))
}

/// Some visible file under `root`. No directory's listing is held in memory.
pub(crate) fn any_visible_file(
    storage: &Storage,
    root: &StoragePath,
) -> Result<Option<StoragePath>, FileError> {
    let mut entered = vec![storage.scan_blocking(root, Scan::default())?];
    while let Some(entries) = entered.last_mut() {
        match entries.next().transpose()? {
            None => drop(entered.pop()),
            Some(entry) if !is_visible(&entry) => {}
            Some(entry) if !entry.is_dir => return Ok(Some(entry.path)),
            Some(entry) if entered.len() == MAX_DEPTH => {
                return Err(FileError::TooDeep(entry.path));
            }
            Some(entry) => entered.push(storage.scan_blocking(&entry.path, Scan::default())?),
        }
    }
    Ok(None)
}
