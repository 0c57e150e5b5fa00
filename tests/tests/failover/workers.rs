//! Workers that die, freeze or cannot start.

use std::fs;

use yarnflow_testbed::{Signal, Testbed, binary};
use yarnflow_tests::Streaming;

#[test]
#[ignore = "needs the testbed"]
fn killed_and_frozen_workers_are_replaced_by_the_jobs_own_build() {
    let (bed, directory) = (Testbed::from_env(), tempfile::tempdir().unwrap());
    let executable = directory.path().join("ledger");
    fs::copy(binary("ledger"), &executable).unwrap();
    let job = Streaming::start_build(&bed, &executable, &[("heartbeat.timeout", "8s")]);

    // Another program under the same name, as after a rebuild.
    fs::remove_file(&executable).unwrap();
    fs::copy(binary("wordcount"), &executable).unwrap();
    let (input, output) = (format!("{}/words", job.root), format!("{}/counts", job.root));
    bed.hdfs().put(&input, "a b a");
    yarnflow_tests::Launch::new(&executable)
        .on_yarn(&bed)
        .args(["--input", &bed.hdfs().url(&input), "--output", &bed.hdfs().url(&output)])
        .run()
        .succeeded();

    for signal in [Signal::KILL, Signal::STOP] {
        let [victim, survivor] = job.workers().try_into().unwrap();
        let restarts = job.restarts();
        victim.signal(signal);
        job.await_exit(&victim);
        job.await_checkpoints(2);
        assert!(job.restarts() > restarts);
        assert!(job.worker_ids().contains(&survivor.id));
    }
    job.stop_and_assert_exact();
}
