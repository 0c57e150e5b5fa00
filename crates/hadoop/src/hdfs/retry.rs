//! Pauses between attempts to reach a block's DataNodes.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tokio::time::{Instant, sleep};

use crate::Error;

/// Long enough for a DataNode to restart, where it is the only one that will do.
const RETRY_TIMEOUT: Duration = Duration::from_secs(60);
/// So many attempts are always made, and at once, since they go to other nodes.
const PROMPT_ATTEMPTS: u32 = 3;
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(200))
    .with_max_delay(Duration::from_secs(3))
    .without_max_times();

/// The failures since the last progress.
#[derive(Default)]
pub(super) struct Retry {
    first_failure: Option<Instant>,
    failures: u32,
    pauses: Option<ExponentialBackoff>,
}

impl Retry {
    pub(super) fn failures(&self) -> u32 {
        self.failures
    }

    /// Waits until the next attempt is due, or returns `error` if there is to be none.
    pub(super) async fn pause(&mut self, path: &str, error: Error) -> Result<(), Error> {
        let waited = self.first_failure.get_or_insert_with(Instant::now).elapsed();
        if waited >= RETRY_TIMEOUT && self.failures >= PROMPT_ATTEMPTS {
            return Err(error);
        }
        self.failures += 1;
        if self.failures.is_power_of_two() {
            tracing::warn!("trying {path} again: {error}");
        }
        if self.failures > PROMPT_ATTEMPTS
            && let Some(pause) = self.pauses.get_or_insert_with(|| BACKOFF.build()).next()
        {
            sleep(pause).await;
        }
        Ok(())
    }
}
