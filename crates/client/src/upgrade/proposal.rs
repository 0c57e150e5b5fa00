//! All that an upgrade does before it goes on record, while the old job runs on.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use async_recursion::async_recursion as boxed;
use yarnflow_core::config::keys;
use yarnflow_core::{Config, TriggerId};
use yarnflow_storage::{Build, UpgradeLog, UpgradePhase, UpgradeRecord};
use yarnflow_yarn::ApplicationId;

use super::builds::{ACCESS_KEYS, submission_of};
use super::record::{self, Side, UNREADABLE};
use super::trial_period::{await_failure, last_checkpoint, outlives_cancellation};
use crate::backend::{Backend, Cluster};
use crate::error::{Error, ErrorKind, Result, in_storage};
use crate::event::{Event, Events};
use crate::executables::Need;
use crate::job::{Job, Settings, set};
use crate::job_client::JobClient;
use crate::savepoint::{Purpose, Request};
use crate::status::JobStatus;
use crate::submission::Submission;
use crate::{preflight, preparation};

/// What an upgrade changes.
#[derive(Clone, Default)]
pub(crate) struct Changes {
    pub(crate) executable: Option<PathBuf>,
    pub(crate) args: Option<Vec<OsString>>,
    pub(crate) settings: Settings,
    pub(crate) savepoint_directory: Option<String>,
}

/// An upgrade that is being prepared.
pub(crate) struct Proposal {
    old: JobClient,
    events: Events,
    id: TriggerId,
    /// The applications that hold the builds' files.
    staged: Vec<Arc<dyn Cluster>>,
    /// The savepoint that is being taken for the trial, or has been.
    sample: Option<Request>,
}

/// An upgrade that has passed every test, and the log that it goes into after this version.
pub(crate) struct Prepared(UpgradeLog, u64, UpgradeRecord);

impl Proposal {
    pub(crate) fn new(old: JobClient, events: Events) -> Self {
        Self { old, events, id: TriggerId::random(), staged: Vec::new(), sample: None }
    }

    /// Checks both builds against the cluster, tries the next one on the job's state, and uploads
    /// both. Follow it with [`publish`](Self::publish) or [`withdraw`](Self::withdraw), also if it
    /// is dropped.
    #[boxed]
    pub(crate) async fn prepare(&mut self, changes: &Changes) -> Result<Prepared> {
        let (application, log, version) = self.check_upgradable().await?;
        let (previous, next) = self.plan(changes, application).await?;
        let [previous_backend, next_backend] =
            [&previous, &next].map(|it| self.old.backend.with_config(it.config.clone()));
        next_backend.check(&next, &self.events).await?;
        preflight::check_paths(&next_backend, &next, true).await?;
        let checked = previous_backend.check(&previous, &self.events).await;
        checked.map_err(|error| error.during("the old job could not be started again"))?;

        self.events.emit(Event::CheckingState);
        let sample =
            Request::new(&self.old, Purpose::RunOn, changes.savepoint_directory.as_deref()).await?;
        let savepoint_directory = sample.directory.clone();
        let state = self.state(sample, &previous.config).await?;
        preflight::try_restore(
            &next_backend,
            &next,
            &next_backend.resolve(&state).await?,
            &self.events,
        )
        .await?;

        let previous = self.stage(&*previous_backend, previous).await?;
        let next = self.stage(&*next_backend, next).await?;
        let (id, phase, old) = (self.id, UpgradePhase::Proposed, application);
        let record = UpgradeRecord {
            id,
            phase,
            old,
            previous,
            next,
            savepoint_directory,
            rollback_cause: None,
        };
        Ok(Prepared(log, version, record))
    }

    /// Puts the upgrade on record, and returns its log and its id.
    #[boxed]
    pub(crate) async fn publish(
        mut self,
        Prepared(log, version, record): Prepared,
    ) -> Result<(UpgradeLog, TriggerId)> {
        if let Err(leftover) = self.remove_sample().await {
            self.events.warn(format!("{leftover:#}"));
        }
        match log.append(version, &record).await {
            Ok(true) => Ok((log, record.id)),
            Ok(false) => Err(self.withdraw_after(under_way()).await),
            Err(error) => {
                let message = "the upgrade may be on record; finish it or roll it back";
                Err(Error::new(ErrorKind::InDoubt, message).because(error))
            }
        }
    }

