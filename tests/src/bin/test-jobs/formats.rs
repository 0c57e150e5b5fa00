//! Jobs that read and write each format.

use std::fs::File;
use std::path::PathBuf;

use rustix::process::{Signal, getpid, kill_process};
use serde::{Deserialize, Serialize};
use yarnflow::files::{FileSink, FileSource};
#[cfg(feature = "parquet")]
use yarnflow::format::Parquet;
use yarnflow::format::{Csv, Json, ReadFormat, WriteFormat};
use yarnflow::prelude::*;
use yarnflow::{Jobs, Result};

/// 2026-01-31 07:00 UTC.
const START_MS: i64 = 1_769_842_800_000;
/// So that an hour has 600 visits.
const STEP_MS: i64 = 6000;
const SHOPS: [&str; 2] = ["plain", "a/b=c: é%"];

pub(crate) fn add(jobs: Jobs) -> Jobs {
    let jobs = jobs
        .job("write-csv", |env, args| write(env, args, Csv::new()))
        .job("read-csv", |env, args| read(env, args, Csv::new()))
        .job("read-json", |env, args| read(env, args, Json::new()));
    #[cfg(feature = "parquet")]
    let jobs = jobs
        .job("write-parquet", |env, args| write(env, args, Parquet::new()))
        .job("read-parquet", |env, args| read(env, args, Parquet::new()));
    jobs
}

#[derive(Clone, Serialize, Deserialize)]
struct Visit {
    n: u64,
    time: Timestamp,
    note: Option<String>,
}

#[derive(clap::Parser)]
struct Write {
    output: String,
    count: u64,
    #[arg(long)]
    merge: bool,
    #[arg(long)]
    overwrite: bool,
    /// Kills the worker half way through, unless this file exists, which it then creates.
    #[arg(long)]
    die_once: Option<PathBuf>,
}

/// Writes visits by hour and shop, 600 a second.
fn write(env: &Environment, args: Write, format: impl WriteFormat<Visit>) -> Result<()> {
    let Write { output, count, merge, overwrite, die_once } = args;
    let sink = FileSink::new(output, format)
        .partition_by_time("dt=%Y-%m-%d/hour=%H")
        .partition_by("shop", |visit: &Visit| SHOPS[visit.n as usize / 3 % 2]);
    let sink = if overwrite { sink.overwrite() } else { sink };
    env.source(Sequence::new(0..count).per_second(600))
        .try_map(move |n| -> Result<_> {
            if n == count / 2 && die_once.as_ref().is_some_and(|f| File::create_new(f).is_ok()) {
                kill_process(getpid(), Signal::KILL)?;
            }
            let note = n.is_multiple_of(5).then(|| format!("note {n}"));
            Ok(Visit { n, time: (START_MS + n as i64 * STEP_MS).into(), note })
        })
        .event_time(|visit| visit.time, Watermarks::ascending())
        .sink(if merge { sink.merge_files() } else { sink })
        .uid("visits");
    Ok(())
}

#[derive(clap::Parser)]
struct Read {
    input: String,
    output: String,
    /// Where undecodable input goes, instead of failing the job.
    #[arg(long)]
    rejects: Option<String>,
}

/// Writes the visits in some files as JSON Lines.
fn read(env: &Environment, args: Read, format: impl ReadFormat<Record = Visit>) -> Result<()> {
    let visits = match args.rejects {
        None => env.source(FileSource::new(args.input, format)),
        Some(directory) => {
            let (visits, rejects) =
                env.source(FileSource::new(args.input, format.or_undecodable())).split();
            rejects.write_lines(directory);
            visits
        }
    };
    visits.sink(FileSink::new(args.output, Json::new()));
    Ok(())
}
