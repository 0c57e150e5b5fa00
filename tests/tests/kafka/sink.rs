//! What the sink commits, and what becomes of the transactions of a job that has ended.

use std::path::Path;
use std::{env, fs};

use rdkafka::Message;
use rdkafka::message::{Header, Headers, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer};
use yarnflow_testbed::wait_for;
use yarnflow_tests::{Launch, Topic};

use crate::kafka::scene::{INTERVAL, Scene, await_numbers, resuming};

const ACCEPT_LOSS: &str = "yarnflow.kafka.accept-lost-transactions";

/// The savepoint of a `relay` that has written all of `from`, and committed none of it.
pub(crate) fn uncommitted(scene: &Scene, relay: Launch, from: &Topic, to: &Topic) -> String {
    let running = relay.set(INTERVAL, "0").spawn();
    await_numbers(&running, || to.written(), from.committed());
    scene.end_before_the_commit(running)
}

#[test]
#[ignore = "needs a broker"]
fn keys_headers_times_and_tombstones_are_copied_and_a_key_goes_where_java_puts_it() {
    let scene = Scene::new();
    let (from, to) = (scene.topic(1), scene.topic(10));
    let producer = from.producer(&[]);
    let headers = OwnedHeaders::new()
        .insert(Header { key: "trace", value: Some(&[0, 255]) })
        .insert(Header { key: "flag", value: None::<&str> });
    let record = || BaseRecord::<str, [u8]>::to(&from.name);
    producer.send(record().key("kafka").payload(&[255]).headers(headers).timestamp(1)).unwrap();
    producer.send(record().key("").timestamp(2)).unwrap();
    producer.send(record().payload(&[]).timestamp(3)).unwrap();
    producer.flush(Topic::TIMEOUT).unwrap();
    scene.relay(&from, &to, "").arg("--once").run().succeeded();

    let contents = |topic: &Topic| {
        let mut messages = topic.messages("read_committed");
        messages.sort_by_key(|it| it.timestamp().to_millis());
        let show = |it: &rdkafka::message::OwnedMessage| {
            let headers = Vec::from_iter(it.headers().iter().flat_map(|all| all.iter()));
            format!("{:?}", (it.key(), it.payload(), it.timestamp(), headers))
        };
        (Vec::from_iter(messages.iter().map(show)), messages[0].partition())
    };
    let (copied, partition) = contents(&to);
    assert_eq!(copied, contents(&from).0);
    // The murmur2 hash of `kafka` is 0xd067cf64.
    assert_eq!(partition, 0x5067_cf64 % 10);
}

#[test]
#[ignore = "needs a broker"]
fn at_least_once_needs_no_checkpoint_and_reports_what_cannot_be_delivered() {
    let scene = Scene::new();
    let (from, to) = (scene.topic(2), scene.topic(2));
    from.put(1, 0..5000);
    let copy = |to: &str| scene.job("copy", &from.name).args(["--to", to]);
    let running = copy(&to.name).args(["--property", "queue.buffering.max.messages=100"]).spawn();
    await_numbers(&running, || to.committed(), 0..5000);

    let impatient = ["--property", "topic.metadata.propagation.max.ms=100"];
    copy("absent").set(INTERVAL, "1s").args(impatient).run().failed_saying(&["no topic absent"]);
}

#[test]
#[ignore = "needs a broker"]
fn a_resumed_job_commits_what_its_savepoint_had_prepared_however_often_it_is_resumed() {
    let scene = Scene::new();
    let (from, to) = (scene.topic(3), scene.topic(2));
    (0..3).for_each(|index| from.put(index, (0..300).skip(index as usize).step_by(3)));
    let relay = || scene.relay(&from, &to, "");
    let savepoint = uncommitted(&scene, relay().option("-p3"), &from, &to);
    assert!(to.committed().is_empty());

    let resumed = || resuming(relay().option("-p2").set(INTERVAL, "100ms"), &savepoint).spawn();
    let first = resumed();
    await_numbers(&first, || to.committed(), 0..300);
    scene.stop(first);
    let second = resumed();
    from.put(0, 300..310);
    await_numbers(&second, || to.committed(), 0..310);
    assert_eq!(to.written(), to.committed());
}

#[test]
#[ignore = "needs a broker"]
fn an_expired_transaction_stops_the_resumed_job_once_and_a_setting_overrides_that() {
    let scene = Scene::new();
    let (from, to) = (scene.topic(1), scene.topic(1));
    from.put(0, 0..10);
    let brief = scene.relay(&from, &to, "transaction.timeout.ms=15000");
    let savepoint = uncommitted(&scene, brief, &from, &to);
    wait_for("the transaction to expire", || (!to.has_open_transaction()).then_some(()));

    let resumed = || resuming(scene.relay(&from, &to, "").set(INTERVAL, "200ms"), &savepoint);
    let refused = resumed().run().failed_saying(&["may be lost", &to.name, ACCEPT_LOSS]);
    assert!(!refused.stderr().contains("Restarting"));
    from.put(0, 10..20);
    let running = resumed().set(ACCEPT_LOSS, true).spawn();
    await_numbers(&running, || to.committed(), 10..20);
    running.wait_for_output("may be lost");
}

