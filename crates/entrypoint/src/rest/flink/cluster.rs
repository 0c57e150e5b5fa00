//! The cluster: its size, its settings and its workers.

use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use serde_json::{Value, json};
use yarnflow_core::config::keys;
use yarnflow_core::rest::ClusterOverview;
use yarnflow_core::{Config, JobStatus, VERSION};
use yarnflow_process::{log_url, resident_bytes};

use crate::clock::{length, millis_at};
use crate::monitor::WorkerView;
use crate::rest::Shared;
use crate::rest::refusal::Refusal;

pub(super) async fn dashboard(State(context): Shared) -> Json<Value> {
    Json(json!({
        "refresh-interval": length(context.monitor.config().get(&keys::HEARTBEAT_INTERVAL)),
        "timezone-name": "UTC",
        "timezone-offset": 0,
        "flink-version": "1.20",
        "flink-revision": format!("Yarnflow {VERSION}"),
        "features": {
            "web-submit": false,
            "web-cancel": false,
            "web-rescale": false,
            "web-history": false,
        },
    }))
}

pub(super) async fn overview(State(context): Shared) -> Json<ClusterOverview> {
    let (workers, status) = (*context.workers.borrow(), context.dispatcher.job().status);
    Json(ClusterOverview {
        taskmanagers: workers.workers,
        slots_total: workers.slots,
        slots_available: workers.free_slots,
        jobs_running: u32::from(!status.is_terminal()),
        jobs_finished: u32::from(status == JobStatus::Finished),
        jobs_cancelled: u32::from(status == JobStatus::Canceled),
        jobs_failed: u32::from(status == JobStatus::Failed),
        yarnflow_version: VERSION.into(),
    })
}

pub(super) async fn configuration(State(context): Shared) -> Json<Value> {
    let settings = context.monitor.config().redacted();
    Json(settings.map(|(key, value)| json!({"key": key, "value": value})).collect())
}

pub(super) async fn workers(State(context): Shared) -> Json<Value> {
    let (seen, config) = (context.observe().await, context.monitor.config());
    let workers: Value = seen.workers.iter().map(|worker| describe(worker, config)).collect();
    let master = json!({
        "memoryConfiguration": {"totalProcessMemory": config.get(&keys::MASTER_MEMORY).bytes()},
        "residentMemory": resident_bytes(),
        "logUrl": log_url(),
    });
    Json(json!({"taskmanagers": workers, "jobmanager": master}))
}

pub(super) async fn worker(
    State(context): Shared,
    path: Result<Path<String>, PathRejection>,
) -> Result<Json<Value>, Refusal> {
    let (Path(id), seen) = (path?, context.observe().await);
    let worker = seen.workers.iter().find(|worker| worker.info.id.0 == id);
    let worker = worker.ok_or_else(|| Refusal::Unknown(format!("worker `{id}`")))?;
    Ok(Json(describe(worker, context.monitor.config())))
}

fn describe(worker: &WorkerView, config: &Config) -> Value {
    let slots = config.get(&keys::SLOTS_PER_WORKER).get();
    let port = worker.info.data_address.rsplit(':').next().and_then(|it| it.parse::<u16>().ok());
    json!({
        "id": worker.info.id,
        "path": worker.info.address,
        "dataPort": port,
        // Despite its name, Flink gives a point in time.
        "timeSinceLastHeartbeat": worker.heard.map_or(-1, millis_at),
        "slotsNumber": slots,
        "freeSlots": slots.saturating_sub(worker.slots_in_use),
        "memoryConfiguration": {"totalProcessMemory": config.get(&keys::WORKER_MEMORY).bytes()},
        "residentMemory": worker.resident_bytes,
        "logUrl": worker.log_url,
    })
}
