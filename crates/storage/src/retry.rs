//! Outlasts a NameNode's restart, for the operations that a job cannot do without.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use tokio::time::{Instant, sleep};
use yarnflow_core::describe;

use crate::{Error, ErrorKind, FenceError};

const RETRY_TIMEOUT: Duration = Duration::from_secs(120);
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(Duration::from_secs(2))
    .without_max_times();

/// An error that may pass by itself.
pub trait Transient: std::error::Error {
    /// Whether the same operation may succeed later.
    fn is_transient(&self) -> bool;
}

impl Transient for Error {
    fn is_transient(&self) -> bool {
        !self.path().is_local() && matches!(self.kind(), ErrorKind::TimedOut | ErrorKind::Other)
    }
}

impl Transient for FenceError {
    fn is_transient(&self) -> bool {
        matches!(self, Self::Storage(error) if error.is_transient())
    }
}

/// Repeats an idempotent operation while it fails for a passing reason, for two minutes at most.
pub async fn retry_with_backoff<T, E: Transient, F>(operation: impl FnMut() -> F) -> Result<T, E>
where
    F: Future<Output = Result<T, E>>,
{
    let deadline = Instant::now() + RETRY_TIMEOUT;
    operation
        .retry(BACKOFF)
        .sleep(sleep)
        .when(|error| error.is_transient() && Instant::now() < deadline)
        .notify(|error, _| tracing::warn!("trying again: {}", describe(error)))
        .await
}
