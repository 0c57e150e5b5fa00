//! The job's vertices and their tasks.

use std::collections::BTreeMap;
use std::time::SystemTime;

use axum::Json;
use serde_json::{Value, json};
use yarnflow_core::graph::VertexId;
use yarnflow_core::metrics::TaskTotals;
use yarnflow_core::task::TaskState;
use yarnflow_core::{JobStatus, OperatorId};

use super::jobs::overview;
use super::joined;
use crate::clock::{length, millis};
use crate::monitor::{Observation, TaskView};
use crate::rest::extract::Vertex;

/// Flink's states of a task. A vertex is in the first one that any of its tasks is in.
const STATES: [&str; 6] = ["FAILED", "CANCELED", "RUNNING", "INITIALIZING", "CREATED", "FINISHED"];

fn state(task: &TaskView) -> &'static str {
    match task.state() {
        None => "CREATED",
        Some(TaskState::Deploying) => "INITIALIZING",
        Some(TaskState::Running | TaskState::Exhausted) => "RUNNING",
        Some(TaskState::Finished) => "FINISHED",
        Some(TaskState::Canceled) => "CANCELED",
        Some(TaskState::Failed(_)) => "FAILED",
    }
}

pub(super) fn status(tasks: &[TaskView]) -> &'static str {
    let present = |wanted: &&str| tasks.iter().any(|task| state(task) == *wanted);
    STATES.into_iter().find(present).unwrap_or("CREATED")
}

pub(super) fn tally(states: impl Iterator<Item = &'static str>) -> BTreeMap<&'static str, u32> {
    let mut counts = BTreeMap::from(STATES.map(|state| (state, 0)));
    states.for_each(|state| *counts.entry(state).or_default() += 1);
    counts
}

/// A vertex, as the job's details list it.
pub(super) fn summary(seen: &Observation, id: VertexId) -> Value {
    let (vertex, tasks) = (seen.graph.vertex(id), seen.tasks_of(id));
    let operators = vertex.operators.iter().map(|operator| {
        json!({
            "id": operator.id,
            "name": operator.name,
            "read-records": records_in(tasks, operator.id),
            "read-records-per-second": rate(tasks, |task| task.recent_records_in(operator.id)),
        })
    });
    let summary = json!({
        "id": seen.head_of(id),
        "name": vertex.name(),
        "parallelism": vertex.parallelism,
        "maxParallelism": seen.graph.key_groups,
        "tasks": tally(tasks.iter().map(state)),
        "operators": operators.collect::<Value>(),
        "watermark": seen.watermark_of(id),
    });
    joined(summary, progress(seen, id, tasks))
}

pub(super) async fn details(Vertex(seen, id): Vertex) -> Json<Value> {
    let addresses: BTreeMap<_, _> =
        seen.workers.iter().map(|worker| (&worker.info.id, &worker.info.data_address)).collect();
    let subtasks = seen.tasks_of(id).iter().map(|task| {
        let worker = task.placement.as_ref().map(|(worker, _)| worker);
        let subtask = json!({
            "subtask": task.id.subtask,
            "attempt": seen.attempt,
            "taskmanager-id": worker,
            "endpoint": worker.and_then(|worker| addresses.get(worker)),
            "watermark": seen.watermark(task),
        });
        joined(subtask, progress(&seen, id, std::slice::from_ref(task)))
    });
    let more = json!({"now": millis(SystemTime::now()), "subtasks": subtasks.collect::<Value>()});
    Json(joined(summary(&seen, id), more))
}

/// The fields that a vertex and a single task have in common.
fn progress(seen: &Observation, vertex: VertexId, tasks: &[TaskView]) -> Value {
    let deployed = tasks.iter().any(|task| task.placement.is_some());
    let start = seen.job.entered.get(&JobStatus::Running).filter(|_| deployed).copied().map(millis);
    let job = overview(&seen.job);
    let (head, complete) = (seen.head_of(vertex), tasks.iter().all(|task| task.measured));
    let sum = tasks.iter().fold(TaskTotals::default(), |sum, task| sum.plus(task.sample.totals));
    let highest = |share: fn(&TaskView) -> f64| tasks.iter().map(share).fold(0.0, f64::max);
    json!({
        "status": status(tasks),
        "start-time": start.unwrap_or(-1),
        "end-time": job.end_time,
        "duration": start.map_or(-1, |start| job.start_time + job.duration - start),
        "metrics": {
            "read-bytes": sum.bytes_in,
            "read-bytes-complete": complete,
            "write-bytes": sum.bytes_out,
            "write-bytes-complete": complete,
            "read-records": records_in(tasks, head),
            "read-records-complete": complete,
            "write-records": sum.records_out,
            "write-records-complete": complete,
            "accumulated-backpressured-time": length(sum.blocked),
            "accumulated-idle-time": length(sum.idle),
            "accumulated-busy-time": length(sum.busy),
        },
        "rates": {
            "read-records": rate(tasks, |task| task.recent_records_in(head)),
            "read-bytes": rate(tasks, |task| task.recent.bytes_in),
            "write-records": rate(tasks, |task| task.recent.records_out),
            "write-bytes": rate(tasks, |task| task.recent.bytes_out),
            "busy": highest(TaskView::busy),
            "backpressured": highest(TaskView::blocked),
        },
    })
}

fn records_in(tasks: &[TaskView], operator: OperatorId) -> u64 {
    tasks.iter().map(|task| task.records_in(operator)).fold(0, u64::saturating_add)
}

fn rate(tasks: &[TaskView], recent: impl Fn(&TaskView) -> u64) -> f64 {
    tasks.iter().map(|task| task.per_second(recent(task))).sum()
}

pub(super) async fn watermarks(Vertex(seen, id): Vertex) -> Json<Value> {
    let measured = seen.tasks_of(id).iter().filter(|task| task.measured);
    let metrics = measured.map(|task| {
        let value = seen.watermark(task).unwrap_or(i64::MIN).to_string();
        json!({"id": format!("{}.currentInputWatermark", task.id.subtask), "value": value})
    });
    Json(metrics.collect())
}

pub(super) async fn backpressure(Vertex(seen, id): Vertex) -> Json<Value> {
    let measured = || seen.tasks_of(id).iter().filter(|task| task.measured);
    let Some(highest) = measured().map(TaskView::blocked).reduce(f64::max) else {
        // Flink's word for "no measurement yet".
        return Json(json!({"status": "deprecated"}));
    };
    let subtasks = measured().map(|task| {
        let ratios = json!({
            "subtask": task.id.subtask,
            "ratio": task.blocked(),
            "idleRatio": task.idle(),
            "busyRatio": task.busy(),
        });
        joined(ratios, level(task.blocked()))
    });
    let reply = json!({
        "status": "ok",
        "end-timestamp": millis(SystemTime::now()),
        "subtasks": subtasks.collect::<Value>(),
    });
    Json(joined(reply, level(highest)))
}

/// Flink's thresholds, under both of its spellings.
fn level(blocked: f64) -> Value {
    let level = match blocked {
        ..=0.1 => "ok",
        ..=0.5 => "low",
        _ => "high",
    };
    json!({"backpressureLevel": level, "backpressure-level": level})
}
