//! Runs other programs. One that fails is an error that names it.

use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::interrupt;

/// What a program printed, and how long it ran.
pub(crate) struct Captured {
    pub(crate) stdout: String,
    pub(crate) stderr: String,
    pub(crate) elapsed: Duration,
}

pub(crate) trait Run {
    /// Runs it with its output shown.
    fn run(&mut self) -> Result<()>;
    /// Runs it with its output kept, and shown only if it fails.
    fn capture(&mut self) -> Result<Captured>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        finish(self).map(drop)
    }

    fn capture(&mut self) -> Result<Captured> {
        let start = Instant::now();
        let output = finish(self.stdout(Stdio::piped()).stderr(Stdio::piped()))?;
        let elapsed = start.elapsed();
        Ok(Captured { stdout: text(&output.stdout), stderr: text(&output.stderr), elapsed })
    }
}

fn finish(command: &mut Command) -> Result<Output> {
    let output = interrupt::supervise(command.stdin(Stdio::null()));
    interrupt::check()?;
    let output = output.with_context(|| format!("cannot run `{}`", describe(command)))?;
    let printed = text(&[&b"\n"[..], &output.stdout, &output.stderr].concat());
    let status = output.status;
    ensure!(status.success(), "`{}` failed ({status}){}", describe(command), printed.trim_end());
    Ok(output)
}

fn describe(command: &Command) -> String {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
