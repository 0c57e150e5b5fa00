//! Where jobs run: on YARN, on this machine, or in a fake cluster.
//!
//! All else in this crate reaches a cluster through [`Backend`], and one job's share of it through
//! the [`Cluster`] that a backend gives.

mod local;
mod tokens;
mod yarn;
mod yarn_error;

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::BoxFuture;
use http::StatusCode;
use yarnflow_core::config::Identity;
use yarnflow_core::launch::PlanRequest;
use yarnflow_core::{Config, JobGraph, JobId, Secret};
use yarnflow_storage::{JobDirectory, Storage, StoragePath, UpgradeLogs};
use yarnflow_yarn::{
    ApplicationFilter, ApplicationId, ApplicationReport, ApplicationState, Description,
};

pub(crate) use self::local::LocalBackend;
pub(crate) use self::yarn::YarnBackend;
use crate::access::Call;
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result, in_storage};
use crate::event::Events;
use crate::executables::{self, Need};
use crate::gc::Garbage;
use crate::job::Job;
use crate::pace::Pace;
use crate::planner;
use crate::scratch::Scratch;
use crate::status::JobResult;
use crate::submission::{Executables, Submission};

/// One user's view of a cluster, with one set of settings. Making one contacts nothing.
///
/// The methods that fail by default need applications, which only YARN has.
#[async_trait]
pub(crate) trait Backend: Send + Sync {
    fn context(&self) -> &Arc<Context>;

    fn config(&self) -> &Config;

    /// The same cluster and user, with other settings.
    fn with_config(&self, config: Config) -> Arc<dyn Backend>;

    /// A storage that reaches `path`.
    async fn storage_of(&self, path: &StoragePath) -> Result<Storage> {
        self.context().storage_of(path, self.config()).await
    }

    /// Finds the job's executables, and has one of them plan it unless it has a plan.
    async fn plan(
        &self,
        job: &Job,
        need: Need,
        events: &Events,
    ) -> Result<(JobGraph, Executables)> {
        let found =
            executables::find(self.context(), job, self.config(), need, self.shares_local_disk())
                .await?;
        let request = PlanRequest { program: job.program.clone(), config: self.config().clone() };
        let graph = match &job.plan {
            Some(plan) => plan.graph_for(&request)?,
            None => {
                let path = found.planner.as_ref().unwrap_or(&job.executable);
                // A local job takes milliseconds, of which a cleaner's start would be a share.
                let scratch =
                    if self.shares_local_disk() { Scratch::new() } else { Scratch::guarded() }?;
                planner::plan(&self.context().sandbox, path, &request, &scratch, events).await?
            }
        };
        Ok((graph, found))
    }

    /// Tries the job's executable on a savepoint. It gets a local copy, because it has neither this
    /// client's user nor its site files.
    async fn try_restore(
        &self,
        job: &Submission,
        savepoint: &StoragePath,
        events: &Events,
    ) -> Result<()> {
        let Some(path) = &job.executables.planner else {
            events.warn("the job has a stored plan, so its code is not tried on the state".into());
            return Ok(());
        };
        let (scratch, mut local) = (Scratch::guarded()?, savepoint.clone());
        if !savepoint.is_local() {
            local = scratch.entry("savepoint")?;
            let copied = self.storage_of(savepoint).await?.copy(savepoint, &local, 0o600).await;
            copied.map_err(in_storage("cannot copy the savepoint, to try the job on it"))?;
        }
        let request =
            PlanRequest { program: job.graph.program.clone(), config: job.config.clone() };
        planner::try_restore(&self.context().sandbox, path, &request, (&scratch, &local), events)
            .await
    }

    /// Whether a job sees this machine's files, and uses no others of that name.
    fn shares_local_disk(&self) -> bool {
        false
    }

    /// Adds the settings that follow from a job's graph on this cluster.
    fn size_cluster(&self, _: &JobGraph, _: &mut Config) -> Result<()> {
        Ok(())
    }

    /// Makes the cluster's own tests of a job, and starts nothing. It returns the warnings that
    /// [`create`](Self::create) would give.
    async fn check(&self, _: &Submission, _: &Events) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Gives the job a cluster, for which nothing has been written or started yet.
    async fn create(&self, job: Submission, events: &Events) -> Result<Launch>;

    /// The applications that `filter` lets through, oldest first.
    async fn applications(&self, _: ApplicationFilter) -> Result<Vec<ApplicationReport>> {
        Err(not_on_yarn())
    }

    /// The user that it acts as.
    async fn user(&self) -> Result<String> {
        Err(not_on_yarn())
    }

    /// The cluster of an application whose files are in this backend's staging directory.
    async fn application(&self, _: ApplicationId) -> Result<Arc<dyn Cluster>> {
        Err(not_on_yarn())
    }

    /// The same backend, with the staging directory of this application.
    async fn beside(&self, _: &ApplicationReport) -> Result<Arc<dyn Backend>> {
        Err(not_on_yarn())
    }

    /// The directory that the applications of `identity` share.
    async fn job_directory(&self, _: &Identity) -> Result<JobDirectory> {
        Err(not_on_yarn())
    }

