//! One test's share of the cluster.

use std::path::PathBuf;

use yarnflow_client::{Client, ClientBuilder, Deployment, Event, Job, JobHandle, Result, Target};
use yarnflow_testbed::{Application, Testbed, binary, unique_name};
use yarnflow_tests::Launch;

/// A name for applications and keys, and a directory on HDFS. Dropping it ends them all.
pub(crate) struct Scene {
    pub(crate) bed: Testbed,
    pub(crate) name: String,
    /// The site files that clients read.
    pub(crate) conf_dir: PathBuf,
    directory: String,
    settings: Vec<(String, String)>,
}

impl Scene {
    pub(crate) fn new(label: &str) -> Self {
        let bed = Testbed::from_env();
        let (name, directory) = (unique_name(label), bed.hdfs().unique_path(label));
        bed.hdfs().create_dir(&directory);
        let settings = vec![("yarn.application.name".into(), name.clone())];
        Self { conf_dir: bed.conf_dir(), bed, name, directory, settings }
    }

    pub(crate) fn builder(&self) -> ClientBuilder {
        let builder = Client::builder().hadoop_conf_dir(&self.conf_dir).user(self.bed.user());
        self.settings.iter().fold(builder, |builder, (key, value)| builder.set(key, value))
    }

    pub(crate) fn client(&self) -> Client {
        self.builder().build().expect("valid settings")
    }

    /// Gives a command line the scene's cluster and settings.
    pub(crate) fn command(&self, launch: Launch) -> Launch {
        let launch = launch.on_yarn(&self.bed).env("HADOOP_CONF_DIR", &self.conf_dir);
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
        format!("{}/.yarnflow/{application}", self.bed.hdfs().home())
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        for application in self.applications() {
            if std::thread::panicking() {
                eprintln!("{application:?}\n{}", self.bed.logs(&application.id));
            }
            self.bed.yarn().kill(&application.id);
            self.bed.hdfs().remove(&self.staging(&application.id));
        }
        self.bed.hdfs().remove(&self.directory);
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
