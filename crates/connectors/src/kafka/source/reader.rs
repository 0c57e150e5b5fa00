//! Reads one partition from its inbox.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use yarnflow_dataflow::{Error, Progress, Result, SplitReader};

use super::fetcher::{Fetcher, Place};
use super::inbox::Event;
use super::shortfall::Shortfall;
use super::{OUTAGE_TIMEOUT, PartitionSplit};
use crate::error::MAX_RECORD_BYTES;
use crate::format::{Decode, Undecodable};
use crate::kafka::client::REQUEST_TIMEOUT;
use crate::kafka::{Message, unrecoverable};

/// A message wakes the task, but a report does not.
const PAUSE: Duration = Duration::from_millis(100);
const ASK_AGAIN: Duration = Duration::from_secs(1);
const HOW_TO_GO_ON: &str =
    "To go on without them, set the Kafka property `auto.offset.reset` to `earliest` or `latest`";

/// Reads one partition of a [`KafkaSource`](super::KafkaSource).
pub struct PartitionReader<F> {
    fetcher: Arc<Mutex<Fetcher>>,
    partition: Partition,
    format: F,
}

/// How far a partition has been read.
struct Partition {
    split: PartitionSplit,
    place: Place,
    state: State,
    /// See [`Fetcher::take`].
    seen: Option<u64>,
    /// The fetcher's `log_changes` when the log was last checked.
    checked: u64,
}

#[derive(Clone, Copy)]
enum State {
    Reading,
    /// The inbox has been empty since then, though the broker may have more.
    Starved(Instant),
    /// The broker has said that it has no more committed messages.
    CaughtUp,
    /// It said so then, though the split has not reached its `end`.
    Short {
        end: i64,
        since: Instant,
    },
    /// It has been deleted. It stays assigned, so it is read again if it comes back.
    Gone,
}

impl<F: Decode> PartitionReader<F> {
    pub(super) fn open(
        shared: &Arc<Mutex<Fetcher>>,
        split: PartitionSplit,
        format: F,
    ) -> Result<Self> {
        let fetcher = &mut *shared.lock();
        let place = fetcher.add(&split)?;
        let mut partition =
            Partition { split, place, state: State::Reading, seen: None, checked: 0 };
        if !partition.split.is_empty() {
            fetcher.start(place, &partition.split)?;
            partition.check_log(fetcher)?;
        }
        Ok(Self { fetcher: Arc::clone(shared), partition, format })
    }

    /// A reader that ends at once, and leaves the partition's offset in the group alone.
    pub(super) fn dropping(
        shared: &Arc<Mutex<Fetcher>>,
        split: PartitionSplit,
        format: F,
    ) -> Result<Self> {
        let reader = Self::open(shared, PartitionSplit { end: Some(split.next), ..split }, format)?;
        shared.lock().disown(reader.partition.place);
        Ok(reader)
    }
}

impl Partition {
    /// Gives `emit` the messages that have been fetched.
    #[inline]
    fn read(
        &mut self,
        fetcher: &mut Fetcher,
        limit: usize,
        mut emit: impl FnMut(Message<Vec<u8>>) -> Result<()>,
    ) -> Result<Progress> {
        let events = fetcher.take(self.place, &mut self.seen, limit)?;
        if self.checked != fetcher.log_changes
            && !self.split.is_empty()
            && self.check_log(fetcher)?
        {
            return Ok(Progress::More);
        }
        if events.is_empty() && !self.split.is_empty() {
            return self.found_nothing(fetcher);
        }
        let end = self.split.end.unwrap_or(i64::MAX);
        for event in events {
            match event {
                Event::Message { message, .. } if message.offset >= end => {
                    return Ok(Progress::End);
                }
                Event::Message { message, epoch } => {
                    let next = message.offset + 1;
                    emit(message)?;
                    (self.split.next, self.split.epoch, self.state) = (next, epoch, State::Reading);
                }
                // Markers and aborted messages are passed too, or their expiry would look like a loss.
                Event::End { next, epoch } => {
                    if next != self.split.next {
                        (self.split.next, self.split.epoch) = (next, epoch);
                    }
                    let short = |end| State::Short { end, since: Instant::now() };
                    self.state = self.split.end.map_or(State::CaughtUp, short);
                }
                Event::Error { code, reason } => {
                    if self.handle(code, &reason, fetcher)? {
                        break;
                    }
                }
            }
        }
        Ok(if self.split.is_empty() { Progress::End } else { Progress::More })
    }

