//! Kerberos with a standby ResourceManager and a standby NameNode.

use std::time::{Duration, SystemTime};

use yarnflow_hadoop::Configuration;
use yarnflow_testbed::{Pair, Process, Testbed, wait_for};
use yarnflow_tests::Launch;

use crate::kerberos::logins;
use crate::kerberos::renewal::{goes_on, kill_master, kill_worker, stop_as, token_ends};
use crate::kerberos::support::{Credentials, ledger, process};

const NAME_SERVICE: &str = "ha-hdfs:testbed";
const OUTPUT: &str = "/tmp/ledger";
const LAST_MINUTE: Duration = Duration::from_secs(60);

/// The ledger's keytab is on the nodes. Its logs are said to go to the first NameNode by its own
/// address, which makes that a second cluster, and one that the failover takes away for good.
pub(crate) fn jobs_meet_failovers(bed: &Testbed) {
    let site = Configuration::from_directories(&[bed.conf_dir()]).unwrap();
    let first = site.require("dfs.namenode.rpc-address.testbed.namenode").unwrap();
    let logs_service = first.replace("localhost", "127.0.0.1");
    let ledger = ledger(bed, OUTPUT)
        .with_keytab(bed, "user1")
        .set("yarn.security.kerberos.ship-local-keytab", false)
        .set("yarn.security.kerberos.localized-keytab-path", bed.keytab("user1").display())
        .set("flink.yarn.log-aggregation-enable", true)
        .set("flink.yarn.nodemanager.remote-app-log-dir", format!("hdfs://{first}/app-logs"));
    let ledger_run = ledger.run().succeeded();
    let ledger = ledger_run.application_id();
    // With checkpoints, its master would miss the tokens before its worker does.
    let with_ticket = Launch::test_job("endless").on_yarn(bed).option("-d");
    let ticket_run = with_ticket.set("execution.checkpointing.interval", 0).run().succeeded();
    let with_ticket = ticket_run.application_id();
    let unserved = process(bed, &with_ticket, "taskexecutor");
    let ends = || token_ends(&process(bed, &ledger, "taskexecutor"));
    let submitted = ends();
    assert_eq!(Vec::from_iter(submitted.keys()), [&logs_service, NAME_SERVICE]);
    assert!(!bed.hdfs().exists(&format!("/user/user1/.yarnflow/{ledger}/.yarnflow-keytab")));

    assert_eq!(bed.fail_over(Pair::ResourceManagers).unwrap(), "rm");
    let replaced = wait_for("fresh tokens of both clusters", || {
        Some(ends()).filter(|ends| ends.iter().all(|(service, end)| *end > submitted[service]))
    });
    let unusable = token_ends(&unserved)[NAME_SERVICE] - LAST_MINUTE;
    wait_for("the ticket's tokens to be of no use", || {
        (SystemTime::now() > unusable).then_some(())
    });
    assert_eq!(bed.fail_over(Pair::NameNodes).unwrap(), "namenode");
    goes_on(bed, OUTPUT, "both failovers");
    exits_for_want_of_tokens(bed, &with_ticket, &unserved);
    logins::a_token_file_runs_jobs_without_kerberos(bed);

    wait_for("a fresh token of the remaining cluster", || {
        Some(ends()).filter(|ends| ends[NAME_SERVICE] > ends[&logs_service])
    });
    assert!(ends()[&logs_service] >= replaced[&logs_service]);
    assert!(bed.logs(&ledger).contains(&format!("delegation token for hdfs://{first}")));
    wait_for("the first tokens to end", || {
        (SystemTime::now() > submitted[NAME_SERVICE]).then_some(())
    });
    kill_master(bed, &ledger, OUTPUT);
    kill_worker(bed, &ledger, OUTPUT);
    stop_as(bed, "user1", &ledger, OUTPUT);
}

/// Only its connection to the old NameNode still served the worker.
fn exits_for_want_of_tokens(bed: &Testbed, application: &str, worker: &Process) {
    wait_for("the worker to exit", || worker.directory().is_none().then_some(()));
    let container = bed.containers(application).into_iter().find(|it| it.id == worker.container);
    let log: String = container.unwrap().logs().into_values().collect();
    assert!(log.contains("cannot get fresh HDFS tokens from"), "{log}");
    let killed = bed.tool("yarn-app").args(["-kill", application]).output().unwrap();
    assert!(killed.status.success(), "{killed:?}");
}
