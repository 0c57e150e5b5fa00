use yarnflow_core::checkpoint::StateData;

use super::*;
use crate::fixtures::{config, failure, graph, part, path, task};
use crate::termination::Termination;

const PERIODIC: &str = "execution.checkpointing.interval=10s";

/// The coordinator of a job of two running tasks.
struct Job {
    coordinator: CheckpointCoordinator,
    start: Instant,
    now: Instant,
    progress: Progress,
}

impl Job {
    fn new(settings: &str) -> Self {
        Self::recovered(settings, Recovery::default())
    }

    /// The dropped records that the job would report if it finished now.
    fn reported_drops(&self) -> u64 {
        let termination = Termination::new(&config(PERIODIC));
        termination.epilogue(&JobOutcome::Finished, &self.coordinator).dropped_records
    }

    fn recovered(settings: &str, recovery: Recovery) -> Self {
        let mut coordinator =
            CheckpointCoordinator::new(&graph(&[2]), &config(settings), path("/root"), 0);
        coordinator.recover(recovery);
        coordinator.start_attempt();
        let now = Instant::now();
        coordinator.advance(Progress::Running, now);
        Self { coordinator, start: now, now, progress: Progress::Running }
    }

    /// The decisions that are due, other than sweeps.
    fn decisions(&mut self) -> Vec<Decision> {
        self.coordinator.advance(self.progress, self.now);
        let decisions = std::iter::from_fn(|| self.coordinator.next_decision());
        decisions.filter(|decision| !matches!(decision, Decision::Sweep(_))).collect()
    }

    #[track_caller]
    fn barrier(&mut self) -> Barrier {
        match self.decisions().pop() {
            Some(Decision::Trigger(barrier)) => barrier,
            other => panic!("expected a trigger, got {other:?}"),
        }
    }

    /// Goes to the next deadline, and returns its seconds since the start.
    fn wait(&mut self) -> u64 {
        self.now = self.coordinator.deadline().unwrap();
        (self.now - self.start).as_secs()
    }

    fn answer(&mut self, subtask: u32, checkpoint: CheckpointId, refusal: Option<&str>) {
        let parts = vec![part(0, StateData::Inline(vec![subtask as u8; 3]))];
        let outcome = refusal.map_or(Ok(parts), |reason| Err(reason.into()));
        // Each task claims to have dropped as many records as the checkpoint's number.
        let snapshot = Snapshot { checkpoint, outcome, dropped_records: checkpoint.0 };
        self.coordinator.acknowledge(task(0, subtask), snapshot, self.now);
    }

    /// Answers and publishes a checkpoint.
    fn complete(&mut self, id: CheckpointId) {
        (0..2).for_each(|subtask| self.answer(subtask, id, None));
        assert!(matches!(self.decisions()[..], [Decision::Publish(_)]));
        self.coordinator.published(id, Ok(()), self.now);
    }

    fn take_periodic(&mut self) -> CheckpointId {
        self.wait();
        let id = self.barrier().id;
        self.complete(id);
        assert_eq!(self.decisions(), [Decision::Commit(id)]);
        id
    }

    fn request(&mut self, id: u64, mode: SavepointMode) {
        self.coordinator.request(SavepointRequest { id: RequestId(id), target: path("/s"), mode });
    }
}

#[test]
fn the_next_checkpoint_waits_for_both_the_interval_and_the_pause() {
    let mut job = Job::new(&format!("{PERIODIC} execution.checkpointing.min-pause=4s"));
    for (due, takes) in [(10, 1), (20, 9), (33, 0)] {
        assert_eq!(job.wait(), due);
        let barrier = job.barrier();
        assert_eq!(barrier.directory, format!("file:///root/chk-{}", barrier.id));
        job.now += Duration::from_secs(takes);
        job.complete(barrier.id);
    }
}

#[test]
fn nothing_is_triggered_until_every_task_is_up() {
    let mut job = Job::new(PERIODIC);
    job.progress = Progress::Starting;
    job.request(1, SavepointMode::Continue);
    job.now += Duration::from_secs(100);
    assert_eq!((job.decisions(), job.coordinator.deadline()), (vec![], None));
}

