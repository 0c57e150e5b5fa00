//! One test's share of the cluster.

use std::path::PathBuf;

use futures::StreamExt;
use yarnflow_client::{
    Client, ClientBuilder, Deployment, Event, Job, JobHandle, JobStatus, Result, Target,
};
use yarnflow_testbed::{Application, Process, Testbed, binary, clean_up, unique_name, wait_for};
use yarnflow_tests::{Launch, hdfs_lines};

/// A name for applications and keys, and a directory on HDFS. Dropping it ends them all.
pub(crate) struct Scene {
    pub(crate) bed: Testbed,
    pub(crate) name: String,
    /// The site files that clients read.
    pub(crate) conf_dir: PathBuf,
    user: String,
    directory: String,
    settings: Vec<(String, String)>,
}

impl Scene {
    pub(crate) fn new(label: &str) -> Self {
        let bed = Testbed::from_env();
        let (name, directory) = (unique_name(label), bed.hdfs().unique_path(label));
        bed.hdfs().create_dir(&directory);
        let settings = vec![("yarn.application.name".into(), name.clone())];
        Self {
            conf_dir: bed.conf_dir(),
            user: bed.user().to_owned(),
            bed,
            name,
            directory,
            settings,
        }
    }

    /// A scene whose user is no superuser, and stages in its directory.
    pub(crate) fn with_own_user(label: &str) -> Self {
        let mut scene = Self::new(label);
        scene.user.clone_from(&scene.name);
        scene.bed.hdfs().set_owner(&scene.directory, &scene.user);
        scene.set("yarn.staging-directory", scene.bed.hdfs().url(&scene.directory));
        scene
    }

    pub(crate) fn set(&mut self, key: &str, value: impl Into<String>) {
        self.settings.push((key.to_owned(), value.into()));
    }

    /// A path in the scene's directory.
    pub(crate) fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.directory)
    }

    pub(crate) fn url(&self, name: &str) -> String {
        self.bed.hdfs().url(&self.path(name))
    }

    /// The `ledger` example under the scene's key, with checkpoints.
    pub(crate) fn ledger(&self, count: u64, rate: u64) -> Launch {
        self.command(Launch::example("ledger"))
            .option(format!("--job-key={}", self.name))
            .set("execution.checkpointing.interval", "500ms")
            .args([format!("--count={count}"), format!("--rate={rate}")])
            .arg(format!("--output={}", self.url("out")))
    }

    /// The same ledger, for a client.
    pub(crate) fn ledger_job(&self, count: u64, rate: u64) -> Job {
        Job::new(binary("ledger"))
            .args([format!("--count={count}"), format!("--rate={rate}")])
            .arg(format!("--output={}", self.url("out")))
            .target(Target::YarnPerJob)
            .set("execution.checkpointing.interval", "500ms")
    }

    /// What the ledger has committed.
    pub(crate) fn output(&self) -> Vec<String> {
        hdfs_lines(&self.bed, &self.path("out"))
    }

    /// Waits for the ledger to commit more than it has so far.
    pub(crate) fn wait_for_a_commit(&self) {
        let before = self.output().len();
        wait_for("a commit", || (self.output().len() > before).then_some(()));
    }

    /// Waits for an application's process that was started as `name`.
    pub(crate) fn process(&self, application: &str, name: &str) -> Process {
        wait_for(name, || self.bed.processes(application).into_iter().find(|it| it.name() == name))
    }

    pub(crate) fn builder(&self) -> ClientBuilder {
        let builder = Client::builder().hadoop_conf_dir(&self.conf_dir).user(&self.user);
        self.settings.iter().fold(builder, |builder, (key, value)| builder.set(key, value))
    }

    pub(crate) fn client(&self) -> Client {
        self.builder().build().expect("valid settings")
    }

    /// Gives a command line the scene's cluster and settings.
    pub(crate) fn command(&self, launch: Launch) -> Launch {
        let launch = launch.on_yarn(&self.bed).env("HADOOP_CONF_DIR", &self.conf_dir);
        let launch = launch.env("HADOOP_USER_NAME", &self.user);
        self.settings.iter().fold(launch, |launch, (key, value)| launch.set(key, value))
    }

    /// The scene's applications, oldest first.
    pub(crate) fn applications(&self) -> Vec<Application> {
        let mut all = self.bed.yarn().applications();
        all.retain(|application| application.name == self.name);
        all.sort_by(|a, b| a.id.cmp(&b.id));
        all
    }

    pub(crate) fn staging(&self, application: &str) -> String {
        let is_default = self.user == self.bed.user();
        let parent = if is_default { self.bed.hdfs().home() } else { self.directory.clone() };
        format!("{parent}/.yarnflow/{application}")
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        clean_up(|| {
            for application in self.applications() {
                if std::thread::panicking() {
                    eprintln!("{application:?}\n{}", self.bed.logs(&application.id));
                }
                self.bed.yarn().kill(&application.id);
                self.bed.hdfs().remove(&self.staging(&application.id));
            }
            self.bed.hdfs().remove(&self.staging(&format!("keys-{}/{}", self.user, self.name)));
            self.bed
                .hdfs()
                .remove(&self.staging(&format!("upgrades-{}/key-{}", self.user, self.name)));
            self.bed.hdfs().remove(&self.directory);
        });
    }
}

/// A job that runs until it is cancelled.
pub(crate) fn endless() -> Job {
    let jobs = binary("test-jobs");
    let entrypoint = jobs.display().to_string();
    Job::named(jobs, "endless")
        .set("yarnflow.entrypoint.executable", entrypoint)
        .target(Target::YarnPerJob)
}

/// Waits until the job's tasks run.
pub(crate) async fn running(job: &JobHandle) {
    let mut statuses = job.statuses();
    loop {
        match statuses.next().await.expect("the job has not ended") {
            Ok(JobStatus::Running) => return,
            Err(error) if !error.is_retryable() => panic!("{error:?}"),
            _ => {}
        }
    }
}

/// A deployment's outcome, and all that it reported.
pub(crate) async fn observe(mut deployment: Deployment) -> (Result<JobHandle>, Vec<Event>) {
    let mut events = Vec::new();
    while let Some(event) = deployment.next_event().await {
        events.push(event);
    }
    (deployment.await, events)
}

pub(crate) fn application_of(job: &JobHandle) -> String {
    job.application_id().expect("a job on YARN").to_string()
}
