//! Error replies, which all have one shape.

use std::net::IpAddr;

use axum::Json;
use axum::extract::rejection::{JsonRejection, PathRejection, QueryRejection};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use yarnflow_core::config::keys;
use yarnflow_core::protocol::RpcError;
use yarnflow_core::rest::Errors;
use yarnflow_core::{JobId, JobStatus, TriggerId};

use super::operations::MAX_IN_PROGRESS;

/// Why a request was not served.
#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("there is no such route")]
    UnknownRoute,
    #[error("this route takes another method")]
    WrongMethod,
    #[error(
        "a change needs the job's secret, as `Authorization: Bearer SECRET`; Flink's client \
         cannot send one, and needs a job that was submitted with `-D{}=none`",
        keys::REST_AUTHENTICATION.name()
    )]
    Unauthorized,
    #[error("logs need the job's secret, as `Authorization: Bearer SECRET`")]
    Private,
    #[error(
        "the job's secret is taken only over HTTPS; this request has shown it to the network, so \
         consider restarting the job"
    )]
    SecretInTheClear,
    #[error("this cluster allows only HTTPS")]
    NeedsTls,
    #[error("this job is shown through YARN's proxy, at {0}")]
    UseProxy(String),
    #[error(
        "this request names no user; come through YARN's proxy with a login, or over HTTPS with \
         the job's secret"
    )]
    Anonymous,
    #[error("this token is not the job's secret, and the metrics token opens only `/metrics`")]
    WrongToken,
    #[error("{0} names a user as YARN's proxy does, but is not that proxy")]
    NotTheProxy(IpAddr),
    #[error("{0} is not the job's owner, and is not in its `{key}`", key = keys::YARN_VIEW_ACLS.name())]
    NotAViewer(String),
    #[error("this call was not sealed for this job")]
    ForeignCall,
    #[error("there is no {0}")]
    Unknown(String),
    #[error("the worker does not answer: {0}")]
    Worker(RpcError),
    #[error("these tokens were not sealed for this job")]
    ForeignTokens,
    #[error("the tokens have not reached the workers: {0}")]
    TokensNotPassedOn(String),
    #[error("the job is being cancelled, but a later master would not know: {0}")]
    CancellationNotRecorded(String),
    #[error("this cluster does not run the job {0}")]
    UnknownJob(JobId),
    #[error("there is no operation {0}")]
    UnknownOperation(TriggerId),
    #[error("the trigger id {0} already names another request")]
    TriggerReused(TriggerId),
    #[error("{MAX_IN_PROGRESS} operations are in progress; wait for one to complete")]
    Busy,
    #[error("the job has ended as {0}")]
    Ended(JobStatus),
    #[error(
        "no savepoint directory is known: name one, or submit with `{}`",
        keys::SAVEPOINT_DIRECTORY.name()
    )]
    NoDirectory,
    #[error(transparent)]
    Path(#[from] PathRejection),
    #[error(transparent)]
    Query(#[from] QueryRejection),
    #[error(transparent)]
    Body(#[from] JsonRejection),
}

impl Refusal {
    fn status(&self) -> StatusCode {
        match self {
            Self::UnknownRoute
            | Self::Unknown(_)
            | Self::UnknownJob(_)
            | Self::UnknownOperation(_) => StatusCode::NOT_FOUND,
            Self::WrongMethod => StatusCode::METHOD_NOT_ALLOWED,
            Self::Unauthorized | Self::Private | Self::Anonymous | Self::WrongToken => {
                StatusCode::UNAUTHORIZED
            }
            Self::UseProxy(_) => StatusCode::TEMPORARY_REDIRECT,
            // The port has passed to another job.
            Self::ForeignCall => StatusCode::NOT_FOUND,
            Self::Worker(_) => StatusCode::BAD_GATEWAY,
            Self::ForeignTokens
            | Self::SecretInTheClear
            | Self::NeedsTls
            | Self::NotTheProxy(_)
            | Self::NotAViewer(_) => StatusCode::FORBIDDEN,
            Self::TokensNotPassedOn(_) | Self::CancellationNotRecorded(_) => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            Self::Busy => StatusCode::TOO_MANY_REQUESTS,
            Self::Ended(_) | Self::TriggerReused(_) => StatusCode::CONFLICT,
            Self::NoDirectory => StatusCode::BAD_REQUEST,
            Self::Path(rejection) => rejection.status(),
            Self::Query(rejection) => rejection.status(),
            Self::Body(rejection) => rejection.status(),
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let advice = match &self {
            Self::Unauthorized | Self::Private | Self::Anonymous | Self::WrongToken => {
                Some([(header::WWW_AUTHENTICATE, "Bearer")])
            }
            Self::UseProxy(url) => Some([(header::LOCATION, url.as_str())]),
            _ => None,
        };
        (self.status(), advice, Json(Errors { errors: vec![self.to_string()] })).into_response()
    }
}