    /// The logs of the user's upgrades.
    async fn upgrade_logs(&self) -> Result<UpgradeLogs> {
        Err(not_on_yarn())
    }

    /// Finds what dead applications have left, and removes it unless this is a dry run.
    async fn gc(&self, _is_dry_run: bool) -> Result<Vec<Garbage>> {
        Ok(Vec::new())
    }
}

impl dyn Backend + '_ {
    /// Makes `path` mean the same in every process and on every machine.
    pub(crate) async fn resolve(&self, path: &str) -> Result<StoragePath> {
        let parsed = StoragePath::parse(path);
        let parsed = parsed.map_err(|error| Error::wrap(ErrorKind::Configuration, error))?;
        if parsed.is_local() || parsed.authority().is_some() {
            return Ok(parsed);
        }
        let storage = self.storage_of(&parsed).await?;
        storage.qualify(&parsed).map_err(in_storage(format!("cannot use `{path}`")))
    }

    /// The user's applications that have `identity`, oldest first.
    pub(crate) async fn applications_of(
        &self,
        identity: &Identity,
    ) -> Result<Vec<ApplicationReport>> {
        let (user, tag) = (Some(self.user().await?), Some(identity.tag()));
        self.applications(ApplicationFilter { user, application_type: None, tag, with_ended: true })
            .await
    }

    /// What YARN knows of an application, if anything.
    pub(crate) async fn report(&self, id: ApplicationId) -> Result<Option<ApplicationReport>> {
        match self.application(id).await?.report().await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            report => report.map(Some),
        }
    }
}

/// A cluster, and the steps that start it. Nothing happens until they are awaited.
pub(crate) struct Launch {
    pub(crate) cluster: Arc<dyn Cluster>,
    /// Writes the job's files, and gives the next step.
    pub(crate) upload: BoxFuture<'static, Result<Submit>>,
}

/// Hands a cluster to whatever starts its master.
pub(crate) type Submit = BoxFuture<'static, Result<()>>;

/// The master and the workers of one job, and its files.
#[async_trait]
pub(crate) trait Cluster: Send + Sync {
    fn application_id(&self) -> Option<ApplicationId> {
        None
    }

    /// The job's id, once it is [known](Self::connect).
    fn job_id(&self) -> Option<JobId>;

    fn secret(&self) -> Option<Secret>;

    fn log_file(&self) -> Option<PathBuf> {
        None
    }

    /// How often it may be asked where its master is.
    fn pace(&self) -> Pace {
        Pace::remote()
    }

    /// Reads the job's id and secret, unless they are known.
    async fn connect(&self) -> Result<()> {
        Ok(())
    }

    /// The status and the body with which the master at `address` answers.
    async fn send(&self, address: &str, call: Call) -> Result<(StatusCode, Bytes)>;

    /// Fails as [`ErrorKind::NotFound`] if YARN does not know the application.
    async fn report(&self) -> Result<ApplicationReport> {
        Err(Error::new(ErrorKind::NotFound, "YARN does not know a local job"))
    }

    /// Where the master is. This also removes the files of a job that has ended.
    async fn locate(&self) -> Result<MasterLocation>;

    /// Whether the master has accepted a stop or a cancellation.
    async fn is_ending(&self) -> Result<bool> {
        Err(not_on_yarn())
    }

    /// Waits for the master's end, if it is a child of this process.
    async fn await_child(&self) {}

    /// Ends the master by force. It succeeds if there is none.
    async fn kill(&self, reason: &str) -> Result<()>;

    async fn has_files(&self) -> Result<bool> {
        Ok(true)
    }

    /// Without its files, even an application that escaped a kill cannot start a container.
    async fn remove_files(&self) -> Result<()> {
        Ok(())
    }

    /// The job as it was uploaded, while its files last.
    async fn description(&self) -> Result<Option<Description>> {
        Err(not_on_yarn())
    }

    /// Gives the job fresh tokens until it ends, if it needs any.
    async fn keep_tokens_fresh(&self) -> Result<()> {
        Ok(())
    }
}

/// What a cluster knows about its job, without asking the master.
pub(crate) enum MasterLocation {
    /// No master runs at the moment, perhaps for a known reason.
    Starting(Option<String>),
    /// The master's REST endpoint is at this `host:port`.
    At(String),
    /// A master has ended the job.
    Ended(JobResult),
    /// The job was killed, or its masters have crashed.
    Lost(JobResult),
}

impl MasterLocation {
    pub(crate) fn of(report: &ApplicationReport) -> Self {
        let reason = Some(report.diagnostics.trim().to_owned()).filter(|it| !it.is_empty());
        match (report.state, &report.master) {
            (ApplicationState::Finished, _) => Self::Ended(JobResult::of_report(report)),
            (state, _) if state.is_terminal() => Self::Lost(JobResult::of_report(report)),
            (_, Some(address)) => Self::At(address.to_string()),
            (_, None) => Self::Starting(reason),
        }
    }
}

fn not_on_yarn() -> Error {
    Error::new(ErrorKind::Refused, "only a job on YARN can do this, and this one is local")
}
