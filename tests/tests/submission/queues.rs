//! Queues that do not take a job, or could never hold it.

use std::fs;

use yarnflow_testbed::{Application, Options, Testbed, binary, unique_name, wait_for};
use yarnflow_tests::{Launch, Run, get_json};

const WORKER_MEMORY: &str = "taskmanager.memory.process.size";

/// `yarnflow run` or `yarnflow check`, for a job that never ends.
fn endless(bed: &Testbed, verb: &str, name: &str, queue: &str) -> Launch {
    let launch = Launch::yarnflow(verb).on_yarn(bed).option("--class=endless");
    let launch = launch.set("pipeline.name", name).set("yarn.application.queue", queue);
    launch.arg(binary("test-jobs"))
}

fn named(bed: &Testbed, name: &str) -> Vec<Application> {
    bed.yarn().applications().into_iter().filter(|it| it.name == name).collect()
}

#[test]
#[ignore = "needs the testbed"]
fn a_parent_queue_and_one_that_could_never_hold_the_job_are_refused() {
    let (bed, name) = (Testbed::from_env(), unique_name("oversized"));
    for verb in ["check", "run"] {
        let run = endless(&bed, verb, &name, "etl").option("-p5").run();
        run.failed_saying(&["needs 5376 MB in all", "etl may hold at most 4096 MB"]);
    }
    let beyond = endless(&bed, "check", &name, "default").option("-p500").run();
    beyond.failed_saying(&["needs 512256 MB in all", "the cluster's nodes have"]);
    endless(&bed, "check", &name, "root").run().failed_saying(&["YARN rejected", "root.etl"]);
    let applications = named(&bed, &name);
    assert!(!applications.is_empty() && applications.iter().all(Application::has_ended));
}

#[test]
#[ignore = "needs the testbed"]
fn a_master_whose_ask_is_refused_fails_the_job_once_with_yarns_reason() {
    let bed = Testbed::from_env();
    let job = Launch::test_job("endless").on_yarn(&bed).set("yarn.taskmanager.node-label", "gpu");
    let run = job.set("execution.checkpointing.interval", "1s").run();
    let id = run.failed_saying(&["YARN refuses workers", "label"]).application_id();
    let report = bed.yarn().wait_until_ended(&id);
    assert_eq!((&*report.state, &*report.final_status), ("FINISHED", "FAILED"));
    let attempts = bed.yarn().get(&format!("apps/{id}/appattempts"));
    assert_eq!(attempts["appAttempts"]["appAttempt"].as_array().unwrap().len(), 1);
}

#[test]
#[ignore = "needs Java and Maven"]
fn the_fair_scheduler_runs_a_job_within_the_limits_of_the_queue_that_its_rules_choose() {
    let allocations = tempfile::NamedTempFile::new().unwrap();
    let text = r#"<allocations>
        <queue name="small">
          <maxContainerAllocation>2048 mb, 2 vcores</maxContainerAllocation>
          <maxResources>6144 mb, 8 vcores</maxResources>
        </queue>
        <queuePlacementPolicy><rule name="default" queue="root.small"/></queuePlacementPolicy>
      </allocations>"#;
    fs::write(&allocations, text).unwrap();
    let file = allocations.path().display().to_string();
    let settings = vec![("yarn.scheduler.fair.allocation.file".into(), file)];
    let options = Options { fair_scheduler: true, nodes: 1, settings, ..Options::default() };
    let bed = options.start_temporary().unwrap();

    let job = || endless(&bed, "run", "placed", "default");
    let too_much = "the job's queue gives a container at most 2048 MB";
    job().set(WORKER_MEMORY, "3g").run().failed_saying(&[WORKER_MEMORY, too_much]);
    job().set("yarn.containers.vcores", 3).run().failed_saying(&["at most 2 vcores"]);
    assert!(bed.yarn().applications().is_empty());
    job().option("-p6").run().failed_saying(&["needs 6400 MB", "root.small may hold at most 6144"]);

    let running = job().set(WORKER_MEMORY, "2g").option("-p2").spawn();
    assert_eq!(running.wait_for_output("Queue: "), "root.small");
    await_running(&running);
    assert_eq!(bed.yarn().application(running.application_id()).allocated_mb, 1024 + 2 * 2048);
}

