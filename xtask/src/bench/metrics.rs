//! What the metrics cost: their share of W1's instructions, as callgrind counts them.
//!
//! One run gives an upper bound. On a task's thread, the metrics are charged with every call into the
//! modules that measure. Sampling runs through tonic and tokio, where it cannot be told apart, so
//! they are also charged with all that any other thread of any process does, start-up included.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::text::Text;
use super::{Stage, answer, check};
use crate::child::Run;

const JOB: &str = "bench-jobs";
const METERING: [&str; 2] =
    ["yarnflow_taskexecutor::meter::", "yarnflow_dataflow::context::metrics::"];
/// Every task's thread calls this, and no other does.
const OF_A_TASK: [&str; 2] = ["Meter::turn_to", "Meter::update"];
const LIMIT_PERCENT: f64 = 2.0;

/// Callgrind makes the job a hundred times slower. Heartbeats are slowed by less, so the workers are
/// sampled more often for each record than they would be.
const SETTINGS: [&str; 4] = [
    "heartbeat.interval=30s",
    "heartbeat.timeout=10min",
    "pekko.ask.timeout=10min",
    "client.timeout=10min",
];

#[derive(clap::Args)]
pub(super) struct Size {
    /// The size of the text.
    #[arg(long, default_value_t = 200_000_000)]
    bytes: u64,
}

pub(super) fn run(size: &Size, stage: &Stage) -> Result<()> {
    let valgrind = Command::new("valgrind").arg("--version").capture();
    valgrind.context("this needs valgrind, which Debian packages under that name")?;
    let (job, text) = (with_symbols(stage)?, Text::new(stage, size.bytes)?);
    let (input, expected) = (&text.directory, text.expected);
    println!("W1 under callgrind, with {}: {expected}", input.display());

    let profiles = stage.scratch()?;
    let mut callgrind = Command::new("valgrind");
    callgrind.args(["--tool=callgrind", "--trace-children=yes", "--separate-threads=yes"]);
    callgrind.args(["--compress-strings=no", "--dump-line=no"]);
    callgrind.arg(format!("--callgrind-out-file={}/%p", profiles.path().display()));
    callgrind.arg(job).args(stage.job("w1", SETTINGS).get_args());
    let run = callgrind.arg("--input").arg(input).capture()?;
    check(answer(&run.stdout), expected)?;
    ensure!(
        !run.stderr.contains("killing a worker"),
        "the worker was killed before callgrind had written its profile; try on a quieter machine"
    );

    let Cost { work, metering, elsewhere } = Cost::of_all(profiles.path())?;
    ensure!(work > 0, "no task shows in the profiles; has the meter been renamed?");
    let percent = |count: u64| 100.0 * count as f64 / work as f64;
    println!("\n{work:>14} instructions of the tasks' own work");
    println!("{metering:>14} of measuring it ({:.3}%)", percent(metering));
    println!(
        "{elsewhere:>14} on all other threads, sampling included ({:.3}%)",
        percent(elsewhere)
    );
    let bound = percent(metering + elsewhere);
    println!("The metrics add at most {bound:.2}%");
    ensure!(bound < LIMIT_PERCENT, "that does not show them to add under {LIMIT_PERCENT}%");
    Ok(())
}

/// A release build is stripped. Undoing that for one package compiles only that package again.
fn with_symbols(stage: &Stage) -> Result<PathBuf> {
    let job = stage.binaries.join(JOB);
    if stage.binaries == stage.workspace.target.join("release") && !has_symbols(&job)? {
        let unstripped = "--config=profile.release.package.yarnflow-benchmarks.strip=false";
        let build = ["build", "--release", "--workspace", "--locked", "--bin", JOB, unstripped];
        stage.workspace.cargo(&build).run()?;
    }
    ensure!(has_symbols(&job)?, "{} is stripped, so its functions have no names", job.display());
    Ok(job)
}

fn has_symbols(executable: &Path) -> Result<bool> {
    let sections = Command::new("readelf").arg("--sections").arg(executable).capture()?;
    Ok(sections.stdout.contains(".symtab"))
}

/// Counts of instructions.
#[derive(Debug, Default, PartialEq)]
struct Cost {
    work: u64,
    metering: u64,
    elsewhere: u64,
}

impl Cost {
    fn of_all(directory: &Path) -> Result<Self> {
        let mut cost = Self::default();
        for entry in fs::read_dir(directory)? {
            let path = entry?.path();
            // Beside its threads' profiles, each process leaves an empty file.
            let profile = fs::read_to_string(&path)?;
            if !profile.is_empty() {
                cost.add(&profile).with_context(|| format!("{} is not whole", path.display()))?;
            }
        }
        Ok(cost)
    }

    /// Adds one thread. A call is a `cfn=` line, a `calls=` line, and then a position and the
    /// instructions of the callee and of all that it called.
    fn add(&mut self, profile: &str) -> Option<()> {
        let (mut caller, mut callee) = (String::new(), String::new());
        let (mut metering, mut is_task, mut total) = (0, false, None);
        let mut lines = profile.lines();
        while let Some(line) = lines.next() {
            match line.split_once(['=', ':']) {
                Some(("fn", name)) => caller = path_of(name),
                Some(("cfn", name)) => callee = path_of(name),
                Some(("calls", _)) if measures(&callee) && !measures(&caller) => {
                    metering += lines.next()?.split(' ').nth(1)?.parse::<u64>().ok()?;
                    is_task |= OF_A_TASK.iter().any(|name| callee.contains(name));
                }
                Some(("totals", count)) => total = count.trim().parse::<u64>().ok(),
                _ => {}
            }
        }
        if is_task {
            self.work += total?.checked_sub(metering)?;
            self.metering += metering;
        } else {
            self.elsewhere += total?;
        }
        Some(())
    }
}

/// One of Rust's two manglings puts a method's type in angle brackets.
fn path_of(function: &str) -> String {
    function.replace(['<', '>'], "")
}

fn measures(function: &str) -> bool {
    METERING.iter().any(|module| function.starts_with(module))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TASK: &str = "\
fn=yarnflow_taskexecutor::task::Task::main
0 800
cfn=<yarnflow_taskexecutor::meter::Meter>::turn_to
calls=3 0
0 150
cfn=<alloc::sync::Arc<yarnflow_taskexecutor::meter::Meter>>::drop_slow
calls=1 0
0 50
fn=<yarnflow_taskexecutor::meter::Meter>::turn_to
0 30
cfn=yarnflow_taskexecutor::meter::Meter::update
calls=3 0
0 120
totals: 1000
";

    #[test]
    fn a_call_into_the_meter_counts_once_and_another_thread_counts_whole() {
        let mut cost = Cost::default();
        cost.add(TASK).unwrap();
        cost.add("fn=main\n0 7\ntotals: 7\n").unwrap();
        assert_eq!(cost, Cost { work: 850, metering: 150, elsewhere: 7 });
    }

    #[test]
    fn a_profile_that_was_cut_short_is_refused() {
        for end in 0..TASK.find("totals").unwrap() {
            assert_eq!(Cost::default().add(&TASK[..end]), None);
        }
    }
}
