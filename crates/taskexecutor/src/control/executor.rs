//! The TaskExecutor: registers with the master, offers it slots, and takes its orders.

use std::time::{Duration, Instant};

use yarnflow_core::config::keys;
use yarnflow_core::graph::SlotLayout;
use yarnflow_core::protocol::{
    Backoff, Call, Coordinator, Heartbeats, HeldSlots, JobMasterRequest, Outbox, Registration,
    Reply, Request, ResourceManagerRequest, RpcError, SlotFailure, SlotOffer, SlotRequest,
    Submission, TaskExecutorRequest, TaskUpdate, Timers, WorkerInfo,
};
use yarnflow_core::{Config, Epoch, Failure, FailureKind, WorkerId};

use super::slot_table::{Leases, SlotTable};
use super::tasks::Tasks;
use super::watch::{MasterWatch, Silence};
use super::{Effect, Event, Exit, Master};

/// The control side of a worker.
#[derive(Debug)]
pub struct TaskExecutor {
    me: WorkerInfo,
    master: Master,
    heartbeat_timeout: Duration,
    registration_timeout: Duration,
    offer_timeout: Duration,
    /// `None` while the ResourceManager is heard from.
    registering: Option<Registering>,
    /// When the master was found, or its ResourceManager last heard from.
    heard_at: Instant,
    watch: Option<MasterWatch>,
    job_master: JobMaster,
    slots: SlotTable,
    tasks: Tasks,
    timers: Timers<Timer>,
}

#[derive(Debug, Default)]
struct Registering {
    backoff: Backoff,
    last_error: Option<RpcError>,
}

#[derive(Debug, Default)]
struct JobMaster {
    /// From the latest lease.
    address: String,
    knows_us: bool,
    backoff: Backoff,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Register,
    RegistrationTimeout,
    ResourceManagerSilent,
    Offer,
    JobMasterSilent,
}

type Out = Outbox<Effect>;

impl TaskExecutor {
    /// A worker with free slots that is about to register. `layout` is that of the job's graph.
    pub fn new(
        config: &Config,
        me: WorkerInfo,
        master: Master,
        layout: SlotLayout,
        now: Instant,
    ) -> Self {
        let mut executor = Self {
            heartbeat_timeout: Heartbeats::new(config).timeout,
            registration_timeout: config.get(&keys::WORKER_REGISTRATION_TIMEOUT),
            offer_timeout: config.get(&keys::SLOT_OFFER_TIMEOUT),
            registering: None,
            heard_at: now,
            watch: None,
            job_master: JobMaster::default(),
            slots: SlotTable::new(me.id.clone(), config.get(&keys::SLOTS_PER_WORKER).get()),
            tasks: Tasks::new(layout, config.get(&keys::CANCELLATION_TIMEOUT)),
            timers: Timers::default(),
            me,
            master,
        };
        executor.start_registering(now);
        executor
    }

    /// Makes it watch the signs of life that its masters show, and have a silent one replaced.
    #[must_use]
    pub fn watching_master(self, config: &Config) -> Self {
        Self { watch: Some(MasterWatch::new(Heartbeats::new(config), self.heard_at)), ..self }
    }

    /// Since when the master has been silent.
    pub fn heard_at(&self) -> Instant {
        self.heard_at
    }

    fn silence(&self) -> Silence {
        Silence { epoch: self.master.epoch, since: self.heard_at }
    }

    /// A new master restores the job from a checkpoint, so it adopts the process and nothing in it.
    fn follow(&mut self, now: Instant, master: Master) {
        tracing::info!("following the master of epoch {} at {}", master.epoch, master.address);
        (self.master, self.heard_at) = (master, now);
        self.job_master = JobMaster::default();
        self.slots = SlotTable::new(self.me.id.clone(), self.slots.report().slots);
        self.tasks.disown();
        self.timers = Timers::default();
        self.start_registering(now);
    }

