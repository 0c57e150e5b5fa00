//! Where the source starts and ends, what it finds later, and its watermarks.

use std::fs;

use rdkafka::producer::{BaseRecord, Producer};
use yarnflow_testbed::{unique_name, wait_for};
use yarnflow_tests::{Launch, Run, Topic};

use crate::kafka::scene::{INTERVAL, Scene, await_numbers, printed, resuming};

#[track_caller]
fn assert_reads(job: Launch, expected: impl IntoIterator<Item = i64>) {
    assert_eq!(printed(&job.run().succeeded()), Vec::from_iter(expected));
}

#[test]
#[ignore = "needs a broker"]
fn it_starts_and_ends_at_times_offsets_and_a_groups_offsets() {
    let scene = Scene::new();
    let topic = scene.topic(2);
    topic.put(0, 0..10);
    topic.put(1, 10..20);
    let (group, name) = (unique_name("group"), &topic.name);
    let between = |start: &str, end: &str| {
        let job = scene.job("copy", name).option("-p3").args(["--start", start, "--end", end]);
        job.args(["--property", &format!("group.id={group}")])
    };

    between("committed", "latest").run().failed_saying(&["has committed no offset", name]);
    let from_the_start = ["--property", "auto.offset.reset=earliest"];
    assert_reads(between("committed", "@16").args(from_the_start), 0..15);
    assert_eq!(topic.offsets_of(&group), [Some(10), Some(5)]);
    assert_reads(between("committed", "latest"), 15..20);
    assert_reads(between("@3", "@3"), 0..0);
    assert_eq!(topic.offsets_of(&group), [Some(2), Some(0)]);
    assert_reads(between("@13", "latest"), 12..20);
    assert_reads(between(&format!("{name}=8,0"), &format!("{name}=10,2")), 8..12);
    between(&format!("{name}=8"), "latest").run().failed_saying(&["is given for", "partition 1"]);
    between("earliest", &format!("{name}=1,11")).run().failed_saying(&["it ends at 10"]);
}

#[test]
#[ignore = "needs a broker"]
fn it_reads_only_what_is_committed_in_any_compression_and_passes_the_markers() {
    let scene = Scene::new();
    let (topic, group) = (scene.topic(1), unique_name("group"));
    for (compression, first) in ["gzip", "snappy", "lz4", "zstd"].into_iter().zip((0..).step_by(50))
    {
        topic.put_by(&topic.producer(&[("compression.type", compression)]), 0, first..first + 50);
    }
    let producer = topic.producer(&[("transactional.id", &group)]);
    producer.init_transactions(Topic::TIMEOUT).unwrap();
    producer.begin_transaction().unwrap();
    topic.put_by(&producer, 0, 1000..1010);
    producer.abort_transaction(Topic::TIMEOUT).unwrap();
    producer.begin_transaction().unwrap();
    topic.put_by(&producer, 0, 200..210);
    producer.commit_transaction(Topic::TIMEOUT).unwrap();

    let job = || scene.job("copy", &topic.name).args(["--property", &format!("group.id={group}")]);
    let running = job().set(INTERVAL, "200ms").spawn();
    await_numbers(&running, || printed(&running), 0..210);
    wait_for("the group's offset", || (topic.offsets_of(&group) == [Some(222)]).then_some(()));

    // All that has expired was read, so nothing is amiss.
    let savepoint = scene.stop(running);
    topic.expire(222);
    topic.put(0, 210..215);
    resuming(job().args(["--end", "latest"]), &savepoint).run().failed_saying(&["had no end"]);
    let resumed = resuming(job(), &savepoint).spawn();
    await_numbers(&resumed, || printed(&resumed), 210..215);
}

