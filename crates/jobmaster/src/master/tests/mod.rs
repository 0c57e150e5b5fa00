mod chaos;
mod worker;
mod world;

use std::time::Duration;

use yarnflow_core::FailureKind::{NoResources, Operator, Unrecoverable, WorkerLost};
use yarnflow_core::JobOutcome;
use yarnflow_core::checkpoint::BarrierKind;

use self::world::World;
use super::*;
use crate::SavepointMode::{Continue, Drain, Stop};
use crate::fixtures::failure;

const RESTARTS: &str = "restart-strategy=fixed-delay restart-strategy.fixed-delay.attempts=9";

/// A job of three records whose final checkpoint is being published.
fn ending(settings: &str) -> World {
    let mut world = World::running(settings);
    world.input = 1;
    world.exchange();
    assert_eq!(world.publication.as_ref().unwrap().checkpoint.kind, BarrierKind::Final);
    world
}

/// Lets the first worker commit the publication, and kills the second before it can.
fn break_commit(world: &mut World) {
    world.publish(Ok(()));
    world.flush();
    (0..world.workers[0].tasks.len()).for_each(|task| world.step(0, task));
    world.replace(1);
}

#[track_caller]
fn cause(outcome: JobOutcome) -> Failure {
    let JobOutcome::Failed(cause) = outcome else { panic!("the job is {}", outcome.status()) };
    cause
}

fn runs_again(world: &World) -> bool {
    world.report.restarts == 1 && world.report.tasks().running == 3
}

#[test]
fn a_tiny_job_publishes_then_commits_then_finishes_and_waits_for_no_timer() {
    let mut world = ending("");
    assert_eq!((world.records(), world.report.tasks().exhausted), (0, 3));
    world.run();
    let result = world.report.result.clone().unwrap();
    assert_eq!((result.outcome, result.runtime), (JobOutcome::Finished, Duration::ZERO));
    assert_eq!((world.records(), world.report.tasks().finished), (3, 3));
    assert_eq!((world.declared, world.sweeps), (vec![2, 0], vec![]));
}

#[test]
fn ten_thousand_slots_run_to_their_end() {
    let mut world = World::empty(&[10_000, 10_000], "");
    world.event(Event::Recovered(Ok(Recovery::default())));
    (0..20).for_each(|_| world.hire(500));
    world.input = 0;
    assert_eq!(world.run_to_end(), JobOutcome::Finished);
    assert_eq!(world.report.tasks().finished, 20_000);
}

#[test]
fn state_that_cannot_be_restored_fails_the_job_before_it_asks_for_slots() {
    let mut world = World::empty(&[1], RESTARTS);
    world.event(Event::Recovered(Err(failure(Unrecoverable))));
    assert_eq!(cause(world.run_to_end()), failure(Unrecoverable));
    assert!(world.declared.iter().all(|&slots| slots == 0));
}

#[test]
fn a_job_that_lacks_slots_says_how_many() {
    let mut world = World::empty(&[3], "slot.request.timeout=7s");
    world.event(Event::Recovered(Ok(Recovery::default())));
    world.hire(2);
    assert_eq!((world.report.status, world.report.tasks().created), (JobStatus::Created, 3));
    let cause = cause(world.run_to_end());
    assert_eq!(cause.kind, NoResources);
    assert!(cause.message.contains("slot.request.timeout") && cause.message.contains("2 of 3"));
}

#[test]
fn a_job_can_be_cancelled_before_it_has_started() {
    let mut world = World::empty(&[1], "");
    world.event(Event::Cancel);
    world.event(Event::Recovered(Ok(Recovery::default())));
    assert_eq!(world.report.status, JobStatus::Canceled);
}

#[test]
fn a_successor_cancels_only_once_it_knows_that_no_last_commit_has_begun() {
    let mut world = World::empty(&[1], "");
    world.master.epoch.attempt = 2;
    world.event(Event::Cancel);
    assert_eq!(world.report.status, JobStatus::Initializing);
    world.event(Event::Recovered(Ok(Recovery::default())));
    assert_eq!(world.report.status, JobStatus::Canceled);
}

