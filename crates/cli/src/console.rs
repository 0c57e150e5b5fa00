//! What the command prints. Lines for scripts go to stdout, and all else to stderr.
//!
//! A stream that cannot be written to is ignored: a reader that left is no reason to leave a job
//! half deployed.

use std::cell::Cell;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use serde_json::Value;
use yarnflow_client::ApplicationId;

#[derive(Default)]
pub(crate) struct Console {
    /// Whether stdout has JSON in place of text.
    json: bool,
    /// The only application whose id may be printed.
    application: Option<ApplicationId>,
    /// Whether this command follows another submission's job.
    has_joined: bool,
    spinner: Option<ProgressBar>,
    /// The last quarter of the upload that got a plain line.
    quarter: Option<u64>,
    is_broken: Cell<bool>,
}

impl Console {
    pub(crate) fn new(json: bool) -> Self {
        Self { json, ..Self::default() }
    }

    pub(crate) fn own(&mut self, application: ApplicationId) {
        self.application = Some(application);
    }

    /// From now on, keeps other applications' ids out of stdout too.
    pub(crate) fn join(&mut self) {
        self.has_joined = true;
    }

    pub(crate) fn has_joined(&self) -> bool {
        self.has_joined
    }

    /// Prints a line, unless JSON was asked for.
    pub(crate) fn line(&self, text: impl Display) {
        if !self.json {
            self.print(format!("{text}\n"));
        }
    }

    /// Prints an object, if JSON was asked for.
    pub(crate) fn json(&self, object: Value) {
        if self.json {
            self.print(format!("{object}\n"));
        }
    }

    /// Text from elsewhere, made fit for stdout.
    pub(crate) fn disguised(&self, text: impl Display) -> String {
        disguise_others(&text.to_string(), self.application)
    }

    pub(crate) fn note(&self, text: impl Display) {
        let text = self.disguised(format_args!("{text}\n"));
        self.write(io::stderr(), text.as_bytes());
    }

    pub(crate) fn relay(&self, stdout: &[u8], stderr: &[u8]) {
        if self.json {
            self.write(io::stderr(), stdout);
        } else {
            self.write(io::stdout(), stdout);
        }
        self.write(io::stderr(), stderr);
    }

    /// Shows what the command is waiting for.
    pub(crate) fn progress(&mut self, text: impl Display) {
        if !io::stderr().is_terminal() {
            return self.note(text);
        }
        let spinner = self.spinner.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{spinner} [{elapsed}] {msg}");
            let spinner = ProgressBar::new_spinner().with_style(style.expect("a valid template"));
            spinner.enable_steady_tick(Duration::from_millis(100));
            spinner
        });
        spinner.set_message(disguise_others(&text.to_string(), self.application));
    }

    pub(crate) fn upload(&mut self, sent: u64, total: u64) {
        let quarter = Some((4 * sent).checked_div(total).unwrap_or(4));
        if std::mem::replace(&mut self.quarter, quarter) != quarter || io::stderr().is_terminal() {
            self.progress(format_args!("Uploaded {} of {}", HumanBytes(sent), HumanBytes(total)));
        }
    }

    /// Whether a write has failed, as after `| head`.
    pub(crate) fn has_no_reader(&self) -> bool {
        self.is_broken.get()
    }

    pub(crate) fn clear_progress(&mut self) {
        if let Some(spinner) = self.spinner.take() {
            spinner.finish_and_clear();
        }
    }

    fn print(&self, text: String) {
        let text = if self.has_joined { self.disguised(text) } else { text };
        self.write(io::stdout(), text.as_bytes());
    }

    fn write(&self, mut stream: impl Write, bytes: &[u8]) {
        let mut write = || {
            let written = stream.write_all(bytes).and_then(|()| stream.flush());
            self.is_broken.set(self.is_broken.get() || written.is_err());
        };
        match &self.spinner {
            Some(spinner) => spinner.suspend(write),
            None => write(),
        }
    }
}

/// Respells other applications' ids with a hyphen, because schedulers kill every
/// `application_\d+_\d+` that they find in a task's log, and YARN's diagnostics may hold any.
fn disguise_others(text: &str, own: Option<ApplicationId>) -> String {
    const PREFIX: &str = "application_";
    let mut parts = text.split(PREFIX);
    let mut disguised = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (cluster, rest) = part.split_once('_').unwrap_or_default();
        let number = rest.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
        let id = format!("{PREFIX}{cluster}_{number}").parse().ok();
        disguised += if id.is_none() || id == own { PREFIX } else { "application-" };
        disguised += part;
    }
    disguised
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_own_application_id_survives() {
        let text = "application_1_0001 waits for /application_1_00012/x, application_name";
        assert_eq!(
            disguise_others(text, "application_1_0001".parse().ok()),
            "application_1_0001 waits for /application-1_00012/x, application_name"
        );
    }
}
