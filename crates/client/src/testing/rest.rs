//! The REST routes of a fake job's master.

use std::time::Duration;

use bytes::Bytes;
use http::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use yarnflow_core::config::keys;
use yarnflow_core::rest::{
    ExecutionResultReply, OperationReply, Progress, SavepointRequest, StopRequest, Triggered,
};
use yarnflow_core::{JobStatus, TriggerId};
use yarnflow_yarn::{ApplicationId, Description};

use super::world::{Application, Command, World};
use crate::access::Call;
use crate::error::{Error, ErrorKind, Result};
use crate::savepoint::Purpose;

const POLL: Duration = Duration::from_millis(20);

type Reply = std::result::Result<Value, (StatusCode, &'static str)>;

pub(super) async fn answer(
    world: &World,
    id: ApplicationId,
    call: Call,
) -> Result<(StatusCode, Bytes)> {
    let (path, wait) = call.path.split_once("?wait=").unwrap_or((&call.path, "0"));
    let deadline = Instant::now() + Duration::from_millis(wait.parse().unwrap_or(0));
    // It follows `/v1/jobs/ID/` or `/v1/`.
    let route = path
        .splitn(5, '/')
        .nth(if path.starts_with("/v1/jobs/") { 4 } else { 2 })
        .unwrap_or_default();
    loop {
        let reply = {
            let state = &mut *world.state.lock();
            let application =
                state.applications.get_mut(&id).filter(|it| it.report.master.is_some());
            let Some((application, job)) = application.zip(state.staged.get(&id)) else {
                return Err(Error::new(ErrorKind::Unreachable, "the job's master does not answer"));
            };
            match call.method {
                Method::GET => read(application, job, route),
                _ => change(application, job, route, &call.body),
            }
        };
        let (status, body) = match reply {
            Ok(body)
                if body["status"] == json!(Progress::InProgress) && Instant::now() < deadline =>
            {
                sleep(POLL).await;
                continue;
            }
            Ok(body) => (StatusCode::OK, body),
            Err((status, reason)) => (status, json!({"errors": [reason]})),
        };
        return Ok((status, body.to_string().into()));
    }
}

fn read(application: &Application, job: &Description, route: &str) -> Reply {
    let Application { status, failure, result, .. } = application;
    let progress = |is_done| if is_done { Progress::Completed } else { Progress::InProgress };
    let restarts = u32::from(failure.is_some());
    Ok(match route {
        "" => {
            let total = job.graph.vertices[0].parallelism;
            let vertex = json!({
                "name": job.graph.name,
                "parallelism": total,
                "metrics": {"read-records": 0, "write-records": 0},
                "rates": {"read-records": 0, "busy": 0, "backpressured": 0},
            });
            json!({
                "jid": job.graph.id, "name": job.graph.name, "state": status,
                "start-time": 0, "end-time": -1, "duration": 0, "last-modification": 0,
                "tasks": {"total": total, "running": if *status == JobStatus::Running { total } else { 0 }},
                "restarts": restarts, "vertices": [vertex],
            })
        }
        "status" => json!({"status": status}),
        "execution-result" => {
            json!(ExecutionResultReply {
                status: progress(result.is_some()),
                result: result.clone().map(Into::into)
            })
        }
        "checkpoints" => {
            let seen = &application.checkpoints;
            let history = seen.latest.completed.iter().map(|it| {
                json!({"id": it.id, "is_savepoint": false, "trigger_timestamp": 0, "external_path": it.external_path})
            });
            json!({"counts": seen.counts, "latest": seen.latest, "history": Value::from_iter(history)})
        }
        "diagnosis" => {
            let findings = failure.iter().map(|cause| json!({"kind": "failure", "message": cause}));
            json!({"state": status, "restarts": restarts, "findings": Value::from_iter(findings)})
        }
        "exceptions" => {
            let entries = failure.iter().map(|cause| json!({"timestamp": 0, "stacktrace": cause}));
            json!({"exceptionHistory": {"entries": Value::from_iter(entries)}})
        }
        "logs" => json!({"logs": []}),
        _ => {
            let trigger =
                route.strip_prefix("savepoints/").and_then(|id| id.parse::<TriggerId>().ok());
            let known = trigger.and_then(|id| application.operations.get(&id));
            let (_, operation) =
                known.ok_or((StatusCode::NOT_FOUND, "there is no such operation"))?;
            json!(OperationReply {
                status: progress(operation.is_some()),
                operation: operation.clone()
            })
        }
    })
}

fn change(application: &mut Application, job: &Description, route: &str, body: &[u8]) -> Reply {
    let malformed = |_| (StatusCode::BAD_REQUEST, "the request is malformed");
    let ended = Err((StatusCode::CONFLICT, "the job has ended"));
    let (trigger, purpose, directory) = match route {
        "savepoints" => {
            let request: SavepointRequest = serde_json::from_slice(body).map_err(malformed)?;
            let purpose =
                if request.cancel_job == Some(true) { Purpose::Cancel } else { Purpose::RunOn };
            (request.trigger_id, purpose, request.target_directory)
        }
        "stop" => {
            let request: StopRequest = serde_json::from_slice(body).map_err(malformed)?;
            let purpose =
                if request.drain == Some(true) { Purpose::Drain } else { Purpose::Suspend };
            (request.trigger_id, purpose, request.target_directory)
        }
        _ if application.result.is_some() => return ended,
        _ => {
            drop(application.commands.send(Command::Cancel));
            return Ok(json!({}));
        }
    };
    let request_id = trigger.unwrap_or_else(TriggerId::random);
    if !application.operations.contains_key(&request_id) {
        if application.result.is_some() {
            return ended;
        }
        let directory = directory.or(job.config.get(&keys::SAVEPOINT_DIRECTORY));
        let directory =
            directory.ok_or((StatusCode::BAD_REQUEST, "no savepoint directory is known"))?;
        application.operations.insert(request_id, (purpose, None));
        drop(application.commands.send(Command::Savepoint(request_id, purpose, directory)));
    }
    Ok(json!(Triggered { request_id }))
}