#[test]
#[ignore = "needs a broker"]
fn a_start_at_latest_misses_nothing_across_a_stop_and_finds_new_partitions_and_topics() {
    let (scene, family) = (Scene::new(), unique_name("family"));
    let mut topic = Topic::create(scene.brokers(), &family, 2);
    topic.put(0, 1000..1005);
    let job = || scene.job("copy", &format!("{family}.*")).args(["--start", "latest"]);
    let running = job().option("-p2").spawn();
    running.wait_for_output("partition 1 from offset 0");
    topic.put(0, 0..5);
    await_numbers(&running, || printed(&running), 0..5);
    let savepoint = scene.stop(running);

    topic.add_partition();
    (0..3).for_each(|index| topic.put(index, (5..10).map(|n| n + 5 * i64::from(index))));
    let resumed = resuming(job().option("-p3"), &savepoint).spawn();
    await_numbers(&resumed, || printed(&resumed), 5..20);

    Topic::create(scene.brokers(), &format!("not-{family}"), 1).put(0, 2000..2005);
    topic.add_partition();
    topic.put(3, 20..25);
    Topic::create(scene.brokers(), &family, 1).put(0, 25..30);
    await_numbers(&resumed, || printed(&resumed), 5..30);
}

#[test]
#[ignore = "needs a broker"]
fn a_start_at_latest_stays_where_it_was_for_a_restart_before_the_first_checkpoint() {
    let scene = Scene::new();
    let (topic, trip) = (scene.topic(1), scene.path("trip"));
    topic.put(0, 1000..1005);
    fs::write(&trip, "").unwrap();
    let job = scene.job("copy", &topic.name).set(INTERVAL, "1h").args(["--start", "latest"]);
    let running = job.arg("--trip").arg(&trip).spawn();
    running.wait_for_output("partition 0 from offset 5");
    topic.put(0, 0..10);
    running.wait_for_output("tripped");
    topic.put(0, 10..20);
    await_numbers(&running, || printed(&running), 0..20);
}

#[test]
#[ignore = "needs a broker"]
fn offsets_that_have_expired_fail_the_job_without_a_restart_unless_the_user_chose_otherwise() {
    let scene = Scene::new();
    let topic = scene.topic(1);
    topic.put(0, 0..10);
    topic.expire(6);
    let from = |offset: u32| {
        let job = scene.job("copy", &topic.name).set(INTERVAL, "1s").args(["--end", "latest"]);
        job.args(["--start", &format!("{}={offset}", topic.name)])
    };
    let place = format!("offset 2 of topic {}, partition 0", topic.name);
    from(2).run().failed_saying(&[&place, "from 6 to 10", "deleted unread", "auto.offset.reset"]);
    assert_reads(from(2).args(["--property", "auto.offset.reset=earliest"]), 6..10);
    scene.job("copy", "absent").set(INTERVAL, "1s").run().failed_saying(&["has no topic absent"]);
}

#[test]
#[ignore = "needs a broker"]
fn a_deleted_topic_fails_the_job_without_a_restart_unless_the_user_chose_otherwise() {
    let (scene, family) = (Scene::new(), unique_name("family"));
    let [gone, kept] = [(); 2].map(|()| Topic::create(scene.brokers(), &family, 1));
    gone.put(0, 0..5);
    let job = || {
        let job = scene.job("copy", &format!("{family}.*")).set(INTERVAL, "200ms");
        job.args(["--property", "topic.metadata.propagation.max.ms=100"])
    };
    let strict = job().spawn();
    let lenient = job().args(["--property", "auto.offset.reset=earliest"]).spawn();
    [&strict, &lenient].into_iter().for_each(|job| await_numbers(job, || printed(job), 0..5));

    gone.delete();
    strict.wait().failed_saying(&[&gone.name, "has been deleted", "auto.offset.reset"]);
    lenient.wait_for_output("has been deleted");
    kept.put(0, 5..10);
    await_numbers(&lenient, || printed(&lenient), 0..10);
}

#[test]
#[ignore = "needs a broker"]
fn a_message_that_cannot_be_decoded_fails_the_job_with_its_place_or_goes_to_a_side_output() {
    let scene = Scene::new();
    let topic = scene.topic(2);
    let producer = topic.producer(&[]);
    topic.put_by(&producer, 1, 0..3);
    producer.send(BaseRecord::<(), _>::to(&topic.name).partition(1).payload("{")).unwrap();
    topic.put_by(&producer, 1, 3..5);
    let job = || scene.job("copy", &topic.name).set(INTERVAL, "1s").args(["--end", "latest"]);
    let place = format!("topic {}, partition 1, offset 3", topic.name);
    job().run().failed_saying(&[&place]);
    assert_eq!(job().arg("--tolerant").run().succeeded().stdout().matches(&place).count(), 1);
}

