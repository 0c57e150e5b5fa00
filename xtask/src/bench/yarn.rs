//! Submits the same small job to YARN with Yarnflow and with Flink.

use std::hash::{BuildHasher, RandomState};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use yarnflow_testbed::{Options, Process, Testbed, wait_for};

use super::flink::{self, Flink};
use super::{Stage, checkpointing};
use crate::child::Run;
use crate::{interrupt, prerequisites};

const ONE_WORKER: [&str; 6] =
    ["run", "-t", "yarn-per-job", "-p", "2", "-Dtaskmanager.numberOfTaskSlots=2"];
/// Runs wait mostly for NodeManager heartbeats. A random pause keeps them from falling into step.
const HEARTBEAT_MS: u64 = 1000;
const POLL: Duration = Duration::from_millis(20);
const WAIT_TIMEOUT: Duration = Duration::from_secs(300);

pub(super) fn on_new_cluster<T>(measure: impl FnOnce(&Testbed) -> Result<T>) -> Result<T> {
    on_cluster(&Options::default(), measure)
}

pub(super) fn on_cluster<T>(
    options: &Options,
    measure: impl FnOnce(&Testbed) -> Result<T>,
) -> Result<T> {
    prerequisites::for_testbed(false)?;
    let mut bed = options.start_temporary()?;
    measure(&bed).inspect_err(|_| bed.keep_logs())
}

pub(super) enum Engine<'a> {
    Yarnflow(&'a Stage),
    Flink(&'a Flink),
}

#[derive(Clone, Copy)]
pub(super) enum Job {
    /// Counts 1,000 numbers by key, with the client attached.
    Tiny,
    /// The same, on Yarnflow alone.
    TinyInOneContainer,
    /// Counts so many numbers a second and checkpoints until it is killed, with the client detached.
    Trickle(u32),
}

impl Engine<'_> {
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Yarnflow(_) => "Yarnflow",
            Self::Flink(_) => flink::NAME,
        }
    }

    /// Returns the application's id, and how long the client ran.
    pub(super) fn submit(&self, bed: &Testbed, job: Job) -> Result<(String, Duration)> {
        let mut client = match self {
            Self::Yarnflow(stage) => Command::new(stage.binaries.join("yarnflow")),
            Self::Flink(flink) => flink.client(),
        };
        client.envs(bed.environment()).args(ONE_WORKER);
        let mut rate = None;
        match job {
            Job::Tiny => {}
            Job::TinyInOneContainer => _ = client.arg("-Dyarnflow.single-container=true"),
            Job::Trickle(per_second) => {
                let directory = bed.hdfs().url(&bed.hdfs().unique_path("checkpoints"));
                client.arg("-d").args(checkpointing(directory).map(|it| format!("-D{it}")));
                rate = Some(per_second.to_string());
            }
        }
        match self {
            Self::Yarnflow(stage) => client.arg(stage.binaries.join("bench-tiny")),
            Self::Flink(flink) => {
                client.arg("-Dclassloader.check-leaked-classloader=false").arg(&flink.jar)
            }
        };
        client.args(rate);
        bed.as_client(|| launch(&mut client))
    }
}

/// Runs a client. Returns the id of the application that it names first, and how long it ran.
pub(super) fn launch(client: &mut Command) -> Result<(String, Duration)> {
    let run = client.capture()?;
    let printed = run.stdout + &run.stderr;
    let mut words = printed.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let id = words.find(|word| word.starts_with("application_"));
    Ok((id.context("the client named no application")?.to_owned(), run.elapsed))
}

pub(super) fn fall_out_of_step() {
    thread::sleep(Duration::from_millis(RandomState::new().hash_one(()) % HEARTBEAT_MS));
}

/// The process of an application's container, of which the master's is the 0th.
pub(super) fn main_process(bed: &Testbed, id: &str, container: usize) -> Result<Process> {
    let containers = bed.containers(id);
    ensure!(containers.len() == 2, "{id} has other containers than a master and a worker");
    let processes = bed.processes(id).into_iter();
    let inside = processes.filter(|process| process.container == containers[container].id);
    // The largest, since the shell that launched it may be there too.
    inside.max_by_key(Process::rss_bytes).context("a container has exited")
}

/// How many checkpoints an application has completed. Both engines log them in the same words.
pub(super) fn checkpoints(bed: &Testbed, id: &str) -> usize {
    let logs = bed.containers(id).into_iter().flat_map(|container| container.logs().into_values());
    logs.map(|log| log.matches("Completed checkpoint ").count()).sum()
}

pub(super) fn until_checkpoints(bed: &Testbed, id: &str, count: usize) -> Result<()> {
    until("a checkpoint", || checkpoints(bed, id) >= count)
}

pub(super) fn until(what: &str, condition: impl Fn() -> bool) -> Result<()> {
    ensure!(within(WAIT_TIMEOUT, condition)?, "gave up waiting for {what}");
    Ok(())
}

/// Whether `condition` comes true within `limit`.
pub(super) fn within(limit: Duration, condition: impl Fn() -> bool) -> Result<bool> {
    let start = Instant::now();
    while !condition() {
        interrupt::check()?;
        if start.elapsed() >= limit {
            return Ok(false);
        }
        thread::sleep(POLL);
    }
    Ok(true)
}

/// Keeps one run's exit from slowing the next.
pub(super) fn wait_until_gone(bed: &Testbed, id: &str) {
    wait_for("its containers to exit", || bed.processes(id).is_empty().then_some(()));
}
