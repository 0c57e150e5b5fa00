//! The one consumer of a task, which sorts what it fetches into an inbox for each partition.
//!
//! All partitions share one queue, so the task's memory does not grow with their number.

use std::collections::{BTreeMap, HashMap};
use std::ffi::CString;
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use yarnflow_dataflow::{Context, Result};

use super::budget::Share;
use super::inbox::{Event, Inbox, Status};
use super::log::{Described, describe};
use super::turns::{Action, Turns};
use super::{OUTAGE_TIMEOUT, PartitionSplit};
use crate::kafka::Kafka;
use crate::kafka::client::{
    Closing, REQUEST_TIMEOUT, Reports, ask_until_answered, create, create_watching_topics,
};
use crate::kafka::native::{self, Queue};

const DEFAULTS: [(&str, &str); 5] = [
    // librdkafka demands a group, though it joins none and commits nothing to this one.
    ("group.id", "yarnflow"),
    ("isolation.level", "read_committed"),
    ("auto.offset.reset", "error"),
    // A small queue soon runs dry, and its next fetch waits behind that for any quiet partition.
    ("fetch.queue.backoff.ms", "2"),
    ("fetch.wait.max.ms", "50"),
];

/// How much is sorted at once. Each reader is visited after that, so more readers get more.
const BATCH_BYTES: usize = 256 << 10;
const BATCH_BYTES_PER_PARTITION: usize = 4 << 10;

/// A partition's place among the fetcher's inboxes.
#[derive(Debug, Clone, Copy)]
pub(super) struct Place(usize);

pub(super) struct Fetcher {
    /// It is dropped before the consumer is.
    queue: Queue,
    pub(super) consumer: Closing<Arc<BaseConsumer<Reports>>>,
    /// Whether the user has chosen to go on without messages that are gone.
    pub(super) accepts_loss: bool,
    pub(super) config: ClientConfig,
    context: Context,
    has_group: bool,
    inboxes: Vec<Inbox>,
    places: BTreeMap<CString, BTreeMap<i32, Place>>,
    has_new: bool,
    /// How many batches have been sorted.
    batches: u64,
    turns: Turns,
    topics: HashMap<String, Described>,
    /// How often the client has turned to another log for one of the topics.
    pub(super) log_changes: u64,
}

impl Fetcher {
    /// A fetcher for this task's part of topics like `topic`.
    pub(super) fn new(kafka: &Kafka, topic: &str, context: &Context) -> Result<Self> {
        let share = Share::of(context);
        let config = configure(kafka, topic, share, context)?;
        let consumer = Closing::new(Arc::new(create_watching_topics(&config)?));
        Ok(Self {
            queue: Queue::new(&consumer, context.waker().clone())?,
            consumer,
            accepts_loss: config.get("auto.offset.reset") != Some("error"),
            config,
            context: context.clone(),
            has_group: kafka.get("group.id").is_some(),
            inboxes: Vec::new(),
            places: BTreeMap::new(),
            has_new: false,
            batches: 0,
            turns: Turns::new(share.turn(), Instant::now()),
            topics: HashMap::new(),
            log_changes: 0,
        })
    }

    /// Makes an inbox for a partition, which is not yet fetched.
    pub(super) fn add(&mut self, split: &PartitionSplit) -> Result<Place> {
        let (inbox, place) = (Inbox::new(split)?, Place(self.inboxes.len()));
        self.places.entry(inbox.c_topic.clone()).or_default().insert(inbox.index, place);
        self.inboxes.push(inbox);
        Ok(place)
    }

    /// Fetches a partition from the position of `split`.
    pub(super) fn start(&mut self, place: Place, split: &PartitionSplit) -> Result<()> {
        let inbox = &mut self.inboxes[place.0];
        (inbox.status, inbox.next, inbox.first_epoch) = (Status::New, split.next, split.epoch);
        self.has_new = true;
        self.context.waker().wake_by_ref();
        // From here on the client knows the topic, and reports when its id changes.
        self.queue.include(&inbox.c_topic, inbox.index)
    }

    /// Keeps a partition's offset from the group.
    pub(super) fn disown(&mut self, place: Place) {
        self.inboxes[place.0].is_disowned = true;
    }

    /// Stops fetching a partition, and drops what was fetched of it.
    pub(super) fn stop(&mut self, place: Place) -> Result<()> {
        let inbox = &mut self.inboxes[place.0];
        inbox.take();
        let status = mem::replace(&mut inbox.status, Status::Ended);
        let list = list_of([&*inbox])?;
        if status == Status::Paused {
            self.consumer.resume(&list)?;
        }
        if !matches!(status, Status::New | Status::Ended) {
            self.consumer.incremental_unassign(&list)?;
        }
        Ok(())
    }

