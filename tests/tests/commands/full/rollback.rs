use std::fs;

use yarnflow_testbed::{Testbed, unique_name, wait_for};
use yarnflow_tests::Launch;

use crate::support::{Named, command, job_on_yarn};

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
