//! The SlotPool.

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use yarnflow_core::config::keys;
use yarnflow_core::protocol::{
    Call, Heartbeat, Heartbeats, JobInfo, JobMasterRequest, Liveness, Reply, Request,
    ResourceManagerRequest, RpcError, SlotOffer, TaskExecutorRequest, Timers, Tombstones,
    WorkerInfo, WorkerLoss,
};
use yarnflow_core::task::Directive;
use yarnflow_core::{AllocationId, Config, Epoch, Failure, FailureKind, JobId, WorkerId};

use crate::demand::Demand;
use crate::holdings::Holdings;

/// What the JobMaster has to know about its slots.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SlotEvent {
    /// The job has all the slots that it requires.
    Ready,
    /// Slots that were in use are gone. Others take their place without being asked for.
    Lost {
        /// Their worker.
        worker: WorkerId,
        /// The slots, of which there is at least one.
        allocations: Vec<AllocationId>,
        /// What happened.
        cause: Failure,
    },
    /// The required slots did not come in time, or never will.
    Unavailable(Failure),
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Register,
    Shortage,
    Idle(AllocationId),
    Heartbeat(WorkerId),
}

/// What the JobMaster was last told about its requirement.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Told {
    Nothing,
    Ready,
    Unavailable,
}

/// Gets and keeps the slots of one job.
///
/// Its owner passes on requests, replies and the time, and then drains [`poll_event`].
///
/// [`poll_event`]: Self::poll_event
#[derive(Debug)]
pub struct SlotPool {
    epoch: Epoch,
    /// The ResourceManager finds lost workers, and learns from YARN why they went. The pool waits
    /// twice as long, and so acts only if that news fails to come.
    heartbeats: Heartbeats,
    request_timeout: Duration,
    idle_timeout: Duration,
    demand: Demand,
    holdings: Holdings,
    /// Workers that were given up permanently, whose late messages must not bring them back.
    gone: Tombstones<WorkerId>,
    told: Told,
    timers: Timers<Timer>,
    events: VecDeque<SlotEvent>,
}

impl SlotPool {
    /// A pool that requires nothing yet. `master` is the `host:port` of the master's gateways.
    pub fn new(config: &Config, job: JobId, epoch: Epoch, master: String, now: Instant) -> Self {
        let mut timers = Timers::default();
        timers.set(Timer::Register, now);
        let Heartbeats { interval, timeout } = Heartbeats::new(config);
        Self {
            epoch,
            heartbeats: Heartbeats { interval, timeout: timeout * 2 },
            request_timeout: config.get(&keys::SLOT_REQUEST_TIMEOUT),
            idle_timeout: config.get(&keys::SLOT_IDLE_TIMEOUT),
            demand: Demand::new(JobInfo { id: job, address: master }, epoch),
            holdings: Holdings::default(),
            gone: Tombstones::default(),
            told: Told::Ready,
            timers,
            events: VecDeque::new(),
        }
    }

    /// Sets the total that the job needs, and starts `slot.request.timeout` afresh.
    pub fn require(&mut self, now: Instant, slots: u32, calls: &mut Vec<Call>) {
        self.demand.require(slots, calls);
        self.start_waiting(now);
        self.reconcile(now);
    }

    /// Gives up a worker that the job cannot use, and has it replaced on another host.
    ///
    /// If the call is lost, the worker exits when it is next refused here.
    pub fn disconnect(&mut self, now: Instant, loss: WorkerLoss, calls: &mut Vec<Call>) {
        calls.push(self.demand.call(ResourceManagerRequest::DisconnectTaskExecutor(loss.clone())));
        self.lose_permanently(loss);
        self.reconcile(now);
    }

    /// Whether the job has all the slots that it requires.
    pub fn is_ready(&self) -> bool {
        self.holdings.in_use() >= self.demand.slots()
    }

    /// The slots in use, by worker. There are never more than are required.
    pub fn slots(&self) -> impl Iterator<Item = (&WorkerInfo, &BTreeSet<AllocationId>)> {
        let workers = self.holdings.workers().filter(|worker| !worker.in_use.is_empty());
        workers.map(|worker| (&worker.info, &worker.in_use))
    }

