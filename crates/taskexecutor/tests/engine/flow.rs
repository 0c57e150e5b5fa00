//! Records, backpressure, cancellation and failure.

use std::ops::Range;
use std::thread;
use std::time::Duration;

use yarnflow_core::FailureKind;
use yarnflow_core::checkpoint::BarrierKind;
use yarnflow_core::graph::TaskId;
use yarnflow_core::task::TaskState;
use yarnflow_dataflow::{Aggregations, Sequence};

use crate::cluster::{Cluster, SHAPES, Setup, Shape, cancel, commit};
use crate::probes::{Ledger, Turnstile, wait_until};

fn first_task_of(cluster: &Cluster, operator: &str) -> TaskId {
    let graph = &cluster.graph;
    graph.tasks().find(|task| graph.vertex(task.vertex).name().contains(operator)).unwrap()
}

#[test]
fn a_keyed_count_is_exact_and_its_small_final_checkpoint_needs_no_file() {
    for shape in SHAPES {
        let ledger = Ledger::new();
        let sink = ledger.clone();
        let mut cluster = shape.with_parallelism(3).run(move |env| {
            let numbers = env.source(Sequence::new(0..100_000));
            numbers.key_by_value(|n| n % 100).at_end().count().sink(sink.clone());
        });
        cluster.finish(1);
        assert_eq!(ledger.take(), (0..100).map(|key| (key, 1000)).collect::<Vec<_>>());
        assert_eq!(std::fs::read_dir(&cluster.directory).unwrap().count(), 0);
    }
}

#[test]
fn records_far_larger_than_a_channels_buffers_get_through() {
    for shape in SHAPES {
        let ledger = Ledger::new();
        let sink = ledger.clone();
        let mut cluster = shape.with_parallelism(2).run(move |env| {
            let lines = env.source(Sequence::new(0..8)).map(|n| "x".repeat((n as usize) << 20));
            lines.rebalance().map(|line| line.len() >> 20).sink(sink.clone());
        });
        cluster.finish(1);
        assert_eq!(ledger.take(), (0..8).collect::<Vec<_>>());
    }
}

#[test]
fn a_blocked_channel_stays_small_holds_up_no_other_and_yields_to_cancellation() {
    // Eight batches of at most 64 KiB in the channel, and a few in the producer's chain.
    const MOST_IN_FLIGHT: u64 = 12 * 64 * 1024 / 8;
    for shape in SHAPES {
        let (produced, blocked, free) = (Turnstile::default(), Ledger::new(), Ledger::new());
        let shut = blocked.turnstile.lock.write();
        let probes = (produced.clone(), blocked.clone(), free.clone());
        let mut cluster = shape.with_parallelism(1).run(move |env| {
            let (produced, blocked, free) = probes.clone();
            let counted = env.source(Sequence::endless()).map(move |n| (produced.pass(), n).1);
            counted.name("producer").rebalance().sink(blocked).slot_sharing_group("sinks");
            env.source(Sequence::endless()).rebalance().sink(free).slot_sharing_group("sinks");
        });
        blocked.turnstile.wait_until_blocked();
        wait_until("the other runs on", || free.turnstile.reached() > 5 * MOST_IN_FLIGHT);
        assert!(produced.reached() <= MOST_IN_FLIGHT, "{shape:?}: {}", produced.reached());

        cluster.direct(cancel());
        cluster.wait_for_task(first_task_of(&cluster, "producer"), |it| it.state.is_terminal());
        drop(shut);
        cluster.expect(&TaskState::Canceled);
    }
}

#[test]
fn a_barrier_waits_behind_few_records_on_its_way_to_a_slow_operator() {
    // The slow operator takes at most 200 records a second. Full buffers would hold 100,000.
    const MOST_AHEAD: u64 = 1500;
    for (shape, exchanges) in SHAPES.into_iter().zip([0, 1, 2]) {
        let (produced, slow) = (Turnstile::default(), Ledger::new());
        let probes = (produced.clone(), slow.clone());
        let mut cluster = shape.with_parallelism(2).run(move |env| {
            let (produced, sink) = probes.clone();
            let mut numbers = env.source(Sequence::endless()).map(move |n| (produced.pass(), n).1);
            for _ in 0..exchanges {
                numbers = numbers.rebalance().map(|n| n);
            }
            numbers.map(|n| (thread::sleep(Duration::from_millis(10)), n).1).sink(sink);
        });
        for (id, progress) in [(1, 1), (2, 400)] {
            wait_until("records arrive", || slow.turnstile.reached() >= progress);
            let processed = slow.turnstile.reached();
            cluster.checkpoint(id, BarrierKind::Checkpoint);
            let ahead = produced.reached() - processed;
            assert!(ahead <= MOST_AHEAD, "{shape:?}, checkpoint {id}: {ahead}");
        }
    }
}

