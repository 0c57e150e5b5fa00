//! Why a bounded split has run out of messages before its end.
//!
//! The client reports the end of whichever replica answers it. That may be a follower that lags, or
//! a new leader whose log is shorter. But compaction and retention also leave offsets without a
//! message, so only the leader can tell whether anything is missing.

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use yarnflow_dataflow::Result;

use super::PartitionSplit;
use crate::kafka::client::{Closing, REQUEST_TIMEOUT, Reports, create};

pub(super) enum Shortfall {
    /// The offsets that are left hold no message.
    Nothing,
    /// The leader has messages that the answering replica has yet to get.
    Lag,
    /// The partition now ends at this offset.
    CutOff(i64),
}

impl Shortfall {
    /// Asks the leader what it has from the next offset of `split` up to `end`. This blocks.
    pub(super) fn of(split: &PartitionSplit, end: i64, config: &ClientConfig) -> Result<Self> {
        let mut config = config.clone();
        config.remove("client.rack");
        let consumer: Closing<BaseConsumer<Reports>> = Closing::new(create(&config)?);
        let failure =
            |error| consumer.context().failure(format!("find the end of {split}"), &error);

        let ends = consumer.fetch_watermarks(&split.topic, split.partition, REQUEST_TIMEOUT);
        let (_, latest) = ends.map_err(failure)?;
        if latest < end {
            return Ok(Self::CutOff(latest));
        }
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(&split.topic, split.partition, Offset::Offset(split.next))?;
        consumer.assign(&list).map_err(failure)?;
        match consumer.poll(REQUEST_TIMEOUT) {
            Some(Ok(message)) if message.offset() < end => Ok(Self::Lag),
            Some(Ok(_) | Err(KafkaError::PartitionEOF(_))) => Ok(Self::Nothing),
            Some(Err(error)) => Err(failure(error)),
            None => Err(format!("the leader of {split} does not answer").into()),
        }
    }
}
