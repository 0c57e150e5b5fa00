use std::fs;

use serde_json::{Value, json};
use yarnflow_testbed::{Testbed, binary, unique_name, wait_for};
use yarnflow_tests::{Launch, hdfs_lines};

use crate::commands::support::{Named, command, job_on_yarn, objects};

/// The message of the first finding of `kind`, once `status` has one.
fn finding(kind: &str, status: impl Fn() -> Launch) -> String {
    wait_for(&format!("a finding of the kind `{kind}`"), || {
        let findings = objects(status())[0]["findings"].as_array()?.clone();
        Some(findings.iter().find(|it| it["kind"] == kind)?["message"].as_str()?.to_owned())
    })
}

#[test]
#[ignore = "needs the built executables"]
fn info_prints_the_plan_and_needs_no_cluster() {
    let info = || {
        let options = ["-t", "yarn-per-job", "-p3", "-Dstate.savepoints.dir=hdfs:///savepoints"];
        options.iter().fold(Launch::yarnflow("info"), Launch::option).arg(binary("wordcount"))
    };
    let text = info().run().succeeded().stdout();
    let lines: Vec<_> = text.lines().collect();
    assert_eq!(lines[0], "----------------------- Execution Plan -----------------------");
    let plan: Value = serde_json::from_str(&lines[1..lines.len() - 1].concat()).unwrap();
    let last = plan["nodes"].as_array().unwrap().last().unwrap();
    assert_eq!(last["parallelism"], 3);
    assert_eq!(last["predecessors"][0]["ship_strategy"], "HASH");
    assert_eq!(objects(info()), [json!({"name": "wordcount", "slots": 3, "plan": plan})]);
    info().arg("--help").run().failed_saying(&["planned no job", "--input"]);
}

#[test]
#[ignore = "needs the testbed"]
fn check_finds_what_a_run_would_and_starts_no_job() {
    let bed = Testbed::from_env();
    let (name, staging) = (unique_name("checked"), bed.hdfs().unique_path("checked"));
    let check = |options: &[&str]| {
        let check = Launch::yarnflow("check").on_yarn(&bed).set("pipeline.name", &name);
        let check = check.set("yarn.staging-directory", bed.hdfs().url(&staging));
        options.iter().fold(check, Launch::option).arg(binary("wordcount"))
    };
    assert_eq!(
        objects(check(&["-yqu", "etl"])),
        [json!({"name": name, "slots": 1, "warnings": []})]
    );
    check(&["-yqu", "nope"]).run().failed_saying(&["YARN rejected", "nope", "root.etl"]);
    check(&["-ytm", "500g"]).run().failed_saying(&["512000 MB"]);
    check(&["-yt", "/no/such/file"]).run().failed_saying(&["does not exist"]);
    check(&["-s", &bed.hdfs().url(&staging)]).run().failed_saying(&["cannot find a savepoint"]);
    let stranger = check(&[]).env("HADOOP_USER_NAME", "stranger");
    bed.hdfs().set_permission(&staging, 0o700);
    stranger.run().failed_saying(&[&staging]);

    assert!(bed.yarn().applications().iter().all(|it| it.name != name || it.has_ended()));
    assert_eq!(bed.hdfs().list(&format!("{staging}/.yarnflow")).len(), 0);
}