    fn start_registering(&mut self, now: Instant) {
        self.registering = Some(Registering::default());
        self.timers.set(Timer::Register, now);
        self.timers.set(Timer::RegistrationTimeout, now + self.registration_timeout);
    }

    fn register(&self, out: &mut Out) {
        let (address, report) = (self.me.address.clone(), self.slots.report().clone());
        let request =
            ResourceManagerRequest::RegisterTaskExecutor(Registration { address, report });
        self.tell_resource_manager(request, out);
    }

    fn retry_registration(&mut self, now: Instant, error: RpcError) {
        if let Some(registering) = &mut self.registering {
            registering.last_error = Some(error);
            self.timers.set(Timer::Register, now + registering.backoff.pause());
        }
    }

    fn give_up_registering(&mut self) -> Exit {
        let last_error = self.registering.take().and_then(|registering| registering.last_error);
        Exit::RegistrationTimeout {
            master: self.master.address.clone(),
            timeout: self.registration_timeout,
            last_error: last_error.unwrap_or(RpcError::Timeout),
        }
    }

    fn hear_resource_manager(&mut self, now: Instant) {
        self.heard_at = now;
        if self.registering.take().is_some() {
            tracing::info!("registered with the ResourceManager at {}", self.master.address);
            self.timers.cancel(&Timer::Register);
            self.timers.cancel(&Timer::RegistrationTimeout);
        }
        self.timers.set(Timer::ResourceManagerSilent, now + self.heartbeat_timeout);
    }

    fn hear_job_master(&mut self, now: Instant) {
        self.timers.set(Timer::JobMasterSilent, now + self.heartbeat_timeout);
    }

    fn answer(
        &mut self,
        now: Instant,
        request: TaskExecutorRequest,
        out: &mut Out,
    ) -> Result<Reply, RpcError> {
        match request {
            TaskExecutorRequest::RequestSlots(request) => {
                self.check_addressee(&request.worker)?;
                self.hear_resource_manager(now);
                self.reserve(now, request, out);
                return Ok(Reply::Slots(self.slots.report().clone()));
            }
            TaskExecutorRequest::ReportSlots(query) => {
                self.check_addressee(&query.worker)?;
                self.hear_resource_manager(now);
                return Ok(Reply::Slots(self.slots.report().clone()));
            }
            TaskExecutorRequest::Heartbeat(beat) => {
                self.check_addressee(&beat.worker)?;
                self.tasks.direct(beat.directive);
                self.reconcile_slots(now, &beat.slots, out);
                let (worker, reports) = (beat.worker, self.tasks.reports());
                return Ok(Reply::Tasks(TaskUpdate { worker, reports }));
            }
            TaskExecutorRequest::FreeSlot(lease) => {
                self.free([lease].into(), "the JobMaster gave it back", out);
            }
            TaskExecutorRequest::SubmitTasks(submission) => self.submit(now, submission)?,
            TaskExecutorRequest::Direct(directive) => self.tasks.direct(directive),
        }
        Ok(Reply::Done)
    }

    fn check_addressee(&self, worker: &WorkerId) -> Result<(), RpcError> {
        if *worker == self.me.id {
            return Ok(());
        }
        Err(RpcError::Unreachable(format!("worker {} now has its address", self.me.id)))
    }

    fn reserve(&mut self, now: Instant, request: SlotRequest, out: &mut Out) {
        for lease in request.allocations {
            self.slots.reserve(lease, now + self.offer_timeout);
        }
        self.job_master.address = request.job_master;
        self.offer(out);
    }

    /// Takes the next step towards having the offered slots accepted.
    fn offer(&self, out: &mut Out) {
        let allocations = self.slots.offered().clone();
        if allocations.is_empty() {
            return;
        }
        let request = if self.job_master.knows_us {
            JobMasterRequest::OfferSlots(SlotOffer { worker: self.me.id.clone(), allocations })
        } else {
            JobMasterRequest::RegisterTaskExecutor(self.me.clone())
        };
        self.tell_job_master(request, out);
    }

