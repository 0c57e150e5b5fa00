//! What `check` and `upgrade` do about tokens.

use yarnflow_testbed::{Testbed, binary, wait_for};
use yarnflow_tests::{Launch, Service, hdfs_lines};

use crate::kerberos::support::{Credentials, ledger};

const EXPIRY: &str = "the job loses access to HDFS at 2";

pub(crate) fn check_tells_when_the_tokens_would_end(bed: &Testbed) {
    let check = || {
        Launch::yarnflow("check").on_yarn(bed).option("--class=endless").arg(binary("test-jobs"))
    };
    assert!(check().run().succeeded().stderr().contains(EXPIRY));
    assert!(!check().with_keytab(bed, "user2").run().succeeded().stderr().contains(EXPIRY));
}

pub(crate) fn an_upgrade_pushes_tokens_to_a_job_in_one_container(bed: &Testbed) {
    let (hdfs, root) = (bed.hdfs(), bed.hdfs().unique_path("upgraded"));
    let output = format!("{root}/output");
    let old = ledger(bed, &output).set("yarnflow.single-container", true);
    let old = old.set("state.savepoints.dir", hdfs.url(&root)).run().succeeded();
    wait_for("the first commit", || hdfs_lines(bed, &output).pop());

    let upgrade = Launch::yarnflow("upgrade").using(bed).option(old.application_id());
    let upgrade = upgrade.set("execution.checkpointing.interval", "1h").spawn();
    let new = upgrade.wait_for_output("Submitted application ");
    // The master has no keytab, so it publishes only what it was given.
    wait_for("pushed tokens", || {
        let files = hdfs.list(&format!("/user/user1/.yarnflow/{new}"));
        files.iter().any(|file| file.name().starts_with("tokens-")).then_some(())
    });
    assert_eq!(upgrade.exit_status(), None);
    assert_eq!(upgrade.stderr().matches(EXPIRY).count(), 1);

    Launch::yarnflow("cancel").using(bed).arg(new).run().succeeded();
    upgrade.wait().failed_saying(&["is not started again", "cancelled"]);
}

/// The service logs in with its own keytab, and acts for its tenant.
pub(crate) fn a_service_recovers_its_tenants_job_from_its_own_crashes(bed: &Testbed) {
    let root = bed.hdfs().unique_path("service");
    bed.hdfs().create_dir(&root);
    bed.hdfs().set_owner(&root, "user1");
    let mut service = Service::start(bed, "user1", &root, |it| it.with_keytab(bed, "scheduler"));
    service.live_through(["submitted", "stopped", "stopping"].map(Some));
}
