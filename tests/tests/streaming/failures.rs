//! Restarts, and exact output across them.

use std::fs;

use yarnflow_testbed::wait_for;
use yarnflow_tests::{Launch, assert_ledger_is_exact, assert_ledger_so_far};

use crate::streaming::site::{Site, local, resuming};

const COUNT: u64 = 3000;

fn ledger(site: &Site, count: u64) -> Launch {
    let job = Launch::test_job("unreliable-ledger").option("-p2");
    job.arg(site.path("out")).arg(site.root()).arg(count.to_string())
}

fn restarting(job: Launch) -> Launch {
    job.set("restart-strategy.exponential-delay.initial-backoff", "10ms")
}

#[test]
#[ignore = "needs the built executables"]
fn the_ledger_is_exact_after_tasks_have_panicked() {
    let (site, faults) = (Site::new(), ["0", "1100", "2300", "2999"]);
    let job = restarting(site.checkpointed(ledger(&site, COUNT)));
    job.args(faults.map(|n| format!("--panic-at={n}"))).run().succeeded();
    assert!(faults.iter().all(|fault| site.path(fault).exists()));
    assert_ledger_is_exact(&site.output(), COUNT);
    assert!(site.hidden_output().is_empty());
}

#[test]
#[ignore = "needs the built executables"]
fn a_job_that_is_killed_before_its_rename_recovers_and_leaves_its_neighbour_alone() {
    let site = Site::new();
    let neighbour = ledger(&site, u64::MAX).arg("--label=neighbour ").spawn();
    // A savepoint closes the neighbour's files, and leaves them hidden.
    let unfinished = wait_for("the neighbour's files", || {
        Launch::yarnflow("savepoint").arg(neighbour.job_id()).arg(site.path("savepoints")).run();
        Some(site.hidden_output()).filter(|files| !files.is_empty())
    });

    let job = restarting(site.checkpointed(ledger(&site, COUNT)));
    job.arg("--die=before-committing").run().succeeded();
    assert!(site.path("died").exists());
    assert_ledger_is_exact(&site.output(), COUNT);
    assert!(unfinished.iter().all(|file| file.exists()));

    site.stop(neighbour, &[]);
    let (neighbours, own): (Vec<_>, Vec<_>) =
        site.output().into_iter().partition(|line| line.starts_with("neighbour "));
    let neighbours = Vec::from_iter(neighbours.iter().map(|line| line.replace("neighbour ", "")));
    assert!(!assert_ledger_so_far(&neighbours).is_empty());
    assert_ledger_is_exact(&own, COUNT);
    assert!(site.hidden_output().is_empty());
}

#[test]
#[ignore = "needs the built executables"]
fn a_job_that_is_given_a_checkpoint_leaves_the_hidden_files_of_the_job_that_took_it() {
    let site = Site::new();
    let job = site.checkpointed(ledger(&site, COUNT)).set("restart-strategy.type", "none");
    let failed = job.arg("--die=after-preparing").run().exited_with(1);
    assert!(site.path("died").exists() && !site.hidden_output().is_empty());
    let (_, checkpoint) = site.newest_checkpoint(&failed).unwrap();
    resuming(ledger(&site, COUNT), &checkpoint).run().succeeded();
    assert_ledger_is_exact(&site.output(), COUNT);
    // For all that the second job knows, the first is still writing them.
    assert!(!site.hidden_output().is_empty());
}

#[test]
#[ignore = "needs the built executables"]
fn a_job_that_is_cancelled_with_a_savepoint_resumes_exactly() {
    let site = Site::new();
    let running = site.checkpointed(ledger(&site, u64::MAX)).spawn();
    site.wait_for_line(&running, "0\t");
    let cancel = Launch::yarnflow("cancel").arg("-s").arg(site.path("savepoints"));
    let cancelled = cancel.arg(running.job_id()).run().succeeded();
    let savepoint = local(cancelled.wait_for_output("Savepoint stored in ").trim_end_matches('.'));
    running.wait().failed_saying(&["was cancelled"]);

    let next = assert_ledger_so_far(&site.output()).last().unwrap() + 1000;
    let resumed = resuming(site.checkpointed(ledger(&site, u64::MAX)), &savepoint).spawn();
    site.wait_for_line(&resumed, &format!("{next}\t"));
    site.wait_for_line(&resumed, &format!("{}\t", next + 1));
    site.stop(resumed, &[]);
    let numbers = assert_ledger_so_far(&site.output());
    assert!((0..next).all(|n| numbers.contains(&n)));
}

#[test]
#[ignore = "needs the built executables"]
fn each_restart_strategy_allows_its_number_of_attempts() {
    let cases = [
        ("none", "", 1),
        ("fixed-delay", "attempts=3 delay=10ms", 4),
        ("failure-rate", "max-failures-per-interval=2 failure-rate-interval=1h delay=10ms", 3),
        ("exponential-delay", "attempts-before-reset-backoff=4 initial-backoff=10ms", 5),
    ];
    for (strategy, settings, attempts) in cases {
        let site = Site::new();
        let job = Launch::test_job("failing").set("restart-strategy.type", strategy);
        let job = settings.split_whitespace().fold(job, |job, setting| {
            job.option(format!("-Drestart-strategy.{strategy}.{setting}"))
        });
        job.arg(site.root()).run().failed_saying(&["operator `map`", "as planned"]);
        assert_eq!(fs::metadata(site.path("attempts")).unwrap().len(), attempts, "{strategy}");
    }
}
