//! Signals, kills and detached runs.

use rustix::process::{Pid, kill_process};
use yarnflow_testbed::{Signal, Testbed, wait_for};
use yarnflow_tests::{Launch, get_json};

/// A launch command with which a master never gets as far as answering.
const STALLING: &str = "sleep 600; %java% %args% %redirects%";

fn stalled(bed: &Testbed) -> Launch {
    Launch::test_job("endless").on_yarn(bed).set("yarn.container-start-command-template", STALLING)
}

fn wait_until_unstaged(bed: &Testbed, application: &str) {
    let staging = format!("{}/.yarnflow/{application}", bed.hdfs().home());
    wait_for("staging to go", || (!bed.hdfs().exists(&staging)).then_some(()));
}

#[test]
#[ignore = "needs the testbed"]
fn a_signal_before_the_job_answers_kills_the_application() {
    let bed = Testbed::from_env();
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let run = stalled(&bed).option("-d").spawn();
        let id = run.wait_for_output("Submitted application ");
        run.signal(signal);
        // As `timeout` does. The command may have ended by now.
        wait_for("its answer", || run.stderr().contains("withdrawing").then_some(()));
        let _ = kill_process(Pid::from_raw(run.pid() as i32).unwrap(), signal);
        let _ended = run.wait().exited_with(code);
        assert_eq!(bed.yarn().application(&id).final_status, "KILLED");
        wait_until_unstaged(&bed, &id);
    }
}

#[test]
#[ignore = "needs the testbed"]
fn a_kill_during_either_wait_is_reported_in_yarns_words() {
    let bed = Testbed::from_env();
    let running = Launch::test_job("endless").on_yarn(&bed);
    for (job, line) in [(stalled(&bed), "Submitted application "), (running, "with JobID ")] {
        let run = job.spawn();
        run.wait_for_output(line);
        bed.yarn().kill(run.application_id());
        let diagnostics = bed.yarn().application(run.application_id()).diagnostics;
        assert!(diagnostics.contains("killed by user"), "{diagnostics}");
        run.wait().failed_saying(&["killed by user"]);
    }
}

#[test]
#[ignore = "needs the testbed"]
fn a_later_signal_leaves_the_job_running_and_the_printed_command_reattaches() {
    let bed = Testbed::from_env();
    let run = Launch::test_job("endless").on_yarn(&bed).spawn();
    let (id, job) = (run.application_id(), run.job_id());
    run.signal(Signal::INT);
    let run = run.wait().exited_with(130);
    assert!(run.stderr().contains(&format!("yarnflow attach {id}")));

    let attached = Launch::yarnflow("attach").using(&bed).arg(&id).spawn();
    attached.wait_for_output(&job);
    assert_eq!(bed.yarn().application(&id).state, "RUNNING");
    Launch::yarnflow("cancel").using(&bed).arg(&id).run().succeeded();
    attached.wait().failed_saying(&["cancelled"]);
    assert_eq!(bed.yarn().wait_until_ended(&id).final_status, "KILLED");
    wait_until_unstaged(&bed, &id);
}

#[test]
#[ignore = "needs the testbed"]
fn shutdown_on_attached_exit_cancels_instead() {
    let bed = Testbed::from_env();
    let run = Launch::test_job("endless").on_yarn(&bed).option("-sae").spawn();
    run.job_id();
    run.signal(Signal::TERM);
    let run = run.wait().exited_with(143);
    assert_eq!(bed.yarn().wait_until_ended(run.application_id()).final_status, "KILLED");
}

#[test]
#[ignore = "needs the testbed"]
fn a_detached_job_ends_with_no_client_and_a_local_path_draws_a_warning() {
    let bed = Testbed::from_env();
    let output = tempfile::tempdir().unwrap();
    let run = Launch::example("wordcount").on_yarn(&bed).option("-d");
    let run = run.arg("--output").arg(output.path()).run().succeeded();
    let warning = run.wait_for_output("warning: ");
    assert!(warning.contains(output.path().to_str().unwrap()), "{warning}");
    assert_eq!(bed.yarn().wait_until_ended(run.application_id()).final_status, "SUCCEEDED");
    wait_until_unstaged(&bed, &run.application_id());
}

#[test]
#[ignore = "needs the testbed"]
fn a_detached_run_returns_when_the_tracking_url_answers() {
    let bed = Testbed::from_env();
    let run = Launch::test_job("endless").on_yarn(&bed).option("-d").run().succeeded();
    let proxy = bed.yarn().application(run.application_id()).tracking_url;
    for base in [&run.rest_url(), proxy.trim_end_matches('/')] {
        let jobs = get_json(&format!("{base}/v1/jobs/overview")).expect("an answer at once");
        assert_eq!(jobs["jobs"][0]["jid"], run.job_id());
    }
}

#[test]
#[ignore = "needs the built executables"]
fn a_signal_cancels_a_local_run() {
    let run = Launch::test_job("endless").spawn();
    let job = run.job_id();
    run.signal(Signal::INT);
    assert!(run.wait().exited_with(130).stdout().contains(&format!("Cancelled job {job}")));
}
