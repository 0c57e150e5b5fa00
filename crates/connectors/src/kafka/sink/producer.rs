//! A producer whose waits end when its task is cancelled.

use std::time::{Duration, Instant};

use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer as _, PurgeConfig};
use yarnflow_dataflow::{Context, Error, Result, Timestamp};

use super::limit::Limit;
use super::{DELIVERY_TIMEOUT, Target};
use crate::kafka::client::{Closing, REQUEST_TIMEOUT, Reports, code_of, create};
use crate::kafka::{Message, unrecoverable};

/// How long to wait for deliveries before looking again.
const STEP: Duration = Duration::from_millis(1);
/// How long one try of a transactional call takes, which the next one resumes.
const TRY: Duration = Duration::from_secs(1);
const ABORT_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Producer {
    client: Closing<BaseProducer<Reports>>,
    target: Target,
    context: Context,
}

impl Producer {
    /// With a `transactional_id`, it is ready to [`begin`](Self::begin).
    pub(super) fn new(
        target: &Target,
        transactional_id: Option<&str>,
        context: &Context,
    ) -> Result<Self> {
        let mut config = target.config();
        config.extend(transactional_id.map(|id| ("transactional.id".into(), id.into())));
        let client = Closing::new(create(&config)?);
        let producer = Self { client, target: target.clone(), context: context.clone() };
        if transactional_id.is_some() {
            // This connects. With no connection yet, librdkafka would first pause for half a second.
            producer.client.client().fetch_metadata(Some(&target.topic), TRY).ok();
            producer.retry("start transactions", || producer.client.init_transactions(TRY))?;
        }
        Ok(producer)
    }

    pub(super) fn target(&self) -> &Target {
        &self.target
    }

    pub(super) fn context(&self) -> &Context {
        &self.context
    }

    /// Queues `message`, whose value is `encoded`. It waits while the queue is full.
    #[inline]
    pub(super) fn send<V>(&self, message: &Message<V>, encoded: &[u8]) -> Result<()> {
        let headers = (!message.headers.is_empty()).then(|| {
            message.headers.iter().fold(OwnedHeaders::new(), |all, (key, value)| {
                all.insert(Header { key, value: value.as_deref() })
            })
        });
        let mut record = BaseRecord {
            key: message.key.as_deref(),
            payload: message.value.as_ref().map(|_| encoded),
            // Kafka has no time before 1970.
            timestamp: message.timestamp.map(Timestamp::as_millis).filter(|&millis| millis > 0),
            headers,
            ..BaseRecord::to(&self.target.topic)
        };
        loop {
            match self.client.send(record) {
                Ok(()) => return Ok(()),
                Err((error, refused)) => {
                    self.make_room(&error, encoded.len())?;
                    record = refused;
                }
            }
        }
    }

    #[cold]
    fn make_room(&self, error: &KafkaError, size: usize) -> Result<()> {
        match error.rdkafka_error_code() {
            Some(Code::QueueFull) if size <= self.target.queue_bytes() => self.wait(),
            Some(Code::MessageSizeTooLarge | Code::QueueFull) => Err(unrecoverable(format!(
                "a message for topic {} with a value of {size} bytes is too large: the Kafka \
                 properties `message.max.bytes` and `queue.buffering.max.kbytes` must allow it, and \
                 so must the topic's `max.message.bytes`",
                self.target.topic
            ))),
            _ => self.check().and(Err(self.failure("write", error))),
        }
    }

    /// Returns when the brokers have all that was sent. `delivery.timeout.ms` bounds the wait.
    pub(super) fn deliver_all(&self) -> Result<()> {
        while self.client.in_flight_count() > 0 {
            self.wait()?;
        }
        self.check()
    }

    fn wait(&self) -> Result<()> {
        self.context.check_canceled()?;
        self.client.poll(STEP);
        self.check()
    }

    /// Fails if a message could not be delivered.
    pub(super) fn check(&self) -> Result<()> {
        self.serve_reports();
        let Some(error) = self.client.context().undelivered() else { return Ok(()) };
        Err(self.failure("write", &error))
    }

    pub(super) fn serve_reports(&self) {
        self.client.context().drain(|| self.client.poll(Duration::ZERO));
    }

