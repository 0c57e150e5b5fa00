use yarnflow_core::FailureKind::{Exchange, Operator, Unrecoverable, WorkerLost};
use yarnflow_core::task::TaskState;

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
        assert!(scheduler.initialized());
        let workers = [0, 1].map(|i| (worker(i), [AllocationId::from_bits(i as u128)].into()));
        let slots = workers.iter().map(|(worker, slots)| (worker, slots));
        scheduler.deploy(slots, None, false, &mut Vec::new());
        Self { scheduler, now: Instant::now() }
    }

    fn end(&mut self, subtask: u32, state: TaskState) {
        let report = report(task(0, subtask), state);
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
