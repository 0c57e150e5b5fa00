//! Why a job failed, in a form that crosses gateways and reaches the submitter.

use std::any::Any;
use std::error::Error;
use std::fmt;

use serde::{Deserialize, Serialize};

/// A failure's message is cut here, so that it fits in a heartbeat and in YARN's diagnostics.
const MAX_MESSAGE_BYTES: usize = 16 * 1024;

/// The cause of a failed task, attempt or job.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    /// What went wrong, for code that branches on it.
    pub kind: FailureKind,
    /// The name of the operator that failed, if one did.
    pub operator: Option<String>,
    /// What went wrong, for people.
    pub message: String,
    /// If a connection failed because it could not reach a worker: one of that worker's slots in
    /// the attempt.
    #[serde(skip)]
    pub unreachable_slot: Option<u32>,
}

/// The kinds of [`Failure`] that call for different handling.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum FailureKind {
    /// An operator returned an error or panicked.
    Operator,
    /// A connection between tasks broke. This is usually caused by another failure.
    Exchange,
    /// A worker or one of its slots was lost.
    WorkerLost,
    /// YARN took a worker's container back, for another job or with its node. This uses up no
    /// restart.
    Preempted,
    /// The job did not get its slots.
    NoResources,
    /// Checkpoints failed more often than is tolerated.
    Checkpoint,
    /// A restart cannot help: the plan or the stored state does not fit the executable, say.
    Unrecoverable,
}

impl Failure {
    /// A failure that belongs to no operator.
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        let mut message = message.into();
        if message.len() > MAX_MESSAGE_BYTES {
            message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
            message.push('…');
        }
        Self { kind, operator: None, message, unreachable_slot: None }
    }

    /// Attributes the failure to an operator.
    #[must_use]
    pub fn in_operator(self, name: impl Into<String>) -> Self {
        Self { operator: Some(name.into()), ..self }
    }

    /// The line of YARN's diagnostics that names this as the failure which began a job's troubles.
    pub fn as_first(&self) -> String {
        format!("The job's first failure was: {self}")
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.operator {
            Some(name) => write!(f, "operator `{name}` failed: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl Error for Failure {}

/// An error and all of its causes, on one line.
pub fn describe(error: &dyn Error) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// What a caught panic said.
pub fn describe_panic(panic: &(dyn Any + Send)) -> String {
    let formatted = || panic.downcast_ref::<String>().map(String::as_str);
    let message = panic.downcast_ref::<&str>().copied().or_else(formatted);
    format!("panicked: {}", message.unwrap_or("(no message)"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_message_is_cut_between_characters() {
        let failure = Failure::new(FailureKind::Operator, "€".repeat(MAX_MESSAGE_BYTES));
        assert_eq!(failure.message, "€".repeat(MAX_MESSAGE_BYTES / 3) + "…");
    }
}