    /// Empties an inbox. `seen` is the last batch that its reader has had its part of.
    ///
    /// Readers come in turn, so all inboxes are empty when one comes again, and are then refilled
    /// with up to `limit` messages in all.
    pub(super) fn take(
        &mut self,
        place: Place,
        seen: &mut Option<u64>,
        limit: usize,
    ) -> Result<Vec<Event>> {
        if *seen == Some(self.batches) {
            self.assign_new()?;
            self.sort_batch(limit)?;
            // A report that the client has turned to another log precedes that log's messages.
            self.serve_reports()?;
        }
        *seen = Some(self.batches);
        Ok(self.inboxes[place.0].take())
    }

    /// The reader has come to the offset `next`.
    pub(super) fn advance(&mut self, place: Place, next: i64) {
        self.inboxes[place.0].next = next;
    }

    pub(super) fn has_more(&self, place: Place) -> bool {
        self.inboxes[place.0].has_more(&self.consumer)
    }

    pub(super) fn known_end(&self, place: Place) -> Option<i64> {
        let inbox = &self.inboxes[place.0];
        native::known_end(&self.consumer, &inbox.c_topic, inbox.index)
    }

    /// See [`Turns::busy_at`].
    pub(super) fn busy_at(&self) -> Instant {
        self.turns.busy_at()
    }

    /// The topic of `split`, unless there is none. The brokers are asked only if it may have changed.
    pub(super) fn topic_of(&mut self, split: &PartitionSplit) -> Result<Option<Described>> {
        match self.topics.get(&split.topic) {
            Some(known) if (split.partition as usize) < known.partitions => Ok(Some(known.clone())),
            _ => self.look_up(&split.topic),
        }
    }

    /// Asks the brokers about `topic`, which also brings the client up to date. This blocks.
    pub(super) fn look_up(&mut self, topic: &str) -> Result<Option<Described>> {
        let what = format!("look up the topic {topic}");
        let found = ask(&self.consumer, &self.context, &what, |timeout| {
            describe(&self.consumer, topic, timeout)
        })?;
        match &found {
            Some(found) => self.topics.insert(topic.into(), found.clone()),
            None => self.topics.remove(topic),
        };
        Ok(found)
    }

    /// What commits the present offsets to the group, if there is one.
    pub(super) fn commit_later(&self) -> Option<Box<dyn FnOnce()>> {
        let own = self.inboxes.iter().filter(|inbox| self.has_group && !inbox.is_disowned);
        let list = list_of(own).ok().filter(|list| list.count() > 0)?;
        let consumer = Arc::downgrade(&self.consumer);
        Some(Box::new(move || {
            if let Some(Err(error)) =
                consumer.upgrade().map(|it| it.commit(&list, CommitMode::Async))
            {
                tracing::warn!("Cannot commit offsets to the group: {error}");
            }
        }))
    }

    /// Assigns all new partitions in one call, whose time grows with those that are assigned.
    fn assign_new(&mut self) -> Result<()> {
        if !mem::take(&mut self.has_new) {
            return Ok(());
        }
        let mut resumed = TopicPartitionList::new();
        for inbox in self.inboxes.iter().filter(|inbox| inbox.status == Status::New) {
            self.queue.include(&inbox.c_topic, inbox.index)?;
            if let Some(epoch) = inbox.first_epoch {
                resumed.add_partition_offset(
                    &inbox.topic,
                    inbox.index,
                    Offset::Offset(inbox.next),
                )?;
                native::set_last_epoch(&mut resumed, epoch);
            }
        }
        let new = self.change(Status::New, Status::Waiting)?;
        self.consumer.incremental_assign(&new)?;
        if resumed.count() > 0 {
            // Only a seek makes the client ask whether the log still holds that epoch up to there.
            self.consumer.seek_partitions(resumed, REQUEST_TIMEOUT)?;
        }
        Ok(())
    }

