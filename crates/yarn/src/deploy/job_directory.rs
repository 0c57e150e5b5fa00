//! Where a job's masters keep the records by which they take over from each other.

use yarnflow_core::Config;
use yarnflow_core::config::{Identity, keys};
use yarnflow_storage::{JobDirectory, Storage, StoragePath};

use super::staging::parse_path;
use crate::{Error, YarnApplication};

/// The directory of the job that `application` runs with `config`.
pub(crate) fn locate(
    config: &Config,
    application: &YarnApplication,
) -> Result<JobDirectory, Error> {
    let YarnApplication { id, user, staging, storage, .. } = application;
    if let Some(identity) = config.identity() {
        return of_identity(&identity, user, config, storage, &application.root());
    }
    let path = match configured_parent(config, storage)? {
        Some(parent) => parent.join(&id.to_string()),
        None => staging.join("job"),
    };
    Ok(JobDirectory::new(storage.clone(), path))
}

/// The directory that all applications of a key or a request share. `root` holds their staging
/// directories.
pub(super) fn of_identity(
    identity: &Identity,
    user: &str,
    config: &Config,
    storage: &Storage,
    root: &StoragePath,
) -> Result<JobDirectory, Error> {
    let parent = configured_parent(config, storage)?.unwrap_or_else(|| root.clone());
    let all = match identity {
        Identity::Key(_) => keys_of(user, &parent),
        Identity::Request(_) => requests_of(user, &parent),
    };
    Ok(JobDirectory::new(storage.clone(), all.join(identity.as_str())))
}

pub(super) fn keys_of(user: &str, parent: &StoragePath) -> StoragePath {
    parent.join(&format!("keys-{user}"))
}

pub(super) fn requests_of(user: &str, parent: &StoragePath) -> StoragePath {
    parent.join(&format!("requests-{user}"))
}

/// Where the logs of a user's upgrades are.
pub(crate) fn upgrades_of(user: &str, root: &StoragePath) -> StoragePath {
    root.join(&format!("upgrades-{user}"))
}

/// Where the checkpoints of a user's jobs go by default. `root` holds their staging directories.
pub(crate) fn checkpoints_of(user: &str, root: &StoragePath) -> StoragePath {
    root.join(&format!("checkpoints-{user}"))
}

pub(super) fn configured_parent(
    config: &Config,
    storage: &Storage,
) -> Result<Option<StoragePath>, Error> {
    let configured = [&keys::HA_STORAGE_DIRECTORY, &keys::CHECKPOINT_DIRECTORY]
        .into_iter()
        .find_map(|key| Some(parse_path(key.name(), &config.get(key)?)));
    configured.map(|parent| Ok(storage.qualify(&parent?)?)).transpose()
}
