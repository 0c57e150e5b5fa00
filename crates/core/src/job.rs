//! A job's status and result.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Epilogue, Failure, JobId};

/// Where a job is in its life, under Flink's names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
#[non_exhaustive]
pub enum JobStatus {
    /// The master is starting.
    Initializing,
    /// The job waits for its slots.
    Created,
    /// Its tasks are deployed.
    Running,
    /// An attempt failed, and another will follow.
    Restarting,
    /// It has failed, and its tasks are being stopped.
    Failing,
    /// The job has failed, and is not restarted.
    Failed,
    /// It was cancelled, and its tasks are being stopped.
    Cancelling,
    /// It was cancelled.
    Canceled,
    /// It reached the end of its input or was stopped, and its output is committed.
    Finished,
}

impl JobStatus {
    /// Whether the job has ended.
    pub fn is_terminal(self) -> bool {
        matches!(self, Self::Failed | Self::Canceled | Self::Finished)
    }
}

impl fmt::Display for JobStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// How a job ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum JobOutcome {
    /// It ran to its end, or was stopped with a savepoint.
    Finished,
    /// It was cancelled.
    Canceled,
    /// The job failed, for this reason.
    Failed(Failure),
}

impl JobOutcome {
    /// The terminal status that goes with this outcome.
    pub fn status(&self) -> JobStatus {
        match self {
            Self::Finished => JobStatus::Finished,
            Self::Canceled => JobStatus::Canceled,
            Self::Failed(_) => JobStatus::Failed,
        }
    }
}

/// What the master publishes when a job has ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobResult {
    /// The job.
    pub job: JobId,
    /// How the job ended.
    pub outcome: JobOutcome,
    /// How long it ran.
    pub runtime: Duration,
    /// What else its user must hear.
    pub epilogue: Epilogue,
}
