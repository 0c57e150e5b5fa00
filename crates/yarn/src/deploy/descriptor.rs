//! From a planned job to an application that YARN has accepted.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use async_recursion::async_recursion as boxed;
use serde::Serialize;
use yarnflow_core::config::{Identity, keys};
use yarnflow_core::graph::SlotLayout;
use yarnflow_core::launch::{
    CLIENT_STEPS_VAR, CONFIG_FILE, HADOOP_CONFIG_FILE, JOB_GRAPH_FILE, SEALED_SECRET_FILE,
};
use yarnflow_core::{Config, JobGraph, Secret, StartupStep};
use yarnflow_hadoop::{
    ApplicationFilter, ApplicationId, ApplicationReport, Configuration, LaunchContext, Login,
    Protection, ResourceManagerClient, Submission,
};
use yarnflow_storage::{
    JobDirectory, Record, StagingKey, Storage, StoragePath, UpgradeLogs, epoch_of,
};

use super::executable::Executable;
use super::queue::Demand;
use super::ship::ShipFiles;
use super::uploader::{UploadProgress, Uploader};
use super::{election, staging, staging_tags, submission};
use crate::account::Account;
use crate::application::job_directory_of;
use crate::launch::{self, HANDOVER_VAR, Handover, MASTER, SHIPPED_FILE, WORKER};
use crate::tokens::{self, Submitted};
use crate::{ClusterSpecification, Error, YarnApplication, directories};

const MAX_TAGS_KEY: &str = "yarn.resourcemanager.application.max-tags";
const MAX_TAG_LENGTH_KEY: &str = "yarn.resourcemanager.application.max-tag.length";

/// Deploys one job's cluster on YARN, as one user.
#[derive(Debug, Clone)]
pub struct YarnClusterDescriptor {
    pub(super) config: Config,
    pub(super) account: Arc<Account>,
    pub(super) user: String,
    pub(super) yarn: Arc<ResourceManagerClient>,
    pub(super) storage: Storage,
    /// The user's `.yarnflow` directory.
    pub(super) root: StoragePath,
    opened: SystemTime,
}

/// What makes a cluster this job's.
#[derive(Debug)]
pub struct JobFiles {
    /// The plan.
    pub graph: JobGraph,
    /// What the job's processes and its client prove to each other.
    pub secret: Secret,
    /// The master's executable: a path on this machine, or a URL.
    pub entrypoint: PathBuf,
    /// The workers' executable, which may be the same.
    pub taskexecutor: PathBuf,
}

/// A cluster that has passed every check and has an id. Nothing has been written for it yet.
pub struct PreparedCluster {
    application: YarnApplication,
    job_directory: JobDirectory,
    specification: ClusterSpecification,
    demand: Demand,
    specified: SystemTime,
    job_name: String,
    /// The master's and the workers'.
    executables: [Executable; 2],
    ship_files: ShipFiles,
    files: Vec<(&'static str, Vec<u8>)>,
    security: Submitted,
    key: StagingKey,
}

/// A cluster whose files are in its staging directory.
pub struct UploadedCluster {
    application: YarnApplication,
    request: Submission,
    demand: Demand,
    specified: SystemTime,
}

impl YarnClusterDescriptor {
    /// Finds the cluster in `site`, without contacting it. Call this inside a tokio runtime.
    pub fn new(mut config: Config, site: Configuration, login: Login) -> Result<Self, Error> {
        let yarn = Arc::new(ResourceManagerClient::new(&site, &login)?);
        let (storage, user) = (Storage::new(site.clone(), login.clone()), login.user().to_owned());
        let root = staging::root(&config, &site, &user, &storage, yarn.addresses())?;
        if !config.is_set(&keys::TLS) && Protection::accepted_by(&site)?[0] == Protection::Privacy {
            config.set(keys::TLS.name(), "true").expect("the key takes a truth value");
        }
        let account = Arc::new(Account { site, login });
        Ok(Self { config, account, user, yarn, storage, root, opened: SystemTime::now() })
    }

