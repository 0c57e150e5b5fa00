//! What a crash costs: the time from SIGKILL to the next completed checkpoint.
//!
//! Both engines checkpoint every second, have their default settings otherwise, and log each
//! completed checkpoint in the same words.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use yarnflow_testbed::{Container, Signal, Testbed};

use super::Stage;
use super::race::{Contestant, Spread, race};
use super::yarn::{Engine, Job, fall_out_of_step, on_new_cluster, wait_until_gone};
use crate::interrupt;

const POLL: Duration = Duration::from_millis(20);
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(clap::Args)]
pub(super) struct Failover {
    /// How many times each kind of process is killed, each time in a new job.
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Kill Flink's worker another number of times; 0 leaves Flink out.
    #[arg(long, value_name = "ROUNDS")]
    flink_rounds: Option<u16>,
}

#[derive(Clone, Copy)]
enum Victim {
    Master = 0,
    Worker = 1,
}

/// The times from SIGKILL.
struct Recovery {
    /// Until YARN starts the container that replaces the victim.
    launched: Duration,
    checkpointed: Duration,
}

impl Failover {
    pub(super) fn run(self, stage: &Stage) -> Result<()> {
        on_new_cluster(stage, self.rounds, self.flink_rounds, measure)
    }
}

fn measure(bed: &Testbed, engines: &[(Engine, u16)]) -> Result<()> {
    println!("A worker, from SIGKILL to the next checkpoint:");
    let contestants = engines.iter().map(|(engine, rounds)| {
        let run = move || Ok(recover(bed, engine, Victim::Worker)?.checkpointed);
        Contestant::new(engine.name(), *rounds, None, run)
    });
    race(contestants.collect())?;

    println!("\nThe master, from SIGKILL to the next checkpoint:");
    let (engine, rounds) = &engines[0];
    let mut after_launch = Vec::new();
    race(vec![Contestant::new(engine.name(), *rounds, None, || {
        let Recovery { launched, checkpointed } = recover(bed, engine, Victim::Master)?;
        after_launch.push((checkpointed - launched).as_secs_f64());
        Ok(checkpointed)
    })])?;
    let spread = Spread::of(after_launch).context("no round has run")?;
    println!("\nOf that, after YARN has started the new attempt's container: {spread} s");
    Ok(())
}

fn recover(bed: &Testbed, engine: &Engine, victim: Victim) -> Result<Recovery> {
    let (id, _) = engine.submit(bed, Job::Forever)?;
    let checkpoints = || bed.containers(&id).iter().map(completed).sum::<usize>();
    until(|| checkpoints() >= 3)?;
    fall_out_of_step();

    let containers = bed.containers(&id);
    ensure!(containers.len() == 2, "{id} has more than a master and a worker");
    let processes = bed.processes(&id).into_iter();
    let inside = processes.filter(|process| process.container == containers[victim as usize].id);
    // The largest, since the shell that launched it may be there too.
    let process = inside.max_by_key(|process| process.rss_bytes()).context("it has exited")?;
    let killed = Instant::now();
    process.signal(Signal::KILL);

    until(|| bed.containers(&id).len() > 2)?;
    // A checkpoint that was being stored at the kill is over by now, and does not count.
    let (launched, before) = (killed.elapsed(), checkpoints());
    until(|| checkpoints() > before)?;
    let checkpointed = killed.elapsed();
    bed.yarn().kill(&id);
    wait_until_gone(bed, &id);
    Ok(Recovery { launched, checkpointed })
}

fn completed(container: &Container) -> usize {
    container.logs().values().map(|log| log.matches("Completed checkpoint ").count()).sum()
}

fn until(condition: impl Fn() -> bool) -> Result<()> {
    let start = Instant::now();
    while !condition() {
        interrupt::check()?;
        ensure!(start.elapsed() < PATIENCE, "the job has completed no checkpoint");
        thread::sleep(POLL);
    }
    Ok(())
}
