//! Runs seeds, replays one, or measures the master of a large job.

use std::io;
use std::process::ExitCode;

use clap::Parser;
use yarnflow_simulation::{FailedSeed, Subject, run, scale, trace};

/// Runs Yarnflow's coordinators, or its client, under simulated faults.
#[derive(Parser)]
enum Command {
    /// Run many seeds, on all cores, and stop at the first that breaks an invariant.
    Run {
        /// How many.
        seeds: u64,
        /// The first of them.
        #[arg(long, default_value_t = 0)]
        from: u64,
        /// What to simulate.
        #[arg(long, default_value = "coordinators")]
        of: Subject,
    },
    /// Print all that happens under one seed.
    Replay {
        seed: u64,
        /// What to simulate.
        #[arg(long, default_value = "coordinators")]
        of: Subject,
    },
    /// Schedule a large job, kill a worker and then the master, and print what that cost.
    Scale {
        /// How many workers of ten slots each, once for each run.
        #[arg(default_values_t = [100, 1000], value_parser = clap::value_parser!(u32).range(1..=3276))]
        workers: Vec<u32>,
    },
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Run { seeds, from, of } => {
            run(of, from..from.saturating_add(seeds)).map(|tally| {
                tally.iter().for_each(|(what, seeds)| println!("{seeds:>8}  {what}"));
                println!("{seeds} seeds kept every invariant");
            })
        }
        Command::Replay { seed, of } => trace(of, seed, &mut io::stdout().lock()),
        Command::Scale { workers } => workers.into_iter().try_for_each(|workers| {
            let cost = scale(workers).map_err(|violation| FailedSeed { seed: 0, violation })?;
            println!("{workers} workers: {cost}");
            Ok(())
        }),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