    pub(super) fn begin(&self) -> Result<()> {
        self.client.begin_transaction().map_err(|error| self.failure("begin a transaction", &error))
    }

    pub(super) fn commit(&self) -> Result<()> {
        self.retry("commit a transaction", || self.client.commit_transaction(TRY))
    }

    /// Tries briefly. What stays open is aborted by the next attempt, or expires.
    pub(super) fn abort(&self) {
        self.client.purge(PurgeConfig::default().queue());
        let flushed = self.client.flush(ABORT_TIMEOUT);
        if let Err(error) = flushed.and_then(|()| self.client.abort_transaction(ABORT_TIMEOUT)) {
            tracing::warn!("A transaction on topic {} stays open: {error}", self.target.topic);
        }
    }

    fn retry(&self, what: &str, call: impl Fn() -> KafkaResult<()>) -> Result<()> {
        let deadline = Instant::now() + DELIVERY_TIMEOUT;
        loop {
            let Err(error) = call() else { return Ok(()) };
            let is_passing = match &error {
                KafkaError::Transaction(error) => error.is_retriable(),
                other => matches!(other, KafkaError::Flush(_)),
            };
            if !is_passing || Instant::now() > deadline {
                return Err(self.failure(what, &error));
            }
            self.serve_reports();
            self.context.check_canceled()?;
        }
    }

    fn failure(&self, what: &str, error: &KafkaError) -> Error {
        self.serve_reports();
        let Target { kafka, topic, .. } = &self.target;
        let timeout = self.target.transaction_timeout().as_millis();
        let (code, cause) = self.cause_of(error);
        match code {
            Some(Code::InvalidTransactionTimeout) => unrecoverable(format!(
                "the `transaction.timeout.ms` of {timeout} is above the `transaction.max.timeout.ms` \
                 of Kafka at {kafka}: lower the one, or raise the other"
            )),
            Some(Code::UnknownTopic | Code::UnknownTopicOrPartition) => {
                unrecoverable(format!("Kafka at {kafka} has no topic {topic}"))
            }
            Some(Code::MessageSizeTooLarge) => self.too_large(),
            Some(Code::Fenced | Code::ProducerFenced | Code::InvalidProducerEpoch) => format!(
                "cannot {what}, for topic {topic} at {kafka}: Kafka has aborted the transaction, as it \
                 does one that outlasts its `transaction.timeout.ms` of {timeout} ({cause})"
            )
            .into(),
            _ => {
                let message = format!("cannot {what}, for topic {topic} at {kafka}: {cause}");
                self.client.context().classify(message, code)
            }
        }
    }

    /// A producer that has failed purges its queue and refuses further calls. Those errors only echo
    /// the first, which it keeps.
    fn cause_of(&self, error: &KafkaError) -> (Option<Code>, String) {
        let code = code_of(error);
        if matches!(code, Some(Code::PurgeQueue | Code::PurgeInflight | Code::State | Code::Fatal))
        {
            if let Some((code, reason)) = self.client.client().fatal_error() {
                return (Some(code), reason);
            }
            // Within a transaction this does nothing but tell why that must be aborted.
            if let Err(KafkaError::Transaction(first)) = self.client.begin_transaction()
                && first.txn_requires_abort()
            {
                return (Some(first.code()), first.string());
            }
        }
        (code, error.to_string())
    }

    /// Why the brokers have refused a batch for its size.
    fn too_large(&self) -> Error {
        let Target { kafka, topic, limit } = &self.target;
        let now =
            self.client.client().fetch_metadata(Some(topic), REQUEST_TIMEOUT).and_then(|it| {
                Limit::ask(&self.client, it.orig_broker_id(), topic, REQUEST_TIMEOUT)
            });
        let subject = format!("the `max.message.bytes` of topic {topic} at {kafka}");
        match now.unwrap_or(*limit) {
            // The next attempt makes its batches fit.
            now @ Limit(Some(bytes)) if now != *limit => {
                format!("a batch was refused, and {subject} has changed to {bytes}").into()
            }
            Limit(Some(bytes)) => unrecoverable(format!(
                "a message is larger than {subject}, which is {bytes}: raise that, or send less"
            )),
            Limit(None) => unrecoverable(format!(
                "a message or a batch is larger than {subject}: raise that, or lower the Kafka \
                 property `batch.size`"
            )),
        }
    }
}
