//! The diagnosis and the metrics of made-up observations. End-to-end tests supply real ones.

use yarnflow_core::checkpoint::BarrierKind;
use yarnflow_core::graph::{Edge, Operator, Partitioning, TaskId, Vertex, VertexId};
use yarnflow_core::metrics::{CounterSample, Laggard, OperatorSample, TaskSample, TaskTotals};
use yarnflow_core::rest::FindingKind;
use yarnflow_core::task::TaskState;
use yarnflow_core::{Attempt, CheckpointId, JobStatus, OperatorId};
use yarnflow_jobmaster::{Checkpoint, CheckpointRecord, CheckpointStatus};
use yarnflow_resourcemanager::Counts;
use yarnflow_storage::StoragePath;

use super::*;
use crate::{dispatcher, support};

const SECOND: Duration = Duration::from_secs(1);

/// A running job `read -> parse -> write`, with two tasks for each on one worker. All are idle.
struct Scene {
    graph: JobGraph,
    inspection: Inspection,
    sample: WorkerSample,
    start: Instant,
    asked: Option<Instant>,
}

impl Scene {
    fn new() -> Self {
        let vertex = |(index, name): (u128, &str)| {
            let operators = vec![Operator::stand_in(OperatorId::from_bits(index), name)];
            Vertex { operators, parallelism: 2, slot_group: String::new() }
        };
        let partitioning = Partitioning::Hash;
        let edge = |from| Edge { from: VertexId(from), to: VertexId(from + 1), partitioning };
        let vertices = (0..).zip(["read", "parse", "write"]).map(vertex).collect();
        let graph = JobGraph { vertices, edges: vec![edge(0), edge(1)], ..support::graph() };
        let id = WorkerId("w".into());
        let tasks = graph.tasks().map(|task| (task, (id.clone(), TaskState::Running))).collect();
        let worker = WorkerInfo { id, address: "node:1".into(), data_address: "node:2".into() };
        let sample = |task: TaskId| TaskSample {
            task,
            totals: TaskTotals { idle: SECOND, ..TaskTotals::default() },
            operators: vec![OperatorSample {
                id: OperatorId::from_bits(task.vertex.0.into()),
                records_in: 10,
                watermark: Some(5000),
                laggard: None,
            }],
            counters: Vec::new(),
        };
        Self {
            inspection: Inspection { workers: vec![(worker, 2)], tasks, ..Inspection::default() },
            sample: WorkerSample { tasks: graph.tasks().map(sample).collect(), ..<_>::default() },
            graph,
            start: Instant::now(),
            asked: None,
        }
    }

    fn task(&mut self, vertex: usize, subtask: usize) -> &mut TaskSample {
        &mut self.sample.tasks[2 * vertex + subtask]
    }

    fn add_checkpoint(&mut self, status: CheckpointStatus) {
        let id = CheckpointId(self.inspection.checkpoints.len() as u64 + 1);
        let directory = StoragePath::parse("file:///chk").unwrap();
        let record = CheckpointRecord {
            checkpoint: Checkpoint { id, kind: BarrierKind::Checkpoint, directory },
            triggered: self.start,
            answered: [(VertexId(0), 2), (VertexId(1), 1)].into(),
            status,
        };
        self.inspection.checkpoints.insert(0, record);
    }

    /// The job 30 s after the start.
    fn observe(&self) -> Observation {
        let mut job = dispatcher::Handle::new(&self.graph).0.job();
        job.status = JobStatus::Running;
        let samples = [self.sample.clone()].into();
        let readings = Readings { samples, asked: self.asked, ..Readings::default() };
        let readings = [(WorkerId("w".into()), readings)].into();
        let (graph, now) = (Arc::new(self.graph.clone()), self.start + 30 * SECOND);
        Observation::new(graph, job, self.inspection.clone(), &readings, now)
    }

    #[track_caller]
    fn check(&self, expected: &[(FindingKind, &str)]) {
        let findings = self.observe().diagnose().findings;
        let found: Vec<_> = findings.iter().map(|it| (it.kind, it.message.as_str())).collect();
        assert_eq!(found, expected);
    }
}

fn laggard(split: &str, watermark: i64, seconds: u32) -> Option<Laggard> {
    let (split, watermark) = (Some(split.into()), Some(watermark));
    Some(Laggard { split, watermark, stalled: seconds * SECOND, silent: true })
}

#[test]
fn a_healthy_job_has_no_findings() {
    Scene::new().check(&[]);
}

#[test]
fn dropped_records_and_times_far_ahead_are_added_up_over_the_tasks() {
    let mut scene = Scene::new();
    let counter =
        |name: &str, value| CounterSample { operator: "parse".into(), name: name.into(), value };
    scene.task(1, 0).counters = vec![counter("dropped_records", 2), counter("late_records", 9)];
    scene.task(1, 1).counters = vec![counter("dropped_records", 3), counter("future_records", 1)];
    let findings = scene.observe().diagnose().findings;
    let [dropped, future] = &findings[..] else { panic!("{findings:?}") };
    assert_eq!(
        [dropped.kind, future.kind],
        [FindingKind::DroppedRecords, FindingKind::FutureRecords]
    );
    assert!(dropped.message.starts_with("`parse` has dropped 5 late"), "{dropped:?}");
    assert!(future.message.starts_with("`parse` has seen 1 record"), "{future:?}");
}