#[test]
#[ignore = "needs a broker"]
fn no_checkpoint_stores_a_transaction_that_has_expired_since_an_earlier_one() {
    let scene = Scene::new();
    let (from, to) = (scene.topic(1), scene.topic(1));
    from.put(0, 0..10);
    let running =
        scene.relay(&from, &to, "transaction.timeout.ms=15000").set(INTERVAL, "0").spawn();
    await_numbers(&running, || to.written(), 0..10);
    let savepoint =
        || Launch::yarnflow("savepoint").arg(running.job_id()).arg(scene.path("savepoints")).run();
    savepoint().succeeded();
    wait_for("the transaction to expire", || (!to.has_open_transaction()).then_some(()));

    savepoint().failed_saying(&[]);
    running.wait().failed_saying(&["before a checkpoint was complete"]);
}

#[test]
#[ignore = "needs a broker"]
fn a_write_into_an_expired_transaction_names_the_timeout() {
    let scene = Scene::new();
    let (from, to) = (scene.topic(1), scene.topic(1));
    from.put(0, 0..10);
    let relay = scene.relay(&from, &to, "transaction.timeout.ms=3000 batch.num.messages=10");
    let running = relay.set(INTERVAL, "0").spawn();
    await_numbers(&running, || to.written(), 0..10);
    wait_for("the transaction to expire", || (!to.has_open_transaction()).then_some(()));
    from.put(0, 10..5000);
    let ended = running.wait().failed_saying(&["`transaction.timeout.ms` of 3000"]);
    assert!(!ended.stderr().contains("Purged"));
}

#[test]
#[ignore = "needs a broker"]
fn a_writer_takes_turns_between_a_few_producers() {
    let scene = Scene::new();
    let (from, to) = (scene.topic(1), scene.topic(1));
    let relay = || scene.relay(&from, &to, "debug=eos").set(INTERVAL, "100ms");
    let (running, producer) = (relay().spawn(), from.producer(&[]));
    for number in 0..12 {
        from.put_by(&producer, 0, [number]);
        await_numbers(&running, || to.committed(), 0..=number);
    }
    let producers = running.stderr().matches("Starting idempotent producer").count();
    assert!((1..=4).contains(&producers), "{producers}");
}

#[test]
#[ignore = "needs a broker"]
fn timeouts_that_cannot_work_and_bad_properties_are_refused_at_the_start() {
    let scene = Scene::new();
    let (from, to) = (scene.topic(1), scene.topic(1));
    let refused = |properties: &str, texts: &[&str]| {
        scene.relay(&from, &to, properties).set(INTERVAL, "5s").run().failed_saying(texts)
    };
    refused("transaction.timeout.ms=3600000", &["of 3600000", "transaction.max.timeout.ms"]);
    refused("transaction.timeout.ms=5000", &["must be well above", INTERVAL]);
    refused("transaction.timeout.ms=9999", &["a job that fails", "at least 10000"]);
    let ended = refused("sasl.pasword=hunter2", &["`sasl.pasword`"]);
    assert!(!ended.to_string().contains("hunter2") && !ended.stdout().contains("submitted"));
}

/// Names a new directory, into which a run copies its savepoint.
const GOLDEN_VARIABLE: &str = "YARNFLOW_NEW_GOLDEN";

#[test]
#[ignore = "needs a broker"]
fn every_golden_savepoint_resumes() {
    let scene = Scene::new();
    let [from, to] =
        ["golden-from", "golden-to"].map(|name| Topic::afresh(scene.brokers(), name, 2));
    from.put(0, 0..7);
    if let Some(target) = env::var_os(GOLDEN_VARIABLE) {
        let savepoint = uncommitted(&scene, scene.relay(&from, &to, ""), &from, &to);
        fs::rename(savepoint.trim_start_matches("file://"), target).unwrap();
        return;
    }
    from.put(0, 7..10);
    from.put(1, 10..12);
    let versions = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/kafka/golden"));
    let versions = Vec::from_iter(versions.unwrap().map(|entry| entry.unwrap().path()));
    assert!(!versions.is_empty());
    for golden in versions {
        // This broker has never heard of the stored transaction, nor of the stored topic id.
        let to = Topic::afresh(scene.brokers(), &to.name, 2);
        let relay = scene.relay(&from, &to, "auto.offset.reset=earliest");
        let relay = relay.set(INTERVAL, "200ms").set(ACCEPT_LOSS, true);
        let running = resuming(relay, golden.to_str().unwrap()).spawn();
        running.wait_for_output("restored transaction relay-golden-from-golden-to");
        let has_ids = !golden.ends_with("v1");
        await_numbers(&running, || to.committed(), if has_ids { 0..12 } else { 7..12 });
    }
}
