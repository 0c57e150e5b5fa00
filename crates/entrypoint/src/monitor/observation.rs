//! All that is known of the job at one moment.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use yarnflow_core::graph::{TaskId, VertexId};
use yarnflow_core::metrics::{OperatorSample, TaskSample, TaskTotals, WorkerSample};
use yarnflow_core::protocol::WorkerInfo;
use yarnflow_core::task::TaskState;
use yarnflow_core::{Attempt, JobGraph, OperatorId, WorkerId};
use yarnflow_jobmaster::{CheckpointRecord, Inspection};

use super::Readings;
use crate::dispatcher::JobView;

#[derive(Debug)]
pub(crate) struct Observation {
    pub(crate) graph: Arc<JobGraph>,
    pub(crate) job: JobView,
    pub(crate) now: Instant,
    pub(crate) attempt: Attempt,
    /// Which slots are missing and why.
    pub(crate) shortage: Option<String>,
    /// Newest first.
    pub(crate) checkpoints: Vec<CheckpointRecord>,
    pub(crate) workers: Vec<WorkerView>,
    /// Every task, by vertex and then by subtask.
    tasks: Vec<Vec<TaskView>>,
}

#[derive(Debug)]
pub(crate) struct WorkerView {
    pub(crate) info: WorkerInfo,
    pub(crate) slots_in_use: u32,
    pub(crate) resident_bytes: Option<u64>,
    pub(crate) log_url: Option<String>,
    pub(crate) heard: Option<Instant>,
    /// For how long it has been asked in vain.
    pub(crate) unanswered: Duration,
}

#[derive(Debug)]
pub(crate) struct TaskView {
    pub(crate) id: TaskId,
    /// Its worker and its state, once it is deployed.
    pub(crate) placement: Option<(WorkerId, TaskState)>,
    /// Until its worker has answered, everything in it is 0.
    pub(crate) sample: TaskSample,
    pub(crate) measured: bool,
    /// What it has done over the last few samples.
    pub(crate) recent: TaskTotals,
    /// The operators at the start of that time.
    earlier: Vec<OperatorSample>,
}

impl Observation {
    pub(super) fn new(
        graph: Arc<JobGraph>,
        job: JobView,
        inspection: Inspection,
        readings: &BTreeMap<WorkerId, Readings>,
        now: Instant,
    ) -> Self {
        let Inspection { shortage, workers, attempt, tasks: mut placements, checkpoints } =
            inspection;
        let latest = readings.values().filter_map(|it| it.samples.front());
        let latest = by_task(latest, attempt);
        let earlier = by_task(readings.values().filter_map(Readings::earlier), attempt);
        let mut tasks: Vec<Vec<TaskView>> = graph.vertices.iter().map(|_| Vec::new()).collect();
        for id in graph.tasks() {
            let placement = placements.remove(&id);
            let sample = latest.get(&id).copied().filter(|_| placement.is_some());
            let view = TaskView::new(id, placement, sample, earlier.get(&id).copied());
            tasks[id.vertex.0 as usize].push(view);
        }
        let view = |(info, slots_in_use): (WorkerInfo, u32)| {
            let readings = readings.get(&info.id);
            let sample = readings.and_then(|it| it.samples.front());
            WorkerView {
                info,
                slots_in_use,
                resident_bytes: sample.and_then(|sample| sample.resident_bytes),
                log_url: sample.and_then(|sample| sample.log_url.clone()),
                heard: readings.and_then(|it| it.heard),
                unanswered: readings.and_then(|it| it.asked).map_or(Duration::ZERO, |at| now - at),
            }
        };
        let workers = workers.into_iter().map(view).collect();
        Self { graph, job, now, attempt, shortage, checkpoints, workers, tasks }
    }

    pub(crate) fn vertices(&self) -> impl Iterator<Item = VertexId> + use<> {
        (0..self.tasks.len() as u32).map(VertexId)
    }

    pub(crate) fn tasks_of(&self, vertex: VertexId) -> &[TaskView] {
        &self.tasks[vertex.0 as usize]
    }

