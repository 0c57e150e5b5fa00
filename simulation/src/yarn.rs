//! YARN, as the ResourceManager sees it through its driver.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use yarnflow_core::liveness::Attempts;
use yarnflow_core::worker::{RequestId, WorkerCommand, WorkerEvent, WorkerExit};
use yarnflow_core::{Epoch, WorkerId};
use yarnflow_taskexecutor::control::Master;

use crate::event_queue::EventQueue;
use crate::scenario::{Odds, Scenario, Weather};
use crate::world::{Host, Pid, SimEvent};

/// The exit status after SIGKILL.
pub(crate) const KILLED: i32 = 137;
/// The status of a container that was released, or lost with its node.
pub(crate) const ABORTED: i32 = -100;
const PREEMPTED: i32 = -102;
/// For how long a failed attempt counts.
const VALIDITY: Duration = Duration::from_mins(10);
const BROKEN: Host = Host(0);

/// A worker's container.
struct Container {
    pid: Pid,
    /// Whether the current master has been told of it.
    announced: bool,
}

pub(crate) struct Yarn {
    odds: Odds,
    hosts: u32,
    broken_host: bool,
    /// A host that sends no heartbeats, and so gets no containers.
    pub(crate) dead_host: Option<Host>,
    capacity: usize,
    epoch: Epoch,
    /// What workers are told. The model goes on past it, so that every run comes to an end.
    attempt_limit: u32,
    /// When the earlier attempts ended.
    failures: Vec<Instant>,
    /// A master that a worker had replaced, until its successor hears of its container.
    replaced: Option<Pid>,
    /// The master of the current attempt, unless YARN is between two.
    pub(crate) master: Option<Pid>,
    /// Until when a master cannot reach YARN.
    pub(crate) unreachable: BTreeMap<Pid, Instant>,
    containers: BTreeMap<WorkerId, Container>,
    /// When each request is granted, given room.
    requests: BTreeMap<RequestId, Instant>,
    avoided: BTreeSet<String>,
    exits: Vec<WorkerEvent>,
    pids: u32,
}

impl Yarn {
    pub(crate) fn new(scenario: &Scenario) -> Self {
        let starved = scenario.weather == Weather::Starvation;
        Self {
            odds: scenario.odds,
            hosts: scenario.hosts,
            broken_host: scenario.broken_host,
            capacity: if starved { scenario.workers as usize - 1 } else { usize::MAX },
            epoch: Epoch { cluster: 1, application: 1, attempt: 0 },
            dead_host: None,
            attempt_limit: scenario.attempt_limit,
            failures: Vec::new(),
            replaced: None,
            master: None,
            unreachable: BTreeMap::new(),
            containers: BTreeMap::new(),
            requests: BTreeMap::new(),
            avoided: BTreeSet::new(),
            exits: Vec::new(),
            pids: 0,
        }
    }

    /// Starts an attempt. It keeps the workers' containers, and nothing else.
    pub(crate) fn next_attempt(&mut self, event_queue: &mut EventQueue) -> (Pid, Epoch) {
        self.epoch.attempt += 1;
        self.containers.values_mut().for_each(|container| container.announced = false);
        (self.requests, self.avoided, self.exits) = Default::default();
        let pid = self.place(event_queue.random.u32(..self.hosts));
        (*self.master.insert(pid), self.epoch)
    }

    pub(crate) fn give_up_master(&mut self, event_queue: &mut EventQueue) {
        self.master = None;
        self.failures.push(event_queue.now);
        event_queue.after(100..3000, SimEvent::NextAttempt);
    }

    /// The master of `epoch`, if that is the attempt that runs.
    pub(crate) fn master_of(&self, epoch: Epoch) -> Option<Pid> {
        self.master.filter(|_| epoch == self.epoch)
    }

    pub(crate) fn attempts(&self, now: Instant) -> Attempts {
        let failures = self.failures.iter().filter(|&&at| now <= at + VALIDITY).count() as u32;
        Attempts { current: self.epoch.attempt, failures, limit: self.attempt_limit }
    }

    /// Ends an attempt at a worker's request, and leaves its master's process alone.
    pub(crate) fn fail_attempt(&mut self, epoch: Epoch, event_queue: &mut EventQueue) {
        if let Some(master) = self.master_of(epoch) {
            event_queue.mark("a worker had a silent master replaced");
            self.replaced = Some(master);
            self.give_up_master(event_queue);
        }
    }

    /// Takes a worker's container back.
    pub(crate) fn recall(&mut self, pid: Pid, event_queue: &mut EventQueue) {
        if self.has_container(pid) {
            let (worker, reason) = (pid.worker_id(), "YARN wants its container".into());
            self.exits.push(WorkerEvent::Recalled { worker, reason });
            self.end(pid, Some(PREEMPTED), event_queue);
        }
    }

    pub(crate) fn is_reachable_by(&self, master: Pid, now: Instant) -> bool {
        self.unreachable.get(&master).is_none_or(|&until| until <= now)
    }

