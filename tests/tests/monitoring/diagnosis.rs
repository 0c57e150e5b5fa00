//! What the master says holds a job back.

use std::fs;
use std::os::unix::fs::symlink;

use yarnflow_testbed::{Signal, Testbed};

use crate::monitoring::job::{Job, small};

#[test]
#[ignore = "needs the testbed"]
fn a_silent_split_a_failing_checkpoint_and_a_frozen_worker_are_named() {
    let (bed, scratch) = (Testbed::from_env(), tempfile::tempdir().unwrap());
    let [checkpoints, file] = ["checkpoints", "file"].map(|name| scratch.path().join(name));
    symlink(scratch.path(), &checkpoints).unwrap();
    let launch = small(&bed, "stalled")
        .option("-p4")
        .set("taskmanager.numberOfTaskSlots", 4)
        .set("env.log.level", "warn")
        .set("execution.checkpointing.interval", "500ms")
        .set("execution.checkpointing.dir", format!("file://{}", checkpoints.display()))
        .set("execution.checkpointing.tolerable-failed-checkpoints", 100_000);
    let job = Job::start(&bed, launch);
    job.finding("watermark", "the split `mute`");
    job.until("jobs/JOB/checkpoints", |reply| reply["counts"]["completed"] != 0);

    // Nothing can be created under a file.
    fs::write(&file, "").unwrap();
    fs::rename(file, &checkpoints).unwrap();
    let message = job.finding("checkpoint", "failed");
    assert!(message.contains(checkpoints.to_str().unwrap()), "{message}");

    let log = job.get_privately("logs/master/jobmanager.stderr")["text"].to_string();
    assert!(log.contains(" WARN ") && !log.contains(" INFO "), "{log}");
    assert!(job.get("jobs/JOB/startup")["steps"][12]["first-time"].is_u64());

    let processes = bed.processes(&job.application);
    let worker = processes.iter().find(|it| it.name() == "taskexecutor").expect("a worker");
    worker.signal(Signal::STOP);
    job.finding("silent-worker", "has not answered");
    worker.signal(Signal::CONT);
}

mod full {
    use yarnflow_testbed::Options;

    use super::*;

    #[test]
    #[ignore = "needs Java, for a cluster of its own"]
    fn missing_slots_are_named_with_yarns_reason() {
        let bed = Options { nodes: 1, ..Options::default() }.start_temporary().unwrap();
        let launch = small(&bed, "endless").set("taskmanager.memory.process.size", "8g");
        let message = Job::start(&bed, launch).finding("missing-slots", "YARN has yet to grant");
        assert!(message.contains("MB left for this job"), "{message}");
    }
}
