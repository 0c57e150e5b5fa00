//! The entry to this crate.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::watch;
use yarnflow_core::Config;
use yarnflow_hadoop::Configuration;
use yarnflow_storage::{Storage, StoragePath};

use crate::error::{Context, Error, ErrorKind, Result, in_storage};
use crate::job::Settings;
use crate::{ApplicationId, Deployment, Job, JobHandle, JobId, local, rest, savepoint, yarn};

/// Deploys jobs, and attaches to running ones, as one user of one cluster.
///
/// Hadoop's site files are read by each call that needs them, so local jobs need none.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    config: Config,
    hadoop_conf_dirs: Vec<PathBuf>,
    user: Option<String>,
    http: reqwest::Client,
    /// Each deployment's task holds a receiver until it has nothing left to undo.
    deployments: watch::Sender<()>,
}

/// Configures a [`Client`].
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct ClientBuilder {
    settings: Settings,
    hadoop_conf_dirs: Vec<PathBuf>,
    user: Option<String>,
}

impl ClientBuilder {
    /// Adds a directory of Hadoop's site files. With none, `HADOOP_CONF_DIR`, `YARN_CONF_DIR` and
    /// `HADOOP_HOME` name them. The processes of a local job always go by those variables.
    pub fn hadoop_conf_dir(mut self, directory: impl Into<PathBuf>) -> Self {
        self.hadoop_conf_dirs.push(directory.into());
        self
    }

    /// The Hadoop user to act as. Unset, it is `HADOOP_USER_NAME`, or else this process's account.
    pub fn user(mut self, name: impl Into<String>) -> Self {
        self.user = Some(name.into());
        self
    }

    /// Sets a configuration key, for the client itself and for each job that does not set it.
    pub fn set(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.push(key.into(), value.into());
        self
    }

    /// Checks the settings. It connects to nothing.
    ///
    /// ```
    /// use yarnflow_client::{Client, ErrorKind};
    ///
    /// let error = Client::builder().set("yarn.aplication.queue", "etl").build().unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::Configuration);
    /// assert!(error.to_string().contains("`yarn.application.queue`"));
    /// ```
    pub fn build(self) -> Result<Client> {
        Ok(Client(Arc::new(Shared {
            config: self.settings.over(Config::default())?,
            hadoop_conf_dirs: self.hadoop_conf_dirs,
            user: self.user,
            http: rest::http_client()?,
            deployments: watch::Sender::new(()),
        })))
    }
}

impl Client {
    /// Starts to configure a client.
    pub fn builder() -> ClientBuilder {
        ClientBuilder::default()
    }

    /// Starts to deploy `job`. Await the [`Deployment`] for the job's handle.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn deploy(&self, job: Job) -> Deployment {
        Deployment::start(self.clone(), job, self.0.deployments.subscribe())
    }

    /// Attaches to the job of a YARN application, which may have ended.
    ///
    /// The job's secret is read from its staging directory, so the client needs the user and the
    /// `yarn.staging-directory` with which the job was deployed.
    pub async fn attach(&self, application: ApplicationId) -> Result<JobHandle> {
        yarn::attach(self, application).await
    }

    /// Attaches to a job that this account started on this machine, with the same `TMPDIR`.
    ///
    /// A [detached](Job::detached) job is remembered for at least a week after its end.
    pub async fn attach_local(&self, job: JobId) -> Result<JobHandle> {
        local::attach(self, job.0)
    }

    /// Deletes a savepoint or a retained checkpoint. It needs no running job, and refuses a
    /// directory that is neither.
    pub async fn dispose_savepoint(&self, path: &str) -> Result<()> {
        let path = self.resolve(path).await?;
        let storage = if path.is_local() { Storage::from_env() } else { self.storage().await? };
        savepoint::dispose(&storage, path).await
    }

    /// Waits until no deployment of this client is under way, and those that were dropped have
    /// been undone. Await it before the runtime shuts down, or such an application may start later.
    pub async fn settled(&self) {
        self.0.deployments.closed().await;
    }

    pub(crate) fn config(&self) -> &Config {
        &self.0.config
    }

    pub(crate) fn http(&self) -> reqwest::Client {
        self.0.http.clone()
    }

    /// Hadoop's configuration, and the user to act as.
    pub(crate) async fn hadoop(&self) -> Result<(Configuration, String)> {
        let shared = Arc::clone(&self.0);
        let load = tokio::task::spawn_blocking(move || {
            let configuration = match &shared.hadoop_conf_dirs[..] {
                [] => Configuration::from_env(),
                directories => Configuration::from_directories(directories),
            };
            let user = shared.user.clone().map_or_else(yarnflow_hadoop::current_user, Ok);
            Ok((
                configuration.map_err(|error| Error::wrap(ErrorKind::Configuration, error))?,
                user.context(ErrorKind::Configuration, "cannot tell which user to act as")?,
            ))
        });
        load.await.context(ErrorKind::Io, "cannot read Hadoop's configuration")?
    }

    async fn storage(&self) -> Result<Storage> {
        let (configuration, user) = self.hadoop().await?;
        Ok(Storage::new(configuration, user))
    }

    /// Makes `path` mean the same in every process and on every machine.
    pub(crate) async fn resolve(&self, path: &str) -> Result<StoragePath> {
        let parsed = StoragePath::parse(path);
        let parsed = parsed.map_err(|error| Error::wrap(ErrorKind::Configuration, error))?;
        if parsed.is_local() || parsed.authority().is_some() {
            return Ok(parsed);
        }
        self.storage().await?.qualify(&parsed).map_err(in_storage(format!("cannot use `{path}`")))
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("hadoop_conf_dirs", &self.0.hadoop_conf_dirs)
            .field("user", &self.0.user)
            .finish_non_exhaustive()
    }
}
