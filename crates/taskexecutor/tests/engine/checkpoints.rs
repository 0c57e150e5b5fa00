//! Barriers, commits and restores.

use std::fs;

use yarnflow_core::FailureKind;
use yarnflow_core::checkpoint::BarrierKind::{Checkpoint, Stop};
use yarnflow_core::graph::SlotLayout;
use yarnflow_core::task::{Directive, TaskState};
use yarnflow_dataflow::{Aggregations, Environment, Sequence};

use crate::cluster::{SHAPES, Setup, Shape, abort, cancel, commit};
use crate::probes::{Ledger, Turnstile, wait_until};

const KEYS: u64 = 5000;

/// Emits each key's running count, over two exchanges in a row.
fn counting(numbers: Sequence, ledger: &Ledger<(u64, u64)>) -> impl Fn(&Environment) + use<> {
    let ledger = ledger.clone();
    move |env| {
        let keyed = env.source(numbers.clone()).key_by_value(|n| n % KEYS);
        keyed.running().count().rebalance().sink(ledger.clone());
    }
}

fn wait_for_more(turnstile: &Turnstile, records: u64) {
    let target = turnstile.reached() + records;
    wait_until("more records arrive", || turnstile.reached() >= target);
}

#[test]
fn a_checkpoint_under_load_is_a_consistent_cut_at_another_parallelism() {
    const ROUNDS: u64 = 60;
    let numbers = Sequence::new(0..KEYS * ROUNDS);
    let expected: Vec<_> = (0..KEYS).flat_map(|key| (1..=ROUNDS).map(move |n| (key, n))).collect();
    for shape in SHAPES {
        let ledger = Ledger::new();
        // The barrier then finds every channel full, and the sources far from their end.
        let shut = ledger.turnstile.lock.write();
        let mut first = shape.with_parallelism(2).run(counting(numbers.clone(), &ledger));
        wait_for_more(&ledger.turnstile, 1);
        first.trigger(1, Checkpoint);
        drop(shut);
        let path = first.checkpoint(1, Checkpoint);
        first.direct(cancel());
        first.expect(&TaskState::Canceled);
        assert_eq!(ledger.take(), []);

        let resumed = Ledger::new();
        let setup = Setup { restore: Some(&path), ..shape.with_parallelism(3) };
        setup.run(counting(numbers.clone(), &resumed)).finish(2);
        assert!((1..KEYS * ROUNDS).contains(&resumed.turnstile.reached()));
        assert!(resumed.take() == expected, "{shape:?}");
    }
}

#[test]
fn a_channel_is_not_read_past_its_barrier_until_the_checkpoint_is_aborted() {
    for shape in SHAPES {
        let (slow, fast, ledger) = (Turnstile::default(), Turnstile::default(), Ledger::new());
        let (bystander, _shut) = (Ledger::new(), slow.lock.write());
        let probes = (slow.clone(), fast.clone(), ledger.clone(), bystander.clone());
        let mut cluster = shape.with_parallelism(1).run(move |env| {
            let (slow, fast, sink, bystander) = probes.clone();
            env.source(Sequence::endless()).sink(bystander).slot_sharing_group("sinks");
            let slow = env.source(Sequence::new(0..1)).map(move |n| (slow.pass(), n).1);
            let fast = env.source(Sequence::endless()).map(move |n| (fast.pass(), n).1);
            slow.union(fast.name("fast")).sink(sink).slot_sharing_group("sinks");
        });
        wait_for_more(&ledger.turnstile, 1);
        slow.wait_until_blocked();
        cluster.trigger(1, Checkpoint);
        let graph = &cluster.graph;
        let producer = graph.tasks().find(|it| graph.vertex(it.vertex).name().contains("fast"));
        cluster.wait_for_task(producer.unwrap(), |report| report.snapshot.is_some());
        let before_barrier = fast.reached();
        wait_for_more(&bystander.turnstile, 500_000);
        assert!(ledger.turnstile.reached() <= before_barrier);

        cluster.direct(abort(1));
        wait_until("it is read again", || ledger.turnstile.reached() > before_barrier);
    }
}

