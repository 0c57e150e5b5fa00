//! The storage I/O behind the checkpoint coordinator's decisions.
//!
//! A checkpoint is *complete* when its directory has a manifest, and *published* when a pointer to
//! it lies in this master's epoch directory. A successor takes that directory away, which is what
//! stops a deposed master from publishing.

mod leftovers;
mod restore;
mod sweep;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::time::Instant;
use yarnflow_core::checkpoint::StateData;
use yarnflow_core::config::keys;
use yarnflow_core::{CheckpointId, Config, JobGraph, describe};
use yarnflow_storage::{
    CheckpointPointer, Error, ErrorKind, MANIFEST_FILE, Manifest, POINTER_PREFIX, PathError,
    Storage, StoragePath, checkpoint_directory,
};

pub use self::leftovers::sweep_leftovers;
use crate::checkpoint::DIRECTORY_PREFIX;
use crate::{Checkpoint, Publication, PublishError};

const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// A directory may be shared, so the umask decides. The files in it are private.
pub(crate) const DIRECTORY_MODE: u32 = 0o777;

/// One job's checkpoints in storage.
#[derive(Debug)]
pub(crate) struct Store {
    storage: Storage,
    graph: Arc<JobGraph>,
    job_directory: StoragePath,
    epoch_directory: StoragePath,
    /// Holds the `chk-<n>` directories.
    root: StoragePath,
    /// The user's checkpoint or savepoint to start from, which is never ours to remove.
    restore: Option<StoragePath>,
    allow_unclaimed_state: bool,
    /// Whether the job's directory outlasts the job.
    has_key: bool,
    timeout: Duration,
    /// Whether this master has given up on storage that a later one may reach.
    stranded: AtomicBool,
}

impl Store {
    /// A store under the job's directory, with nothing to restore.
    pub(crate) fn new(
        storage: Storage,
        graph: Arc<JobGraph>,
        config: &Config,
        job_directory: StoragePath,
        epoch_directory: StoragePath,
    ) -> Self {
        Self {
            storage,
            graph,
            root: default_root(&job_directory),
            job_directory,
            epoch_directory,
            restore: None,
            allow_unclaimed_state: config.get(&keys::ALLOW_UNCLAIMED_STATE),
            has_key: config.identity().is_some(),
            timeout: config.get(&keys::CHECKPOINT_TIMEOUT),
            stranded: AtomicBool::new(false),
        }
    }

    /// Takes on the paths that `config` names.
    pub(crate) fn locate(&mut self, config: &Config) -> Result<(), PathError> {
        if let Some(directory) = config.get(&keys::CHECKPOINT_DIRECTORY) {
            self.root = StoragePath::parse(&directory)?.join(&self.graph.id.to_string());
        }
        self.restore =
            config.get(&keys::RESTORE_PATH).as_deref().map(checkpoint_directory).transpose()?;
        Ok(())
    }

    pub(crate) fn root(&self) -> &StoragePath {
        &self.root
    }

    pub(crate) fn is_stranded(&self) -> bool {
        self.stranded.load(Ordering::Relaxed)
    }

    fn strand(&self) {
        self.stranded.store(true, Ordering::Relaxed);
    }

    pub(crate) async fn publish(&self, publication: Publication) -> Result<(), PublishError> {
        let Publication { checkpoint: Checkpoint { id, kind, directory }, parts, dropped_records } =
            publication;
        let manifest = Manifest::new(id, kind, &self.graph, parts);
        let completed = self.write_manifest(&manifest, &directory).await;
        completed.map_err(|error| PublishError::Failed(describe(&error)))?;
        if kind.commits() {
            let pointer = CheckpointPointer { id, kind, directory, dropped_records };
            let published = self.write_pointer(&pointer).await;
            if matches!(published, Err(PublishError::InDoubt(_))) {
                self.strand();
            }
            published?;
        }
        Ok(())
    }

    async fn write_manifest(
        &self,
        manifest: &Manifest,
        directory: &StoragePath,
    ) -> Result<(), Error> {
        self.storage.create_dir(directory, DIRECTORY_MODE).await?;
        // Workers that do not share this directory with the master must not count as checkpointed.
        if file_names(manifest).next().is_some() {
            self.storage.check_files(directory, manifest).await?;
        }
        self.storage.publish(manifest, directory, &directory.join(MANIFEST_FILE)).await
    }

    /// Publishes `pointer`, and while it is unknown whether that worked, tries again.
    async fn write_pointer(&self, pointer: &CheckpointPointer) -> Result<(), PublishError> {
        let target = self.epoch_directory.join(&format!("{POINTER_PREFIX}{}", pointer.id));
        let (deadline, mut doubtful) = (Instant::now() + self.timeout, false);
        loop {
            let Err(error) = self.storage.publish(pointer, &self.job_directory, &target).await
            else {
                return Ok(());
            };
            let reason = describe(&error);
            doubtful |= error.kind() == ErrorKind::TimedOut;
            match self.storage.list(&self.epoch_directory).await {
                Ok(entries) if entries.iter().any(|entry| entry.path.name() == target.name()) => {
                    doubtful = true;
                }
                Ok(_) if !doubtful => return Err(PublishError::Failed(reason)),
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    let directory = &self.epoch_directory;
                    return Err(PublishError::InDoubt(format!(
                        "{directory} is gone, so another master may have taken over"
                    )));
                }
                Ok(_) | Err(_) => doubtful = true,
            }
            if Instant::now() + RETRY_PAUSE > deadline {
                return Err(PublishError::InDoubt(reason));
            }
            tracing::warn!("Publishing checkpoint {} again: {reason}", pointer.id);
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    /// The pointers in the epoch directory, oldest first.
    async fn pointers(&self) -> Result<Vec<(CheckpointId, StoragePath)>, Error> {
        self.numbered(&self.epoch_directory, POINTER_PREFIX).await
    }

    /// The directories of complete and incomplete checkpoints, oldest first.
    async fn directories(&self) -> Result<Vec<(CheckpointId, StoragePath)>, Error> {
        match self.numbered(&self.root, DIRECTORY_PREFIX).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            listed => listed,
        }
    }

    async fn numbered(
        &self,
        directory: &StoragePath,
        prefix: &str,
    ) -> Result<Vec<(CheckpointId, StoragePath)>, Error> {
        let id = |path: &StoragePath| path.name().strip_prefix(prefix)?.parse().ok();
        let paths = self.storage.list(directory).await?.into_iter().map(|entry| entry.path);
        let mut found: Vec<_> =
            paths.filter_map(|path| Some((CheckpointId(id(&path)?), path))).collect();
        found.sort();
        Ok(found)
    }
}

fn default_root(job_directory: &StoragePath) -> StoragePath {
    job_directory.join("checkpoints")
}

fn file_names(manifest: &Manifest) -> impl Iterator<Item = &str> {
    manifest.parts.iter().filter_map(|part| match &part.data {
        StateData::File { name, .. } => Some(name.as_str()),
        StateData::Inline(_) => None,
    })
}

async fn remove_if_empty(storage: &Storage, directory: &StoragePath) -> Result<(), Error> {
    match storage.list(directory).await {
        Ok(entries) if entries.is_empty() => storage.delete(directory).await.map(drop),
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests;
