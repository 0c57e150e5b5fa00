//! Whose open transactions a job aborts, of those with its prefix.

use std::fs;

use rdkafka::producer::{BaseProducer, Producer};
use yarnflow_testbed::wait_for;
use yarnflow_tests::{Launch, Topic};

use crate::kafka::scene::{INTERVAL, Scene, await_numbers, resuming};
use crate::kafka::sink::uncommitted;

/// Leaves a transaction open on `to`, as an attempt of `job` that has died would.
fn leave_open(from: &Topic, to: &Topic, job: &str) -> BaseProducer {
    let id = format!("relay-{}-{}-{}:{job}-dead-1:0", from.name, to.name, from.name.len());
    let producer = to.producer(&[("transactional.id", &id), ("transaction.timeout.ms", "900000")]);
    producer.init_transactions(Topic::TIMEOUT).unwrap();
    producer.begin_transaction().unwrap();
    to.put_by(&producer, 0, [1000]);
    producer
}

#[test]
#[ignore = "needs a broker"]
fn a_job_leaves_alone_a_running_job_and_a_savepoint_with_its_prefix() {
    let scene = Scene::new();
    let (from, to) = (scene.topic(1), scene.topic(1));
    from.put(0, 0..10);
    let times = |count| (0..10).flat_map(move |number| vec![number; count]);
    let relay = || scene.relay(&from, &to, "");
    let savepoint = uncommitted(&scene, relay(), &from, &to);
    let running = relay().set(INTERVAL, "5min").spawn();
    await_numbers(&running, || to.written(), times(2));

    let third = relay().arg("--once").run().succeeded();
    assert_eq!(third.stderr().matches("Another job has the transaction").count(), 2);
    scene.stop(running);
    let resumed = resuming(relay(), &savepoint).spawn();
    await_numbers(&resumed, || to.committed(), times(3));
}

#[test]
#[ignore = "needs a broker"]
fn what_an_earlier_attempt_left_open_is_aborted() {
    let scene = Scene::new();
    let (from, to) = (scene.topic(1), scene.topic(1));
    from.put(0, 0..10);
    let running = scene.relay(&from, &to, "").set(INTERVAL, "5min").spawn();
    await_numbers(&running, || to.written(), 0..10);
    let _dead = leave_open(&from, &to, &running.job_id());

    scene.stop(running);
    wait_for("the markers", || (!to.has_open_transaction()).then_some(()));
    assert_eq!(to.committed(), Vec::from_iter(0..10));
}

mod full {
    use super::*;

    #[test]
    #[ignore = "needs a broker"]
    fn a_job_that_goes_on_from_a_checkpoint_aborts_what_that_checkpoints_job_left_open() {
        let scene = Scene::new();
        let (from, to, checkpoints) = (scene.topic(2), scene.topic(1), scene.path("checkpoints"));
        from.put(0, 0..10);
        let relay = || scene.relay(&from, &to, "").set(INTERVAL, "200ms");
        let retained = "execution.checkpointing.externalized-checkpoint-retention";
        let first = relay().set("execution.checkpointing.dir", checkpoints.display());
        let first = first.set(retained, "RETAIN_ON_CANCELLATION").spawn();
        await_numbers(&first, || to.committed(), 0..10);
        let job = first.job_id();
        Launch::yarnflow("cancel").arg(&job).run().succeeded();
        first.wait().failed_saying(&["was cancelled"]);
        let _dead = leave_open(&from, &to, &job);

        let kept = fs::read_dir(checkpoints.join(job)).unwrap().map(|it| it.unwrap().path());
        let checkpoint = kept.filter(|it| it.join("_metadata").exists()).last().unwrap();
        from.put(1, 10..20);
        let resumed = resuming(relay().option("-p2"), checkpoint.to_str().unwrap()).spawn();
        await_numbers(&resumed, || to.committed(), 0..20);
        resumed.wait_for_output("Aborted the transaction");
    }
}
