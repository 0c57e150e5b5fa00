//! Flink's four restart strategies.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use yarnflow_core::Config;
use yarnflow_core::config::{RestartStrategy, keys};

/// Where Flink's exponential delay goes on for ever, ours ends after this many restarts in a row
/// that complete no checkpoint. With the default pauses, that outlasts an outage of 90 minutes.
const MAX_RESTARTS_WITHOUT_CHECKPOINT: u32 = 100;

/// Decides whether and when a failed job starts again. It is asked once for each failed attempt.
#[derive(Debug, Clone)]
pub(super) enum RestartPolicy {
    Never,
    /// The default without checkpoints: a failure ends the job, and a preemption does not.
    OnlyAfterPreemption,
    FixedDelay {
        left: u32,
        delay: Duration,
    },
    FailureRate {
        max: u32,
        interval: Duration,
        delay: Duration,
        recent: VecDeque<Instant>,
    },
    ExponentialDelay(Backoff),
}

impl RestartPolicy {
    pub(super) fn new(config: &Config, seed: u64) -> Self {
        let default = config.checkpoint_interval().map(|_| RestartStrategy::ExponentialDelay);
        let Some(strategy) = config.get(&keys::RESTART_STRATEGY).or(default) else {
            return Self::OnlyAfterPreemption;
        };
        match strategy {
            RestartStrategy::None => Self::Never,
            RestartStrategy::FixedDelay => Self::FixedDelay {
                left: config.get(&keys::FIXED_DELAY_ATTEMPTS),
                delay: config.get(&keys::FIXED_DELAY),
            },
            RestartStrategy::FailureRate => Self::FailureRate {
                max: config.get(&keys::FAILURE_RATE_MAX),
                interval: config.get(&keys::FAILURE_RATE_INTERVAL),
                delay: config.get(&keys::FAILURE_RATE_DELAY),
                recent: VecDeque::new(),
            },
            RestartStrategy::ExponentialDelay => Self::ExponentialDelay(Backoff::new(config, seed)),
        }
    }

    /// The pause before the restart, or `None` if the job is to fail.
    pub(super) fn on_failure(&mut self, now: Instant) -> Option<Duration> {
        match self {
            Self::Never | Self::OnlyAfterPreemption => None,
            Self::FixedDelay { left, delay } => {
                *left = left.checked_sub(1)?;
                Some(*delay)
            }
            Self::FailureRate { max, interval, delay, recent } => {
                while recent.pop_front_if(|failure| now - *failure > *interval).is_some() {}
                recent.push_back(now);
                (recent.len() <= *max as usize).then_some(*delay)
            }
            Self::ExponentialDelay(backoff) => backoff.on_failure(now),
        }
    }

    /// Notes that the job has completed a checkpoint.
    pub(super) fn on_progress(&mut self) {
        if let Self::ExponentialDelay(backoff) = self {
            backoff.restarts_without_checkpoint = 0;
        }
    }

    /// Whether the job may be restarted at all.
    pub(super) fn ever_restarts(&self) -> bool {
        !matches!(self, Self::Never)
    }
}

/// A pause that grows with each failure, and starts over after a long enough run.
#[derive(Debug, Clone)]
pub(super) struct Backoff {
    initial: Duration,
    max: Duration,
    multiplier: f64,
    jitter: f64,
    reset_after: Duration,
    max_restarts: Option<u32>,
    random: fastrand::Rng,
    restarts: u32,
    /// Those of the restarts that no checkpoint has followed.
    restarts_without_checkpoint: u32,
    restarted_at: Option<Instant>,
}

impl Backoff {
    fn new(config: &Config, seed: u64) -> Self {
        let max = config.get(&keys::BACKOFF_MAX);
        Self {
            initial: config.get(&keys::BACKOFF_INITIAL).min(max),
            max,
            multiplier: config.get(&keys::BACKOFF_MULTIPLIER),
            jitter: config.get(&keys::BACKOFF_JITTER),
            reset_after: config.get(&keys::BACKOFF_RESET),
            max_restarts: config.get(&keys::BACKOFF_ATTEMPTS),
            random: fastrand::Rng::with_seed(seed),
            restarts: 0,
            restarts_without_checkpoint: 0,
            restarted_at: None,
        }
    }