    /// What is missing and why, if anything is.
    pub fn shortage(&self) -> Option<String> {
        (!self.is_ready())
            .then(|| format!("{}; {}", self.tally(), self.demand.reasons().join("; ")))
    }

    /// The next thing that the JobMaster has to know.
    pub fn poll_event(&mut self) -> Option<SlotEvent> {
        self.events.pop_front()
    }

    /// When [`on_time`](Self::on_time) is next due.
    pub fn deadline(&self) -> Option<Instant> {
        self.timers.next()
    }

    /// Answers a request to the JobMaster. Task updates are no concern of the pool's.
    pub fn on_request(
        &mut self,
        now: Instant,
        request: JobMasterRequest,
    ) -> Result<Reply, RpcError> {
        let mut reply = Reply::Done;
        match request {
            JobMasterRequest::RegisterTaskExecutor(worker) => self.register(now, worker)?,
            JobMasterRequest::OfferSlots(offer) => reply = self.consider(offer)?,
            JobMasterRequest::FailSlots(failed) => {
                self.lose_slots(failed.worker, failed.allocations, failed.cause);
            }
            JobMasterRequest::WorkerLost(loss) => self.lose_permanently(loss),
            JobMasterRequest::Heartbeat(supply) => {
                reply = Reply::Required(self.demand.on_heartbeat(supply));
            }
            JobMasterRequest::UpdateTasks(_) => {}
        }
        self.reconcile(now);
        Ok(reply)
    }

    /// Learns how a call ended, be it the pool's or the JobMaster's.
    pub fn on_reply(
        &mut self,
        now: Instant,
        call: &Call,
        reply: &Result<Reply, RpcError>,
        calls: &mut Vec<Call>,
    ) {
        match (&call.request, reply) {
            (Request::ResourceManager(ResourceManagerRequest::RegisterJobMaster(_)), _) => {
                if let Some(retry) = self.demand.on_registered(now, reply, calls) {
                    self.timers.set(Timer::Register, retry);
                }
            }
            (Request::TaskExecutor(TaskExecutorRequest::Heartbeat(beat)), _) => {
                if let Some(worker) = self.holdings.worker(&beat.worker) {
                    // Failed connections are for the ResourceManager to judge.
                    let _ = worker.liveness.record(now, reply);
                }
            }
            // A refusal may come from another process that has a dead worker's address, so only heartbeats
            // are believed.
            _ => {}
        }
        self.reconcile(now);
    }

    /// Does what is due. Heartbeats carry `directive`.
    pub fn on_time(&mut self, now: Instant, directive: &Directive, calls: &mut Vec<Call>) {
        while let Some(timer) = self.timers.pop(now) {
            match timer {
                Timer::Register => self.demand.register(calls),
                Timer::Shortage => self.time_out(),
                Timer::Idle(allocation) => self.free(allocation, calls),
                Timer::Heartbeat(worker) => self.beat(now, worker, directive, calls),
            }
            self.reconcile(now);
        }
    }

    fn register(&mut self, now: Instant, worker: WorkerInfo) -> Result<(), RpcError> {
        if self.gone.contains(&worker.id) {
            return Err(RpcError::Released);
        }
        if self.holdings.worker(&worker.id).is_none() {
            self.timers.set(Timer::Heartbeat(worker.id.clone()), now + self.heartbeats.interval);
            self.holdings.add_worker(worker, Liveness::new(self.heartbeats, now));
        }
        Ok(())
    }

    /// Accepts what is needed and rejects the surplus. A repeated offer gets the same answer.
    fn consider(&mut self, offer: SlotOffer) -> Result<Reply, RpcError> {
        self.holdings.worker(&offer.worker).ok_or(RpcError::UnknownCaller)?;
        for allocation in offer.allocations {
            if !self.holdings.is_new(allocation) {
                continue;
            }
            if self.is_ready() {
                self.holdings.end(allocation);
            } else {
                self.holdings.accept(offer.worker.clone(), allocation);
            }
        }
        Ok(Reply::Held(self.holdings.held(&offer.worker)))
    }