#[test]
fn exhausted_tasks_and_ended_channels_keep_handling_barriers() {
    for shape in SHAPES {
        let ledger = Ledger::new();
        let mut cluster = shape.with_parallelism(2).run(counting(Sequence::new(0..3), &ledger));
        cluster.expect(&TaskState::Exhausted);
        for id in 1..50 {
            cluster.trigger(id, Checkpoint);
        }
        cluster.checkpoint(50, Checkpoint);
        cluster.finish(51);
        assert_eq!(ledger.take(), [(0, 1), (1, 1), (2, 1)]);
    }
}

#[test]
fn a_stop_pauses_until_it_is_aborted_or_committed() {
    for shape in SHAPES {
        let ledger = Ledger::new();
        let numbers = Sequence::endless().per_second(100_000);
        let mut cluster = shape.with_parallelism(2).run(counting(numbers, &ledger));
        cluster.checkpoint(1, Stop);
        cluster.direct(abort(1));
        wait_for_more(&ledger.turnstile, 100);
        cluster.checkpoint(2, Stop);
        cluster.direct(commit(2));
        cluster.expect(&TaskState::Finished);
        assert_eq!(ledger.take().len() as u64, ledger.turnstile.reached());
    }
}

#[test]
fn a_worker_that_finishes_and_hangs_up_fails_no_other() {
    let job = counting(Sequence::new(0..100), &Ledger::new());
    let mut cluster = Shape::WorkerPerSlot.with_parallelism(2).run(job);
    cluster.checkpoint(1, Stop);
    let (execution, engine) = cluster.workers.remove(0);
    execution.direct(commit(1));
    for task in SlotLayout::of(&cluster.graph).tasks_in(0) {
        cluster.wait_for_task(task, |report| report.state.is_terminal());
    }
    drop((execution, engine));
    cluster.direct(commit(1));
    cluster.expect(&TaskState::Finished);
}

#[test]
fn a_commit_that_comes_with_a_cancellation_in_mid_batch_is_made() {
    let ledger = Ledger::new();
    let job = counting(Sequence::endless(), &ledger);
    let mut cluster = Shape::OneWorker.with_parallelism(1).run(job);
    wait_for_more(&ledger.turnstile, 1);
    cluster.checkpoint(1, Checkpoint);
    let shut = ledger.turnstile.lock.write();
    ledger.turnstile.wait_until_blocked();
    cluster.direct(Directive { cancel: true, ..commit(1) });
    drop(shut);
    cluster.expect(&TaskState::Canceled);
    assert!(!ledger.take().is_empty());
}

#[test]
fn a_write_error_declines_the_checkpoint_and_fails_no_task() {
    let job = counting(Sequence::new(0..4 * KEYS), &Ledger::new());
    let mut cluster = Shape::OneWorker.with_parallelism(1).run(job);
    cluster.expect(&TaskState::Exhausted);
    fs::write(cluster.path_of(1), "a file in the directory's place").unwrap();
    cluster.trigger(1, Checkpoint);
    assert!(cluster.answers(1).unwrap_err().contains("chk-1"));
    cluster.direct(abort(1));
    cluster.finish(2);
}

#[test]
fn a_damaged_or_missing_file_is_unrecoverable_and_named() {
    let job = || counting(Sequence::new(0..4 * KEYS), &Ledger::new());
    let mut first = Shape::OneWorker.with_parallelism(1).run(job());
    first.expect(&TaskState::Exhausted);
    let path = first.checkpoint(1, Checkpoint);
    let files = fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path());
    let (manifest, states): (Vec<_>, Vec<_>) = files.partition(|file| file.ends_with("_metadata"));
    let assert_names = |file: &std::path::Path| {
        let setup = Setup { restore: Some(&path), ..Shape::OneWorker.with_parallelism(1) };
        let failure = setup.run(job()).failure();
        assert_eq!(failure.kind, FailureKind::Unrecoverable);
        assert!(failure.message.contains(file.to_str().unwrap()), "{failure}");
    };
    let mut bytes = fs::read(&states[0]).unwrap();
    bytes[100] ^= 1;
    fs::write(&states[0], bytes).unwrap();
    assert_names(&states[0]);
    for file in [&states[0], &manifest[0]] {
        fs::remove_file(file).unwrap();
        assert_names(file);
    }
}
