//! Flink's routes that change the job, and those that give the outcome.

use axum::Json;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::routing::{get, patch, post, put};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::timeout;
use yarnflow_core::config::keys;
use yarnflow_core::rest::{
    DisposalRequest, ExecutionResultReply, OperationReply, OperationResult, Progress,
    SavepointRequest, StopRequest, Triggered,
};
use yarnflow_core::{JobStatus, TriggerId};

use super::extract::{Authorized, Job, Trigger, Wait};
use super::refusal::Refusal;
use super::{Context, Routes, Shared, flink, tokens};
use crate::dispatcher::Operation;

type Body<T> = Result<Json<T>, JsonRejection>;
type Accepted<T> = Result<(StatusCode, Json<T>), Refusal>;

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/jobs/{job}", patch(cancel))
        .route("/jobs/{job}/execution-result", get(execution_result))
        .route("/jobs/{job}/savepoints", post(savepoint))
        .route("/jobs/{job}/savepoints/{trigger}", get(poll_savepoint))
        .route("/jobs/{job}/stop", post(stop))
        .route("/jobs/{job}/tokens", put(tokens::accept))
        .route("/savepoint-disposal", post(dispose))
        .route("/savepoint-disposal/{trigger}", get(poll))
}

async fn execution_result(
    State(context): Shared,
    _: Job,
    Wait(wait): Wait,
) -> Json<ExecutionResultReply> {
    let _ = timeout(wait, context.dispatcher.ended()).await;
    let result = context.dispatcher.job().result.map(Into::into);
    Json(ExecutionResultReply { status: progress(result.as_ref()), result })
}

fn progress<T>(result: Option<&T>) -> Progress {
    if result.is_some() { Progress::Completed } else { Progress::InProgress }
}

#[derive(Deserialize)]
struct TerminationQuery {
    mode: Option<Mode>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Cancel,
}

#[derive(Serialize)]
struct Empty {}

async fn cancel(
    State(context): Shared,
    _: Authorized,
    Job(job): Job,
    query: Result<Query<TerminationQuery>, QueryRejection>,
) -> Accepted<Empty> {
    let Query(TerminationQuery { mode: None | Some(Mode::Cancel) }) = query?;
    if matches!(job.status, JobStatus::Finished | JobStatus::Failed) {
        return Err(Refusal::Ended(job.status));
    }
    context.dispatcher.cancel().await.map_err(Refusal::CancellationNotRecorded)?;
    Ok((StatusCode::ACCEPTED, Json(Empty {})))
}

async fn savepoint(
    State(context): Shared,
    _: Authorized,
    _: Job,
    body: Body<SavepointRequest>,
) -> Accepted<Triggered> {
    let Json(request) = body?;
    let directory = context.directory(request.target_directory)?;
    let then_cancel = request.cancel_job.unwrap_or_default();
    context.trigger(request.trigger_id, Operation::Savepoint { directory, then_cancel })
}

async fn stop(
    State(context): Shared,
    _: Authorized,
    _: Job,
    body: Body<StopRequest>,
) -> Accepted<Triggered> {
    let Json(request) = body?;
    let directory = context.directory(request.target_directory)?;
    let drain = request.drain.unwrap_or_default();
    context.trigger(request.trigger_id, Operation::Stop { directory, drain })
}

async fn dispose(
    State(context): Shared,
    _: Authorized,
    body: Body<DisposalRequest>,
) -> Accepted<Triggered> {
    let Json(request) = body?;
    context.trigger(None, Operation::Dispose { path: request.savepoint_path })
}

async fn poll_savepoint(
    context: Shared,
    _: Job,
    trigger: Trigger,
    wait: Wait,
) -> Result<Json<Value>, Refusal> {
    poll(context, trigger, wait).await
}

async fn poll(
    State(context): Shared,
    Trigger { trigger }: Trigger,
    Wait(wait): Wait,
) -> Result<Json<Value>, Refusal> {
    let outcome = context.operations.collect(trigger, wait).await?;
    let status = progress(outcome.as_ref());
    let done = |location| OperationResult { location, failure_cause: None };
    Ok(Json(match outcome.transpose() {
        Ok(location) => json!(OperationReply { status, operation: location.map(done) }),
        Err(failure) => {
            let mut cause = flink::failure_cause(&failure.message);
            cause["kind"] = json!(failure.kind);
            json!({"status": status, "operation": {"failure-cause": cause}})
        }
    }))
}

impl Context {
    fn directory(&self, requested: Option<String>) -> Result<String, Refusal> {
        let configured = || self.monitor.config().get(&keys::SAVEPOINT_DIRECTORY);
        requested.or_else(configured).filter(|text| !text.is_empty()).ok_or_else(|| {
            // That the job has ended is the more useful news.
            let status = self.dispatcher.job().status;
            if status.is_terminal() { Refusal::Ended(status) } else { Refusal::NoDirectory }
        })
    }

    fn trigger(&self, id: Option<TriggerId>, operation: Operation) -> Accepted<Triggered> {
        let request_id = id.unwrap_or_else(TriggerId::random);
        self.operations.trigger(request_id, operation, &self.dispatcher)?;
        Ok((StatusCode::ACCEPTED, Json(Triggered { request_id })))
    }
}