fn await_running(run: &Run) {
    let url = format!("{}/v1/jobs/{}/status", run.rest_url(), run.job_id());
    wait_for("the job to run", || get_json(&url).filter(|it| it["status"] == "RUNNING"));
}

mod full {
    use yarnflow_testbed::PLACED_IN_ETL;

    use super::*;

    const ETL: &str = "yarn.scheduler.capacity.root.etl";

    fn stop_etl(bed: &Testbed) {
        let file = bed.conf_dir().join("capacity-scheduler.xml");
        let stopped = format!(r#"<property name="{ETL}.state" value="STOPPED"/></configuration>"#);
        let text = fs::read_to_string(&file)
            .expect("the queues are there")
            .replace("</configuration>", &stopped);
        fs::write(file, text).expect("the queues can be changed");
        assert!(bed.tool("rmadmin").arg("-refreshQueues").status().is_ok_and(|it| it.success()));
    }

    #[test]
    #[ignore = "needs Java and Maven"]
    fn a_queue_with_too_many_applications_is_busy_and_may_be_tried_again() {
        let settings = vec![(format!("{ETL}.maximum-applications"), "1".into())];
        let bed = Options { settings, nodes: 1, ..Options::default() }.start_temporary().unwrap();
        let run = || endless(&bed, "run", "crowded", "etl").option("-d").option("--json").run();
        let _first = run().succeeded();
        let refusal = run().failed_saying(&["YARN rejected"]).stdout();
        assert!(
            refusal.contains(r#""kind":"busy""#) && refusal.contains(r#""retryable":true"#),
            "{refusal}"
        );
    }

    #[test]
    #[ignore = "needs Java and Maven"]
    fn the_queue_that_counts_is_the_one_that_yarn_chooses_and_an_upgrade_tries_it_first() {
        let mapping = format!("{PLACED_IN_ETL}:etl,placed-in-default:default");
        let settings = vec![
            (format!("{ETL}.maximum-allocation-mb"), "2048".into()),
            ("yarn.scheduler.queue-placement-rules.app-name".into(), mapping),
        ];
        let bed = Options { settings, ..Options::default() }.start_temporary().unwrap();
        let placed = |verb| endless(&bed, verb, PLACED_IN_ETL, "default");
        for verb in ["check", "run"] {
            placed(verb).set(WORKER_MEMORY, "3g").run().failed_saying(&["at most 2048 MB"]);
        }
        assert!(bed.yarn().applications().is_empty());

        let running = placed("run").spawn();
        await_running(&running);
        let upgrade = || {
            let upgrade = Launch::yarnflow("upgrade").using(&bed).option(running.application_id());
            upgrade.set("execution.checkpointing.savepoint-dir", "hdfs:///savepoints")
        };
        upgrade().set(WORKER_MEMORY, "3g").run().failed_saying(&["at most 2048 MB"]);
        upgrade().option("-p5").run().failed_saying(&["etl may hold at most 4096 MB"]);

        stop_etl(&bed);
        upgrade().run().failed_saying(&["YARN rejected", "STOPPED"]);
        for verb in ["check", "run"] {
            endless(&bed, verb, "other", "etl").run().failed_saying(&["YARN rejected", "STOPPED"]);
        }
        let moved = endless(&bed, "check", "placed-in-default", "etl");
        moved.set(WORKER_MEMORY, "3g").option("-p2").run().succeeded();

        await_running(&running);
        let live = bed.yarn().applications().into_iter().filter(|it| !it.has_ended());
        assert_eq!(Vec::from_iter(live.map(|it| it.id)), [running.application_id()]);
    }
}
