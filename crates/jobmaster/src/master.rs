//! The JobMaster: joins the SlotPool, the scheduler, the checkpoint coordinator and the job's termination.

use std::sync::Arc;
use std::time::Instant;

use yarnflow_core::config::keys;
use yarnflow_core::graph::SlotLayout;
use yarnflow_core::protocol::{
    Call, Coordinator, JobMasterRequest, Outbox, Reply, Request, RpcError, TaskExecutorRequest,
    TaskUpdate,
};
use yarnflow_core::{
    CheckpointId, Config, Epoch, Failure, FailureKind, JobGraph, JobStatus, StartupStep,
};
use yarnflow_slotpool::{SlotEvent, SlotPool};
use yarnflow_storage::StoragePath;

use crate::checkpoint::{
    CheckpointCoordinator, Decision, Publication, PublishError, Recovery, RequestId,
    SavepointAnswer, SavepointError, SavepointRequest, Sweep,
};
use crate::scheduler::Scheduler;
use crate::termination::{LastCommit, Order, Termination};
use crate::{Inspection, JobReport};

/// What a [`JobMaster`] is made from.
#[derive(Debug, Clone)]
pub struct Setup {
    /// The job, validated.
    pub graph: Arc<JobGraph>,
    /// Its configuration.
    pub config: Config,
    /// This master's epoch.
    pub epoch: Epoch,
    /// The `host:port` of the master's gateways.
    pub address: String,
    /// The directory that holds the job's `chk-<n>` directories.
    pub checkpoints: StoragePath,
    /// Decides the jitter of restarts and the names of savepoints.
    pub seed: u64,
}

/// What happens to a [`JobMaster`], apart from calls and time.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    /// It is known what the job starts from. Until then no slot is asked for.
    Recovered(Result<Recovery, Failure>),
    /// The outcome of an [`Effect::Publish`].
    Published(CheckpointId, Result<(), PublishError>),
    /// An [`Effect::Sweep`] is over.
    Swept,
    /// A user asks for a savepoint.
    Savepoint(SavepointRequest),
    /// A user cancels the job.
    Cancel,
}

/// What a [`JobMaster`] wants done, apart from calls.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Effect {
    /// Show this report in place of the last.
    Report(Box<JobReport>),
    /// Store a checkpoint's manifest and, if it commits, publish it to later masters.
    Publish(Publication),
    /// Remove what is no longer needed.
    Sweep(Sweep),
    /// Answer an [`Event::Savepoint`].
    Answer(RequestId, SavepointAnswer),
}

/// Runs one job, as a state machine with no socket, clock or file of its own.
#[derive(Debug)]
pub struct JobMaster {
    graph: Arc<JobGraph>,
    epoch: Epoch,
    started: Instant,
    restarts_before_checkpoint: bool,
    pool: SlotPool,
    scheduler: Scheduler,
    checkpoints: CheckpointCoordinator,
    termination: Termination,
    shown: Option<JobReport>,
}

impl JobMaster {
    /// A master that waits for [`Event::Recovered`].
    pub fn new(setup: Setup, now: Instant) -> Self {
        let Setup { graph, config, epoch, address, checkpoints, seed } = setup;
        Self {
            epoch,
            started: now,
            restarts_before_checkpoint: config.get(&keys::RESTART_BEFORE_CHECKPOINT),
            pool: SlotPool::new(&config, graph.id, epoch, address, now),
            scheduler: Scheduler::new(graph.clone(), &config, epoch, seed),
            checkpoints: CheckpointCoordinator::new(&graph, &config, checkpoints, !seed),
            graph,
            termination: Termination::new(&config),
            shown: None,
        }
    }

    /// The job as it stands.
    pub fn report(&self) -> JobReport {
        JobReport {
            status: self.scheduler.status(),
            restarts: self.scheduler.restarts(),
            failure: self.scheduler.failure().cloned(),
            first_failure: self.scheduler.first_failure().cloned(),
            vertices: self.scheduler.vertices(),
            checkpoints: self.checkpoints.stats(),
            result: self.termination.result().cloned(),
        }
    }

    /// The job in detail.
    pub fn inspect(&self) -> Inspection {
        let workers = self.pool.slots().map(|(worker, slots)| (worker.clone(), slots.len() as u32));
        Inspection {
            shortage: self.pool.shortage(),
            workers: workers.collect(),
            checkpoints: self.checkpoints.history(),
            ..self.scheduler.inspect()
        }
    }

    /// What to remove once the job has ended and its result is published. Any earlier, a next
    /// master could still need the checkpoints.
    pub fn last_sweep(&self) -> Option<Sweep> {
        self.termination.last_sweep(&self.termination.result()?.outcome, &self.checkpoints)
    }

