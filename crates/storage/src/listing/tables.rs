//! Refuses the tables whose files are not all current, so that only their log tells what they hold.

use std::iter;

use crate::{ErrorKind, Status, Storage, StoragePath};

use super::ListingError;

/// What a table's own directory holds, and the kind of table that has it.
const MARKERS: [(&str, &str); 3] = [
    ("_delta_log", "a Delta Lake"),
    (".hoodie", "a Hudi"),
    ("_spark_metadata", "a Spark Structured Streaming"),
];
const ICEBERG: &str = "an Iceberg";
const HIVE: &str = "a transactional Hive";

/// Checks the entries of a directory, hidden ones included.
pub(super) fn check_entries(
    storage: &Storage,
    directory: &StoragePath,
    entries: &[Status],
) -> Result<(), ListingError> {
    for name in entries.iter().filter(|entry| entry.is_dir).map(|entry| entry.path.name()) {
        if let Some((_, kind)) = MARKERS.iter().find(|(marker, _)| *marker == name) {
            return Err(refusal(directory, kind));
        }
        check_child(storage, directory, name)?;
    }
    Ok(())
}

/// Checks the directories above `path`, which may lead into a table.
pub(super) fn check_ancestors(storage: &Storage, path: &StoragePath) -> Result<(), ListingError> {
    // Above a mount point, a mount table leads to other file systems, or to none.
    let Ok(path) = storage.qualify(path) else { return Ok(()) };
    let mut children = iter::successors(Some(path), StoragePath::parent);
    children.try_for_each(|child| check_parent(storage, &child))
}

/// Checks the directory that holds `child`, without listing it.
pub(super) fn check_parent(storage: &Storage, child: &StoragePath) -> Result<(), ListingError> {
    let Some(directory) = child.parent() else { return Ok(()) };
    for (marker, kind) in MARKERS {
        if is_directory(storage, &directory.join(marker))? {
            return Err(refusal(&directory, kind));
        }
    }
    check_child(storage, &directory, child.name())
}

fn check_child(storage: &Storage, directory: &StoragePath, name: &str) -> Result<(), ListingError> {
    if is_hive_write(name) {
        return Err(refusal(directory, HIVE));
    }
    let metadata = directory.join("metadata");
    if name == "data" && is_directory(storage, &metadata)? {
        // A directory that we may not list belongs to someone else, and so to no table of ours.
        let entries = storage.block_on(storage.list(&metadata)).unwrap_or_default();
        if entries.iter().any(|entry| entry.path.name().contains(".metadata.json")) {
            return Err(refusal(directory, ICEBERG));
        }
    }
    Ok(())
}

fn is_directory(storage: &Storage, path: &StoragePath) -> Result<bool, ListingError> {
    match storage.block_on(storage.try_status(path)) {
        // Ranger can open a directory whose parent stays closed.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(false),
        status => Ok(status?.is_some_and(|status| status.is_dir)),
    }
}

/// Whether Hive names a directory so. It pads write ids to seven digits, which a date outgrows.
fn is_hive_write(name: &str) -> bool {
    let is_id = |part: &str| part.len() == 7 && part.bytes().all(|byte| byte.is_ascii_digit());
    match Vec::from_iter(name.split('_'))[..] {
        ["base", id, ..] => is_id(id),
        ["delta", first, last, ..] | ["delete", "delta", first, last, ..] => {
            is_id(first) && is_id(last)
        }
        _ => false,
    }
}

fn refusal(directory: &StoragePath, kind: &'static str) -> ListingError {
    ListingError::Table { directory: directory.clone(), kind }
}