#[test]
fn records_that_were_dropped_before_a_restart_are_still_named() {
    let mut observation = Scene::new().observe();
    observation.job.dropped_earlier = 50;
    let findings = observation.diagnose().findings;
    let [dropped] = &findings[..] else { panic!("{findings:?}") };
    assert_eq!(dropped.message, "the job had dropped 50 late record(s) before its last restart");
}

#[test]
fn backpressure_is_traced_to_the_task_at_its_end() {
    let mut scene = Scene::new();
    scene.task(0, 0).totals.blocked = 9 * SECOND;
    scene.task(1, 0).totals.blocked = 3 * SECOND;
    scene.task(2, 1).totals.busy = 19 * SECOND;
    let message = "`parse` is backpressured 75% of the time, by task `write` (2/2), which is busy \
                   95% of the time";
    scene.check(&[(FindingKind::Backpressure, message)]);
}

#[test]
fn a_slow_source_chain_is_named_and_not_the_idle_task_that_waits_for_it() {
    let mut scene = Scene::new();
    scene.task(0, 1).totals.busy = 99 * SECOND;
    let message = "task `read` (2/2) is busy 99% of the time, and limits the job's rate";
    scene.check(&[(FindingKind::Backpressure, message)]);
    scene.graph.bounded = true;
    scene.check(&[]);
    scene.task(0, 0).totals.blocked = 9 * SECOND;
    let message = "`read` is backpressured 90% of the time, by task `read` (2/2), which is busy \
                   99% of the time";
    scene.check(&[(FindingKind::Backpressure, message)]);
}

#[test]
fn the_samples_of_an_earlier_attempt_are_ignored() {
    let mut scene = Scene::new();
    scene.task(0, 0).totals.blocked = 9 * SECOND;
    scene.inspection.attempt = Attempt(1);
    scene.check(&[]);
}

#[test]
fn a_task_that_hangs_is_named_though_it_blocks_nobody() {
    let mut scene = Scene::new();
    scene.task(0, 1).totals = TaskTotals { busy: 2 * SECOND, ..TaskTotals::default() };
    scene.task(0, 1).operators[0].records_in = 0;
    let message = "task `read` (2/2) has been busy for the last 2.0 s without moving a record";
    scene.check(&[(FindingKind::Backpressure, message)]);
}

#[test]
fn a_stalled_split_is_named_only_if_it_is_the_one_furthest_behind() {
    let mut scene = Scene::new();
    scene.task(0, 0).operators[0].laggard = laggard("ahead", 9000, 60);
    scene.task(0, 1).operators[0].laggard = laggard("behind", 1000, 1);
    scene.check(&[]);
    scene.task(0, 1).operators[0].laggard = laggard("behind", 1000, 7);
    let message = "the split `behind` of task `read` (2/2) has held the watermark of `read` at \
                   1970-01-01T00:00:01.000Z for 7 s: it has no new records, and \
                   `Watermarks::idle_after` lets time pass it";
    scene.check(&[(FindingKind::Watermark, message)]);
}

#[test]
fn checkpoints_are_a_finding_until_one_completes() {
    let mut scene = Scene::new();
    let failed = CheckpointStatus::Failed { reason: "disk full".into(), duration: SECOND };
    for status in [failed.clone(), failed, CheckpointStatus::InProgress] {
        scene.add_checkpoint(status);
    }
    let messages = [
        "checkpoint 2 failed, as did the 1 before it: disk full; it lacked 1 task(s) of `parse`",
        "checkpoint 3 has been in progress for 30 s, and waits for 1 task(s) of `parse`",
    ];
    scene.check(&messages.map(|message| (FindingKind::Checkpoint, message)));
    scene.add_checkpoint(CheckpointStatus::Completed { size: 1, duration: SECOND });
    scene.check(&[]);
}

#[test]
fn missing_slots_come_before_a_silent_worker() {
    let mut scene = Scene::new();
    (scene.asked, scene.inspection.shortage) =
        (Some(scene.start), Some("the queue is full".into()));
    scene.check(&[
        (FindingKind::MissingSlots, "slots are missing: the queue is full"),
        (FindingKind::SilentWorker, "worker w at node:1 has not answered for 30 s"),
    ]);
}

#[test]
fn counters_are_added_up_and_a_name_cannot_break_the_format() {
    let mut scene = Scene::new();
    scene.graph.name = "a\"b\\\nc".into();
    for subtask in 0..2 {
        let counter = CounterSample { operator: "parse".into(), name: "\"bad\"".into(), value: 3 };
        scene.task(1, subtask).counters.push(counter);
    }
    let text = scene.observe().prometheus(Counts::default());
    let job = format!(r#"job_id="{}",job_name="a\"b\\\nc""#, scene.graph.id);
    let counter = format!(r#"_counter_total{{{job},operator="parse",name="\"bad\""}} 6.0"#);
    for expected in [counter, format!("yarnflow_job_running{{{job}}} 1.0")] {
        assert!(text.contains(&expected), "{expected} is not in {text}");
    }
}