    fn on_job_master_reply(
        &mut self,
        now: Instant,
        request: JobMasterRequest,
        reply: Result<Reply, RpcError>,
        out: &mut Out,
    ) {
        use JobMasterRequest::{OfferSlots, RegisterTaskExecutor};
        match (request, reply) {
            (RegisterTaskExecutor(_), Ok(_)) => {
                self.job_master.knows_us = true;
                self.offer(out);
            }
            (OfferSlots(offer), Ok(Reply::Held(held))) => {
                self.job_master.backoff = Backoff::default();
                // Told at once, the SlotManager would lease the slots again, round and round.
                self.end(&offer.allocations - &held.allocations, "the JobMaster rejected it");
                self.reconcile_slots(now, &held, out);
            }
            (RegisterTaskExecutor(_) | OfferSlots(_), Err(error)) => {
                self.job_master.knows_us &= error != RpcError::UnknownCaller;
                self.timers.set(Timer::Offer, now + self.job_master.backoff.pause());
            }
            // Heartbeats make up for any other call that failed.
            _ => {}
        }
    }

    /// Repairs both sides, given the slots that the JobMaster believes it holds here.
    fn reconcile_slots(&mut self, now: Instant, held: &HeldSlots, out: &mut Out) {
        self.hear_job_master(now);
        let dropped = self.slots.reconcile(held);
        self.free(dropped, "the JobMaster no longer lists it", out);
        self.fail_slots(
            &held.allocations - &self.slots.report().leases,
            "its lease had ended",
            out,
        );
    }

    fn submit(&mut self, now: Instant, submission: Submission) -> Result<(), RpcError> {
        let Submission { deployment, directive } = submission;
        self.tasks.direct(directive);
        if !self.tasks.awaits(deployment.attempt) {
            return Ok(());
        }
        let leases: Leases = deployment.slots.iter().map(|slot| slot.allocation).collect();
        if let Some(&lease) = leases.difference(&self.slots.report().leases).next() {
            return Err(RpcError::UnknownSlot(lease));
        }
        self.tasks.deploy(deployment)?;
        leases.into_iter().for_each(|lease| self.slots.claim(lease));
        self.hear_job_master(now);
        Ok(())
    }

    /// The SlotManager leases the slots again, and the new offer reconnects the worker.
    fn lose_job_master(&mut self, out: &mut Out) {
        let timeout = self.heartbeat_timeout;
        let why = format!("the JobMaster sent no heartbeat for {timeout:?} (`heartbeat.timeout`)");
        let leases = self.slots.report().leases.clone();
        self.job_master.knows_us = false;
        self.free(leases.clone(), &why, out);
        self.fail_slots(leases, &why, out);
    }

    /// Ends leases, and tells the ResourceManager.
    fn free(&mut self, leases: Leases, why: &str, out: &mut Out) {
        if self.end(leases, why) {
            let report = self.slots.report().clone();
            self.tell_resource_manager(ResourceManagerRequest::SendSlotReport(report), out);
        }
    }

    /// Ends leases, and fails the tasks that use them. Returns whether any had not ended.
    fn end(&mut self, mut leases: Leases, why: &str) -> bool {
        leases.retain(|&lease| self.slots.end(lease));
        if leases.is_empty() {
            return false;
        }
        let cause = self.slot_failure(why);
        tracing::info!("{cause}");
        leases.into_iter().for_each(|lease| self.tasks.lose_slot(lease, &cause));
        true
    }

    fn fail_slots(&self, allocations: Leases, why: &str, out: &mut Out) {
        if !allocations.is_empty() {
            let (worker, cause) = (self.me.id.clone(), self.slot_failure(why));
            let failure = SlotFailure { worker, allocations, cause };
            self.tell_job_master(JobMasterRequest::FailSlots(failure), out);
        }
    }

    fn slot_failure(&self, why: &str) -> Failure {
        let WorkerInfo { id, address, .. } = &self.me;
        let message = format!("worker {id} at {address} gave up a slot: {why}");
        Failure::new(FailureKind::WorkerLost, message)
    }

