//! An offset is applied only to the log that it was read in.

use yarnflow_tests::{Launch, Topic};

use crate::kafka::scene::{INTERVAL, Scene, await_numbers, printed, resuming};

const GO_ON: [&str; 2] = ["--property", "auto.offset.reset=earliest"];

/// The savepoint of a `job` that has read ten messages of `topic`.
fn after_ten(scene: &Scene, topic: &Topic, job: Launch) -> String {
    topic.put(0, 0..10);
    let running = job.spawn();
    await_numbers(&running, || printed(&running), 0..10);
    scene.stop(running)
}

#[test]
#[ignore = "needs a broker"]
fn a_topic_that_was_made_again_is_refused_by_a_resumed_job_or_read_from_its_start() {
    let scene = Scene::new();
    let topic = scene.topic(2);
    let job = || scene.job("copy", &topic.name).set(INTERVAL, "1s");
    let savepoint = after_ten(&scene, &topic, job());
    Topic::afresh(scene.brokers(), &topic.name, 1).put(0, 100..130);

    let refused = resuming(job(), &savepoint).run();
    let refused = refused.failed_saying(&[&topic.name, "made again", "auto.offset.reset"]);
    assert!(printed(&refused).is_empty() && !refused.stderr().contains("Restarting"));
    let lenient = resuming(job().args(GO_ON), &savepoint).spawn();
    await_numbers(&lenient, || printed(&lenient), 100..130);
}

#[test]
#[ignore = "needs a broker"]
fn a_running_job_notices_a_topic_that_was_made_again_and_filled_between_two_fetches() {
    let scene = Scene::new();
    let topic = scene.topic(1);
    topic.put(0, 0..10);
    let job = || scene.job("copy", &topic.name).args(["--property", "fetch.error.backoff.ms=5000"]);
    let (strict, lenient) = (job().spawn(), job().args(GO_ON).spawn());
    [&strict, &lenient].into_iter().for_each(|job| await_numbers(job, || printed(job), 0..10));

    Topic::afresh(scene.brokers(), &topic.name, 1).put(0, 10..40);
    await_numbers(&lenient, || printed(&lenient), 0..40);
    assert_eq!(printed(&strict.wait().failed_saying(&["made again"])), Vec::from_iter(0..10));
}

mod full {
    use yarnflow_testbed::{Broker, Options};

    use super::*;

    #[test]
    #[ignore = "needs a broker"]
    fn a_topic_of_the_same_name_in_another_cluster_is_refused() {
        let (scene, bed) = (Scene::new(), Options::default().start_temporary_kafka().unwrap());
        let (topic, other) = (scene.topic(1), Broker::of(&bed));
        let savepoint = after_ten(&scene, &topic, scene.job("copy", &topic.name));
        let brokers = other.address("PLAINTEXT");
        Topic::afresh(brokers, &topic.name, 1).put(0, 100..130);

        let moved = ["--property", &format!("bootstrap.servers={brokers}")];
        let resumed = resuming(scene.job("copy", &topic.name).args(moved), &savepoint);
        assert!(printed(&resumed.run().failed_saying(&["are the cluster"])).is_empty());
    }
}
