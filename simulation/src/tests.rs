use crate::{Cost, Subject, run, scale, trace};

/// Every fault, every kind of end, and the races that are the hardest to get right.
const MARKS: [&str; 43] = [
    "YARN granted late",
    "YARN granted twice",
    "YARN named an inherited worker late",
    "YARN never granted, and the job said so",
    "YARN was down",
    "a call of a deposed epoch arrived",
    "a cancellation was asked for",
    "a fault came at a delicate moment",
    "a launch failed",
    "a live master was replaced",
    "a message was delayed",
    "a message was dropped",
    "a message was repeated",
    "a node was avoided",
    "a node was decommissioned, and YARN said so late",
    "a node was lost",
    "a savepoint was asked for",
    "a stop was asked for",
    "a successor found the last checkpoint",
    "a successor found the result",
    "a task failed",
    "a worker crashed",
    "a worker had a silent master replaced",
    "a worker paused",
    "a worker was adopted",
    "a worker was cut off, and then storage was down",
    "a worker was preempted",
    "a worker's node was cut off for good",
    "storage was down",
    "storage was slow",
    "tasks blocked",
    "the fence refused a checkpoint",
    "the fence refused a result",
    "the job finished",
    "the job was cancelled",
    "the job was stopped",
    "the master crashed",
    "the master paused",
    "the master paused for good",
    "the master's node was lost for good",
    "the network was partitioned",
    "two workers were cut off from each other",
    "two workers were cut off from each other for good",
];

#[test]
fn a_thousand_seeds_fire_every_fault_and_break_no_invariant() {
    let tally = run(Subject::Coordinators, 0..1000).unwrap_or_else(|failed| panic!("{failed}"));
    let missed: Vec<_> = MARKS.into_iter().filter(|mark| !tally.contains_key(mark)).collect();
    assert!(missed.is_empty(), "under no seed did this happen: {missed:?}");
}

#[test]
fn a_seed_replays_exactly_and_differs_from_the_next() {
    let story = |seed| {
        let mut story = Vec::new();
        trace(Subject::Coordinators, seed, &mut story).unwrap();
        story
    };
    for seed in 0..10 {
        let first = story(seed);
        assert!(first == story(seed) && first != story(seed + 1), "seed {seed}");
    }
}

#[test]
fn ten_times_the_workers_cost_the_master_about_ten_times_the_work_and_memory() {
    let [small, large] = [100, 1000].map(|workers| scale(workers).unwrap());
    let measures: [fn(Cost) -> u64; 3] = [|it| it.inputs, |it| it.allocated, |it| it.held];
    for of in measures {
        assert!((5..15).contains(&(of(large) / of(small))), "{small}\n{large}");
    }
}