    /// The cluster's file systems, as this descriptor's user.
    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    /// A handle on an application that this user deployed with the same staging directory.
    pub fn application(&self, id: ApplicationId) -> YarnApplication {
        let staging = self.root.join(&id.to_string());
        YarnApplication {
            id,
            user: self.user.clone(),
            staging,
            yarn: self.yarn.clone(),
            storage: self.storage.clone(),
            account: self.account.clone(),
        }
    }

    /// The same cluster and user, with the staging directory that an application of that user names.
    pub fn beside(&self, report: &ApplicationReport) -> Self {
        let named = staging_tags::decode(&report.tags).filter(|_| report.user == self.user);
        Self { root: named.unwrap_or_else(|| self.root.clone()), ..self.clone() }
    }

    /// The user that it acts as.
    pub fn user(&self) -> &str {
        &self.user
    }

    /// The applications that `filter` lets through, oldest first.
    #[boxed]
    pub async fn applications(
        &self,
        filter: ApplicationFilter,
    ) -> Result<Vec<ApplicationReport>, Error> {
        Ok(self.yarn.applications(filter).await?)
    }

    /// The directory that the applications of `identity` share, if they have the settings `config`.
    pub fn job_directory(
        &self,
        identity: &Identity,
        config: &Config,
    ) -> Result<JobDirectory, Error> {
        directories::of_identity(identity, &self.user, config, &self.storage, &self.root)
    }

    /// The logs of the user's upgrades.
    pub fn upgrade_logs(&self) -> UpgradeLogs {
        UpgradeLogs::new(self.storage.clone(), directories::upgrades_of(&self.user, &self.root))
    }

    /// Checks the job against the cluster, and draws an application id.
    #[boxed]
    pub async fn prepare(&self, job: JobFiles) -> Result<PreparedCluster, Error> {
        StartupStep::Plan
            .log(format_args!("planned job {} and opened a YARN client", job.graph.id));
        launch::check_template(&self.config)?;
        yarnflow_hadoop::SchedulerClient::check_site(&self.account.site)?;
        let has_keytab = self.account.master_keytab(&self.config).is_some();
        election::check(&self.config, self.account.site.is_kerberized()?, has_keytab)?;
        let ship_files = ShipFiles::collect(&self.config, &self.storage).await?;
        let key = StagingKey::random();
        let mut files = self.small_files(&job, &ship_files, &key)?;
        let specification = ClusterSpecification::from_config(&self.config);
        let shared = self.executables();
        let (executables, (id, demand)) = tokio::try_join!(
            Executable::pair([&job.entrypoint, &job.taskexecutor], &self.storage, &shared),
            self.validate(&specification, &job.graph),
        )?;
        files.push((CONFIG_FILE, to_json(&self.config_with(&executables)?).into()));
        StartupStep::Specify.log(specification);
        let application = self.application(id);
        let job_directory = job_directory_of(&self.config, &application)?;
        let shipped = ship_files.shipments.values().map(|shipment| &shipment.source.path);
        let paths = shipped.chain([&application.staging, job_directory.path()]);
        let clusters =
            tokens::file_systems(&self.config, &self.account.site, &self.storage, paths)?;
        Ok(PreparedCluster {
            security: Submitted::collect(&self.config, &application, clusters, &key).await?,
            key,
            job_directory,
            application,
            specification,
            demand,
            specified: SystemTime::now(),
            job_name: job.graph.name,
            executables,
            ship_files,
            files,
        })
    }

    /// Tries the job's directories and its queue, and leaves nothing in them.
    #[boxed]
    pub async fn rehearse(&self, cluster: &PreparedCluster) -> Result<(), Error> {
        let staging = &cluster.application.staging;
        staging::create_in_root(&self.storage, &self.root, &[staging]).await?;
        self.storage.delete(staging).await?;
        self.storage
            .check_writable(
                &cluster.job_directory.path().parent().unwrap_or_else(|| self.root.clone()),
            )
            .await?;
        self.check_queue(&cluster.job_name, cluster.demand).await
    }

