use super::*;
use crate::fixtures::{failure, graph, report, task, worker};

/// Vertices of parallelism 1 and 3, on a worker with two slots and a worker with one.
fn execution() -> ExecutionGraph {
    let slots = |bits: &[u128]| bits.iter().copied().map(AllocationId::from_bits).collect();
    let workers = [(worker(0), slots(&[10, 11])), (worker(1), slots(&[12]))];
    let slots = workers.iter().map(|(worker, slots)| (worker, slots));
    ExecutionGraph::new(graph(&[1, 3]), Attempt(0), Some("file:///chk-1".into()), slots)
}

fn lose(execution: &mut ExecutionGraph, allocation: u128) -> Option<usize> {
    let cause = failure(FailureKind::WorkerLost);
    execution.lose(&worker(0).id, &[AllocationId::from_bits(allocation)], &cause)
}

#[test]
fn a_deployment_has_the_workers_slots_and_the_address_of_every_slot() {
    let expected = Deployment {
        attempt: Attempt(0),
        slots: vec![SlotAssignment { slot: 2, allocation: AllocationId::from_bits(12) }],
        addresses: ["worker-0:2", "worker-0:2", "worker-1:2"].iter().collect(),
        restore: Some("file:///chk-1".into()),
    };
    assert_eq!(execution().dispatch(&worker(1).id), Some(("worker-1:1".into(), expected)));
}

#[test]
fn a_worker_with_the_address_of_a_dead_one_gets_its_own_deployment() {
    let heir = WorkerInfo { id: worker(1).id, ..worker(0) };
    let workers =
        [(worker(0), 0), (heir, 1)].map(|(it, n)| (it, [AllocationId::from_bits(n)].into()));
    let slots = workers.iter().map(|(worker, slots)| (worker, slots));
    let mut execution = ExecutionGraph::new(graph(&[2]), Attempt(0), None, slots);
    let slot_of = |n| execution.dispatch(&worker(n).id).unwrap().1.slots[0].slot;
    assert_eq!([0, 1].map(slot_of), [0, 1]);
}

#[test]
fn a_deployment_is_sent_again_only_while_it_may_be_missing() {
    let mut execution = execution();
    let (_, sent) = execution.dispatch(&worker(1).id).unwrap();
    assert!(execution.dispatch(&worker(1).id).is_none());
    execution.dispatched(&sent, Some(RpcError::Timeout));
    assert!(execution.dispatch(&worker(1).id).is_some());
    execution.merge(&worker(1).id, report(task(1, 2), TaskState::Deploying));
    execution.dispatched(&sent, Some(RpcError::Timeout));
    assert!(execution.dispatch(&worker(1).id).is_none());
}

#[test]
fn reports_that_are_overtaken_foreign_or_of_another_attempt_change_nothing() {
    let mut execution = execution();
    execution.merge(&worker(0).id, report(task(0, 0), TaskState::Exhausted));
    let before = execution.vertices().to_vec();
    let failed = |task| report(task, TaskState::Failed(failure(FailureKind::Operator)));
    for report in [
        report(task(0, 0), TaskState::Running),
        failed(task(1, 2)),
        failed(task(7, 7)),
        TaskReport { attempt: Attempt(1), ..failed(task(0, 0)) },
    ] {
        assert_eq!(execution.merge(&worker(0).id, report), News::default());
    }
    assert_eq!(execution.vertices(), before);
}

#[test]
fn an_answer_to_a_barrier_is_news_once_and_a_refusal_names_its_task() {
    let mut execution = execution();
    let mut answer = |id| {
        let snapshot = Some(Snapshot {
            checkpoint: CheckpointId(id),
            outcome: Err("full".into()),
            dropped_records: 0,
        });
        let report = TaskReport { snapshot, ..report(task(1, 1), TaskState::Running) };
        execution.merge(&worker(0).id, report).snapshot
    };
    assert_eq!(answer(2).unwrap().outcome, Err("task `op1` (2/3): full".into()));
    assert_eq!([answer(2), answer(1)], [None, None]);
}

#[test]
fn a_task_that_ends_unasked_is_a_failure() {
    for state in [TaskState::Finished, TaskState::Canceled] {
        let news = execution().merge(&worker(0).id, report(task(0, 0), state));
        assert!(news.failure.unwrap().message.starts_with("task `op0` (1/1)"));
    }
}

#[test]
fn a_lost_slot_takes_its_own_tasks_or_all_of_an_unconfirmed_deployment() {
    assert_eq!(lose(&mut execution(), 99), None);
    assert_eq!(lose(&mut execution(), 11), Some(3));
    let mut confirmed = execution();
    confirmed.merge(&worker(0).id, report(task(0, 0), TaskState::Running));
    assert_eq!(lose(&mut confirmed, 11), Some(1));
    assert_eq!(lose(&mut confirmed, 11), Some(0));
}
