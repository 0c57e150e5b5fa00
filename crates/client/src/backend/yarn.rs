//! Jobs in a YARN application of their own.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::FutureExt;
use http::StatusCode;
use tokio::sync::OnceCell;
use yarnflow_core::config::{Identity, keys};
use yarnflow_core::graph::SlotLayout;
use yarnflow_core::launch::JOB_GRAPH_FILE;
use yarnflow_core::{Config, JobGraph, JobId, Secret, describe};
use yarnflow_storage::{JobDirectory, Storage, StoragePath, UpgradeLogs};
use yarnflow_yarn::{
    ApplicationFilter, ApplicationId, ApplicationReport, ApplicationState, Description, JobFiles,
    UploadProgress, YarnApplication, YarnClusterDescriptor,
};

use super::yarn_error::{in_yarn, kind};
use super::{Backend, Cluster, Launch, MasterLocation, tokens};
use crate::access::{Access, Call};
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result, in_storage};
use crate::event::{Event, Events};
use crate::gc::Garbage;
use crate::ids;
use crate::job::set;
use crate::status::{JobResult, JobStatus};
use crate::submission::Submission;

const UNDEPLOYABLE: &str = "cannot deploy the job";

pub(crate) struct YarnBackend {
    context: Arc<Context>,
    config: Config,
    /// Made on first use, since that reads Hadoop's site files and logs in.
    descriptor: OnceCell<YarnClusterDescriptor>,
}

impl YarnBackend {
    pub(crate) fn new(context: Arc<Context>, config: Config) -> Self {
        Self { context, config, descriptor: OnceCell::new() }
    }

    async fn descriptor(&self) -> Result<&YarnClusterDescriptor> {
        let open = async {
            let (site, login) = self.context.hadoop(&self.config).await?;
            YarnClusterDescriptor::new(self.config.clone(), site, login).map_err(|error| {
                let kind = Some(kind(&error)).filter(|it| *it == ErrorKind::Authentication);
                Error::new(kind.unwrap_or(ErrorKind::Configuration), "cannot use YARN")
                    .because(error)
            })
        };
        self.descriptor.get_or_try_init(|| open).await
    }
}

#[async_trait]
impl Backend for YarnBackend {
    fn context(&self) -> &Arc<Context> {
        &self.context
    }

    fn config(&self) -> &Config {
        &self.config
    }

    fn with_config(&self, config: Config) -> Arc<dyn Backend> {
        Arc::new(Self::new(self.context.clone(), config))
    }

    async fn storage_of(&self, path: &StoragePath) -> Result<Storage> {
        match self.descriptor.get() {
            Some(descriptor) => Ok(descriptor.storage().clone()),
            None => self.context.storage_of(path, &self.config).await,
        }
    }

    fn size_cluster(&self, graph: &JobGraph, config: &mut Config) -> Result<()> {
        if config.get(&keys::SINGLE_CONTAINER) {
            set(config, &keys::SLOTS_PER_WORKER, SlotLayout::of(graph).slots().to_string())?;
            if !config.is_set(&keys::WORKER_MEMORY) {
                // With the master's share this is 1,024 MB, the step in which YARN allocates.
                set(config, &keys::WORKER_MEMORY, "768m")?;
            }
        }
        Ok(())
    }

    async fn check(&self, job: &Submission, events: &Events) -> Result<Vec<String>> {
        let descriptor = self.descriptor().await?;
        let rehearsal = async {
            let prepared = descriptor.prepare(files_of(job)).await?;
            descriptor.rehearse(&prepared).await?;
            Ok(Vec::from_iter(prepared.token_warning().map(String::from)))
        };
        let rehearsal = events.with_waits_of(descriptor.storage(), rehearsal);
        rehearsal.await.map_err(in_yarn("the job could not be deployed"))
    }

