//! A topic, as a plain client of Kafka sees it.

#![expect(clippy::unwrap_used, reason = "a failed call fails its test, and shows the error")]

use std::time::Duration;

use futures::executor::block_on;
use rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, NewPartitions, NewTopic, ResourceSpecifier,
    TopicReplication,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::OwnedMessage;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use yarnflow_testbed::{unique_name, wait_for};

const STEP: Duration = Duration::from_millis(20);

/// A topic. A call that fails panics.
pub struct Topic {
    /// Its name.
    pub name: String,
    config: ClientConfig,
    partitions: i32,
}

impl Topic {
    /// How long a call to the brokers may take.
    pub const TIMEOUT: Duration = Duration::from_secs(120);

    /// A new topic whose name starts with `label`, with the brokers' default replication.
    pub fn create(brokers: &str, label: &str, partitions: i32) -> Self {
        Self::afresh(brokers, &unique_name(label), partitions)
    }

    /// An empty topic of exactly this name.
    pub fn afresh(brokers: &str, name: &str, partitions: i32) -> Self {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", brokers);
        let topic = Self { name: name.into(), config, partitions };
        topic.delete();
        // The tests' timestamps are from 1970.
        let new = NewTopic::new(&topic.name, partitions, TopicReplication::Fixed(-1));
        let new = new.set("retention.ms", "-1");
        block_on(topic.admin().create_topics([&new], &options())).unwrap().remove(0).unwrap();
        topic.wait_for_leaders();
        topic
    }

    /// Deletes it, if it exists.
    pub fn delete(&self) {
        block_on(self.admin().delete_topics(&[&self.name], &options())).unwrap();
    }

    /// Sets its `max.message.bytes`.
    pub fn limit_to(&self, bytes: usize) {
        let (topic, bytes) = (ResourceSpecifier::Topic(&self.name), bytes.to_string());
        let change =
            AlterConfig::new(topic).set("retention.ms", "-1").set("max.message.bytes", &bytes);
        block_on(self.admin().alter_configs([&change], &options())).unwrap().remove(0).unwrap();
        wait_for("the new limit", || {
            let settings = block_on(self.admin().describe_configs([&topic], &options()));
            let settings = settings.unwrap().remove(0).unwrap();
            (settings.get("max.message.bytes")?.value.as_ref() == Some(&bytes)).then_some(())
        });
    }

    /// Writes numbers to a partition through `producer`, with zeros before them up to `width`.
    pub fn put_wide(
        &self,
        producer: &BaseProducer,
        partition: i32,
        numbers: impl IntoIterator<Item = i64>,
        width: usize,
    ) {
        for number in numbers {
            let digits = number.to_string();
            let text = "0".repeat(width - digits.len()) + &digits;
            let record = BaseRecord::<(), _>::to(&self.name).payload(&text).partition(partition);
            producer.send(record).unwrap();
        }
        drain(producer);
    }

    /// Gives it one more partition.
    pub fn add_partition(&mut self) {
        self.partitions += 1;
        let more = NewPartitions::new(&self.name, self.partitions as usize);
        block_on(self.admin().create_partitions([&more], &options())).unwrap().remove(0).unwrap();
        self.wait_for_leaders();
    }

    /// Deletes the messages before `offset` in every partition, as retention does.
    pub fn expire(&self, offset: i64) {
        let before = self.all_at(Offset::Offset(offset));
        block_on(self.admin().delete_records(&before, &options())).unwrap();
    }

    /// An idempotent producer with further `properties`.
    pub fn producer(&self, properties: &[(&str, &str)]) -> BaseProducer {
        self.with(properties).set("enable.idempotence", "true").create().unwrap()
    }

    /// Writes numbers to a partition. Each is its message's key and value, and, plus 1, its time.
    pub fn put(&self, partition: i32, numbers: impl IntoIterator<Item = i64>) {
        self.put_by(&self.producer(&[]), partition, numbers);
    }

    /// As [`Self::put`], through `producer`.
    pub fn put_by(
        &self,
        producer: &BaseProducer,
        partition: i32,
        numbers: impl IntoIterator<Item = i64>,
    ) {
        for number in numbers {
            let text = number.to_string();
            let record = BaseRecord::to(&self.name).key(&text).payload(&text).partition(partition);
            producer.send(record.timestamp(number + 1)).unwrap();
        }
        producer.flush(Self::TIMEOUT).unwrap();
    }

