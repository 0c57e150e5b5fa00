//! Hadoop's own failures. Each test starts a cluster, and takes it through several in turn.

use yarnflow_testbed::{Options, Pair, Signal, Testbed, binary, wait_for};
use yarnflow_tests::{Launch, Streaming, hdfs_lines, request, secret_of};

#[test]
#[ignore = "needs Java and Maven"]
fn failovers_of_hadoops_daemons_restart_no_worker_and_duplicate_none() {
    let bed = Options { ha: true, ..Options::default() }.start_temporary().unwrap();
    // The queue has room for both masters, and the workers of one job.
    let queue = [("yarn.application.queue", "etl")];
    let running = Streaming::start(&bed, &queue);
    let (master, workers) = (running.master().id, running.worker_ids());
    let waiting = Streaming::submit(&bed, &binary("ledger"), &queue);
    wait_for("requests to be pending", || {
        let report = bed.yarn().get(&format!("apps/{}", waiting.id));
        (report["app"]["state"] == "RUNNING" && report["app"]["resourceRequests"][1].is_object())
            .then_some(())
    });

    let dead = bed.fail_over(Pair::ResourceManagers).unwrap();
    wait_for("both masters to register again", || {
        [&running, &waiting]
            .iter()
            .all(|job| job.masters_log().contains("registering again"))
            .then_some(())
    });
    running.await_checkpoints(2);
    assert_eq!((dead, running.restarts()), ("rm", 0), "the one that is listed first must be dead");

    bed.fail_over(Pair::NameNodes).unwrap();
    running.await_checkpoints(2);

    let node = bed.node_manager(&running.master().host).unwrap();
    let registrations = || bed.daemon_log(&node).matches("Registered with ResourceManager").count();
    let before = registrations();
    bed.stop_daemon(&node).unwrap();
    bed.start_daemon(&node).unwrap();
    wait_for("the node to return", || (registrations() > before).then_some(()));
    running.await_checkpoints(4);
    assert_eq!((running.master().id, running.worker_ids()), (master, workers));
    // YARN has put words of its own before those that tell a repeated stop of the savepoint.
    let _stopped = running.stop().run().succeeded();
    assert!(bed.yarn().application(&running.id).diagnostics.starts_with("Attempt recovered"));
    assert!(running.stop().run().succeeded().stdout().contains("Savepoint completed. Path: hdfs"));
    running.assert_stopped_exactly();

    waiting.await_checkpoints(2);
    assert_eq!(bed.containers(&waiting.id).len(), 3);
    assert_eq!(bed.yarn().application(&waiting.id).running_containers, 3);
}

mod full {
    use std::time::{Duration, Instant};

    use super::*;

    #[test]
    #[ignore = "needs Java and Maven"]
    fn a_job_outlasts_a_frozen_master_a_lost_node_and_the_roll_of_its_tokens() {
        let bed = Options::impatient().start_temporary().unwrap();
        let job = Streaming::start(&bed, &[("execution.checkpointing.timeout", "5s")]);
        a_thawed_master_publishes_nothing_and_exits(&bed, &job);
        a_frozen_data_node_fails_checkpoints_and_hangs_nothing(&bed, &job);
        a_lost_nodes_workers_are_replaced(&bed, &job);
        rolled_tokens_open_new_connections(&bed, &job);
        job.stop_and_assert_exact();
    }

    /// Its NodeManager is frozen too, or that would kill it.
    fn a_thawed_master_publishes_nothing_and_exits(bed: &Testbed, job: &Streaming) {
        let (old, directory) = (job.master(), job.epoch_directory());
        let node = bed.node_manager(&old.host).unwrap();
        let container =
            bed.containers(&job.id).into_iter().find(|it| it.id == old.container).unwrap();
        let completed =
            || container.logs().into_values().collect::<String>().matches("Completed").count();
        bed.signal_daemon(&node, Signal::STOP).unwrap();
        old.signal(Signal::STOP);
        wait_for("another master", || (job.master().id != old.id).then_some(()));
        job.await_checkpoints(2);

        let before = completed();
        old.signal(Signal::CONT);
        job.await_exit(&old);
        bed.signal_daemon(&node, Signal::CONT).unwrap();
        // It may only now hear of a publication that came before the takeover.
        assert!(completed() <= before + 1);
        assert!(!job.masters_log().contains(&format!("worker {}", old.container)));
        assert!(!bed.hdfs().exists(&directory));
        assert!(!bed.hdfs().exists(&format!("{}/result", job.epoch_directory())));
        job.await_checkpoints(2);
    }

    fn a_frozen_data_node_fails_checkpoints_and_hangs_nothing(bed: &Testbed, job: &Streaming) {
        let failures = || job.masters_log().matches(" failed: only ").count();
        let before = failures();
        // A checkpoint that is already being published only waits, and then it takes another try.
        wait_for("a checkpoint to time out", || {
            bed.signal_daemon("datanode", Signal::STOP).unwrap();
            let thaw = Instant::now() + Duration::from_secs(10);
            wait_for("the thaw", || (failures() > before || Instant::now() > thaw).then_some(()));
            bed.signal_daemon("datanode", Signal::CONT).unwrap();
            job.await_checkpoints(2);
            (failures() > before).then_some(())
        });
    }

