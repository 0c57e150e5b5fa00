//! Deploys a job on one engine or several, and keeps its tasks' reports.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::runtime::{self, Runtime};
use yarnflow_core::checkpoint::{Barrier, BarrierKind, StatePart};
use yarnflow_core::graph::{Program, SlotLayout, TaskId};
use yarnflow_core::launch::PlanRequest;
use yarnflow_core::task::{Deployment, Directive, SlotAssignment, TaskReport, TaskState};
use yarnflow_core::{
    AllocationId, Attempt, CheckpointId, Config, Epoch, Failure, JobGraph, Secret,
};
use yarnflow_dataflow::Environment;
use yarnflow_dataflow::runtime::Jobs;
use yarnflow_storage::{MANIFEST_FILE, Manifest, Record, Storage};
use yarnflow_taskexecutor::{DataPort, Engine, Execution};

use crate::probes::WAIT_TIMEOUT;

const EPOCH: Epoch = Epoch { cluster: 1, application: 1, attempt: 1 };

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shape {
    /// One worker, with no data port.
    OneWorker,
    /// One worker that sends everything to itself over TCP.
    ForcedTcp,
    WorkerPerSlot,
}

pub(crate) const SHAPES: [Shape; 3] = [Shape::OneWorker, Shape::ForcedTcp, Shape::WorkerPerSlot];

pub(crate) struct Setup<'a> {
    pub(crate) shape: Shape,
    pub(crate) parallelism: u32,
    pub(crate) restore: Option<&'a Path>,
    pub(crate) drain: bool,
}

impl Shape {
    pub(crate) fn with_parallelism(self, parallelism: u32) -> Setup<'static> {
        Setup { shape: self, parallelism, restore: None, drain: false }
    }
}

impl Setup<'_> {
    pub(crate) fn run(self, job: impl Fn(&Environment) + Send + Sync + 'static) -> Cluster {
        let jobs = Jobs::single(move |env, _| {
            job(env);
            Ok(())
        });
        let mut config = Config::default();
        config.set("parallelism.default", self.parallelism.to_string()).unwrap();
        config.set("execution.buffer-timeout", "10ms").unwrap();
        config
            .set("yarnflow.exchange.force-tcp", (self.shape == Shape::ForcedTcp).to_string())
            .unwrap();
        let request = PlanRequest { program: Program::default(), config: config.clone() };
        let graph = jobs.plan(&request, "test").unwrap().graph().clone();
        let runtime = runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.unwrap();
        let (sender, reports) = mpsc::channel();
        let workers = runtime.block_on(self.deploy(&jobs, &graph, &config, &sender));
        let (tasks, directory) = (BTreeMap::new(), TempDir::new().unwrap());
        Cluster { workers, graph, reports, tasks, directory, _runtime: runtime }
    }

    async fn deploy(
        &self,
        jobs: &Jobs,
        graph: &JobGraph,
        config: &Config,
        reports: &mpsc::Sender<TaskReport>,
    ) -> Vec<(Execution, Engine)> {
        let slots: Vec<u32> = (0..SlotLayout::of(graph).slots()).collect();
        let per_worker = if self.shape == Shape::WorkerPerSlot { 1 } else { slots.len() };
        let (secret, mut addresses, mut engines) = (Secret::random(), Vec::new(), Vec::new());
        for own in slots.chunks(per_worker) {
            let plan = jobs.rebuild(graph, config).unwrap();
            let mut engine = Engine::new(plan, Storage::from_env(), config.clone());
            if self.shape != Shape::OneWorker {
                let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
                addresses.extend(vec![listener.local_addr().unwrap().to_string(); own.len()]);
                engine = engine.with_port(DataPort::serve(listener, secret.clone()));
            }
            engines.push((engine, own));
        }
        let lease = |&slot: &u32| SlotAssignment { slot, allocation: AllocationId::from_bits(0) };
        let deploy = |(engine, own): (Engine, &[u32])| {
            let deployment = Deployment {
                attempt: Attempt(0),
                slots: own.iter().map(lease).collect(),
                addresses: addresses.iter().collect(),
                restore: self.restore.map(|path| path.display().to_string()),
            };
            let directive = Directive { drain: self.drain, ..Directive::default() };
            let reports = reports.clone();
            (engine.deploy(EPOCH, deployment, directive, move |it| drop(reports.send(it))), engine)
        };
        engines.into_iter().map(deploy).collect()
    }
}

