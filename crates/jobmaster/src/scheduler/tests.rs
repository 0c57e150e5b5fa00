use yarnflow_core::FailureKind::{Exchange, Operator, Preempted, Unrecoverable, WorkerLost};
use yarnflow_core::task::{SlotAssignment, TaskState};

use super::*;
use crate::fixtures::{EPOCH, config, failure, graph, report, task, worker};

const RESTARTS: &str = "restart-strategy=fixed-delay";

/// A running job of two tasks, each on a worker of its own.
struct Job {
    scheduler: Scheduler,
    now: Instant,
}

impl Job {
    fn new(settings: &str) -> Self {
        let mut scheduler = Scheduler::new(graph(&[2]), &config(settings), EPOCH, 0);
        assert!(scheduler.initialized(None));
        let mut job = Self { scheduler, now: Instant::now() };
        job.deploy();
        job
    }

    fn deploy(&mut self) {
        let workers = [0, 1].map(|i| (worker(i), [AllocationId::from_bits(i as u128)].into()));
        let slots = workers.iter().map(|(worker, slots)| (worker, slots));
        self.scheduler.deploy(slots, None, None, &mut Vec::new());
    }

    fn preempt(&mut self, subtask: u32) {
        let (id, slot) = (worker(subtask as usize).id, AllocationId::from_bits(subtask.into()));
        self.scheduler.lose(&id, &[slot], failure(Preempted), self.now);
        self.scheduler.advance(self.now);
    }

    /// Fails the attempt, and starts the next.
    fn restart_for(&mut self, kind: FailureKind) {
        self.fail(0, kind);
        self.end(1, TaskState::Canceled);
        self.wait();
        self.deploy();
    }

    fn end(&mut self, subtask: u32, state: TaskState) {
        let attempt = self.scheduler.directive().attempt;
        let report = TaskReport { attempt, ..report(task(0, subtask), state) };
        self.scheduler.merge(&worker(subtask as usize).id, report, self.now);
        self.scheduler.advance(self.now);
    }

    fn fail(&mut self, subtask: u32, kind: FailureKind) {
        self.end(subtask, TaskState::Failed(failure(kind)));
    }

    fn wait(&mut self) {
        self.now = self.scheduler.deadline().unwrap();
        assert!(self.scheduler.advance(self.now));
    }

    #[track_caller]
    fn assert_failed_by(&self, kind: FailureKind) {
        assert_eq!(self.scheduler.outcome(), Some(&JobOutcome::Failed(failure(kind))));
    }
}

#[test]
fn a_restart_waits_for_every_task_and_then_for_its_pause() {
    let mut job = Job::new(RESTARTS);
    job.fail(0, Operator);
    let mut calls = Vec::new();
    job.scheduler.announce(&mut calls);
    let cancel = TaskExecutorRequest::Direct(Directive { cancel: true, ..Directive::default() });
    assert_eq!(calls, [Call::new("worker-1:1", EPOCH, cancel)]);
    assert_eq!((job.scheduler.status(), job.scheduler.deadline()), (JobStatus::Restarting, None));

    job.end(1, TaskState::Canceled);
    assert_eq!(job.scheduler.deadline(), Some(job.now + Duration::from_secs(1)));
    job.wait();
    assert!(job.scheduler.waits_for_slots());
    assert_eq!(job.scheduler.restarts(), 1);
}

#[test]
fn an_operators_failure_replaces_its_echo_in_either_order_with_no_wait() {
    for kinds in [[Exchange, Operator], [Operator, Exchange]] {
        let mut job = Job::new("");
        job.fail(0, kinds[0]);
        job.fail(1, kinds[1]);
        job.assert_failed_by(Operator);
    }
}

#[test]
fn the_first_real_cause_stands() {
    let mut job = Job::new("");
    job.fail(0, WorkerLost);
    job.fail(1, Operator);
    job.assert_failed_by(WorkerLost);
}

#[test]
fn a_worker_lost_within_the_grace_replaces_the_echo() {
    let mut job = Job::new("");
    job.fail(0, Exchange);
    job.fail(1, Exchange);
    assert_eq!(job.scheduler.status(), JobStatus::Failing);
    job.scheduler.lose(&worker(1).id, &[AllocationId::from_bits(1)], failure(WorkerLost), job.now);
    assert!(job.scheduler.advance(job.now));
    job.assert_failed_by(WorkerLost);
}

#[test]
fn a_broken_exchange_with_no_better_cause_is_reported_after_the_grace() {
    let mut job = Job::new("");
    job.fail(0, Exchange);
    job.end(1, TaskState::Canceled);
    job.wait();
    job.assert_failed_by(Exchange);
}

#[test]
fn an_unrecoverable_failure_calls_off_a_restart() {
    for first in [Exchange, Operator, Unrecoverable] {
        let mut job = Job::new(RESTARTS);
        job.fail(0, first);
        job.fail(1, Unrecoverable);
        job.assert_failed_by(Unrecoverable);
    }
}

