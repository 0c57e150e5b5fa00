//! The routes that Flink lacks: diagnosis, start-up, logs and Prometheus's metrics.

use axum::Json;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::header;
use axum::response::IntoResponse;
use axum::routing::get;
use serde::Deserialize;
use serde_json::{Value, json};
use yarnflow_core::StartupStep;
use yarnflow_core::rest::{Diagnosis, LogChunk, Logs};
use yarnflow_process::steps_taken;

use super::extract::{Job, LogReader, Observed};
use super::refusal::Refusal;
use super::{Routes, Shared};
use crate::clock::millis;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/jobs/{job}/diagnosis", get(diagnosis))
        .route("/jobs/{job}/startup", get(startup))
        .route("/logs", get(logs))
        .route("/logs/{container}/{name}", get(log))
        .route("/metrics", get(metrics))
}

async fn diagnosis(Observed(seen): Observed) -> Json<Diagnosis> {
    Json(seen.diagnose())
}

async fn startup(_: Job) -> Json<Value> {
    let taken = steps_taken();
    let steps = StartupStep::ALL.map(|step| {
        let taken = taken.iter().find(|taken| taken.step == step);
        let (component, name) = title(step);
        json!({
            "step": step as u8,
            "component": component,
            "name": name,
            "first-time": taken.map(|taken| millis(taken.first)),
            "last-time": taken.map(|taken| millis(taken.last)),
            "detail": taken.map(|taken| &taken.detail),
        })
    });
    Json(json!({"steps": steps}))
}

fn title(step: StartupStep) -> (&'static str, &'static str) {
    match step {
        StartupStep::Plan => ("Client", "Plan the job"),
        StartupStep::Specify => ("Client", "Size the cluster"),
        StartupStep::Deploy => ("Client", "Upload and submit"),
        StartupStep::StartEntrypoint => ("Entrypoint", "Start the master"),
        StartupStep::StartJobMaster => ("Dispatcher", "Start the JobMaster"),
        StartupStep::StartResourceManager => ("ResourceManager", "Start the SlotManager"),
        StartupStep::RegisterJobMaster => ("JobMaster", "Register"),
        StartupStep::DeclareSlots => ("SlotPool", "Declare the slots"),
        StartupStep::RequestWorkers => ("SlotManager", "Ask for workers"),
        StartupStep::LaunchWorker => ("YARN", "Launch the workers"),
        StartupStep::RegisterWorker => ("TaskExecutor", "Report the slots"),
        StartupStep::ReserveSlot => ("SlotManager", "Reserve the slots"),
        StartupStep::DeployTasks => ("JobMaster", "Deploy the tasks"),
    }
}

async fn logs(State(context): Shared, _: LogReader) -> Json<Logs> {
    Json(context.monitor.logs().await)
}

#[derive(Deserialize)]
struct Position {
    #[serde(default)]
    offset: u64,
}

async fn log(
    State(context): Shared,
    _: LogReader,
    path: Result<Path<(String, String)>, PathRejection>,
    query: Result<Query<Position>, QueryRejection>,
) -> Result<Json<LogChunk>, Refusal> {
    let (Path((container, name)), Query(Position { offset })) = (path?, query?);
    let chunk = context.monitor.read_log(&container, name.clone(), offset).await;
    let unknown = || Refusal::Unknown(format!("log `{name}` in the container `{container}`"));
    chunk.map_err(Refusal::Worker)?.map(Json).ok_or_else(unknown)
}

async fn metrics(State(context): Shared) -> impl IntoResponse {
    let seen = context.observe().await;
    ([(header::CONTENT_TYPE, OPEN_METRICS)], seen.prometheus(*context.workers.borrow()))
}
