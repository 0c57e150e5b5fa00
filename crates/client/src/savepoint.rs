//! Taking savepoints, and stopping at them.

use std::time::Duration;

use yarnflow_core::TriggerId;
use yarnflow_core::config::keys;
use yarnflow_core::rest::{OperationResult, SavepointRequest, StopRequest};

use crate::error::{Error, ErrorKind, Result};
use crate::handle::Answer;
use crate::rest::Master;
use crate::{JobHandle, JobResult, JobStatus};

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

/// Returns the savepoint's path. The master bounds the wait by the job's checkpoint timeout.
pub(crate) async fn take(
    job: &JobHandle,
    purpose: Purpose,
    directory: Option<&str>,
) -> Result<Answer<String>> {
    let (client, config) = (job.client(), job.client().config());
    let configured = config.get(&keys::SAVEPOINT_DIRECTORY);
    let directory = match directory.or(configured.as_deref()) {
        Some(directory) => Some(client.resolve(directory, config).await?.to_string()),
        None => None,
    };
    let trigger = TriggerId::random();
    loop {
        match job.ask(|master| request(master, trigger, purpose, directory.clone())).await? {
            Answer::Reply(None) => {}
            Answer::Reply(Some(OperationResult { location: Some(path), .. })) => {
                return Ok(Answer::Reply(path));
            }
            Answer::Reply(Some(OperationResult { failure_cause, .. })) => {
                let cause = failure_cause.map_or("no cause is known".into(), |cause| cause.message);
                return Err(Error::new(
                    ErrorKind::Savepoint,
                    format!("the savepoint failed: {cause}"),
                ));
            }
            Answer::Ended(result) => return Ok(Answer::Ended(result)),
        }
    }
}

/// Triggers before every poll: a master ignores a trigger that it knows, and a new master needs it.
async fn request(
    master: Master,
    trigger: TriggerId,
    purpose: Purpose,
    target_directory: Option<String>,
) -> Result<Option<OperationResult>> {
    let trigger_id = Some(trigger);
    let triggered = if matches!(purpose, Purpose::RunOn | Purpose::Cancel) {
        let cancel_job = Some(purpose == Purpose::Cancel);
        let body = SavepointRequest { target_directory, cancel_job, trigger_id };
        master.trigger("/savepoints", &body).await
    } else {
        let drain = Some(purpose == Purpose::Drain);
        master.trigger("/stop", &StopRequest { target_directory, drain, trigger_id }).await
    };
    match triggered {
        Ok(_) => master.savepoint(trigger, POLL).await,
        // It may have ended at this very savepoint.
        Err(error) if error.kind() == ErrorKind::Ended => {
            master.savepoint(trigger, POLL).await.or(Err(error))
        }
        Err(error) => Err(error),
    }
}

pub(crate) async fn stop(
    job: &JobHandle,
    purpose: Purpose,
    directory: Option<&str>,
) -> Result<Option<String>> {
    let (path, result) = match take(job, purpose, directory).await {
        Ok(Answer::Reply(path)) => (Some(path), job.wait().await?),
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

pub(crate) fn too_late(result: &JobResult) -> Error {
    Error::new(ErrorKind::Ended, format!("no savepoint can be taken, because the job {result}"))
}
