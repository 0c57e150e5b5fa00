//! Asks a job's executable for its graph.

use std::io::{self, SeekFrom};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};

use async_recursion::async_recursion as boxed;
use rustix::fs::OFlags;
use rustix::io::Errno;
use tokio::fs::{self, File};
use tokio::io::{AsyncReadExt, AsyncSeekExt};
use tokio::process::{Child, Command};
use yarnflow_core::JobGraph;
use yarnflow_core::config::keys;
use yarnflow_core::launch::{
    JOB_GRAPH_FILE, PlanRequest, Role, SEALED_PROTOCOL_FILE, TRIAL_RESTORE_VAR, TRIAL_WARNING,
};
use yarnflow_storage::{Record, StoragePath};

use crate::error::{Error, ErrorKind, Explain, Result};
use crate::event::{Event, Events};
use crate::pace::Pace;
use crate::sandbox::Sandbox;
use crate::scratch::Scratch;

const MAX_OUTPUT_BYTES: u64 = 1 << 20;
/// How much of a process's output an [`Error`] quotes.
pub(crate) const MAX_QUOTED_BYTES: usize = 4096;

/// What a run of the executable left behind.
struct Run {
    /// `None` if it ran out of time.
    status: Option<ExitStatus>,
    /// `None` if it did not even create the file.
    graph: Option<Vec<u8>>,
    seals_secret: bool,
    stdout: Vec<u8>,
    stderr: Vec<u8>,
}

#[boxed]
pub(crate) async fn plan(
    sandbox: &Sandbox,
    path: &Path,
    request: &PlanRequest,
    scratch: &Scratch,
    events: &Events,
) -> Result<JobGraph> {
    let name = path.display();
    let Run { status, graph, seals_secret, stdout, stderr } =
        run(sandbox, path, request, scratch, None).await?;
    let stderr = pass_on_warnings(&stderr, events);
    // A job that was asked for its help has printed only that.
    let quoted = quote(if stderr.is_empty() { &stdout } else { &stderr });
    let Some(graph) = graph else {
        let status = status.map_or("it did not end".into(), |status| status.to_string());
        let place = sandbox.wrapper.first().map(|wrapper| format!(" in `{}`", wrapper.display()));
        let place = place.unwrap_or_default();
        let message = format!(
            "`{name}` is not a Yarnflow job, or cannot start{place}: it did not answer the request for \
             its plan ({status}){quoted}"
        );
        return Err(Error::new(ErrorKind::Executable, message));
    };
    if !stdout.is_empty() || !stderr.is_empty() {
        events.emit(Event::Printed { stdout, stderr });
    }
    match status {
        Some(status) if status.success() && !graph.is_empty() => {
            let graph = JobGraph::decode(&graph)
                .context(ErrorKind::Executable, format_args!("cannot use the plan of `{name}`"))?;
            let outdated = || {
                let problem =
                    "was built with an earlier Yarnflow, which sends its secret in the clear";
                Error::new(ErrorKind::Executable, format!("`{name}` {problem}; build it again"))
            };
            seals_secret.then_some(graph).ok_or_else(outdated)
        }
        Some(status) => {
            let message = format!("`{name}` planned no job ({status}){quoted}");
            Err(Error::new(ErrorKind::Planning, message).with_exit_code(status.code()))
        }
        None => {
            let key = keys::CLIENT_TIMEOUT;
            let timeout = request.config.get(&key);
            let message = format!("`{name}` did not plan within {timeout:?} (`{}`)", key.name());
            Err(Error::new(ErrorKind::Planning, message))
        }
    }
}

/// Has an executable that is known to plan restore a local savepoint, without running the job.
#[boxed]
pub(crate) async fn try_restore(
    sandbox: &Sandbox,
    path: &Path,
    request: &PlanRequest,
    (scratch, savepoint): (&Scratch, &StoragePath),
    events: &Events,
) -> Result<()> {
    let Run { status, stderr, .. } = run(sandbox, path, request, scratch, Some(savepoint)).await?;
    let stderr = pass_on_warnings(&stderr, events);
    let stderr = String::from_utf8_lossy(&stderr);
    let message = match status {
        Some(status) if status.success() => return Ok(()),
        Some(status) if status.code() == Some(1) => {
            let cause = stderr.strip_prefix("error: ").unwrap_or(&stderr);
            let message =
                format!("the job cannot restore the savepoint{}", quote(cause.as_bytes()));
            return Err(Error::new(ErrorKind::IncompatibleState, message));
        }
        Some(status) => format!("ended ({status}){}", quote(stderr.as_bytes())),
        None => format!("took longer than `{}`", keys::CLIENT_TIMEOUT.name()),
    };
    Err(Error::new(ErrorKind::Planning, format!("the job's trial on the savepoint {message}")))
}

