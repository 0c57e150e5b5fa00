//! When the next checkpoint is due.

use std::time::{Duration, Instant};

use yarnflow_core::Config;
use yarnflow_core::config::keys;

/// Keeps a job that tolerates many failures from retrying its final checkpoint in a busy loop.
const FINAL_RETRY_PAUSE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Cadence {
    interval: Option<Duration>,
    min_pause: Duration,
    periodic: Option<Instant>,
    final_retry: Option<Instant>,
}

impl Cadence {
    pub(super) fn new(config: &Config) -> Self {
        Self {
            interval: config.checkpoint_interval(),
            min_pause: config.get(&keys::CHECKPOINT_MIN_PAUSE),
            periodic: None,
            final_retry: None,
        }
    }

    /// Starts an interval: all tasks have come up, or a checkpoint was triggered.
    pub(super) fn start_interval(&mut self, now: Instant) {
        self.periodic = self.interval.map(|interval| now + interval);
        self.final_retry = None;
    }

    /// Starts the pause after a checkpoint.
    pub(super) fn start_pause(&mut self, now: Instant) {
        self.periodic = self.periodic.map(|due| due.max(now + self.min_pause));
    }

    pub(super) fn delay_final(&mut self, now: Instant) {
        self.final_retry = Some(now + FINAL_RETRY_PAUSE);
    }

    pub(super) fn periodic_due(&self) -> Option<Instant> {
        self.periodic
    }

    /// Until when the final checkpoint must wait. Only one that has failed waits at all.
    pub(super) fn final_retry(&self) -> Option<Instant> {
        self.final_retry
    }
}