    /// Uploads the job's files. After a failure, [`YarnApplication::abort`] removes what was written.
    #[boxed]
    pub async fn upload(
        &self,
        cluster: PreparedCluster,
        on_progress: &(dyn Fn(UploadProgress) + Send + Sync),
    ) -> Result<UploadedCluster, Error> {
        let master = self.upload_files(&cluster, on_progress).await?;
        let PreparedCluster { application, specification, job_name, demand, specified, .. } =
            cluster;
        let mut request = submission::build(
            &self.config,
            application.id,
            &job_name,
            specification.master,
            master,
        );
        request.cancel_tokens = !cluster.security.are_borrowed;
        if self.config.is_set(&keys::YARN_STAGING_DIRECTORY) {
            let limit =
                |key, default| self.account.site.integer(key).map(|it| it.unwrap_or(default));
            let room = limit(MAX_TAGS_KEY, 10_usize)?.saturating_sub(request.tags.len());
            request.tags.extend(staging_tags::encode(
                &self.root,
                room,
                limit(MAX_TAG_LENGTH_KEY, 100)?,
            ));
        }
        Ok(UploadedCluster { application, request, demand, specified })
    }

    /// Submits the application, and returns once the scheduler has placed it in a queue.
    ///
    /// Follow a failure, or a dropped future, with [`YarnApplication::abort`].
    #[boxed]
    pub async fn deploy_job_cluster(
        &self,
        cluster: UploadedCluster,
    ) -> Result<ApplicationReport, Error> {
        let UploadedCluster { application, mut request, demand, specified } = cluster;
        StartupStep::Deploy
            .log(format_args!("uploaded to {}, and submitting", application.staging));
        let steps = [self.opened, specified, SystemTime::now()].map(|time| {
            time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis().to_string()
        });
        launch::set_variable(&mut request.master, CLIENT_STEPS_VAR, &steps.join(","));
        let report = submission::submit(&application, &request).await?;
        self.check_capacity(&report.queue, demand).await?;
        Ok(report)
    }

    /// The directory of the executables that the user's applications share.
    pub(super) fn executables(&self) -> StoragePath {
        self.root.join(&format!("executables-{}", self.user))
    }

    /// Makes the directory of a job that has it to itself. A client must claim one that is shared.
    ///
    /// No master does this, since one that was frozen could then bring an ended job back.
    async fn create_job_directory(&self, cluster: &PreparedCluster) -> Result<(), Error> {
        let PreparedCluster { application, job_directory, .. } = cluster;
        match job_directory.path().parent().filter(|_| self.config.identity().is_some()) {
            Some(shared) => staging::create_private(&self.storage, &shared).await,
            None => Ok(job_directory.create(epoch_of(application.id, 0)).await.map(drop)?),
        }
    }

    async fn validate(
        &self,
        specification: &ClusterSpecification,
        graph: &JobGraph,
    ) -> Result<(ApplicationId, Demand), Error> {
        let new = self.yarn.new_application().await?;
        let nodes = self.yarn.running_nodes().await?;
        let nodes: Vec<_> = nodes.iter().map(|node| node.capability).collect();
        specification.validate(new.maximum, &nodes)?;
        self.check_container_sizes(specification, &graph.name).await?;
        Ok((new.id, self.demand(specification, SlotLayout::of(graph).slots(), &nodes)?))
    }

    /// The job's settings name its executables as they were uploaded, which is how an upgrade finds
    /// them.
    fn config_with(&self, executables: &[Executable; 2]) -> Result<Config, Error> {
        let mut config = self.config.clone();
        let roles = [keys::ENTRYPOINT_EXECUTABLE.name(), keys::TASKEXECUTOR_EXECUTABLE.name()];
        for (key, executable) in roles.into_iter().zip(executables) {
            let url = self.executables().join(&executable.hash).to_string();
            config.set(key, url).map_err(|error| Error::setting(key, error.to_string()))?;
        }
        Ok(config)
    }

    /// The site, with the certificates by which containers trust a KMS.
    fn shipped_site(&self) -> Vec<u8> {
        let mut site = self.account.site.clone();
        // Only a job in an encryption zone needs them, and it says so if they are missing.
        if let Err(error) = yarnflow_hadoop::WebClient::embed_trust_store(&mut site) {
            tracing::debug!("the trust store is not shipped: {}", yarnflow_core::describe(&error));
        }
        site.to_resolved()
    }

