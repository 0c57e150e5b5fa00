//! Which phase of an upgrade follows which.
//!
//! ```text
//! Proposed ─► Stopping ─► Starting (next) ─► Completed
//!     │          │         ▲    │    ▲           ▲
//!     │          ▼         │    ▼    │           │
//!     └────► Cancelling ───┘   Retiring ─► Starting (previous)
//! ```
//!
//! Each open phase can also lead to `Abandoned`.

use yarnflow_storage::{UpgradePhase as Phase, UpgradeRecord};
use yarnflow_yarn::ApplicationId;

use crate::error::ErrorKind;

/// What a client has found, or is asked for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Input {
    /// The old job runs, and is to stop.
    OldRuns,
    /// The old job fails again and again, or has failed.
    OldFails,
    /// The old job has ended at this savepoint or checkpoint.
    OldEnded(String),
    /// The build that was to start has passed its trial period.
    Passed(ApplicationId),
    /// The next build has failed, or its user wants the previous one back.
    RollBack(String),
    /// The next build has committed nothing, and never will.
    Retired,
    /// The next build has committed output while it was being retired.
    RetiredTooLate,
    Abandon(ErrorKind, String),
}

/// The record that follows `record`, unless `input` means nothing in its phase.
pub(super) fn next(record: &UpgradeRecord, input: Input) -> Option<UpgradeRecord> {
    let mut rollback_cause = record.rollback_cause.clone();
    let phase = match (record.phase.clone(), input) {
        (Phase::Completed { .. } | Phase::Abandoned { .. }, _) => return None,
        (_, Input::Abandon(kind, cause)) => Phase::Abandoned { kind: kind.stored_name(), cause },
        (Phase::Proposed, Input::OldRuns) => Phase::Stopping,
        (Phase::Proposed | Phase::Stopping, Input::OldFails) => Phase::Cancelling,
        (Phase::Stopping | Phase::Cancelling, Input::OldEnded(savepoint)) => {
            Phase::Starting { savepoint }
        }
        // Another client may have told the old job to stop, so it must stop and start again.
        (phase, Input::RollBack(cause)) if rollback_cause.is_none() => {
            rollback_cause = Some(cause);
            match phase {
                Phase::Starting { savepoint } => Phase::Retiring { savepoint },
                phase => phase,
            }
        }
        (Phase::Starting { savepoint }, Input::Passed(successor)) => {
            Phase::Completed { savepoint, successor }
        }
        (Phase::Retiring { savepoint }, Input::Retired) => Phase::Starting { savepoint },
        (Phase::Retiring { savepoint }, Input::RetiredTooLate) => {
            rollback_cause = None;
            Phase::Starting { savepoint }
        }
        _ => return None,
    };
    Some(UpgradeRecord { phase, rollback_cause, ..record.clone() })
}