pub(crate) struct Cluster {
    pub(crate) workers: Vec<(Execution, Engine)>,
    pub(crate) graph: JobGraph,
    reports: mpsc::Receiver<TaskReport>,
    tasks: BTreeMap<TaskId, TaskReport>,
    pub(crate) directory: TempDir,
    _runtime: Runtime,
}

pub(crate) fn commit(id: u64) -> Directive {
    Directive { committed: Some(CheckpointId(id)), ..Directive::default() }
}

pub(crate) fn abort(id: u64) -> Directive {
    Directive { aborted: Some(CheckpointId(id)), ..Directive::default() }
}

pub(crate) fn cancel() -> Directive {
    Directive { cancel: true, ..Directive::default() }
}

impl Cluster {
    pub(crate) fn direct(&self, directive: Directive) {
        self.workers.iter().for_each(|(execution, _)| execution.direct(directive.clone()));
    }

    fn receive(&mut self) {
        let Ok(mut report) = self.reports.recv_timeout(WAIT_TIMEOUT) else {
            let states: Vec<_> = self.tasks.values().map(|it| (it.task, &it.state)).collect();
            panic!("the tasks are stuck: {states:?}");
        };
        if let Some(earlier) = self.tasks.remove(&report.task) {
            assert!(!earlier.state.is_terminal(), "a report followed {:?}", earlier.state);
            report.snapshot = report.snapshot.or(earlier.snapshot);
        }
        self.tasks.insert(report.task, report);
    }

    pub(crate) fn wait_for_task(
        &mut self,
        task: TaskId,
        condition: impl Fn(&TaskReport) -> bool,
    ) -> TaskReport {
        loop {
            match self.tasks.get(&task).filter(|report| condition(report)) {
                Some(report) => return report.clone(),
                None => self.receive(),
            }
        }
    }

    fn wait_for_all(&mut self, condition: impl Fn(&TaskReport) -> bool) -> Vec<TaskReport> {
        let tasks: Vec<_> = self.graph.tasks().collect();
        tasks.into_iter().map(|task| self.wait_for_task(task, &condition)).collect()
    }

    /// Waits until every task has come as far as `state`, and checks that it is in that state.
    pub(crate) fn expect(&mut self, state: &TaskState) {
        for report in self.wait_for_all(|report| !report.state.precedes(state)) {
            assert_eq!(&report.state, state, "{:?}", report.task);
        }
    }

    pub(crate) fn failure(&mut self) -> Failure {
        loop {
            match self.tasks.values().find(|it| matches!(it.state, TaskState::Failed(_))) {
                Some(TaskReport { state: TaskState::Failed(failure), .. }) => {
                    return failure.clone();
                }
                _ => self.receive(),
            }
        }
    }

    pub(crate) fn path_of(&self, id: u64) -> PathBuf {
        self.directory.path().join(format!("chk-{id}"))
    }

    pub(crate) fn trigger(&self, id: u64, kind: BarrierKind) {
        let directory = self.path_of(id).display().to_string();
        let barrier = Some(Barrier { id: CheckpointId(id), kind, directory });
        self.direct(Directive { barrier, ..Directive::default() });
    }

    pub(crate) fn answers(&mut self, id: u64) -> Result<Vec<StatePart>, String> {
        let answered = |report: &TaskReport| {
            report.snapshot.as_ref().is_some_and(|snapshot| snapshot.checkpoint.0 == id)
        };
        let outcomes =
            self.wait_for_all(answered).into_iter().map(|it| it.snapshot.unwrap().outcome);
        Ok(outcomes.collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// Takes a checkpoint and stores its manifest, but commits nothing.
    pub(crate) fn checkpoint(&mut self, id: u64, kind: BarrierKind) -> PathBuf {
        self.trigger(id, kind);
        let (parts, path) = (self.answers(id).unwrap(), self.path_of(id));
        let manifest = Manifest::new(CheckpointId(id), kind, &self.graph, parts);
        std::fs::create_dir_all(&path).unwrap();
        std::fs::write(path.join(MANIFEST_FILE), manifest.encode()).unwrap();
        path
    }

    /// Ends a bounded job as a master does.
    pub(crate) fn finish(&mut self, id: u64) {
        self.expect(&TaskState::Exhausted);
        self.trigger(id, BarrierKind::Final);
        self.answers(id).unwrap();
        self.direct(commit(id));
        self.expect(&TaskState::Finished);
    }
}
