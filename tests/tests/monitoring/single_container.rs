//! A job whose master and worker share one container.

use yarnflow_testbed::{Signal, Testbed, wait_for};
use yarnflow_tests::{Launch, Streaming, assert_ledger_is_exact, hdfs_lines};

use crate::monitoring::job::{Job, items};

#[test]
#[ignore = "needs the testbed and the examples"]
fn a_job_in_one_container_is_exact_though_its_worker_is_killed() {
    let bed = Testbed::from_env();
    let output = bed.hdfs().unique_path("ledger");
    let launch = Launch::example("ledger")
        .on_yarn(&bed)
        .option("-p2")
        .set("yarnflow.single-container", true)
        .set("containerized.master.env.OF_MASTER", "1")
        .set("containerized.taskmanager.env.OF_WORKER", "1")
        .set("execution.checkpointing.interval", "300ms")
        .args(["--count", "20000", "--rate", "2000", "--output", &bed.hdfs().url(&output)]);
    let job = Job::start(&bed, launch);
    job.until("jobs/JOB/checkpoints", |reply| reply["counts"]["completed"] != 0);

    let processes = bed.processes(&job.application);
    let worker = processes.iter().find(|it| it.name() == "taskexecutor").expect("a worker");
    let has = |name| worker.environment.contains_key(name);
    assert!(has("OF_WORKER") && !has("OF_MASTER"));
    let logs = job.get_privately("logs");
    worker.signal(Signal::KILL);

    let report = bed.yarn().application(&job.application);
    assert_eq!((report.running_containers, report.allocated_mb), (1, 1024));
    let names: Vec<_> = items(&logs["logs"]).iter().map(|log| &log["name"]).collect();
    assert_eq!(names, ["jobmanager.stderr", "jobmanager.out", "taskmanager.out"]);
    job.run.wait().succeeded();
    assert_ledger_is_exact(&hdfs_lines(&bed, &output), 20_000);
    assert_eq!(bed.containers(&job.application).len(), 1);
    assert!(bed.logs(&job.application).contains("Restarting the job"));
    wait_for("every process to end", || bed.processes(&job.application).is_empty().then_some(()));
}

#[test]
#[ignore = "needs the testbed and the examples"]
fn a_job_in_one_container_is_exact_though_its_master_is_killed() {
    let bed = Testbed::from_env();
    let job = Streaming::start(&bed, &[("yarnflow.single-container", "true")]);
    let (master, first) = (job.master(), bed.processes(&job.id));
    assert!(first.iter().any(|it| it.name() == "taskexecutor"));

    master.signal(Signal::KILL);
    first.iter().for_each(|process| job.await_exit(process));
    job.await_checkpoints(2);

    assert!(job.epoch_directory().ends_with("-2"));
    assert_eq!(bed.containers(&job.id).len(), 2, "one for each attempt");
    job.stop_and_assert_exact();
}

#[test]
#[ignore = "needs the testbed and the built executables"]
fn the_two_stock_executables_share_one_container() {
    let bed = Testbed::from_env();
    let [input, output] = ["text", "counts"].map(|it| bed.hdfs().unique_path(it));
    bed.hdfs().put(&input, "b a b\n");
    let run = Launch::yarnflow("run").on_yarn(&bed).option("-p2").option("--job=wordcount");
    let run = run.set("yarnflow.single-container", true);
    let run = run.args(["--", "--input", &bed.hdfs().url(&input)]);
    let run = run.args(["--output", &bed.hdfs().url(&output)]).run().succeeded();

    assert_eq!(hdfs_lines(&bed, &output), ["a\t1", "b\t2"]);
    assert_eq!(bed.containers(run.application_id()).len(), 1);
}
