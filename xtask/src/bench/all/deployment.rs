//! What running on YARN costs: a tiny job's time and MB-seconds, and an idle job's processes.

use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use yarnflow_testbed::{Process, Testbed};

use super::figures::{Figure, Goal, Unit};
use super::{Bench, Row};
use crate::bench::race::{Spread, take_turns};
use crate::bench::yarn::{
    Engine, Job, fall_out_of_step, launch, main_process, on_new_cluster, until_checkpoints,
    wait_until_gone,
};
use crate::interrupt;

pub(super) fn measure(bench: &Bench, rows: &[Row]) -> Result<Vec<Figure>> {
    let flink = bench.flink.as_ref().filter(|_| bench.options.yarn_flink_rounds > 0);
    let (ours, flink) = (Engine::Yarnflow(bench.stage), flink.map(Engine::Flink));
    let measure = |bed: &Testbed| {
        let mut figures = Vec::new();
        if rows.contains(&Row::Tiny) {
            figures.extend(tiny(bench, bed, &ours, flink.as_ref())?);
        }
        if rows.contains(&Row::Idle) {
            for engine in [&ours].into_iter().chain(&flink) {
                figures.extend(idle(bed, engine, bench.options.least_time())?);
            }
        }
        Ok(figures)
    };
    match &bench.options.testbed {
        Some(directory) => measure(&Testbed::open(directory)?),
        None => on_new_cluster(measure),
    }
}

/// What one application took.
struct Cost {
    seconds: f64,
    mb_seconds: f64,
}

fn tiny(
    bench: &Bench,
    bed: &Testbed,
    ours: &Engine,
    flink: Option<&Engine>,
) -> Result<Vec<Figure>> {
    const NAMES: [&str; 5] = [
        "Yarnflow",
        "doing nothing in a master and a worker",
        "Yarnflow in one container",
        "doing nothing in a master",
        "Flink 1.20",
    ];
    let floor = upload_floor(bench, bed)?;
    let run = |at: usize| {
        fall_out_of_step();
        let (started, containers) = match at {
            0 => (ours.submit(bed, Job::Tiny), 2),
            1 => (launch(&mut floor(1)), 2),
            2 => (ours.submit(bed, Job::TinyInOneContainer), 1),
            3 => (launch(&mut floor(0)), 1),
            _ => (flink.context("Flink is left out")?.submit(bed, Job::Tiny), 2),
        };
        let (id, elapsed) = started.context(NAMES[at])?;
        let cost = Cost {
            seconds: elapsed.as_secs_f64(),
            mb_seconds: charge_after_end(bed, &id, containers)?,
        };
        println!("  {:<40} {:.2} s, {} MB-s", NAMES[at], cost.seconds, cost.mb_seconds);
        Ok(cost)
    };
    println!("A round that does not count warms Hadoop's JVMs and caches:");
    take_turns([1; 4], run)?;
    println!("These count:");
    let mut rounds = [bench.options.yarn_rounds; 5];
    rounds[4] = flink.map_or(0, |_| bench.options.yarn_flink_rounds);
    let costs = take_turns(rounds, run)?;

    let mut figures = Vec::new();
    let time: fn(&Cost) -> f64 = |cost| cost.seconds;
    let memory: fn(&Cost) -> f64 = |cost| cost.mb_seconds;
    for (unit, of) in [(Unit::Seconds, time), (Unit::MbSeconds, memory)] {
        for (name, costs) in NAMES.into_iter().zip(&costs) {
            figures.extend(Figure::of(Row::Tiny, name, unit, costs.iter().map(of), None));
        }
    }
    // Heartbeats make each run's time a lottery, so these are ratios of medians and not of pairs.
    for (name, of, above, below, goal) in [
        ("time against doing nothing", time, 0, 1, Some(Goal::AtMost(1.25))),
        ("speed against Flink", time, 4, 0, None),
        ("one container: time against doing nothing", time, 2, 3, Some(Goal::AtMost(2.0))),
        ("one container: speed against Flink", time, 4, 2, Some(Goal::AtLeast(30.0))),
        ("one container: Flink's MB-seconds against ours", memory, 4, 2, Some(Goal::AtLeast(20.0))),
    ] {
        let median = |at: usize| Some(Spread::of(costs[at].iter().map(of).collect())?.median);
        let ratio = median(above).zip(median(below)).map(|(above, below)| above / below);
        figures.extend(Figure::of(Row::Tiny, name, Unit::Times, ratio, goal));
    }
    Ok(figures)
}

