//! What masters and workers need of their own process: its log, its signals, its memory, and the
//! times of its start-up steps.
//!
//! This crate is internal: depend on `yarnflow` or `yarnflow-client` instead.
//!
//! Its state is global, so the client, which runs in other people's processes, never uses it.

mod logs;
mod steps;

use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;
use std::{env, fmt, fs, thread};

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::prelude::*;
use yarnflow_core::config::{LogLevel, keys};
use yarnflow_core::launch::NODE_HOST_VAR;
use yarnflow_core::{Config, StartupStep, describe};

pub use self::logs::LogFiles;
pub use self::steps::{StepTaken, log_earlier_step, steps_taken};

/// Libraries that narrate every frame and packet, which would bury the job's own story.
const TALKATIVE: [&str; 5] = ["h2", "hdfs_native", "hyper_util", "tonic", "tower"];

/// Logs plain text to standard error, at the configured level or else at `default`.
///
/// A subscriber that the job's own `main` has installed stays in place.
pub fn init_logging(config: &Config, default: LogLevel) {
    let level = match config.get(&keys::LOG_LEVEL).unwrap_or(default) {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
        LogLevel::Trace => Level::TRACE,
    };
    let library_level = if level == Level::TRACE { level } else { level.min(Level::WARN) };
    let libraries = TALKATIVE.map(|name| (name, library_level));
    let timer: fn(&mut Writer<'_>) -> fmt::Result = |w| write!(w, "{:.3}", jiff::Timestamp::now());
    let lines = tracing_subscriber::fmt::layer()
        .with_timer(timer)
        .with_ansi(false)
        // Reporting a closed standard error on standard error would panic.
        .log_internal_errors(false)
        .with_writer(io::stderr);
    let filter = Targets::new()
        .with_default(level)
        .with_targets(libraries)
        .with_target(StartupStep::RECORD_TARGET, LevelFilter::OFF);
    let steps = steps::Recorder
        .with_filter(Targets::new().with_target(StartupStep::RECORD_TARGET, Level::TRACE));
    let _ = tracing_subscriber::registry().with(lines.with_filter(filter)).with(steps).try_init();
}

/// Handles SIGTERM from now on. The future logs the signal when it comes, and completes.
///
/// YARN sends SIGKILL 250 ms later, so nothing slow can follow. Call this inside a runtime.
pub fn sigterm() -> io::Result<impl Future<Output = ()>> {
    let mut signals = signal(SignalKind::terminate())?;
    Ok(async move {
        signals.recv().await;
        tracing::warn!("received SIGTERM");
    })
}

/// Completes when standard input closes, which it does however the parent process ends.
pub fn stdin_closed() -> impl Future<Output = ()> {
    let (open, closed) = oneshot::channel::<()>();
    // A runtime would wait for this read when it shuts down, so it gets a thread of its own.
    thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        drop(open);
    });
    async move {
        let _ = closed.await;
    }
}

/// The memory that this process has resident, on Linux.
pub fn resident_bytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    line.trim().strip_suffix(" kB")?.parse::<u64>().ok()?.checked_mul(1024)
}

/// The NodeManager's page for the logs of the container that this process is in.
pub fn log_url() -> Option<String> {
    let [host, port, container, user] =
        [NODE_HOST_VAR, "NM_HTTP_PORT", "CONTAINER_ID", "USER"].map(|name| env::var(name).ok());
    // Without a scheme, a browser keeps that of YARN's proxy, which the nodes share.
    Some(format!("//{}:{}/node/containerlogs/{}/{}", host?, port?, container?, user?))
}

/// Writes why the process ends as the last line of standard error, which YARN adds to its
/// diagnostics, and returns `code`.
pub fn fail(code: u8, cause: &dyn Error) -> ExitCode {
    let _ = writeln!(io::stderr(), "error: {}", describe(cause));
    ExitCode::from(code)
}
