//! Partitioning, slot sharing and failures in a job's own code, across processes.

use yarnflow_testbed::Testbed;
use yarnflow_tests::{Launch, hdfs_lines, local_lines};

#[test]
#[ignore = "needs the built executables"]
fn every_kind_of_edge_is_exact_within_a_worker_and_between_workers() {
    for slots in [1, 8] {
        let output = tempfile::tempdir().unwrap();
        let job = Launch::test_job("shapes").option("-p2");
        job.set("taskmanager.numberOfTaskSlots", slots).arg(output.path()).run().succeeded();
        let sums = ["once 0 249500", "once 1 250000", "thrice 0 748500", "thrice 1 750000"];
        assert_eq!(local_lines(&output), sums);
    }
}

#[test]
#[ignore = "needs the built executables"]
fn a_final_aggregate_of_endless_input_is_refused() {
    Launch::test_job("count-for-ever").run().failed_saying(&["at_end"]);
}

#[test]
#[ignore = "needs the built executables"]
fn an_error_reaches_the_submitter_with_its_operator_and_commits_nothing() {
    let output = tempfile::tempdir().unwrap();
    let run = Launch::test_job("fail").option("-p2").arg(output.path()).run();
    run.failed_saying(&["superstition", "77777 is unlucky"]);
    assert_eq!(local_lines(&output), [""; 0]);
}

#[test]
#[ignore = "needs the testbed"]
fn a_panic_reaches_the_submitter_and_yarn_with_its_operator_and_commits_nothing() {
    let bed = Testbed::from_env();
    let output = bed.hdfs().unique_path("panic");
    let cause = ["superstition", "77777 is unlucky"];
    let job = Launch::test_job("fail").on_yarn(&bed).args([&bed.hdfs().url(&output), "--panic"]);
    let run = job.run().failed_saying(&cause);
    let report = bed.yarn().wait_until_ended(run.application_id());
    assert_eq!(report.final_status, "FAILED");
    assert!(cause.iter().all(|part| report.diagnostics.contains(part)), "{}", report.diagnostics);
    assert_eq!(hdfs_lines(&bed, &output), [""; 0]);
}