/// Turns a planner's warnings into events, and returns the rest of its standard error.
fn pass_on_warnings(stderr: &[u8], events: &Events) -> Vec<u8> {
    let mut rest = Vec::new();
    for line in stderr.split_inclusive(|byte| *byte == b'\n') {
        match line.strip_prefix(TRIAL_WARNING.as_bytes()) {
            Some(warning) => {
                events.warn(String::from_utf8_lossy(warning.trim_ascii()).into_owned())
            }
            None => rest.extend(line),
        }
    }
    rest
}

async fn run(
    sandbox: &Sandbox,
    path: &Path,
    request: &PlanRequest,
    scratch: &Scratch,
    savepoint: Option<&StoragePath>,
) -> Result<Run> {
    let (directory, no_files) =
        (scratch.path(), "cannot use a temporary directory to plan the job");
    let mut command = sandbox.planner(path, directory);
    let outputs =
        connect(&mut command, request, directory).await.context(ErrorKind::Io, no_files)?;
    command.env_remove(TRIAL_RESTORE_VAR);
    command.envs(savepoint.map(|savepoint| (TRIAL_RESTORE_VAR, savepoint.to_string())));
    let cannot_run = format!("cannot run `{}`", command.as_std().get_program().display());
    // A wrapper is the client's own, so the request is not at fault.
    let kind = if sandbox.wrapper.is_empty() { ErrorKind::Executable } else { ErrorKind::Io };
    let mut child = spawn(&mut command).await.context(kind, &cannot_run)?;
    let waited =
        tokio::time::timeout(request.config.get(&keys::CLIENT_TIMEOUT), child.wait()).await;
    let mut run = collect(directory, outputs).await.context(ErrorKind::Io, no_files)?;
    run.status = match waited {
        Err(_) => None,
        // A process that ignores SIGCHLD learns no status. A planner writes its graph last.
        Ok(Err(error)) if Errno::from_io_error(&error) == Some(Errno::CHILD) => {
            let has_failed = run.graph.as_ref().is_none_or(Vec::is_empty);
            Some(ExitStatus::from_raw(i32::from(has_failed) << 8))
        }
        Ok(status) => Some(status.context(ErrorKind::Io, &cannot_run)?),
    };
    Ok(run)
}

/// An executable that was just downloaded is busy while a child of another thread has it open.
async fn spawn(command: &mut Command) -> io::Result<Child> {
    let pace = Pace::local();
    loop {
        match command.spawn() {
            Err(error)
                if error.kind() == io::ErrorKind::ExecutableFileBusy
                    && pace.waited().as_secs() < 2 =>
            {
                pace.sleep().await;
            }
            child => return child,
        }
    }
}

/// Returns the files for the standard output and error. A process that the executable leaves behind
/// would hold a pipe open. They have no names, which a sandboxed executable could point elsewhere.
async fn connect(
    command: &mut Command,
    request: &PlanRequest,
    directory: &Path,
) -> io::Result<[File; 2]> {
    let request_file = directory.join("request.json");
    fs::write(&request_file, serde_json::to_vec(request)?).await?;
    let (stdout, stderr) = (tempfile::tempfile_in(directory)?, tempfile::tempfile_in(directory)?);
    command
        .arg(Role::Plan.argument())
        .args([request_file, directory.join(JOB_GRAPH_FILE)])
        .stdin(Stdio::null())
        .stdout(stdout.try_clone()?)
        .stderr(stderr.try_clone()?)
        .kill_on_drop(true);
    Ok([stdout.into(), stderr.into()])
}

async fn collect(directory: &Path, [stdout, stderr]: [File; 2]) -> io::Result<Run> {
    let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
    let graph = match File::options()
        .read(true)
        .custom_flags(flags)
        .open(directory.join(JOB_GRAPH_FILE))
        .await
    {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        file => Some(read(file?, JobGraph::MAX_BYTES).await?),
    };
    Ok(Run {
        status: None,
        graph,
        seals_secret: fs::try_exists(directory.join(SEALED_PROTOCOL_FILE)).await?,
        stdout: read(stdout, MAX_OUTPUT_BYTES).await?,
        stderr: read(stderr, MAX_OUTPUT_BYTES).await?,
    })
}

async fn read(mut file: File, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(0)).await?;
    file.take(limit).read_to_end(&mut bytes).await?;
    Ok(bytes)
}

/// The end of a process's output, to append to a message.
pub(crate) fn quote(output: &[u8]) -> String {
    match output[output.len().saturating_sub(MAX_QUOTED_BYTES)..].trim_ascii() {
        [] => String::new(),
        end => format!(": {}", String::from_utf8_lossy(end)),
    }
}