    async fn create(&self, job: Submission, events: &Events) -> Result<Launch> {
        let (descriptor, events) = (self.descriptor().await?.clone(), events.clone());
        let prepared =
            events.with_waits_of(descriptor.storage(), descriptor.prepare(files_of(&job)));
        let prepared = prepared.await.map_err(in_yarn(UNDEPLOYABLE))?;
        prepared.token_warning().into_iter().for_each(|warning| events.warn(warning.to_owned()));
        let application = prepared.application().clone();
        let access = Access::new(job.graph.id, job.secret.clone()).on_yarn(&application);
        let storage = descriptor.storage().clone();
        let cluster = YarnCluster { application, storage, access: access.into() };

        let upload = async move {
            let progress =
                |UploadProgress { sent, total }| events.emit(Event::Uploading { sent, total });
            let uploaded =
                events.with_waits_of(descriptor.storage(), descriptor.upload(prepared, &progress));
            let uploaded = uploaded.await.map_err(in_yarn(UNDEPLOYABLE))?;
            // It may hold the local copy of an executable.
            drop(job);
            let submit = async move {
                let report = descriptor.deploy_job_cluster(uploaded).await;
                let ApplicationReport { id, queue, .. } = report.map_err(in_yarn(UNDEPLOYABLE))?;
                events.emit(Event::Submitted { application_id: ids::ApplicationId(id) });
                events.emit(Event::Queued { queue });
                Ok(())
            };
            Ok(submit.boxed())
        };
        Ok(Launch { cluster: Arc::new(cluster), upload: upload.boxed() })
    }

    async fn applications(&self, filter: ApplicationFilter) -> Result<Vec<ApplicationReport>> {
        self.descriptor().await?.applications(filter).await.map_err(in_yarn("cannot list the jobs"))
    }

    async fn user(&self) -> Result<String> {
        Ok(self.descriptor().await?.user().to_owned())
    }

    async fn application(&self, id: ApplicationId) -> Result<Arc<dyn Cluster>> {
        let descriptor = self.descriptor().await?;
        let (application, storage) = (descriptor.application(id), descriptor.storage().clone());
        Ok(Arc::new(YarnCluster { application, storage, access: OnceCell::new() }))
    }

    async fn beside(&self, report: &ApplicationReport) -> Result<Arc<dyn Backend>> {
        let descriptor = self.descriptor().await?.beside(report).into();
        Ok(Arc::new(Self { descriptor, ..Self::new(self.context.clone(), self.config.clone()) }))
    }

    async fn job_directory(&self, identity: &Identity) -> Result<JobDirectory> {
        let directory = self.descriptor().await?.job_directory(identity, &self.config);
        directory.map_err(in_yarn("cannot find the job's directory"))
    }

    async fn upgrade_logs(&self) -> Result<UpgradeLogs> {
        Ok(self.descriptor().await?.upgrade_logs())
    }

    async fn gc(&self, is_dry_run: bool) -> Result<Vec<Garbage>> {
        let (descriptor, mut garbage) = (self.descriptor().await?, Vec::new());
        let leftovers = descriptor.leftovers().await;
        for leftover in leftovers.map_err(in_yarn("cannot tell which files are in use"))? {
            let removed = if is_dry_run { Ok(true) } else { descriptor.remove(&leftover).await };
            if !matches!(removed, Ok(false)) {
                garbage.push(Garbage::of(&leftover, removed.err().map(|error| describe(&error))));
            }
        }
        Ok(garbage)
    }
}

fn files_of(job: &Submission) -> JobFiles {
    let Submission { graph, secret, executables, .. } = job.clone();
    JobFiles {
        graph,
        secret,
        entrypoint: executables.entrypoint,
        taskexecutor: executables.taskexecutor,
    }
}

struct YarnCluster {
    application: YarnApplication,
    storage: Storage,
    access: OnceCell<Access>,
}

impl YarnCluster {
    async fn tidy(&self, result: &JobResult) -> Result<(), yarnflow_yarn::Error> {
        let checkpoint = result.checkpoint().and_then(|url| StoragePath::parse(url).ok());
        if let Some(checkpoint) = checkpoint.filter(|_| result.status == JobStatus::Failed) {
            self.application.keep_description(checkpoint).await?;
        }
        self.application.delete_staging().await
    }

