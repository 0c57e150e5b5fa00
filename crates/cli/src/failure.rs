//! Why a command does not exit with 0.

use std::io;
use std::process::ExitCode;

use serde_json::json;

use crate::console::Console;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("{0:#}")]
    Client(#[from] yarnflow_client::Error),
    #[error("cannot start: {0}")]
    Setup(io::Error),
    #[error("{0}")]
    Message(String),
    /// The command came after the job's end.
    #[error("{0}")]
    Ended(String),
    /// The job has ended badly, which JSON output has already said.
    #[error("{0}")]
    Job(String),
    /// The job's executable has printed why it gave no plan.
    #[error("the job's executable exited with {0}")]
    Explained(u8),
    #[error("interrupted")]
    Interrupted(Signal),
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Signal {
    Hangup = 1,
    Interrupt = 2,
    Terminate = 15,
}

impl Signal {
    /// What a shell reports for a process that this signal ended.
    pub(crate) fn exit_code(self) -> ExitCode {
        ExitCode::from(128 + self as u8)
    }
}

impl Failure {
    pub(crate) fn report(self, console: &Console) -> ExitCode {
        if !matches!(self, Self::Job(_)) {
            let retryable = matches!(&self, Self::Client(error) if error.is_retryable());
            let kind = match &self {
                Self::Client(error) => Some(error.kind()),
                Self::Ended(_) => Some(yarnflow_client::ErrorKind::Ended),
                _ => None,
            };
            console.json(
                json!({"error": console.disguised(&self), "kind": kind, "retryable": retryable}),
            );
        }
        match self {
            Self::Explained(code) => ExitCode::from(code),
            Self::Interrupted(signal) => signal.exit_code(),
            Self::Client(_) | Self::Setup(_) | Self::Message(_) | Self::Ended(_) | Self::Job(_) => {
                console.note(format_args!("error: {self}"));
                ExitCode::FAILURE
            }
        }
    }
}