    /// A consumer of all that is and will be committed, with further `properties`.
    pub fn follower(&self, properties: &[(&str, &str)]) -> BaseConsumer {
        let mut config = self.with(properties);
        config.set("group.id", "follower").set("enable.auto.commit", "false");
        let consumer: BaseConsumer = config.create().unwrap();
        consumer.assign(&self.all_at(Offset::Beginning)).unwrap();
        consumer
    }

    /// What a consumer at an isolation level sees now.
    pub fn messages(&self, isolation: &str) -> Vec<OwnedMessage> {
        let consumer = self.consumer("reader", isolation);
        consumer.assign(&self.all_at(Offset::Beginning)).unwrap();
        let (mut messages, mut open) = (Vec::new(), Vec::from_iter(0..self.partitions));
        wait_for("the end of a topic", || {
            while let Some(event) = consumer.poll(STEP) {
                match event {
                    Ok(message) => messages.push(message.detach()),
                    Err(KafkaError::PartitionEOF(ended)) => open.retain(|&it| it != ended),
                    Err(_) => {}
                }
            }
            open.is_empty().then_some(())
        });
        messages
    }

    /// The sorted numbers that are committed.
    pub fn committed(&self) -> Vec<i64> {
        self.numbers("read_committed")
    }

    /// The sorted numbers that were written, in whatever transaction.
    pub fn written(&self) -> Vec<i64> {
        self.numbers("read_uncommitted")
    }

    /// Whether a transaction holds `read_committed` consumers back.
    pub fn has_open_transaction(&self) -> bool {
        self.ends("read_committed") != self.ends("read_uncommitted")
    }

    /// The offset that `group` has committed in each partition.
    pub fn offsets_of(&self, group: &str) -> Vec<Option<i64>> {
        let consumer = self.consumer(group, "read_committed");
        let found =
            consumer.committed_offsets(self.all_at(Offset::Invalid), Self::TIMEOUT).unwrap();
        found.elements().iter().map(|it| it.offset().to_raw().filter(|&raw| raw >= 0)).collect()
    }

    fn numbers(&self, isolation: &str) -> Vec<i64> {
        let number =
            |it: &OwnedMessage| it.payload_view::<str>().unwrap().unwrap().parse().unwrap();
        let mut numbers = Vec::from_iter(self.messages(isolation).iter().map(number));
        numbers.sort_unstable();
        numbers
    }

    fn ends(&self, isolation: &str) -> Vec<i64> {
        let consumer = self.consumer("reader", isolation);
        let end =
            |index| consumer.fetch_watermarks(&self.name, index, Self::TIMEOUT).map(|it| it.1).ok();
        wait_for("the partitions' leaders", || (0..self.partitions).map(end).collect())
    }

    fn wait_for_leaders(&self) {
        self.ends("read_uncommitted");
    }

    fn consumer(&self, group: &str, isolation: &str) -> BaseConsumer {
        let mut config = self.with(&[("group.id", group), ("isolation.level", isolation)]);
        config.set("enable.auto.commit", "false").set("enable.partition.eof", "true");
        config.set("fetch.wait.max.ms", "10").create().unwrap()
    }

    fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.config.create().unwrap()
    }

    fn with(&self, properties: &[(&str, &str)]) -> ClientConfig {
        let mut config = self.config.clone();
        config.extend(properties.iter().map(|&(name, value)| (name.into(), value.into())));
        config
    }

    fn all_at(&self, offset: Offset) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        list.add_partition_range(&self.name, 0, self.partitions - 1);
        list.set_all_offsets(offset).unwrap();
        list
    }
}

/// Waits for deliveries. `flush` would take 100 ms each time.
fn drain(producer: &BaseProducer) {
    while producer.in_flight_count() > 0 {
        producer.poll(Duration::from_millis(1));
    }
}

fn options() -> AdminOptions {
    AdminOptions::new()
        .request_timeout(Some(Topic::TIMEOUT))
        .operation_timeout(Some(Topic::TIMEOUT))
}
