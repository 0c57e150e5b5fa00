//! What the `main` functions of masters and workers share. No other code may call it.

use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;
use std::{fmt, thread};

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::prelude::*;
use yarnflow_core::config::{LogLevel, keys};
use yarnflow_core::{Config, describe};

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
    let filter = Targets::new().with_default(level).with_targets(libraries);
    let _ = tracing_subscriber::registry().with(filter).with(lines).try_init();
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

/// Writes why the process ends as the last line of standard error, which YARN adds to its
/// diagnostics, and returns `code`.
pub fn fail(code: u8, cause: &dyn Error) -> ExitCode {
    let _ = writeln!(io::stderr(), "error: {}", describe(cause));
    ExitCode::from(code)
}
