//! The end of a job: when a cancellation takes effect, what the result says, and what outlives it.
//!
//! ```text
//! Open ─► CancelRequested ─► CancelApplied
//!   │            │                 │
//!   └────────────┴─────────────────┴─► Ended
//! ```
//!
//! A cancellation waits for a last commit that has begun, because stopping that halfway would leave
//! a part of the output visible permanently.

use std::time::{Duration, Instant};

use yarnflow_core::config::{Retention, keys};
use yarnflow_core::{Config, Epilogue, Failure, FailureKind, JobId, JobOutcome, JobResult};

use crate::checkpoint::{CheckpointCoordinator, Sweep};

/// How often a job that was cancelled too late may still restart to complete its last commit.
const RESTARTS_AFTER_LATE_CANCEL: u32 = 1;

#[derive(Debug)]
enum State {
    Open,
    CancelRequested { deadline: Instant },
    CancelApplied,
    Ended(JobResult),
}

/// How far the job's last commit is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum LastCommit {
    /// A successor has yet to read what earlier masters published.
    Unknown,
    NotBegun,
    /// A checkpoint that ends the job is published, or may be at any moment.
    Begun,
}

/// What the scheduler is to do about the job's end.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Order {
    /// Allow only so many further restarts.
    LimitRestarts(u32),
    Cancel,
    /// Fail the job, whatever its restart strategy.
    Abandon(Failure),
}

#[derive(Debug)]
pub(crate) struct Termination {
    state: State,
    commit_timeout: Duration,
    retention: Retention,
    has_periodic_checkpoints: bool,
}

impl Termination {
    pub(crate) fn new(config: &Config) -> Self {
        Self {
            state: State::Open,
            commit_timeout: config.get(&keys::CHECKPOINT_TIMEOUT),
            retention: config.get(&keys::CHECKPOINT_RETENTION),
            has_periodic_checkpoints: config.checkpoint_interval().is_some(),
        }
    }

    /// A user cancels the job. Only the first request counts.
    pub(crate) fn request_cancel(&mut self, now: Instant) -> Option<Order> {
        matches!(self.state, State::Open).then(|| {
            self.state = State::CancelRequested { deadline: now + self.commit_timeout };
            Order::LimitRestarts(RESTARTS_AFTER_LATE_CANCEL)
        })
    }

    /// Acts on a requested cancellation, if the time for that has come.
    pub(crate) fn advance(&mut self, last_commit: LastCommit, now: Instant) -> Option<Order> {
        let deadline = self.deadline(last_commit)?;
        let order = match last_commit {
            LastCommit::NotBegun => Order::Cancel,
            LastCommit::Begun if deadline <= now => {
                let message = format!(
                    "the job was cancelled during its last commit, which did not end within `{}`",
                    keys::CHECKPOINT_TIMEOUT.name()
                );
                Order::Abandon(Failure::new(FailureKind::Checkpoint, message))
            }
            LastCommit::Begun | LastCommit::Unknown => return None,
        };
        self.state = State::CancelApplied;
        Some(order)
    }

    /// Until when a requested cancellation waits for the last commit.
    pub(crate) fn deadline(&self, last_commit: LastCommit) -> Option<Instant> {
        let State::CancelRequested { deadline } = self.state else { return None };
        (last_commit != LastCommit::Unknown).then_some(deadline)
    }

    /// Every task has ended, and no publication is under way.
    pub(crate) fn end(
        &mut self,
        job: JobId,
        mut outcome: JobOutcome,
        runtime: Duration,
        checkpoints: &CheckpointCoordinator,
    ) -> JobResult {
        if let (JobOutcome::Failed(cause), Some(last)) =
            (&mut outcome, checkpoints.committed().conclusion())
        {
            cause.message += &format!(
                "; the output may be incomplete, because {} was not committed in full",
                last.directory
            );
        }
        let epilogue = self.epilogue(&outcome, checkpoints);
        let result = JobResult { job, outcome, runtime, epilogue };
        self.state = State::Ended(result.clone());
        result
    }

    pub(crate) fn result(&self) -> Option<&JobResult> {
        if let State::Ended(result) = &self.state { Some(result) } else { None }
    }

    /// What to remove once the result of a job that has ended so is safely published.
    pub(crate) fn last_sweep(
        &self,
        outcome: &JobOutcome,
        checkpoints: &CheckpointCoordinator,
    ) -> Option<Sweep> {
        // Only the conclusion can complete an output that is committed in part.
        let is_partial = matches!(outcome, JobOutcome::Failed(_)) && checkpoints.is_concluding();
        (!checkpoints.committed().in_doubt)
            .then(|| checkpoints.sweep(self.retains(outcome) || is_partial))
    }

    /// What the checkpoints have to tell the user of a job that ends so.
    pub(crate) fn epilogue(
        &self,
        outcome: &JobOutcome,
        checkpoints: &CheckpointCoordinator,
    ) -> Epilogue {
        let committed = checkpoints.committed();
        // After a doubtful publication, an older checkpoint could repeat what a newer one committed.
        let lasts = self.retains(outcome)
            && (self.has_periodic_checkpoints || committed.conclusion().is_some())
            && !committed.in_doubt;
        let checkpoint = committed.recovery_point().filter(|_| lasts);
        Epilogue {
            savepoint: None,
            dropped_records: committed.dropped_records,
            checkpoint: checkpoint.map(|point| point.directory.to_string()),
        }
    }

    fn retains(&self, outcome: &JobOutcome) -> bool {
        match outcome {
            JobOutcome::Finished => false,
            JobOutcome::Canceled => self.retention == Retention::OnFailureOrCancellation,
            JobOutcome::Failed(_) => self.retention != Retention::Never,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::config;

    #[test]
    fn a_cancellation_waits_to_know_of_the_last_commit_and_then_for_its_timeout() {
        let (start, timeout) = (Instant::now(), Duration::from_secs(30));
        let mut termination = Termination::new(&config("execution.checkpointing.timeout=30s"));
        assert_eq!(termination.request_cancel(start), Some(Order::LimitRestarts(1)));
        assert_eq!(termination.request_cancel(start + timeout), None);
        assert_eq!(termination.advance(LastCommit::Unknown, start + timeout), None);
        assert_eq!(termination.advance(LastCommit::Begun, start), None);
        let order = termination.advance(LastCommit::Begun, start + timeout);
        assert!(matches!(order, Some(Order::Abandon(_))), "{order:?}");
        assert_eq!(termination.deadline(LastCommit::Begun), None);
    }
}
