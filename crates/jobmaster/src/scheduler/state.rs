//! The states of a job, and the legal moves between them.

use std::time::Instant;

use yarnflow_core::{Failure, JobOutcome};

/// Where a job is. In the three states that follow an attempt, the scheduler waits for its tasks
/// to end.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum State {
    /// The checkpoint to start from is being verified.
    Initializing,
    WaitingForSlots,
    Running,
    Restarting {
        cause: Failure,
        not_before: Instant,
    },
    Failing {
        cause: Failure,
    },
    Cancelling,
    Ended(JobOutcome),
}

impl State {
    /// Moves to `next`.
    pub(super) fn enter(&mut self, next: Self) {
        debug_assert!(self.leads_to(&next), "a job cannot go from {self:?} to {next:?}");
        *self = next;
    }

    fn leads_to(&self, next: &Self) -> bool {
        use JobOutcome::{Canceled, Failed, Finished};
        use State::*;
        matches!(
            (self, next),
            (Initializing | Restarting { .. }, WaitingForSlots)
                | (WaitingForSlots, Running)
                | (Running, Ended(Finished))
                | (WaitingForSlots | Running, Restarting { .. })
                // What seemed to use up the last restart has turned out to be a preemption.
                | (Failing { .. }, Restarting { .. })
                | (
                    Initializing | WaitingForSlots | Running | Restarting { .. },
                    Failing { .. } | Cancelling
                )
                | (Failing { .. }, Ended(Failed(_)))
                | (Cancelling, Ended(Canceled))
        )
    }
}
