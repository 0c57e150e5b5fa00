//! The ResourceManager: the gateway in front of the SlotManager and the worker lifecycle.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use yarnflow_core::protocol::{
    Call, Coordinator, Heartbeats, JobInfo, JobMasterRequest, Liveness, Outbox, Registration,
    Reply, Request, Requirement, ResourceManagerRequest, RpcError, SlotQuery, SlotRequest, Supply,
    TaskExecutorRequest, Timers, WorkerLoss,
};
use yarnflow_core::worker::{WorkerCommand, WorkerEvent, WorkerExit};
use yarnflow_core::{AllocationId, Config, Epoch, Failure, FailureKind, StartupStep, WorkerId};

use crate::lifecycle::{Lifecycle, excuse};
use crate::slot_manager::{Counts, SlotManager};

/// What happens to the ResourceManager, besides calls and time.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    /// The driver has news.
    Driver(WorkerEvent),
    /// The job is over, so all workers are to be released.
    Shutdown,
}

/// What the ResourceManager wants done, besides calls.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Effect {
    /// Pass this to the driver.
    Command(WorkerCommand),
    /// The cluster has a new size.
    Counts(Counts),
    /// The ResourceManager has ended, and takes no more input.
    Stop(Result<(), DriverError>),
}

/// The worker driver cannot go on. Its workers are left running, for the next master to adopt.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("workers can no longer be managed: {0}")]
pub struct DriverError(String);

/// Gets one job its slots.
#[derive(Debug)]
pub struct ResourceManager {
    epoch: Epoch,
    heartbeats: Heartbeats,
    slots: SlotManager,
    lifecycle: Lifecycle,
    job: Option<JobInfo>,
    requirement: Requirement,
    workers: BTreeMap<WorkerId, Worker>,
    /// Workers that stopped answering, and whose exit will show whether they were recalled.
    unexplained: BTreeMap<WorkerId, Failure>,
    beats: Timers<Peer>,
    waiting: Option<String>,
    /// What the JobMaster and the endpoint were last told.
    supply: Supply,
    counts: Counts,
}

/// A registered worker.
#[derive(Debug)]
struct Worker {
    address: String,
    liveness: Liveness,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Peer {
    JobMaster,
    Worker(WorkerId),
}

type Out = Outbox<Effect>;

impl ResourceManager {
    /// A ResourceManager with no job and no workers.
    pub fn new(config: &Config, epoch: Epoch) -> Self {
        Self {
            epoch,
            heartbeats: Heartbeats::new(config),
            slots: SlotManager::new(config, epoch),
            lifecycle: Lifecycle::new(config),
            job: None,
            requirement: Requirement::default(),
            workers: BTreeMap::new(),
            unexplained: BTreeMap::new(),
            beats: Timers::default(),
            waiting: None,
            supply: Supply::default(),
            counts: Counts::default(),
        }
    }

    fn answer(&mut self, now: Instant, request: ResourceManagerRequest) -> Result<(), RpcError> {
        match request {
            ResourceManagerRequest::RegisterJobMaster(job) => {
                self.job = Some(job);
                self.beats.set(Peer::JobMaster, now + self.heartbeats.interval);
            }
            ResourceManagerRequest::DeclareRequiredResources(requirement) => {
                self.job.as_ref().ok_or(RpcError::UnknownCaller)?;
                self.require(requirement);
            }
            ResourceManagerRequest::RegisterTaskExecutor(worker) => self.register(now, worker)?,
            ResourceManagerRequest::SendSlotReport(report) => {
                if !self.workers.contains_key(&report.worker) {
                    return Err(self.turn_away(&report.worker));
                }
                self.slots.reconcile(now, report, &BTreeSet::new());
            }
            ResourceManagerRequest::DisconnectTaskExecutor(WorkerLoss { worker, cause }) => {
                self.lifecycle.avoid_host_of(now, &worker);
                self.lifecycle.give_up(now, &worker, &format!("is replaced: {cause}"));
                self.unregister(&worker);
            }
        }
        Ok(())
    }

    fn require(&mut self, requirement: Requirement) {
        if requirement.version > self.requirement.version {
            self.requirement = requirement;
            self.lifecycle.try_afresh();
        }
    }

    fn register(&mut self, now: Instant, registration: Registration) -> Result<(), RpcError> {
        let Registration { address, report } = registration;
        let (id, slots) = (report.worker.clone(), report.slots);
        if self.workers.contains_key(&id) {
            self.slots.reconcile(now, report, &BTreeSet::new());
            return Ok(());
        }
        self.lifecycle.host(&id).ok_or_else(|| self.turn_away(&id))?;
        if !self.slots.admits(slots) {
            let what =
                format!("has {slots} slot(s), more than `slotmanager.number-of-slots.max` leaves");
            self.lifecycle.give_up(now, &id, &what);
            return Err(RpcError::Released);
        }
        StartupStep::RegisterWorker
            .log(format_args!("worker {id} at {address} reports {slots} slot(s)"));
        self.lifecycle.on_registered(&id);
        self.slots.add(now, report);
        self.beats.set(Peer::Worker(id.clone()), now + self.heartbeats.interval);
        self.workers.insert(id, Worker { address, liveness: Liveness::new(self.heartbeats, now) });
        Ok(())
    }

