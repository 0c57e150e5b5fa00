//! What a task has fetched of one partition, until that partition's reader takes it.

use std::ffi::CString;
use std::mem;

use rdkafka::consumer::BaseConsumer;
use rdkafka::error::RDKafkaErrorCode as Code;
use yarnflow_dataflow::{Result, Text};

use super::PartitionSplit;
use super::budget::MESSAGE_OVERHEAD;
use crate::kafka::Message;
use crate::kafka::client::Reports;
use crate::kafka::native::{self, Fetched, Report};

/// A partition's news, in the order of its log. An `epoch` is that of the leader which wrote the
/// message, or the last entry before the end.
pub(super) enum Event {
    Message {
        message: Message<Vec<u8>>,
        epoch: Option<i32>,
    },
    /// The broker has no more committed messages. Transactions' markers count towards `next`.
    End {
        next: i64,
        epoch: Option<i32>,
    },
    Error {
        code: Code,
        reason: String,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    /// It is assigned with the next fetch.
    New,
    /// It has delivered no message in this round of [turns](super::turns).
    Waiting,
    Served,
    Paused,
    Ended,
}

pub(super) struct Inbox {
    pub(super) topic: Text,
    pub(super) c_topic: CString,
    pub(super) index: i32,
    pub(super) status: Status,
    /// How far the reader has come.
    pub(super) next: i64,
    /// The epoch that it started in.
    pub(super) first_epoch: Option<i32>,
    pub(super) is_disowned: bool,
    events: Vec<Event>,
}

impl Inbox {
    pub(super) fn new(split: &PartitionSplit) -> Result<Self> {
        Ok(Self {
            topic: split.topic.as_str().into(),
            c_topic: CString::new(split.topic.as_str())?,
            index: split.partition,
            status: Status::Ended,
            next: split.next,
            first_epoch: None,
            is_disowned: false,
            events: Vec::new(),
        })
    }

    /// Copies `fetched`, so that no inbox keeps a whole fetch alive. Returns the memory that it took.
    #[inline]
    pub(super) fn put(&mut self, fetched: Fetched<'_>, consumer: &BaseConsumer<Reports>) -> usize {
        let received = match fetched {
            Fetched::Message(received) => received,
            Fetched::Report(Report { code: Code::PartitionEOF, offset, .. }) => {
                let epoch = native::epoch_before(consumer, (&self.topic, self.index), offset);
                self.events.push(Event::End { next: offset, epoch });
                return MESSAGE_OVERHEAD;
            }
            Fetched::Report(Report { code, reason, .. }) => {
                self.events.push(Event::Error { code, reason });
                return MESSAGE_OVERHEAD;
            }
        };
        if self.status == Status::Waiting {
            self.status = Status::Served;
        }
        let message = Message {
            key: received.key().map(Vec::from),
            value: received.value().map(Vec::from),
            headers: received.headers(),
            timestamp: received.timestamp(),
            topic: self.topic.clone(),
            partition: self.index,
            offset: received.offset(),
        };
        let header_values = message.headers.iter().flat_map(|(_, value)| value);
        let contents = message.key.iter().chain(&message.value).chain(header_values);
        let bytes = MESSAGE_OVERHEAD + contents.map(Vec::len).sum::<usize>();
        self.events.push(Event::Message { message, epoch: received.epoch() });
        bytes
    }

    /// Leaves no memory behind, since a task can have thousands of inboxes.
    pub(super) fn take(&mut self) -> Vec<Event> {
        mem::take(&mut self.events)
    }

    /// Whether the partition may have messages that the reader has yet to get, committed or not.
    pub(super) fn has_more(&self, consumer: &BaseConsumer<Reports>) -> bool {
        native::known_end(consumer, &self.c_topic, self.index).is_none_or(|end| end > self.next)
    }
}
