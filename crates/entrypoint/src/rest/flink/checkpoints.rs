//! The job's checkpoints and savepoints.

use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use yarnflow_core::CheckpointId;
use yarnflow_core::checkpoint::BarrierKind;
use yarnflow_core::config::{Retention, keys};
use yarnflow_jobmaster::{CheckpointRecord, CheckpointStatus};

use super::joined;
use crate::clock::{length, millis_at};
use crate::monitor::Observation;
use crate::rest::Shared;
use crate::rest::extract::{Job, Observed};
use crate::rest::refusal::Refusal;

pub(super) async fn statistics(Observed(seen): Observed) -> Json<Value> {
    let mut reply = json!(seen.job.checkpoints);
    let history: Vec<_> = seen.checkpoints.iter().map(|record| describe(&seen, record)).collect();
    for kind in ["completed", "savepoint"] {
        let latest = &mut reply["latest"][kind];
        if let Some(record) = history.iter().find(|record| record["id"] == latest["id"]) {
            *latest = joined(record.clone(), latest.take());
        }
    }
    reply["latest"]["failed"] = json!(history.iter().find(|record| record["status"] == "FAILED"));
    let completed = || history.iter().filter(|record| record["status"] == "COMPLETED");
    for field in ["state_size", "end_to_end_duration"] {
        reply["summary"][field] = spread(completed().filter_map(|it| it[field].as_u64()).collect());
    }
    reply["history"] = history.into();
    Json(reply)
}

fn spread(values: Vec<u64>) -> Value {
    let sum = values.iter().copied().fold(0, u64::saturating_add);
    json!({
        "min": values.iter().min().unwrap_or(&0),
        "max": values.iter().max().unwrap_or(&0),
        "avg": sum.checked_div(values.len() as u64).unwrap_or(0),
    })
}

#[derive(Deserialize)]
pub(super) struct Named {
    checkpoint: CheckpointId,
}

pub(super) async fn details(
    Observed(seen): Observed,
    path: Result<Path<Named>, PathRejection>,
) -> Result<Json<Value>, Refusal> {
    let Path(Named { checkpoint: id }) = path?;
    let record = seen.checkpoints.iter().find(|record| record.checkpoint.id == id);
    let record = record.ok_or_else(|| Refusal::Unknown(format!("recent checkpoint {id}")))?;
    let tasks = seen.vertices().map(|vertex| {
        let answers = json!({
            "id": id,
            "num_subtasks": seen.graph.vertex(vertex).parallelism,
            "num_acknowledged_subtasks": record.answered.get(&vertex).unwrap_or(&0),
        });
        (seen.head_of(vertex).to_string(), answers)
    });
    Ok(Json(joined(describe(&seen, record), json!({"tasks": tasks.collect::<Map<_, _>>()}))))
}

fn describe(seen: &Observation, record: &CheckpointRecord) -> Value {
    let (is_savepoint, kind) = match record.checkpoint.kind {
        BarrierKind::Checkpoint | BarrierKind::Final => (false, "CHECKPOINT"),
        BarrierKind::Savepoint => (true, "SAVEPOINT"),
        BarrierKind::Stop => (true, "SYNC_SAVEPOINT"),
    };
    let common = json!({
        "id": record.checkpoint.id,
        "is_savepoint": is_savepoint,
        "checkpoint_type": kind,
        "trigger_timestamp": millis_at(record.triggered),
        "num_subtasks": seen.job.tasks.total,
        "num_acknowledged_subtasks": record.answered.values().sum::<u32>(),
    });
    let status = match &record.status {
        CheckpointStatus::InProgress => json!({
            "status": "IN_PROGRESS",
            "end_to_end_duration": length(seen.now - record.triggered),
        }),
        CheckpointStatus::Completed { size, duration } => json!({
            "status": "COMPLETED",
            "state_size": size,
            "checkpointed_size": size,
            "end_to_end_duration": length(*duration),
            "latest_ack_timestamp": millis_at(record.triggered + *duration),
            "external_path": record.checkpoint.directory.to_string(),
        }),
        CheckpointStatus::Failed { reason, duration } => json!({
            "status": "FAILED",
            "end_to_end_duration": length(*duration),
            "failure_timestamp": millis_at(record.triggered + *duration),
            "failure_message": reason,
        }),
        CheckpointStatus::Abandoned => {
            json!({"status": "FAILED", "failure_message": "the job's tasks were stopped first"})
        }
    };
    joined(common, status)
}

pub(super) async fn configuration(State(context): Shared, _: Job) -> Json<Value> {
    let config = context.monitor.config();
    let retention = config.get(&keys::CHECKPOINT_RETENTION);
    Json(json!({
        "mode": "exactly_once",
        "interval": config.checkpoint_interval().map_or(i64::MAX, length),
        "timeout": length(config.get(&keys::CHECKPOINT_TIMEOUT)),
        "min_pause": length(config.get(&keys::CHECKPOINT_MIN_PAUSE)),
        "max_concurrent": 1,
        "externalization": {
            "enabled": retention != Retention::Never,
            "delete_on_cancellation": retention != Retention::OnFailureOrCancellation,
        },
        "unaligned_checkpoints": false,
        "tolerable_failed_checkpoints": config.get(&keys::CHECKPOINT_TOLERATED_FAILURES),
    }))
}
