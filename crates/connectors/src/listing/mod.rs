//! Which files a path stands for.

mod glob;
#[cfg(test)]
mod tests;

use yarnflow_storage::{ErrorKind, Status, Storage, StoragePath};

use self::glob::Glob;
use crate::error::FileError;

/// Far more than real trees have, and fewer than the links that the kernel follows in one path.
const MAX_DEPTH: usize = 32;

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
) -> Result<Vec<Status>, FileError> {
    let roots = match storage.block_on(storage.try_status(path))? {
        Some(literal) => vec![literal],
        None => {
            let glob = Glob::new(storage, path)?;
            let matches = glob.matches(storage)?;
            if matches.is_empty() && (expect == Expect::Matches || !glob.starts_with_wildcard()) {
                return Err(FileError::NoMatch(path.clone()));
            }
            matches
        }
    };
    let entries = roots.into_iter().flat_map(|root| Walk::new(storage, root));
    let files = entries.filter(|entry| !entry.as_ref().is_ok_and(|entry| entry.is_dir));
    let mut files = files.collect::<Result<Vec<_>, _>>()?;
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
    /// With their depths.
    pending: Vec<(Status, usize)>,
}

impl<'a> Walk<'a> {
    pub(crate) fn new(storage: &'a Storage, root: Status) -> Self {
        Self { storage, pending: vec![(root, 0)] }
    }

    fn enter(&mut self, directory: &StoragePath, depth: usize) -> Result<(), FileError> {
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
    match storage.block_on(storage.list(directory)) {
        Ok(entries) => Ok(entries.into_iter().filter(|entry| !entry.path.is_hidden()).collect()),
        // It was deleted after its parent had been listed.
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(error.into()),
    }
}
