//! Tells a topic from others of its name: an earlier one, or another cluster's.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use serde::{Deserialize, Serialize};

use crate::kafka::client::Reports;
use crate::kafka::native;

/// The log that an offset counts in. What is not known of it matches any other.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct LogId {
    cluster: Option<String>,
    topic: Option<u128>,
}

impl LogId {
    /// What has become of the topic, if it is no longer this log but the one `now`.
    pub(super) fn change_to(&self, now: &Self) -> Option<String> {
        let topics = self.topic.zip(now.topic);
        match (self.cluster.as_ref().zip(now.cluster.as_ref()), topics) {
            (_, Some((old, new))) if old == new => None,
            (Some((old, new)), _) if old != new => Some(format!(
                "was read in the cluster {old}, but these brokers are the cluster {new}"
            )),
            (_, Some(_)) => Some("has been deleted and made again".into()),
            (_, None) => None,
        }
    }
}

/// A topic as the brokers have it now.
#[derive(Debug, Clone)]
pub(super) struct Described {
    pub(super) log: LogId,
    pub(super) partitions: usize,
}

/// Asks the brokers about `topic`. `None` if they say that there is no such topic.
pub(super) fn describe(
    consumer: &BaseConsumer<Reports>,
    topic: &str,
    timeout: Duration,
) -> KafkaResult<Option<Described>> {
    let (client, metadata) = (consumer.client(), consumer.fetch_metadata(Some(topic), timeout)?);
    match native::topic_id(client, metadata.orig_broker_id(), topic, timeout) {
        Ok(id) => Ok(Some(Described {
            log: LogId { cluster: client.fetch_cluster_id(Duration::ZERO), topic: id },
            partitions: metadata.topics().first().map_or(0, |topic| topic.partitions().len()),
        })),
        Err(KafkaError::AdminOp(Code::UnknownTopicOrPartition)) => Ok(None),
        Err(error) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn log(cluster: &str, topic: Option<u128>) -> LogId {
        LogId { cluster: Some(cluster.into()), topic }
    }

    #[test]
    fn the_topics_id_decides_and_without_one_the_clusters() {
        let change = |old: &LogId, new: &LogId| old.change_to(new).unwrap_or_default();
        let known = log("a", Some(1));
        assert_eq!(change(&known, &log("b", Some(1))), "");
        assert_eq!(change(&LogId::default(), &known), "");
        assert_eq!(change(&log("a", None), &known), "");
        assert!(change(&known, &log("a", Some(2))).contains("made again"));
        assert!(change(&known, &log("b", Some(2))).contains("the cluster b"));
        assert!(change(&log("a", None), &log("b", None)).contains("the cluster b"));
    }
}
