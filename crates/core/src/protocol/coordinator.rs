//! The shape of the state machines behind the gateways.

use std::cmp::Ordering;
use std::time::Instant;

use crate::Epoch;

use super::{Call, Reply, RpcError};

/// A synchronous state machine: an input and the time go in, calls and effects come out.
///
/// It holds no socket, clock, lock or random source, so the same inputs give the same outputs.
/// The `Endpoint` of `yarnflow-rpc` runs one in real time; a test can run many in virtual time.
pub trait Coordinator {
    /// The requests of its gateway.
    type Request;
    /// What else happens to it.
    type Event;
    /// What it wants done, besides calls.
    type Effect;

    /// The master that it is, or follows.
    fn epoch(&self) -> Epoch;

    /// Answers a request of its own epoch.
    fn on_request(
        &mut self,
        now: Instant,
        request: Self::Request,
        out: &mut Outbox<Self::Effect>,
    ) -> Result<Reply, RpcError>;

    /// Learns how one of its calls ended. Each call ends exactly once.
    fn on_reply(
        &mut self,
        now: Instant,
        call: Call,
        reply: Result<Reply, RpcError>,
        out: &mut Outbox<Self::Effect>,
    );

    /// Takes in an event.
    fn on_event(&mut self, now: Instant, event: Self::Event, out: &mut Outbox<Self::Effect>);

    /// Does what is due.
    fn on_time(&mut self, now: Instant, out: &mut Outbox<Self::Effect>);

    /// When something is next due.
    fn deadline(&self) -> Option<Instant>;

    /// Answers a request, unless its caller belongs to another master. This is the fence.
    fn receive(
        &mut self,
        now: Instant,
        caller: Epoch,
        request: Self::Request,
        out: &mut Outbox<Self::Effect>,
    ) -> Result<Reply, RpcError> {
        let own = self.epoch();
        match caller.cmp(&own) {
            Ordering::Less => Err(RpcError::StaleEpoch(own)),
            Ordering::Equal => self.on_request(now, request, out),
            Ordering::Greater => Err(RpcError::NotReady(format!("it is still in epoch {own}"))),
        }
    }
}

/// What a [`Coordinator`] wants done.
#[derive(Debug, PartialEq, Eq)]
pub struct Outbox<E> {
    /// Calls to make. They may arrive in any order.
    pub calls: Vec<Call>,
    /// Effects to perform, in this order.
    pub effects: Vec<E>,
}

impl<E> Default for Outbox<E> {
    fn default() -> Self {
        Self { calls: Vec::new(), effects: Vec::new() }
    }
}