    /// Removes what was written for the upgrade.
    #[boxed]
    pub(crate) async fn withdraw(&mut self) -> Result<()> {
        let mut removed = self.remove_sample().await;
        for files in &self.staged {
            removed = removed.and(files.remove_files().await);
        }
        removed
    }

    /// Withdraws the upgrade because of `error`, which matters more than a leftover.
    pub(crate) async fn withdraw_after(mut self, error: Error) -> Error {
        if let Err(leftover) = self.withdraw().await {
            self.events.warn(format!("{leftover:#}"));
        }
        error
    }

    async fn check_upgradable(&self) -> Result<(ApplicationId, UpgradeLog, u64)> {
        let Some(application) = self.old.cluster.application_id() else {
            let message =
                "only a job on YARN can be upgraded; stop a local one and run it with `-s`";
            return Err(Error::new(ErrorKind::Refused, message));
        };
        let log = record::log_of(&self.old, application).await?;
        let latest = log.latest().await.map_err(in_storage(UNREADABLE))?;
        match record::find(&self.old).await?.map(|(_, _, record)| record) {
            Some(record) if record.phase.is_open() => return Err(under_way()),
            Some(UpgradeRecord { old, phase: UpgradePhase::Completed { .. }, .. })
                if old == application =>
            {
                return Err(Error::new(ErrorKind::Ended, "the job has been upgraded already"));
            }
            _ => {}
        }
        match self.old.result().await? {
            Some(result) if result.status != JobStatus::Failed => {
                Err(Error::new(ErrorKind::Ended, "the job has ended, so it cannot be upgraded"))
            }
            _ if latest.as_ref().is_some_and(|(_, record)| record.phase.is_open()) => {
                Err(under_way())
            }
            _ => Ok((application, log, latest.map_or(0, |(version, _)| version))),
        }
    }

    /// The old job and the new one, each under its request id.
    #[boxed]
    async fn plan(
        &self,
        changes: &Changes,
        application: ApplicationId,
    ) -> Result<(Submission, Submission)> {
        let Some(description) = self.old.cluster.description().await? else {
            let (kind, remedy) = match self.old.result().await? {
                Some(_) => (ErrorKind::Ended, "deploy it again from its checkpoint"),
                None => (ErrorKind::Refused, "stop it, and deploy it again from that savepoint"),
            };
            let message = format!("the job's files are gone, so it cannot be upgraded; {remedy}");
            return Err(Error::new(kind, message));
        };
        if !description.has_shipped_files {
            self.events
                .warn("the job's shipped files are read from their original paths again".into());
        }
        let mut previous = submission_of(description);
        let (config, executables) = (&mut previous.config, &previous.executables);
        // These were about the old job's own start.
        config.unset(&keys::RESTORE_PATH);
        config.unset(&keys::JOB_START);
        config.unset(&keys::ALLOW_UNCLAIMED_STATE);
        config.unset(&keys::ACCEPT_LOST_TRANSACTIONS);
        config.unset(&keys::RESTART_BEFORE_CHECKPOINT);
        set(config, &keys::PIPELINE_NAME, &previous.graph.name)?;

        let mut job = Job::new(changes.executable.as_ref().unwrap_or(&executables.taskexecutor));
        if executables.entrypoint != executables.taskexecutor {
            job.entrypoint.clone_from(&executables.entrypoint);
        }
        job.program.job.clone_from(&previous.graph.program.job);
        job.program.args.clone_from(changes.args.as_ref().unwrap_or(&previous.graph.program.args));
        let mut changed = changes.settings.over(config.clone())?;
        refuse_what_cannot_change(config, &mut changed)?;
        config.adopt(&changed, &ACCESS_KEYS);
        let backend = self.old.backend.with_config(changed);
        let (_, mut next) =
            preparation::prepare(&backend, &job, Need::Deployment, &self.events).await?;

        let has_checkpoints = next.config.checkpoint_interval().is_some();
        if !has_checkpoints {
            self.events.warn(format!(
                "without `{}`, the new job is rolled back only if it fails before its tasks run",
                keys::CHECKPOINT_INTERVAL.name()
            ));
        }
        // A job without checkpoints would lose its restart strategy permanently.
        if has_checkpoints || !next.config.is_set(&keys::RESTART_STRATEGY) {
            set(&mut next.config, &keys::RESTART_BEFORE_CHECKPOINT, "false")?;
        }
        for (job, side) in [(&mut previous, Side::Previous), (&mut next, Side::Next)] {
            set(&mut job.config, &keys::REQUEST_ID, side.request_id(application, self.id))?;
        }
        Ok((previous, next))
    }

