//! What deploying on YARN costs: a tiny job's time from submit to finish, and an idle job's memory.

use std::hash::{BuildHasher, RandomState};
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use yarnflow_testbed::{Container, Options, Testbed, wait_for};

use super::flink::{self, Flink};
use super::race::{Contestant, race};
use super::{Stage, checkpointing};
use crate::child::Run;
use crate::{interrupt, prerequisites};

const ONE_WORKER: [&str; 6] =
    ["run", "-t", "yarn-per-job", "-p", "2", "-Dtaskmanager.numberOfTaskSlots=2"];
/// Runs wait mostly for NodeManager heartbeats. A random pause keeps them from falling into step.
const HEARTBEAT_MS: u64 = 1000;
/// How long a worker has run when memory is read.
const SETTLING_SECONDS: u32 = 30;

#[derive(clap::Args)]
pub(super) struct OnYarn {
    /// How many times the tiny job runs.
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Run it on Flink another number of times; 0 leaves Flink out.
    #[arg(long, value_name = "ROUNDS")]
    flink_rounds: Option<u16>,
}

impl OnYarn {
    pub(super) fn run(self, stage: &Stage) -> Result<()> {
        on_new_cluster(stage, self.rounds, self.flink_rounds, measure)
    }
}

/// Starts a cluster, and lets `measure` run each engine on it for its number of rounds.
pub(super) fn on_new_cluster(
    stage: &Stage,
    rounds: u16,
    flink_rounds: Option<u16>,
    measure: impl FnOnce(&Testbed, &[(Engine, u16)]) -> Result<()>,
) -> Result<()> {
    prerequisites::for_testbed(false)?;
    let mut engines = vec![(Engine::Yarnflow(stage), rounds)];
    let flink_rounds = flink_rounds.unwrap_or(rounds);
    if flink_rounds > 0 {
        engines.push((Engine::Flink(Flink::prepare(stage)?), flink_rounds));
    }
    let mut bed = Options::default().start_temporary()?;
    measure(&bed, &engines).inspect_err(|_| bed.keep_logs())
}

fn measure(bed: &Testbed, engines: &[(Engine, u16)]) -> Result<()> {
    let contestants = engines.iter().map(|(engine, rounds)| {
        Contestant::new(engine.name(), *rounds, None, move || time_tiny_job(bed, engine))
    });
    race(contestants.collect())?;
    println!("\nRSS of an idle job, {SETTLING_SECONDS} s after its worker started:");
    for (engine, _) in engines {
        let [master, worker] = idle_mebibytes(bed, engine).context(engine.name())?;
        println!("  {:<20} master {master:.1} MiB, worker {worker:.1} MiB", engine.name());
    }
    Ok(())
}

pub(super) enum Engine<'a> {
    Yarnflow(&'a Stage),
    Flink(Flink),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Job {
    /// Counts 1,000 numbers by key, with the client attached.
    Tiny,
    /// Trickles and checkpoints until it is killed, with the client detached.
    Forever,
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
        if job == Job::Forever {
            let directory = bed.hdfs().url(&bed.hdfs().unique_path("checkpoints"));
            client.arg("-d").args(checkpointing(directory).map(|setting| format!("-D{setting}")));
        }
        match self {
            Self::Yarnflow(stage) => client
                .arg(stage.binaries.join("bench-tiny"))
                .args((job == Job::Forever).then_some("--forever")),
            Self::Flink(flink) => client
                .arg("-Dclassloader.check-leaked-classloader=false")
                .arg(&flink.jar)
                .arg(if job == Job::Forever { "forever" } else { "tiny" }),
        };
        let earlier = bed.yarn().applications();
        let elapsed = client.capture()?.elapsed;
        let mut ids = bed.yarn().applications().into_iter().map(|application| application.id);
        let id = ids.find(|id| earlier.iter().all(|application| application.id != *id));
        Ok((id.context("the client submitted no application")?, elapsed))
    }
}

pub(super) fn fall_out_of_step() {
    thread::sleep(Duration::from_millis(RandomState::new().hash_one(()) % HEARTBEAT_MS));
}

fn time_tiny_job(bed: &Testbed, engine: &Engine) -> Result<Duration> {
    fall_out_of_step();
    let (id, elapsed) = engine.submit(bed, Job::Tiny)?;
    let report = bed.yarn().wait_until_ended(&id);
    let status = report.final_status;
    ensure!(status == "SUCCEEDED", "{id} ended as {status}: {}", report.diagnostics);
    master_and_worker(bed, &id)?;
    wait_until_gone(bed, &id);
    Ok(elapsed)
}

fn idle_mebibytes(bed: &Testbed, engine: &Engine) -> Result<[f64; 2]> {
    let (id, _) = engine.submit(bed, Job::Forever)?;
    let started = || master_and_worker(bed, &id).is_ok() || interrupt::check().is_err();
    wait_for("a worker", || started().then_some(()));
    for _ in 0..SETTLING_SECONDS {
        interrupt::check()?;
        thread::sleep(Duration::from_secs(1));
    }
    let processes = bed.processes(&id);
    let [master, worker] = master_and_worker(bed, &id)?.map(|container| {
        let inside = processes.iter().filter(|process| process.container == container.id);
        // The largest, since the shell that launched it may be there too.
        let bytes = inside.filter_map(|process| process.rss_bytes()).max();
        bytes.map(|bytes| bytes as f64 / f64::from(1 << 20)).context("a container has exited")
    });
    bed.yarn().kill(&id);
    wait_until_gone(bed, &id);
    Ok([master?, worker?])
}

fn master_and_worker(bed: &Testbed, id: &str) -> Result<[Container; 2]> {
    match bed.containers(id).try_into() {
        Ok(both) => Ok(both),
        Err(all) => bail!("{id} launched {} containers, not a master and a worker", all.len()),
    }
}

/// Keeps one run's exit from slowing the next.
pub(super) fn wait_until_gone(bed: &Testbed, id: &str) {
    wait_for("its containers to exit", || bed.processes(id).is_empty().then_some(()));
}
