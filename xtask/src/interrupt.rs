//! Turns Ctrl-C, SIGTERM and SIGHUP into an error, so that a running testbed is dropped and stops.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Output};
use std::thread;

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::signal::unix::{SignalKind, signal};

struct State {
    interrupted: bool,
    /// The process group of the child that is being waited for.
    child: Option<Pid>,
}

static STATE: Mutex<State> = Mutex::new(State { interrupted: false, child: None });

pub(crate) fn install() -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
        let _context = runtime.enter();
        let mut signals = signal(kind)?;
        runtime.spawn(async move {
            while signals.recv().await.is_some() {
                interrupt();
            }
        });
    }
    thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    Ok(())
}

/// Fails once a signal has come.
pub(crate) fn check() -> Result<()> {
    ensure!(!STATE.lock().interrupted, "interrupted");
    Ok(())
}

/// Runs a command to its end. A signal ends it, with all that it started.
pub(crate) fn supervise(command: &mut Command) -> io::Result<Output> {
    let child = {
        let mut state = STATE.lock();
        if state.interrupted {
            return Err(io::ErrorKind::Interrupted.into());
        }
        let child = command.process_group(0).spawn()?;
        state.child = Some(Pid::from_child(&child));
        child
    };
    let output = child.wait_with_output();
    STATE.lock().child = None;
    output
}

/// The first signal asks the child to end, and a second one insists.
fn interrupt() {
    let mut state = STATE.lock();
    let signal = if state.interrupted { Signal::KILL } else { Signal::TERM };
    state.interrupted = true;
    if let Some(group) = state.child {
        // It may have just ended.
        kill_process_group(group, signal).ok();
    }
}
