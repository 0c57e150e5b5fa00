//! Jobs that try the patience of Hadoop's daemons.

use std::thread;
use std::time::Duration;

use yarnflow::prelude::*;
use yarnflow::{Jobs, Result};

#[derive(clap::Parser)]
struct Output {
    directory: String,
}

pub(crate) fn add(jobs: Jobs) -> Jobs {
    jobs.job("quiet", quiet)
}

/// Writes 2 MB, then nothing for longer than a DataNode waits on a silent writer, then 2 MB more.
fn quiet(env: &Environment, output: Output) -> Result<()> {
    env.source(Sequence::new(0..40_000))
        .map(|n| {
            if n == 20_000 {
                thread::sleep(Duration::from_secs(90));
            }
            format!("{n:0100}")
        })
        .write_lines(output.directory);
    Ok(())
}
