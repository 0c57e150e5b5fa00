//! How a task's work is cut short.

use yarnflow_core::Failure;

/// Why a task stops before its end.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Halt {
    /// It was cancelled.
    #[error("the task was cancelled")]
    Canceled,
    /// The task failed, for this reason.
    #[error(transparent)]
    Failed(Box<Failure>),
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Self {
        Self::Failed(Box::new(failure))
    }
}
