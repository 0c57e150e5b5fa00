//! The command under the signals of a shell.

use yarnflow_testbed::{Signal, binary};
use yarnflow_tests::Launch;

use crate::clients::scene::Scene;

/// `yarnflow run`, with a signal's handling as GNU's `env` sets it.
fn run_with(handling: &str) -> Launch {
    Launch::new("env").option(handling).option(binary("yarnflow")).option("run")
}

#[test]
#[ignore = "needs the testbed"]
fn a_hangup_cancels_the_job_unless_it_is_ignored() {
    let scene = Scene::new("hangup");
    for (handling, code) in [("--default-signal=HUP", 129), ("--ignore-signal=HUP", 143)] {
        let run = scene.command(run_with(handling)).option("-sae").option("--class=endless");
        let run = run.arg(binary("test-jobs")).spawn();
        run.job_id();
        run.signal(Signal::HUP);
        if code == 143 {
            run.signal(Signal::TERM);
        }
        let ended = run.wait().exited_with(code);
        assert_eq!(scene.bed.yarn().application(ended.application_id()).final_status, "KILLED");
    }
}

#[test]
#[ignore = "needs the built executables"]
fn a_job_runs_although_the_parent_ignores_its_children() {
    let output = tempfile::tempdir().unwrap();
    let run = run_with("--ignore-signal=CHLD").arg(binary("ledger")).args([
        "--count=5",
        "--rate=1000",
        "--output",
    ]);
    let _run = run.arg(output.path()).run().succeeded();
    assert_eq!(yarnflow_tests::local_lines(&output).len(), 5);
}
