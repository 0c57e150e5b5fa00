//! What consumers and producers share: hearing librdkafka's reports, and closing in time.

use std::fmt::Display;
use std::ops::Deref;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{mem, thread};

use parking_lot::Mutex;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, TopicPartitionList};
use yarnflow_dataflow::{Context, Error, Result};

use super::unrecoverable;

/// How long one request may take, with librdkafka's retries.
pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// How long one try of a question takes, after which a cancellation is noticed.
const TRY: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// The id of a topic that the client has yet to hear of.
const NO_TOPIC_ID: &str = "AAAAAAAAAAAAAAAAAAAAAA";
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

/// Logs what a client reports, and remembers what explains a failure.
#[derive(Default)]
pub(super) struct Reports {
    count: AtomicU64,
    /// A call that times out does not say why. This does.
    last_trouble: Mutex<Option<String>>,
    first_undelivered: Mutex<Option<KafkaError>>,
    /// The topics whose ids have changed since they were last asked for.
    changed_topics: Mutex<Vec<String>>,
    /// Whether the user has asked for none of the client's debugging lines.
    is_quiet: bool,
}

impl Reports {
    /// Calls `poll`, which serves one report at a time, until none is left.
    pub(super) fn drain(&self, mut poll: impl FnMut()) {
        loop {
            let before = self.count.load(Ordering::Relaxed);
            poll();
            if self.count.load(Ordering::Relaxed) == before {
                return;
            }
        }
    }

    pub(super) fn undelivered(&self) -> Option<KafkaError> {
        self.first_undelivered.lock().clone()
    }

    /// See [`create_watching_topics`].
    pub(super) fn take_changed_topics(&self) -> Vec<String> {
        mem::take(&mut self.changed_topics.lock())
    }

    /// The failure to do `what`. It is unrecoverable if Kafka would refuse that again.
    pub(super) fn failure(&self, what: impl Display, error: &KafkaError) -> Error {
        self.classify(format!("cannot {what}: {error}"), code_of(error))
    }

    /// The failure with this `message`, which is unrecoverable if `code` is a refusal.
    pub(super) fn classify(&self, message: String, code: Option<Code>) -> Error {
        if code.is_some_and(is_refusal) { unrecoverable(message) } else { self.explain(message) }
    }

    /// Adds the client's last trouble to `message`.
    pub(super) fn explain(&self, message: String) -> Error {
        match &*self.last_trouble.lock() {
            Some(trouble) => format!("{message}; the client last reported: {trouble}").into(),
            None => message.into(),
        }
    }

    fn heard(&self) {
        self.count.fetch_add(1, Ordering::Relaxed);
    }
}

pub(super) fn code_of(error: &KafkaError) -> Option<Code> {
    match error {
        KafkaError::Transaction(error) => Some(error.code()),
        KafkaError::AdminOp(code) => Some(*code),
        _ => error.rdkafka_error_code(),
    }
}

fn is_refusal(code: Code) -> bool {
    matches!(
        code,
        Code::TopicAuthorizationFailed
            | Code::GroupAuthorizationFailed
            | Code::ClusterAuthorizationFailed
            | Code::TransactionalIdAuthorizationFailed
            | Code::MessageSizeTooLarge
            | Code::InvalidRecord
            | Code::InvalidTimestamp
    )
}

impl ClientContext for Reports {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.heard();
        // librdkafka tells of this only in a debugging line, on which a test with a broker depends.
        if let Some((start, ids)) = message.split_once(" changed id from ")
            && !ids.starts_with(NO_TOPIC_ID)
        {
            self.changed_topics.lock().extend(start.rsplit(' ').next().map(String::from));
        }
        match level {
            RDKafkaLogLevel::Debug if self.is_quiet => {}
            // One set of properties serves consumers and producers, which each ignore some.
            _ if facility == "CONFWARN" => tracing::debug!("Kafka: {message}"),
            RDKafkaLogLevel::Debug | RDKafkaLogLevel::Info | RDKafkaLogLevel::Notice => {
                tracing::info!("Kafka: {message}");
            }
            _ => tracing::warn!("Kafka: {message}"),
        }
    }

    fn stats_raw(&self, statistics: &[u8]) {
        self.heard();
        tracing::info!("Kafka's statistics: {}", String::from_utf8_lossy(statistics));
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.heard();
        // That one follows each broker's own, and says less.
        if error.rdkafka_error_code() != Some(Code::AllBrokersDown) {
            *self.last_trouble.lock() = Some(reason.to_owned());
        }
    }
}

impl ConsumerContext for Reports {
    fn commit_callback(&self, result: KafkaResult<()>, _: &TopicPartitionList) {
        self.heard();
        if let Err(error) = result {
            tracing::warn!("The group's offsets stay behind those of the checkpoint: {error}");
        }
    }
}

impl ProducerContext for Reports {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.heard();
            self.first_undelivered.lock().get_or_insert_with(|| error.clone());
        }
    }
}

/// Makes a consumer or a producer.
pub(super) fn create<C: FromClientConfigAndContext<Reports>>(config: &ClientConfig) -> Result<C> {
    create_with(config, Reports::default())
}

/// Makes a consumer that reports when it turns to another topic of the same name.
///
/// librdkafka tells of that only in a debugging line, which it queues before it fetches from there.
pub(super) fn create_watching_topics(config: &ClientConfig) -> Result<BaseConsumer<Reports>> {
    let asked = config.get("debug").filter(|asked| !asked.is_empty());
    let debug = asked.map_or("metadata".into(), |asked| format!("{asked},metadata"));
    let reports = Reports { is_quiet: asked.is_none(), ..Reports::default() };
    create_with(config.clone().set("debug", debug), reports)
}

fn create_with<C: FromClientConfigAndContext<Reports>>(
    config: &ClientConfig,
    reports: Reports,
) -> Result<C> {
    config.create_with_context(reports).map_err(|error| {
        unrecoverable(format!("Kafka's client cannot start with these properties: {error}"))
    })
}

/// Repeats `call`, which takes a timeout, until it is answered or refused, or `retry_timeout` has run out.
/// `serve` serves the client's reports. The outer error is the task's cancellation.
pub(super) fn ask_until_answered<T>(
    context: &Context,
    retry_timeout: Duration,
    serve: impl Fn(),
    call: impl Fn(Duration) -> KafkaResult<T>,
) -> Result<KafkaResult<T>> {
    let deadline = Instant::now() + retry_timeout;
    loop {
        let answer = call(TRY);
        let Err(error) = &answer else { return Ok(answer) };
        serve();
        if code_of(error).is_some_and(is_refusal) || Instant::now() > deadline {
            return Ok(answer);
        }
        context.check_canceled()?;
        thread::sleep(RETRY_PAUSE);
    }
}

/// Holds a client, whose drop can wait long for a broker that is down, and waits only briefly.
pub(super) struct Closing<C: Send + 'static>(Option<C>);

impl<C: Send + 'static> Closing<C> {
    pub(super) fn new(client: C) -> Self {
        Self(Some(client))
    }
}

impl<C: Send + 'static> Deref for Closing<C> {
    type Target = C;

    fn deref(&self) -> &C {
        self.0.as_ref().expect("only the drop takes the client")
    }
}

impl<C: Send + 'static> Drop for Closing<C> {
    fn drop(&mut self) {
        let (client, (alive, ended)) = (self.0.take(), mpsc::channel::<()>());
        if thread::Builder::new().name("kafka-close".into()).spawn(|| drop((client, alive))).is_ok()
        {
            ended.recv_timeout(CLOSE_TIMEOUT).ok();
        }
    }
}
