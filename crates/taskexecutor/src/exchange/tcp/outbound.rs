//! The producers' end of a connection.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::{AsyncWriteExt, BufReader, BufWriter, ReadHalf, WriteHalf};
use tokio::sync::Notify;
use tokio::time::timeout;
use yarnflow_core::protocol::Heartbeats;
use yarnflow_dataflow::runtime::{Item, Queues};
use yarnflow_rpc::Stream;

use super::Error;
use super::frame::Frame;
use crate::exchange::{ChannelId, Credits};

/// What tasks have sent and the socket has not yet taken. Its batches have already used their credit.
#[derive(Default)]
pub(crate) struct Outbox {
    queues: Mutex<Queues<Bytes>>,
    filled: Notify,
}

impl Outbox {
    pub(crate) fn push(&self, channel: usize, item: Item<Bytes>) {
        self.queues.lock().push(channel, item);
        self.filled.notify_one();
    }

    fn pop(&self) -> Option<(usize, Item<Bytes>)> {
        self.queues.lock().pop()
    }
}

/// The channels from this worker to one other.
#[derive(Default)]
pub(crate) struct Outbound {
    outbox: Arc<Outbox>,
    /// In the order of the outbox's queues.
    channels: Vec<ChannelId>,
    channel_credits: HashMap<ChannelId, Arc<Credits>>,
}

impl Outbound {
    /// Adds a channel. Returns the outbox for its items, and its index there.
    pub(crate) fn add(&mut self, id: ChannelId, credits: Arc<Credits>) -> (Arc<Outbox>, usize) {
        self.channels.push(id);
        self.channel_credits.insert(id, credits);
        (Arc::clone(&self.outbox), self.outbox.queues.lock().add())
    }

    /// Runs an authenticated connection until it breaks.
    pub(super) async fn run(self, stream: Stream, heartbeats: Heartbeats) -> Error {
        let (reader, writer) = tokio::io::split(stream);
        let Err(error) = tokio::select! {
            outcome = self.read_credit(reader, heartbeats) => outcome,
            outcome = self.write_items(writer, heartbeats) => outcome,
        };
        error
    }

    async fn read_credit(
        &self,
        reader: ReadHalf<Stream>,
        heartbeats: Heartbeats,
    ) -> Result<Infallible, Error> {
        let mut reader = BufReader::new(reader);
        loop {
            match Frame::read(&mut reader, heartbeats.timeout).await? {
                Frame::Ping => {}
                Frame::Credit(channel, credit) => {
                    let unknown = Error::Protocol("credit for an unknown channel");
                    self.channel_credits.get(&channel).ok_or(unknown)?.release(credit, None);
                }
                Frame::Item(..) => return Err(Error::Protocol("records against the flow")),
            }
        }
    }

    async fn write_items(
        &self,
        writer: WriteHalf<Stream>,
        heartbeats: Heartbeats,
    ) -> Result<Infallible, Error> {
        let mut writer = BufWriter::new(writer);
        loop {
            while let Some((index, item)) = self.outbox.pop() {
                Frame::Item(self.channels[index], item).write(&mut writer).await?;
            }
            writer.flush().await?;
            if timeout(heartbeats.interval, self.outbox.filled.notified()).await.is_err() {
                Frame::Ping.write(&mut writer).await?;
            }
        }
    }
}
