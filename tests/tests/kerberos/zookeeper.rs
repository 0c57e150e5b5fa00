//! Masters that are elected in a ZooKeeper which demands Kerberos.

use yarnflow_testbed::{Signal, Testbed, wait_for};
use yarnflow_tests::Launch;

use crate::kerberos::support::{Credentials, ledger, process, ticket};

const LEADER: &str = "/yarnflow/orders/leader";

pub(crate) fn only_the_jobs_user_changes_its_nodes(bed: &Testbed) {
    let run = elected(bed, "orders").with_keytab(bed, "user1").run().succeeded();
    let first = next_leader(bed, "");
    let refusal = as_user2(bed, &["delete", LEADER]);
    assert!(refusal.contains("Insufficient permission"), "{refusal}");
    let acl = as_user2(bed, &["getAcl", LEADER]);
    assert!(acl.contains("'world,'anyone\n: r\n") && acl.contains("'sasl,'user1"), "{acl}");

    process(bed, &run.application_id(), "entrypoint").signal(Signal::KILL);
    next_leader(bed, &first);
    Launch::yarnflow("cancel").using(bed).arg(run.application_id()).run().succeeded();
    assert_eq!(bed.zookeeper().nodes(), ["/yarnflow"]);
}

pub(crate) fn a_job_that_cannot_log_in_says_why(bed: &Testbed) {
    let job = || elected(bed, "anonymous");
    job().run().failed_saying(&["security.kerberos.login.keytab", "no delegation token"]);
    let diagnostics = failure(bed, job().set("zookeeper.sasl.disable", true));
    assert!(diagnostics.contains("demands a Kerberos login"), "{diagnostics}");
}

pub(crate) fn a_job_refuses_a_node_that_another_user_controls(bed: &Testbed) {
    as_user2(bed, &["create", "/taken", "", "world:anyone:cr,auth::cdrwa"]);
    let job = elected(bed, "taken").set("high-availability.zookeeper.path.root", "/");
    let diagnostics = failure(bed, job.with_keytab(bed, "user1"));
    assert!(diagnostics.contains("belongs to another user"), "{diagnostics}");
}

fn elected(bed: &Testbed, cluster: &str) -> Launch {
    ledger(bed, &bed.hdfs().unique_path("ledger"))
        .set("high-availability.type", "zookeeper")
        .set("high-availability.zookeeper.quorum", bed.zookeeper().quorum())
        .set("high-availability.cluster-id", cluster)
}

/// A detached client may return before its master gives up.
fn failure(bed: &Testbed, job: Launch) -> String {
    let run = job.run();
    bed.yarn().wait_until_ended(run.application_id()).diagnostics
}

fn next_leader(bed: &Testbed, former: &str) -> String {
    wait_for("a leader", || {
        let mut nodes = bed.zookeeper().ephemeral_nodes().into_iter();
        nodes.find(|(session, path)| path == LEADER && session != former).map(|node| node.0)
    })
}

/// All that ZooKeeper's own shell prints.
fn as_user2(bed: &Testbed, command: &[&str]) -> String {
    let mut shell = bed.tool("zk");
    let output =
        shell.env("KRB5CCNAME", ticket(bed, "user2", "1h")).args(command).output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}
