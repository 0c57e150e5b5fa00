//! The process of a local master that this client started.

use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, ChildStdin};
use tokio::sync::{Notify, watch};
use yarnflow_core::config::keys;
use yarnflow_core::launch::{DETACHED_ARGUMENT, ENTRYPOINT_FILE, Role};
use yarnflow_hadoop::Login;

use super::directory::JobDirectory;
use crate::context::Context;
use crate::submission::Submission;

/// How long a master that is given up may take to cancel its job.
const GRACE: Duration = Duration::from_secs(10);

/// What a master left behind.
#[derive(Clone)]
pub(super) struct Exit {
    pub(super) status: Option<ExitStatus>,
    pub(super) result: Option<yarnflow_core::JobResult>,
}

pub(super) struct MasterProcess {
    exit: watch::Receiver<Option<Exit>>,
    terminate: Arc<Notify>,
    /// By when it must listen, until it has.
    deadline: Mutex<Option<Instant>>,
    /// An attached master cancels its job when this closes, however this process ends.
    _lifeline: Option<ChildStdin>,
}

impl MasterProcess {
    pub(super) fn spawn(
        directory: &JobDirectory,
        Submission { config, is_detached, .. }: &Submission,
        Context { sandbox, user, .. }: &Context,
    ) -> io::Result<Self> {
        let mut command = sandbox.local_master(&directory.path.join(ENTRYPOINT_FILE));
        command.arg(Role::LocalEntrypoint.argument()).arg(&directory.path);
        // Each thread fills huge pages of its own, which pays only while it has a core to itself.
        let cores = thread::available_parallelism().map_or(1, usize::from);
        if config.get(&keys::SLOTS_PER_WORKER).get() as usize > cores {
            command.env("MIMALLOC_ALLOW_THP", "0");
        }
        command.envs(config.with_prefix(&keys::MASTER_ENV));
        // The workers inherit it.
        command.envs(user.iter().map(|user| (Login::USER_VARIABLE, user)));
        // The terminal's Ctrl-C is for the client, which cancels the job in good order.
        command.process_group(0);
        if *is_detached {
            let log = directory.create_log()?;
            command
                .arg(DETACHED_ARGUMENT)
                .stdin(Stdio::null())
                .stdout(log.try_clone()?)
                .stderr(log);
        } else {
            command.stdin(Stdio::piped());
        }
        let mut child = command.spawn()?;
        let lifeline = child.stdin.take();
        let (report, exit) = watch::channel(None);
        let terminate = Arc::new(Notify::new());
        tokio::spawn(supervise(child, directory.clone(), Arc::clone(&terminate), report));
        let deadline = Instant::now().checked_add(config.get(&keys::CLIENT_TIMEOUT)).into();
        Ok(Self { exit, terminate, deadline, _lifeline: lifeline })
    }

    pub(super) fn has_listened(&self) {
        *self.deadline.lock() = None;
    }

    pub(super) fn is_overdue(&self) -> bool {
        self.deadline.lock().is_some_and(|deadline| deadline < Instant::now())
    }

    pub(super) fn exit(&self) -> Option<Exit> {
        self.exit.borrow().clone()
    }

    /// Whether its exit will be, or has been, noticed. That needs the runtime that spawned it.
    pub(super) fn is_supervised(&self) -> bool {
        self.exit.has_changed().is_ok() || self.exit.borrow().is_some()
    }

    pub(super) async fn ended(&self) {
        let _ = self.exit.clone().wait_for(Option::is_some).await;
    }

    pub(super) async fn terminate(&self) {
        self.terminate.notify_one();
        self.ended().await;
    }
}

async fn supervise(
    mut child: Child,
    directory: JobDirectory,
    terminate: Arc<Notify>,
    report: watch::Sender<Option<Exit>>,
) {
    let status = tokio::select! {
        status = child.wait() => status,
        () = terminate.notified() => stop(&mut child).await,
    };
    let exit = Exit { status: status.ok(), result: directory.result() };
    // The directory may hold large checkpoints.
    let _ = tokio::task::spawn_blocking(move || directory.remove()).await;
    report.send_replace(Some(exit));
}

async fn stop(child: &mut Child) -> io::Result<ExitStatus> {
    if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
        kill_process(pid, Signal::TERM)?;
    }
    if tokio::time::timeout(GRACE, child.wait()).await.is_err() {
        child.start_kill()?;
    }
    child.wait().await
}