    pub(crate) fn has_requests(&self) -> bool {
        !self.requests.is_empty()
    }

    pub(crate) fn has_container(&self, pid: Pid) -> bool {
        self.containers.contains_key(&pid.worker_id())
    }

    /// The workers' containers, and whether the current master knows of each.
    pub(crate) fn containers(&self) -> impl Iterator<Item = (Pid, bool)> {
        self.containers.values().map(|container| (container.pid, container.announced))
    }

    /// What the current master learns at a heartbeat.
    pub(crate) fn news(
        &mut self,
        master: &Master,
        event_queue: &mut EventQueue,
    ) -> Vec<WorkerEvent> {
        let mut events = std::mem::take(&mut self.exits);
        for (worker, container) in self.containers.iter_mut().filter(|(_, it)| !it.announced) {
            if !event_queue.strikes(self.odds.grant_late, "YARN named an inherited worker late") {
                container.announced = true;
                let (worker, host) = (worker.clone(), container.pid.host.to_string());
                events.push(WorkerEvent::Inherited { worker, host });
            }
        }
        if let Some(replaced) = self.replaced.take() {
            event_queue.after(0..1500, SimEvent::Kill(replaced, KILLED));
            if self.master.is_some_and(|master| master.host != replaced.host) {
                events.push(WorkerEvent::SilentHost(replaced.host.to_string()));
            }
        }
        let (now, room) = (event_queue.now, self.capacity.saturating_sub(self.containers.len()));
        let due = self.requests.extract_if(.., |_, due| *due <= now).take(room);
        for (request, _) in Vec::from_iter(due) {
            events.push(self.grant(request, master, event_queue));
            if event_queue.strikes(self.odds.grant_twice, "YARN granted twice") {
                self.requests.insert(request, now + event_queue.span(0..3000));
            }
        }
        events
    }

    pub(crate) fn obey(&mut self, command: WorkerCommand, event_queue: &mut EventQueue) {
        match command {
            WorkerCommand::Request(request) => {
                let is_late = event_queue.strikes(self.odds.grant_late, "YARN granted late");
                let wait = event_queue.span(if is_late { 0..20_000 } else { 0..1000 });
                self.requests.insert(request, event_queue.now + wait);
            }
            WorkerCommand::Withdraw(request) => drop(self.requests.remove(&request)),
            WorkerCommand::Release(worker) => {
                if let Some(container) = self.containers.get(&worker) {
                    self.end(container.pid, Some(ABORTED), event_queue);
                }
            }
            WorkerCommand::Probe(worker) => {
                let host = self.containers.get(&worker).map(|container| container.pid.host);
                if host.is_some() && host == self.dead_host {
                    self.exits.push(WorkerEvent::Unreachable { worker, cause: "no answer".into() });
                }
            }
            WorkerCommand::Avoid(host) => {
                event_queue.mark("a node was avoided");
                self.avoided.insert(host);
            }
            WorkerCommand::Allow(host) => drop(self.avoided.remove(&host)),
        }
    }

    /// Ends a container. Its process, if it still has one, outlives it for a moment.
    pub(crate) fn end(&mut self, pid: Pid, code: Option<i32>, event_queue: &mut EventQueue) {
        if self.master == Some(pid) {
            self.give_up_master(event_queue);
        } else if let Some((worker, _)) = self.containers.remove_entry(&pid.worker_id()) {
            let exit = WorkerExit { code, diagnostics: String::new() };
            self.exits.push(WorkerEvent::Exited { worker, exit });
            event_queue.after(0..1500, SimEvent::Kill(pid, KILLED));
        }
    }

    pub(crate) fn fails_launch(&self, pid: Pid, event_queue: &mut EventQueue) -> bool {
        self.broken_host && pid.host == BROKEN
            || event_queue.strikes(self.odds.fail_launch, "a launch failed")
    }

    fn grant(
        &mut self,
        request: RequestId,
        master: &Master,
        event_queue: &mut EventQueue,
    ) -> WorkerEvent {
        let first = if self.broken_host { BROKEN.0 } else { event_queue.random.u32(..self.hosts) };
        let pid = self.place(first);
        self.containers.insert(pid.worker_id(), Container { pid, announced: true });
        event_queue.after(10..800, SimEvent::Launch(pid, master.clone()));
        WorkerEvent::Granted { request, worker: pid.worker_id(), host: pid.host.to_string() }
    }

    /// Names a container on the first live host from `first` on, and one not avoided if it can.
    fn place(&mut self, first: u32) -> Pid {
        let hosts = (first..self.hosts).chain(0..first).map(Host);
        let mut live = hosts.filter(|&host| Some(host) != self.dead_host);
        let wanted = live.clone().find(|host| !self.avoided.contains(&host.to_string()));
        let host = wanted.or_else(|| live.next_back()).expect("at most one host of three is dead");
        self.pids += 1;
        Pid { number: self.pids, host }
    }
}