    fn merge(&mut self, TaskUpdate { worker, reports }: TaskUpdate, now: Instant) {
        for report in reports {
            let task = report.task;
            let snapshot = self.scheduler.merge(&worker, report, now);
            self.close_halted_attempt();
            if let Some(snapshot) = snapshot {
                self.checkpoints.acknowledge(task, snapshot, now);
            }
        }
    }

    fn request_savepoint(&mut self, request: SavepointRequest, out: &mut Outbox<Effect>) {
        let answer = match self.scheduler.status() {
            JobStatus::Running => return self.checkpoints.request(request),
            JobStatus::Finished if request.mode.stops() => Ok(None),
            status => Err(SavepointError::NotRunning(status)),
        };
        out.effects.push(Effect::Answer(request.id, answer));
    }

    /// Draws every consequence of an input.
    fn reconcile(&mut self, now: Instant, out: &mut Outbox<Effect>) {
        let first_effect = out.effects.len();
        while self.step(now, out) {}
        self.scheduler.announce(&mut out.calls);
        let report = self.report();
        if self.shown.as_ref() != Some(&report) {
            if self.shown.as_ref().is_none_or(|shown| shown.status != report.status) {
                tracing::info!("Job {} is {}", self.graph.id, report.status);
            }
            // Ahead of any answer, so that whoever gets one finds the report up to date.
            out.effects.insert(first_effect, Effect::Report(Box::new(report.clone())));
            self.shown = Some(report);
        }
    }

    /// Takes the most urgent step, if there is one.
    fn step(&mut self, now: Instant, out: &mut Outbox<Effect>) -> bool {
        self.close_halted_attempt();
        if let Some(event) = self.pool.poll_event() {
            self.on_slots(event, now);
        } else if let Some(decision) = self.checkpoints.next_decision() {
            self.carry_out(decision, now, out);
        } else if let Some(order) = self.termination.advance(self.last_commit(), now) {
            self.obey(order);
        } else if !self.checkpoints.is_publishing() && self.scheduler.advance(now) {
            // A publication decides what the next attempt restores, so it is waited for.
            self.follow_attempt(now, out);
        } else if self.scheduler.waits_for_slots() && self.pool.is_ready() {
            self.deploy(now, out);
        } else {
            let progress = self.scheduler.progress();
            return progress.is_some_and(|progress| self.checkpoints.advance(progress, now));
        }
        true
    }

    fn on_slots(&mut self, event: SlotEvent, now: Instant) {
        match event {
            SlotEvent::Ready => {}
            SlotEvent::Lost { worker, allocations, cause } => {
                self.scheduler.lose(&worker, &allocations, cause, now);
            }
            SlotEvent::Unavailable(cause) => {
                if self.scheduler.waits_for_slots() || cause.kind == FailureKind::Unrecoverable {
                    self.scheduler.fail(cause, now);
                }
            }
        }
    }

    fn carry_out(&mut self, decision: Decision, now: Instant, out: &mut Outbox<Effect>) {
        match decision {
            Decision::Trigger(barrier) => self.scheduler.direct(|it| it.barrier = Some(barrier)),
            Decision::Drain => self.scheduler.direct(|it| it.drain = true),
            Decision::Commit(id) => self.scheduler.commit(id),
            Decision::Abort(id) => self.scheduler.direct(|it| it.aborted = Some(id)),
            Decision::Publish(publication) => out.effects.push(Effect::Publish(publication)),
            Decision::Sweep(sweep) => out.effects.push(Effect::Sweep(sweep)),
            Decision::Answer(id, answer) => out.effects.push(Effect::Answer(id, answer)),
            Decision::Fail(cause) => self.scheduler.fail(cause, now),
            Decision::UndoDrain(cause) => self.scheduler.restart(cause, now),
        }
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::LimitRestarts(further) => self.scheduler.limit_restarts(further),
            Order::Cancel => self.scheduler.cancel(),
            Order::Abandon(cause) => self.scheduler.abandon(cause),
        }
    }

    fn last_commit(&self) -> LastCommit {
        if self.epoch.attempt > 1 && self.scheduler.status() == JobStatus::Initializing {
            LastCommit::Unknown
        } else if self.checkpoints.is_concluding() {
            LastCommit::Begun
        } else {
            LastCommit::NotBegun
        }
    }

    fn close_halted_attempt(&mut self) {
        if !self.checkpoints.is_halted() && !self.scheduler.is_running() {
            self.checkpoints.halt(match (self.scheduler.status(), self.scheduler.failure()) {
                (JobStatus::Restarting | JobStatus::Failing, Some(cause)) => cause.to_string(),
                (status, _) => format!("the job is {status}"),
            });
        }
    }

    fn follow_attempt(&mut self, now: Instant, out: &mut Outbox<Effect>) {
        let Some(outcome) = self.scheduler.outcome().cloned() else {
            for loss in self.scheduler.cut_off_workers() {
                self.pool.disconnect(now, loss, &mut out.calls);
            }
            return self.require_slots(now, out);
        };
        let result =
            self.termination.end(self.graph.id, outcome, now - self.started, &self.checkpoints);
        self.checkpoints.finish(&result.outcome);
        self.pool.require(now, 0, &mut out.calls);
    }

    fn require_slots(&mut self, now: Instant, out: &mut Outbox<Effect>) {
        self.pool.require(now, SlotLayout::of(&self.graph).slots(), &mut out.calls);
    }

    fn deploy(&mut self, now: Instant, out: &mut Outbox<Effect>) {
        let restore = self.checkpoints.start_attempt().map(|path| path.to_string());
        StartupStep::DeployTasks.log(format_args!(
            "deploying {} task(s) to {} worker(s){}",
            self.graph.tasks().count(),
            self.pool.slots().count(),
            restore.as_ref().map(|path| format!(", restoring {path}")).unwrap_or_default()
        ));
        let barrier = self.checkpoints.repeat_stop(now);
        self.scheduler.deploy(self.pool.slots(), restore, barrier, &mut out.calls);
    }
}