#[test]
fn a_lost_deployment_is_sent_again_even_to_be_cancelled() {
    let mut world = World::empty(&[1], "");
    world.event(Event::Recovered(Ok(Recovery::default())));
    world.hire(1);
    let Some(world::Message::Call(lost)) = world.wire.pop_back() else { panic!("no call") };
    assert!(matches!(lost.request, Request::TaskExecutor(TaskExecutorRequest::SubmitTasks(_))));
    world.deliver(world::Message::Reply(lost, Err(RpcError::Timeout)));
    world.event(Event::Cancel);
    assert_eq!(world.run_to_end(), JobOutcome::Canceled);
    assert_eq!(world.report.tasks().canceled, 1);
}

#[test]
fn a_lost_worker_restarts_the_job_from_its_last_checkpoint() {
    let mut world = World::running("execution.checkpointing.interval=1s");
    world.run_until(|world| world.records() == 3);
    world.read();
    world.replace(0);
    world.run_until(runs_again);
    assert_eq!(world.workers[0].restore.as_deref(), Some("file:///root/chk-1"));
    assert_eq!(world.workers[0].tasks[0].state.position, 1);
    assert_eq!(world.report.failure, Some(failure(WorkerLost)));
}

#[test]
fn a_restart_waits_for_the_publication_under_way_and_restores_it() {
    let mut world = ending(RESTARTS);
    world.fail(0, 0, Operator);
    for _ in 0..5 {
        world.exchange();
        world.tick();
    }
    assert_eq!((world.report.status, world.report.restarts), (JobStatus::Restarting, 0));
    assert_eq!(world.run_to_end(), JobOutcome::Finished);
    assert_eq!((world.records(), world.report.checkpoints.restored), (3, 1));
}

#[test]
fn a_failure_in_the_last_commit_is_made_good_by_a_restart() {
    let mut world = ending(RESTARTS);
    break_commit(&mut world);
    assert_eq!(world.records(), 2);
    assert_eq!(world.run_to_end(), JobOutcome::Finished);
    assert_eq!((world.records(), world.report.restarts), (3, 1));
}

#[test]
fn without_restarts_a_broken_commit_is_admitted_and_its_checkpoint_kept() {
    let mut world = ending("");
    break_commit(&mut world);
    let message = cause(world.run_to_end()).message;
    assert!(message.contains("incomplete") && message.contains("/root/chk-1"), "{message}");
    assert!(!world.master.last_sweep().unwrap().removes(CheckpointId(1)));
}

#[test]
fn losing_a_worker_whose_tasks_have_finished_is_no_failure() {
    let mut world = ending("");
    world.publish(Ok(()));
    let slow = world.wire.pop_back().unwrap();
    world.exchange();
    assert_eq!(world.report.tasks().finished, 2);
    world.replace(0);
    world.deliver(slow);
    assert_eq!(world.run_to_end(), JobOutcome::Finished);
}

#[test]
fn a_cancel_during_the_last_publication_counts_only_if_that_fails() {
    for (outcome, expected) in [
        (Ok(()), (JobOutcome::Finished, 3)),
        (Err(PublishError::Failed("disk full".into())), (JobOutcome::Canceled, 0)),
    ] {
        let mut world = ending(RESTARTS);
        world.event(Event::Cancel);
        world.exchange();
        world.publish(outcome);
        assert_eq!((world.run_to_end(), world.records()), expected);
    }
}

#[test]
fn a_late_cancel_allows_one_restart_for_the_commit_and_no_more() {
    let mut world = ending(RESTARTS);
    world.event(Event::Cancel);
    break_commit(&mut world);
    while world.publication.is_none() {
        world.tick();
        world.exchange();
    }
    assert_eq!(world.records(), 3);
    break_commit(&mut world);
    assert_eq!(cause(world.run_to_end()).kind, WorkerLost);
}

#[test]
fn a_late_cancel_does_not_wait_for_ever_for_a_commit_that_hangs() {
    let mut world = ending("execution.checkpointing.timeout=1s");
    world.publish(Ok(()));
    world.event(Event::Cancel);
    world.tick();
    assert_eq!(world.report.status, JobStatus::Failing);
}

#[test]
fn a_publication_in_doubt_ends_the_job_with_nothing_committed_or_removed() {
    let mut world = ending(RESTARTS);
    world.publish(Err(PublishError::InDoubt("no reply".into())));
    assert_eq!(cause(world.run_to_end()).kind, Unrecoverable);
    assert_eq!((world.records(), world.master.last_sweep()), (0, None));
    assert_eq!(world.sweeps, []);
}

