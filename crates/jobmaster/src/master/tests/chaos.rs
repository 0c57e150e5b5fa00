//! Random runs: messages are dropped, repeated and reordered, while tasks, workers and storage
//! fail and users interfere. The virtual workers assert that commits follow publication.

use std::collections::BTreeSet;

use yarnflow_core::FailureKind::{Exchange, Operator};
use yarnflow_core::protocol::RpcError;
use yarnflow_core::{JobOutcome, JobStatus};

use super::world::{Message, World};
use crate::SavepointMode::{Continue, Drain, Stop};
use crate::{Event, PublishError};

const SETTINGS: &str = "execution.checkpointing.interval=1s execution.checkpointing.timeout=20s
    execution.checkpointing.tolerable-failed-checkpoints=1 heartbeat.timeout=1d
    restart-strategy.exponential-delay.max-backoff=2s";
const INPUT: u32 = 12;
const TASKS: u32 = 3;

fn disturb_wire(world: &mut World, random: &mut fastrand::Rng) {
    let Some(index) = random.choice(0..world.wire.len()) else { return world.tick() };
    match (world.wire.swap_remove_back(index).unwrap(), random.u8(..10)) {
        (Message::Call(call) | Message::Reply(call, _), 0) => {
            world.deliver(Message::Reply(call, Err(RpcError::Timeout)));
        }
        (Message::Update(_), 0) => {}
        (message, 1) => {
            world.wire.push_back(message.clone());
            world.deliver(message);
        }
        (message, _) => world.deliver(message),
    }
}

fn disturb(world: &mut World, random: &mut fastrand::Rng) {
    let worker = random.usize(..world.workers.len());
    // Faults matter most around a publication, which is a short moment.
    let critical = world.publication.is_some() || world.master.checkpoints.is_concluding();
    let task = random.choice(0..world.workers[worker].tasks.len());
    match (random.u32(if critical { 0..150 } else { 0..2000 }), task) {
        (0, Some(task)) => world.fail(worker, task, random.choice([Operator, Exchange]).unwrap()),
        (1, _) => world.replace(worker),
        (2, _) if random.u8(..4) == 0 => world.event(Event::Cancel),
        (3, _) => drop(world.request(random.choice([Continue, Continue, Stop, Drain]).unwrap())),
        (4, _) if world.publication.is_some() => {
            world.publish(Err(PublishError::Failed("disk full".into())));
        }
        (5..15, _) if world.publication.is_some() => world.publish(Ok(())),
        (roll, Some(task)) if roll % 2 == 0 => {
            if random.u8(..16) == 0 {
                world.workers[worker].read(task, INPUT);
            }
            world.workers[worker].disk_full = random.u8(..30) == 0;
            world.step(worker, task);
        }
        _ => disturb_wire(world, random),
    }
}

/// Plays one seed, checks what must hold at the end, and says which paths it took.
fn play(seed: u64) -> Vec<&'static str> {
    let (mut world, mut random) = (World::running(SETTINGS), fastrand::Rng::with_seed(seed));
    world.input = INPUT;
    for _ in 0..3000 {
        if world.report.result.is_none() {
            disturb(&mut world, &mut random);
        }
    }
    world.workers.iter_mut().for_each(|worker| worker.disk_full = false);
    while world.report.result.is_none() {
        world.read();
        world.run();
        world.tick();
        assert!(world.now - world.master.started < std::time::Duration::from_hours(1), "stuck");
    }

    let records = world.records();
    let mut endings = world.disk.published.iter().filter(|it| it.kind.ends_job());
    let last = endings.next_back();
    assert_eq!(world.answers.len() as u64, world.requests, "a request has no answer");
    let last_sweep = world.master.last_sweep().unwrap();
    for savepoint in world.answers.values().flatten().flatten() {
        let mut sweeps = world.sweeps.iter().chain([&last_sweep]);
        assert!(sweeps.all(|sweep| !sweep.savepoints.contains(savepoint)), "swept {savepoint}");
    }
    let ending = match (&world.report.result.as_ref().unwrap().outcome, last) {
        (JobOutcome::Finished, Some(last)) => {
            let states = world.disk.states.iter();
            let stored = states.filter(|((at, _), _)| *at == last.directory.to_string());
            assert_eq!(records, stored.map(|(_, state)| state.position).sum::<u32>());
            if world.answers.values().flatten().flatten().any(|it| *it == last.directory) {
                "stopped"
            } else {
                assert_eq!(records, TASKS * INPUT);
                "finished"
            }
        }
        (JobOutcome::Canceled, None) => "cancelled",
        (JobOutcome::Failed(cause), Some(_)) if cause.message.contains("incomplete") => {
            "incomplete"
        }
        other => panic!("the status is untrue: {other:?}"),
    };
    let mut paths = vec![ending];
    paths.extend((world.report.restarts > 0).then_some("restarted"));
    paths.extend(endings.next().map(|_| "failed in the last commit"));
    let cancelled = world.was_cancelled;
    paths
        .extend((cancelled && world.report.status == JobStatus::Finished).then_some("late cancel"));
    paths
}

#[test]
fn output_is_exact_and_the_status_true_whatever_goes_wrong() {
    let mut paths = BTreeSet::new();
    for seed in 0..300 {
        let played = std::panic::catch_unwind(|| play(seed));
        paths.extend(played.unwrap_or_else(|_| panic!("seed {seed} failed")));
    }
    for path in [
        "finished",
        "stopped",
        "cancelled",
        "restarted",
        "failed in the last commit",
        "late cancel",
    ] {
        assert!(paths.contains(path), "no run took the path `{path}`");
    }
}