/// Puts the do-nothing application on HDFS, and returns its command for a number of workers.
fn upload_floor(bench: &Bench, bed: &Testbed) -> Result<impl Fn(u16) -> Command> {
    let (program, hdfs) = (bench.stage.binaries.join("bench-floor"), bed.hdfs());
    let path = hdfs.unique_path("floor");
    hdfs.put(&path, fs::read(&program).with_context(|| program.display().to_string())?);
    let status = hdfs.status(&path).context("the upload has vanished")?;
    Ok(move |workers: u16| {
        let mut client = Command::new(&program);
        client.envs(bed.environment()).args(["client", &workers.to_string(), &hdfs.url(&path)]);
        client.args([status.length, status.modification_time].map(|number| number.to_string()));
        client
    })
}

/// Waits until an application has left the cluster, and returns what YARN has charged it.
fn charge_after_end(bed: &Testbed, id: &str, containers: usize) -> Result<f64> {
    let report = bed.yarn().wait_until_ended(id);
    let status = report.final_status;
    ensure!(status == "SUCCEEDED", "{id} ended as {status}: {}", report.diagnostics);
    let launched = bed.containers(id).len();
    ensure!(launched == containers, "{id} launched {launched} containers, not {containers}");
    wait_until_gone(bed, id);
    Ok(bed.yarn().application(id).memory_seconds as f64)
}

fn idle(bed: &Testbed, engine: &Engine, unit: Duration) -> Result<Vec<Figure>> {
    let (id, _) = engine.submit(bed, Job::Trickle(1))?;
    let watched = watch(bed, &id, unit);
    bed.yarn().kill(&id);
    wait_until_gone(bed, &id);
    let [(master_cpu, master), (worker_cpu, worker)] = watched.context(engine.name())?;
    let goal = |most| matches!(engine, Engine::Yarnflow(_)).then_some(Goal::AtMost(most));
    let figures = [
        ("both processes", Unit::PercentOfCore, master_cpu + worker_cpu, goal(1.0)),
        ("the master", Unit::Mebibytes, master, goal(30.0)),
        ("the worker", Unit::Mebibytes, worker, goal(30.0)),
    ];
    let figures = figures.into_iter().filter_map(|(name, unit, value, goal)| {
        Figure::of(Row::Idle, format!("{}: {name}", engine.name()), unit, [value], goal)
    });
    Ok(figures.collect())
}

/// The percentage of a core and the resident MiB of the master and the worker, once they have settled.
fn watch(bed: &Testbed, id: &str, unit: Duration) -> Result<[(f64, f64); 2]> {
    until_checkpoints(bed, id, 3)?;
    pause(unit)?;
    let processes = [main_process(bed, id, 0)?, main_process(bed, id, 1)?];
    let busy = |process: &Process| process.cpu_time().context("a container has exited");
    let (start, before) = (Instant::now(), [busy(&processes[0])?, busy(&processes[1])?]);
    pause((4 * unit).max(Duration::from_secs(1)))?;
    let usage = |at: usize| -> Result<_> {
        let share = (busy(&processes[at])? - before[at]).div_duration_f64(start.elapsed());
        let bytes = processes[at].rss_bytes().context("a container has exited")?;
        Ok((100.0 * share, bytes as f64 / f64::from(1 << 20)))
    };
    Ok([usage(0)?, usage(1)?])
}

fn pause(time: Duration) -> Result<()> {
    for _ in 0..time.as_secs() {
        interrupt::check()?;
        thread::sleep(Duration::from_secs(1));
    }
    Ok(())
}
