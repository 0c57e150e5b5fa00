//! What a job that sets nothing keeps, and what it says at its end.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use yarnflow_testbed::{binary, wait_for};
use yarnflow_tests::Launch;

use crate::streaming::site::{Site, cancel, entries, local, name, resuming, savepoint_of};

/// It has a `TMPDIR` of its own, so its default checkpoints go with the site.
fn watching(site: &Site) -> Launch {
    Launch::test_job("watching")
        .env("TMPDIR", site.root())
        .arg(site.path("in"))
        .arg(site.path("out"))
}

#[test]
#[ignore = "needs the built executables"]
fn an_endless_job_commits_and_leaves_a_private_checkpoint_to_resume_from() {
    let site = Site::new();
    site.put("in/a", "0\n50\n100\n");
    let running = watching(&site).spawn();
    site.wait_for_line(&running, "window 0 2");
    let cancelling = Launch::yarnflow("cancel").env("TMPDIR", site.root()).arg(running.job_id());
    let said = cancelling.run().succeeded().stderr();
    let (_, command) = said.split_once("yarnflow run -s ").expect("the command that resumes");
    let url = command.split(' ').next().unwrap();
    running.wait().failed_saying(&["was cancelled", url]);

    let checkpoint = local(url);
    assert!(checkpoint.starts_with(site.root()));
    for file in entries(&checkpoint) {
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o077, 0, "{file:?}");
    }

    site.put("in/b", "150\n200\n");
    let resumed = site.checkpointed(watching(&site)).env("TMPDIR", std::env::temp_dir());
    let resumed = resuming(resumed, &checkpoint).spawn();
    site.wait_for_line(&resumed, "window 100 ");
    cancel(resumed);
    assert_eq!(site.output(), ["window 0 2", "window 100 2"]);
}

#[test]
#[ignore = "needs the built executables"]
fn the_last_message_counts_the_dropped_records() {
    let ended = Launch::test_job("dropping").run().succeeded();
    assert!(ended.stderr().contains("dropped 1 late record"), "{}", ended.stderr());
}

#[test]
#[ignore = "needs the built executables"]
fn a_job_that_prints_into_a_closed_pipe_ends() {
    let site = Site::new();
    let mut job = Command::new(binary("test-jobs"));
    job.args(["--job", "two-splits"]).env("TMPDIR", site.root());
    let mut job = job.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    drop(job.stdout.take());
    assert!(!wait_for("the job to end", || job.try_wait().unwrap()).success());
}

#[test]
#[ignore = "needs the built executables"]
fn a_running_job_is_not_resumed_into_its_own_output_but_a_killed_one_is() {
    let site = Site::new();
    site.put("in/a", "0\n50\n100\n");
    let job = || {
        site.checkpointed(Launch::test_job("watching")).arg(site.path("in")).arg(site.path("out"))
    };
    let running = job().spawn();
    site.wait_for_line(&running, "window 0 2");
    let savepoint =
        Launch::yarnflow("savepoint").arg(running.job_id()).arg(site.path("savepoints"));
    let savepoint = local(&savepoint_of(savepoint.run()));
    resuming(job(), &savepoint).run().failed_saying(&["still", "out"]);

    // A killed worker leaves its lease behind.
    let is_lease = |path: &PathBuf| name(path).starts_with(".running-");
    let leases = Vec::from_iter(entries(&site.path("out")).into_iter().filter(is_lease));
    let [lease] = &leases[..] else { panic!("the running job has one lease: {leases:?}") };
    cancel(running);
    fs::write(lease, "").unwrap();
    site.put("in/b", "150\n200\n");
    let resumed = resuming(job(), &savepoint).spawn();
    site.wait_for_line(&resumed, "window 100 ");
    cancel(resumed);
    assert_eq!(site.output(), ["window 0 2", "window 100 2"]);
}

#[test]
#[ignore = "needs the built executables"]
fn an_unchanged_job_with_twins_resumes_and_one_with_other_arguments_does_not() {
    let site = Site::new();
    site.put("in/a", "a\n");
    site.put("in/b", "b\n");
    let job = |inputs: [&str; 2]| {
        let job = site.checkpointed(Launch::test_job("twins")).arg(site.path("out"));
        job.args(inputs.map(|name| site.path(name)))
    };
    let running = job(["in/a", "in/b"]).spawn();
    ["a", "b"].into_iter().for_each(|line| site.wait_for_line(&running, line));
    let savepoint = site.stop(running, &[]);
    resuming(job(["in/b", "in/a"]), &savepoint).run().failed_saying(&["read_text"]);

    site.put("in/a", "a\nc\n");
    let resumed = resuming(job(["in/a", "in/b"]), &savepoint).spawn();
    site.wait_for_line(&resumed, "c");
    site.stop(resumed, &[]);
    assert_eq!(site.output(), ["a", "b", "c"]);
}
