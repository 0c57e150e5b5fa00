//! Masters that are elected in a real ZooKeeper.

use serde_json::Value;
use yarnflow_testbed::{Options, Signal, TemporaryTestbed, wait_for};
use yarnflow_tests::{Launch, Run, assert_ledger_so_far, get_json};

use crate::clients::scene::Scene;

const LEADER: &str = "/site/jobs/orders/leader";

fn elect_in_zookeeper(scene: &mut Scene) -> TemporaryTestbed {
    let server = Options::default().start_temporary_zookeeper().expect("ZooKeeper starts");
    scene.set("high-availability.type", "zookeeper");
    scene.set("high-availability.zookeeper.quorum", server.zookeeper().quorum());
    scene.set("high-availability.zookeeper.path.root", "/site/jobs");
    scene.set("high-availability.cluster-id", "orders");
    server
}

/// Waits for a session other than `former` to hold the leader's node, and gives it.
fn next_leader(server: &TemporaryTestbed, former: &str) -> String {
    wait_for("a leader", || {
        let zookeeper = Some(server.zookeeper()).filter(|it| it.is_serving())?;
        let mut nodes = zookeeper.ephemeral_nodes().into_iter();
        nodes
            .find(|(session, path)| path == LEADER && session != former)
            .map(|(session, _)| session)
    })
}

fn published_url(server: &TemporaryTestbed) -> String {
    let leader: Value = serde_json::from_str(&server.zookeeper().read(LEADER)).expect("JSON");
    format!("http://{}", leader["rest"].as_str().expect("an address"))
}

fn assert_nothing_restarted(scene: &Scene, run: &Run) {
    let url = format!("{}/v1/jobs/{}/checkpoints", run.rest_url(), run.job_id());
    let checkpoints = get_json(&url).expect("the first master answers");
    assert_eq!(checkpoints["counts"]["restored"], 0);
    assert_eq!(scene.bed.containers(run.application_id()).len(), 2);
}

#[test]
#[ignore = "needs the testbed"]
fn the_leader_is_published_outlasts_a_restart_of_zookeeper_is_succeeded_and_leaves_no_node() {
    let mut scene = Scene::new("elected");
    let server = elect_in_zookeeper(&mut scene);
    let run = scene.ledger(1 << 20, 50).spawn();
    scene.wait_for_a_commit();
    let session = next_leader(&server, "");
    assert_eq!(published_url(&server), run.rest_url());

    server.stop_daemon("zookeeper").unwrap();
    scene.wait_for_a_commit();
    server.start_daemon("zookeeper").unwrap();
    next_leader(&server, "");
    scene.wait_for_a_commit();
    assert_nothing_restarted(&scene, &run);

    scene.process(&run.application_id(), "entrypoint").signal(Signal::KILL);
    next_leader(&server, &session);
    scene.wait_for_a_commit();
    let successor = published_url(&server);
    assert_ne!(successor, run.rest_url());
    assert!(get_json(&format!("{successor}/v1/jobs/{}/status", run.job_id())).is_some());

    scene.command(Launch::yarnflow("cancel")).arg(run.application_id()).run().succeeded();
    assert_eq!(server.zookeeper().nodes(), ["/site", "/site/jobs"]);
    assert_ledger_so_far(&scene.output());
}

#[test]
#[ignore = "needs the testbed"]
fn zookeeper_without_a_quorum_is_refused_before_anything_is_submitted() {
    let scene = Scene::new("no-quorum");
    let run = scene.command(Launch::test_job("endless")).set("high-availability", "zookeeper");
    run.run().failed_saying(&["high-availability.zookeeper.quorum"]);
    assert!(scene.applications().is_empty());
}

mod full {
    use super::*;

    #[test]
    #[ignore = "needs the testbed"]
    fn an_expired_session_restarts_nothing_and_a_job_that_is_not_elected_says_why() {
        let mut scene = Scene::new("expired");
        let server = elect_in_zookeeper(&mut scene);
        scene.set("high-availability.zookeeper.client.session-timeout", "5s");
        let other = || scene.command(Launch::test_job("endless")).run();
        let run = scene.ledger(1 << 20, 50).spawn();
        scene.wait_for_a_commit();
        other().failed_saying(&["another master leads", LEADER]);
        let session = next_leader(&server, "");

        server.stop_daemon("zookeeper").unwrap();
        other().failed_saying(&["cannot use ZooKeeper", server.zookeeper().quorum()]);
        scene.wait_for_a_commit();
        server.start_daemon("zookeeper").unwrap();
        next_leader(&server, "");

        // A server that restarts prolongs every session, so only a silent master's expires.
        let nodes = || server.zookeeper().ephemeral_nodes();
        let master = scene.process(&run.application_id(), "entrypoint");
        master.signal(Signal::STOP);
        wait_for("the session to expire", || nodes().is_empty().then_some(()));
        master.signal(Signal::CONT);
        next_leader(&server, &session);
        assert_nothing_restarted(&scene, &run);

        scene.bed.yarn().kill(run.application_id());
        wait_for("the killed leader's node to go", || nodes().is_empty().then_some(()));
    }
}
