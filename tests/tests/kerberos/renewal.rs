//! Jobs that run for longer than a token can live.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, SystemTime};

use yarnflow_hadoop::{Credentials as TokenFile, Token};
use yarnflow_testbed::{Options, Process, Signal, Testbed, binary, wait_for};
use yarnflow_tests::{Launch, assert_ledger_so_far, hdfs_lines};

use crate::kerberos::support::{Credentials, ledger, process, secure, ticket};

const LIFETIME: Duration = Duration::from_secs(120);

/// The principal of a service's keytab, and the user whom it runs a job for.
const TENANTS: [(&str, &str); 3] = [("user1", "user1"), ("user2", "user2"), ("scheduler", "user2")];

pub(crate) fn cluster(protection: &str) -> Options {
    let lifetime = LIFETIME.as_millis().to_string();
    let keys = [
        "dfs.namenode.delegation.token.max-lifetime",
        "yarn.resourcemanager.delegation.token.max-lifetime",
    ];
    secure(protection, &keys.map(|key| (key, lifetime.as_str())))
}

/// Two jobs have a keytab. Three get their tokens from one process, which deploys them at once.
pub(crate) fn jobs_outlive_their_tokens(bed: &Testbed) {
    let output = |name: &str| format!("/tmp/ledger-{name}");
    let tenants = TENANTS.map(|(who, user)| format!("{who}:{user}:hdfs://{}", output(who)));
    let service = Launch::new(binary("test-jobs")).using(bed).without_ticket(bed);
    let service = service.arg("serve").arg(binary("ledger")).args(tenants).spawn();
    let small = ledger(bed, &output("small")).with_keytab(bed, "user2");
    let small = small.set("yarnflow.single-container", true).spawn();
    let own = ledger(bed, &output("own")).with_keytab(bed, "user1");
    let own = own.set("heartbeat.timeout", "10s").run().succeeded();
    let small = small.wait().succeeded();

    let mut jobs = vec![(own.application_id(), "user1", output("own"), true)];
    for (who, user) in TENANTS {
        jobs.push((service.wait_for_output(&format!("{who} deployed ")), user, output(who), false));
    }
    let first_tokens_ended = SystemTime::now() + LIFETIME;
    thread::scope(|scope| {
        scope.spawn(|| {
            let (application, output) = (small.application_id(), output("small"));
            outlive(bed, &application, &output, first_tokens_ended);
            let container = |name| process(bed, &application, name).container;
            assert_eq!(container("taskexecutor"), container("entrypoint"));
            kill_master(bed, &application, &output);
            // Only YARN knows this, and it tells those who authenticate.
            assert!(bed.logs(&application).contains("the first master was lost: "));
            kill_worker(bed, &application, &output);
            stop_as(bed, "user2", &application, &output);
        });
        for (application, user, output, has_keytab) in &jobs {
            scope.spawn(move || {
                let keytab = format!("/user/{user}/.yarnflow/{application}/.yarnflow-keytab");
                assert_eq!(bed.hdfs().exists(&keytab), *has_keytab);
                outlive(bed, application, output, first_tokens_ended);
                kill_worker(bed, application, output);
                // A frozen master takes a fresh token of the ResourceManager to replace.
                let signal = if *has_keytab { Signal::STOP } else { Signal::KILL };
                lose_master(bed, application, output, signal);
                stop_as(bed, user, application, output);
            });
        }
    });
    service.wait().succeeded();
}

/// The submission's own token of the ResourceManager, which YARN prolongs or leaves alone.
pub(crate) fn the_first_tokens_replace_a_frozen_master(bed: &Testbed) {
    for name in ["ticket", "keytab"] {
        let output = format!("/tmp/ledger-{name}");
        let mut launch = ledger(bed, &output).set("heartbeat.timeout", "8s");
        if name == "keytab" {
            launch = launch
                .with_keytab(bed, "user1")
                .set("yarn.security.kerberos.ship-local-keytab", false)
                .set("flink.yarn.resourcemanager.proxy-user-privileges.enabled", true);
        }
        let run = launch.run().succeeded();
        let application = run.application_id();
        wait_for("the first commit", || hdfs_lines(bed, &output).pop());
        let master = process(bed, &application, "entrypoint");
        master.signal(Signal::STOP);
        wait_for("the master to be stopped", || master.directory().is_none().then_some(()));
        goes_on(bed, &output, "the master's freeze");
        stop_as(bed, "user1", &application, &output);
    }
}

fn outlive(bed: &Testbed, application: &str, output: &str, first_tokens_ended: SystemTime) {
    wait_for("the first commit", || hdfs_lines(bed, output).pop());
    let worker = process(bed, application, "taskexecutor");
    wait_for("the first tokens to end", || (SystemTime::now() > first_tokens_ended).then_some(()));
    // An open connection outlives its token, so commits alone would prove nothing.
    assert!(token_ends(&worker).into_values().min().unwrap() > SystemTime::now());
}

pub(crate) fn kill_worker(bed: &Testbed, application: &str, output: &str) {
    process(bed, application, "taskexecutor").signal(Signal::KILL);
    goes_on(bed, output, "the worker's death");
}

/// The tokens of the submission must have ended.
pub(crate) fn kill_master(bed: &Testbed, application: &str, output: &str) {
    lose_master(bed, application, output, Signal::KILL);
}

fn lose_master(bed: &Testbed, application: &str, output: &str, signal: Signal) {
    let master = process(bed, application, "entrypoint");
    master.signal(signal);
    wait_for("a new master", || {
        (process(bed, application, "entrypoint").id != master.id).then_some(())
    });
    goes_on(bed, output, "the master's death");
    assert!(bed.logs(application).contains("awaiting fresh ones"));
}

pub(crate) fn goes_on(bed: &Testbed, output: &str, after: &str) {
    // One commit may have been under way.
    for _ in 0..2 {
        let count = || hdfs_lines(bed, output).len();
        let before = count();
        wait_for(&format!("a commit after {after}"), || (count() > before).then_some(()));
    }
}

pub(crate) fn stop_as(bed: &Testbed, user: &str, application: &str, output: &str) {
    let stop = Launch::yarnflow("stop").using(bed).env("KRB5CCNAME", ticket(bed, user, "1h"));
    stop.args(["-p", &format!("hdfs:///user/{user}/savepoints"), application]).run().succeeded();

    let numbers = assert_ledger_so_far(&hdfs_lines(bed, output));
    assert!(numbers.iter().copied().eq(0..numbers.len() as u64), "a number is missing");
    assert_eq!(bed.yarn().application(application).user, user);
    assert!(bed.hdfs().files_under(output).iter().all(|file| file.owner == user));
}

/// When each HDFS token of a process ends, by its service.
pub(crate) fn token_ends(process: &Process) -> BTreeMap<String, SystemTime> {
    let file = TokenFile::read(process.environment[TokenFile::FILE_VARIABLE].as_ref()).unwrap();
    let end = |token: Token| (token.service().to_owned(), token.terms().unwrap().ends);
    file.of_kind(Token::HDFS_KIND).map(end).collect()
}
