//! A process that deploys for months holds nothing of the jobs that it is done with, and logs nothing
//! of them. These tests count the whole process's files, so they have a process of their own.

#![allow(clippy::unwrap_used, reason = "tests")]

use std::fs;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};
use tracing::Instrument;
use yarnflow_client::{Client, Job, Result, Target};
use yarnflow_testbed::{Options, Testbed, binary, unique_name, wait_for};

static ALONE: Mutex<()> = Mutex::new(());

fn open_files() -> usize {
    fs::read_dir("/proc/self/fd").unwrap().count()
}

fn resident_kb() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.trim_end_matches("kB").trim().parse().unwrap()
}

/// Deploys `count` jobs, some with a key. One in `every` runs to its end, and the rest are cancelled.
async fn deploy_many(bed: &Testbed, client: &Client, count: usize, every: usize) -> Result<()> {
    let (name, root) = (unique_name("many"), bed.hdfs().url(&bed.hdfs().unique_path("many")));
    let deploy = async |n: usize| {
        let job = Job::new(binary("ledger")).args([
            "--count=5",
            "--rate=1000",
            "--output",
            &format!("{root}/{n}"),
        ]);
        let job = job.target(Target::YarnPerJob).set("yarn.staging-directory", &root);
        let job = if n.is_multiple_of(3) { job.key(format!("{name}-{n}")) } else { job };
        if n.is_multiple_of(every) {
            assert!(client.deploy(job).await?.wait().await?.is_success());
        } else {
            assert!(client.submit(job).await?.cancel().await?.status().is_terminal());
        }
        Ok(())
    };
    stream::iter(0..count).map(deploy).buffer_unordered(3).try_collect::<()>().await?;
    client.settled().await
}

/// Returns the memory in kB after a first round and after a second, of these sizes.
fn returns_to_its_start(
    bed: &Testbed,
    runtime: &Runtime,
    counts: [usize; 2],
    every: usize,
) -> [u64; 2] {
    // The first child process makes the runtime open what it keeps.
    runtime.block_on(async { tokio::process::Command::new("true").status().await }).unwrap();
    bed.hdfs().exists("/");
    let held = || (open_files(), runtime.metrics().num_alive_tasks());
    let start = held();
    let client =
        Client::builder().hadoop_conf_dir(bed.conf_dir()).user(bed.user()).build().unwrap();
    counts.map(|count| {
        let span = tracing::info_span!("caller");
        runtime.block_on(deploy_many(bed, &client, count, every).instrument(span)).unwrap();
        wait_for(&format!("no more files and tasks than {start:?}"), || {
            runtime.block_on(tokio::task::yield_now());
            let now = held();
            (now.0 <= start.0 && now.1 == start.1).then_some(())
        });
        resident_kb()
    })
}

#[test]
#[ignore = "needs the testbed"]
fn deployments_leave_no_file_task_or_warning_and_log_in_the_callers_span() {
    let (_alone, bed) = (ALONE.lock(), Testbed::from_env());
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber =
        tracing_subscriber::fmt().with_writer(Arc::new(log.reopen().unwrap())).finish();
    tracing::subscriber::set_global_default(subscriber).unwrap();
    // The HDFS library logs through the `log` crate.
    tracing_log::LogTracer::init().unwrap();

    returns_to_its_start(
        &bed,
        &Builder::new_current_thread().enable_all().build().unwrap(),
        [3, 9],
        2,
    );

    let log = fs::read_to_string(log).unwrap();
    assert!(log.lines().count() >= 12, "{log}");
    assert!(log.lines().all(|line| line.contains(" INFO caller: ")), "{log}");
}

mod full {
    use super::*;

    #[test]
    #[ignore = "needs Java and the built executables"]
    fn memory_is_flat_over_a_thousand_deployments() {
        let (_alone, bed) = (ALONE.lock(), Options::default().start_temporary().unwrap());
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let [early, late] = returns_to_its_start(&bed, &runtime, [200, 800], 50);
        println!("{early} kB after 200 deployments, and {late} kB after 1,000");
        assert!(late < early + 4096);
    }
}
