//! The JSON bodies of the REST routes, shared by the master and the client.
//!
//! Their field names are Flink's. Times are milliseconds since 1970, and durations milliseconds.

mod diagnosis;
mod logs;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::diagnosis::{Diagnosis, Finding, FindingKind};
pub use self::logs::{LogChunk, LogFile, Logs, MASTER_CONTAINER};
use crate::{CheckpointId, Epilogue, Failure, JobId, JobOutcome, JobResult, JobStatus, TriggerId};

/// The body of every error reply.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Errors {
    /// What went wrong.
    pub errors: Vec<String>,
}

/// `GET /v1/overview`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct ClusterOverview {
    /// The registered workers.
    pub taskmanagers: u32,
    /// Their slots.
    pub slots_total: u32,
    /// Those of their slots that are not leased.
    pub slots_available: u32,
    /// 1 until the job has ended.
    pub jobs_running: u32,
    /// 1 once it has finished.
    pub jobs_finished: u32,
    /// 1 once it has been cancelled.
    pub jobs_cancelled: u32,
    /// 1 once it has failed.
    pub jobs_failed: u32,
    /// The master's version.
    pub yarnflow_version: String,
}

/// `GET /v1/jobs/overview`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobsOverview {
    /// The cluster's one job.
    pub jobs: Vec<JobOverview>,
}

/// `GET /v1/jobs/:id`, and an entry of [`JobsOverview`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct JobOverview {
    /// The job.
    pub jid: JobId,
    /// The job's name.
    pub name: String,
    /// The job's status.
    pub state: JobStatus,
    /// When this master started it.
    pub start_time: i64,
    /// When it ended, or -1.
    pub end_time: i64,
    /// How long it has run.
    pub duration: i64,
    /// When its status last changed.
    pub last_modification: i64,
    /// How many of the job's tasks are in each state.
    pub tasks: TaskCounts,
}

/// How many tasks a job has.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskCounts {
    /// The number of tasks, in any state.
    pub total: u32,
    /// Those that run now.
    pub running: u32,
}

/// `GET /v1/jobs/:id/status`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobStatusReply {
    /// The job's status.
    pub status: JobStatus,
}

/// Whether something that is polled for has ended, well or badly.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "id", rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Progress {
    /// Ask again.
    InProgress,
    /// The reply holds the result.
    Completed,
}

/// `GET /v1/jobs/:id/execution-result`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExecutionResultReply {
    /// Whether the job has ended.
    pub status: Progress,
    /// The job's result, once it has ended.
    #[serde(rename = "job-execution-result", skip_serializing_if = "Option::is_none")]
    pub result: Option<ExecutionResult>,
}

/// A [`JobResult`] in Flink's shape.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct ExecutionResult {
    id: JobId,
    #[serde(flatten)]
    status: ApplicationStatus,
    net_runtime: u64,
    #[serde(flatten)]
    epilogue: Epilogue,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "application-status", content = "failure-cause", rename_all = "UPPERCASE")]
enum ApplicationStatus {
    Succeeded,
    Canceled,
    Failed(Failure),
}

impl From<JobResult> for ExecutionResult {
    fn from(result: JobResult) -> Self {
        let status = match result.outcome {
            JobOutcome::Finished => ApplicationStatus::Succeeded,
            JobOutcome::Canceled => ApplicationStatus::Canceled,
            JobOutcome::Failed(failure) => ApplicationStatus::Failed(failure),
        };
        let net_runtime = result.runtime.as_millis().try_into().unwrap_or(u64::MAX);
        Self { id: result.job, status, net_runtime, epilogue: result.epilogue }
    }
}

impl From<ExecutionResult> for JobResult {
    fn from(result: ExecutionResult) -> Self {
        let outcome = match result.status {
            ApplicationStatus::Succeeded => JobOutcome::Finished,
            ApplicationStatus::Canceled => JobOutcome::Canceled,
            ApplicationStatus::Failed(failure) => JobOutcome::Failed(failure),
        };
        let runtime = Duration::from_millis(result.net_runtime);
        Self { job: result.id, outcome, runtime, epilogue: result.epilogue }
    }
}

/// The body of `POST /v1/jobs/:id/savepoints`.
#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct SavepointRequest {
    /// The URL of the directory in which the savepoint gets its own. Unset, the configured one.
    pub target_directory: Option<String>,
    /// Whether the job is cancelled once the savepoint is complete.
    pub cancel_job: Option<bool>,
    /// Names the operation, so that a repeated request starts nothing new.
    #[serde(rename = "triggerId")]
    pub trigger_id: Option<TriggerId>,
}

