//! Takes savepoints as soon as the job runs, and says what sort of failure each has met.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};
use yarnflow_core::rest::{OperationFailure, OperationFailureKind};
use yarnflow_core::{JobStatus, describe};
use yarnflow_jobmaster::{JobHandle, SavepointError};
use yarnflow_storage::ErrorKind;

/// A job, and how long a savepoint waits for it to run.
#[derive(Debug, Clone)]
pub(super) struct Savepoints {
    pub(super) job: JobHandle,
    /// The job's checkpoint timeout.
    pub(super) timeout: Duration,
}

impl Savepoints {
    /// Makes `request` once the job runs. A job that starts or restarts is waited for.
    pub(super) async fn request<T, F>(&self, request: impl Fn() -> F) -> Result<T, OperationFailure>
    where
        F: Future<Output = Result<T, SavepointError>>,
    {
        let deadline = Instant::now() + self.timeout;
        let is_settled = |status: JobStatus| status == JobStatus::Running || status.is_terminal();
        loop {
            let mut reports = self.job.watch();
            drop(timeout_at(deadline, reports.wait_for(|report| is_settled(report.status))).await);
            let (restarts, begun) = (self.job.report().restarts, Instant::now());
            let error = match request().await {
                Ok(done) => return Ok(done),
                Err(SavepointError::NotRunning(status))
                    if !is_settled(status) && begun < deadline =>
                {
                    continue;
                }
                Err(error) => error,
            };
            let report = self.job.report();
            let was_disturbed = report.restarts != restarts
                || !is_settled(report.status)
                || begun.elapsed() >= self.timeout;
            let kind = match &error {
                SavepointError::Unusable(kind, _) => kind_of(*kind),
                SavepointError::Stopping => OperationFailureKind::Conflict,
                SavepointError::TooMany => OperationFailureKind::Transient,
                _ if was_disturbed => OperationFailureKind::Transient,
                _ => OperationFailureKind::Other,
            };
            return Err(OperationFailure::new(kind, describe(&error)));
        }
    }
}

/// The failure of an operation that storage has refused.
pub(super) fn in_storage(error: &yarnflow_storage::Error) -> OperationFailure {
    OperationFailure::new(kind_of(error.kind()), describe(error))
}

fn kind_of(kind: ErrorKind) -> OperationFailureKind {
    match kind {
        ErrorKind::PermissionDenied => OperationFailureKind::PermissionDenied,
        ErrorKind::QuotaExceeded => OperationFailureKind::QuotaExceeded,
        ErrorKind::TimedOut => OperationFailureKind::Transient,
        _ => OperationFailureKind::Other,
    }
}
