//! The HTTP interface.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use yarnflow_client::{ApplicationId, ErrorKind, Job, Start};

use crate::operation::{Changes, Operation};
use crate::tenant::Tenant;

const START_DEADLINE: Duration = Duration::from_secs(600);

type Tenants = Arc<[Arc<Tenant>]>;
pub(crate) type Reply = Result<Json<Value>, Refusal>;

pub(crate) fn router(tenants: Vec<Arc<Tenant>>) -> Router {
    Router::new()
        .route("/jobs", get(list))
        .route("/jobs/{key}", get(show).put(deploy).delete(cancel))
        .route("/jobs/{key}/stop", post(stop))
        .route("/jobs/{key}/upgrade", post(upgrade))
        .with_state(Tenants::from(tenants))
}

/// The tenant whose token a request bears.
pub(crate) struct Caller(pub(crate) Arc<Tenant>);

/// A job key, in the one spelling that is also its file's name in the journal.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Key(pub(crate) String);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Launch {
    /// The tenant repeats it when it repeats the request.
    pub(crate) request_id: String,
    pub(crate) name: String,
    #[serde(default)]
    pub(crate) args: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct Refusal {
    pub(crate) status: StatusCode,
    message: String,
    is_retryable: bool,
}

pub(crate) async fn deploy(
    Caller(tenant): Caller,
    Path(Key(key)): Path<Key>,
    Json(launch): Json<Launch>,
) -> Reply {
    let job = Job::named(&tenant.taskexecutor, launch.name)
        .args(launch.args)
        .key(&key)
        .start(Start::ResumeOrNew)
        .request_id(launch.request_id)
        .deployment_timeout(START_DEADLINE);
    // Without this, a missing input or a used output would be a job that starts and fails.
    tenant.client.check(&job).await?;
    perform(&tenant, key, Operation::Deploy(job.into())).await
}

async fn stop(Caller(tenant): Caller, Path(Key(key)): Path<Key>) -> Reply {
    let operation = Operation::Stop(application(&tenant, &key).await?);
    perform(&tenant, key, operation).await
}

pub(crate) async fn upgrade(
    Caller(tenant): Caller,
    Path(Key(key)): Path<Key>,
    Json(changes): Json<Changes>,
) -> Reply {
    let operation = Operation::Upgrade(application(&tenant, &key).await?, changes);
    perform(&tenant, key, operation).await
}

/// This is in no journal, so that it can end an upgrade that is.
async fn cancel(Caller(tenant): Caller, Path(Key(key)): Path<Key>) -> Reply {
    Ok(Json(json!(tenant.client.attach_key(&key).await?.cancel().await?)))
}

async fn list(Caller(tenant): Caller) -> Reply {
    Ok(Json(json!(tenant.client.list().await?)))
}

pub(crate) async fn show(Caller(tenant): Caller, Path(Key(key)): Path<Key>) -> Reply {
    let is_changing = tenant.journal.has(&key);
    let job = tenant.client.attach_key(&key).await?;
    let status = job.status().await?;
    let result = if status.is_terminal() { Some(job.wait().await?) } else { None };
    let application = job.application_id();
    Ok(Json(
        json!({"application_id": application, "status": status, "result": result, "is_changing": is_changing}),
    ))
}

async fn application(tenant: &Tenant, key: &str) -> Result<ApplicationId, Refusal> {
    let id = tenant.client.attach_key(key).await?.application_id();
    id.ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, "the job is not on YARN"))
}

async fn perform(tenant: &Arc<Tenant>, key: String, operation: Operation) -> Reply {
    let task = tenant.begin(key, operation).await.map_err(|error| match error.kind() {
        io::ErrorKind::AlreadyExists => Refusal {
            is_retryable: true,
            ..Refusal::new(StatusCode::CONFLICT, "the job is being changed")
        },
        _ => Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error),
    })?;
    Ok(Json(task.await.map_err(|error| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error))??))
}

impl FromRequestParts<Tenants> for Caller {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, tenants: &Tenants) -> Result<Self, Refusal> {
        let header = request.headers.get(header::AUTHORIZATION).and_then(|it| it.to_str().ok());
        let token = header.and_then(|it| it.strip_prefix("Bearer "));
        let tenant = token.and_then(|token| tenants.iter().find(|it| it.has_token(token)));
        tenant
            .cloned()
            .map(Self)
            .ok_or_else(|| Refusal::new(StatusCode::UNAUTHORIZED, "give a tenant's token"))
    }
}

impl TryFrom<String> for Key {
    type Error = &'static str;

    fn try_from(key: String) -> Result<Self, Self::Error> {
        let is_plain =
            key.len() <= 80 && key.chars().all(|it| matches!(it, 'a'..='z' | '0'..='9' | '-'));
        is_plain.then_some(Self(key)).ok_or("a key has up to 80 lower-case letters, digits and `-`")
    }
}

impl Refusal {
    fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string(), is_retryable: false }
    }
}

impl From<yarnflow_client::Error> for Refusal {
    fn from(error: yarnflow_client::Error) -> Self {
        let status = match error.kind() {
            ErrorKind::Configuration | ErrorKind::Executable | ErrorKind::Planning => {
                StatusCode::BAD_REQUEST
            }
            ErrorKind::PermissionDenied => StatusCode::FORBIDDEN,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::Conflict | ErrorKind::Ended | ErrorKind::StateLost => StatusCode::CONFLICT,
            ErrorKind::Refused
            | ErrorKind::IncompatibleState
            | ErrorKind::NotStarted
            | ErrorKind::Savepoint => StatusCode::UNPROCESSABLE_ENTITY,
            ErrorKind::QuotaExceeded => StatusCode::INSUFFICIENT_STORAGE,
            ErrorKind::Busy | ErrorKind::Unreachable => StatusCode::SERVICE_UNAVAILABLE,
            ErrorKind::DeadlineExceeded | ErrorKind::InDoubt => StatusCode::GATEWAY_TIMEOUT,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self { status, message: format!("{error:#}"), is_retryable: error.is_retryable() }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.status, Json(json!({"error": self.message, "retryable": self.is_retryable})))
            .into_response()
    }
}
