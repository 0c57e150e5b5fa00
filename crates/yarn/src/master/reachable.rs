//! Puts back the files through which clients reach a job, if a cleaner of old files removes them.

use std::convert::Infallible;
use std::time::Duration;

use async_recursion::async_recursion as boxed;
use tokio::time::sleep;
use yarnflow_core::describe;
use yarnflow_core::launch::{CONFIG_FILE, JOB_GRAPH_FILE, SEALED_SECRET_FILE};
use yarnflow_storage::{StagingKey, StoragePath};

use super::MasterContext;
use crate::Error;
use crate::deploy::create_private;

const INTERVAL: Duration = Duration::from_secs(10);
/// The secret comes last, since it shows that the others are there.
const FILES: [&str; 3] = [CONFIG_FILE, JOB_GRAPH_FILE, SEALED_SECRET_FILE];

impl MasterContext {
    /// Keeps the job's settings, its plan and its secret in the staging directory.
    ///
    /// A master lives on for a moment after its client has killed it and removed the directory. So
    /// the files must be missing twice in a row.
    #[boxed]
    pub async fn keep_reachable(&self) -> Infallible {
        let secret = self.staging_directory().join(SEALED_SECRET_FILE);
        let mut was_missing = false;
        loop {
            sleep(INTERVAL).await;
            let is_missing = matches!(self.storage().try_status(&secret).await, Ok(None));
            if std::mem::replace(&mut was_missing, is_missing) && is_missing {
                let outcome = match self.restore_files().await {
                    Ok(()) => "the job can be stopped, but can start no more containers".into(),
                    Err(error) => format!("the job can only be killed: {}", describe(&error)),
                };
                tracing::warn!("{} was deleted; {outcome}", self.staging_directory());
            }
        }
    }

    async fn restore_files(&self) -> Result<(), Error> {
        let (storage, staging) = (self.storage(), self.staging_directory());
        let key = StagingKey::of(&self.worker_credentials);
        let key = key.ok_or_else(|| Error::NoStagingKey(staging.clone()))?;
        create_private(storage, staging).await?;
        key.store(storage, staging).await?;
        for name in FILES {
            let own = StoragePath::local(name)
                .map_err(|error| Error::setting(name, error.to_string()))?;
            if storage.try_status(&staging.join(name)).await?.is_none() {
                storage.copy(&own, &staging.join(name), 0o600).await?;
            }
        }
        Ok(())
    }
}
