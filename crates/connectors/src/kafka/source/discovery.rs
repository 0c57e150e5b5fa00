//! Finds partitions, and turns positions into offsets.
//!
//! A split never says "latest": a job that is restored must go on where it first meant to start.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};
use yarnflow_dataflow::Result;

use super::log::describe;
use super::{PartitionSplit, Position, Selection, Topics, means_latest};
use crate::kafka::client::{Closing, REQUEST_TIMEOUT, Reports, create};
use crate::kafka::{Kafka, unrecoverable};

/// Checkpoints wait while the brokers are asked, so a discovery that can be repeated gives up sooner.
const LATER_TIMEOUT: Duration = Duration::from_secs(10);

type Partition = (String, i32);

/// The partitions that have been dealt out. Checkpoints store it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Discovered {
    /// `None` until the first look, which alone uses the source's start.
    partitions: Option<BTreeSet<Partition>>,
}

impl Discovered {
    pub(super) fn is_fresh(&self) -> bool {
        self.partitions.is_none()
    }

    /// Adds `splits`, and forgets the topics that the job no longer names.
    pub(super) fn update(&mut self, topics: &Topics, splits: &[PartitionSplit]) {
        let known = self.partitions.get_or_insert_default();
        known.retain(|(topic, _)| topics.include(topic));
        known.extend(splits.iter().map(|split| (split.topic.clone(), split.partition)));
    }
}

/// A client that reads no message.
pub(super) struct Finder {
    consumer: Closing<BaseConsumer<Reports>>,
    kafka: Kafka,
}

impl Finder {
    pub(super) fn new(kafka: &Kafka) -> Result<Self> {
        let consumer = create(kafka.config(&[]).set("enable.auto.commit", "false"))?;
        Ok(Self { consumer: Closing::new(consumer), kafka: kafka.clone() })
    }

    /// The splits of a source that has none yet.
    pub(super) fn first_splits(&self, selection: &Selection) -> Result<Vec<PartitionSplit>> {
        let all = self.partitions(&selection.topics, &BTreeSet::new(), true, REQUEST_TIMEOUT)?;
        self.splits(&all, &selection.start, selection.end.as_ref())
    }

    /// The splits of the partitions that are not `discovered`. Unless `with_topics`, a pattern's
    /// new topics are not looked for.
    pub(super) fn later_splits(
        &self,
        selection: &Selection,
        discovered: &Discovered,
        with_topics: bool,
    ) -> Result<Vec<PartitionSplit>> {
        let Some(known) = &discovered.partitions else { return self.first_splits(selection) };
        let mut new = self.partitions(&selection.topics, known, with_topics, LATER_TIMEOUT)?;
        new.retain(|partition| !known.contains(partition));
        self.splits(&new, &Position::Earliest, selection.end.as_ref())
    }

    fn splits(
        &self,
        all: &BTreeSet<Partition>,
        start: &Position,
        end: Option<&Position>,
    ) -> Result<Vec<PartitionSplit>> {
        // The logs come first, so a topic that is replaced meanwhile is noticed as replaced.
        let mut logs = BTreeMap::new();
        for topic in topics_of(all) {
            let found = describe(&self.consumer, topic, REQUEST_TIMEOUT);
            let found = self.ask(&format!("look up the topic {topic}"), found)?;
            logs.insert(topic, found.map(|found| found.log).unwrap_or_default());
        }
        let starts = self.offsets(all, start)?;
        let ends = end.map(|end| self.ends(all, end)).transpose()?;
        let split = |it: &Partition| PartitionSplit {
            topic: it.0.clone(),
            partition: it.1,
            next: starts[it],
            end: ends.as_ref().map(|ends| ends[it]),
            log: logs[it.0.as_str()].clone(),
            epoch: None,
        };
        Ok(all.iter().map(split).collect())
    }

    fn partitions(
        &self,
        topics: &Topics,
        known: &BTreeSet<Partition>,
        with_topics: bool,
        timeout: Duration,
    ) -> Result<BTreeSet<Partition>> {
        let known = topics_of(known);
        let names = match topics {
            Topics::Named(names) => names.iter().map(|name| Some(name.as_str())).collect(),
            Topics::Matching(_) if with_topics => vec![None],
            Topics::Matching(_) => known.iter().copied().map(Some).collect(),
        };
        let mut found = BTreeSet::new();
        for name in names {
            let metadata =
                self.ask("list partitions", self.consumer.fetch_metadata(name, timeout))?;
            for topic in metadata.topics().iter().filter(|topic| topics.include(topic.name())) {
                let (name, kafka) = (topic.name(), &self.kafka);
                match topic.error().map(Code::from) {
                    None => {
                        found.extend(topic.partitions().iter().map(|it| (name.into(), it.id())))
                    }
                    // Its readers say what that means.
                    Some(Code::UnknownTopicOrPartition) if known.contains(name) => {}
                    Some(Code::UnknownTopicOrPartition) => {
                        return Err(unrecoverable(format!("Kafka at {kafka} has no topic {name}")));
                    }
                    Some(code) => {
                        let what = format!("list the partitions of {name}");
                        return self.ask(&what, Err(KafkaError::MetadataFetch(code)));
                    }
                }
            }
        }
        Ok(found)
    }