    /// A savepoint of the old job, or its last checkpoint if it keeps failing or has failed.
    #[boxed]
    async fn state(&mut self, sample: Request, config: &Config) -> Result<String> {
        let (old, sample) = (&self.old, self.sample.insert(sample));
        let is_kept = outlives_cancellation(config);
        let taken = tokio::select! {
            biased;
            () = await_failure(old) => None,
            taken = async { sample.take(old).await?.in_time() } => Some(taken),
        };
        let error = match taken {
            Some(Ok(savepoint)) => return Ok(savepoint),
            Some(Err(error)) => Some(error),
            None => None,
        };
        self.sample = None;
        let has_failed = old.result().await?.is_some_and(|it| it.status == JobStatus::Failed);
        match error {
            Some(error) if !has_failed && error.kind() != ErrorKind::Busy => Err(error),
            _ => last_checkpoint(old).await?.filter(|_| is_kept || has_failed).ok_or_else(|| {
                let message = "the job is failing, and has no checkpoint that would outlive it; cancel \
                               it, and deploy the new build";
                error.unwrap_or_else(|| Error::new(ErrorKind::Refused, message))
            }),
        }
    }

    #[boxed]
    async fn stage(&mut self, backend: &dyn Backend, job: Submission) -> Result<Build> {
        let no_identity = || Error::new(ErrorKind::Refused, "the job cannot be staged");
        let directory =
            backend.job_directory(&job.config.identity().ok_or_else(no_identity)?).await?;
        let launch = backend.create(job, &Events::discarded()).await?;
        self.staged.push(launch.cluster.clone());
        drop(launch.upload.await?);
        let files = launch.cluster.application_id().ok_or_else(no_identity)?;
        Ok(Build { files, job_directory: directory.path().clone() })
    }

    /// Asking again gives the path of the same savepoint, once it is complete.
    async fn remove_sample(&mut self) -> Result<()> {
        let Some(sample) = self.sample.take() else { return Ok(()) };
        let Ok(path) = async { sample.take(&self.old).await?.in_time() }.await else {
            return Ok(());
        };
        let path = self.old.backend.resolve(&path).await?;
        let removed = self.old.backend.storage_of(&path).await?.dispose_checkpoint(&path).await;
        removed.map_err(in_storage(format!("{path} is left behind")))
    }
}

fn under_way() -> Error {
    Error::new(
        ErrorKind::Conflict,
        "another upgrade of the job is under way; finish it or roll it back",
    )
}

fn refuse_what_cannot_change(old: &Config, new: &mut Config) -> Result<()> {
    // It may have been given to find the job, in another spelling. The upgrade's record lies there.
    new.unset(&keys::YARN_STAGING_DIRECTORY);
    new.adopt(old, &[keys::YARN_STAGING_DIRECTORY.name()]);
    let key = if new.get(&keys::TARGET) != old.get(&keys::TARGET) {
        keys::TARGET.name()
    } else if new.get(&keys::JOB_KEY) != old.get(&keys::JOB_KEY) {
        keys::JOB_KEY.name()
    } else if new.is_set(&keys::RESTORE_PATH) {
        keys::RESTORE_PATH.name()
    } else if new.is_set(&keys::JOB_START) {
        keys::JOB_START.name()
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::Configuration, format!("an upgrade cannot change `{key}`")))
}
