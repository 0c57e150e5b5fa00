//! Messages and batches against a topic's `max.message.bytes`.

use crate::kafka::scene::{INTERVAL, Scene, await_numbers};

#[test]
#[ignore = "needs a broker"]
fn small_messages_fit_a_small_limit_also_one_that_is_lowered_and_a_large_one_is_named() {
    let scene = Scene::new();
    let (from, to) = (scene.topic(1), scene.topic(1));
    let producer = from.producer(&[]);
    to.limit_to(100_000);
    from.put_wide(&producer, 0, 0..2000, 1000);
    let running = scene.relay(&from, &to, "").set(INTERVAL, "200ms").spawn();
    await_numbers(&running, || to.committed(), 0..2000);
    assert!(!running.stderr().contains("Restarting"));

    to.limit_to(5000);
    from.put_wide(&producer, 0, 2000..4000, 1000);
    running.wait_for_output("has changed to 5000");
    await_numbers(&running, || to.committed(), 0..4000);

    from.put_wide(&producer, 0, [4000], 6000);
    from.put_wide(&producer, 0, 4001..6000, 1000);
    let ended = running.wait().failed_saying(&["a message is larger", &to.name, "which is 5000"]);
    assert!(!ended.stderr().contains("Purged"));
}

#[test]
#[ignore = "needs a broker"]
fn a_message_over_a_megabyte_goes_to_a_topic_that_takes_it() {
    let scene = Scene::new();
    let (from, to) = (scene.topic(1), scene.topic(1));
    [&from, &to].into_iter().for_each(|topic| topic.limit_to(8 << 20));
    from.put_wide(&from.producer(&[("message.max.bytes", "8000000")]), 0, 0..2, 6 << 20);
    scene.relay(&from, &to, "").arg("--once").run().succeeded();
    assert_eq!(to.committed(), [0, 1]);
}
