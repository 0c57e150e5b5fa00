//! Tests whether a job would start, and starts nothing.

use std::sync::Arc;

use yarnflow_core::config::keys;
use yarnflow_core::graph::PathUse;
use yarnflow_storage::listing::{self, Everything, Expect, ListingError};
use yarnflow_storage::{MANIFEST_FILE, Storage, StoragePath};

use crate::backend::Backend;
use crate::error::{Error, ErrorKind, Explain, Result, in_storage, storage_kind};
use crate::event::Events;
use crate::key;
use crate::submission::Submission;

/// Makes every test of a deployment, and those of the job's own start.
pub(crate) async fn check(
    backend: &Arc<dyn Backend>,
    job: &Submission,
    events: &Events,
) -> Result<()> {
    let start = key::predict(backend, &job.config, events).await?;
    backend.check(job, events).await?.into_iter().for_each(|warning| events.warn(warning));
    let Some(start) = start else {
        events.warn(
            "a deployment would attach to a job that has this key or request id, and start nothing"
                .into(),
        );
        return Ok(());
    };
    check_paths(backend, job, start.directory().is_some()).await?;
    match start.directory() {
        Some(directory) => try_restore(backend, job, directory, events).await,
        None => Ok(()),
    }
}

/// Tries the job's executable on a checkpoint or a savepoint.
pub(crate) async fn try_restore(
    backend: &Arc<dyn Backend>,
    job: &Submission,
    directory: &StoragePath,
    events: &Events,
) -> Result<()> {
    let manifest =
        backend.storage_of(directory).await?.status(&directory.join(MANIFEST_FILE)).await;
    manifest.map_err(in_storage(format!("cannot find a savepoint in {directory}")))?;
    backend.try_restore(job, directory, events).await
}

/// Tries the job's inputs and outputs, and the directories for its checkpoints and savepoints.
pub(crate) async fn check_paths(
    backend: &Arc<dyn Backend>,
    job: &Submission,
    is_restored: bool,
) -> Result<()> {
    let directories = [keys::CHECKPOINT_DIRECTORY, keys::SAVEPOINT_DIRECTORY];
    let directories =
        directories.iter().filter_map(|key| Some((job.config.get(key)?, PathUse::Output)));
    for (url, usage) in Vec::from_iter(directories.chain(job.graph.paths.iter().cloned())) {
        let path = backend.resolve(&url).await?;
        // YARN's nodes have disks of their own.
        if path.is_local() && !backend.shares_local_disk() {
            continue;
        }
        let storage = backend.storage_of(&path).await?;
        if matches!(usage, PathUse::Output | PathUse::EmptyOutput) {
            storage
                .check_writable(&path)
                .await
                .map_err(in_storage(format!("cannot write to {path}")))?;
        }
        // A restored job has listed its input, and has files of its own in its output.
        if !is_restored || usage == PathUse::WatchedInput {
            let look = tokio::task::spawn_blocking(move || check_files(&storage, &path, usage));
            look.await.context(ErrorKind::Io, "cannot list the job's files")?.map_err(refusal)?;
        }
    }
    Ok(())
}

fn check_files(storage: &Storage, path: &StoragePath, usage: PathUse) -> Result<(), ListingError> {
    let list = |expect| listing::input_files(storage, path, expect, &Everything).map(drop);
    match usage {
        PathUse::Input => list(Expect::Matches),
        PathUse::WatchedInput => list(Expect::MatchesLater),
        PathUse::EmptyOutput if storage.block_on(storage.try_status(path))?.is_some() => {
            listing::check_empty(storage, path)
        }
        PathUse::EmptyOutput | PathUse::Output => Ok(()),
    }
}

fn refusal(cause: ListingError) -> Error {
    let kind = match &cause {
        ListingError::Storage(error) => storage_kind(error),
        ListingError::NoMatch(_) => ErrorKind::NotFound,
        ListingError::NotEmpty { .. } => ErrorKind::Conflict,
        _ => ErrorKind::Refused,
    };
    Error::new(kind, "the job would fail at its start").because(cause)
}
