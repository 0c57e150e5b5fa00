//! Ctrl-C and SIGTERM.

use std::pin::pin;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use tokio::signal::unix::{self, SignalKind};

use crate::console::Console;
use crate::failure::Failure;

/// `timeout` and many schedulers signal a process and then its group, which is one request.
const ECHO: Duration = Duration::from_secs(1);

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

    /// Runs the `work` that answers a signal, until it is done or another signal comes.
    pub(crate) async fn wind_down<T>(
        &mut self,
        work: impl Future<Output = T>,
        console: &Console,
    ) -> Result<T, Failure> {
        let (start, mut work) = (Instant::now(), pin!(work));
        loop {
            match self.interrupt(&mut work).await {
                Ok(done) => return Ok(done),
                Err(_) if start.elapsed() < ECHO => {}
                Err(signal) => {
                    console.note("warning: the job may still run; `yarnflow cancel` ends it");
                    return Err(Failure::Interrupted(signal));
                }
            }
        }
    }
}
