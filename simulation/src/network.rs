//! Carries calls and replies, and loses, delays and repeats them. Delays also reorder.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use yarnflow_core::config::keys;
use yarnflow_core::protocol::{Call, Reply, RpcError};
use yarnflow_core::task::SlotAddresses;

use crate::event_queue::EventQueue;
use crate::scenario::{Odds, Scenario};
use crate::world::{Host, Input, Pid, SimEvent};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CallId(u64);

/// One copy of a call on its way.
#[derive(Debug, Clone)]
pub(crate) struct Packet {
    pub(crate) id: CallId,
    pub(crate) from: Pid,
    pub(crate) call: Call,
}

/// A host that cannot hear the others, or be heard by them, or both.
struct Partition {
    host: Host,
    deaf: bool,
    mute: bool,
    until: Instant,
}

pub(crate) struct Network {
    odds: Odds,
    reuses_ports: bool,
    timeout: Duration,
    listeners: BTreeMap<String, Pid>,
    partitions: Vec<Partition>,
    /// Until when the first host's packets do not reach the second.
    severed: BTreeMap<(Host, Host), Instant>,
    calls: u64,
}

impl Network {
    pub(crate) fn new(scenario: &Scenario) -> Self {
        Self {
            odds: scenario.odds,
            reuses_ports: scenario.reuses_ports,
            timeout: scenario.config.get(&keys::RPC_TIMEOUT),
            listeners: BTreeMap::new(),
            partitions: Vec::new(),
            severed: BTreeMap::new(),
            calls: 0,
        }
    }

    /// Gives a process an address.
    pub(crate) fn listen(&mut self, pid: Pid) -> String {
        let first = if self.reuses_ports { 0 } else { pid.number };
        let mut addresses = (first..).map(|port| format!("{}:{port}", pid.host));
        let free = addresses.find(|it| !self.listeners.contains_key(it)).expect("ports never end");
        self.listeners.insert(free.clone(), pid);
        free
    }

    pub(crate) fn close(&mut self, pid: Pid) {
        self.listeners.retain(|_, listener| *listener != pid);
    }

    pub(crate) fn partition(&mut self, host: Host, until: Instant, event_queue: &mut EventQueue) {
        let ways = [(true, true), (true, false), (false, true)];
        let (deaf, mute) = ways[event_queue.random.usize(..ways.len())];
        self.partitions.push(Partition { host, deaf, mute, until });
    }

    pub(crate) fn sever(&mut self, from: Host, to: Host, until: Instant) {
        self.severed.insert((from, to), until);
    }

    /// Until when YARN cannot tell a host to stop a process.
    pub(crate) fn partitioned_until(&self, host: Host, now: Instant) -> Option<Instant> {
        let partitions = self.partitions.iter().filter(|it| it.host == host && now < it.until);
        partitions.map(|it| it.until).max()
    }

    /// A slot of a deployment with whose worker `host` cannot exchange records.
    pub(crate) fn unreachable_slot(
        &self,
        host: Host,
        peers: &SlotAddresses,
        now: Instant,
    ) -> Option<u32> {
        // Spares a large job the search.
        if self.partitions.is_empty() && self.severed.is_empty() {
            return None;
        }
        (0..peers.slots()).find(|&slot| {
            let peer = peers.get(slot).and_then(|address| self.listeners.get(address));
            peer.is_some_and(|peer| {
                !self.connects(host, peer.host, now) || !self.connects(peer.host, host, now)
            })
        })
    }

    /// Sends a call. Its caller is told of the deadline whether or not a reply comes first.
    pub(crate) fn call(&mut self, from: Pid, call: Call, event_queue: &mut EventQueue) -> CallId {
        self.calls += 1;
        let id = CallId(self.calls);
        event_queue.plan(event_queue.now + self.timeout, SimEvent::To(from, Input::Deadline(id)));
        let packet = Packet { id, from, call };
        if event_queue.strikes(self.odds.repeat, "a message was repeated") {
            event_queue.after(0..8000, SimEvent::Arrival(packet.clone()));
        }
        self.carry(SimEvent::Arrival(packet), event_queue);
        id
    }

    /// The process that has the packet's address by now, if the packet reaches it.
    pub(crate) fn route(&mut self, packet: &Packet, event_queue: &mut EventQueue) -> Option<Pid> {
        let Some(&to) = self.listeners.get(&packet.call.to) else {
            let refusal = Err(RpcError::Unreachable("connection refused".into()));
            self.carry(SimEvent::To(packet.from, Input::Reply(packet.id, refusal)), event_queue);
            return None;
        };
        self.connects(packet.from.host, to.host, event_queue.now).then_some(to)
    }

    pub(crate) fn reply(
        &mut self,
        from: Pid,
        (to, id): (Pid, CallId),
        reply: Result<Reply, RpcError>,
        event_queue: &mut EventQueue,
    ) {
        if self.connects(from.host, to.host, event_queue.now) {
            self.carry(SimEvent::To(to, Input::Reply(id, reply)), event_queue);
        }
    }

    fn carry(&self, message: SimEvent, event_queue: &mut EventQueue) {
        if !event_queue.strikes(self.odds.drop, "a message was dropped") {
            let is_late = event_queue.strikes(self.odds.delay, "a message was delayed");
            event_queue.after(if is_late { 0..6000 } else { 0..5 }, message);
        }
    }

    fn connects(&self, from: Host, to: Host, now: Instant) -> bool {
        let cuts = |it: &Partition| it.mute && it.host == from || it.deaf && it.host == to;
        let is_severed = self.severed.get(&(from, to)).is_some_and(|&until| now < until);
        from == to || !is_severed && !self.partitions.iter().any(|it| now < it.until && cuts(it))
    }
}
