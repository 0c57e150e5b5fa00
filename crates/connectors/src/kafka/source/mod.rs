//! The Kafka source. Each partition is a split.

mod budget;
mod discovery;
mod fetcher;
mod inbox;
mod log;
mod reader;
mod schedule;
mod shortfall;
mod start;
mod turns;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use regex::Regex;
use serde::{Deserialize, Serialize};
use yarnflow_dataflow::{Context, Discovery, Environment, Result, Source, Timestamp};

use self::budget::Claim;
use self::discovery::{Discovered, Finder};
use self::fetcher::Fetcher;
use self::log::LogId;
use self::reader::PartitionReader;
use self::schedule::DiscoverySchedule;
use super::{Kafka, Message, check_topic, unrecoverable};
use crate::format::Decode;

/// For how long the brokers may be out of reach before the job fails.
const OUTAGE_TIMEOUT: Duration = Duration::from_secs(300);

/// A place in each of a source's partitions.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Position {
    /// The oldest message that Kafka has kept.
    Earliest,
    /// The end, when the job first starts.
    Latest,
    /// The first message whose timestamp is this or later, or else the end.
    Time(Timestamp),
    /// An offset by topic and partition. Every partition needs one.
    Offsets(BTreeMap<(String, i32), i64>),
    /// The offsets that the property `group.id` has committed. A partition without one is an error,
    /// unless `auto.offset.reset` is set.
    Committed,
}

/// A source of the committed messages of Kafka's topics.
///
/// Each partition is read in order by one task, and has a watermark of its own. Offsets are kept in
/// checkpoints. With the property `group.id`, they are also committed to that group.
///
/// ```
/// # use yarnflow_connectors::format::Utf8;
/// # use yarnflow_connectors::kafka::{Kafka, KafkaSource, Position};
/// # fn job(env: &yarnflow_dataflow::Environment) {
/// let kafka = Kafka::new("broker:9092").property("group.id", "billing");
/// let source = KafkaSource::new(&kafka, ["orders"], Utf8).start_at(Position::Committed);
/// let orders = env.source(source).flat_map(|message| message.value);
/// # }
/// ```
#[derive(Clone)]
pub struct KafkaSource<F> {
    selection: Selection,
    format: F,
    /// Tells this source from the job's others, and from those of other submissions.
    id: u64,
    _claim: Option<Arc<Claim>>,
    schedule: DiscoverySchedule,
    /// The clients are made in the task that uses them, after it has got its clone.
    finder: Option<Arc<Finder>>,
    fetcher: Option<Arc<Mutex<Fetcher>>>,
}

/// Which messages to read.
#[derive(Debug, Clone)]
struct Selection {
    kafka: Kafka,
    topics: Topics,
    start: Position,
    end: Option<Position>,
}

#[derive(Debug, Clone)]
enum Topics {
    Named(Vec<String>),
    Matching(Result<Regex, regex::Error>),
}

impl Topics {
    fn include(&self, topic: &str) -> bool {
        match self {
            Self::Named(names) => names.iter().any(|name| name == topic),
            // Kafka's own topics start with two underscores.
            Self::Matching(pattern) => {
                !topic.starts_with("__") && pattern.as_ref().is_ok_and(|it| it.is_match(topic))
            }
        }
    }
}

/// What remains to be read of one partition. Checkpoints store it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartitionSplit {
    topic: String,
    partition: i32,
    /// The offset to go on at.
    next: i64,
    /// The first offset that is not read.
    end: Option<i64>,
    /// The log that these offsets count in. The first release did not store it.
    #[serde(default)]
    log: LogId,
    /// The epoch of the leader that wrote the entry before `next`, which shows if that was cut off.
    #[serde(default)]
    epoch: Option<i32>,
}

impl PartitionSplit {
    fn is_empty(&self) -> bool {
        self.end.is_some_and(|end| end <= self.next)
    }
}

impl fmt::Display for PartitionSplit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "topic {}, partition {}", self.topic, self.partition)
    }
}

impl<F> KafkaSource<F> {
    /// Reads `topics`, which must exist, and decodes their values as `format`.
    pub fn new(kafka: &Kafka, topics: impl IntoIterator<Item: Into<String>>, format: F) -> Self {
        Self::of(kafka, Topics::Named(topics.into_iter().map(Into::into).collect()), format)
    }

    /// Reads the topics whose whole names match the regular expression `pattern`, now or later.
    pub fn matching(kafka: &Kafka, pattern: &str, format: F) -> Self {
        let whole = Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")));
        Self::of(kafka, Topics::Matching(whole), format)
    }

    fn of(kafka: &Kafka, topics: Topics, format: F) -> Self {
        Self {
            selection: Selection {
                kafka: kafka.clone(),
                topics,
                start: Position::Earliest,
                end: None,
            },
            format,
            id: 0,
            _claim: None,
            schedule: DiscoverySchedule::default(),
            finder: None,
            fetcher: None,
        }
    }

