//! The `relay` example on YARN, with a producer before it and a consumer behind it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rdkafka::consumer::BaseConsumer;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use yarnflow_testbed::{Testbed, debug_binary, wait_for};

use crate::{Launch, Streaming, Topic};

/// Each broker leads one.
const PARTITIONS: i32 = 3;
const MESSAGE_INTERVAL: Duration = Duration::from_millis(20);
/// These clients notice a lost broker soon, so that the times that they measure are the job's.
const SHORT_TIMEOUTS: [(&str, &str); 3] = [
    ("socket.timeout.ms", "3000"),
    ("socket.connection.setup.timeout.ms", "3000"),
    ("topic.metadata.refresh.interval.ms", "1000"),
];

pub(super) struct Relay {
    pub(super) job: Streaming,
    from: Topic,
    to: Topic,
    traffic: Traffic,
}

/// A thread that sends the numbers 0, 1, 2 and so on, and counts the copies that are committed.
struct Traffic {
    counts: Arc<Counts>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Counts {
    sent: AtomicI64,
    copied: AtomicI64,
    is_over: AtomicBool,
}

impl Relay {
    pub(super) fn start(bed: &Testbed, settings: &[(&str, &str)]) -> Self {
        let brokers = bed.broker_addresses();
        let [from, to] = ["from", "to"].map(|label| Topic::create(brokers, label, PARTITIONS));
        let traffic = Traffic::start(&from, &to);
        let relay = Launch::new(debug_binary("relay"));
        let relay = relay.args(["--brokers", brokers, "--from", &from.name, "--to", &to.name]);
        Self { job: Streaming::submit_other(bed, relay, settings), from, to, traffic }
    }

    /// How many messages the input has been given.
    pub(super) fn sent(&self) -> i64 {
        self.traffic.counts.sent.load(Ordering::Relaxed)
    }

    /// How many messages the output has committed.
    pub(super) fn copied(&self) -> i64 {
        self.traffic.counts.copied.load(Ordering::Relaxed)
    }

    /// Waits until every broker has every message, so that another one may be lost.
    pub(super) fn await_replicas(&self) {
        let client = self.to.producer(&SHORT_TIMEOUTS);
        wait_for("the brokers to catch up", || {
            let cluster = client.client().fetch_metadata(None, Duration::from_secs(5)).ok()?;
            let mut partitions = cluster.topics().iter().flat_map(|topic| topic.partitions());
            partitions.all(|partition| partition.isr().len() == 3).then_some(())
        });
    }

    pub(super) fn stop_and_assert_exact(self) {
        let Self { job, from, to, mut traffic } = self;
        let sent = traffic.stop();
        let input = from.committed();
        assert!(input.iter().copied().eq(0..sent), "the input is not what was sent");
        wait_for("the last copies", || (to.committed().len() >= input.len()).then_some(()));
        job.stop().run().succeeded();
        job.assert_succeeded();
        wait_for("the last transaction to end", || (!to.has_open_transaction()).then_some(()));
        let output = to.committed();
        let first_difference = output.iter().zip(&input).find(|(copy, number)| copy != number);
        assert_eq!((first_difference, output.len()), (None, input.len()), "the copy differs");
        println!("relay has copied {sent} messages");
    }
}

impl Traffic {
    fn start(from: &Topic, to: &Topic) -> Self {
        let patient = [("message.timeout.ms", "0"), ("request.timeout.ms", "3000")];
        let producer = from.producer(&[&SHORT_TIMEOUTS[..], &patient].concat());
        let (consumer, topic) = (to.follower(&SHORT_TIMEOUTS), from.name.clone());
        let counts = Arc::new(Counts::default());
        let shared = Arc::clone(&counts);
        let thread = thread::spawn(move || exchange(&producer, &topic, &consumer, &shared));
        Self { counts, thread: Some(thread) }
    }

    /// Gives the number of messages that it has sent.
    fn stop(&mut self) -> i64 {
        self.counts.is_over.store(true, Ordering::Relaxed);
        if let Some(thread) = self.thread.take() {
            thread.join().expect("the brokers take every message");
        }
        self.counts.sent.load(Ordering::Relaxed)
    }
}

impl Drop for Traffic {
    fn drop(&mut self) {
        self.counts.is_over.store(true, Ordering::Relaxed);
    }
}

fn exchange(producer: &BaseProducer, topic: &str, consumer: &BaseConsumer, counts: &Counts) {
    for partition in (0..PARTITIONS).cycle() {
        if counts.is_over.load(Ordering::Relaxed) {
            break;
        }
        let number = counts.sent.fetch_add(1, Ordering::Relaxed).to_string();
        let record = BaseRecord::to(topic).key(&number).payload(&number).partition(partition);
        producer.send(record).map_err(|(error, _)| error).expect("the producer has room");
        producer.poll(Duration::ZERO);
        while let Some(event) = consumer.poll(Duration::ZERO) {
            counts.copied.fetch_add(event.is_ok().into(), Ordering::Relaxed);
        }
        thread::sleep(MESSAGE_INTERVAL);
    }
    producer.flush(Topic::TIMEOUT).expect("the brokers answer");
}
