use yarnflow_testbed::{Signal, Testbed, wait_for};
use yarnflow_tests::get_json;

use crate::commands::support::{command, job_on_yarn, looking_away, objects};

#[test]
#[ignore = "needs the testbed"]
fn a_detached_run_fails_if_its_job_already_has() {
    let bed = Testbed::from_env();
    let job = job_on_yarn(&bed, "recite").option("-d").set("restart-strategy.type", "none");
    let job = job.arg("no-such-file");
    looking_away(job, |id| assert_eq!(bed.yarn().wait_until_ended(id).final_status, "FAILED"))
        .failed_saying(&["operator `recite` failed"]);
}

#[test]
#[ignore = "needs the testbed"]
fn a_detached_savepoint_and_stop_return_while_the_savepoint_is_under_way() {
    let bed = Testbed::from_env();
    let savepoints = bed.hdfs().unique_path("detached");
    let run = job_on_yarn(&bed, "endless").option("-d").set("heartbeat.timeout", "3min");
    let run = run.set("state.savepoints.dir", bed.hdfs().url(&savepoints)).run().succeeded();
    let (id, url) = (run.application_id(), format!("{}/v1/jobs/{}", run.rest_url(), run.job_id()));
    wait_for("the tasks to run", || {
        let tasks = &get_json(&url)?["tasks"];
        (tasks["total"] != 0 && tasks["running"] == tasks["total"]).then_some(())
    });
    let worker = bed.processes(&id).into_iter().find(|it| it.name() == "taskexecutor");
    let worker = worker.expect("a worker");
    let outcome = |trigger: &str| get_json(&format!("{url}/savepoints/{trigger}"));
    let trigger = |verb: &str| {
        worker.signal(Signal::STOP);
        let ended = command(&bed, verb, &id).option("-detached").run().succeeded();
        let trigger = ended.wait_for_output(", triggerId: ");
        assert_eq!(outcome(&trigger).expect("a known trigger")["status"]["id"], "IN_PROGRESS");
        worker.signal(Signal::CONT);
        trigger
    };

    let first = trigger("savepoint");
    let done = wait_for("the savepoint", || outcome(&first)?.get("operation").cloned());
    assert!(done["location"].as_str().is_some_and(|path| path.contains(&savepoints)), "{done}");

    trigger("stop");
    assert_eq!(bed.yarn().wait_until_ended(&id).final_status, "SUCCEEDED");
    assert_eq!(bed.hdfs().list(&savepoints).len(), 2);
    assert!(objects(command(&bed, "stop", &id).option("-detached"))[0]["trigger_id"].is_null());
    let stopped = objects(command(&bed, "stop", &id));
    assert!(stopped[0]["savepoint"].as_str().is_some_and(|path| path.contains(&savepoints)));
    command(&bed, "savepoint", &id).option("-detached").run().failed_saying(&["the job finished"]);
}