/// The body of `POST /v1/jobs/:id/stop`.
#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StopRequest {
    /// The URL of the directory in which the savepoint gets its own. Unset, the configured one.
    pub target_directory: Option<String>,
    /// Whether event time runs to its end first, which fires every window.
    pub drain: Option<bool>,
    /// Names the operation, so that a repeated request starts nothing new.
    pub trigger_id: Option<TriggerId>,
}

/// The body of `POST /v1/savepoint-disposal`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct DisposalRequest {
    /// The URL of the savepoint.
    pub savepoint_path: String,
}

/// The reply to a request that starts an operation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Triggered {
    /// What to poll for.
    pub request_id: TriggerId,
}

/// `GET /v1/jobs/:id/savepoints/:trigger` and `GET /v1/savepoint-disposal/:trigger`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct OperationReply {
    /// Whether the operation has ended.
    pub status: Progress,
    /// The operation's result, once it has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<OperationResult>,
}

/// How an operation ended. A disposal that succeeded has neither field.
#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct OperationResult {
    /// The URL of the savepoint that was taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    /// Why the operation failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_cause: Option<OperationFailure>,
}

/// Why an operation failed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct OperationFailure {
    /// What went wrong, for people.
    pub message: String,
    /// What sort of cause it has.
    #[serde(default)]
    pub kind: OperationFailureKind,
}

impl OperationFailure {
    /// A failure with this cause.
    pub fn new(kind: OperationFailureKind, message: impl Into<String>) -> Self {
        Self { message: message.into(), kind }
    }
}

/// The causes of an [`OperationFailure`] that call for different handling.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OperationFailureKind {
    /// The job or its storage cannot do it at the moment.
    Transient,
    /// The job's user may not write to the directory.
    PermissionDenied,
    /// The directory is at its quota.
    QuotaExceeded,
    /// The job is being stopped in another way.
    Conflict,
    /// Any other.
    #[default]
    #[serde(other)]
    Other,
}

/// `GET /v1/jobs/:id/checkpoints`.
#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoints {
    /// How many there were.
    pub counts: CheckpointCounts,
    /// The newest of each kind.
    pub latest: LatestCheckpoints,
}

/// How many checkpoints and savepoints this master has seen.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckpointCounts {
    /// The times that the job started from one.
    pub restored: u64,
    /// Those that were triggered.
    pub total: u64,
    /// Those that are being taken.
    pub in_progress: u64,
    /// Those that completed.
    pub completed: u64,
    /// Those that failed.
    pub failed: u64,
}

/// The newest checkpoint of each kind.
#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LatestCheckpoints {
    /// The newest completed checkpoint.
    pub completed: Option<StoredCheckpoint>,
    /// The newest savepoint.
    pub savepoint: Option<StoredCheckpoint>,
    /// What the job last started from.
    pub restored: Option<StoredCheckpoint>,
}

/// A completed checkpoint or savepoint.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredCheckpoint {
    /// The checkpoint's number.
    pub id: CheckpointId,
    /// The URL from which a job can resume.
    pub external_path: String,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::FailureKind;

    #[test]
    fn every_outcome_reads_back_from_its_reply() {
        let failed = JobOutcome::Failed(Failure::new(FailureKind::Operator, "no").in_operator("m"));
        for outcome in [JobOutcome::Finished, JobOutcome::Canceled, failed] {
            let runtime = Duration::from_millis(7);
            let epilogue = Epilogue {
                dropped_records: 3,
                checkpoint: Some("file:///chk-1".into()),
                savepoint: None,
            };
            let result = JobResult { job: JobId::from_bits(1), outcome, runtime, epilogue };
            let text = serde_json::to_string(&ExecutionResult::from(result.clone())).unwrap();
            let read: ExecutionResult = serde_json::from_str(&text).unwrap();
            assert_eq!(JobResult::from(read), result);
        }
    }

    #[test]
    fn a_request_may_carry_nulls_and_fields_that_only_flink_knows() {
        let body = json!({"targetDirectory": null, "formatType": "CANONICAL", "triggerId": null});
        assert_eq!(serde_json::from_value::<StopRequest>(body).unwrap(), StopRequest::default());
    }
}
