//! Jobs on this machine.

mod directory;
mod process;

use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use bytes::Bytes;
use futures::FutureExt;
use http::StatusCode;
use yarnflow_core::config::keys;
use yarnflow_core::graph::SlotLayout;
use yarnflow_core::{Config, JobId, Secret};
use yarnflow_storage::StoragePath;

use self::directory::JobDirectory;
use self::process::{Exit, MasterProcess};
use super::{Backend, Cluster, Launch, MasterLocation};
use crate::access::{Access, Call};
use crate::context::Context;
use crate::error::{Error, ErrorKind, Explain, Result};
use crate::event::Events;
use crate::job::set;
use crate::pace::Pace;
use crate::planner::quote;
use crate::status::{JobResult, JobStatus};
use crate::submission::Submission;

pub(crate) struct LocalBackend {
    pub(crate) context: Arc<Context>,
    pub(crate) config: Config,
}

impl LocalBackend {
    /// The cluster of a job that any client of this account has started.
    pub(crate) fn attach(job: JobId) -> Result<Arc<dyn Cluster>> {
        let directory = JobDirectory::of(job)?;
        directory.watch();
        if !directory.is_known() {
            let message = format!(
                "there is no job {job} on this machine; a job on YARN is found by its application id"
            );
            return Err(Error::new(ErrorKind::NotFound, message));
        }
        Ok(Arc::new(LocalCluster {
            access: directory.access(),
            directory,
            master: OnceLock::new(),
        }))
    }
}

#[async_trait]
impl Backend for LocalBackend {
    fn shares_local_disk(&self) -> bool {
        true
    }

    fn context(&self) -> &Arc<Context> {
        &self.context
    }

    fn config(&self) -> &Config {
        &self.config
    }

    fn with_config(&self, config: Config) -> Arc<dyn Backend> {
        Arc::new(Self { context: self.context.clone(), config })
    }

    async fn create(&self, mut job: Submission, _: &Events) -> Result<Launch> {
        if !job.config.is_set(&keys::SLOTS_PER_WORKER) {
            let slots = SlotLayout::of(&job.graph).slots();
            set(&mut job.config, &keys::SLOTS_PER_WORKER, slots.to_string())?;
        }
        let directory = JobDirectory::of(job.graph.id)?;
        let checkpoints = StoragePath::local(directory.default_checkpoint_directory());
        let checkpoints = checkpoints.context(ErrorKind::Io, "cannot use `TMPDIR`")?;
        job.config.default_checkpoints_to(checkpoints.to_string());
        let access = Some(Access::new(job.graph.id, job.secret.clone()));
        let cluster = Arc::new(LocalCluster { directory, access, master: OnceLock::new() });

        // One step, so that no files are left without a master.
        let (own, context) = (cluster.clone(), self.context.clone());
        let submit = async move { own.start(&job, &context) }.boxed();
        Ok(Launch { cluster, upload: async { Ok(submit) }.boxed() })
    }
}

struct LocalCluster {
    directory: JobDirectory,
    /// `None` if the job had ended when it was attached to.
    access: Option<Access>,
    /// Unset if another client started it.
    master: OnceLock<MasterProcess>,
}

impl LocalCluster {
    fn start(&self, job: &Submission, context: &Context) -> Result<()> {
        let (directory, config) = (&self.directory, &job.config);
        if job.is_detached {
            let own = directory.clone();
            tokio::task::spawn_blocking(move || own.sweep_others());
        }
        if config.checkpoint_interval().is_some() {
            let own = directory.clone();
            let (age, restore) =
                (config.get(&keys::GC_CHECKPOINT_AGE), config.get(&keys::RESTORE_PATH));
            tokio::task::spawn_blocking(move || own.sweep_checkpoints(age, restore.as_deref()));
        }
        let start = || {
            let unwritable = format!("cannot write to `{}`", directory.path.display());
            directory.create(job).context(ErrorKind::Io, unwritable)?;
            let cannot_run = format!("cannot run `{}`", job.executables.entrypoint.display());
            MasterProcess::spawn(directory, job, context).context(ErrorKind::Executable, cannot_run)
        };
        let master = start().inspect_err(|_| directory.remove())?;
        self.master.get_or_init(|| master);
        Ok(())
    }

    /// Describes a master that ended without a result.
    fn death(&self, status: Option<ExitStatus>) -> String {
        let status = status.map(|status| format!(" ({status})")).unwrap_or_default();
        let log = self.directory.end_of_log().unwrap_or_default();
        format!("the job's master ended without a result{status}{}", quote(&log))
    }
}

#[async_trait]
impl Cluster for LocalCluster {
    fn job_id(&self) -> Option<JobId> {
        Some(self.directory.job)
    }

    fn secret(&self) -> Option<Secret> {
        self.access.as_ref().map(|access| access.secret.clone())
    }

    fn log_file(&self) -> Option<PathBuf> {
        Some(self.directory.log_path()).filter(|path| path.exists())
    }

    fn pace(&self) -> Pace {
        Pace::local()
    }

    async fn send(&self, address: &str, call: Call) -> Result<(StatusCode, Bytes)> {
        let gone = || Error::new(ErrorKind::Unreachable, "the job's secret is gone");
        self.access.as_ref().ok_or_else(gone)?.send(address, call).await
    }

    async fn locate(&self) -> Result<MasterLocation> {
        let master = self.master.get().filter(|master| master.is_supervised());
        let exit = match master {
            Some(master) => master.exit(),
            None if self.directory.is_abandoned() || self.directory.result().is_some() => {
                Some(Exit { status: None, result: self.directory.result() })
            }
            None => None,
        };
        Ok(match exit {
            None => match self.directory.address() {
                Some(address) => {
                    master.inspect(|master| master.has_listened());
                    MasterLocation::At(address)
                }
                None if master.is_some_and(MasterProcess::is_overdue) => {
                    let key = keys::CLIENT_TIMEOUT.name();
                    let message = format!("the job's master did not start within `{key}`");
                    return Err(Error::new(ErrorKind::NotStarted, message));
                }
                None => MasterLocation::Starting(None),
            },
            Some(Exit { result: Some(result), .. }) => {
                MasterLocation::Ended(JobResult::of(&result))
            }
            Some(Exit { status, result: None }) => {
                MasterLocation::Lost(JobResult::new(JobStatus::Failed, None, &self.death(status)))
            }
        })
    }

    async fn await_child(&self) {
        if let Some(master) = self.master.get() {
            master.ended().await;
        }
    }

    async fn kill(&self, _: &str) -> Result<()> {
        if let Some(master) = self.master.get() {
            master.terminate().await;
        }
        Ok(())
    }
}
