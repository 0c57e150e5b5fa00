//! Where a user's jobs keep their records and checkpoints.

use yarnflow_core::Config;
use yarnflow_core::config::{Identity, keys};
use yarnflow_storage::{JobDirectory, Storage, StoragePath};

use crate::Error;

/// Follows the name of a staging directory in that of the directory that outlasts a failed job.
pub(crate) const FAILED_SUFFIX: &str = ".failed";

pub(crate) fn parse_path(key: &str, text: &str) -> Result<StoragePath, Error> {
    StoragePath::parse(text).map_err(|error| Error::setting(key, format!("is unusable: {error}")))
}

/// The directory that all applications of a key or a request share. `root` holds their staging
/// directories.
pub(crate) fn of_identity(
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

pub(crate) fn keys_of(user: &str, parent: &StoragePath) -> StoragePath {
    parent.join(&format!("keys-{user}"))
}

pub(crate) fn requests_of(user: &str, parent: &StoragePath) -> StoragePath {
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

pub(crate) fn configured_parent(
    config: &Config,
    storage: &Storage,
) -> Result<Option<StoragePath>, Error> {
    let configured = [&keys::HA_STORAGE_DIRECTORY, &keys::CHECKPOINT_DIRECTORY]
        .into_iter()
        .find_map(|key| Some(parse_path(key.name(), &config.get(key)?)));
    configured.map(|parent| Ok(storage.qualify(&parent?)?)).transpose()
}