    fn small_files(
        &self,
        job: &JobFiles,
        ship_files: &ShipFiles,
        key: &StagingKey,
    ) -> Result<Vec<(&'static str, Vec<u8>)>, Error> {
        let mut files = vec![
            (JOB_GRAPH_FILE, job.graph.encode()),
            (HADOOP_CONFIG_FILE, self.shipped_site()),
            (SEALED_SECRET_FILE, key.seal(job.secret.expose().as_bytes())),
        ];
        for role in [MASTER, WORKER] {
            let script = role.script(&self.config, &ship_files.links)?;
            files.extend(script.map(|text| (role.script, text.into())));
        }
        Ok(files)
    }

    /// Returns the master's launch context, which hands it the workers' files.
    async fn upload_files(
        &self,
        cluster: &PreparedCluster,
        on_progress: &(dyn Fn(UploadProgress) + Sync),
    ) -> Result<LaunchContext, Error> {
        let staging = &cluster.application.staging;
        let shared = self.executables();
        let checkpoints = directories::checkpoints_of(&self.user, &self.root);
        let mut directories = vec![staging, &shared];
        directories.extend(self.config.lacks_checkpoint_directory().then_some(&checkpoints));
        staging::create_in_root(&self.storage, &self.root, &directories).await?;

        let replication = self.config.get(&keys::YARN_FILE_REPLICATION).try_into().ok();
        let replication = replication.filter(|&copies| copies > 0);
        let uploader = Uploader::new(&self.storage, staging, replication, on_progress);
        let Submitted { credentials, files, master_files, .. } = &cluster.security;
        let (mut master, masters_own, [entrypoint, taskexecutor], shipped, ()) = tokio::try_join!(
            uploader.write([&cluster.files[..], files].concat()),
            uploader.write(master_files.clone()),
            uploader.share(&cluster.executables, &shared),
            uploader.ship(&cluster.ship_files),
            async { Ok(cluster.key.store(&self.storage, staging).await?) },
        )?;

        // Only now, since a clean-up finds this directory through the uploaded configuration.
        self.create_job_directory(cluster).await?;

        let mut worker_resources = master.clone();
        worker_resources.remove(MASTER.script);
        // A NodeManager gives a file only one of two names, so the master adds the second itself.
        if cluster.specification.single_container && taskexecutor.url != entrypoint.url {
            master.insert(WORKER.executable.into(), taskexecutor.clone());
        }
        worker_resources.insert(WORKER.executable.into(), taskexecutor);
        master.remove(WORKER.script);
        master.extend(masters_own);
        master.insert(MASTER.executable.into(), entrypoint);
        if !shipped.is_empty() {
            master.extend(uploader.write(vec![(SHIPPED_FILE, to_json(&shipped).into())]).await?);
            master.extend(shipped);
        }

        if replication.is_none() && self.config.checkpoint_interval().is_some() {
            uploader.spread(master.values().chain(worker_resources.values()), &self.root).await;
        }

        let handover = Handover {
            user: self.user.clone(),
            staging: staging.clone(),
            job_directory: cluster.job_directory.path().clone(),
            worker_resources,
        };
        let mut context =
            MASTER.context(&self.config, cluster.specification.master, &self.user, master);
        context.credentials = credentials.clone();
        cluster.key.add_to(&mut context.credentials);
        launch::set_variable(&mut context, HANDOVER_VAR, &to_json(&handover));
        Ok(context)
    }
}

impl PreparedCluster {
    /// The application that this will become.
    pub fn application(&self) -> &YarnApplication {
        &self.application
    }

    /// What the job will lose when its tokens end, if anything.
    pub fn token_warning(&self) -> Option<&str> {
        self.security.warning.as_deref()
    }

    /// The sizes of its containers.
    pub fn specification(&self) -> ClusterSpecification {
        self.specification
    }
}

/// Leaves out the files, which hold secrets.
impl fmt::Debug for PreparedCluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PreparedCluster")
            .field("id", &self.application.id)
            .field("specification", &self.specification)
            .finish_non_exhaustive()
    }
}

/// Leaves out the request, which holds tokens.
impl fmt::Debug for UploadedCluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UploadedCluster").field("id", &self.application.id).finish_non_exhaustive()
    }
}

fn to_json(record: &impl Serialize) -> String {
    serde_json::to_string(record).expect("our records have only strings as keys")
}