impl Coordinator for JobMaster {
    type Request = JobMasterRequest;
    type Event = Event;
    type Effect = Effect;

    fn epoch(&self) -> Epoch {
        self.epoch
    }

    fn on_request(
        &mut self,
        now: Instant,
        request: JobMasterRequest,
        out: &mut Outbox<Effect>,
    ) -> Result<Reply, RpcError> {
        let reply = match request {
            JobMasterRequest::UpdateTasks(update) => {
                self.merge(update, now);
                Ok(Reply::Done)
            }
            request => self.pool.on_request(now, request),
        };
        self.reconcile(now, out);
        reply
    }

    fn on_reply(
        &mut self,
        now: Instant,
        call: Call,
        reply: Result<Reply, RpcError>,
        out: &mut Outbox<Effect>,
    ) {
        self.pool.on_reply(now, &call, &reply, &mut out.calls);
        match (call.request, reply) {
            (Request::TaskExecutor(TaskExecutorRequest::SubmitTasks(submission)), reply) => {
                self.scheduler.dispatched(&submission.deployment, reply.err(), now);
            }
            (_, Ok(Reply::Tasks(update))) => {
                let worker = update.worker.clone();
                self.merge(update, now);
                self.scheduler.dispatch(&worker, &mut out.calls);
            }
            // The next heartbeat repairs any other failed call, or its absence loses the worker.
            _ => {}
        }
        self.reconcile(now, out);
    }

    fn on_event(&mut self, now: Instant, event: Event, out: &mut Outbox<Effect>) {
        if let Event::Recovered(recovery) = &event {
            // Only a first master can tell without the records that nothing was committed.
            let is_fresh =
                recovery.as_ref().map_or(self.epoch.attempt == 1, |it| it.published.is_empty());
            if is_fresh && !self.restarts_before_checkpoint {
                self.scheduler.await_first_checkpoint();
            }
        }
        match event {
            Event::Recovered(Ok(mut recovery)) => {
                if self.scheduler.initialized(recovery.first_failure.take()) {
                    self.checkpoints.recover(recovery);
                    self.require_slots(now, out);
                }
            }
            Event::Recovered(Err(cause)) => self.scheduler.abandon(cause),
            Event::Published(id, outcome) => self.checkpoints.published(id, outcome, now),
            Event::Swept => self.checkpoints.swept(),
            Event::Savepoint(request) => self.request_savepoint(request, out),
            Event::Cancel => {
                if let Some(order) = self.termination.request_cancel(now) {
                    self.obey(order);
                }
            }
        }
        self.reconcile(now, out);
    }

    fn on_time(&mut self, now: Instant, out: &mut Outbox<Effect>) {
        self.pool.on_time(now, self.scheduler.directive(), &mut out.calls);
        self.reconcile(now, out);
    }

    fn deadline(&self) -> Option<Instant> {
        let restart = self.scheduler.deadline().filter(|_| !self.checkpoints.is_publishing());
        let cancel = self.termination.deadline(self.last_commit());
        [self.pool.deadline(), self.checkpoints.deadline(), restart, cancel]
            .into_iter()
            .flatten()
            .min()
    }
}

#[cfg(test)]
mod tests;