    fn found_nothing(&mut self, fetcher: &Fetcher) -> Result<Progress> {
        match self.state {
            // Messages that wait for their turn or their commit must not come late.
            State::CaughtUp if fetcher.has_more(self.place) => {}
            State::CaughtUp | State::Gone => return Ok(Progress::Pending(PAUSE)),
            State::Short { end, since } => return self.fell_short(end, since, fetcher),
            State::Reading => self.state = State::Starved(Instant::now()),
            State::Starved(since) if since.max(fetcher.busy_at()).elapsed() > OUTAGE_TIMEOUT => {
                let message =
                    format!("Kafka has sent nothing of {} for {OUTAGE_TIMEOUT:?}", self.split);
                return Err(fetcher.consumer.context().explain(message));
            }
            State::Starved(_) => {}
        }
        Ok(Progress::Fetching(PAUSE))
    }

    fn fell_short(&mut self, end: i64, since: Instant, fetcher: &Fetcher) -> Result<Progress> {
        let split = &self.split;
        match Shortfall::of(split, end, &fetcher.config) {
            Ok(Shortfall::Nothing) => return Ok(Progress::End),
            Ok(Shortfall::CutOff(latest)) => {
                let loss = format_args!(
                    "{split} was to be read up to offset {end}, but now ends at {latest}: \
                     messages were cut off"
                );
                return accept_loss(loss, fetcher).map(|()| Progress::End);
            }
            Ok(Shortfall::Lag) => self.state = State::Starved(since),
            Err(error) if since.elapsed() > OUTAGE_TIMEOUT => return Err(error),
            // A new leader gives no offsets until it knows them to be final.
            Err(error) => tracing::info!("Asking again, after this: {error}"),
        }
        Ok(Progress::Fetching(ASK_AGAIN))
    }

    /// Returns whether the topic has become another log, of which nothing fetched so far counts.
    ///
    /// librdkafka itself would go on there at the old offset.
    fn check_log(&mut self, fetcher: &mut Fetcher) -> Result<bool> {
        self.checked = fetcher.log_changes;
        // A broker may not have heard of a new topic yet. The client says when one is really gone.
        let Some(now) = fetcher.topic_of(&self.split)? else { return Ok(false) };
        let Some(change) = self.split.log.change_to(&now.log) else {
            self.split.log = now.log;
            return Ok(false);
        };
        let PartitionSplit { topic, partition, next, end, .. } = &self.split;
        let loss = format_args!(
            "topic {topic} {change}, so offset {next} of partition {partition} means nothing there, \
             and any messages from that offset are out of reach"
        );
        accept_loss(loss, fetcher)?;
        fetcher.stop(self.place)?;
        if let Some(end) = *end {
            self.split.next = end;
            fetcher.disown(self.place);
            return Ok(true);
        }
        let (first, last) = match (*partition as usize) < now.partitions {
            true => fetcher.consumer.fetch_watermarks(topic, *partition, REQUEST_TIMEOUT)?,
            false => (0, 0),
        };
        let reset = fetcher.config.get("auto.offset.reset").unwrap_or_default();
        self.split.next = if super::means_latest(reset) { last } else { first };
        (self.split.log, self.split.epoch, self.state) = (now.log, None, State::Reading);
        fetcher.start(self.place, &self.split)?;
        Ok(true)
    }

    /// Fails, unless reading can go on. Returns what [`check_log`](Self::check_log) does.
    #[cold]
    fn handle(&mut self, code: Code, reason: &str, fetcher: &mut Fetcher) -> Result<bool> {
        use Code::{UnknownPartition, UnknownTopic, UnknownTopicOrPartition};
        if !matches!(code, UnknownPartition | UnknownTopic | UnknownTopicOrPartition) {
            return Err(self.failure(code, reason, fetcher));
        }
        let PartitionSplit { topic, partition, next, end, .. } = self.split.clone();
        match fetcher.look_up(&topic)? {
            Some(_) if self.check_log(fetcher)? => return Ok(true),
            // A log loses no partition, so the client has only been behind, and asks again.
            Some(now) if (partition as usize) < now.partitions || !fetcher.accepts_loss => {}
            _ => {
                let loss = format_args!(
                    "topic {topic} has been deleted, with any messages of partition {partition} \
                     from offset {next}"
                );
                accept_loss(loss, fetcher)?;
                (self.split.next, self.state) = (end.unwrap_or(next), State::Gone);
            }
        }
        Ok(false)
    }

