//! Keeps batches within a topic's `max.message.bytes`, which limits a batch and not a message.
//!
//! Java's client splits a batch that is refused. librdkafka cannot, so it must know the limit first.

use std::time::{Duration, Instant};

use rdkafka::ClientConfig;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, Producer};
use yarnflow_dataflow::{Context, Result};

use super::DELIVERY_TIMEOUT;
use crate::kafka::client::{Closing, Reports, ask_until_answered, code_of, create};
use crate::kafka::{Kafka, native};

/// librdkafka's default for both `batch.size` and `message.max.bytes`.
const USUAL: usize = 1_000_000;
/// The default `batch.size` of Java's client, which topics are set up to take.
const CAUTIOUS: usize = 16 << 10;
/// A broker that creates a topic on demand says at first that there is none.
const CREATION: Duration = Duration::from_secs(2);

/// A topic's `max.message.bytes`, if the brokers tell it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Limit(pub(super) Option<usize>);

impl Limit {
    /// Asks the brokers, and waits for them as long as a delivery would.
    pub(super) fn of(kafka: &Kafka, topic: &str, context: &Context) -> Result<Self> {
        let scout: Closing<BaseProducer<Reports>> = Closing::new(create(&kafka.config(&[]))?);
        let (reports, began) = (scout.context(), Instant::now());
        let serve = || reports.drain(|| scout.poll(Duration::ZERO));
        let answer = ask_until_answered(context, DELIVERY_TIMEOUT, serve, |timeout| {
            let broker = scout.client().fetch_metadata(Some(topic), timeout)?.orig_broker_id();
            match Self::ask(&scout, broker, topic, timeout) {
                Err(error) if is_passing(&error, began) => Err(error),
                answer => Ok(answer),
            }
        })?;
        let what = format!("look up the topic {topic} at {kafka}");
        Ok(answer.map_err(|error| reports.failure(what, &error))?.unwrap_or_else(|error| {
            let is_missing = code_of(&error) == Some(Code::UnknownTopicOrPartition);
            if kafka.get("batch.size").is_none() && context.subtask() == 0 && !is_missing {
                tracing::warn!(
                    "Batches for topic {topic} are kept to {CAUTIOUS} bytes, since Kafka does not tell \
                     its `max.message.bytes` ({error}). For more speed, allow this user \
                     `DescribeConfigs` on the topic, or set the Kafka property `batch.size`"
                );
            }
            Self(None)
        }))
    }

    pub(super) fn ask(
        client: &BaseProducer<Reports>,
        broker: i32,
        topic: &str,
        timeout: Duration,
    ) -> KafkaResult<Self> {
        let value =
            native::topic_setting(client.client(), broker, topic, c"max.message.bytes", timeout)?;
        Ok(Self(value.and_then(|value| value.parse().ok())))
    }

    /// Makes a producer's batches fit, and lets it send any message that the topic takes.
    pub(super) fn apply(self, config: &mut ClientConfig) {
        let wanted = config.get("batch.size").and_then(|size| size.parse().ok());
        let batch = match self.0 {
            // A broker that compresses a batch anew can make it a little larger.
            Some(limit) => wanted.unwrap_or(USUAL).min(limit - limit / 32).max(1),
            None => wanted.unwrap_or(CAUTIOUS),
        };
        config.set("batch.size", batch.to_string());
        if config.get("message.max.bytes").is_none() {
            let largest = self.0.unwrap_or(USUAL).clamp(USUAL, 1000 * USUAL);
            config.set("message.max.bytes", largest.to_string());
        }
    }
}

fn is_passing(error: &KafkaError, began: Instant) -> bool {
    match error {
        KafkaError::AdminOp(Code::UnknownTopicOrPartition) => began.elapsed() < CREATION,
        KafkaError::AdminOp(code) => matches!(
            code,
            Code::OperationTimedOut
                | Code::TimedOutQueue
                | Code::RequestTimedOut
                | Code::BrokerTransportFailure
        ),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes(limit: Option<usize>, batch: Option<&str>) -> [String; 2] {
        let mut config = ClientConfig::new();
        config.extend(batch.map(|size| ("batch.size".into(), size.into())));
        Limit(limit).apply(&mut config);
        ["batch.size", "message.max.bytes"].map(|name| config.get(name).unwrap().into())
    }

    #[test]
    fn batches_fit_a_known_limit_and_are_small_without_one() {
        assert_eq!(sizes(Some(1_048_588), None), ["1000000", "1048588"]);
        assert_eq!(sizes(Some(3200), Some("50000")), ["3100", "1000000"]);
        assert_eq!(sizes(Some(0), None), ["1", "1000000"]);
        assert_eq!(sizes(None, None), ["16384", "1000000"]);
        assert_eq!(sizes(None, Some("50000")), ["50000", "1000000"]);
    }
}