#[test]
#[ignore = "needs the testbed"]
fn check_tries_a_build_on_a_savepoint_and_on_the_state_of_its_key() {
    let bed = Testbed::from_env();
    let key = unique_name("tried");
    let [output, savepoints] = ["ledger", "savepoints"].map(|it| bed.hdfs().unique_path(it));
    let evolving = |verb: &str, build: &str| {
        let launch = Launch::yarnflow(verb).on_yarn(&bed).option("--class=evolving");
        let launch = launch.set("yarnflow.job-key", &key).arg(binary("test-jobs"));
        launch.args([build, "1000000", "20", &bed.hdfs().url(&output)])
    };
    let warnings = |check: Launch| objects(check)[0]["warnings"].to_string();
    let resuming = |build| evolving("check", build).option("--resume");
    resuming("first").run().failed_saying(&["cannot resume"]);

    let run = evolving("run", "first").option("-d").set("execution.checkpointing.interval", "1s");
    let run = run.run().succeeded();
    wait_for("committed output", || hdfs_lines(&bed, &output).pop());
    assert!(warnings(resuming("first")).contains("would attach"));
    let stop = command(&bed, "stop", &run.application_id());
    let stopped = objects(stop.option("-p").option(bed.hdfs().url(&savepoints)));
    let savepoint = stopped[0]["savepoint"].as_str().unwrap();
    let files = || [&output, &savepoints].map(|it| format!("{:?}", bed.hdfs().files_under(it)));
    let before = files();

    let restoring = |build| evolving("check", build).option("-s").option(savepoint);
    for check in [&resuming as &dyn Fn(_) -> Launch, &restoring] {
        assert_eq!(warnings(check("extended")), "[]");
        check("retyped").run().failed_saying(&["operator `ledger`", " seen`"]);
    }
    let refusal = evolving("check", "first").option("--json").run();
    assert!(refusal.failed_saying(&["--discard-state"]).stdout().contains(r#""kind":"conflict""#));
    assert_eq!(warnings(evolving("check", "first").option("--resume-or-new")), "[]");
    evolving("check", "first").option("--discard-state").run().failed_saying(&[&output]);
    assert_eq!(files(), before);
}

#[test]
#[ignore = "needs the built executables"]
fn status_names_the_split_that_holds_the_watermark() {
    let run = Launch::test_job("one-silent-split").option("-d").option("-p4").run().succeeded();
    let message = finding("watermark", || Launch::yarnflow("status").arg(run.job_id()));
    assert!(message.contains("silent-sensor") && !message.contains("lively-sensor"), "{message}");
}

#[test]
#[ignore = "needs the testbed"]
fn status_gives_yarns_reason_for_a_job_that_has_no_master() {
    let bed = Testbed::from_env();
    // A full queue would hold up the other tests too.
    let never_starts = "sleep 600; %java% %args% %redirects%";
    let waiting = job_on_yarn(&bed, "endless");
    let waiting = waiting.set("yarn.container-start-command-template", never_starts).spawn();
    let id = waiting.wait_for_output("Submitted application ");

    wait_for("YARN's reason", || {
        let message = finding("queued", || command(&bed, "status", &id));
        message.contains("default: AM container is launched, waiting").then_some(())
    });
    let scheduled = Launch::yarnflow("list").using(&bed).option("-s").run().succeeded().stdout();
    assert!(scheduled.contains(&format!(" : {id} : endless (INITIALIZING)")), "{scheduled}");
    assert!(!scheduled.contains("Running"), "{scheduled}");
}

#[test]
#[ignore = "needs the testbed"]
fn a_job_is_listed_and_its_logs_are_followed_up_to_its_failure() {
    let bed = Testbed::from_env();
    let named = Named(&bed, unique_name("recital"));
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "to be, or not").unwrap();
    let run = job_on_yarn(&bed, "recite").option("-d").set("pipeline.name", &named.1);
    let run = run.set("execution.checkpointing.interval", 0).arg(file.path()).run().succeeded();
    let (id, job) = (run.application_id(), run.job_id());

    let follower = command(&bed, "logs", &id).option("-f").spawn();
    follower.wait_for_output("to be, or not");
    let lines = objects(command(&bed, "logs", &id));
    let has = |container: &str, text: &str| {
        let contains = |line: &Value, field, text| line[field].as_str().unwrap().contains(text);
        lines.iter().any(|it| contains(it, "container", container) && contains(it, "line", text))
    };
    assert!(has("master", "step 13/13") && has("container_", "to be, or not"), "{lines:?}");

    let list = Launch::yarnflow("list").on_yarn(&bed).set("yarn.application.id", &id);
    let listing = list.run().succeeded().stdout();
    let (before, after) = listing.split_once(&format!(" : {job} : ")).expect("the job's row");
    let banner = "------------------ Running/Restarting Jobs -------------------";
    assert!(before.starts_with(&format!("Waiting for response...\n{banner}\n")), "{listing}");
    assert_eq!(after, format!("{} (RUNNING)\n{}\nNo scheduled jobs.\n", named.1, "-".repeat(62)));

    file.close().unwrap();
    for logs in [follower.wait(), command(&bed, "logs", &id).run()] {
        let text = logs.succeeded().stdout();
        assert!(text.contains("operator `recite` failed: No such file"), "{text}");
        assert!(text.contains(&format!("`yarn logs -applicationId {id}`")), "{text}");
    }
    assert!(finding("failure", || command(&bed, "status", &id)).contains("No such file"));
    let all = objects(Launch::yarnflow("list").using(&bed).option("-a"));
    assert!(all.iter().any(|it| it["application_id"] == *id && it["status"] == "FAILED"));
}
