//! Flink's own client against a Yarnflow job.

use yarnflow_testbed::{Flink, Testbed};

use crate::monitoring::job::{Job, small};

fn start(bed: &Testbed, authentication: &str) -> Job {
    let launch = small(bed, "endless").set("yarnflow.single-container", true);
    let job = Job::start(bed, launch.set("rest.authentication", authentication));
    job.until_running();
    job
}

/// Runs `flink VERB`, checks its exit code, and gives all that it printed.
#[track_caller]
fn flink(bed: &Testbed, job: &Job, verb: &str, arguments: &[&str], code: i32) -> String {
    let mut command = Flink::fetch().expect("Flink").client();
    command.envs(bed.environment()).env("JVM_ARGS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC");
    command.args([verb, "-t", "yarn-per-job"]);
    command.arg(format!("-Dyarn.application.id={}", job.application)).args(arguments);
    let output = command.output().expect("bash starts");
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert_eq!(output.status.code(), Some(code), "{printed}");
    printed
}

#[track_caller]
fn assert_names_a_savepoint(bed: &Testbed, printed: &str) {
    let path = printed.lines().find_map(|line| line.strip_prefix("Savepoint completed. Path: "));
    let path = path.and_then(|url| url.strip_prefix(&bed.hdfs().url("")));
    assert!(path.is_some_and(|path| !bed.hdfs().list(path).is_empty()), "{printed}");
}

#[test]
#[ignore = "needs the testbed and Flink"]
fn flink_lists_a_job_takes_a_savepoint_and_stops_it() {
    let bed = Testbed::from_env();
    let job = start(&bed, "none");
    let listed = flink(&bed, &job, "list", &[], 0);
    assert!(listed.contains(&format!("{} : endless (RUNNING)", job.id)), "{listed}");

    let target = bed.hdfs().url(&bed.hdfs().unique_path("savepoints"));
    assert_names_a_savepoint(&bed, &flink(&bed, &job, "savepoint", &[&job.id, &target], 0));
    let failed = flink(&bed, &job, "savepoint", &[&job.id, "nowhere://a/b"], 1);
    assert!(failed.contains("Caused by: Yarnflow: ") && failed.contains("nowhere"), "{failed}");

    assert_names_a_savepoint(&bed, &flink(&bed, &job, "stop", &["-p", &target, &job.id], 0));
    assert_eq!(bed.yarn().wait_until_ended(&job.application).final_status, "SUCCEEDED");
}

#[test]
#[ignore = "needs the testbed and Flink"]
fn flink_cancels_a_job() {
    let bed = Testbed::from_env();
    let job = start(&bed, "none");
    let printed = flink(&bed, &job, "cancel", &[&job.id], 0);
    assert!(printed.contains(&format!("Cancelled job {}.", job.id)), "{printed}");
    assert_eq!(bed.yarn().wait_until_ended(&job.application).final_status, "KILLED");
}

mod full {
    use super::*;

    #[test]
    #[ignore = "needs the testbed and Flink"]
    fn flink_is_told_which_setting_would_let_it_cancel() {
        let bed = Testbed::from_env();
        let job = start(&bed, "secret");
        let printed = flink(&bed, &job, "cancel", &[&job.id], 1);
        assert!(printed.contains("-Drest.authentication=none"), "{printed}");
        assert_eq!(job.get("jobs/JOB/status")["status"], "RUNNING");
    }
}