    fn on_failure(&mut self, now: Instant) -> Option<Duration> {
        if self.restarted_at.is_some_and(|at| now - at >= self.reset_after) {
            (self.restarts, self.restarts_without_checkpoint) = (0, 0);
        }
        let is_stuck = self.restarts_without_checkpoint >= MAX_RESTARTS_WITHOUT_CHECKPOINT;
        if self.max_restarts.map_or(is_stuck, |max| self.restarts >= max) {
            return None;
        }
        let growth = self.multiplier.powf(self.restarts.into()).min(f64::MAX);
        let nominal = (self.initial.as_secs_f64() * growth).min(self.max.as_secs_f64());
        let jittered = nominal * (1.0 + self.jitter * (2.0 * self.random.f64() - 1.0));
        let pause = Duration::try_from_secs_f64(jittered.max(0.0)).unwrap_or(self.max);
        let pause = pause.clamp(self.initial, self.max);
        self.restarts = self.restarts.saturating_add(1);
        self.restarts_without_checkpoint = self.restarts_without_checkpoint.saturating_add(1);
        self.restarted_at = Some(now + pause);
        Some(pause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::config;

    /// The pauses, in milliseconds, after failures at these seconds.
    fn pauses(settings: &str, seed: u64, failures: &[u64]) -> Vec<Option<u128>> {
        let (mut policy, start) = (RestartPolicy::new(&config(settings), seed), Instant::now());
        let fail = |&second| policy.on_failure(start + Duration::from_secs(second));
        failures.iter().map(fail).map(|pause| Some(pause?.as_millis())).collect()
    }

    #[test]
    fn by_default_only_a_job_with_checkpoints_restarts() {
        assert_eq!(pauses("", 0, &[0]), [None]);
        assert!(pauses("execution.checkpointing.interval=1s", 0, &[0])[0].is_some());
        assert_eq!(
            pauses("execution.checkpointing.interval=1s restart-strategy=off", 0, &[0]),
            [None]
        );
    }

    #[test]
    fn fixed_delay_never_regains_an_attempt() {
        let settings = "restart-strategy=fixed-delay restart-strategy.fixed-delay.attempts=2";
        assert_eq!(pauses(settings, 0, &[0, 1, 1_000_000]), [Some(1000), Some(1000), None]);
    }

    #[test]
    fn failure_rate_gives_up_when_one_failure_too_many_fits_in_the_interval() {
        let settings = "restart-strategy=failure-rate";
        assert_eq!(pauses(settings, 0, &[0, 61, 121]), [Some(1000), Some(1000), None]);
    }

    #[test]
    fn exponential_delay_grows_to_its_limit_and_starts_over_after_a_long_run() {
        let settings = "restart-strategy=exponential-delay
            restart-strategy.exponential-delay.jitter-factor=0
            restart-strategy.exponential-delay.max-backoff=3s
            restart-strategy.exponential-delay.attempts-before-reset-backoff=4";
        assert_eq!(
            pauses(settings, 0, &[0, 10, 20, 30, 4000]),
            [1000, 1500, 2250, 3000, 1000].map(Some)
        );
        assert_eq!(pauses(settings, 0, &[0, 10, 20, 30, 40])[4], None);
    }

    #[test]
    fn exponential_delay_gives_up_on_a_job_that_completes_no_checkpoint() {
        let mut policy = RestartPolicy::new(&config("restart-strategy=exponential-delay"), 0);
        let now = Instant::now();
        for _ in 0..2 {
            let granted = (0..1000).map_while(|_| policy.on_failure(now)).count();
            assert_eq!(granted, MAX_RESTARTS_WITHOUT_CHECKPOINT as usize);
            policy.on_progress();
        }
    }

    #[test]
    fn jitter_follows_the_seed_and_stays_within_its_share() {
        let second = |seed| pauses("restart-strategy=exponential-delay", seed, &[0, 9])[1].unwrap();
        assert_eq!(second(1), second(1));
        assert_ne!(second(1), second(2));
        assert!((0..100).map(second).all(|pause| (1350..=1650).contains(&pause)));
    }

    #[test]
    fn extreme_factors_stay_between_the_first_and_the_longest_pause() {
        let settings = "restart-strategy=exponential-delay
            restart-strategy.exponential-delay.jitter-factor=1e308
            restart-strategy.exponential-delay.backoff-multiplier=1e308";
        let pauses = pauses(settings, 0, &[0; 20]);
        assert!(pauses.iter().all(|pause| (1000..=60_000).contains(&pause.unwrap())));
    }
}