    async fn access(&self) -> Result<&Access> {
        let application = &self.application;
        let read = async {
            let unreadable = format!("cannot read the private files of {}", application.id());
            let path = application.staging_directory().join(JOB_GRAPH_FILE);
            let graph = self.storage.read_record::<JobGraph>(&path).await;
            let job = graph.map_err(in_storage(&unreadable))?.id;
            let secret = application.read_secret().await.map_err(in_yarn(&unreadable))?;
            Ok(Access::new(job, secret).on_yarn(application))
        };
        self.access.get_or_try_init(|| read).await
    }
}

#[async_trait]
impl Cluster for YarnCluster {
    fn application_id(&self) -> Option<ApplicationId> {
        Some(self.application.id())
    }

    fn job_id(&self) -> Option<JobId> {
        self.access.get().map(|access| access.job)
    }

    fn secret(&self) -> Option<Secret> {
        self.access.get().map(|access| access.secret.clone())
    }

    async fn connect(&self) -> Result<()> {
        self.access().await.map(drop)
    }

    async fn send(&self, address: &str, call: Call) -> Result<(StatusCode, Bytes)> {
        self.access().await?.send(address, call).await
    }

    async fn report(&self) -> Result<ApplicationReport> {
        let unknown = format!("the state of {} is unknown", self.application.id());
        self.application.report().await.map_err(in_yarn(unknown))
    }

    /// A master that crashed or was killed has not removed its files, and one that ended well may
    /// not have yet.
    async fn locate(&self) -> Result<MasterLocation> {
        let (application, mut report) = (&self.application, self.report().await?);
        // YARN tells only of the last master that crashed.
        if report.state == ApplicationState::Failed
            && let Ok(Some(first)) = application.first_failure().await
            && !report.diagnostics.contains(&first.as_first())
        {
            report.diagnostics += &format!("\n{}", first.as_first());
        }
        let mut location = MasterLocation::of(&report);
        let tidied = match &mut location {
            MasterLocation::Starting(_) | MasterLocation::At(_) => Ok(()),
            MasterLocation::Ended(result) => self.tidy(result).await,
            // Such a master could not name its checkpoint, so its records stay until they are read.
            MasterLocation::Lost(result) => {
                async {
                    result.checkpoint =
                        application.last_checkpoint().await?.map(|it| it.to_string());
                    match result.checkpoint.is_some() && application.is_being_upgraded().await? {
                        true => Ok(()),
                        false => self.tidy(result).await,
                    }
                }
                .await
            }
        };
        if let Err(error) = tidied {
            tracing::warn!("the files of {} remain: {}", report.id, describe(&error));
        }
        Ok(location)
    }

    async fn is_ending(&self) -> Result<bool> {
        self.application.is_ending().await.map_err(in_yarn("cannot read the job's records"))
    }

    async fn kill(&self, reason: &str) -> Result<()> {
        let killed = self.application.kill(reason).await;
        killed.map_err(in_yarn(format!("cannot kill {}", self.application.id())))
    }

    async fn has_files(&self) -> Result<bool> {
        let found = self.storage.try_status(self.application.staging_directory()).await;
        Ok(found.map_err(in_storage("cannot look for an application's files"))?.is_some())
    }

    async fn remove_files(&self) -> Result<()> {
        let message = format!("cannot remove the staging directory of {}", self.application.id());
        self.application.delete_staging().await.map_err(in_yarn(message))
    }

    async fn description(&self) -> Result<Option<Description>> {
        self.application.description().await.map_err(in_yarn("cannot read the job's files"))
    }

    async fn keep_tokens_fresh(&self) -> Result<()> {
        match self.access.get() {
            Some(access) => tokens::keep_fresh(&self.application, access).await,
            None => Ok(()),
        }
    }
}
