//! Deploys the job, and decides what follows when an attempt ends.

mod execution;
mod partition;
mod restart;
mod state;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use yarnflow_core::checkpoint::Barrier;
use yarnflow_core::protocol::{
    Call, RpcError, Submission, TaskExecutorRequest, WorkerInfo, WorkerLoss,
};
use yarnflow_core::task::{Deployment, Directive, Snapshot, TaskReport};
use yarnflow_core::{
    AllocationId, Attempt, CheckpointId, Config, Epoch, Failure, FailureKind, JobGraph, JobOutcome,
    JobStatus, WorkerId,
};

use self::execution::ExecutionGraph;
use self::partition::Partitions;
use self::restart::RestartPolicy;
use self::state::State;
use crate::task_counts::Progress;
use crate::{Inspection, TaskCounts};

/// How long to wait for the root cause of a broken exchange, which is usually a lost worker.
const ROOT_CAUSE_GRACE: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub(crate) struct Scheduler {
    graph: Arc<JobGraph>,
    epoch: Epoch,
    policy: RestartPolicy,
    state: State,
    /// The newest attempt, also after it has ended.
    execution: Option<ExecutionGraph>,
    /// The directive that the workers were last sent.
    announced: Directive,
    /// Until when to wait for a better cause than a broken exchange.
    grace: Option<Instant>,
    /// The policy as it was before it was charged for a broken exchange, which may yet turn out
    /// to be caused by a preemption.
    policy_before_failure: Option<RestartPolicy>,
    partitions: Partitions,
    restarts: u32,
    restart_limit: Option<u32>,
    /// While this is set, the job may not restart.
    awaiting_first_checkpoint: bool,
    first_failure: Option<Failure>,
    last_failure: Option<Failure>,
}

impl Scheduler {
    pub(crate) fn new(graph: Arc<JobGraph>, config: &Config, epoch: Epoch, seed: u64) -> Self {
        Self {
            graph,
            epoch,
            policy: RestartPolicy::new(config, seed),
            state: State::Initializing,
            execution: None,
            announced: Directive::default(),
            grace: None,
            policy_before_failure: None,
            partitions: Partitions::default(),
            restarts: 0,
            restart_limit: None,
            awaiting_first_checkpoint: false,
            first_failure: None,
            last_failure: None,
        }
    }

    /// Notes that the job may start. Returns whether it now waits for slots.
    pub(crate) fn initialized(&mut self, first_failure: Option<Failure>) -> bool {
        let starts = self.state == State::Initializing;
        if starts {
            self.first_failure = first_failure;
            self.state.enter(State::WaitingForSlots);
        }
        starts
    }