    fn failure(&self, code: Code, reason: &str, fetcher: &Fetcher) -> Error {
        let (consumer, split) = (&fetcher.consumer, &self.split);
        if code == Code::AutoOffsetReset {
            let ends = consumer.fetch_watermarks(&split.topic, split.partition, REQUEST_TIMEOUT);
            let lost = |cause: &str| {
                let next = split.next;
                unrecoverable(format!(
                    "cannot go on at offset {next} of {split}{cause}. {HOW_TO_GO_ON}"
                ))
            };
            match ends {
                Ok((first, end)) if !(first..=end).contains(&split.next) => {
                    let gone = split.next < first;
                    let cause =
                        if gone { "were deleted unread" } else { "were cut off, or never there" };
                    return lost(&format!(
                        ", which now runs from {first} to {end}: messages {cause}"
                    ));
                }
                // The client has one code for all that makes it give an offset up.
                _ if reason.contains("truncation") => {
                    return lost(
                        ": messages before it were cut off, and others took their offsets",
                    );
                }
                _ => {}
            }
        }
        let error = KafkaError::MessageConsumption(code);
        consumer.context().failure(format!("read {split} ({reason})"), &error)
    }
}

/// Fails the job without a restart, unless the user has chosen to go on without messages that are gone.
fn accept_loss(loss: fmt::Arguments<'_>, fetcher: &Fetcher) -> Result<()> {
    if !fetcher.accepts_loss {
        return Err(unrecoverable(format!("{loss}. {HOW_TO_GO_ON}")));
    }
    tracing::warn!("Going on, though {loss}");
    Ok(())
}

impl<F: Decode> SplitReader for PartitionReader<F> {
    type Record = Message<F::Record>;
    type Split = PartitionSplit;

    fn read(&mut self, records: &mut Vec<Self::Record>) -> Result<Progress> {
        self.read_up_to(records, usize::MAX)
    }

    /// The limit holds for the task's partitions together.
    fn read_up_to(&mut self, records: &mut Vec<Self::Record>, limit: usize) -> Result<Progress> {
        let (fetcher, partition) = (&mut *self.fetcher.lock(), &mut self.partition);
        let progress = partition.read(fetcher, limit, |message| {
            records.push(decode(&mut self.format, message)?);
            Ok(())
        })?;
        if progress == Progress::End {
            partition.split.next = partition.split.end.unwrap_or(partition.split.next);
            fetcher.stop(partition.place)?;
        }
        fetcher.advance(partition.place, partition.split.next);
        Ok(progress)
    }

    fn remainder(&self) -> PartitionSplit {
        self.partition.split.clone()
    }

    fn backlog(&self) -> Option<u64> {
        let Partition { split, place, state, .. } = &self.partition;
        if matches!(state, State::CaughtUp | State::Gone) {
            return Some(0);
        }
        let end = split.end.or_else(|| self.fetcher.lock().known_end(*place))?;
        end.saturating_sub(split.next).try_into().ok()
    }
}

#[inline]
fn decode<F: Decode>(format: &mut F, message: Message<Vec<u8>>) -> Result<Message<F::Record>> {
    let Message { key, value, headers, timestamp, topic, partition, offset } = message;
    let value = value.map(|bytes| {
        let decoded = match bytes.len() {
            ..=MAX_RECORD_BYTES => format.decode(&bytes),
            _ => Err(format!("it is over the limit of {} MiB", MAX_RECORD_BYTES >> 20).into()),
        };
        decoded.or_else(|reason| {
            let origin = format!("topic {topic}, partition {partition}, offset {offset}");
            format.undecodable(Undecodable::new(origin, &*reason, &bytes))
        })
    });
    Ok(Message { key, value: value.transpose()?, headers, timestamp, topic, partition, offset })
}
