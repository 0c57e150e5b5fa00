//! Formats, partitions and merged files, through whole jobs.

#[cfg(feature = "parquet")]
mod parquet;
mod partitions;
mod reading;

use std::path::Path;

use walkdir::WalkDir;
use yarnflow_tests::Launch;

/// Cargo builds this one with the features of the tests.
fn job(name: &str) -> Launch {
    Launch::named_job(Path::new(env!("CARGO_BIN_EXE_test-jobs")), name).option("-p2")
}

fn checkpointed(job: Launch, directory: impl std::fmt::Display) -> Launch {
    job.set("execution.checkpointing.interval", "200ms")
        .set("execution.checkpointing.dir", directory)
        .set("restart-strategy.exponential-delay.initial-backoff", "10ms")
}

fn time_of(n: u64) -> u64 {
    1_769_842_800_000 + n * 6000
}

/// The lines that a reading job writes for the first `count` visits, sorted.
fn visits(count: u64) -> Vec<String> {
    let line = |n: u64| {
        let note = if n.is_multiple_of(5) { format!("\"note {n}\"") } else { "null".into() };
        format!(r#"{{"n":{n},"time":{},"note":{note}}}"#, time_of(n))
    };
    let mut lines: Vec<_> = (0..count).map(line).collect();
    lines.sort();
    lines
}

/// The files under `root`, hidden ones too, with `part` for the name of each visible one.
fn tree(root: &Path) -> Vec<String> {
    let files =
        WalkDir::new(root).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    let name = |entry: walkdir::DirEntry| {
        let path = entry.path().strip_prefix(root).unwrap().to_str().unwrap();
        path.split_once("/part-").map_or(path.into(), |(directory, _)| format!("{directory}/part"))
    };
    let mut names: Vec<_> = files.map(name).collect();
    names.sort();
    names
}

/// The [`tree`] of so many complete hours, with one file in each partition.
fn merged_tree(hours: u32) -> Vec<String> {
    let escaped = "shop=a%2Fb%3Dc%3A é%25";
    let hour = |hour| {
        let names = [
            "_SUCCESS",
            &format!("{escaped}/_SUCCESS"),
            &format!("{escaped}/part"),
            "shop=plain/_SUCCESS",
            "shop=plain/part",
        ];
        names.map(|name| format!("dt=2026-01-31/hour={hour:02}/{name}"))
    };
    (7..7 + hours).flat_map(hour).collect()
}