    pub(crate) fn tasks(&self) -> impl Iterator<Item = &TaskView> {
        self.tasks.iter().flatten()
    }

    /// The sum of each counter over all tasks, by its operator and its name.
    pub(crate) fn counters(&self) -> BTreeMap<(&str, &str), u64> {
        let mut sums = BTreeMap::<_, u64>::new();
        for counter in self.tasks().flat_map(|task| &task.sample.counters) {
            let sum = sums.entry((counter.operator.as_str(), counter.name.as_str())).or_default();
            *sum = sum.saturating_add(counter.value);
        }
        sums
    }

    /// The operator that takes a vertex's input. Its id also stands for the vertex.
    pub(crate) fn head_of(&self, vertex: VertexId) -> OperatorId {
        self.graph.vertex(vertex).operators[0].id
    }

    /// The lowest watermark of a vertex's tasks that have one.
    pub(crate) fn watermark_of(&self, vertex: VertexId) -> Option<i64> {
        self.tasks_of(vertex).iter().filter_map(|task| self.watermark(task)).min()
    }

    /// How far event time has come at the end of a task's chain.
    pub(crate) fn watermark(&self, task: &TaskView) -> Option<i64> {
        let mut operators = self.graph.vertex(task.id.vertex).operators.iter().rev();
        operators.find_map(|operator| task.operator(operator.id)?.watermark)
    }
}

fn by_task<'a>(
    samples: impl Iterator<Item = &'a WorkerSample>,
    attempt: Attempt,
) -> BTreeMap<TaskId, &'a TaskSample> {
    let current = samples.filter(|sample| sample.attempt == attempt);
    current.flat_map(|sample| &sample.tasks).map(|sample| (sample.task, sample)).collect()
}

impl TaskView {
    fn new(
        id: TaskId,
        placement: Option<(WorkerId, TaskState)>,
        latest: Option<&TaskSample>,
        earlier: Option<&TaskSample>,
    ) -> Self {
        let totals = TaskTotals::default();
        let blank = TaskSample { task: id, totals, operators: Vec::new(), counters: Vec::new() };
        let (sample, earlier) = (latest.unwrap_or(&blank).clone(), earlier.unwrap_or(&blank));
        Self {
            id,
            placement,
            measured: latest.is_some(),
            recent: sample.totals.since(earlier.totals),
            earlier: earlier.operators.clone(),
            sample,
        }
    }

    pub(crate) fn state(&self) -> Option<&TaskState> {
        self.placement.as_ref().map(|(_, state)| state)
    }

    pub(crate) fn operator(&self, id: OperatorId) -> Option<&OperatorSample> {
        self.sample.operators.iter().find(|operator| operator.id == id)
    }

    pub(crate) fn records_in(&self, operator: OperatorId) -> u64 {
        self.operator(operator).map_or(0, |operator| operator.records_in)
    }

    pub(crate) fn recent_records_in(&self, operator: OperatorId) -> u64 {
        let earlier = self.earlier.iter().find(|earlier| earlier.id == operator);
        self.records_in(operator).saturating_sub(earlier.map_or(0, |earlier| earlier.records_in))
    }

    /// A part of [`Self::recent`], for each second.
    pub(crate) fn per_second(&self, count: u64) -> f64 {
        self.of_recent_time(count as f64)
    }

    /// The share of the recent time that it spent in its operators.
    pub(crate) fn busy(&self) -> f64 {
        self.of_recent_time(self.recent.busy.as_secs_f64())
    }

    /// The share that it spent waiting for a consumer.
    pub(crate) fn blocked(&self) -> f64 {
        self.of_recent_time(self.recent.blocked.as_secs_f64())
    }

    /// The share in which it had nothing to do.
    pub(crate) fn idle(&self) -> f64 {
        self.of_recent_time(self.recent.idle.as_secs_f64())
    }

    fn of_recent_time(&self, amount: f64) -> f64 {
        let elapsed = self.recent.elapsed();
        if elapsed.is_zero() { 0.0 } else { amount / elapsed.as_secs_f64() }
    }
}
