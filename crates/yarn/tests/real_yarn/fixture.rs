//! A job to deploy, and a master to play.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use tempfile::TempDir;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use yarnflow_core::worker::{RequestId, WorkerCommand, WorkerEvent, WorkerExit};
use yarnflow_core::{Config, JobGraph, JobId, Secret, WorkerId};
use yarnflow_hadoop::Configuration;
use yarnflow_testbed::{Process, Testbed, clean_up, unique_name, wait_for};
use yarnflow_yarn::{
    ApplicationMaster, ApplicationReport, Error, JobFiles, MasterContext, MasterPorts,
    YarnApplication, YarnClusterDescriptor,
};

pub(crate) const SLEEP: &str = "#!/bin/sh\nexec sleep 600\n";
pub(crate) const PORTS: MasterPorts = MasterPorts { rest: 1111, rpc: 2222 };

/// Has a user of its own, whose home does not exist yet. Dropping it ends all that the user has.
pub(crate) struct Job<'a> {
    pub(crate) bed: &'a Testbed,
    pub(crate) user: String,
    pub(crate) config: Config,
    homes: String,
    directory: TempDir,
}

impl<'a> Job<'a> {
    pub(crate) fn new(bed: &'a Testbed) -> Self {
        let homes = bed.hdfs().unique_path("homes");
        bed.hdfs().create_dir(&homes);
        bed.hdfs().set_permission(&homes, 0o777);
        let directory = tempfile::tempdir().unwrap();
        let job =
            Self { bed, user: unique_name("user"), config: Config::default(), homes, directory };
        job.write("master", SLEEP);
        job.write("worker", SLEEP);
        job
    }

    pub(crate) fn set(&mut self, key: &str, value: &str) {
        self.config.set(key, value).unwrap();
    }

    /// Writes a local file. `master` and `worker` are the executables.
    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = PathBuf::from(self.local(name));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub(crate) fn local(&self, name: &str) -> String {
        format!("{}/{name}", self.directory.path().display())
    }

    pub(crate) fn remote(&self, name: &str) -> String {
        format!("{}/{name}", self.homes)
    }

    pub(crate) fn root(&self) -> String {
        self.remote(&format!("{}/.yarnflow", self.user))
    }

    pub(crate) fn shared(&self) -> String {
        format!("{}/executables-{}", self.root(), self.user)
    }

    pub(crate) fn descriptor(&self) -> YarnClusterDescriptor {
        let mut site = Configuration::from_directories(&[self.bed.conf_dir()]).unwrap();
        site.set("dfs.user.home.dir.prefix", &self.homes);
        YarnClusterDescriptor::new(self.config.clone(), site, self.user.clone().into()).unwrap()
    }

    pub(crate) fn files(&self) -> JobFiles {
        let graph = JobGraph { id: JobId::random(), ..JobGraph::stand_in(&[1]) };
        let [entrypoint, taskexecutor] = ["master", "worker"].map(|name| self.local(name).into());
        JobFiles { graph, secret: Secret::random(), entrypoint, taskexecutor }
    }

    pub(crate) async fn deploy(&self) -> Result<(YarnApplication, ApplicationReport), Error> {
        let descriptor = self.descriptor();
        let cluster = descriptor.prepare(self.files()).await?;
        let application = cluster.application().clone();
        let deployed = async {
            descriptor.deploy_job_cluster(descriptor.upload(cluster, &|_| {}).await?).await
        };
        match deployed.await {
            Ok(report) => Ok((application, report)),
            Err(error) => {
                // A directory that has refused the upload refuses its removal too.
                drop(application.abort("Its deployment failed.").await);
                Err(error)
            }
        }
    }

    /// Deploys, and registers as the first attempt's master.
    pub(crate) async fn start(&self) -> (YarnApplication, Master) {
        let (application, _) = self.deploy().await.unwrap();
        let master = self.play_master(&application, 1).await;
        (application, master)
    }

    pub(crate) async fn play_master(&self, application: &YarnApplication, attempt: u32) -> Master {
        let process = self.process(application, &format!("_{attempt:02}_000001"));
        let variables = |name: &str| process.environment.get(name).cloned();
        let context = MasterContext::load_from(&process.directory().unwrap(), variables).unwrap();
        let ((commands, inbox), (outbox, events)) = (unbounded_channel(), unbounded_channel());
        let registered = ApplicationMaster::register(&context, &self.config, PORTS, inbox, outbox);
        Master { registration: registered.await.unwrap(), context, process, commands, events }
    }

    /// Waits for [`SLEEP`] to run in the container whose id ends so.
    pub(crate) fn process(&self, application: &YarnApplication, container: &str) -> Process {
        wait_for(&format!("a process in {container}"), || {
            let report = self.bed.yarn().application(application.id());
            assert!(!report.has_ended(), "{}", report.diagnostics);
            let mut processes = self.bed.processes(application.id()).into_iter();
            processes
                .find(|process| process.container.ends_with(container) && process.name() == "sleep")
        })
    }
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        clean_up(|| {
            let yarn = self.bed.yarn();
            let ours =
                yarn.applications().into_iter().filter(|application| application.user == self.user);
            ours.filter(|application| !application.has_ended())
                .for_each(|running| yarn.kill(running.id));
            self.bed.hdfs().remove(&self.homes);
        });
    }
}

pub(crate) struct Master {
    pub(crate) registration: ApplicationMaster,
    pub(crate) context: MasterContext,
    pub(crate) process: Process,
    commands: UnboundedSender<WorkerCommand>,
    events: UnboundedReceiver<WorkerEvent>,
}

impl Master {
    pub(crate) fn send(&self, command: WorkerCommand) {
        self.commands.send(command).unwrap();
    }

    pub(crate) async fn event(&mut self) -> WorkerEvent {
        tokio::time::timeout(Duration::from_secs(180), self.events.recv()).await.unwrap().unwrap()
    }

    /// The next event that is not about waiting.
    pub(crate) async fn news(&mut self) -> WorkerEvent {
        loop {
            match self.event().await {
                WorkerEvent::Waiting(_) => {}
                event => return event,
            }
        }
    }

    /// Requests a worker, and returns it with its host.
    pub(crate) async fn worker(&mut self, id: u64) -> (WorkerId, String) {
        self.send(WorkerCommand::Request(RequestId(id)));
        match self.news().await {
            WorkerEvent::Granted { request, worker, host } if request.0 == id => (worker, host),
            event => panic!("{event:?}"),
        }
    }

    pub(crate) async fn exit_of(&mut self, expected: &WorkerId) -> WorkerExit {
        match self.news().await {
            WorkerEvent::Exited { worker, exit } if worker == *expected => exit,
            event => panic!("{event:?}"),
        }
    }
}
