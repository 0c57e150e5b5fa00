//! What it takes to deploy a job again: its plan, its settings and its uploaded files.

use async_recursion::async_recursion as boxed;
use yarnflow_core::checkpoint::BarrierKind;
use yarnflow_core::config::keys;
use yarnflow_core::launch::{CONFIG_FILE, JOB_GRAPH_FILE};
use yarnflow_core::{CheckpointId, Config, JobGraph};
use yarnflow_storage::{CheckpointPointer, ErrorKind, Storage, StoragePath};

use crate::deploy::{OUR_PREFIX, SHIP_DIRECTORY, USES_PREFIX, is_uploaded};
use crate::directories::{FAILED_SUFFIX, parse_path};
use crate::{Error, YarnApplication};

/// A [`CheckpointPointer`] in the directory that outlasts a failed job.
const CHECKPOINT_FILE: &str = "checkpoint";

/// A job as it was uploaded.
#[derive(Debug, Clone)]
pub struct Description {
    /// The job's plan.
    pub graph: JobGraph,
    /// Its settings, which name the uploaded copies of its executables and files.
    pub config: Config,
    /// Whether that holds for the shipped files. If not, `config` names their originals.
    pub has_shipped_files: bool,
}

/// Copies the description of a job that has failed out of `staging`, so that an upgrade can follow.
/// The job's secret, its tokens and its keytab stay behind.
pub(crate) async fn keep(
    storage: &Storage,
    staging: &StoragePath,
) -> Result<(), yarnflow_storage::Error> {
    let kept = kept_directory(staging);
    let moved = async {
        let entries = storage.list(staging).await?;
        storage.create_dir(&kept, 0o700).await?;
        for entry in entries {
            let (name, to) = (entry.path.name(), kept.join(entry.path.name()));
            // The master and its clients may all be at this. A clean-up still needs the settings.
            let outcome = match name {
                CONFIG_FILE => storage.copy(&entry.path, &to, 0o600).await,
                JOB_GRAPH_FILE | SHIP_DIRECTORY => storage.rename(&entry.path, &to).await,
                _ if name.starts_with(USES_PREFIX) => storage.rename(&entry.path, &to).await,
                _ => Ok(()),
            };
            outcome.or_else(unless_raced)?;
        }
        Ok(())
    };
    moved.await.or_else(unless_raced)
}

fn unless_raced(error: yarnflow_storage::Error) -> Result<(), yarnflow_storage::Error> {
    match error.kind() {
        ErrorKind::NotFound | ErrorKind::AlreadyExists => Ok(()),
        _ => Err(error),
    }
}

fn kept_directory(staging: &StoragePath) -> StoragePath {
    let root = staging.parent().unwrap_or_else(|| staging.clone());
    root.join(&format!("{}{FAILED_SUFFIX}", staging.name()))
}

impl YarnApplication {
    /// Lets the [`description`](Self::description) of a job whose masters have crashed outlast its
    /// staging directory, and also the name of its last checkpoint, which YARN's report lacks.
    #[boxed]
    pub async fn keep_description(&self, checkpoint: StoragePath) -> Result<(), Error> {
        keep(&self.storage, &self.staging).await?;
        let (id, kind, kept) =
            (CheckpointId::default(), BarrierKind::Checkpoint, kept_directory(&self.staging));
        let pointer = CheckpointPointer { id, kind, directory: checkpoint, dropped_records: 0 };
        let published = self.storage.publish(&pointer, &kept, &kept.join(CHECKPOINT_FILE)).await;
        Ok(published.or_else(unless_raced)?)
    }

    pub(crate) async fn kept_checkpoint(&self) -> Result<Option<StoragePath>, Error> {
        let path = kept_directory(&self.staging).join(CHECKPOINT_FILE);
        match self.storage.read_record::<CheckpointPointer>(&path).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            pointer => Ok(Some(pointer?.directory)),
        }
    }

    /// The job that was uploaded for this application, while its files last.
    #[boxed]
    pub async fn description(&self) -> Result<Option<Description>, Error> {
        for directory in [self.staging.clone(), kept_directory(&self.staging)] {
            let Some(mut config) = self.config_in(&directory).await? else { continue };
            let graph = match self.storage.read_record(&directory.join(JOB_GRAPH_FILE)).await {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                graph => graph?,
            };
            let has_shipped_files = self.name_shipped_copies(&mut config, &directory).await?;
            return Ok(Some(Description { graph, config, has_shipped_files }));
        }
        Ok(None)
    }

    /// Gives up if the copies are gone, or if one was uploaded under a substitute for its name,
    /// which only the containers' scripts know.
    async fn name_shipped_copies(
        &self,
        config: &mut Config,
        directory: &StoragePath,
    ) -> Result<bool, Error> {
        let copies = match self.storage.list(&directory.join(SHIP_DIRECTORY)).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            copies => copies?,
        };
        if copies.iter().any(|copy| copy.path.name().starts_with(OUR_PREFIX)) {
            return Ok(false);
        }
        let mut renamed = config.clone();
        for key in [keys::YARN_SHIP_FILES, keys::YARN_SHIP_ARCHIVES] {
            let mut items = Vec::new();
            for item in config.get(&key) {
                let path = parse_path(key.name(), &item)?;
                if !is_uploaded(&path, &self.root()) {
                    items.push(item);
                } else if copies.is_empty() {
                    return Ok(false);
                } else {
                    // An empty directory has no copy.
                    let copy = copies.iter().find(|copy| copy.path.name() == path.name());
                    items.extend(copy.map(|copy| copy.path.to_string()));
                }
            }
            renamed.set_list(&key, &items);
        }
        *config = renamed;
        Ok(true)
    }
}
