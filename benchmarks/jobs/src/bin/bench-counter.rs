//! A count for each of many keys, few of which change between two checkpoints.

use std::fs;
use std::process::ExitCode;

use yarnflow::prelude::*;
use yarnflow_benchmarks::Digest;
use yarnflow_workloads::splitmix64;

#[derive(clap::Parser)]
struct Args {
    #[arg(long)]
    keys: u64,
    /// How many keys change in a second, once each has had its first record.
    #[arg(long)]
    rate: u64,
    #[arg(long)]
    seconds: u64,
}

fn main() -> ExitCode {
    yarnflow::main(|env, Args { keys, rate, seconds }| {
        let changes = env.source(Sequence::new(0..rate * seconds).per_second(rate));
        env.source(Sequence::new(0..keys))
            .union(changes.map(move |n| splitmix64(n) % keys))
            .key_by(|key| key)
            .at_end()
            .count()
            .try_map(|(key, count)| {
                if key == 0 {
                    // It has the worker's peak memory.
                    print!("{}", fs::read_to_string("/proc/self/status")?);
                }
                Ok::<_, std::io::Error>(count)
            })
            .sink(Digest::new(|sum, count| sum.word(1, count)));
        Ok(())
    })
}
