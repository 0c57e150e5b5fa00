//! The key that seals a job's secrets in its staging directory.
//!
//! Files cross the DataNodes' connections, which many clusters leave unencrypted, also where they
//! encrypt their RPC. So the key travels by RPC alone. Containers find it in their token file, and
//! clients in the name of an empty directory, which only the NameNode knows.

use std::env;
use std::path::Path;

use async_recursion::async_recursion as boxed;
use yarnflow_core::Secret;
use yarnflow_hadoop::Credentials;

use crate::{Error, Storage, StoragePath};

const ALIAS: &str = "yarnflow.staging.key";
const NAME_PREFIX: &str = ".yarnflow-key-";

/// A job's staging key.
#[derive(Debug, Clone)]
pub struct StagingKey(Secret);

impl StagingKey {
    /// A new key.
    pub fn random() -> Self {
        Self(Secret::random())
    }

    /// The key that was [added](Self::add_to) to `credentials`.
    pub fn of(credentials: &Credentials) -> Option<Self> {
        credentials.secret(ALIAS).and_then(Secret::parse).map(Self)
    }

    /// The key in this container's token file. This blocks.
    pub(crate) fn of_container() -> Result<Option<Self>, yarnflow_hadoop::Error> {
        let file = env::var_os(Credentials::FILE_VARIABLE).unwrap_or_default();
        Ok(Self::of(&Credentials::read(Path::new(&file))?))
    }

    /// The key that was [stored](Self::store) in `staging`.
    #[boxed]
    pub async fn find(storage: &Storage, staging: &StoragePath) -> Result<Option<Self>, Error> {
        let entries = storage.list(staging).await?;
        let keys = entries.iter().filter_map(|entry| entry.path.name().strip_prefix(NAME_PREFIX));
        Ok(keys.filter_map(Secret::parse).next().map(Self))
    }

    /// Lets the key travel to the containers that get `credentials`.
    pub fn add_to(&self, credentials: &mut Credentials) {
        credentials.set_secret(ALIAS, self.0.expose());
    }

    /// Leaves the key in the private directory `staging`, for later clients.
    #[boxed]
    pub async fn store(&self, storage: &Storage, staging: &StoragePath) -> Result<(), Error> {
        storage.create_dir(&staging.join(&format!("{NAME_PREFIX}{}", self.0.expose())), 0o700).await
    }

    /// The contents to give a file that holds `bytes`.
    pub fn seal(&self, bytes: &[u8]) -> Vec<u8> {
        self.0.seal(bytes)
    }

    /// What a file holds, unless it is damaged or another job's.
    pub fn open(&self, file: &[u8]) -> Option<Vec<u8>> {
        self.0.open(file)
    }
}
