//! Workers that die, freeze or cannot start.

use std::fs;

use yarnflow_testbed::{Signal, Testbed, binary, wait_for};
use yarnflow_tests::{Launch, Streaming};

use crate::failover::masters::kill_master;

#[test]
#[ignore = "needs the testbed"]
fn killed_and_frozen_workers_are_replaced_by_the_jobs_own_build() {
    let (bed, directory) = (Testbed::from_env(), tempfile::tempdir().unwrap());
    let executable = directory.path().join("ledger");
    fs::copy(binary("ledger"), &executable).unwrap();
    let job = Streaming::submit(&bed, &executable, &[("heartbeat.timeout", "8s")]);
    job.await_checkpoints(2);

    // Another program under the same name, as after a rebuild.
    fs::remove_file(&executable).unwrap();
    fs::copy(binary("wordcount"), &executable).unwrap();
    let (input, output) = (format!("{}/words", job.root), format!("{}/counts", job.root));
    bed.hdfs().put(&input, "a b a");
    Launch::new(&executable)
        .on_yarn(&bed)
        .args(["--input", &bed.hdfs().url(&input), "--output", &bed.hdfs().url(&output)])
        .run()
        .succeeded();

    for signal in [Signal::KILL, Signal::STOP] {
        let [victim, survivor] = job.workers().try_into().unwrap();
        let restarts = job.restarts();
        victim.signal(signal);
        job.await_exit(&victim);
        job.await_checkpoints(2);
        assert!(job.restarts() > restarts);
        assert!(job.worker_ids().contains(&survivor.id));
    }
    job.stop_and_assert_exact();
}

#[test]
#[ignore = "needs the testbed"]
fn a_node_that_fails_launches_is_avoided_until_the_next_master() {
    let bed = Testbed::from_env();
    let broken = bed.node_hosts().remove(0);
    let template = format!(
        "case $NM_HOST%args% in {broken}*taskexecutor) exit 7;; esac; exec %java% %args% %redirects%"
    );
    let job = Streaming::start(&bed, &[("yarn.container-start-command-template", &template)]);
    let failed_launches = || {
        let containers = bed.containers(&job.id).into_iter();
        containers.filter(|it| it.host == broken && !it.id.ends_with("_000001")).count()
    };
    let replace_workers = || {
        job.workers().iter().for_each(|worker| worker.signal(Signal::KILL));
        job.await_checkpoints(2);
    };
    let blacklist = || {
        let attempts = bed.yarn().get(&format!("apps/{}/appattempts", job.id));
        attempts["appAttempts"]["appAttempt"]
            .as_array()?
            .last()
            .map(|it| it["blacklistedNodes"].clone())
    };
    wait_for("a launch on the broken node", || {
        if failed_launches() == 0 {
            replace_workers();
        }
        (failed_launches() > 0).then_some(())
    });
    assert_eq!(blacklist().unwrap(), broken);
    let failed = failed_launches();
    replace_workers();
    assert_eq!(failed_launches(), failed);

    kill_master(&job);
    job.await_checkpoints(2);
    wait_for("the node to be pardoned", || blacklist().filter(|hosts| hosts != &broken));
    job.stop_and_assert_exact();
}