#[test]
fn a_cancellation_calls_off_a_restart_and_hides_no_failure() {
    for (settings, status) in [(RESTARTS, JobStatus::Canceled), ("", JobStatus::Failed)] {
        let mut job = Job::new(settings);
        job.fail(0, Operator);
        job.scheduler.cancel();
        job.end(1, TaskState::Canceled);
        assert_eq!(job.scheduler.status(), status);
    }
}

#[test]
fn tasks_that_fail_while_being_cancelled_leave_the_job_cancelled() {
    let mut job = Job::new(RESTARTS);
    job.scheduler.cancel();
    job.fail(0, Exchange);
    assert_eq!(job.scheduler.status(), JobStatus::Cancelling);
    job.fail(1, Operator);
    assert_eq!(job.scheduler.outcome(), Some(&JobOutcome::Canceled));
}

#[test]
fn preemption_uses_up_no_restart_even_when_its_echo_comes_first() {
    let mut job = Job::new(RESTARTS);
    for has_a_restart_left in [true, false] {
        job.preempt(1);
        job.fail(0, Exchange);
        job.deploy();
        job.fail(0, Exchange);
        job.preempt(1);
        job.deploy();
        if has_a_restart_left {
            job.restart_for(Operator);
        }
    }
    job.fail(0, Operator);
    job.end(1, TaskState::Canceled);
    job.assert_failed_by(Operator);
    assert_eq!(job.scheduler.restarts(), 5);
}

#[test]
fn a_job_without_checkpoints_starts_again_after_a_preemption_and_after_nothing_else() {
    let mut job = Job::new("");
    job.fail(0, Exchange);
    job.preempt(1);
    job.deploy();
    job.fail(0, Operator);
    job.end(1, TaskState::Canceled);
    job.assert_failed_by(Operator);
}

#[test]
fn a_worker_that_another_cannot_reach_is_replaced_unless_it_was_lost_anyway() {
    for (slot, is_lost, replaced) in [(1, false, 1), (1, true, 0), (0, false, 0), (2, false, 0)] {
        let mut job = Job::new(RESTARTS);
        job.end(
            0,
            TaskState::Failed(Failure { unreachable_slot: Some(slot), ..failure(Exchange) }),
        );
        if is_lost {
            job.preempt(1);
        } else {
            job.end(1, TaskState::Canceled);
            job.wait();
        }
        assert_eq!(job.scheduler.cut_off_workers().len(), replaced);
        assert_eq!(job.scheduler.cut_off_workers(), []);
    }
}

#[test]
fn preemption_restarts_no_job_that_forbids_restarts() {
    let mut job = Job::new("restart-strategy=none");
    job.fail(0, Exchange);
    job.preempt(1);
    job.assert_failed_by(Preempted);
}

#[test]
fn preemption_revives_no_job_that_was_cancelled_while_it_seemed_to_fail() {
    let mut job = Job::new(RESTARTS);
    job.restart_for(Operator);
    job.fail(0, Exchange);
    job.scheduler.cancel();
    job.preempt(1);
    assert!(job.scheduler.outcome().is_some());
}

#[test]
fn a_failed_job_reports_its_first_cause_with_its_last() {
    let mut job = Job::new("restart-strategy=fixed-delay restart-strategy.fixed-delay.attempts=2");
    job.restart_for(Operator);
    job.restart_for(Exchange);
    job.fail(0, WorkerLost);
    job.end(1, TaskState::Canceled);
    let message = "WorkerLost; the job's first failure was: Operator";
    assert_eq!(job.scheduler.failure(), Some(&Failure::new(WorkerLost, message)));
}

#[test]
fn a_deployment_that_is_never_taken_fails_the_attempt() {
    let mut job = Job::new("");
    let mut calls = Vec::new();
    let slots = vec![SlotAssignment { slot: 0, allocation: AllocationId::from_bits(0) }];
    let sent =
        Deployment { attempt: Attempt(0), slots, addresses: Default::default(), restore: None };
    for _ in 0..100 {
        job.scheduler.dispatched(&sent, Some(RpcError::TooLarge), job.now);
        job.scheduler.dispatch(&worker(0).id, &mut calls);
    }
    assert_eq!(1 + calls.len() as u32, execution::MAX_DISPATCHES);
    job.end(1, TaskState::Canceled);
    let Some(JobOutcome::Failed(cause)) = job.scheduler.outcome() else { panic!("not failed") };
    assert!(cause.message.contains("did not take its tasks in 10 tries: the message exceeds"));
}

#[test]
fn a_job_that_awaits_its_first_checkpoint_restarts_only_once_it_has_committed() {
    for (commits, expected) in [(false, JobStatus::Failing), (true, JobStatus::Restarting)] {
        let mut job = Job::new(RESTARTS);
        job.scheduler.await_first_checkpoint();
        if commits {
            job.scheduler.commit(CheckpointId(1));
        }
        job.fail(0, Operator);
        assert_eq!(job.scheduler.status(), expected);
    }
}