#[test]
fn no_checkpoint_follows_the_savepoint_of_a_job_that_is_to_be_cancelled() {
    let mut job = Job::new(PERIODIC);
    job.request(1, SavepointMode::Cancel);
    let savepoint = job.barrier();
    assert_eq!(savepoint.kind, BarrierKind::Savepoint);
    job.complete(savepoint.id);
    job.now += Duration::from_secs(100);
    assert!(!job.decisions().iter().any(|decision| matches!(decision, Decision::Trigger(_))));
    assert_eq!(job.coordinator.deadline(), None);
}

#[test]
fn a_manifest_lists_parts_in_task_order_and_the_commit_waits_for_it() {
    let mut job = Job::new(PERIODIC);
    job.wait();
    let id = job.barrier().id;
    [1, 1, 0].into_iter().for_each(|subtask| job.answer(subtask, id, None));
    let [Decision::Publish(publication)] = &job.decisions()[..] else { panic!("no publication") };
    assert_eq!(publication.parts, [0, 1].map(|n| part(0, StateData::Inline(vec![n; 3]))));
    assert_eq!(job.coordinator.deadline(), None);
    job.coordinator.published(id, Ok(()), job.now);
    job.coordinator.published(id, Ok(()), job.now);
    assert_eq!(job.decisions(), [Decision::Commit(id)]);
    assert_eq!(job.coordinator.stats().latest.unwrap().size, 6);
}

#[test]
fn only_failures_in_a_row_use_up_the_tolerance() {
    let mut job =
        Job::new(&format!("{PERIODIC} execution.checkpointing.tolerable-failed-checkpoints=1"));
    let refuse = |job: &mut Job| {
        job.wait();
        let id = job.barrier().id;
        job.answer(0, id, Some("disk full"));
        job.decisions()
    };
    assert_eq!(refuse(&mut job), [Decision::Abort(CheckpointId(1))]);
    job.take_periodic();
    assert_eq!(refuse(&mut job), [Decision::Abort(CheckpointId(3))]);
    let [_, Decision::Fail(cause)] = &refuse(&mut job)[..] else { panic!("no failure") };
    assert!(cause.message.starts_with("checkpoint 4 failed") && cause.message.ends_with("full"));
}

#[test]
fn an_expired_checkpoint_says_how_many_tasks_answered() {
    let mut job = Job::new(&format!("{PERIODIC} execution.checkpointing.timeout=3s"));
    job.wait();
    let id = job.barrier().id;
    job.answer(1, id, None);
    assert_eq!(job.wait(), 13);
    let [_, Decision::Fail(cause)] = &job.decisions()[..] else { panic!("no failure") };
    assert!(cause.message.contains("only 1 of 2 tasks answered within 3s"), "{cause}");
}

#[test]
fn the_final_checkpoint_waits_only_after_it_has_failed() {
    let mut job = Job::new(
        "execution.checkpointing.min-pause=1h execution.checkpointing.tolerable-failed-checkpoints=9",
    );
    job.progress = Progress::Exhausted;
    let barrier = job.barrier();
    assert_eq!(barrier.kind, BarrierKind::Final);
    job.answer(0, barrier.id, Some("disk full"));
    assert_eq!(job.decisions(), [Decision::Abort(barrier.id)]);
    assert_eq!((job.wait(), job.barrier().kind), (1, BarrierKind::Final));
}

#[test]
fn a_savepoint_waits_its_turn_commits_nothing_and_is_no_recovery_point() {
    let mut job = Job::new(PERIODIC);
    job.wait();
    let checkpoint = job.barrier();
    job.request(7, SavepointMode::Continue);
    assert_eq!(job.decisions(), []);
    job.complete(checkpoint.id);
    let savepoint = job.barrier();
    assert!(savepoint.directory.starts_with("file:///s/savepoint-abcdef-"));
    job.complete(savepoint.id);
    let answer = Decision::Answer(RequestId(7), Ok(Some(path(&savepoint.directory))));
    assert_eq!(job.decisions(), [answer]);
    job.coordinator.halt("failed".into());
    assert_eq!(job.coordinator.start_attempt(), Some(path(&checkpoint.directory)));
}

