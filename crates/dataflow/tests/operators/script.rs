//! Random inputs, and the loop that holds a job to a model at every step of one.

use std::fmt::Debug;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::{Deserialize, Serialize};
use yarnflow_dataflow::testing::TestJob;
use yarnflow_dataflow::{Data, Stream};

use crate::sorted;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Event {
    /// Its position in the script.
    pub(crate) id: usize,
    pub(crate) key: u8,
    pub(crate) time: i64,
    /// A number from 0 to 11, which each test reads in its own way.
    pub(crate) choice: i64,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Step {
    Send(Event),
    Watermark(i64),
    /// From a savepoint, at this parallelism.
    Restart(u32),
}

#[derive(Debug, Clone)]
pub(crate) struct Script {
    parallelism: u32,
    steps: Vec<Step>,
}

pub(crate) fn config() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

/// Time starts before 1970 and moves on. Records and watermarks lag it by up to `disorder`, so some
/// records are late.
pub(crate) fn script() -> impl Strategy<Value = Script> {
    let step = (0..30u8, 0..3i64, 0.0..1.0f64, 0..4u8, 0..12i64);
    (1..=4u32, 0..40i64, prop::collection::vec(step, 0..120)).prop_map(|(tasks, disorder, raw)| {
        let mut now = -50;
        let steps = raw.into_iter().enumerate().map(|(id, (kind, passed, lag, key, choice))| {
            now += passed;
            let time = now - (lag * disorder as f64) as i64;
            match kind {
                0..22 => Step::Send(Event { id, key, time, choice }),
                22..29 => Step::Watermark(time),
                _ => Step::Restart(u32::from(key) + 1),
            }
        });
        Script { parallelism: tasks, steps: steps.collect() }
    })
}

/// What an operator should emit, each row with its event time.
pub(crate) trait Model {
    type Row: Data + Ord + Debug;

    fn record(&mut self, event: Event) -> Vec<(i64, Self::Row)>;

    /// The watermark has risen. After a restart it rises again from the lowest.
    fn watermark(&mut self, time: i64) -> Vec<(i64, Self::Row)>;

    fn late_records(&self) -> u64 {
        0
    }
}

pub(crate) fn check<M: Model>(
    script: &Script,
    mut model: M,
    pipeline: impl Fn(Stream<Event>) -> Stream<M::Row> + Send + Sync + 'static,
) {
    let mut job = TestJob::with_parallelism(script.parallelism, pipeline).unwrap();
    let mut watermark = i64::MIN;
    for step in script.steps.iter().chain(&[Step::Watermark(i64::MAX)]) {
        let (outcome, expected) = match *step {
            Step::Send(event) => (job.send_at(event.time, event), model.record(event)),
            Step::Watermark(time) if time <= watermark => (job.watermark(time), Vec::new()),
            Step::Watermark(time) => {
                watermark = time;
                (job.watermark(time), model.watermark(time))
            }
            Step::Restart(parallelism) => {
                watermark = i64::MIN;
                (job.restart(parallelism), Vec::new())
            }
        };
        outcome.unwrap();
        let rows = job.timed_output().into_iter();
        let rows = rows.map(|(time, row)| (time.unwrap().as_millis(), row)).collect();
        assert_eq!(sorted(rows), sorted(expected), "at {step:?}");
    }
    assert_eq!(job.finish().unwrap(), []);
    assert_eq!(job.counter("late_records"), model.late_records());
}