    /// Starts an attempt on `slots`. Its sources inject `barrier` before their first record.
    pub(crate) fn deploy<'a>(
        &mut self,
        slots: impl Iterator<Item = (&'a WorkerInfo, &'a BTreeSet<AllocationId>)>,
        restore: Option<String>,
        barrier: Option<Barrier>,
        calls: &mut Vec<Call>,
    ) {
        let attempt = match &self.execution {
            Some(earlier) => earlier.directive.attempt.next(),
            None => Attempt::default(),
        };
        let mut execution = ExecutionGraph::new(self.graph.clone(), attempt, restore, slots);
        let workers: Vec<_> = execution.busy_workers().map(|worker| worker.id.clone()).collect();
        execution.directive.barrier = barrier;
        self.announced = execution.directive.clone();
        self.execution = Some(execution);
        self.state.enter(State::Running);
        workers.iter().for_each(|worker| self.dispatch(worker, calls));
    }

    /// Sends a worker its deployment, if it may lack it. Even a cancelled attempt
    /// needs that, because a worker reports only on tasks that it was given.
    pub(crate) fn dispatch(&mut self, worker: &WorkerId, calls: &mut Vec<Call>) {
        if let Some(execution) = &mut self.execution
            && let Some((address, deployment)) = execution.dispatch(worker)
        {
            let submission = Submission { deployment, directive: execution.directive.clone() };
            calls.push(Call::new(
                address,
                self.epoch,
                TaskExecutorRequest::SubmitTasks(submission),
            ));
        }
    }

    /// Notes how the sending of a deployment has ended.
    pub(crate) fn dispatched(&mut self, sent: &Deployment, error: Option<RpcError>, now: Instant) {
        if let Some(cause) = self.execution.as_mut().and_then(|it| it.dispatched(sent, error)) {
            self.fail(cause, now);
        }
    }

    /// Tells the tasks to commit a published checkpoint.
    pub(crate) fn commit(&mut self, id: CheckpointId) {
        self.policy.on_progress();
        self.awaiting_first_checkpoint = false;
        self.direct(|directive| directive.committed = Some(id));
    }

    /// Changes what is wanted of the running attempt.
    pub(crate) fn direct(&mut self, change: impl FnOnce(&mut Directive)) {
        if let (State::Running, Some(execution)) = (&self.state, &mut self.execution) {
            change(&mut execution.directive);
        }
    }

    /// Tells the workers of the changes to the directive since the last call.
    pub(crate) fn announce(&mut self, calls: &mut Vec<Call>) {
        let Some(execution) = self.execution.as_ref().filter(|it| it.directive != self.announced)
        else {
            return;
        };
        self.announced = execution.directive.clone();
        calls.extend(execution.busy_workers().map(|worker| {
            Call::new(
                &worker.address,
                self.epoch,
                TaskExecutorRequest::Direct(self.announced.clone()),
            )
        }));
    }

    /// Merges a task's report, and returns its answer to a barrier if that is new.
    pub(crate) fn merge(
        &mut self,
        worker: &WorkerId,
        report: TaskReport,
        now: Instant,
    ) -> Option<Snapshot> {
        let news = self.execution.as_mut()?.merge(worker, report);
        if let Some(failure) = news.failure {
            self.fail(failure, now);
        }
        news.snapshot
    }

    pub(crate) fn lose(
        &mut self,
        worker: &WorkerId,
        allocations: &[AllocationId],
        cause: Failure,
        now: Instant,
    ) {
        let interrupted =
            self.execution.as_mut().and_then(|it| it.lose(worker, allocations, &cause));
        let matters = match self.state {
            // Tasks that have finished need their worker no more.
            State::Running => interrupted > Some(0),
            State::Restarting { .. } | State::Failing { .. } => interrupted.is_some(),
            _ => false,
        };
        if matters || cause.kind == FailureKind::Unrecoverable {
            self.fail(cause, now);
        }
    }

    /// Fails the attempt, or improves on the cause of one that has failed.
    pub(crate) fn fail(&mut self, cause: Failure, now: Instant) {
        let (fatal, is_secondary) =
            (cause.kind == FailureKind::Unrecoverable, cause.kind == FailureKind::Exchange);
        match &mut self.state {
            State::Cancelling | State::Ended(_) => {}
            State::Failing { cause: known } | State::Restarting { cause: known, .. }
                if known.kind == FailureKind::Exchange && !is_secondary =>
            {
                (*known, self.grace) = (cause.clone(), None);
                match self.policy_before_failure.take() {
                    _ if fatal => self.abandon(cause),
                    Some(policy) if cause.kind == FailureKind::Preempted => {
                        self.policy = policy;
                        self.follow_preemption(cause, now);
                    }
                    _ => {}
                }
            }
            _ if fatal => self.abandon(cause),
            State::Failing { .. } | State::Restarting { .. } => {}
            State::Initializing => self.abandon(cause),
            State::WaitingForSlots | State::Running => {
                self.grace = is_secondary.then(|| now + ROOT_CAUSE_GRACE);
                self.policy_before_failure = is_secondary.then(|| self.policy.clone());
                let pause = match cause.kind {
                    FailureKind::Preempted => self.policy.ever_restarts().then_some(Duration::ZERO),
                    _ => self.policy.on_failure(now),
                };
                self.wind_down(match pause.filter(|_| self.is_below_limit()) {
                    Some(pause) => State::Restarting { cause, not_before: now + pause },
                    None => State::Failing { cause },
                });
            }
        }
    }

    /// Restarts at once an attempt that was believed to have failed by itself.
    fn follow_preemption(&mut self, cause: Failure, now: Instant) {
        let may_restart = self.policy.ever_restarts() && self.is_below_limit();
        match &mut self.state {
            State::Restarting { not_before, .. } => *not_before = now,
            _ if may_restart => self.state.enter(State::Restarting { cause, not_before: now }),
            _ => {}
        }
    }

    /// Fails the job, whatever its restart strategy.
    pub(crate) fn abandon(&mut self, cause: Failure) {
        self.policy_before_failure = None;
        if self.has_future() {
            self.grace = None;
            self.wind_down(State::Failing { cause });
        }
    }

    /// Restarts a running job at once, without charging its restart strategy.
    pub(crate) fn restart(&mut self, cause: Failure, now: Instant) {
        if self.is_running() {
            self.wind_down(State::Restarting { cause, not_before: now });
        }
    }

    /// Allows no restart until the next [commit](Self::commit).
    pub(crate) fn await_first_checkpoint(&mut self) {
        self.awaiting_first_checkpoint = true;
    }

    /// Allows no more than `further` restarts beyond one that is already decided.
    pub(crate) fn limit_restarts(&mut self, further: u32) {
        let decided = u32::from(matches!(self.state, State::Restarting { .. }));
        self.restart_limit = Some(self.restarts.saturating_add(decided + further));
    }

    /// Cancels the job, unless its end is already decided.
    pub(crate) fn cancel(&mut self) {
        self.policy_before_failure = None;
        if self.has_future() {
            self.grace = None;
            self.wind_down(State::Cancelling);
        }
    }

    /// Moves on from an attempt whose tasks have all ended. Returns whether it did.
    pub(crate) fn advance(&mut self, now: Instant) -> bool {
        if !self.is_quiet() || self.deadline().is_some_and(|deadline| now < deadline) {
            return false;
        }
        let next = match &self.state {
            // Any other end of a task would have failed the attempt.
            State::Running => State::Ended(JobOutcome::Finished),
            State::Restarting { cause, .. } => {
                tracing::warn!("Restarting the job: {cause}");
                self.restarts = self.restarts.saturating_add(1);
                if cause.kind != FailureKind::Preempted {
                    self.first_failure.get_or_insert_with(|| cause.clone());
                }
                self.last_failure = Some(cause.clone());
                State::WaitingForSlots
            }
            State::Failing { cause } => State::Ended(JobOutcome::Failed(self.with_first(cause))),
            State::Cancelling => State::Ended(JobOutcome::Canceled),
            State::Initializing | State::WaitingForSlots | State::Ended(_) => return false,
        };
        (self.grace, self.policy_before_failure) = (None, None);
        self.state.enter(next);
        true
    }

    /// The workers to replace before the next attempt, because a partition failed the last one.
    pub(crate) fn cut_off_workers(&mut self) -> Vec<WorkerLoss> {
        let Some(execution) = self.execution.as_mut() else { return Vec::new() };
        let hosts = self.partitions.hosts_to_leave(&execution.take_severed_links());
        let cause = Failure::new(FailureKind::Exchange, "its host is cut off from other workers");
        let loss = |worker: &WorkerId| WorkerLoss { worker: worker.clone(), cause: cause.clone() };
        execution.workers_on(&hosts).map(loss).collect()
    }

    /// Until when [`Self::advance`] has nothing to wait for but time.
    pub(crate) fn deadline(&self) -> Option<Instant> {
        let restart = match self.state {
            State::Restarting { not_before, .. } => Some(not_before),
            _ => None,
        };
        restart.max(self.grace).filter(|_| self.is_quiet())
    }

    pub(crate) fn status(&self) -> JobStatus {
        match &self.state {
            State::Initializing => JobStatus::Initializing,
            State::WaitingForSlots if self.restarts == 0 => JobStatus::Created,
            State::WaitingForSlots | State::Restarting { .. } => JobStatus::Restarting,
            State::Running => JobStatus::Running,
            State::Failing { .. } => JobStatus::Failing,
            State::Cancelling => JobStatus::Cancelling,
            State::Ended(outcome) => outcome.status(),
        }
    }

    pub(crate) fn waits_for_slots(&self) -> bool {
        self.state == State::WaitingForSlots
    }

    pub(crate) fn is_running(&self) -> bool {
        self.state == State::Running
    }

    /// How far the tasks are, while they run.
    pub(crate) fn progress(&self) -> Option<Progress> {
        self.execution.as_ref().filter(|_| self.is_running()).map(ExecutionGraph::progress)
    }

    /// The directive for heartbeats to carry.
    pub(crate) fn directive(&self) -> &Directive {
        &self.announced
    }

    pub(crate) fn outcome(&self) -> Option<&JobOutcome> {
        match &self.state {
            State::Ended(outcome) => Some(outcome),
            _ => None,
        }
    }

    /// The best known cause of the newest failure.
    pub(crate) fn failure(&self) -> Option<&Failure> {
        match &self.state {
            State::Restarting { cause, .. }
            | State::Failing { cause }
            | State::Ended(JobOutcome::Failed(cause)) => Some(cause),
            _ => self.last_failure.as_ref(),
        }
    }

    pub(crate) fn first_failure(&self) -> Option<&Failure> {
        self.first_failure.as_ref()
    }

    pub(crate) fn restarts(&self) -> u32 {
        self.restarts
    }

    pub(crate) fn vertices(&self) -> Vec<TaskCounts> {
        let created = |created| TaskCounts { created, ..TaskCounts::default() };
        match &self.execution {
            Some(execution) if !self.waits_for_slots() => execution.vertices().to_vec(),
            _ => self.graph.vertices.iter().map(|vertex| created(vertex.parallelism)).collect(),
        }
    }

    /// The last cause is often only a consequence of the first, so a failed job reports both.
    fn with_first(&self, last: &Failure) -> Failure {
        let mut cause = last.clone();
        if let Some(first) = self.first_failure.as_ref().filter(|&first| first != last) {
            cause.message += &format!("; the job's first failure was: {first}");
        }
        cause
    }

    fn is_below_limit(&self) -> bool {
        !self.awaiting_first_checkpoint
            && self.restart_limit.is_none_or(|limit| self.restarts < limit)
    }

    /// The attempt and its tasks.
    pub(crate) fn inspect(&self) -> Inspection {
        let execution = self.execution.iter().filter(|_| !self.waits_for_slots());
        Inspection {
            attempt: self.announced.attempt,
            tasks: execution.flat_map(ExecutionGraph::placements).collect(),
            ..Inspection::default()
        }
    }

    /// Whether the job may still run.
    fn has_future(&self) -> bool {
        !matches!(self.state, State::Failing { .. } | State::Cancelling | State::Ended(_))
    }

    fn is_quiet(&self) -> bool {
        self.execution.as_ref().is_none_or(ExecutionGraph::has_ended)
    }

    fn wind_down(&mut self, next: State) {
        self.direct(|directive| directive.cancel = true);
        self.state.enter(next);
    }
}

#[cfg(test)]
mod tests;
