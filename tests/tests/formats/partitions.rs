//! Partitions, their markers and the merging of their files.

use std::path::Path;

use yarnflow_testbed::wait_for;
use yarnflow_tests::{Launch, local_lines};

use crate::formats::{checkpointed, job, merged_tree, tree, visits};

fn write(root: &Path, count: u64) -> Launch {
    let job = checkpointed(job("write-csv"), root.join("checkpoints").display());
    job.arg(root.join("out")).arg(count.to_string())
}

fn read_back(root: &Path) -> Vec<String> {
    job("read-csv").arg(root.join("out")).arg(root.join("back")).run().succeeded();
    local_lines(root.join("back"))
}

#[test]
#[ignore = "needs the built executables"]
fn a_marked_hour_is_complete_while_the_job_runs_on() {
    let root = tempfile::tempdir().unwrap();
    let running = write(root.path(), u64::from(u32::MAX)).spawn();
    let hour = root.path().join("out/dt=2026-01-31/hour=07");
    wait_for("the first hour's marker", || hour.join("_SUCCESS").exists().then_some(()));
    let rows = local_lines(&hour).into_iter().filter(|line| line != "n,time,note");
    assert_eq!(rows.count(), 600);
    assert!(running.stderr().contains("expect up to 864000 files a day for each partition value"));
    Launch::yarnflow("cancel").arg(running.job_id()).run().succeeded();
}

#[test]
#[ignore = "needs the built executables"]
fn each_partition_ends_as_one_exact_file_although_the_worker_is_killed() {
    let root = tempfile::tempdir().unwrap();
    let (root, died) = (root.path(), root.path().join("died"));
    let ended = write(root, 1800).args(["--merge", "--die-once"]).arg(&died).run().succeeded();
    assert!(died.exists() && !ended.stderr().contains("files a day"));
    assert_eq!(tree(&root.join("out")), merged_tree(3));
    assert_eq!(read_back(root), visits(1800));
}

#[test]
#[ignore = "needs the built executables"]
fn files_that_wait_to_be_merged_outlast_a_stop_and_a_change_of_parallelism() {
    let root = tempfile::tempdir().unwrap();
    let (root, out) = (root.path(), root.path().join("out"));
    let running = write(root, 4200).arg("--merge").spawn();
    wait_for("a hidden file", || {
        tree(&out).iter().any(|name| name.starts_with(".part-")).then_some(())
    });
    let stop =
        Launch::yarnflow("stop").arg("-p").arg(root.join("savepoints")).arg(running.job_id());
    let savepoint = stop.run().succeeded().wait_for_output("Savepoint completed. Path: ");
    running.wait().succeeded();

    let resumed = write(root, 4200).arg("--merge").option("-s").option(savepoint);
    resumed.option("-p3").run().succeeded();
    let mut partitions = tree(&out);
    partitions.dedup();
    assert_eq!(partitions, merged_tree(7));
    assert_eq!(read_back(root), visits(4200));
}

#[test]
#[ignore = "needs the built executables"]
fn an_overwrite_replaces_the_table_only_when_its_job_finishes() {
    let root = tempfile::tempdir().unwrap();
    let (root, out, died) = (root.path(), root.path().join("out"), root.path().join("died"));
    write(root, 1900).run().succeeded();
    let visible = || Vec::from_iter(tree(&out).into_iter().filter(|name| !name.starts_with('.')));
    let old = visible();

    let overwrite = |count| write(root, count).arg("--overwrite");
    let failing = overwrite(1200).arg("--die-once").arg(&died).set("restart-strategy.type", "none");
    failing.run().failed_saying(&["SIGKILL"]);
    assert_eq!(visible(), old);

    std::fs::remove_file(&died).unwrap();
    overwrite(1200).arg("--die-once").arg(&died).run().succeeded();
    assert!(died.exists() && !out.join("dt=2026-01-31/hour=09").exists());
    assert!(out.join("dt=2026-01-31/hour=08/_SUCCESS").exists());
    assert_eq!(read_back(root), visits(1200));
}
