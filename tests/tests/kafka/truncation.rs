//! A partition that has lost its last messages.

use std::fs::File;

use yarnflow_tests::{Launch, Topic};

use crate::kafka::scene::{INTERVAL, Scene, await_numbers, printed, resuming};

const GO_ON: [&str; 2] = ["--property", "auto.offset.reset=earliest"];
/// The broker holds the first fetch back, for want of so many bytes.
const STALL: [&str; 4] =
    ["--property", "fetch.min.bytes=1000000", "--property", "fetch.wait.max.ms=290000"];

fn bounded(scene: &Scene, topic: &Topic) -> Launch {
    scene.job("copy", &topic.name).args(["--end", "latest"])
}

/// Writes 15 messages, and gives what cuts the last five off.
fn ten_and_five<'a>(scene: &'a Scene, topic: &'a Topic) -> impl FnOnce() + 'a {
    let segment = format!("kafka/{}-0/00000000000000000000.log", topic.name);
    let segment =
        File::options().write(true).open(scene.broker.bed().root().join(segment)).unwrap();
    topic.put(0, 0..10);
    let ten_messages = segment.metadata().unwrap().len();
    topic.put(0, 10..15);
    // As after the election of a replica that had fallen behind.
    move || {
        scene.broker.bed().stop_daemon("kafka").unwrap();
        segment.set_len(ten_messages).unwrap();
        scene.broker.restart().unwrap();
        assert_eq!(topic.committed(), Vec::from_iter(0..10));
    }
}

#[test]
#[ignore = "needs a broker"]
fn a_resumed_job_notices_that_other_messages_have_taken_the_offsets_that_it_had_read() {
    let scene = Scene::alone();
    let topic = scene.topic(1);
    let cut_off = ten_and_five(&scene, &topic);
    let job = || scene.job("copy", &topic.name).set(INTERVAL, "1s");
    let running = job().spawn();
    await_numbers(&running, || printed(&running), 0..15);
    let savepoint = scene.stop(running);
    cut_off();
    topic.put(0, 100..110);

    let refused = resuming(job(), &savepoint).run().failed_saying(&["offset 15", "were cut off"]);
    assert!(printed(&refused).is_empty());
    let lenient = resuming(job().args(GO_ON), &savepoint).spawn();
    await_numbers(&lenient, || printed(&lenient), 100..110);
}

#[test]
#[ignore = "needs a broker"]
fn a_log_that_was_cut_off_fails_the_job_unless_the_user_chose_otherwise() {
    let scene = Scene::alone();
    let topic = scene.topic(1);
    let cut_off = ten_and_five(&scene, &topic);
    let running = bounded(&scene, &topic).args(STALL).spawn();
    running.wait_for_output("partition 0 from offset 0");
    let savepoint = scene.stop(running);

    cut_off();

    let resumed = || resuming(bounded(&scene, &topic), &savepoint);
    resumed().run().failed_saying(&[&topic.name, "up to offset 15, but now ends at 10"]);
    let lenient = resumed().args(GO_ON).run().succeeded();
    assert_eq!(printed(&lenient), Vec::from_iter(0..10));
    assert!(lenient.stderr().contains("messages were cut off"));
}

#[test]
#[ignore = "needs a broker"]
fn last_offsets_that_hold_no_message_are_not_waited_for() {
    let scene = Scene::new();
    let topic = scene.topic(1);
    topic.put(0, 0..10);
    topic.expire(10);
    let job = bounded(&scene, &topic).args(["--start", &format!("{}=2", topic.name)]);
    let ended = job.args(GO_ON).run().succeeded();
    assert!(printed(&ended).is_empty());
    assert!(!ended.stderr().contains("cut off"));
}
