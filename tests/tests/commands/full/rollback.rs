use std::fs;

use yarnflow_testbed::{Signal, Testbed, unique_name, wait_for};
use yarnflow_tests::Launch;

use crate::commands::support::{Named, command, job_on_yarn, looking_away};

#[test]
#[ignore = "needs the testbed"]
fn a_keyed_job_returns_with_its_shipped_file_if_the_new_master_cannot_start() {
    let bed = Testbed::from_env();
    let named = Named(&bed, unique_name("shipper"));
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("verse.txt"), "the first verse").unwrap();
    let first = job_on_yarn(&bed, "recite")
        .option("-d")
        .option("--yarnship=verse.txt")
        .set("pipeline.name", &named.1)
        .set("yarnflow.job-key", &named.1)
        .set("yarn.application-attempts", 1)
        .set("execution.checkpointing.interval", "2s")
        .current_dir(&directory);
    let first = first.arg("verse.txt").run().succeeded();
    let recites = |id: &str| {
        wait_for("the verse", || bed.logs(id).contains("the first verse").then_some(()));
    };
    recites(&first.application_id());
    directory.close().unwrap();
    let savepoints = bed.hdfs().url(&bed.hdfs().unique_path("savepoints"));
    let with_savepoints = |upgrade: Launch| upgrade.option("--savepointPath").option(&savepoints);

    let upgrade = with_savepoints(command(&bed, "upgrade", &first.application_id()));
    let failed = upgrade.set("yarnflow.entrypoint.executable", "/usr/bin/false").run();
    let _failed = failed.failed_saying(&["rolled back"]);
    assert_ne!(named.only_live(), first.application_id());
    recites(&named.only_live());

    let by_key = Launch::yarnflow("upgrade").using(&bed).option("--job-key").option(&named.1);
    let rescaled = with_savepoints(by_key).option("-p2").run().succeeded();
    assert_eq!(named.only_live(), rescaled.application_id());
    recites(&named.only_live());
}

/// The upgrade sees neither the checkpoint nor the failure, only the application that has ended.
#[test]
#[ignore = "needs the testbed"]
fn the_old_job_does_not_return_once_the_new_one_has_a_checkpoint() {
    let bed = Testbed::from_env();
    for master_crashes in [false, true] {
        let named = Named(&bed, unique_name("committed"));
        let verse = tempfile::NamedTempFile::new().unwrap();
        let savepoints = bed.hdfs().unique_path("savepoints");
        let old = job_on_yarn(&bed, "recite")
            .option("-d")
            .set("pipeline.name", &named.1)
            .set("restart-strategy.type", "none")
            .set("yarn.application-attempts", 1)
            .set("execution.checkpointing.interval", "1s")
            .set("execution.checkpointing.savepoint-dir", bed.hdfs().url(&savepoints));
        let old = old.arg(verse.path()).run().succeeded();
        let checkpointed = |id: &str| {
            wait_for("a checkpoint", || {
                bed.logs(id).contains("Completed checkpoint").then_some(())
            });
        };
        checkpointed(&old.application_id());

        let upgrade = looking_away(command(&bed, "upgrade", &old.application_id()), |new| {
            checkpointed(new);
            if master_crashes {
                let master = bed.processes(new).into_iter().find(|it| it.name() == "entrypoint");
                master.expect("a master").signal(Signal::KILL);
            } else {
                fs::remove_file(&verse).unwrap();
            }
            assert_eq!(bed.yarn().wait_until_ended(new).final_status, "FAILED");
        });

        let [savepoint] = &bed.hdfs().list(&savepoints)[..] else { panic!("not one savepoint") };
        upgrade.failed_saying(&["is not started again", &savepoint.path]);
        assert_eq!(named.live(), [""; 0]);
    }
}
