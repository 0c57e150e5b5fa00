//! Kafka jobs on YARN.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use yarnflow_testbed::{Broker, Signal, Testbed, wait_for};
use yarnflow_tests::{Launch, Run, get};

use crate::kafka::scene::{INTERVAL, Scene, await_numbers};

#[derive(Debug, Clone, Copy)]
enum Victim {
    Worker,
    Master,
    Broker,
}

fn small(job: Launch, bed: &Testbed) -> Launch {
    job.on_yarn(bed)
        .set(INTERVAL, "300ms")
        .set("restart-strategy.exponential-delay.max-backoff", "1s")
}

fn await_checkpoints(bed: &Testbed, client: &Run, count: usize) {
    let completed = || bed.logs(client.application_id()).matches("Completed checkpoint ").count();
    let target = completed() + count;
    wait_for("checkpoints", || {
        assert_eq!(client.exit_status(), None, "the job has ended");
        (completed() >= target).then_some(())
    });
}

/// Sets its flag when it is dropped, by a panic too.
struct Done<'a>(&'a AtomicBool);

impl Drop for Done<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Kills each of `victims` in turn, while messages flow.
fn relay_is_exact_despite(victims: &[Victim]) {
    let (scene, bed) = (Scene::alone(), Testbed::from_env());
    let (from, to) = (scene.topic(3), scene.topic(2));
    let client = small(scene.relay(&from, &to, ""), &bed).option("-p2").spawn();
    let (id, done) = (client.application_id(), AtomicBool::new(false));
    let kill = |name: &str| {
        let find = || bed.processes(&id).into_iter().find(|process| process.name() == name);
        let process = wait_for(name, find);
        process.signal(Signal::KILL);
        wait_for("it to exit", || process.directory().is_none().then_some(()));
    };

    let count = thread::scope(|scope| {
        let feeder = scope.spawn(|| {
            let (producer, mut next) = (from.producer(&[]), 0);
            for partition in (0..3).cycle().take_while(|_| !done.load(Ordering::Relaxed)) {
                from.put_by(&producer, partition, next..next + 20);
                next += 20;
            }
            next
        });
        let feeding = Done(&done);
        await_checkpoints(&bed, &client, 4);
        for victim in victims {
            match victim {
                Victim::Worker => kill("taskexecutor"),
                Victim::Master => kill("entrypoint"),
                Victim::Broker => scene.broker.restart().unwrap(),
            }
            await_checkpoints(&bed, &client, 3);
        }
        drop(feeding);
        feeder.join().unwrap()
    });

    // The input itself can repeat a batch: a restarted broker forgets a producer whose timestamps
    // are old and that has no open transaction, and so accepts the feeder's retry.
    let input = from.committed();
    assert_eq!(BTreeSet::from_iter(input.clone()), BTreeSet::from_iter(0..count));
    await_numbers(&client, || to.committed(), input.clone());
    let stop = Launch::yarnflow("stop").using(&bed).arg("-p").arg(scene.path("savepoints"));
    stop.arg(&id).run().succeeded();
    wait_for("the last markers", || (!to.has_open_transaction()).then_some(()));
    assert_eq!(to.committed(), input);
    assert!(bed.logs(&id).contains("Committed the restored transaction"));
}

#[test]
#[ignore = "needs the testbed and a broker"]
fn relay_copies_each_message_once_though_a_worker_the_master_and_the_broker_are_killed() {
    relay_is_exact_despite(&[Victim::Worker, Victim::Master, Victim::Broker, Victim::Worker]);
}

#[test]
#[ignore = "needs the testbed and a broker"]
fn a_new_master_without_a_checkpoint_starts_at_the_first_ones_latest() {
    let (scene, bed) = (Scene::new(), Testbed::from_env());
    let (from, to) = (scene.topic(1), scene.topic(1));
    from.put(0, 1000..1005);
    let job = scene.job("copy", &from.name).on_yarn(&bed).set(INTERVAL, "1h");
    let job = job.set("yarnflow.single-container", true);
    let client = job.args(["--start", "latest", "--to", &to.name]).spawn();
    let id = client.application_id();
    wait_for("the start", || bed.logs(&id).contains("partition 0 from offset 5").then_some(()));
    from.put(0, 0..10);
    await_numbers(&client, || to.committed(), 0..10);

    let master = bed.processes(&id).into_iter().find(|process| process.name() == "entrypoint");
    master.unwrap().signal(Signal::KILL);
    await_numbers(&client, || to.committed(), (0..10).flat_map(|number| [number; 2]));
}

#[test]
#[ignore = "needs the testbed and a broker"]
fn the_master_names_a_silent_partition_and_shows_the_lag_but_no_password() {
    let (scene, bed) = (Scene::new(), Testbed::from_env());
    let topic = scene.topic(2);
    topic.put(0, 0..1000);
    let password = format!("sasl.password={}", Broker::PASSWORD);
    let job = small(scene.job("count", &topic.name), &bed).args(["--property", &password]);
    let client = job.option("-p4").set("taskmanager.numberOfTaskSlots", 4).spawn();
    let (url, job) = (client.rest_url(), format!("jobs/{}", client.job_id()));
    let await_text = |route: &str, text: &str| {
        wait_for(text, || get(&format!("{url}/{route}")).filter(|page| page.contains(text)));
    };
    await_text(&format!("v1/{job}/diagnosis"), &format!("topic {}, partition 1", topic.name));
    await_text("metrics", "operator=\"read_kafka\"} 0");
    await_text("metrics", "yarnflow_operator_pending_records{");

    let logs = bed.logs(client.application_id());
    assert!(!logs.contains("window 0 "));
    let routes =
        [job.clone(), format!("{job}/plan"), format!("{job}/config"), "jobmanager/config".into()];
    let pages: String = routes.iter().filter_map(|it| get(&format!("{url}/v1/{it}"))).collect();
    assert!(pages.contains("read_kafka"));
    assert!(!format!("{pages}{logs}{client}").contains(Broker::PASSWORD));
}

mod full {
    use super::Victim::{Broker, Master, Worker};

    #[test]
    #[ignore = "needs the testbed and a broker"]
    fn relay_copies_each_message_once_through_many_kills() {
        let round = [Worker, Broker, Worker, Master, Worker, Worker];
        super::relay_is_exact_despite(&round.repeat(2));
    }
}