#[test]
fn a_batch_is_delivered_while_its_producer_is_stuck_in_user_code() {
    let (stuck, ledger) = (Turnstile::default(), Ledger::new());
    let _shut = stuck.lock.write();
    let probes = (stuck.clone(), ledger.clone());
    let _cluster = Shape::OneWorker.with_parallelism(1).run(move |env| {
        let (stuck, sink) = probes.clone();
        let numbers = env.source(Sequence::endless()).map(move |n| {
            if n == 10_000 {
                stuck.pass();
            }
            n
        });
        numbers.rebalance().sink(sink);
    });
    stuck.wait_until_blocked();
    wait_until("records arrive", || ledger.turnstile.reached() > 0);
}

#[test]
fn a_drain_that_comes_with_the_deployment_lets_no_record_through() {
    let ledger = Ledger::new();
    let sink = ledger.clone();
    let setup = Setup { drain: true, ..Shape::WorkerPerSlot.with_parallelism(2) };
    setup.run(move |env| drop(env.source(Sequence::endless()).sink(sink.clone()))).finish(1);
    assert_eq!(ledger.turnstile.reached(), 0);
}

#[test]
fn a_worker_that_vanishes_is_an_exchange_failure_at_the_others() {
    let ledger = Ledger::new();
    let sink = ledger.clone();
    let mut cluster = Shape::WorkerPerSlot.with_parallelism(1).run(move |env| {
        let numbers = env.source(Sequence::endless().per_second(1000));
        numbers.sink(sink.clone()).slot_sharing_group("sinks");
    });
    wait_until("records arrive", || ledger.turnstile.reached() > 0);
    cluster.workers.pop();
    let failure = cluster.failure();
    assert_eq!(failure.kind, FailureKind::Exchange);
    assert!(failure.message.contains("to the worker at 127.0.0.1:"), "{failure}");
}

#[test]
fn a_panic_fails_its_task_and_names_the_operator() {
    let mut cluster = Shape::OneWorker.with_parallelism(2).run(|env| {
        let checked = env.source(Sequence::new(0..10)).map(|n| assert!(n != 7, "unlucky"));
        checked.name("check").sink(Ledger::new());
    });
    assert_eq!(cluster.failure().to_string(), "operator `check` failed: panicked: unlucky");
}

#[test]
fn an_iterator_that_understates_its_length_fails_its_task_and_loses_no_record_silently() {
    struct Understated(Range<u64>);

    impl Iterator for Understated {
        type Item = u64;

        fn next(&mut self) -> Option<u64> {
            self.0.next()
        }

        fn size_hint(&self) -> (usize, Option<usize>) {
            (0, Some(1))
        }
    }

    let mut cluster = Shape::OneWorker.with_parallelism(1).run(|env| {
        let spread = env.source(Sequence::new(0..3)).flat_map(|n| Understated(0..n));
        spread.name("spread").sink(Ledger::new());
    });
    assert_eq!(
        cluster.failure().to_string(),
        "operator `spread` failed: panicked: an iterator has more items than its `size_hint` allows"
    );
}

#[test]
fn a_panic_while_operators_are_dropped_is_reported() {
    #[derive(Clone)]
    struct Armed(bool);

    impl Armed {
        fn arm(&mut self) {
            self.0 = true;
        }
    }

    impl Drop for Armed {
        fn drop(&mut self) {
            assert!(!self.0, "dropped while armed");
        }
    }

    let mut cluster = Shape::OneWorker.with_parallelism(1).run(|env| {
        let mut armed = Armed(false);
        let arm = move |_| armed.arm();
        env.source(Sequence::new(0..1)).map(arm).sink(Ledger::new());
    });
    cluster.expect(&TaskState::Exhausted);
    cluster.checkpoint(1, BarrierKind::Final);
    cluster.direct(commit(1));
    assert_eq!(cluster.failure().message, "panicked: dropped while armed");
}
