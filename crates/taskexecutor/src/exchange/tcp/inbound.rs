//! The consumers' end of a connection.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use tokio::io::{AsyncWriteExt, BufReader, BufWriter, ReadHalf, WriteHalf};
use tokio::sync::mpsc;
use tokio::time::timeout;
use yarnflow_core::protocol::Heartbeats;
use yarnflow_dataflow::runtime::{Credit, Item, Parcel, Payload};
use yarnflow_rpc::Stream;

use super::Error;
use super::frame::Frame;
use crate::exchange::{Budget, ChannelId, Mailbox};

/// Takes the credit for processed batches back to their connection. The budget bounds its length.
pub(crate) type CreditReturns = mpsc::UnboundedSender<(ChannelId, Credit)>;

/// The channels from one other worker to this one.
pub(crate) struct Inbound {
    routes: Routes,
    credit_returns: CreditReturns,
    returned: mpsc::UnboundedReceiver<(ChannelId, Credit)>,
}

struct Routes {
    budget: Budget,
    channels: HashMap<ChannelId, Route>,
}

struct Route {
    mailbox: Arc<Mailbox>,
    index: usize,
    /// The credit that the producer has used and not got back.
    spent: AtomicU32,
}

impl Inbound {
    pub(crate) fn new(budget: Budget) -> Self {
        let (credit_returns, returned) = mpsc::unbounded_channel();
        Self { routes: Routes { budget, channels: HashMap::new() }, credit_returns, returned }
    }

    /// Adds a channel that is the `index`-th of `mailbox`.
    pub(crate) fn add(
        &mut self,
        id: ChannelId,
        mailbox: Arc<Mailbox>,
        index: usize,
    ) -> CreditReturns {
        self.routes.channels.insert(id, Route { mailbox, index, spent: AtomicU32::new(0) });
        self.credit_returns.clone()
    }

    /// Runs an authenticated connection until it breaks.
    pub(super) async fn run(mut self, stream: Stream, heartbeats: Heartbeats) -> Error {
        let (reader, writer) = tokio::io::split(stream);
        let Err(error) = tokio::select! {
            outcome = self.routes.read_items(reader, heartbeats) => outcome,
            outcome = self.routes.write_credit(writer, &mut self.returned, heartbeats) => outcome,
        };
        error
    }
}

impl Routes {
    async fn read_items(
        &self,
        reader: ReadHalf<Stream>,
        heartbeats: Heartbeats,
    ) -> Result<Infallible, Error> {
        let mut reader = BufReader::new(reader);
        loop {
            match Frame::read(&mut reader, heartbeats.timeout).await? {
                Frame::Ping => {}
                Frame::Item(channel, item) => self.deliver(channel, item)?,
                Frame::Credit(..) => return Err(Error::Protocol("credit against the flow")),
            }
        }
    }

    fn deliver(&self, channel: ChannelId, item: Item<Bytes>) -> Result<(), Error> {
        let unknown = Error::Protocol("a frame for an unknown channel");
        let route = self.channels.get(&channel).ok_or(unknown)?;
        let item = match item {
            Item::Event(event) => Item::Event(event),
            Item::Batch(bytes) => {
                let cost = self.budget.cost(bytes.len());
                if route.spent.fetch_add(cost, Relaxed) + cost > self.budget.depth {
                    return Err(Error::Protocol("a batch without credit"));
                }
                Item::Batch(Parcel { payload: Payload::Encoded(bytes), cost })
            }
        };
        route.mailbox.deliver(route.index, item);
        Ok(())
    }

    async fn write_credit(
        &self,
        writer: WriteHalf<Stream>,
        returned: &mut mpsc::UnboundedReceiver<(ChannelId, Credit)>,
        heartbeats: Heartbeats,
    ) -> Result<Infallible, Error> {
        let mut writer = BufWriter::new(writer);
        loop {
            let frame = match timeout(heartbeats.interval, returned.recv()).await {
                Ok(Some((channel, credit))) => {
                    self.channels[&channel].spent.fetch_sub(credit.cost, Relaxed);
                    Frame::Credit(channel, credit)
                }
                _ => Frame::Ping,
            };
            frame.write(&mut writer).await?;
            if returned.is_empty() {
                writer.flush().await?;
            }
        }
    }
}