    /// Where a job without a checkpoint starts: [`Position::Earliest`] unless this is called.
    /// Partitions that are found later are read from their earliest message.
    #[must_use]
    pub fn start_at(mut self, start: Position) -> Self {
        self.selection.start = start;
        self
    }

    /// Ends before this position, which is looked up when the job first starts. Such a source
    /// looks for no new partitions.
    #[must_use]
    pub fn end_at(mut self, end: Position) -> Self {
        self.selection.end = Some(end);
        self
    }

    /// Looks for a pattern's new topics only this often, which spares a very large cluster. Their
    /// first messages can then be late. New partitions are always looked for several times a second.
    #[must_use]
    pub fn discover_every(mut self, interval: Duration) -> Self {
        self.schedule.topics_every = interval;
        self
    }
}

/// Whether this value of `auto.offset.reset` is one of librdkafka's words for a partition's end.
fn means_latest(reset: &str) -> bool {
    ["latest", "largest", "end"].iter().any(|word| word.eq_ignore_ascii_case(reset))
}

impl<F: Decode> Source for KafkaSource<F> {
    type Record = Message<F::Record>;
    type Split = PartitionSplit;
    type Discovered = Discovered;
    type Reader = PartitionReader<F>;

    fn name(&self) -> &str {
        "read_kafka"
    }

    fn is_bounded(&self) -> bool {
        self.selection.end.is_some()
    }

    fn plan(&mut self, env: &Environment) -> Result<()> {
        let Selection { kafka, topics, start, end } = &mut self.selection;
        kafka.plan(env)?;
        match topics {
            Topics::Named(names) if names.is_empty() => Err("a Kafka source needs a topic".into()),
            Topics::Named(names) => names.iter().try_for_each(|name| check_topic(name)),
            Topics::Matching(Err(error)) => Err(format!("the topics' pattern is bad: {error}")),
            Topics::Matching(Ok(_)) => Ok(()),
        }?;
        let needs_group = *start == Position::Committed || *end == Some(Position::Committed);
        if needs_group && kafka.get("group.id").is_none() {
            return Err("`Position::Committed` needs the Kafka property `group.id`".into());
        }
        self.id = env.random_id()?;
        self._claim = Some(Claim::new());
        Ok(())
    }

    fn discover(
        &mut self,
        context: &Context,
        _: u32,
        discovered: &mut Discovered,
    ) -> Result<Discovery<PartitionSplit>> {
        let selection = &self.selection;
        let finder = match &mut self.finder {
            Some(finder) => finder,
            none => none.insert(Arc::new(Finder::new(&selection.kafka)?)),
        };
        let note = |splits: Vec<PartitionSplit>, discovered: &mut Discovered| {
            splits.iter().for_each(|it| tracing::info!("Reading {it} from offset {}", it.next));
            discovered.update(&selection.topics, &splits);
            splits
        };
        if !discovered.is_fresh() && selection.end.is_none() {
            return self.schedule.discover(|with_topics| {
                Ok(note(finder.later_splits(selection, discovered, with_topics)?, discovered))
            });
        }
        let splits = match discovered.is_fresh() {
            true => start::fix_once(context, self.id, || finder.first_splits(selection))?,
            false => finder.later_splits(selection, discovered, true)?,
        };
        let splits = note(splits, discovered);
        if selection.end.is_none() {
            return Ok(DiscoverySchedule::first(splits));
        }
        self.finder = None;
        Ok(Discovery::last(splits))
    }

    fn open(&mut self, context: &Context, split: PartitionSplit) -> Result<Self::Reader> {
        let Selection { kafka, topics, end, .. } = &self.selection;
        let fetcher = match &mut self.fetcher {
            Some(fetcher) => fetcher,
            none => none.insert(Arc::new(Mutex::new(Fetcher::new(kafka, &split.topic, context)?))),
        };
        if !topics.include(&split.topic) {
            tracing::warn!("The restored offset of {split} is dropped: the job no longer names it");
            return PartitionReader::dropping(fetcher, split, self.format.clone());
        }
        if split.end.is_some() != end.is_some() {
            let had = if split.end.is_some() { "an" } else { "no" };
            return Err(unrecoverable(format!(
                "{split} is restored from a source that had {had} end, which cannot change. Give \
                 the source a new uid and `Position::Committed`, and allow non-restored state"
            )));
        }
        PartitionReader::open(fetcher, split, self.format.clone())
    }

    fn interleaves(&self) -> bool {
        true
    }

    fn watermarks_await_discovery(&self) -> bool {
        !self.is_bounded()
    }

    fn on_checkpoint(&mut self) -> Option<Box<dyn FnOnce()>> {
        self.fetcher.as_ref()?.lock().commit_later()
    }
}

impl<F> fmt::Debug for KafkaSource<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KafkaSource").field(&self.selection).finish()
    }
}
