//! The fake cluster's YARN, as a client sees it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use futures::FutureExt;
use http::StatusCode;
use tokio::sync::mpsc;
use yarnflow_core::config::{Identity, keys};
use yarnflow_core::launch::PlanRequest;
use yarnflow_core::{Config, JobGraph, JobId, JobStatus, Secret};
use yarnflow_hadoop::AttemptId;
use yarnflow_storage::{JobDirectory, MemoryFiles, Storage, StoragePath, UpgradeLogs};
use yarnflow_yarn::{
    ApplicationFilter, ApplicationId, ApplicationReport, ApplicationState, Description,
    FinalStatus, Resource,
};

use super::world::{Application, Connection, Operation};
use super::{master, rest};
use crate::access::Call;
use crate::backend::{Backend, Cluster, Launch, MasterLocation};
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::event::{Event, Events};
use crate::executables::Need;
use crate::ids;
use crate::job::{Job, set};
use crate::savepoint::Purpose;
use crate::submission::{Executables, Submission};

#[derive(Clone)]
pub(super) struct FakeBackend {
    pub(super) context: Arc<Context>,
    pub(super) config: Config,
    pub(super) connection: Arc<Connection>,
}

impl FakeBackend {
    fn user_name(&self) -> String {
        self.context.user.clone().unwrap_or_else(|| "user".into())
    }

    fn storage(&self) -> Storage {
        Storage::in_memory(self.connection.world.files.clone(), self.connection.clone())
    }

    fn path(&self, name: &str) -> StoragePath {
        let root = StoragePath::parse(MemoryFiles::URL).expect("the fake's own URL is valid");
        root.join("user").join(&self.user_name()).join(name)
    }

    fn directory_of(&self, identity: &Identity) -> StoragePath {
        self.path(&identity.tag().replace(':', "-"))
    }

    fn cluster(&self, id: ApplicationId, job: Option<JobId>) -> Arc<dyn Cluster> {
        let job = job.map_or_else(Default::default, Into::into);
        Arc::new(FakeApplication {
            id,
            job,
            user: self.user_name(),
            connection: self.connection.clone(),
        })
    }

    fn submit(&self, id: ApplicationId, name: String) -> String {
        let (config, world) = (&self.config, &self.connection.world);
        let queue = config.get(&keys::YARN_QUEUE).unwrap_or_else(|| "default".into());
        let tags = config.get(&keys::YARN_TAGS).unwrap_or_default().to_lowercase();
        let tags = tags.split(',').map(|tag| tag.trim().to_owned()).filter(|tag| !tag.is_empty());
        let report = ApplicationReport {
            id,
            user: self.user_name(),
            queue: queue.clone(),
            name: config.get(&keys::YARN_NAME).unwrap_or(name),
            application_type: config.get(&keys::YARN_TYPE),
            tags: tags.chain(config.identity().map(|it| it.tag())).collect(),
            state: ApplicationState::Accepted,
            final_status: FinalStatus::Undefined,
            started: SystemTime::now(),
            runtime: Duration::ZERO,
            containers: 0,
            resources: Resource { memory_mb: 0, vcores: 0 },
            diagnostics: if *world.is_queue_full.borrow() { "The queue is full." } else { "" }
                .into(),
            attempt: Some(AttemptId { application: id, number: 1 }),
            master: None,
            tracking_url: format!("http://fake/proxy/{id}/"),
        };
        let ((commands, inbox), status) = (mpsc::unbounded_channel(), JobStatus::Initializing);
        let (failure, checkpoints, operations, result) = Default::default();
        let application =
            Application { report, commands, status, failure, checkpoints, operations, result };
        world.state.lock().applications.insert(id, application);
        let directory = config.identity().map(|identity| self.directory_of(&identity));
        tokio::spawn(master::run(world.clone(), id, directory, self.path("checkpoints"), inbox));
        queue
    }
}

#[async_trait]
impl Backend for FakeBackend {
    fn context(&self) -> &Arc<Context> {
        &self.context
    }

    fn config(&self) -> &Config {
        &self.config
    }

    fn with_config(&self, config: Config) -> Arc<dyn Backend> {
        Arc::new(Self { config, ..self.clone() })
    }

    async fn storage_of(&self, _: &StoragePath) -> Result<Storage> {
        Ok(self.storage())
    }

    async fn plan(&self, job: &Job, _: Need, _: &Events) -> Result<(JobGraph, Executables)> {
        let (config, program) = (self.config.clone(), job.program.clone());
        let graph = match &job.plan {
            Some(plan) => plan.graph_for(&PlanRequest { program, config })?,
            None => {
                self.connection.begin(Operation::Plan).await?;
                let file = job.executable.file_name().unwrap_or_default().to_string_lossy();
                let name =
                    config.get(&keys::PIPELINE_NAME).or(program.job.clone()).unwrap_or(file.into());
                let (key_groups, shape) =
                    (config.get(&keys::KEY_GROUPS).get(), [config.get(&keys::PARALLELISM).get()]);
                JobGraph {
                    name,
                    program,
                    key_groups,
                    bounded: false,
                    ..JobGraph::stand_in(&shape).renewed()
                }
            }
        };
        let (entrypoint, taskexecutor) = (job.entrypoint.clone(), job.executable.clone());
        Ok((graph, Executables { entrypoint, taskexecutor, ..Executables::default() }))
    }

    async fn try_restore(&self, _: &Submission, _: &StoragePath, _: &Events) -> Result<()> {
        self.connection.begin(Operation::Restore).await
    }