    /// No end lies in the future, so no reader waits for a message that is yet to be written.
    fn ends(&self, all: &BTreeSet<Partition>, end: &Position) -> Result<BTreeMap<Partition, i64>> {
        let (mut ends, latest) = (self.offsets(all, end)?, self.offsets(all, &Position::Latest)?);
        for (it @ (topic, partition), offset) in &mut ends {
            if *offset > latest[it] && matches!(end, Position::Offsets(_)) {
                return Err(unrecoverable(format!(
                    "topic {topic}, partition {partition} cannot be read up to offset {offset}: \
                     it ends at {}",
                    latest[it]
                )));
            }
            *offset = latest[it].min(*offset);
        }
        Ok(ends)
    }

    /// An offset for each of `all`.
    fn offsets(
        &self,
        all: &BTreeSet<Partition>,
        at: &Position,
    ) -> Result<BTreeMap<Partition, i64>> {
        if all.is_empty() {
            return Ok(BTreeMap::new());
        }
        let by_time = |list| self.consumer.offsets_for_times(list, REQUEST_TIMEOUT);
        let mut found = match at {
            Position::Earliest => self.look_up(all, Offset::Beginning, by_time)?,
            Position::Latest => self.look_up(all, Offset::End, by_time)?,
            Position::Time(time) => {
                self.look_up(all, Offset::Offset(time.as_millis().max(0)), by_time)?
            }
            Position::Offsets(given) => given.clone(),
            Position::Committed => self.look_up(all, Offset::Invalid, |list| {
                self.consumer.committed_offsets(list, REQUEST_TIMEOUT)
            })?,
        };
        found.retain(|partition, offset| all.contains(partition) && *offset >= 0);
        let missing: BTreeSet<_> =
            all.iter().filter(|it| !found.contains_key(it)).cloned().collect();
        if let Some(example) = missing.first() {
            found.append(&mut self.offsets(&missing, &self.fallback(at, example)?)?);
        }
        Ok(found)
    }

    /// What stands in for `position` in a partition that has no such offset.
    fn fallback(&self, position: &Position, (topic, partition): &Partition) -> Result<Position> {
        let place = format!("topic {topic}, partition {partition}");
        match (position, self.kafka.get("auto.offset.reset")) {
            (Position::Time(_), _) => Ok(Position::Latest),
            (Position::Committed, Some(reset)) if means_latest(reset) => Ok(Position::Latest),
            (Position::Committed, Some(reset)) if !reset.eq_ignore_ascii_case("error") => {
                Ok(Position::Earliest)
            }
            (Position::Committed, _) => Err(unrecoverable(format!(
                "the group {} has committed no offset for {place}; \
                 set the Kafka property `auto.offset.reset` to `earliest` or `latest` to start there",
                self.kafka.get("group.id").unwrap_or_default()
            ))),
            (Position::Offsets(_), _) => {
                Err(unrecoverable(format!("no offset of 0 or more is given for {place}")))
            }
            _ => Err(format!("Kafka gave no offset for {place}").into()),
        }
    }

    fn look_up(
        &self,
        all: &BTreeSet<Partition>,
        question: Offset,
        call: impl Fn(TopicPartitionList) -> KafkaResult<TopicPartitionList>,
    ) -> Result<BTreeMap<Partition, i64>> {
        let answers = || {
            let (mut list, mut found) = (TopicPartitionList::new(), BTreeMap::new());
            for (topic, partition) in all {
                list.add_partition(topic, *partition).set_offset(question)?;
            }
            for answer in call(list)?.elements() {
                answer.error()?;
                if let Offset::Offset(offset) = answer.offset() {
                    found.insert((answer.topic().to_owned(), answer.partition()), offset);
                }
            }
            Ok(found)
        };
        self.ask("look up offsets", answers())
    }

    fn ask<T>(&self, what: &str, answer: KafkaResult<T>) -> Result<T> {
        let reports = self.consumer.context();
        reports.drain(|| drop(self.consumer.poll(Duration::ZERO)));
        answer
            .map_err(|error| reports.failure(format!("{what} of Kafka at {}", self.kafka), &error))
    }
}

fn topics_of(partitions: &BTreeSet<Partition>) -> BTreeSet<&str> {
    partitions.iter().map(|(topic, _)| topic.as_str()).collect()
}
