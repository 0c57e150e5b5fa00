//! Ctrl-C, SIGTERM and SIGHUP.

use std::mem::MaybeUninit;
use std::pin::pin;
use std::ptr;
use std::time::{Duration, Instant};

use tokio::signal::unix::{self, SignalKind};

use crate::console::Console;
use crate::failure::{Failure, Signal};

/// `timeout` and many schedulers signal a process and then its group, which is one request.
const DUPLICATE_SIGNAL_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Signals {
    interrupt: unix::Signal,
    terminate: unix::Signal,
    /// `None` under `nohup`.
    hangup: Option<unix::Signal>,
}

impl Signals {
    pub(crate) fn install() -> Result<Self, Failure> {
        let catch = |kind| unix::signal(kind).map_err(Failure::Setup);
        // A parent may have left it ignored, and then no child's exit status could be learnt.
        drop(catch(SignalKind::child())?);
        Ok(Self {
            interrupt: catch(SignalKind::interrupt())?,
            terminate: catch(SignalKind::terminate())?,
            hangup: (!is_hangup_ignored()).then(|| catch(SignalKind::hangup())).transpose()?,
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
            Some(()) = async { self.hangup.as_mut()?.recv().await } => Err(Signal::Hangup),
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
                Err(_) if start.elapsed() < DUPLICATE_SIGNAL_INTERVAL => {}
                Err(signal) => {
                    console.note("warning: the job may still run; `yarnflow cancel` ends it");
                    return Err(Failure::Interrupted(signal));
                }
            }
        }
    }
}

#[allow(unsafe_code, reason = "only a foreign call tells how a signal is handled")]
fn is_hangup_ignored() -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: without a new action, the call only writes the present one to `action`. That is plain
    // data, for which zeros are valid too.
    unsafe {
        libc::sigaction(libc::SIGHUP, ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}