    async fn create(&self, job: Submission, events: &Events) -> Result<Launch> {
        self.connection.begin(Operation::Report).await?;
        let sequence = {
            let mut state = self.connection.world.state.lock();
            state.last_id += 1;
            state.last_id
        };
        let Submission { mut config, graph, executables, .. } = job;
        set(&mut config, &keys::ENTRYPOINT_EXECUTABLE, executables.entrypoint.to_string_lossy())?;
        set(
            &mut config,
            &keys::TASKEXECUTOR_EXECUTABLE,
            executables.taskexecutor.to_string_lossy(),
        )?;
        let id = ApplicationId { cluster_timestamp: 1, sequence };
        let (cluster, backend, events) =
            (self.cluster(id, Some(graph.id)), self.clone(), events.clone());
        let upload = async move {
            backend.connection.begin(Operation::Upload).await?;
            let (name, description) =
                (graph.name.clone(), Description { graph, config, has_shipped_files: true });
            backend.connection.world.state.lock().staged.insert(id, description);
            let submit = async move {
                backend.connection.begin(Operation::Submit).await?;
                let queue = backend.submit(id, name);
                events.emit(Event::Submitted { application_id: ids::ApplicationId(id) });
                events.emit(Event::Queued { queue });
                Ok(())
            };
            Ok(submit.boxed())
        };
        Ok(Launch { cluster, upload: upload.boxed() })
    }

    async fn applications(&self, filter: ApplicationFilter) -> Result<Vec<ApplicationReport>> {
        self.connection.begin(Operation::Report).await?;
        let state = self.connection.world.state.lock();
        let reports = state.applications.values().map(|it| &it.report).filter(|it| {
            filter.user.as_ref().is_none_or(|user| *user == it.user)
                && filter.application_type.as_ref().is_none_or(|kind| *kind == it.application_type)
                && filter.tag.as_ref().is_none_or(|tag| it.tags.contains(tag))
                && (filter.with_ended || !it.state.is_terminal())
        });
        Ok(reports.cloned().collect())
    }

    async fn user(&self) -> Result<String> {
        Ok(self.user_name())
    }

    async fn application(&self, id: ApplicationId) -> Result<Arc<dyn Cluster>> {
        Ok(self.cluster(id, None))
    }

    async fn beside(&self, _: &ApplicationReport) -> Result<Arc<dyn Backend>> {
        Ok(Arc::new(self.clone()))
    }

    async fn job_directory(&self, identity: &Identity) -> Result<JobDirectory> {
        Ok(JobDirectory::new(self.storage(), self.directory_of(identity)))
    }

    async fn upgrade_logs(&self) -> Result<UpgradeLogs> {
        Ok(UpgradeLogs::new(self.storage(), self.path("upgrades")))
    }
}

struct FakeApplication {
    id: ApplicationId,
    job: std::sync::OnceLock<JobId>,
    user: String,
    connection: Arc<Connection>,
}

impl FakeApplication {
    fn check_owner(&self) -> Result<()> {
        match self.connection.world.state.lock().applications.get(&self.id) {
            Some(it) if it.report.user != self.user => Err(Error::new(
                ErrorKind::PermissionDenied,
                format!("{} is another user's", self.id),
            )),
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl Cluster for FakeApplication {
    fn application_id(&self) -> Option<ApplicationId> {
        Some(self.id)
    }

    fn job_id(&self) -> Option<JobId> {
        self.job.get().copied()
    }

    fn secret(&self) -> Option<Secret> {
        None
    }

    async fn connect(&self) -> Result<()> {
        if self.job.get().is_none() {
            self.connection.begin(Operation::Storage).await?;
            self.check_owner()?;
            let job = self.connection.world.state.lock().staged.get(&self.id).map(|it| it.graph.id);
            let job =
                job.ok_or_else(|| Error::new(ErrorKind::NotFound, "the job's files are gone"))?;
            self.job.get_or_init(|| job);
        }
        Ok(())
    }

    async fn send(&self, _: &str, call: Call) -> Result<(StatusCode, Bytes)> {
        self.connection.begin(Operation::Request).await?;
        rest::answer(&self.connection.world, self.id, call).await
    }

    async fn report(&self) -> Result<ApplicationReport> {
        self.connection.begin(Operation::Report).await?;
        let report = self
            .connection
            .world
            .state
            .lock()
            .applications
            .get(&self.id)
            .map(|it| it.report.clone());
        report.ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("YARN does not know {}", self.id))
        })
    }

    async fn locate(&self) -> Result<MasterLocation> {
        Ok(MasterLocation::of(&self.report().await?))
    }

    async fn is_ending(&self) -> Result<bool> {
        self.connection.begin(Operation::Storage).await?;
        let state = self.connection.world.state.lock();
        let mut operations =
            state.applications.get(&self.id).into_iter().flat_map(|it| it.operations.values());
        Ok(operations.any(|(purpose, outcome)| {
            matches!(purpose, Purpose::Suspend | Purpose::Drain)
                && outcome.as_ref().is_none_or(|it| it.location.is_some())
        }))
    }

    async fn kill(&self, reason: &str) -> Result<()> {
        self.connection.begin(Operation::Kill).await?;
        self.check_owner().map(|()| self.connection.world.kill(self.id, reason))
    }

    async fn has_files(&self) -> Result<bool> {
        self.connection.begin(Operation::Storage).await?;
        Ok(self.connection.world.state.lock().staged.contains_key(&self.id))
    }

    async fn remove_files(&self) -> Result<()> {
        self.connection.begin(Operation::Storage).await?;
        self.connection.world.state.lock().staged.remove(&self.id);
        Ok(())
    }

    async fn description(&self) -> Result<Option<Description>> {
        self.connection.begin(Operation::Storage).await?;
        let state = self.connection.world.state.lock();
        Ok(state.staged.get(&self.id).or(state.failed.get(&self.id)).cloned())
    }
}
