//! A client's handle on one application.

use std::sync::Arc;
use std::time::Duration;

use async_recursion::async_recursion as boxed;
use tokio::time::{Instant, sleep};
use yarnflow_core::config::{Retention, keys};
use yarnflow_core::launch::{CONFIG_FILE, SEALED_SECRET_FILE};
use yarnflow_core::{Config, Failure, Secret};
use yarnflow_hadoop::{ApplicationId, ApplicationReport, RemoteErrorKind, ResourceManagerClient};
use yarnflow_storage::{
    EpochDirectory, ErrorKind, JobDirectory, StagingKey, Storage, StoragePath, UpgradeLogs,
    checkpoint_directory, owner_of,
};

use crate::account::Account;
use crate::{Error, directories};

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
    #[boxed]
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
    #[boxed]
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
    #[boxed]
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
    #[boxed]
    pub async fn first_failure(&self) -> Result<Option<Failure>, Error> {
        let Some(records) = self.records().await? else { return Ok(None) };
        Ok(records.first_failure().await?)
    }

    /// The checkpoint or savepoint from which its next master would have started, while its files or
    /// its [description](Self::keep_description) last.
    #[boxed]
    pub async fn last_checkpoint(&self) -> Result<Option<StoragePath>, Error> {
        match self.recorded_checkpoint().await? {
            Some(checkpoint) => Ok(Some(checkpoint)),
            None => self.kept_checkpoint().await,
        }
    }

    async fn recorded_checkpoint(&self) -> Result<Option<StoragePath>, Error> {
        let Some(config) = self.uploaded_config().await? else { return Ok(None) };
        let is_kept = config.checkpoint_interval().is_some()
            && config.get(&keys::CHECKPOINT_RETENTION) != Retention::Never;
        let Some(records) = self.records().await?.filter(|_| is_kept) else { return Ok(None) };
        // The checkpoints on record are then those of an earlier application.
        if records.awaits_fresh_start().await? {
            return Ok(None);
        }
        let had_master = records.epoch().attempt > 0;
        let origin = config.get(&keys::RESTORE_PATH).filter(|_| had_master);
        let newest = records.newest_checkpoint().await?.map(|pointer| pointer.directory);
        Ok(newest.or_else(|| checkpoint_directory(&origin?).ok()))
    }

    /// Whether a master has accepted a stop or a cancellation, and has not given it up.
    #[boxed]
    pub async fn is_ending(&self) -> Result<bool, Error> {
        let Some(records) = self.records().await? else { return Ok(false) };
        Ok(records.stop_order().await?.is_some() || records.is_cancelled().await?)
    }

    /// Whether an upgrade that replaces this application is open.
    #[boxed]
    pub async fn is_being_upgraded(&self) -> Result<bool, Error> {
        let logs = directories::upgrades_of(&self.user, &self.root());
        let open = UpgradeLogs::new(self.storage.clone(), logs).open_upgrades().await?;
        Ok(open.iter().any(|upgrade| upgrade.old == self.id))
    }

    /// The records of the application's masters, while its files last and it owns the job.
    #[boxed]
    pub async fn records(&self) -> Result<Option<EpochDirectory>, Error> {
        let Some(config) = self.uploaded_config().await? else { return Ok(None) };
        let records = job_directory_of(&config, self)?.current().await?;
        Ok(records.filter(|records| owner_of(records.epoch()) == self.id))
    }

    /// Deletes the staging directory, if it is still there, and the directory of a job that
    /// has neither a key nor a request id.
    #[boxed]
    pub async fn delete_staging(&self) -> Result<(), Error> {
        if let Some(config) = self.uploaded_config().await?
            && config.identity().is_none()
        {
            job_directory_of(&config, self)?.delete().await?;
        }
        self.storage.delete(&self.staging).await?;
        Ok(())
    }

    /// Undoes a deployment, however far it got.
    ///
    /// The files go even if YARN cannot be reached: without them no container can start later.
    #[boxed]
    pub async fn abort(&self, reason: &str) -> Result<(), Error> {
        let killed = self.kill(reason).await;
        killed.and(self.delete_staging().await)
    }

    /// The directory that holds the staging directories of the user's applications.
    pub(crate) fn root(&self) -> StoragePath {
        self.staging.parent().expect("a staging directory is named after its application")
    }

    /// The job's settings, which tell where its directory is. An upload that broke off has neither.
    #[boxed]
    pub async fn uploaded_config(&self) -> Result<Option<Config>, Error> {
        self.config_in(&self.staging).await
    }

    pub(crate) async fn config_in(&self, directory: &StoragePath) -> Result<Option<Config>, Error> {
        let path = directory.join(CONFIG_FILE);
        match self.storage.read(&path, MAX_CONFIG_BYTES).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            json => match serde_json::from_slice(&json?) {
                Err(error) if error.is_eof() => Ok(None),
                config => config
                    .map(Some)
                    .map_err(|source| Error::UploadedConfig { path: path.to_string(), source }),
            },
        }
    }
}

/// The pause between polls. It adds at most a fiftieth to a wait, and spares YARN in a long one.
pub(crate) async fn pause(waiting_since: Instant) {
    let share = waiting_since.elapsed() / 50;
    sleep(share.clamp(Duration::from_millis(10), Duration::from_millis(500))).await;
}

/// The directory of the job that `application` runs with `config`.
pub(crate) fn job_directory_of(
    config: &Config,
    application: &YarnApplication,
) -> Result<JobDirectory, Error> {
    let YarnApplication { id, user, staging, storage, .. } = application;
    if let Some(identity) = config.identity() {
        return directories::of_identity(&identity, user, config, storage, &application.root());
    }
    let path = match directories::configured_parent(config, storage)? {
        Some(parent) => parent.join(&id.to_string()),
        None => staging.join("job"),
    };
    Ok(JobDirectory::new(storage.clone(), path))
}