#[test]
fn a_stop_commits_and_is_answered_when_the_job_has_finished() {
    for mode in [Stop, Drain] {
        let mut world = World::running("");
        let request = world.request(mode);
        world.exchange();
        assert_eq!(world.report.tasks().exhausted, if mode == Drain { 3 } else { 0 });
        world.publish(Ok(()));
        assert!(world.answers.is_empty());
        assert_eq!((world.run_to_end(), world.records()), (JobOutcome::Finished, 3));
        assert_eq!(world.answers[&request], Ok(Some(world.disk.published[0].directory.clone())));
    }
}

#[test]
fn a_job_that_finishes_by_itself_grants_a_stop_and_refuses_a_savepoint() {
    let mut world = ending("");
    let early = [Continue, Stop].map(|mode| world.request(mode));
    world.run();
    let late = [Continue, Stop].map(|mode| world.request(mode));
    for requests in [early, late] {
        let answers = requests.map(|request| world.answers[&request].clone());
        assert_eq!(answers, [Err(SavepointError::NotRunning(JobStatus::Finished)), Ok(None)]);
    }
}

#[test]
fn a_failed_savepoint_leaves_the_job_reading_and_its_directory_swept() {
    for mode in [Continue, Stop, Drain] {
        let mut world = World::running("");
        world.workers[1].disk_full = true;
        let request = world.request(mode);
        world.run();
        let error = world.answers[&request].clone().unwrap_err().to_string();
        assert_eq!(error, "the savepoint failed: task `op1` (2/2): disk full");
        assert!(world.sweeps.last().unwrap().savepoints[0].name().starts_with("savepoint-"));
        assert_eq!((world.report.tasks().running, world.records()), (3, 0));
        assert_eq!(world.report.restarts, u32::from(mode == Drain));
        let before = world.workers[0].tasks[0].state.position;
        world.read();
        assert_eq!(world.workers[0].tasks[0].state.position, before + 1);
    }
}

#[test]
fn a_failure_before_a_stop_is_published_fails_only_the_stop() {
    let mut world = World::running(RESTARTS);
    let request = world.request(Stop);
    world.fail(0, 0, Operator);
    world.run_until(runs_again);
    assert_eq!(world.answers[&request], Err(SavepointError::Failed("Operator".into())));
}

#[test]
fn a_failure_after_a_stop_is_published_restores_it_and_stops_again() {
    for mode in [Stop, Drain] {
        let mut world = World::running(RESTARTS);
        let request = world.request(mode);
        world.exchange();
        break_commit(&mut world);
        assert_eq!((world.run_to_end(), world.records()), (JobOutcome::Finished, 3));
        let [first, second] = &world.disk.published[..] else { panic!("not two savepoints") };
        assert_eq!(world.answers[&request], Ok(Some(second.directory.clone())));
        assert!(world.master.last_sweep().unwrap().savepoints.iter().eq([&first.directory]));
    }
}

#[test]
fn a_successor_completes_a_published_stop_reads_nothing_and_keeps_the_savepoint() {
    for mode in [Stop, Drain] {
        let mut earlier = World::running("");
        earlier.request(mode);
        earlier.exchange();
        earlier.publish(Ok(()));

        let mut world = World::empty(&[1, 2], "");
        world.disk = earlier.disk;
        let published = world.disk.published.clone();
        let last_id = published[0].id;
        world.event(Event::Recovered(Ok(Recovery { published, last_id, ..Recovery::default() })));
        (0..2).for_each(|_| world.hire(1));
        world.flush();
        world.step(0, 0);
        world.read();
        assert_eq!((world.run_to_end(), world.records()), (JobOutcome::Finished, 3));
        assert_eq!(world.master.last_sweep().unwrap().savepoints, []);
    }
}

#[test]
fn a_late_answer_to_an_aborted_checkpoint_brings_another_sweep() {
    let mut world = World::running(
        "execution.checkpointing.interval=1s execution.checkpointing.tolerable-failed-checkpoints=1",
    );
    world.workers[0].disk_full = true;
    world.tick();
    world.flush();
    for (worker, sweeps) in [(0, 1), (1, 2)] {
        world.step(worker, 0);
        world.flush();
        assert_eq!(world.sweeps.iter().filter(|it| it.removes(CheckpointId(1))).count(), sweeps);
    }
}
