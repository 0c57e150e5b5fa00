//! Which files a path stands for. All of this blocks.

mod glob;
mod tables;

use crate::{ErrorKind, Scan, Status, Storage, StoragePath};

use self::glob::Glob;

/// Far more than real trees have, and fewer than the links that the kernel follows in one path.
const MAX_DEPTH: usize = 32;
/// How `hdfs dfs -put` and Flume end the name of a file that they are still writing.
const UNFINISHED: [&str; 2] = ["._COPYING_", ".tmp"];

/// Why the files at a path cannot be used.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each variant's message explains it")]
pub enum ListingError {
    #[error(transparent)]
    Storage(#[from] crate::Error),
    #[error("{0} does not exist, and matches no visible file as a glob")]
    NoMatch(StoragePath),
    #[error("{path} does not exist, and is not a usable glob: {reason}")]
    BadGlob { path: StoragePath, reason: String },
    #[error("{0} is nested too deeply; look for a symbolic link that leads back up")]
    TooDeep(StoragePath),
    #[error(
        "{directory} is {kind} table, which keeps obsolete files among its current ones; \
         export it to plain files, and read those"
    )]
    Table { directory: StoragePath, kind: &'static str },
    #[error("{path} is in no directory `{name}=...`, so the partition filter cannot judge it")]
    NoPartition { path: StoragePath, name: String },
    #[error("{0} is a pipe, a device or a broken link; only regular files can be read")]
    NotAFile(StoragePath),
    #[error(
        "the output directory {directory} already has visible files, such as {example}; \
         empty it, choose another, or let the sink append or overwrite"
    )]
    NotEmpty { directory: StoragePath, example: StoragePath },
}

/// Chooses among the files under a path.
pub trait Filter {
    /// Whether files under `directory` may be wanted, as far as its own name tells.
    fn enters(&self, _directory: &StoragePath) -> bool {
        true
    }

    /// Whether `file` is wanted.
    fn keeps(&self, _file: &StoragePath) -> Result<bool, ListingError> {
        Ok(true)
    }
}

/// The [`Filter`] that keeps every file.
#[derive(Debug)]
pub struct Everything;

impl Filter for Everything {}

/// Whether a glob may match nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Expect {
    /// It must match something.
    Matches,
    /// Files are yet to come. The directory in which the glob's wildcards start must still exist.
    MatchesLater,
}

/// The files at or under `path`, or under its matches if it does not exist, in path order.
pub fn input_files(
    storage: &Storage,
    path: &StoragePath,
    expect: Expect,
    filter: &dyn Filter,
) -> Result<Vec<Status>, ListingError> {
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
                return Err(ListingError::NoMatch(path.clone()));
            }
            matches
        }
    };
    let is_unfinished = |file: &StoragePath| {
        UNFINISHED.iter().any(|end| file.name().ends_with(end) && !path.name().ends_with(end))
    };
    let mut files = Vec::new();
    for entry in roots.into_iter().flat_map(|root| Walk::new(lister, root, filter)) {
        let entry = entry?;
        if !entry.is_dir && !is_unfinished(&entry.path) && filter.keeps(&entry.path)? {
            files.push(entry);
        }
    }
    files.sort_by(|a, b| a.path.cmp(&b.path));
    files.dedup_by(|a, b| a.path == b.path);
    match files.iter().find(|file| !file.is_file) {
        Some(special) => Err(ListingError::NotAFile(special.path.clone())),
        None => Ok(files),
    }
}

/// Yields a file or a directory, and everything visible under it.
struct Walk<'a> {
    lister: Lister<'a>,
    filter: &'a dyn Filter,
    /// With their depths.
    pending: Vec<(Status, usize)>,
}

impl<'a> Walk<'a> {
    fn new(lister: Lister<'a>, root: Status, filter: &'a dyn Filter) -> Self {
        Self { lister, filter, pending: vec![(root, 0)] }
    }

    fn enter(&mut self, directory: &StoragePath, depth: usize) -> Result<(), ListingError> {
        if !self.filter.enters(directory) {
            return Ok(());
        }
        if depth == MAX_DEPTH {
            return Err(ListingError::TooDeep(directory.clone()));
        }
        let entries = self.lister.visible_entries(directory)?;
        self.pending.extend(entries.into_iter().rev().map(|entry| (entry, depth + 1)));
        Ok(())
    }
}

impl Iterator for Walk<'_> {
    type Item = Result<Status, ListingError>;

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
    fn visible_entries(self, directory: &StoragePath) -> Result<Vec<Status>, ListingError> {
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

/// Fails if there is a visible file under `root`. No directory's listing is held in memory.
pub fn check_empty(storage: &Storage, root: &StoragePath) -> Result<(), ListingError> {
    let mut entered = vec![storage.scan_blocking(root, Scan::default())?];
    while let Some(entries) = entered.last_mut() {
        match entries.next().transpose()? {
            None => drop(entered.pop()),
            Some(entry) if !is_visible(&entry) => {}
            Some(entry) if !entry.is_dir => {
                return Err(ListingError::NotEmpty {
                    directory: root.clone(),
                    example: entry.path,
                });
            }
            Some(entry) if entered.len() == MAX_DEPTH => {
                return Err(ListingError::TooDeep(entry.path));
            }
            Some(entry) => entered.push(storage.scan_blocking(&entry.path, Scan::default())?),
        }
    }
    Ok(())
}