    /// Follows every input: brings the tasks in line, and passes on their news.
    fn reconcile(&mut self, now: Instant, out: &mut Out) {
        let reports = self.tasks.reconcile(now, &mut out.effects);
        if !reports.is_empty() {
            let update = TaskUpdate { worker: self.me.id.clone(), reports };
            self.tell_job_master(JobMasterRequest::UpdateTasks(update), out);
        }
    }

    fn tell_resource_manager(&self, request: ResourceManagerRequest, out: &mut Out) {
        out.calls.push(Call::new(&self.master.address, self.master.epoch, request));
    }

    fn tell_job_master(&self, request: JobMasterRequest, out: &mut Out) {
        out.calls.push(Call::new(&self.job_master.address, self.master.epoch, request));
    }
}

impl Coordinator for TaskExecutor {
    type Request = TaskExecutorRequest;
    type Event = Event;
    type Effect = Effect;

    fn epoch(&self) -> Epoch {
        self.master.epoch
    }

    fn on_request(
        &mut self,
        now: Instant,
        request: TaskExecutorRequest,
        out: &mut Out,
    ) -> Result<Reply, RpcError> {
        let answer = self.answer(now, request, out);
        self.reconcile(now, out);
        answer
    }

    fn on_reply(
        &mut self,
        now: Instant,
        call: Call,
        reply: Result<Reply, RpcError>,
        out: &mut Out,
    ) {
        use ResourceManagerRequest::RegisterTaskExecutor;
        if call.epoch != self.master.epoch {
            return;
        }
        match (call.request, reply) {
            (_, Err(RpcError::Released)) => out.effects.push(Effect::Exit(Exit::Released)),
            (Request::ResourceManager(RegisterTaskExecutor(_)), reply) => match reply {
                Ok(_) => self.hear_resource_manager(now),
                Err(error) => self.retry_registration(now, error),
            },
            (Request::JobMaster(request), reply) => {
                self.on_job_master_reply(now, request, reply, out);
            }
            _ => {}
        }
        self.reconcile(now, out);
    }

    fn on_event(&mut self, now: Instant, event: Event, out: &mut Out) {
        match event {
            Event::Task(report) => self.tasks.on_report(report),
            Event::Master(master) if master.epoch > self.master.epoch => self.follow(now, master),
            Event::Master(_) => {}
            Event::Watch(news) => {
                let silence = self.silence();
                let action = self.watch.as_mut().and_then(|it| it.on_news(now, silence, news));
                out.effects.extend(action.map(Effect::Watch));
            }
        }
        self.reconcile(now, out);
    }

    fn on_time(&mut self, now: Instant, out: &mut Out) {
        let lapsed = self.slots.lapsed(now);
        self.free(lapsed, "the job did not accept it within `taskmanager.slot.timeout`", out);
        while let Some(timer) = self.timers.pop(now) {
            match timer {
                Timer::Register => self.register(out),
                Timer::RegistrationTimeout => {
                    out.effects.push(Effect::Exit(self.give_up_registering()));
                }
                Timer::ResourceManagerSilent => {
                    tracing::warn!("the ResourceManager is silent; registering again");
                    self.start_registering(now);
                }
                Timer::Offer => self.offer(out),
                Timer::JobMasterSilent => self.lose_job_master(out),
            }
        }
        let silence = self.silence();
        let action = self.watch.as_mut().and_then(|watch| watch.on_time(now, silence));
        out.effects.extend(action.map(Effect::Watch));
        out.effects.extend(self.tasks.stuck(now).map(Effect::Exit));
        self.reconcile(now, out);
    }

    fn deadline(&self) -> Option<Instant> {
        let watch = self.watch.as_ref().and_then(|watch| watch.deadline(self.silence()));
        [self.timers.next(), self.slots.deadline(), self.tasks.deadline(), watch]
            .into_iter()
            .flatten()
            .min()
    }
}
