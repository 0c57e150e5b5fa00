//! What `cargo xtask chaos` runs against the cluster that it has started.

use clap::Parser;
use yarnflow_testbed::Testbed;

#[derive(Parser)]
struct Args {
    seed: u64,
    faults: usize,
}

fn main() {
    let Args { seed, faults } = Args::parse();
    yarnflow_tests::chaos(&Testbed::from_env(), seed, faults);
}
