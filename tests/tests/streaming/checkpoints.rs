//! Checkpoints that fail, and what is kept of those that do not.

use std::fs;

use yarnflow_tests::Launch;

use crate::streaming::site::{
    INTERVAL, MANIFEST, RETENTION, Site, cancel, entries, resuming, wait_while_running,
};

const TOLERATED: &str = "execution.checkpointing.tolerable-failed-checkpoints";

fn declining(site: &Site) -> Launch {
    let job = Launch::test_job("declining").option("-p2").set("restart-strategy.type", "none");
    site.checkpointed(job).arg(site.root())
}

#[test]
#[ignore = "needs the built executables"]
fn after_200_aborted_checkpoints_only_the_retained_ones_remain_and_each_restores() {
    let site = Site::new();
    let decline = site.put("decline", "");
    let job = declining(&site).set(INTERVAL, "10ms").set(TOLERATED, 100_000);
    let running = job.set("execution.checkpointing.num-retained", 3).spawn();
    wait_while_running(&running, "200 aborted checkpoints", || {
        (running.stderr().matches("as planned").count() >= 200).then_some(())
    });
    running.wait_for_output("brick 7 ");
    fs::remove_file(decline).unwrap();
    // The janitor has had its turn when every directory is newer than the last failure.
    wait_while_running(&running, "the failed checkpoints to go", || {
        let checkpoints = site.checkpoints(&running);
        let complete = checkpoints.iter().filter(|(_, path)| path.join(MANIFEST).exists()).count();
        (complete >= 3 && checkpoints.len() <= 5 && checkpoints[0].0 > 200).then_some(())
    });

    let retained = site.checkpoints(&cancel(running));
    let files = retained.iter().map(|(_, checkpoint)| entries(checkpoint).len());
    assert_eq!(Vec::from_iter(files), [3; 3], "a manifest and a file for each task: {retained:?}");
    for (_, checkpoint) in retained {
        let resumed = resuming(declining(&site), &checkpoint).spawn();
        (0..8).for_each(|key| drop(resumed.wait_for_output(&format!("brick {key} "))));
        cancel(resumed);
    }
}

#[test]
#[ignore = "needs the built executables"]
fn one_failed_checkpoint_more_than_is_tolerated_fails_the_job() {
    let site = Site::new();
    site.put("decline", "");
    let failed = declining(&site).set(TOLERATED, 2).run().failed_saying(&[TOLERATED, "as planned"]);
    let stderr = failed.stderr();
    let failures =
        stderr.lines().filter(|line| line.contains("Checkpoint ") && line.contains(" failed:"));
    assert_eq!(failures.count(), 3);
}

#[test]
#[ignore = "needs the built executables"]
fn a_checkpoint_that_a_stalled_sink_holds_up_times_out() {
    let site = Site::new();
    let timeout = "execution.checkpointing.timeout";
    let job = site.checkpointed(Launch::test_job("stalling")).set(timeout, "500ms");
    let job = job.set("restart-strategy.type", "none").set("task.cancellation.timeout", "100ms");
    job.arg(site.path("out")).args(["1000", "1h", "1h"]).run().failed_saying(&[timeout]);
}

#[test]
#[ignore = "needs the built executables"]
fn checkpoints_go_with_a_cancelled_job_unless_they_are_to_be_retained() {
    let site = Site::new();
    let running = declining(&site).set(RETENTION, "DELETE_ON_CANCELLATION").spawn();
    wait_while_running(&running, "a checkpoint", || site.newest_checkpoint(&running));
    assert_eq!(site.checkpoints(&cancel(running)), []);
}
