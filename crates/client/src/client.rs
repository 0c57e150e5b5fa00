//! The entry to this crate.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::mpsc::UnboundedReceiver;
use yarnflow_core::Config;
use yarnflow_core::config::{Identity, JobKey, Target, Value, keys};

use crate::backend::{Backend, LocalBackend, YarnBackend};
use crate::background::Background;
use crate::config_file::ConfigFile;
use crate::context::Context;
use crate::deployment::Deployment;
use crate::error::{Error, ErrorKind, Result, in_storage};
use crate::event::{Event, Events};
use crate::executables::Need;
use crate::gc::Garbage;
use crate::handle::JobHandle;
use crate::ids::{ApplicationId, JobId};
use crate::job::{Job, Settings};
use crate::job_client::JobClient;
use crate::launch::Until;
use crate::listing::{self, JobFilter, JobSummary};
use crate::plan::Plan;
use crate::sandbox::Sandbox;
use crate::{preflight, preparation};

/// Deploys jobs, and attaches to running ones, as one user of one cluster.
///
/// Hadoop's site files are read by each call that needs them, so local jobs need none.
#[derive(Clone)]
pub struct Client {
    context: Arc<Context>,
    /// What takes the place of both YARN and this machine.
    fake: Option<Arc<dyn Backend>>,
}

/// Configures a [`Client`].
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct ClientBuilder {
    config_file: Option<PathBuf>,
    settings: Settings,
    hadoop_conf_dirs: Vec<PathBuf>,
    user: Option<String>,
    sandbox: Sandbox,
}

impl ClientBuilder {
    /// Adds a directory of Hadoop's site files. With none, they are found through `HADOOP_CONF_DIR`
    /// and `YARN_CONF_DIR`, or else `env.hadoop.conf.dir`, or else `HADOOP_HOME`. The processes of a
    /// local job go by the variables alone.
    pub fn hadoop_conf_dir(mut self, directory: impl Into<PathBuf>) -> Self {
        self.hadoop_conf_dirs.push(directory.into());
        self
    }

    /// The Hadoop user to act as. Unset, it is `HADOOP_USER_NAME`, or else this process's account.
    ///
    /// With Kerberos it is the owner of the credentials unless this or `HADOOP_PROXY_USER` names
    /// another, for whom the cluster must allow that owner to act.
    pub fn user(mut self, name: impl Into<String>) -> Self {
        self.user = Some(name.into());
        self
    }