    fn sort_batch(&mut self, mut room: usize) -> Result<()> {
        self.batches += 1;
        let most_bytes = BATCH_BYTES.max(self.inboxes.len() * BATCH_BYTES_PER_PARTITION);
        let (mut bytes, mut last) = (0, None::<Place>);
        while bytes < most_bytes && room > 0 {
            let Some(fetched) = self.queue.poll() else { break };
            let (topic, index) = fetched.origin();
            let is_same = |place: &Place| {
                let inbox = &self.inboxes[place.0];
                inbox.index == index && *inbox.c_topic == *topic
            };
            last = last.filter(is_same).or_else(|| self.places.get(topic)?.get(&index).copied());
            if let Some(place) = last {
                bytes += self.inboxes[place.0].put(fetched, &self.consumer);
                room -= 1;
            }
        }
        let is_dry = bytes < most_bytes && room > 0;
        if !is_dry {
            // The queue wakes the task only after it was empty.
            self.context.waker().wake_by_ref();
        }
        self.take_turns(bytes, is_dry)
    }

    fn take_turns(&mut self, bytes: usize, is_dry: bool) -> Result<()> {
        let is_waiting = |it: &Inbox| it.status == Status::Waiting && it.has_more(&self.consumer);
        let is_any_waiting = || self.inboxes.iter().any(is_waiting);
        match self.turns.after(bytes, is_dry, Instant::now(), is_any_waiting) {
            Action::GoOn => {}
            Action::Pause => {
                let served = self.change(Status::Served, Status::Paused)?;
                self.consumer.pause(&served)?;
            }
            Action::Resume => {
                self.change(Status::Served, Status::Waiting)?;
                let paused = self.change(Status::Paused, Status::Waiting)?;
                self.consumer.resume(&paused)?;
            }
        }
        Ok(())
    }

    /// Gives all partitions of one status another, and lists them.
    fn change(&mut self, from: Status, to: Status) -> KafkaResult<TopicPartitionList> {
        list_of(self.inboxes.iter_mut().filter(|inbox| inbox.status == from).map(|inbox| {
            inbox.status = to;
            &*inbox
        }))
    }

    /// Hears what concerns no one partition. librdkafka retries all but the fatal by itself.
    fn serve_reports(&mut self) -> Result<()> {
        let (reports, mut outcome) = (self.consumer.context(), Ok(()));
        reports.drain(|| match self.consumer.poll(Duration::ZERO) {
            Some(Ok(_)) => outcome = Err("a message went past the task's queue".into()),
            Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => {
                outcome = Err(reports.failure("read from Kafka", &error));
            }
            Some(Err(_)) | None => {}
        });
        for topic in reports.take_changed_topics() {
            self.topics.remove(&topic);
            self.log_changes += 1;
        }
        outcome
    }
}

/// The consumer's properties. Its limits depend on the cluster, and cannot change once it is made.
fn configure(kafka: &Kafka, topic: &str, share: Share, context: &Context) -> Result<ClientConfig> {
    let scout: Closing<BaseConsumer<Reports>> = Closing::new(create(&kafka.config(&[]))?);
    let what = format!("reach Kafka at {kafka}");
    let metadata =
        ask(&scout, context, &what, |timeout| scout.fetch_metadata(Some(topic), timeout))?;
    let partitions = metadata.topics().first().map_or(0, |topic| topic.partitions().len());
    let own = partitions.div_ceil(context.parallelism() as usize);
    let limits =
        share.properties(metadata.brokers().len(), own).map(|(name, it)| (name, it.to_string()));
    let limits = limits.iter().map(|(name, value)| (*name, value.as_str()));
    let mut config = kafka.config(&Vec::from_iter(limits.chain(DEFAULTS)));
    config.set("enable.auto.commit", "false").set("enable.auto.offset.store", "false");
    config.set("enable.partition.eof", "true");
    // This limits no message that a consumer gets, but `fetch.max.bytes` must not be below it.
    let fetch = config.get("fetch.max.bytes").and_then(|it| it.parse().ok()).unwrap_or(0u32);
    config.set("message.max.bytes", fetch.clamp(1000, 1_000_000).to_string());
    Ok(config)
}

fn ask<T>(
    consumer: &BaseConsumer<Reports>,
    context: &Context,
    what: &str,
    call: impl Fn(Duration) -> KafkaResult<T>,
) -> Result<T> {
    let reports = consumer.context();
    let serve = || reports.drain(|| drop(consumer.poll(Duration::ZERO)));
    ask_until_answered(context, OUTAGE_TIMEOUT, serve, call)?
        .map_err(|error| reports.failure(what, &error))
}

fn list_of<'a>(inboxes: impl IntoIterator<Item = &'a Inbox>) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for inbox in inboxes {
        list.add_partition(&inbox.topic, inbox.index).set_offset(Offset::Offset(inbox.next))?;
    }
    Ok(list)
}
