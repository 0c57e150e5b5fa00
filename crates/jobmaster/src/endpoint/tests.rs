//! The handle, the endpoint and the store together, over real gateways and files.

use std::path::Path;

use tempfile::TempDir;
use yarnflow_core::config::keys;
use yarnflow_core::protocol::{
    Call, Coordinator, Outbox, Reply, RpcError, SlotOffer, TaskExecutorRequest, TaskUpdate,
    WorkerInfo,
};
use yarnflow_core::task::{Directive, Snapshot, TaskReport, TaskState};
use yarnflow_core::{AllocationId, JobOutcome, JobStatus, Secret};
use yarnflow_rpc::{Server, bind};

use super::*;
use crate::SavepointError;
use crate::fixtures::{EPOCH, config, graph, path, report, task, worker};

type Instant = std::time::Instant;

/// A worker with one stateless task, which does at once what it is told.
struct Obedient {
    master: String,
    directive: Directive,
}

impl Obedient {
    fn report(&self) -> TaskReport {
        let Directive { barrier, committed, drain, cancel, .. } = &self.directive;
        let state = match barrier {
            Some(last) if last.kind.ends_job() && *committed == Some(last.id) => {
                TaskState::Finished
            }
            _ if *cancel => TaskState::Canceled,
            _ if *drain => TaskState::Exhausted,
            _ => TaskState::Running,
        };
        let snapshot = barrier.as_ref().map(|it| Snapshot {
            checkpoint: it.id,
            outcome: Ok(vec![]),
            dropped_records: 0,
        });
        TaskReport { snapshot, ..report(task(0, 0), state) }
    }
}

impl Coordinator for Obedient {
    type Request = TaskExecutorRequest;
    type Event = ();
    type Effect = ();

    fn epoch(&self) -> Epoch {
        EPOCH
    }

    fn on_request(
        &mut self,
        _: Instant,
        request: TaskExecutorRequest,
        out: &mut Outbox<()>,
    ) -> Result<Reply, RpcError> {
        if let TaskExecutorRequest::Direct(directive) = request {
            self.directive.merge(directive);
        }
        let update = TaskUpdate { worker: worker(0).id, reports: vec![self.report()] };
        out.calls.push(Call::new(&self.master, EPOCH, JobMasterRequest::UpdateTasks(update)));
        Ok(Reply::Done)
    }

    fn on_reply(&mut self, _: Instant, _: Call, _: Result<Reply, RpcError>, _: &mut Outbox<()>) {}

    fn on_event(&mut self, _: Instant, (): (), _: &mut Outbox<()>) {}

    fn on_time(&mut self, _: Instant, _: &mut Outbox<()>) {}

    fn deadline(&self) -> Option<Instant> {
        None
    }
}

struct Cluster {
    job: JobHandle,
    client: Client,
    server: Server,
    directory: TempDir,
}

impl Cluster {
    async fn start(mut config: Config) -> Self {
        let (directory, secret) = (TempDir::new().unwrap(), Secret::random());
        let root = StoragePath::local(directory.path()).unwrap();
        config.set("execution.checkpointing.dir", root.join("checkpoints").to_string()).unwrap();
        config.set("heartbeat.interval", "1h").unwrap();
        let bound = bind("127.0.0.1", &config, &keys::MASTER_RPC_PORT).await.unwrap();
        let (server, inboxes) = Server::start(bound, secret.clone());
        let client = Client::new(&secret, config.get(&keys::RPC_TIMEOUT));
        let master = server.address().to_owned();
        let worker = Obedient { master: master.clone(), directive: Directive::default() };
        let mut worker = Endpoint::new(worker, inboxes.task_executor, client.clone());
        tokio::spawn(async move { worker.next_effect().await });
        let job = start(Launch {
            graph: graph(&[1]),
            config,
            epoch: EPOCH,
            address: master,
            inbox: inboxes.job_master,
            client: client.clone(),
            storage: Storage::from_env(),
            job_directory: root.clone(),
            epoch_directory: root,
            first_failure: None,
        });
        Self { job, client, server, directory }
    }

