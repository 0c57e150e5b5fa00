//! A job's status and result.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use yarnflow_core::JobOutcome;
use yarnflow_yarn::{ApplicationReport, Ending, FinalStatus};

/// Where a job is in its life. It prints under Flink's names, such as `RUNNING`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
#[non_exhaustive]
pub enum JobStatus {
    /// Its master is starting.
    Initializing,
    /// It waits for its slots.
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
    /// It was cancelled, or its application was killed.
    Canceled,
    /// It reached the end of its input or was stopped, and its output is committed.
    Finished,
    /// Its application has ended, and an [upgrade](crate::JobHandle::upgrade) is to start another.
    Upgrading,
}

impl JobStatus {
    /// Whether the job has ended.
    pub fn is_terminal(self) -> bool {
        matches!(self, Self::Failed | Self::Canceled | Self::Finished)
    }

    pub(crate) fn of(status: yarnflow_core::JobStatus) -> Self {
        use yarnflow_core::JobStatus as Reported;
        match status {
            Reported::Created => Self::Created,
            Reported::Running => Self::Running,
            Reported::Restarting => Self::Restarting,
            Reported::Failing => Self::Failing,
            Reported::Failed => Self::Failed,
            Reported::Cancelling => Self::Cancelling,
            Reported::Canceled => Self::Canceled,
            Reported::Finished => Self::Finished,
            _ => Self::Initializing,
        }
    }
}

impl fmt::Display for JobStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_uppercase())
    }
}

/// How a job ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[must_use = "the job may have failed"]
pub struct JobResult {
    pub(crate) status: JobStatus,
    pub(crate) runtime: Option<Duration>,
    pub(crate) diagnostics: Option<String>,
    pub(crate) savepoint: Option<String>,
    pub(crate) checkpoint: Option<String>,
    pub(crate) dropped_records: u64,
}

impl JobResult {
    pub(crate) fn new(status: JobStatus, runtime: Option<Duration>, diagnostics: &str) -> Self {
        let diagnostics = Some(diagnostics.trim().to_owned()).filter(|text| !text.is_empty());
        Self { status, runtime, diagnostics, savepoint: None, checkpoint: None, dropped_records: 0 }
    }

    pub(crate) fn of(result: &yarnflow_core::JobResult) -> Self {
        let diagnostics = match &result.outcome {
            JobOutcome::Failed(failure) => failure.to_string(),
            JobOutcome::Finished | JobOutcome::Canceled => String::new(),
        };
        Self {
            savepoint: result.epilogue.savepoint.clone(),
            checkpoint: result.epilogue.checkpoint.clone(),
            dropped_records: result.epilogue.dropped_records,
            ..Self::new(JobStatus::of(result.outcome.status()), Some(result.runtime), &diagnostics)
        }
    }

    /// The result of an application that has ended.
    pub(crate) fn of_report(report: &ApplicationReport) -> Self {
        let Ending { cause, epilogue, .. } = Ending::of(report);
        let status = match report.final_status {
            FinalStatus::Succeeded => JobStatus::Finished,
            FinalStatus::Killed => JobStatus::Canceled,
            _ => JobStatus::Failed,
        };
        Self {
            savepoint: epilogue.savepoint,
            checkpoint: epilogue.checkpoint,
            dropped_records: epilogue.dropped_records,
            ..Self::new(status, Some(report.runtime), cause)
        }
    }

    /// [`JobStatus::Finished`], [`JobStatus::Canceled`] or [`JobStatus::Failed`].
    pub fn status(&self) -> JobStatus {
        self.status
    }

    /// Whether the job finished, so that its output is committed.
    pub fn is_success(&self) -> bool {
        self.status == JobStatus::Finished
    }

    /// How long the job ran. Where its master could not be asked, this is how long its application
    /// lived, and `None` for a local job.
    pub fn runtime(&self) -> Option<Duration> {
        self.runtime
    }

    /// Why the job failed or was killed: the operator and its message, or YARN's diagnostics.
    pub fn diagnostics(&self) -> Option<&str> {
        self.diagnostics.as_deref()
    }

    /// The checkpoint that a job which did not finish has left. Start from it as from a savepoint.
    pub fn checkpoint(&self) -> Option<&str> {
        self.checkpoint.as_deref()
    }

    /// The savepoint at which the job was stopped. A job that reached the end of its input has none.
    pub fn savepoint(&self) -> Option<&str> {
        self.savepoint.as_deref()
    }

    /// How many late records the job dropped up to its last checkpoint.
    pub fn dropped_records(&self) -> u64 {
        self.dropped_records
    }
}

/// Reads as a predicate: `finished`, `was cancelled`, or `failed: ` and the cause.
impl fmt::Display for JobResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.status {
            JobStatus::Finished => "finished",
            JobStatus::Canceled => "was cancelled",
            _ => "failed",
        })?;
        self.diagnostics.iter().try_for_each(|diagnostics| write!(f, ": {diagnostics}"))
    }
}
