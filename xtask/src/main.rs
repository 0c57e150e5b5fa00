//! Developer commands, run as `cargo xtask <command>`.

#[cfg(test)]
mod architecture;
mod bench;
mod chaos;
mod child;
mod cluster;
mod dist;
mod interrupt;
mod plant;
mod prerequisites;
#[cfg(test)]
mod protobuf;
mod surface;
mod test;
mod workspace;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

/// Developer commands for Yarnflow.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run every lint and test, on a Hadoop cluster that is started for the purpose.
    Test(test::Test),
    /// Start or stop a Hadoop cluster to play with.
    #[command(subcommand)]
    Cluster(cluster::Cluster),
    /// Run jobs under random faults on a cluster of their own, and check their output.
    Chaos(chaos::Chaos),
    /// Measure Yarnflow beside Timely and Flink.
    Bench(bench::Bench),
    /// Build the release archive, whose executables need no glibc newer than 2.17.
    Dist(dist::Dist),
    /// Plant bugs in the coordinators, one at a time, and see the simulation catch each.
    Plant,
    /// Pin the names that `yarnflow` and `yarnflow-client` make public, so that none is ever lost.
    Surface,
}

fn main() -> ExitCode {
    match run(Task::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(task: Task) -> Result<()> {
    interrupt::install()?;
    match task {
        Task::Test(test) => test.run(),
        Task::Cluster(cluster) => cluster.run(),
        Task::Chaos(chaos) => chaos.run(),
        Task::Bench(bench) => bench.run(),
        Task::Dist(dist) => dist.run(),
        Task::Plant => plant::run(),
        Task::Surface => surface::pin(),
    }
}
