//! The Kafka sink.

mod leftovers;
mod limit;
mod producer;
mod transactions;

use std::fmt;
use std::time::Duration;

use rdkafka::ClientConfig;
use serde::{Deserialize, Serialize};
use yarnflow_dataflow::{Checkpoint, Context, Environment, Result, Sink, SinkWriter, Timestamp};

use self::leftovers::Job;
use self::limit::Limit;
use self::producer::Producer;
use self::transactions::Transactions;
use super::settings::SILENCE_TIMEOUT;
use super::wire::Transaction;
use super::{Kafka, Message, check_topic, is_legal_name};
use crate::format::Encode;

/// The most that a broker allows by default.
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(15 * 60);
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(120);
const QUEUE_KIB: usize = 32 << 10;
const LONGEST_PREFIX: usize = 1000;

/// A sink that writes [`Message`]s to a topic, with their values encoded by a format.
///
/// ```
/// # use yarnflow_connectors::format::Utf8;
/// # use yarnflow_connectors::kafka::{Kafka, KafkaSink, Message};
/// # fn job(counts: yarnflow_dataflow::Stream<(String, u64)>) {
/// let kafka = Kafka::new("broker:9092");
/// counts
///     .map(|(word, count)| Message::new(count).with_key(word))
///     .sink(KafkaSink::exactly_once(&kafka, "counts", Utf8, "wordcount"));
/// # }
/// ```
#[derive(Clone)]
pub struct KafkaSink<F> {
    target: Target,
    format: F,
    prefix: Option<String>,
}

/// Where messages go.
#[derive(Debug, Clone)]
struct Target {
    kafka: Kafka,
    topic: String,
    /// It is looked up when a writer opens.
    limit: Limit,
}

impl<F> KafkaSink<F> {
    /// Messages are visible at once, and none is lost. A job that restarts repeats those since its
    /// last checkpoint.
    pub fn at_least_once(kafka: &Kafka, topic: impl Into<String>, format: F) -> Self {
        let target = Target { kafka: kafka.clone(), topic: topic.into(), limit: Limit::default() };
        Self { target, format, prefix: None }
    }

    /// Messages are written in transactions that each checkpoint commits, so a `read_committed`
    /// consumer sees each once. This needs Kafka 3.0 or later.
    ///
    /// Transactional ids start with `prefix` and go on with the job's id, so jobs that share a
    /// prefix leave each other's transactions alone.
    pub fn exactly_once(
        kafka: &Kafka,
        topic: impl Into<String>,
        format: F,
        prefix: impl Into<String>,
    ) -> Self {
        Self { prefix: Some(prefix.into()), ..Self::at_least_once(kafka, topic, format) }
    }
}

impl Target {
    fn transaction_timeout(&self) -> Duration {
        let millis = self.kafka.get("transaction.timeout.ms").and_then(|it| it.parse().ok());
        millis.map_or(TRANSACTION_TIMEOUT, Duration::from_millis)
    }

    fn queue_bytes(&self) -> usize {
        let set = self.kafka.get("queue.buffering.max.kbytes").and_then(|it| it.parse().ok());
        set.unwrap_or(QUEUE_KIB).saturating_mul(1024)
    }

    fn config(&self) -> ClientConfig {
        let millis = |duration: Duration| duration.as_millis().to_string();
        let mut config = self.kafka.config(&[
            ("enable.idempotence", "true"),
            // Java's, so that a key stays in its partition when a job moves here.
            ("partitioner", "murmur2_random"),
            ("queue.buffering.max.kbytes", &QUEUE_KIB.to_string()),
            ("transaction.timeout.ms", &millis(TRANSACTION_TIMEOUT)),
            ("delivery.timeout.ms", &millis(DELIVERY_TIMEOUT.min(self.transaction_timeout()))),
            ("socket.timeout.ms", &millis(SILENCE_TIMEOUT.min(self.transaction_timeout()))),
        ]);
        config.set("delivery.report.only.error", "true");
        self.limit.apply(&mut config);
        config
    }
}

