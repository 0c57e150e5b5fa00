//! Why a command does not exit with 0.

use std::io;
use std::process::ExitCode;

use crate::console::Console;
use crate::signals::Signal;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("{0:#}")]
    Client(#[from] yarnflow_client::Error),
    #[error("cannot start: {0}")]
    Setup(io::Error),
    #[error("{0}")]
    Message(String),
    /// The job's executable has printed why it gave no plan.
    #[error("the job's executable exited with {0}")]
    Explained(u8),
    #[error("interrupted")]
    Interrupted(Signal),
}

impl Failure {
    pub(crate) fn report(self, console: &Console) -> ExitCode {
        match self {
            Self::Explained(code) => ExitCode::from(code),
            Self::Interrupted(signal) => signal.exit_code(),
            Self::Client(_) | Self::Setup(_) | Self::Message(_) => {
                console.note(format_args!("error: {self}"));
                ExitCode::FAILURE
            }
        }
    }
}