    /// Reads settings from Flink's `config.yaml` or `flink-conf.yaml`, given as the file or as its
    /// directory. [`set`](Self::set) beats them. Without this, no file is read.
    pub fn config_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.config_file = Some(path.into());
        self
    }

    /// Sets a configuration key, for the client itself and for each job that does not set it.
    pub fn set(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.push(key.into(), value.into());
        self
    }

    /// Whether the executables that run on this machine get this process's whole environment.
    ///
    /// By default a job that plans gets only `LANG`, `LC_ALL`, `LD_LIBRARY_PATH`, `PATH`,
    /// `RUST_BACKTRACE`, `TMPDIR` and `TZ`. A local job also gets `HOME`, `USER`, and the variables
    /// by which Hadoop and Kerberos are found.
    pub fn inherit_environment(mut self, inherit: bool) -> Self {
        self.sandbox.inherits_environment = inherit;
        self
    }

    /// Adds a variable to the [environment](Self::inherit_environment) of those executables.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.sandbox.variables.insert(name.into(), value.into());
        self
    }

    /// A command, such as a sandbox, through which every job's executable runs while it plans.
    ///
    /// The executable's path and its arguments follow these words. `YARNFLOW_PLANNER_DIRECTORY`
    /// names the one directory that it writes to, which is private to this process's account.
    pub fn planner_wrapper(mut self, words: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.sandbox.wrapper = words.into_iter().map(Into::into).collect();
        self
    }

    /// Reads the configuration file, and checks the settings. It connects to nothing.
    ///
    /// ```
    /// use yarnflow_client::{Client, ErrorKind};
    ///
    /// let error = Client::builder().set("yarn.aplication.queue", "etl").build().unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::Configuration);
    /// assert!(error.to_string().contains("`yarn.application.queue`"));
    /// ```
    pub fn build(self) -> Result<Client> {
        let file = self.config_file.as_deref().map(ConfigFile::read).transpose()?;
        let ConfigFile { config, warnings } = file.unwrap_or_default();
        let context = Context {
            config: self.settings.over(config)?,
            warnings,
            hadoop_conf_dirs: self.hadoop_conf_dirs,
            user: self.user,
            sandbox: self.sandbox,
            background: Background::default(),
        };
        Ok(Client { context: Arc::new(context), fake: None })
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
        Deployment::start(&self.context, self.backend_for(&job), job, Until::Started)
    }

    /// Like [`deploy`](Self::deploy), but the handle comes as soon as YARN has accepted the
    /// application, which may then wait in its queue. It needs no client to start.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn submit(&self, job: Job) -> Deployment {
        Deployment::start(&self.context, self.backend_for(&job), job, Until::Accepted)
    }

    /// Asks the job's executable for its plan. It contacts no cluster.
    ///
    /// ```no_run
    /// # use yarnflow_client::{Client, Job};
    /// # async fn example(client: Client) -> yarnflow_client::Result<()> {
    /// let plan = client.plan(&Job::new("target/release/wordcount").parallelism(4)).await?;
    /// println!("{} needs {} slots", plan.name(), plan.slots());
    /// # Ok(())
    /// # }
    /// ```
    pub async fn plan(&self, job: &Job) -> Result<Plan> {
        let ((events, received), backend) = (Events::channel(), self.backend_for(job)?);
        let config = preparation::effective_config(&*backend, &events);
        let (graph, _) = backend.with_config(config.clone()).plan(job, Need::Plan, &events).await?;
        Ok(Plan::new(graph, &config, self.warnings(received)))
    }

    /// Makes every test that a [deployment](Self::deploy) and the job's own start would, and starts
    /// nothing.
    ///
    /// That covers the executables, the job's input and output files, and its directories for
    /// checkpoints and savepoints. On YARN it also covers the shipped files, the containers' sizes,
    /// the queue, the staging directory, the tokens and the job key. A job that starts from stored
    /// state is tried on a copy of it, on this machine, where it reads, writes and commits nothing.
    /// The queue is tried with an application that takes no container, and is killed at once.
    pub async fn check(&self, job: &Job) -> Result<Plan> {
        let (events, received) = Events::channel();
        let (backend, job) =
            preparation::prepare(&self.backend_for(job)?, job, Need::Check, &events).await?;
        preflight::check(&backend, &job, &events).await?;
        Ok(Plan::new(job.graph, &job.config, self.warnings(received)))
    }

    /// Attaches to the job of a YARN application, which may have ended. The client needs the user
    /// that deployed it.
    pub async fn attach(&self, application: ApplicationId) -> Result<JobHandle> {
        let backend = self.yarn();
        let report = backend.application(application.0).await?.report().await?;
        JobClient::attach(&*backend, &report).await.map(JobHandle)
    }

    /// Attaches to the user's job that runs under `key`, or else to the last that did, for as long
    /// as YARN remembers it.
    ///
    /// If an upgrade then replaces that job, a call that ends the job ends the new one.
    pub async fn attach_key(&self, key: &str) -> Result<JobHandle> {
        let key = JobKey::parse(key).map_err(|expected| {
            Error::new(ErrorKind::Configuration, format!("`{key}` is no job key: {expected}"))
        })?;
        let backend = self.yarn();
        let reports = backend.applications_of(&Identity::Key(key.clone())).await?;
        let Some(report) = reports.iter().max_by_key(|it| (!it.state.is_terminal(), it.id)) else {
            let message = format!("YARN knows no job of this user with the key `{key}`");
            return Err(Error::new(ErrorKind::NotFound, message));
        };
        Ok(JobHandle(JobClient::attach(&*backend, report).await?.named_by_key()))
    }

    /// Attaches to a job that this account started on this machine, with the same `TMPDIR`.
    ///
    /// A [detached](Job::detached) job is remembered for at least a week after its end.
    pub async fn attach_local(&self, job: JobId) -> Result<JobHandle> {
        let backend = self.backend(Target::Local, self.context.config.clone());
        Ok(JobHandle(JobClient::new(backend, LocalBackend::attach(job.0)?, None)))
    }

    /// The user's jobs on YARN that have not ended, oldest first. They are told from other
    /// applications by this client's `yarn.application.type`.
    pub async fn list(&self) -> Result<Vec<JobSummary>> {
        self.list_with(&JobFilter::new()).await
    }

    /// Like [`list`](Self::list), with the ended jobs that YARN still remembers.
    pub async fn list_all(&self) -> Result<Vec<JobSummary>> {
        self.list_with(&JobFilter::new().with_ended(true)).await
    }

    /// Like [`list`](Self::list), for the jobs that `filter` lets through.
    pub async fn list_with(&self, filter: &JobFilter) -> Result<Vec<JobSummary>> {
        listing::list(&*self.yarn(), filter).await
    }

    /// Removes what the user's dead applications left under this client's `yarn.staging-directory`,
    /// and returns it. One [failure](Garbage::failure) does not keep the rest from going.
    ///
    /// Jobs may run and be deployed meanwhile. What YARN cannot vouch for goes only once it is older
    /// than `yarnflow.gc.min-age`, and nothing goes unless YARN answers. Savepoints stay, and so do
    /// checkpoints in a configured directory or of a job key.
    pub async fn gc(&self) -> Result<Vec<Garbage>> {
        self.yarn().gc(false).await
    }

    /// What [`gc`](Self::gc) would remove now. It changes nothing.
    pub async fn gc_dry_run(&self) -> Result<Vec<Garbage>> {
        self.yarn().gc(true).await
    }

    /// Deletes a savepoint or a retained checkpoint. It needs no running job, and refuses a
    /// directory that is neither.
    pub async fn dispose_savepoint(&self, path: &str) -> Result<()> {
        let backend = self.yarn();
        let path = backend.resolve(path).await?;
        let disposed = backend.storage_of(&path).await?.dispose_checkpoint(&path).await;
        disposed.map_err(in_storage("cannot dispose of a savepoint"))
    }

    /// Waits until no deployment or upgrade of this client is under way, and those that were dropped
    /// have been undone. Await it before the runtime shuts down, or an application may start later.
    ///
    /// It fails if one that was dropped has failed since the last call: its application could not be
    /// killed, say, or its upgrade has left no job running.
    pub async fn settled(&self) -> Result<()> {
        self.context.background.settled().await
    }

    /// Makes `fake` take the place of every cluster.
    #[cfg(feature = "testing")]
    pub(crate) fn faked_by(self, fake: impl FnOnce(Arc<Context>) -> Arc<dyn Backend>) -> Self {
        Self { fake: Some(fake(self.context.clone())), ..self }
    }

    pub(crate) fn yarn(&self) -> Arc<dyn Backend> {
        self.backend(Target::YarnPerJob, self.context.config.clone())
    }

    fn backend_for(&self, job: &Job) -> Result<Arc<dyn Backend>> {
        let config = job.settings.over(self.context.config.clone())?;
        Ok(self.backend(config.get(&keys::TARGET), config))
    }

    fn backend(&self, target: Target, config: Config) -> Arc<dyn Backend> {
        let context = self.context.clone();
        match (&self.fake, target) {
            (Some(fake), _) => fake.with_config(config),
            (None, Target::Local) => Arc::new(LocalBackend { context, config }),
            (None, Target::YarnPerJob) => Arc::new(YarnBackend::new(context, config)),
        }
    }

    fn warnings(&self, mut events: UnboundedReceiver<Event>) -> Vec<String> {
        let received =
            std::iter::from_fn(|| events.try_recv().ok()).filter_map(|event| match event {
                Event::Warning { message } => Some(message),
                _ => None,
            });
        self.context.warnings.iter().cloned().chain(received).collect()
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("hadoop_conf_dirs", &self.context.hadoop_conf_dirs)
            .field("user", &self.context.user)
            .finish_non_exhaustive()
    }
}
