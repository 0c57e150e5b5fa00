use std::collections::BTreeSet;
use std::fs;
use std::io::Write;

use yarnflow_testbed::{Testbed, binary, unique_name, wait_for};
use yarnflow_tests::{Launch, assert_ledger_is_exact, hdfs_lines};

use crate::commands::support::{Named, command, job_on_yarn, parse};

const COUNT: u64 = 100_000;

#[test]
#[ignore = "needs the testbed"]
fn a_job_keeps_its_state_through_a_refused_a_failed_and_a_good_upgrade() {
    let bed = Testbed::from_env();
    let named = Named(&bed, unique_name("evolving"));
    let [output, savepoints] = ["ledger", "savepoints"].map(|it| bed.hdfs().unique_path(it));
    let args = |build: &str, rate: u64| {
        [build.to_owned(), COUNT.to_string(), rate.to_string(), bed.hdfs().url(&output)]
    };
    let upgrade = || command(&bed, "upgrade", &named.only_live());
    let first = job_on_yarn(&bed, "evolving")
        .option("-d")
        .option("-p2")
        .set("pipeline.name", &named.1)
        .set("execution.checkpointing.interval", "2s")
        .set("execution.checkpointing.savepoint-dir", bed.hdfs().url(&savepoints));
    let first = first.args(args("first", 20)).run().succeeded();
    wait_for("committed output", || hdfs_lines(&bed, &output).pop());

    let refused = upgrade().arg("--").args(args("retyped", 20)).run();
    refused.failed_saying(&["operator `ledger`", " seen`"]);
    assert_eq!(named.only_live(), first.application_id());
    assert_eq!(bed.hdfs().list(&savepoints).len(), 0);

    let failed = upgrade().option("--json").arg("--").args(args("broken", 20)).run();
    let failed = failed.failed_saying(&["rolled back", "this build is broken"]);
    assert_eq!(parse(&failed).last().unwrap()["application_id"], *named.only_live());
    assert_ne!(named.only_live(), first.application_id());

    let directory = tempfile::tempdir().unwrap();
    let new_build = directory.path().join("new-build");
    fs::copy(binary("test-jobs"), &new_build).unwrap();
    fs::File::options().append(true).open(&new_build).unwrap().write_all(b"\0").unwrap();
    let upgraded = upgrade().option("-p3").arg(&new_build).args(args("extended", 20));
    let upgraded = upgraded.run().succeeded();
    assert_eq!(bed.containers(named.only_live()).len(), 1 + 3);
    assert!(!upgraded.stdout().contains(&first.application_id()));
    directory.close().unwrap();
    let keys_so_far = hdfs_lines(&bed, &output).len().min(1000);

    let last = upgrade().option("-p1").arg("--").args(args("extended", 1_000_000));
    let last = last.run().succeeded();
    Launch::yarnflow("attach").using(&bed).arg(last.application_id()).run().succeeded();
    let (timers, lines): (Vec<_>, Vec<_>) =
        hdfs_lines(&bed, &output).into_iter().partition(|line| line.starts_with("timer"));
    assert_ledger_is_exact(&lines, COUNT);
    assert!((1..=keys_so_far).contains(&timers.len()), "{timers:?}");
    assert_eq!(BTreeSet::from_iter(&timers).len(), timers.len(), "a timer fired twice");
    assert!(timers.contains(&"timer 0".to_owned()), "{timers:?}");
}