    fn a_lost_nodes_workers_are_replaced(bed: &Testbed, job: &Streaming) {
        let host = job.workers().remove(0).host;
        let node = bed.node_manager(&host).unwrap();
        bed.stop_daemon(&node).unwrap();
        // A machine that has gone closes no connection.
        let lost: Vec<_> =
            bed.processes(&job.id).into_iter().filter(|it| it.host == host).collect();
        lost.iter().for_each(|process| process.signal(Signal::STOP));
        job.await_checkpoints(2);
        for process in &lost {
            process.try_signal(Signal::KILL);
        }

        assert!(job.workers().iter().all(|worker| worker.host != host));
    }

    fn rolled_tokens_open_new_connections(bed: &Testbed, job: &Streaming) {
        let activations = |manager: &str| {
            let log = bed.daemon_log("rm");
            log.lines().filter(|it| it.contains(manager) && it.contains("Activating next")).count()
        };
        let (master, rolls) = (job.master().id, activations("AMRMToken"));
        wait_for("the master's token to roll", || {
            (activations("AMRMToken") > rolls + 1).then_some(())
        });
        wait_for("the nodes' tokens to roll", || (activations("NMToken") > 0).then_some(()));
        job.workers()[0].signal(Signal::KILL);
        job.await_checkpoints(2);

        bed.fail_over(Pair::ResourceManagers).unwrap();
        job.workers()[0].signal(Signal::KILL);
        job.await_checkpoints(2);
        assert_eq!(job.master().id, master);
    }

    #[test]
    #[ignore = "needs Java and Maven"]
    fn preemption_uses_up_no_restart_and_an_ended_job_never_runs_again() {
        let preemption = "yarn.resourcemanager.monitor.capacity.preemption";
        let settings = [
            ("yarn.resourcemanager.scheduler.monitor.enable".to_owned(), "true"),
            (format!("{preemption}.monitoring_interval"), "300"),
            (format!("{preemption}.max_wait_before_kill"), "2000"),
            (format!("{preemption}.total_preemption_per_round"), "1"),
            (format!("{preemption}.natural_termination_factor"), "1"),
            (format!("{preemption}.max_ignored_over_capacity"), "0"),
        ];
        let settings = settings.map(|(key, value)| (key, value.to_owned())).into();
        let bed = Options { settings, ..Options::default() }.start_temporary().unwrap();
        // It takes 15 of the cluster's 16 GB, of which its queue is promised 12.
        let job = Streaming::start(
            &bed,
            &[
                ("taskmanager.memory.process.size", "7g"),
                ("restart-strategy.fixed-delay.attempts", "3"),
            ],
        );
        for round in 1..=5 {
            let rival = Launch::test_job("endless")
                .on_yarn(&bed)
                .set("yarn.application.queue", "etl")
                .set("jobmanager.memory.process.size", "3g")
                .spawn();
            wait_for("a preemption", || {
                let attempt = bed.yarn().get(&format!("apps/{}", job.id));
                (attempt["app"]["numNonAMContainerPreempted"].as_u64()? >= round).then_some(())
            });
            drop(rival);
            job.await_checkpoints(2);
        }
        assert!(job.restarts() >= 5);
        assert!(job.masters_log().contains("YARN has given notice of a preemption"));
        a_master_that_dies_after_the_result_is_not_replaced_by_a_rerun(&bed, job);
    }

    fn a_master_that_dies_after_the_result_is_not_replaced_by_a_rerun(
        bed: &Testbed,
        job: Streaming,
    ) {
        let result = format!("{}/result", job.epoch_directory());
        let secret = secret_of(bed, &job.id);
        let url = format!("{}/v1/jobs/{}?mode=cancel", job.client.rest_url(), job.client.job_id());
        bed.stop_daemon("rm").unwrap();
        assert_eq!(request("PATCH", &url, Some(&secret)).unwrap().0, 202);
        wait_for("the result", || bed.hdfs().exists(&result).then_some(()));
        job.master().signal(Signal::KILL);
        let checkpoints = job.checkpoints();
        bed.start_daemon("rm").unwrap();

        wait_for("the next master", || job.masters_log().contains("unregistered").then_some(()));
        assert!(job.masters_log().contains("already run the job to its end"));
        assert_eq!(job.checkpoints(), checkpoints);
        assert_eq!(bed.yarn().wait_until_ended(&job.id).final_status, "KILLED");
        job.assert_nothing_is_left();
    }

    #[test]
    #[ignore = "needs the testbed"]
    fn a_sink_file_that_is_quiet_for_90_seconds_stays_intact() {
        let bed = Testbed::from_env();
        let output = bed.hdfs().unique_path("quiet");
        let run = Launch::test_job("quiet").on_yarn(&bed).arg(bed.hdfs().url(&output)).spawn();
        wait_for("a file to be open", || {
            (bed.hdfs().exists(&output) && !bed.hdfs().files_under(&output).is_empty())
                .then_some(())
        });
        assert!(hdfs_lines(&bed, &output).is_empty());
        run.wait().succeeded();
        let expected: Vec<_> = (0..40_000).map(|n| format!("{n:0100}")).collect();
        assert!(hdfs_lines(&bed, &output) == expected);
    }
}
