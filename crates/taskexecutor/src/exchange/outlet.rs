//! The two ends of a channel, as its tasks see them.

use std::rc::Rc;
use std::sync::Arc;

use yarnflow_dataflow::runtime::{AnyBatch, Credit, Event, Halt, Item, Outlet, Parcel, Payload};

use super::tcp::{CreditReturns, Outbox};
use super::{Budget, ChannelId, Credits, Doorbells, Mailbox};
use crate::meter::{Doing, Meter};

/// The producer's end of a channel.
pub(crate) struct OutputChannel {
    pub(super) credits: Arc<Credits>,
    pub(super) destination: Destination,
}

/// Where a channel's items are queued, and the channel's index there.
pub(crate) enum Destination {
    Local(Arc<Mailbox>, usize),
    Remote(Arc<Outbox>, usize),
}

/// The consumer's end of a channel: where its credit goes back to.
pub(crate) enum Origin {
    Local(Arc<Credits>),
    Remote(CreditReturns, ChannelId),
}

impl Origin {
    /// Pays back a batch that has been processed.
    pub(crate) fn return_credit(&self, credit: Credit, emptied: Option<Box<dyn AnyBatch>>) {
        match self {
            // A batch that has grown beyond the budget is not worth its memory.
            Self::Local(credits) => credits.release(credit, emptied.filter(|_| credit.cost == 1)),
            // If the connection has gone, the task hears of that through its mailbox.
            Self::Remote(credit_returns, channel) => drop(credit_returns.send((*channel, credit))),
        }
    }
}

/// The channels from one task over one edge.
pub(crate) struct EdgeOutlet {
    pub(crate) channels: Vec<OutputChannel>,
    pub(crate) budget: Budget,
    pub(crate) doorbells: Rc<Doorbells>,
    pub(crate) meter: Arc<Meter>,
}

impl Outlet for EdgeOutlet {
    fn batch_bytes(&self) -> usize {
        self.budget.batch_bytes
    }

    fn batch_records(&self, channel: usize) -> usize {
        self.channels[channel].credits.batch_records()
    }

    fn is_local(&self, channel: usize) -> bool {
        matches!(self.channels[channel].destination, Destination::Local(..))
    }

    fn send(
        &mut self,
        channel: usize,
        mut batch: Box<dyn AnyBatch>,
    ) -> Result<Option<Box<dyn AnyBatch>>, Halt> {
        let OutputChannel { credits, destination } = &self.channels[channel];
        let records = batch.count();
        let acquire = |bytes| {
            let cost = self.budget.cost(bytes);
            let spare = credits.acquire(cost, || {
                self.doorbells.ring();
                self.meter.turn_to(Doing::Blocked);
            })?;
            self.meter.sent(records, bytes);
            Ok::<_, Halt>((cost, spare))
        };
        match destination {
            Destination::Local(mailbox, index) => {
                let (cost, spare) = acquire(batch.bytes())?;
                let parcel = Parcel { payload: Payload::Typed(batch), cost };
                self.doorbells.deliver(mailbox, *index, Item::Batch(parcel));
                Ok(spare)
            }
            Destination::Remote(outbox, index) => {
                let mut encoded = Vec::new();
                batch.encode(&mut encoded)?;
                batch.clear();
                acquire(encoded.len())?;
                outbox.push(*index, Item::Batch(encoded.into()));
                Ok(Some(batch))
            }
        }
    }

    fn broadcast(&mut self, event: &Event) -> Result<(), Halt> {
        for channel in &self.channels {
            match &channel.destination {
                Destination::Local(mailbox, index) => {
                    self.doorbells.deliver(mailbox, *index, Item::Event(event.clone()));
                }
                Destination::Remote(outbox, index) => {
                    outbox.push(*index, Item::Event(event.clone()));
                }
            }
        }
        Ok(())
    }
}
