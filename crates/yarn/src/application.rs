//! A client's handle on one application.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use yarnflow_core::config::{Retention, keys};
use yarnflow_core::launch::{CONFIG_FILE, SEALED_SECRET_FILE};
use yarnflow_core::{Config, Epoch, Failure, Secret};
use yarnflow_hadoop::{ApplicationId, ApplicationReport, RemoteErrorKind, ResourceManagerClient};
use yarnflow_storage::{EpochDirectory, ErrorKind, StagingKey, Storage, StoragePath};

use crate::Error;
use crate::deploy::job_directory;
use crate::tokens::Account;

/// How long YARN may take over what it normally does in milliseconds.
pub(crate) const STALL_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_SECRET_BYTES: u64 = 1024;
const MAX_CONFIG_BYTES: u64 = 16 << 20;

/// One application and its staging directory. Dropping this leaves both as they are.
#[derive(Debug, Clone)]
pub struct YarnApplication {
    pub(crate) id: ApplicationId,
    pub(crate) user: String,
    pub(crate) staging: StoragePath,
    pub(crate) yarn: Arc<ResourceManagerClient>,
    pub(crate) storage: Storage,
    pub(crate) account: Arc<Account>,
}

impl YarnApplication {
    /// The application's id.
    pub fn id(&self) -> ApplicationId {
        self.id
    }

    /// The private directory that holds the job's files.
    pub fn staging_directory(&self) -> &StoragePath {
        &self.staging
    }

    /// What YARN knows now. The master's address in it is that of the REST endpoint.
    pub async fn report(&self) -> Result<ApplicationReport, Error> {
        self.yarn.report(self.id).await.map_err(|error| match error.remote_kind() {
            Some(RemoteErrorKind::ApplicationNotFound) => Error::UnknownApplication(self.id),
            _ => error.into(),
        })
    }

    /// Shows each report to `is_awaited`, until it says yes or the application has ended.
    pub async fn wait_for(
        &self,
        mut is_awaited: impl FnMut(&ApplicationReport) -> bool,
    ) -> Result<ApplicationReport, Error> {
        let started = Instant::now();
        loop {
            let report = self.report().await?;
            if is_awaited(&report) || report.state.is_terminal() {
                return Ok(report);
            }
            pause(started).await;
        }
    }

    /// The secret that the job's REST endpoint demands.
    pub async fn read_secret(&self) -> Result<Secret, Error> {
        let (key, path) = (self.staging_key().await?, self.staging.join(SEALED_SECRET_FILE));
        let bytes = self.storage.read(&path, MAX_SECRET_BYTES).await?;
        key.open(&bytes).and_then(Secret::parse).ok_or(Error::NotASecret(path))
    }

    pub(crate) async fn staging_key(&self) -> Result<StagingKey, Error> {
        let key = StagingKey::find(&self.storage, &self.staging).await?;
        key.ok_or_else(|| Error::NoStagingKey(self.staging.clone()))
    }

    /// Returns once the application has ended, or if it was never submitted.
    pub async fn kill(&self, reason: &str) -> Result<(), Error> {
        let started = Instant::now();
        while started.elapsed() < STALL_TIMEOUT {
            match self.yarn.kill(self.id, reason).await {
                Ok(false) => pause(started).await,
                Err(error) if error.remote_kind() != Some(RemoteErrorKind::ApplicationNotFound) => {
                    return Err(error.into());
                }
                Ok(true) | Err(_) => return Ok(()),
            }
        }
        Err(Error::Stalled("kill the application"))
    }

    /// The first failure that the application's masters have recorded, while its files last.
    pub async fn first_failure(&self) -> Result<Option<Failure>, Error> {
        let Some(records) = self.records().await? else { return Ok(None) };
        Ok(records.first_failure().await?)
    }

    /// The newest checkpoint that its masters have published, while its files last.
    pub async fn last_checkpoint(&self) -> Result<Option<StoragePath>, Error> {
        let Some(config) = self.uploaded_config().await? else { return Ok(None) };
        let is_kept = config.checkpoint_interval().is_some()
            && config.get(&keys::CHECKPOINT_RETENTION) != Retention::Never;
        let Some(records) = self.records().await?.filter(|_| is_kept) else { return Ok(None) };
        Ok(records.newest_checkpoint().await?.map(|pointer| pointer.directory))
    }

    /// The records of the application's masters, while its files last and it owns the job.
    pub async fn records(&self) -> Result<Option<EpochDirectory>, Error> {
        let Some(config) = self.uploaded_config().await? else { return Ok(None) };
        let records = job_directory::locate(&config, self)?.current().await?;
        Ok(records.filter(|records| owner(records.epoch()) == self.id))
    }

    /// Deletes the staging directory, if it is still there, and the directory of a job without a key.
    pub async fn delete_staging(&self) -> Result<(), Error> {
        if let Some(config) = self.uploaded_config().await?
            && !config.is_set(&keys::JOB_KEY)
        {
            job_directory::locate(&config, self)?.delete().await?;
        }
        self.storage.delete(&self.staging).await?;
        Ok(())
    }

    /// Undoes a deployment, however far it got.
    ///
    /// The files go even if YARN cannot be reached: without them no container can start later.
    pub async fn abort(&self, reason: &str) -> Result<(), Error> {
        let killed = self.kill(reason).await;
        killed.and(self.delete_staging().await)
    }

    /// The directory that holds the staging directories of the user's applications.
    pub(crate) fn root(&self) -> StoragePath {
        self.staging.parent().expect("a staging directory is named after its application")
    }

    /// Another application of the same user.
    pub(crate) fn sibling(&self, id: ApplicationId) -> Self {
        Self { id, staging: self.root().join(&id.to_string()), ..self.clone() }
    }

    /// The job's settings, which tell where its directory is. An upload that broke off has neither.
    pub async fn uploaded_config(&self) -> Result<Option<Config>, Error> {
        match self.storage.read(&self.staging.join(CONFIG_FILE), MAX_CONFIG_BYTES).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            json => match serde_json::from_slice(&json?) {
                Err(error) if error.is_eof() => Ok(None),
                config => config.map(Some).map_err(|source| Error::UploadedConfig {
                    path: self.staging.join(CONFIG_FILE).to_string(),
                    source,
                }),
            },
        }
    }
}

/// The fencing token of an attempt. Attempt 0 is the client that deploys the application.
pub(crate) fn epoch(application: ApplicationId, attempt: u32) -> Epoch {
    Epoch { cluster: application.cluster_timestamp, application: application.sequence, attempt }
}

/// The application that an epoch belongs to.
pub(crate) fn owner(epoch: Epoch) -> ApplicationId {
    ApplicationId { cluster_timestamp: epoch.cluster, sequence: epoch.application }
}

/// The pause between polls. It adds at most a fiftieth to a wait, and spares YARN in a long one.
pub(crate) async fn pause(waiting_since: Instant) {
    let share = waiting_since.elapsed() / 50;
    sleep(share.clamp(Duration::from_millis(10), Duration::from_millis(500))).await;
}