    fn beat(&mut self, now: Instant, id: WorkerId, directive: &Directive, calls: &mut Vec<Call>) {
        let slots = self.holdings.held(&id);
        let Some(worker) = self.holdings.worker(&id) else { return };
        match worker.liveness.next_beat(now) {
            Ok(next) => {
                self.timers.set(Timer::Heartbeat(id.clone()), next);
                let beat = Heartbeat { worker: id, slots, directive: directive.clone() };
                let request = TaskExecutorRequest::Heartbeat(beat);
                calls.push(Call::new(&worker.info.address, self.epoch, request));
            }
            Err(why) => {
                let message = format!("worker {id} at {} was lost: {why}", worker.info.address);
                self.lose_worker(id, Failure::new(FailureKind::WorkerLost, message));
            }
        }
    }

    /// If the call is lost, the worker finds the slot missing from the next heartbeat.
    fn free(&mut self, allocation: AllocationId, calls: &mut Vec<Call>) {
        if let Some(worker) = self.holdings.owner(allocation) {
            let request = TaskExecutorRequest::FreeSlot(allocation);
            calls.push(Call::new(&worker.address, self.epoch, request));
            self.holdings.end(allocation);
        }
    }

    fn lose_permanently(&mut self, WorkerLoss { worker, cause }: WorkerLoss) {
        self.gone.insert(worker.clone());
        self.lose_worker(worker, cause);
    }

    fn lose_worker(&mut self, id: WorkerId, cause: Failure) {
        self.lose_slots(id.clone(), self.holdings.held(&id).allocations, cause);
        self.holdings.remove_worker(&id);
        self.timers.cancel(&Timer::Heartbeat(id));
    }

    fn lose_slots(&mut self, worker: WorkerId, leases: BTreeSet<AllocationId>, cause: Failure) {
        let mut allocations = Vec::new();
        for allocation in leases {
            self.timers.cancel(&Timer::Idle(allocation));
            if self.holdings.end(allocation) {
                allocations.push(allocation);
            }
        }
        if !allocations.is_empty() {
            self.events.push_back(SlotEvent::Lost { worker, allocations, cause });
        }
    }

    /// Fits the slots in use to the requirement, and tells the JobMaster where that leaves it.
    fn reconcile(&mut self, now: Instant) {
        if self.told == Told::Ready && !self.is_ready() {
            self.start_waiting(now);
        }
        while self.holdings.in_use() > self.demand.slots()
            && let Some(allocation) = self.holdings.rest_one()
        {
            self.timers.set(Timer::Idle(allocation), now + self.idle_timeout);
        }
        while !self.is_ready()
            && let Some(allocation) = self.holdings.wake_one()
        {
            self.timers.cancel(&Timer::Idle(allocation));
        }
        if self.is_ready() {
            self.tell(Told::Ready, SlotEvent::Ready);
        } else if let Some(refusal) = self.demand.refusal() {
            let message = format!("{}, and cannot get the rest: {refusal}", self.tally());
            self.tell(
                Told::Unavailable,
                SlotEvent::Unavailable(Failure::new(refusal.kind, message)),
            );
        }
    }

    fn start_waiting(&mut self, now: Instant) {
        self.told = Told::Nothing;
        self.timers.set(Timer::Shortage, now + self.request_timeout);
    }

    fn time_out(&mut self) {
        if let Some(shortage) = self.shortage() {
            let message =
                format!("after {:?} (`slot.request.timeout`) {shortage}", self.request_timeout);
            let failure = Failure::new(FailureKind::NoResources, message);
            self.tell(Told::Unavailable, SlotEvent::Unavailable(failure));
        }
    }

    fn tell(&mut self, told: Told, event: SlotEvent) {
        if std::mem::replace(&mut self.told, told) != told {
            self.timers.cancel(&Timer::Shortage);
            self.events.push_back(event);
        }
    }

    fn tally(&self) -> String {
        format!("the job has {} of {} slot(s)", self.holdings.in_use(), self.demand.slots())
    }
}