    /// A worker that the driver has not named yet may only have been quicker, so it is to retry.
    fn turn_away(&self, worker: &WorkerId) -> RpcError {
        if self.lifecycle.is_gone(worker) { RpcError::Released } else { RpcError::UnknownCaller }
    }

    fn beat(&mut self, now: Instant, id: WorkerId, out: &mut Out) {
        let Some(worker) = self.workers.get(&id) else { return };
        match worker.liveness.next_beat(now) {
            Ok(next) => {
                self.beats.set(Peer::Worker(id.clone()), next);
                let request = TaskExecutorRequest::ReportSlots(SlotQuery { worker: id });
                out.calls.push(Call::new(&worker.address, self.epoch, request));
            }
            Err(why) => {
                self.lifecycle.avoid_host_of(now, &id);
                self.lose(now, id, &why, out);
            }
        }
    }

    fn on_beat(
        &mut self,
        now: Instant,
        id: WorkerId,
        reply: Result<Reply, RpcError>,
        out: &mut Out,
    ) {
        let Some(worker) = self.workers.get_mut(&id) else { return };
        if let Err(why) = worker.liveness.record(now, &reply) {
            self.lose(now, id, &why, out);
        } else if let Ok(Reply::Slots(report)) = reply {
            self.slots.reconcile(now, report, &BTreeSet::new());
            let unanswered = self.slots.pending(&id);
            if !unanswered.is_empty() {
                self.request_slots(id, unanswered, out);
            }
        }
    }

    fn request_slots(&self, id: WorkerId, allocations: BTreeSet<AllocationId>, out: &mut Out) {
        if let (Some(worker), Some(job)) = (self.workers.get(&id), &self.job) {
            let count = allocations.len();
            StartupStep::ReserveSlot
                .log(format_args!("worker {id} is to reserve {count} slot(s) for job {}", job.id));
            let request = SlotRequest { worker: id, job_master: job.address.clone(), allocations };
            let request = TaskExecutorRequest::RequestSlots(request);
            out.calls.push(Call::new(&worker.address, self.epoch, request));
        }
    }

    fn lose(&mut self, now: Instant, worker: WorkerId, why: &str, out: &mut Out) {
        let cause = self.lifecycle.give_up(now, &worker, &format!("was lost: {why}"));
        self.unregister(&worker);
        match cause {
            Some(cause) if cause.kind == FailureKind::Preempted => {
                self.report_loss(worker, cause, out);
            }
            Some(cause) => drop(self.unexplained.insert(worker, cause)),
            None => {}
        }
    }

    fn on_exited(&mut self, now: Instant, worker: WorkerId, exit: WorkerExit, out: &mut Out) {
        let was_registered = self.unregister(&worker);
        let cause = self.lifecycle.on_exited(now, &worker, exit).filter(|_| was_registered);
        if let Some(cause) = cause.or_else(|| self.unexplained.remove(&worker)) {
            self.report_loss(worker, cause, out);
        }
    }

    fn on_recalled(&mut self, worker: WorkerId, reason: String, out: &mut Out) {
        match self.unexplained.remove(&worker) {
            Some(loss) => self.report_loss(worker, excuse(&loss, &reason), out),
            None => self.lifecycle.on_recalled(worker, reason),
        }
    }

    /// Returns whether the worker was registered.
    fn unregister(&mut self, worker: &WorkerId) -> bool {
        self.slots.remove(worker);
        self.beats.cancel(&Peer::Worker(worker.clone()));
        self.workers.remove(worker).is_some()
    }

    /// If the JobMaster misses this news, its own heartbeats find the worker gone.
    fn report_loss(&self, worker: WorkerId, cause: Failure, out: &mut Out) {
        self.tell_job(JobMasterRequest::WorkerLost(WorkerLoss { worker, cause }), out);
    }

    fn tell_job(&self, request: JobMasterRequest, out: &mut Out) {
        out.calls.extend(self.job.as_ref().map(|job| Call::new(&job.address, self.epoch, request)));
    }

    /// Follows every input: leases free slots, asks for the workers that are still missing, and
    /// passes on what has changed.
    fn reconcile(&mut self, now: Instant, out: &mut Out) {
        let required = self.requirement.slots;
        while let Some((worker, allocations)) = self.slots.lease(now, required) {
            self.request_slots(worker, allocations, out);
        }
        let missing = match (self.slots.workers_missing(required), self.lifecycle.refusal()) {
            (Ok(1..), Some(refusal)) => Err(refusal.clone()),
            (missing, _) => missing,
        };
        self.lifecycle.scale_to(now, *missing.as_ref().unwrap_or(&0));
        out.effects.extend(self.lifecycle.take_commands().into_iter().map(Effect::Command));

        self.publish_supply(missing.err(), out);
        if self.counts != self.slots.counts() {
            self.counts = self.slots.counts();
            out.effects.push(Effect::Counts(self.counts));
        }
    }