#[test]
fn requests_behind_a_stop_or_past_the_limit_are_refused() {
    let mut job = Job::new("");
    job.progress = Progress::Starting;
    (0..=64).for_each(|id| job.request(id, SavepointMode::Continue));
    assert_eq!(job.decisions(), [Decision::Answer(RequestId(64), Err(SavepointError::TooMany))]);

    let mut job = Job::new("");
    job.request(1, SavepointMode::Stop);
    job.request(2, SavepointMode::Continue);
    assert_eq!(job.decisions()[0], Decision::Answer(RequestId(2), Err(SavepointError::Stopping)));
}

#[test]
fn no_checkpoint_is_taken_during_a_drain_and_one_that_expires_is_undone() {
    let mut job = Job::new(PERIODIC);
    job.request(1, SavepointMode::Drain);
    assert_eq!(job.decisions(), [Decision::Drain]);
    assert_eq!(job.wait(), 600);
    assert!(matches!(job.decisions()[..], [Decision::Answer(_, Err(_)), Decision::UndoDrain(_)]));
}

#[test]
fn a_job_whose_input_had_ended_anyway_finishes_after_a_failed_drain() {
    let mut job = Job::new("");
    job.progress = Progress::Exhausted;
    job.request(1, SavepointMode::Drain);
    let stop = job.barrier();
    job.answer(0, stop.id, Some("disk full"));
    assert_eq!((stop.kind, job.barrier().kind), (BarrierKind::Stop, BarrierKind::Final));
}

#[test]
fn a_later_master_prefers_published_checkpoints_and_repeats_no_id() {
    let checkpoint = |id, at| Checkpoint {
        id: CheckpointId(id),
        kind: BarrierKind::Checkpoint,
        directory: path(at),
    };
    let recovery = Recovery {
        first_failure: None,
        restore: Some(checkpoint(4, "/s")),
        published: vec![checkpoint(6, "/root/chk-6")],
        dropped_records: 100,
        last_id: CheckpointId(7),
    };
    let mut job = Job::recovered(PERIODIC, recovery);
    assert_eq!(job.coordinator.stats().restored_from, Some(checkpoint(6, "/root/chk-6")));
    assert_eq!(job.take_periodic(), CheckpointId(8));
    assert_eq!(job.coordinator.stats().dropped_earlier, 100);
    assert_eq!(job.reported_drops(), 100 + 2 * 8);
}

#[test]
fn retention_decides_what_outlives_the_job() {
    let failed = JobOutcome::Failed(failure(FailureKind::Operator));
    for (retention, expected) in [
        ("NO_EXTERNALIZED_CHECKPOINTS", [false, false, false]),
        ("DELETE_ON_CANCELLATION", [false, false, true]),
        ("RETAIN_ON_CANCELLATION", [false, true, true]),
    ] {
        let key = keys::CHECKPOINT_RETENTION.name();
        let settings = format!("{PERIODIC} {key}={retention}");
        let (mut job, termination) = (Job::new(&settings), Termination::new(&config(&settings)));
        let id = job.take_periodic();
        let kept = [&JobOutcome::Finished, &JobOutcome::Canceled, &failed]
            .map(|outcome| !termination.last_sweep(outcome, &job.coordinator).unwrap().removes(id));
        assert_eq!(kept, expected, "{retention}");
        let named = [&JobOutcome::Finished, &JobOutcome::Canceled, &failed]
            .map(|outcome| termination.epilogue(outcome, &job.coordinator).checkpoint.is_some());
        assert_eq!(named, expected, "{retention}");
    }
}

#[test]
fn dropped_records_count_up_to_the_last_checkpoint_of_each_attempt() {
    let mut job = Job::new(PERIODIC);
    let ids = [job.take_periodic(), job.take_periodic()];
    job.coordinator.halt("a worker is lost".into());
    job.coordinator.start_attempt();
    job.coordinator.advance(Progress::Running, job.now);
    let last = job.take_periodic();
    let dropped = job.reported_drops();
    assert_eq!(dropped, 2 * (ids[1].0 + last.0));
}
