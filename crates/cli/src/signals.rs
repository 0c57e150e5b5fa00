//! Ctrl-C and SIGTERM.

use std::process::ExitCode;

use tokio::signal::unix::{self, SignalKind};

use crate::failure::Failure;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Signal {
    Interrupt = 2,
    Terminate = 15,
}

impl Signal {
    /// What a shell reports for a process that this signal ended.
    pub(crate) fn exit_code(self) -> ExitCode {
        ExitCode::from(128 + self as u8)
    }
}

pub(crate) struct Signals {
    interrupt: unix::Signal,
    terminate: unix::Signal,
}

impl Signals {
    pub(crate) fn install() -> Result<Self, Failure> {
        Ok(Self {
            interrupt: unix::signal(SignalKind::interrupt()).map_err(Failure::Setup)?,
            terminate: unix::signal(SignalKind::terminate()).map_err(Failure::Setup)?,
        })
    }

    /// Runs `work` until it is done or a signal comes.
    pub(crate) async fn interrupt<T>(
        &mut self,
        work: impl Future<Output = T>,
    ) -> Result<T, Signal> {
        tokio::select! {
            biased;
            _ = self.interrupt.recv() => Err(Signal::Interrupt),
            _ = self.terminate.recv() => Err(Signal::Terminate),
            done = work => Ok(done),
        }
    }
}
