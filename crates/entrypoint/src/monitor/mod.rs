//! Watches the job for whoever asks: collects the workers' metrics, and fetches their logs.
//!
//! Nothing that runs the job depends on it.

mod diagnosis;
mod observation;
mod prometheus;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::timeout;
use yarnflow_core::config::keys;
use yarnflow_core::metrics::WorkerSample;
use yarnflow_core::protocol::Heartbeats;
use yarnflow_core::protocol::{RpcError, WorkerInfo};
use yarnflow_core::rest::{LogChunk, Logs, MASTER_CONTAINER};
use yarnflow_core::{Config, JobGraph, WorkerId};
use yarnflow_jobmaster::{Inspection, JobHandle, JobReport};
use yarnflow_process::LogFiles;
use yarnflow_rpc::{Client, Trust};

pub(crate) use self::observation::{Observation, TaskView, WorkerView};
use crate::dispatcher::JobView;

/// Rates cover this many intervals between samples, because records move in batches.
const RATE_INTERVALS: usize = 3;
/// How long a worker may take over an answer before it is called silent.
const REPLY_TIMEOUT: Duration = Duration::from_secs(5);

/// What is known of one worker.
#[derive(Debug, Default)]
struct Readings {
    /// Newest first.
    samples: VecDeque<WorkerSample>,
    heard: Option<Instant>,
    /// Since when it has been asked in vain.
    asked: Option<Instant>,
    awaited: bool,
}

impl Readings {
    fn add(&mut self, now: Instant, sample: WorkerSample) {
        (self.heard, self.asked) = (Some(now), None);
        self.samples.truncate(RATE_INTERVALS);
        self.samples.push_front(sample);
    }

    /// The sample from which rates are reckoned.
    fn earlier(&self) -> Option<&WorkerSample> {
        self.samples.iter().skip(1).next_back()
    }
}

#[derive(Debug)]
pub(crate) struct Monitor {
    graph: Arc<JobGraph>,
    config: Config,
    client: Client,
    own_logs: LogFiles,
    job: OnceLock<JobHandle>,
    workers: Mutex<BTreeMap<WorkerId, Readings>>,
}

impl Monitor {
    pub(crate) fn new(graph: &JobGraph, config: &Config, trust: Trust, logs: LogFiles) -> Self {
        Self {
            graph: Arc::new(graph.clone()),
            config: config.clone(),
            client: Client::new(trust, config.get(&keys::RPC_TIMEOUT)),
            own_logs: logs,
            job: OnceLock::new(),
            workers: Mutex::default(),
        }
    }

    pub(crate) fn graph(&self) -> &JobGraph {
        &self.graph
    }

    pub(crate) fn config(&self) -> &Config {
        &self.config
    }

    /// Samples the job's workers until it has ended.
    pub(crate) async fn follow(self: Arc<Self>, job: JobHandle) {
        let mut reports = self.job.get_or_init(|| job).watch();
        let stage = |report: &JobReport| (report.status, report.tasks().deploying > 0);
        let interval = Heartbeats::new(&self.config).interval;
        let mut calls = JoinSet::new();
        loop {
            let seen = stage(&reports.borrow());
            if seen.0.is_terminal() {
                return;
            }
            while calls.try_join_next().is_some() {}
            for worker in self.due(self.inspect().await) {
                calls.spawn(Arc::clone(&self).sample(worker));
            }
            let moved_on = async { reports.wait_for(|it| stage(it) != seen).await.is_ok() };
            if timeout(interval, moved_on).await == Ok(false) {
                return;
            }
        }
    }

    /// The job as it stands, with its newest metrics.
    pub(crate) async fn observe(&self, job: JobView) -> Observation {
        let inspection = self.inspect().await;
        let graph = Arc::clone(&self.graph);
        Observation::new(graph, job, inspection, &self.workers.lock(), Instant::now())
    }

    /// The master's logs, and those of each worker that answers.
    pub(crate) async fn logs(&self) -> Logs {
        let mut calls = JoinSet::new();
        for (worker, _) in self.inspect().await.workers {
            let client = self.client.clone();
            calls.spawn(async move { timeout(REPLY_TIMEOUT, client.logs(&worker.address)).await });
        }
        let answers = calls.join_all().await.into_iter().flatten().flatten();
        let mut of_workers: Vec<_> = answers.flat_map(|answer| answer.logs).collect();
        of_workers.sort_by(|a, b| a.container.cmp(&b.container));
        let own = self.own_logs.clone();
        let own = spawn_blocking(move || own.list(MASTER_CONTAINER)).await.unwrap_or_default();
        Logs { logs: [own, of_workers].concat() }
    }

    /// What follows `offset` in a container's log, if there is such a log.
    pub(crate) async fn read_log(
        &self,
        container: &str,
        name: String,
        offset: u64,
    ) -> Result<Option<LogChunk>, RpcError> {
        if container == MASTER_CONTAINER {
            let own = self.own_logs.clone();
            return Ok(spawn_blocking(move || own.read(&name, offset)).await.unwrap_or_default());
        }
        match self.inspect().await.workers.iter().find(|(worker, _)| worker.id.0 == container) {
            Some((worker, _)) => self.client.read_log(&worker.address, name, offset).await,
            None => Ok(None),
        }
    }

    async fn inspect(&self) -> Inspection {
        match self.job.get() {
            Some(job) => job.inspect().await,
            None => Inspection::default(),
        }
    }

    /// Forgets the workers that are gone, and returns those that owe no answer.
    fn due(&self, inspection: Inspection) -> Vec<WorkerInfo> {
        let mut known = self.workers.lock();
        let (mut before, mut due) = (std::mem::take(&mut *known), Vec::new());
        for (worker, _) in inspection.workers {
            let mut readings = before.remove(&worker.id).unwrap_or_default();
            readings.asked.get_or_insert_with(Instant::now);
            let awaited = std::mem::replace(&mut readings.awaited, true);
            known.insert(worker.id.clone(), readings);
            due.extend((!awaited).then_some(worker));
        }
        due
    }

    async fn sample(self: Arc<Self>, worker: WorkerInfo) {
        let sample = self.client.sample(&worker.address).await;
        let mut known = self.workers.lock();
        let Some(readings) = known.get_mut(&worker.id) else { return };
        readings.awaited = false;
        match sample {
            Ok(sample) => readings.add(Instant::now(), sample),
            Err(error) => tracing::debug!("no metrics from worker {}: {error}", worker.id),
        }
    }
}