#[test]
#[ignore = "needs a broker"]
fn each_partition_has_a_watermark_and_only_one_that_has_caught_up_goes_idle() {
    let scene = Scene::new();
    let topic = scene.topic(3);
    topic.put_by(&topic.producer(&[("batch.num.messages", "100")]), 0, 0..20_001);
    topic.put(1, (0..20_001).step_by(100));
    // The third is silent, and the first often waits longer than the timeout for a small fetch.
    let job = scene.job("count", &topic.name).option("-p4").arg("--idle-after=1ms");
    let running = job.args(["--property", "max.partition.fetch.bytes=1000"]).spawn();
    running.wait_for_output("window 19900 ");
    let stdout = running.stdout();
    let full = stdout.lines().filter(|line| line.contains("window ") && line.ends_with(" 101"));
    assert_eq!(full.count(), 200);
}

/// Waits for the windows of 100 ms before `end`, and asserts that each has a message for each ms.
#[track_caller]
fn assert_full_windows(job: &Run, end: i64) {
    job.wait_for_output(&format!("window {} ", end - 100));
    let stdout = job.stdout();
    let rows = stdout.lines().filter_map(|line| Some(line.split_once("window ")?.1.to_owned()));
    let full = (0..end).step_by(100).map(|start| format!("{start} 100"));
    assert_eq!(Vec::from_iter(rows), Vec::from_iter(full));
}

#[test]
#[ignore = "needs a broker"]
fn the_first_messages_of_new_partitions_are_not_late() {
    let scene = Scene::new();
    let mut topic = scene.topic(1);
    let producer = topic.producer(&[("topic.metadata.refresh.interval.ms", "20")]);
    topic.put_by(&producer, 0, 0..101);
    // The first new partition goes to a task that is idle, and the second to one that is not.
    let running = scene.job("count", &topic.name).option("-p2").spawn();
    assert_full_windows(&running, 100);
    for (count, from) in [(2, 101), (3, 501)] {
        topic.add_partition();
        for index in 0..count {
            let times =
                (from..from + 400).filter(|time| time % i64::from(count) == i64::from(index));
            topic.put_wide(&producer, index, times, 3);
        }
    }
    (0..3).for_each(|index| topic.put_by(&producer, index, [999]));
    assert_full_windows(&running, 900);
}

#[test]
#[ignore = "needs a broker"]
fn a_partition_with_an_open_transaction_does_not_go_idle() {
    let scene = Scene::new();
    let topic = scene.topic(2);
    let producer = topic.producer(&[("transactional.id", &topic.name)]);
    producer.init_transactions(Topic::TIMEOUT).unwrap();
    producer.begin_transaction().unwrap();
    topic.put_by(&producer, 1, (1..200).step_by(2));
    topic.put(0, (0..=200).step_by(2));
    let job = scene.job("count", &topic.name).set(INTERVAL, "200ms");
    let running = job.arg("--idle-after=1ms").spawn();
    running.wait_for_output("Completed checkpoint 15 ");
    producer.commit_transaction(Topic::TIMEOUT).unwrap();
    assert_full_windows(&running, 200);
}

#[test]
#[ignore = "needs a broker"]
fn each_task_loads_a_topic_as_a_lookup_table_and_a_refresh_sees_its_new_messages() {
    let scene = Scene::new();
    let topic = scene.topic(3);
    topic.put(0, 0..3);
    topic.put(2, 3..5);
    let job = scene.job("look-up", &topic.name).option("-p2").set("restart-strategy.type", "none");
    let running = job.args(["--end", "latest"]).spawn();
    let found = || {
        let mut found = printed(&running);
        found.dedup();
        found
    };
    await_numbers(&running, found, 0..5);
    topic.put(1, 5..10);
    await_numbers(&running, found, 0..10);
    Launch::yarnflow("cancel").arg(running.job_id()).run().succeeded();
}