    fn publish_supply(&mut self, refusal: Option<Failure>, out: &mut Out) {
        let requested = self.lifecycle.requested();
        let supply = Supply {
            version: self.supply.version,
            requirement: self.requirement.version,
            requested,
            starting: self.lifecycle.starting(),
            waiting: self.waiting.clone().filter(|_| requested > 0),
            start_failure: self.lifecycle.start_failure().cloned(),
            refusal,
        };
        if supply != self.supply {
            self.supply = Supply { version: supply.version + 1, ..supply };
            self.tell_job(JobMasterRequest::Heartbeat(self.supply.clone()), out);
        }
    }
}

impl Coordinator for ResourceManager {
    type Request = ResourceManagerRequest;
    type Event = Event;
    type Effect = Effect;

    fn epoch(&self) -> Epoch {
        self.epoch
    }

    fn on_request(
        &mut self,
        now: Instant,
        request: ResourceManagerRequest,
        out: &mut Out,
    ) -> Result<Reply, RpcError> {
        let answer = self.answer(now, request);
        self.reconcile(now, out);
        answer.map(|()| Reply::Done)
    }

    fn on_reply(
        &mut self,
        now: Instant,
        call: Call,
        reply: Result<Reply, RpcError>,
        out: &mut Out,
    ) {
        use TaskExecutorRequest::{ReportSlots, RequestSlots};
        match (call.request, reply) {
            (Request::TaskExecutor(ReportSlots(query)), reply) => {
                self.on_beat(now, query.worker, reply, out);
            }
            (Request::TaskExecutor(RequestSlots(request)), Ok(Reply::Slots(report))) => {
                self.slots.reconcile(now, report, &request.allocations);
            }
            (_, Ok(Reply::Required(requirement))) => self.require(requirement),
            // Heartbeats make up for any other call that failed.
            _ => {}
        }
        self.reconcile(now, out);
    }

    fn on_event(&mut self, now: Instant, event: Event, out: &mut Out) {
        match event {
            Event::Driver(WorkerEvent::Granted { request, worker, host }) => {
                self.lifecycle.on_granted(now, request, worker, host);
            }
            Event::Driver(WorkerEvent::Inherited { worker, host }) => {
                self.lifecycle.on_inherited(now, worker, host);
            }
            Event::Driver(WorkerEvent::SilentHost(host)) => {
                self.lifecycle.on_silent_host(now, host);
            }
            Event::Driver(WorkerEvent::Unreachable { worker, cause }) => {
                self.lifecycle.on_unreachable(now, &worker, &cause);
            }
            Event::Driver(WorkerEvent::Recalled { worker, reason }) => {
                self.on_recalled(worker, reason, out);
            }
            Event::Driver(WorkerEvent::Exited { worker, exit }) => {
                self.on_exited(now, worker, exit, out);
            }
            Event::Driver(WorkerEvent::Waiting(reason)) => {
                self.waiting = Some(reason).filter(|reason| !reason.is_empty());
            }
            Event::Driver(WorkerEvent::Refused(cause)) => self.lifecycle.on_refused(now, cause),
            Event::Driver(WorkerEvent::Fatal(cause)) => {
                return out.effects.push(Effect::Stop(Err(DriverError(cause))));
            }
            Event::Shutdown => {
                self.lifecycle.release_all();
                out.effects.extend(self.lifecycle.take_commands().into_iter().map(Effect::Command));
                return out
                    .effects
                    .extend([Effect::Counts(Counts::default()), Effect::Stop(Ok(()))]);
            }
        }
        self.reconcile(now, out);
    }

    fn on_time(&mut self, now: Instant, out: &mut Out) {
        self.lifecycle.on_time(now);
        while let Some(worker) = self.slots.pop_idle(now) {
            tracing::info!("worker {worker} is idle, and is released");
            self.lifecycle.release(&worker);
            self.unregister(&worker);
        }
        while let Some(peer) = self.beats.pop(now) {
            match peer {
                Peer::Worker(worker) => self.beat(now, worker, out),
                Peer::JobMaster => {
                    self.beats.set(Peer::JobMaster, now + self.heartbeats.interval);
                    self.tell_job(JobMasterRequest::Heartbeat(self.supply.clone()), out);
                }
            }
        }
        self.reconcile(now, out);
    }

    fn deadline(&self) -> Option<Instant> {
        [self.lifecycle.deadline(), self.slots.deadline(), self.beats.next()]
            .into_iter()
            .flatten()
            .min()
    }
}
