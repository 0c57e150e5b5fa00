//! Taking savepoints, and stopping at them.

use std::time::Duration;

use async_recursion::async_recursion as boxed;
use yarnflow_core::TriggerId;
use yarnflow_core::config::keys;
use yarnflow_core::rest::{
    OperationFailure, OperationFailureKind, OperationResult, SavepointRequest, StopRequest,
    Triggered,
};

use crate::error::{Error, ErrorKind, Result};
use crate::job_client::{Answer, JobClient};
use crate::rest::Master;
use crate::status::{JobResult, JobStatus};

/// How long the master holds one request for a savepoint's outcome.
const POLL: Duration = Duration::from_secs(10);

/// What the job does at a savepoint.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    RunOn,
    Cancel,
    Suspend,
    Drain,
}

/// One savepoint, however often it is asked for.
pub(crate) struct Request {
    pub(crate) id: TriggerId,
    pub(crate) purpose: Purpose,
    pub(crate) directory: Option<String>,
}

impl Request {
    /// Without a `directory`, it takes the client's, or else leaves the choice to the job.
    pub(crate) async fn new(
        job: &JobClient,
        purpose: Purpose,
        directory: Option<&str>,
    ) -> Result<Self> {
        let configured = job.backend.context().config.get(&keys::SAVEPOINT_DIRECTORY);
        let directory = match directory.or(configured.as_deref()) {
            Some(directory) => Some(job.backend.resolve(directory).await?.to_string()),
            None => None,
        };
        Ok(Self { id: TriggerId::random(), purpose, directory })
    }

    /// Returns the savepoint's path. The master bounds the wait by the job's checkpoint timeout.
    #[boxed]
    pub(crate) async fn take(&self, job: &JobClient) -> Result<Answer<String>> {
        loop {
            return match job.ask(|master| self.poll(master)).await? {
                Answer::Reply(None) => continue,
                Answer::Reply(Some(OperationResult { location: Some(path), .. })) => {
                    Ok(Answer::Reply(path))
                }
                Answer::Reply(Some(OperationResult { failure_cause: Some(failure), .. })) => {
                    Err(error_of(failure))
                }
                // The job is ending, at the end of its input or at an earlier master's stop.
                Answer::Reply(Some(_)) => job.wait().await.map(Answer::Ended),
                Answer::Ended(result) => Ok(Answer::Ended(result)),
            };
        }
    }

    /// Returns as soon as a master has taken the request.
    pub(crate) async fn trigger(&self, job: &JobClient) -> Result<Answer<TriggerId>> {
        job.ask(|master| async move { self.send(&master).await.map(|it| it.request_id) }).await
    }

    async fn send(&self, master: &Master) -> Result<Triggered> {
        let (trigger_id, target_directory) = (Some(self.id), self.directory.clone());
        if matches!(self.purpose, Purpose::RunOn | Purpose::Cancel) {
            let cancel_job = Some(self.purpose == Purpose::Cancel);
            let body = SavepointRequest { target_directory, cancel_job, trigger_id };
            master.trigger("/savepoints", &body).await
        } else {
            let drain = Some(self.purpose == Purpose::Drain);
            master.trigger("/stop", &StopRequest { target_directory, drain, trigger_id }).await
        }
    }

    /// Triggers first: a master ignores a trigger that it knows, and a new master needs it.
    async fn poll(&self, master: Master) -> Result<Option<OperationResult>> {
        match self.send(&master).await {
            Ok(_) => master.savepoint(self.id, POLL).await,
            // It may have ended at this very savepoint.
            Err(error) if error.kind() == ErrorKind::Ended => {
                master.savepoint(self.id, POLL).await.or(Err(error))
            }
            Err(error) => Err(error),
        }
    }
}

pub(crate) fn error_of(OperationFailure { message, kind }: OperationFailure) -> Error {
    let kind = match kind {
        OperationFailureKind::Transient => ErrorKind::Busy,
        OperationFailureKind::PermissionDenied => ErrorKind::PermissionDenied,
        OperationFailureKind::QuotaExceeded => ErrorKind::QuotaExceeded,
        OperationFailureKind::Conflict => ErrorKind::Conflict,
        OperationFailureKind::Other => ErrorKind::Savepoint,
    };
    Error::new(kind, message)
}

/// Keeps a savepoint's path in the error of the step after it, since the job may be gone.
pub(crate) fn unconfirmed(path: &str) -> impl FnOnce(Error) -> Error {
    let message = format!("the savepoint {path} is complete, but the job's end is not confirmed");
    |error| error.during(message)
}

/// Takes a savepoint for a purpose that a job which has ended cannot meet.
#[boxed]
pub(crate) async fn take(
    job: &JobClient,
    purpose: Purpose,
    directory: Option<&str>,
) -> Result<String> {
    Request::new(job, purpose, directory).await?.take(job).await?.in_time()
}

/// Gives `None` if the job has finished without a savepoint.
#[boxed]
pub(crate) async fn stop(
    job: &JobClient,
    purpose: Purpose,
    directory: Option<&str>,
) -> Result<Option<String>> {
    let (path, result) = match Request::new(job, purpose, directory).await?.take(job).await {
        Ok(Answer::Reply(path)) => {
            let result = job.wait().await.map_err(unconfirmed(&path))?;
            (Some(path), result)
        }
        Ok(Answer::Ended(result)) => (None, result),
        // The job reached the end of its input before it reached the savepoint.
        Err(error)
            if error.kind() == ErrorKind::Savepoint
                && job.status().await.is_ok_and(|status| status == JobStatus::Finished) =>
        {
            (None, job.wait().await?)
        }
        Err(error) => return Err(error),
    };
    match path {
        _ if result.is_success() => Ok(path.or(result.savepoint)),
        None => Err(too_late(&result)),
        Some(path) => {
            let message = format!("the savepoint {path} is complete, but then the job {result}");
            Err(Error::new(ErrorKind::Ended, message))
        }
    }
}

impl<T> Answer<T> {
    /// The reply to a request for a savepoint.
    pub(crate) fn in_time(self) -> Result<T> {
        match self {
            Self::Reply(reply) => Ok(reply),
            Self::Ended(result) => Err(too_late(&result)),
        }
    }
}

pub(crate) fn too_late(result: &JobResult) -> Error {
    Error::new(ErrorKind::Ended, format!("no savepoint can be taken, because the job {result}"))
}
