//! Jobs on this machine.

mod directory;
mod process;

use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use yarnflow_core::JobId;
use yarnflow_core::config::keys;
use yarnflow_core::graph::SlotLayout;
use yarnflow_storage::StoragePath;

use self::directory::JobDirectory;
use self::process::{Exit, MasterProcess};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::event::{Event, Events};
use crate::handle::{Cluster, Whereabouts};
use crate::pace::Pace;
use crate::plan::quote;
use crate::submission::Submission;
use crate::{Client, JobHandle, JobResult, JobStatus};

#[derive(Clone)]
pub(crate) struct LocalCluster {
    directory: JobDirectory,
    /// `None` if another client started it.
    master: Option<Arc<MasterProcess>>,
}

pub(crate) async fn deploy(
    client: &Client,
    mut submission: Submission,
    detached: bool,
    events: &Events,
    started: &mut Option<Cluster>,
) -> Result<JobHandle> {
    if !submission.config.is_set(&keys::SLOTS_PER_WORKER) {
        let slots = SlotLayout::of(&submission.graph).slots();
        let set = submission.config.set(keys::SLOTS_PER_WORKER.name(), slots.to_string());
        set.map_err(|error| Error::wrap(ErrorKind::Configuration, error))?;
    }
    let checkpoints = JobDirectory::of(submission.graph.id)?.default_checkpoint_directory();
    let checkpoints =
        StoragePath::local(checkpoints).context(ErrorKind::Io, "cannot use `TMPDIR`")?;
    submission.config.default_checkpoints_to(checkpoints.to_string());
    let cluster = LocalCluster::start(&submission, client.user(), detached)?;
    *started = Some(Cluster::Local(cluster.clone()));

    let address = cluster.await_master(submission.config.get(&keys::CLIENT_TIMEOUT)).await?;
    if let Some(address) = address.clone() {
        events.emit(Event::Started { address });
    }
    let handle = JobHandle::new(client, Cluster::Local(cluster), Some(submission.access()));
    handle.seen_at(address);
    Ok(handle)
}

pub(crate) fn attach(client: &Client, job: JobId) -> Result<JobHandle> {
    let directory = JobDirectory::of(job)?;
    directory.watch();
    if !directory.is_known() {
        let message = format!(
            "there is no job {job} on this machine; a job on YARN is found by its application id"
        );
        return Err(Error::new(ErrorKind::NotFound, message));
    }
    let access = directory.access();
    Ok(JobHandle::new(client, Cluster::Local(LocalCluster { directory, master: None }), access))
}

impl LocalCluster {
    fn start(submission: &Submission, user: Option<&str>, detached: bool) -> Result<Self> {
        let directory = JobDirectory::of(submission.graph.id)?;
        if detached {
            let own = directory.clone();
            tokio::task::spawn_blocking(move || own.sweep_others());
        }
        if submission.config.checkpoint_interval().is_some() {
            let (own, config) = (directory.clone(), &submission.config);
            let (age, restore) =
                (config.get(&keys::GC_CHECKPOINT_AGE), config.get(&keys::RESTORE_PATH));
            tokio::task::spawn_blocking(move || own.sweep_checkpoints(age, restore.as_deref()));
        }
        let start = || {
            let unwritable = format!("cannot write to `{}`", directory.path.display());
            directory.create(submission).context(ErrorKind::Io, unwritable)?;
            let cannot_run = format!("cannot run `{}`", submission.entrypoint.display());
            MasterProcess::spawn(&directory, &submission.config, user, detached)
                .context(ErrorKind::Executable, cannot_run)
        };
        let master = start().inspect_err(|_| directory.remove())?;
        Ok(Self { directory, master: Some(Arc::new(master)) })
    }

    /// Returns the address at which the master listens, or `None` if the job has already ended.
    async fn await_master(&self, timeout: Duration) -> Result<Option<String>> {
        let pace = Pace::local();
        while pace.waited() < timeout {
            match self.master.as_ref().and_then(|master| master.exit()) {
                Some(Exit { result: Some(_), .. }) => return Ok(None),
                Some(Exit { status, .. }) => {
                    return Err(Error::new(ErrorKind::NotStarted, self.death(status)));
                }
                None => {}
            }
            if let Some(address) = self.directory.address() {
                return Ok(Some(address));
            }
            let _ = tokio::time::timeout(pace.pause(), self.own_master_ended()).await;
        }
        let message = format!("the job's master did not start within {timeout:?}");
        Err(Error::new(ErrorKind::NotStarted, message))
    }

    pub(crate) fn job(&self) -> JobId {
        self.directory.job
    }

    pub(crate) fn log_file(&self) -> Option<PathBuf> {
        Some(self.directory.log_path()).filter(|path| path.exists())
    }

    /// Returns at once if another client started the master.
    pub(crate) async fn own_master_ended(&self) {
        if let Some(master) = &self.master {
            master.ended().await;
        }
    }

    pub(crate) async fn terminate(&self) {
        if let Some(master) = &self.master {
            master.terminate().await;
        }
    }

    pub(crate) fn locate(&self) -> Whereabouts {
        let exit = match self.master.as_ref().filter(|master| master.is_supervised()) {
            Some(master) => master.exit(),
            None if self.directory.is_abandoned() || self.directory.result().is_some() => {
                Some(Exit { status: None, result: self.directory.result() })
            }
            None => None,
        };
        match exit {
            None => self.directory.address().map_or(Whereabouts::Starting, Whereabouts::At),
            Some(Exit { result: Some(result), .. }) => Whereabouts::Ended(JobResult::of(&result)),
            Some(Exit { status, result: None }) => {
                let death = self.death(status);
                Whereabouts::Ended(JobResult::new(JobStatus::Failed, None, &death))
            }
        }
    }

    /// Describes a master that ended without a result.
    fn death(&self, status: Option<ExitStatus>) -> String {
        let status = status.map(|status| format!(" ({status})")).unwrap_or_default();
        let log = self.directory.end_of_log().unwrap_or_default();
        format!("the job's master ended without a result{status}{}", quote(&log))
    }
}