impl<V: 'static, F: Encode<V>> Sink<Message<V>> for KafkaSink<F> {
    type Writer = KafkaWriter<F>;

    fn name(&self) -> &str {
        "write_kafka"
    }

    fn plan(&mut self, env: &Environment) -> Result<()> {
        self.target.kafka.plan(env)?;
        check_topic(&self.target.topic)?;
        match &self.prefix {
            Some(prefix) if !is_legal_name(prefix, LONGEST_PREFIX) => Err(format!(
                "{prefix:?} cannot start transactional ids: use ASCII letters, digits and `._-`"
            )
            .into()),
            _ => Ok(()),
        }
    }

    fn open(&self, context: &Context) -> Result<KafkaWriter<F>> {
        let limit = Limit::of(&self.target.kafka, &self.target.topic, context)?;
        let target = Target { limit, ..self.target.clone() };
        let delivery = match &self.prefix {
            None => Delivery::AtLeastOnce(Producer::new(&target, None, context)?),
            Some(prefix) => {
                Delivery::ExactlyOnce(Box::new(Transactions::open(&target, prefix, context)?))
            }
        };
        Ok(KafkaWriter { format: self.format.clone(), buffer: Vec::new(), delivery })
    }
}

impl<F> fmt::Debug for KafkaSink<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KafkaSink").field(&self.target).field(&self.prefix).finish()
    }
}

/// One task of a [`KafkaSink`].
pub struct KafkaWriter<F> {
    format: F,
    buffer: Vec<u8>,
    delivery: Delivery,
}

enum Delivery {
    AtLeastOnce(Producer),
    ExactlyOnce(Box<Transactions>),
}

/// What a checkpoint stores of a writer. It has no tag, as the first release stored only transactions.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Committable {
    /// A transaction to commit.
    Transaction(Transaction),
    /// Jobs whose other transactions are to be aborted.
    Predecessors {
        /// The job that took the checkpoint, and any before it that it had yet to clear up after.
        jobs: Vec<Job>,
    },
}

impl<V: 'static, F: Encode<V>> SinkWriter<Message<V>> for KafkaWriter<F> {
    type Committable = Committable;

    fn write(&mut self, mut message: Message<V>, time: Option<Timestamp>) -> Result<()> {
        self.buffer.clear();
        if let Some(value) = &message.value {
            self.format.encode(value, &mut self.buffer)?;
        }
        // Brokers refuse a time far in the future, such as that of a result at the end of input.
        message.timestamp = message.timestamp.or_else(|| time.filter(|&it| it <= Timestamp::now()));
        let producer = match &mut self.delivery {
            Delivery::AtLeastOnce(producer) => producer,
            Delivery::ExactlyOnce(transactions) => transactions.current()?,
        };
        producer.send(&message, &self.buffer)
    }

    fn flush(&mut self) -> Result<()> {
        match &self.delivery {
            Delivery::AtLeastOnce(producer) => producer.check(),
            Delivery::ExactlyOnce(transactions) => transactions.check(),
        }
    }

    fn prepare(&mut self) -> Result<Vec<Committable>> {
        match &mut self.delivery {
            Delivery::AtLeastOnce(producer) => producer.deliver_all().map(|()| Vec::new()),
            Delivery::ExactlyOnce(transactions) => {
                Ok(Vec::from_iter(transactions.prepare()?.map(Committable::Transaction)))
            }
        }
    }

    fn recovery(&self) -> Option<Committable> {
        let Delivery::ExactlyOnce(transactions) = &self.delivery else { return None };
        let jobs = transactions.leftovers.jobs();
        (!jobs.is_empty()).then_some(Committable::Predecessors { jobs })
    }

    fn commit(&mut self, committable: Committable) -> Result<()> {
        match (&mut self.delivery, committable) {
            (Delivery::ExactlyOnce(transactions), Committable::Transaction(transaction)) => {
                transactions.commit(&transaction)
            }
            (Delivery::ExactlyOnce(transactions), Committable::Predecessors { jobs }) => {
                transactions.leftovers.inherit(jobs);
                Ok(())
            }
            // The job was exactly once when it took its savepoint.
            (Delivery::AtLeastOnce(producer), Committable::Transaction(transaction)) => {
                transactions::recover(&transaction, producer.target(), producer.context())
            }
            (Delivery::AtLeastOnce(_), Committable::Predecessors { .. }) => Ok(()),
        }
    }

    fn begin_checkpoint(&mut self, checkpoint: Checkpoint) {
        if let Delivery::ExactlyOnce(transactions) = &mut self.delivery {
            transactions.begin_checkpoint(checkpoint);
        }
    }

    fn checkpoint_completed(&mut self, id: u64) -> Result<()> {
        match &mut self.delivery {
            Delivery::AtLeastOnce(_) => Ok(()),
            Delivery::ExactlyOnce(transactions) => transactions.completed(id),
        }
    }
}