    async fn running(settings: &str) -> Self {
        let cluster = Self::start(config(settings)).await;
        cluster.until(|job| job.status == JobStatus::Created).await;
        let address = cluster.server.address();
        let info = WorkerInfo { address: address.into(), ..worker(0) };
        let offer =
            SlotOffer { worker: info.id.clone(), allocations: [AllocationId::from_bits(1)].into() };
        for request in
            [JobMasterRequest::RegisterTaskExecutor(info), JobMasterRequest::OfferSlots(offer)]
        {
            cluster.client.call(&Call::new(address, EPOCH, request)).await.unwrap();
        }
        cluster.until(|job| job.tasks().running == 1).await;
        cluster
    }

    async fn until(&self, condition: impl FnMut(&JobReport) -> bool) {
        let (mut reports, limit) = (self.job.watch(), std::time::Duration::from_secs(60));
        tokio::time::timeout(limit, reports.wait_for(condition)).await.unwrap().unwrap();
    }

    fn at(&self, relative: &str) -> String {
        self.directory.path().join(relative).to_str().unwrap().into()
    }

    fn checkpoints(&self) -> usize {
        let entries = |directory: &Path| std::fs::read_dir(directory).unwrap().map(Result::unwrap);
        let jobs = entries(&self.directory.path().join("checkpoints"));
        jobs.map(|job| entries(&job.path()).count()).sum()
    }
}

#[tokio::test]
async fn a_job_runs_on_after_refused_savepoints_and_stops_with_one_that_restores() {
    let cluster = Cluster::running("").await;
    let job = &cluster.job;
    std::fs::write(cluster.at("file"), "").unwrap();
    assert!(matches!(
        job.stop(&cluster.at("file/x"), true).await,
        Err(SavepointError::Unusable(..))
    ));
    let first = job.savepoint(&cluster.at("savepoints"), false).await.unwrap();
    assert_eq!(job.report().tasks().running, 1);

    let last = job.stop(&cluster.at("savepoints"), true).await.unwrap().unwrap();
    assert_eq!(job.report().status, JobStatus::Finished);
    assert_eq!(job.stop(&cluster.at("savepoints"), false).await, Ok(None));
    job.clean_up().await;

    for savepoint in [first, last] {
        assert!(path(&savepoint).join("_metadata").as_local().unwrap().exists());
        let mut config = Config::default();
        config.set("execution.state-recovery.path", savepoint).unwrap();
        Cluster::start(config).await.until(|job| job.status == JobStatus::Created).await;
    }
}

#[tokio::test]
async fn a_cancelled_job_leaves_only_the_checkpoints_that_are_to_be_retained() {
    for (retention, expected) in [("RETAIN_ON_CANCELLATION", 2), ("DELETE_ON_CANCELLATION", 0)] {
        let cluster = Cluster::running(&format!(
            "execution.checkpointing.interval=1ms execution.checkpointing.num-retained=2
            execution.checkpointing.externalized-checkpoint-retention={retention}"
        ))
        .await;
        cluster.until(|job| job.checkpoints.completed >= 5).await;
        cluster.job.cancel();
        assert_eq!(cluster.job.result().await.outcome, JobOutcome::Canceled);
        cluster.job.clean_up().await;
        assert_eq!(cluster.checkpoints(), expected);
    }
}

#[tokio::test]
async fn a_restore_path_that_is_no_path_is_the_jobs_result() {
    let cluster = Cluster::start(config("execution.state-recovery.path=s3://bucket/x")).await;
    let JobOutcome::Failed(cause) = cluster.job.result().await.outcome else { panic!("it ran") };
    assert!(cause.message.contains("s3://bucket/x"), "{cause}");
}
