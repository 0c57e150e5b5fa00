//! The routes, in Flink's shapes.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{DefaultBodyLimit, Query, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;
use yarnflow_core::rest::{
    Checkpoints, ClusterOverview, DisposalRequest, ExecutionResultReply, JobOverview,
    JobStatusReply, JobsOverview, OperationFailure, OperationReply, OperationResult, Progress,
    SavepointRequest, StopRequest, Triggered,
};
use yarnflow_core::{JobStatus, TriggerId, VERSION};

use super::extract::{Authorized, Job, Trigger, Wait};
use super::refusal::Refusal;
use super::{Context, page};
use crate::dispatcher::{JobView, Operation};

/// A body holds little more than one path.
pub(super) const MAX_BODY_BYTES: usize = 64 * 1024;

type Shared = State<Arc<Context>>;
type Body<T> = Result<Json<T>, JsonRejection>;
type Accepted<T> = Result<(StatusCode, Json<T>), Refusal>;

pub(super) fn router(context: Arc<Context>) -> Router {
    let routes = Router::new()
        .route("/", get(page::show))
        .route("/overview", get(cluster))
        .route("/jobs/overview", get(jobs))
        .route("/jobs/{job}", get(job).patch(cancel))
        .route("/jobs/{job}/status", get(status))
        .route("/jobs/{job}/execution-result", get(execution_result))
        .route("/jobs/{job}/checkpoints", get(checkpoints))
        .route("/jobs/{job}/savepoints", post(savepoint))
        .route("/jobs/{job}/savepoints/{trigger}", get(poll_savepoint))
        .route("/jobs/{job}/stop", post(stop))
        .route("/savepoint-disposal", post(dispose))
        .route("/savepoint-disposal/{trigger}", get(poll))
        .method_not_allowed_fallback(async || Refusal::WrongMethod);
    Router::new()
        .nest("/v1", routes.clone())
        .merge(routes)
        .fallback(async || Refusal::UnknownRoute)
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(context)
}

async fn cluster(State(context): Shared) -> Json<ClusterOverview> {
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

async fn jobs(State(context): Shared) -> Json<JobsOverview> {
    Json(JobsOverview { jobs: vec![overview(context.dispatcher.job())] })
}

async fn job(Job(job): Job) -> Json<JobOverview> {
    Json(overview(job))
}

fn overview(job: JobView) -> JobOverview {
    let ended = job.status.is_terminal().then_some(job.modified);
    JobOverview {
        jid: job.id,
        name: job.name,
        state: job.status,
        start_time: millis(job.started),
        end_time: ended.map_or(-1, millis),
        duration: millis(ended.unwrap_or_else(SystemTime::now)) - millis(job.started),
        last_modification: millis(job.modified),
        tasks: job.tasks,
    }
}

fn millis(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis().try_into().unwrap_or(i64::MAX)
}

async fn status(Job(job): Job) -> Json<JobStatusReply> {
    Json(JobStatusReply { status: job.status })
}

async fn checkpoints(Job(job): Job) -> Json<Checkpoints> {
    Json(job.checkpoints)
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
struct Termination {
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
    query: Result<Query<Termination>, QueryRejection>,
) -> Accepted<Empty> {
    let Query(Termination { mode: None | Some(Mode::Cancel) }) = query?;
    if matches!(job.status, JobStatus::Finished | JobStatus::Failed) {
        return Err(Refusal::Ended(job.status));
    }
    context.dispatcher.cancel();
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
) -> Result<Json<OperationReply>, Refusal> {
    poll(context, trigger, wait).await
}

async fn poll(
    State(context): Shared,
    Trigger { trigger }: Trigger,
    Wait(wait): Wait,
) -> Result<Json<OperationReply>, Refusal> {
    let operation = context.operations.collect(trigger, wait).await?.map(|outcome| match outcome {
        Ok(location) => OperationResult { location, failure_cause: None },
        Err(message) => {
            OperationResult { location: None, failure_cause: Some(OperationFailure { message }) }
        }
    });
    Ok(Json(OperationReply { status: progress(operation.as_ref()), operation }))
}

impl Context {
    fn directory(&self, requested: Option<String>) -> Result<String, Refusal> {
        requested.or_else(|| self.savepoint_directory.clone()).ok_or_else(|| {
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
