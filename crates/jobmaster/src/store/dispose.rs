//! Disposal of a savepoint.

use std::collections::HashSet;

use yarnflow_storage::{MANIFEST_FILE, Manifest, PathError, Storage};

use super::{directory_of, file_names, remove_if_empty};

/// Why a savepoint was not disposed of.
#[derive(Debug, thiserror::Error)]
pub enum DisposeError {
    /// The text is not a path.
    #[error(transparent)]
    Path(#[from] PathError),
    /// There is no intact manifest, so nothing was removed.
    #[error("that is not a savepoint")]
    NotASavepoint(#[source] yarnflow_storage::Error),
    /// A file could not be removed. Disposing again takes up the rest.
    #[error("the savepoint was not removed in full")]
    Incomplete(#[from] yarnflow_storage::Error),
}

/// Removes the savepoint or retained checkpoint at `path`, which is its directory or its manifest.
///
/// Only the manifest and the files that it lists are removed, and the directory if that empties it.
pub async fn dispose_savepoint(storage: &Storage, path: &str) -> Result<(), DisposeError> {
    let directory = directory_of(path)?;
    let manifest_file = directory.join(MANIFEST_FILE);
    let manifest: Manifest =
        storage.read_record(&manifest_file).await.map_err(DisposeError::NotASavepoint)?;
    let listed: HashSet<_> = file_names(&manifest).collect();
    for entry in storage.list(&directory).await? {
        if !entry.is_dir && listed.contains(entry.path.name()) {
            storage.delete(&entry.path).await?;
        }
    }
    storage.delete(&manifest_file).await?;
    Ok(remove_if_empty(storage, &directory).await?)
}
