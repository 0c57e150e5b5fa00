//! Where a user's files go.

use std::env;

use futures::future::join_all;
use yarnflow_core::Config;
use yarnflow_core::config::keys;
use yarnflow_hadoop::{Address, Configuration};
use yarnflow_storage::{Storage, StoragePath};

use crate::Error;
use crate::directories::parse_path;

const DEFAULT_FILE_SYSTEM: &str = "fs.defaultFS";

/// The user's `.yarnflow` directory, which every node must be able to read.
pub(super) fn root(
    config: &Config,
    site: &Configuration,
    user: &str,
    storage: &Storage,
    resource_managers: &[Address],
) -> Result<StoragePath, Error> {
    let (key, parent) = match config.get(&keys::YARN_STAGING_DIRECTORY) {
        Some(directory) => {
            let key = keys::YARN_STAGING_DIRECTORY.name();
            (key, parse_path(key, &directory)?)
        }
        None => (DEFAULT_FILE_SYSTEM, home(site, user)?),
    };
    let remote = resource_managers.iter().find(|address| !address.is_loopback());
    if let Some(remote) = remote.filter(|_| parent.is_local()) {
        let problem = format!(
            "would stage the job in {parent} on this machine, which the nodes of the \
             ResourceManager at {remote} cannot read; set it to an hdfs:// URL (Hadoop's settings \
             came from {})",
            site.origin()
        );
        return Err(Error::setting(key, problem));
    }
    Ok(storage.qualify(&parent)?.join(".yarnflow"))
}

fn home(site: &Configuration, user: &str) -> Result<StoragePath, Error> {
    let file_system = parse_path(DEFAULT_FILE_SYSTEM, &site.require(DEFAULT_FILE_SYSTEM)?)?;
    if file_system.is_local() {
        let home = env::home_dir().unwrap_or_else(env::temp_dir);
        return parse_path(DEFAULT_FILE_SYSTEM, &home.to_string_lossy());
    }
    let homes = site.get_trimmed("dfs.user.home.dir.prefix")?;
    Ok(file_system.join(homes.as_deref().unwrap_or("user").trim_matches('/')).join(user))
}

/// Makes private `directories` in `.yarnflow`.
///
/// That comes first, with the user's home if a fresh HDFS lacks it. Whatever the umask, nobody else
/// can then replace what it holds. One that users share is made by an administrator.
pub(super) async fn create_in_root(
    storage: &Storage,
    root: &StoragePath,
    directories: &[&StoragePath],
) -> Result<(), Error> {
    create(storage, root).await?;
    // None may still be on its way when the failure of another is cleaned up.
    let creations = Vec::from_iter(directories.iter().map(|path| create_private(storage, path)));
    join_all(creations).await.into_iter().collect()
}

async fn create(storage: &Storage, path: &StoragePath) -> Result<(), Error> {
    let created = storage.create_dir(path, 0o700).await;
    created.map_err(|error| Error::Staging { path: path.clone(), source: error.into() })
}

/// Makes a directory for this user alone.
///
/// Its name is predictable, so under a shared `yarn.staging-directory` someone else may have made
/// it first. One that only its owner can enter, and that we can use, is ours.
pub(crate) async fn create_private(storage: &Storage, path: &StoragePath) -> Result<(), Error> {
    create(storage, path).await?;
    if storage.status(path).await?.mode & 0o077 != 0 {
        return Err(Error::Untrusted { path: path.clone(), problem: "is open to other users" });
    }
    Ok(())
}
