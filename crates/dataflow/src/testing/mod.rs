//! Tests a pipeline in an ordinary `#[test]`, in milliseconds.
//!
//! ```
//! use std::time::Duration;
//! # use yarnflow_dataflow::testing::TestJob;
//! # use yarnflow_dataflow::window::Windows;
//! # use yarnflow_dataflow::{Aggregations, Result, Stream};
//!
//! fn per_second(clicks: Stream<char>) -> Stream<(char, u64)> {
//!     let windows = clicks.key_by(|user| user).window(Windows::tumbling(Duration::from_secs(1)));
//!     windows.count().map(|(_, user, count)| (user, count))
//! }
//!
//! # fn main() -> Result<()> {
//! let mut job = TestJob::new(per_second)?;
//! job.send_at(100, 'a')?;
//! job.restart(3)?;
//! job.send_at(900, 'a')?;
//! assert_eq!(job.output(), []);
//! job.watermark(999)?;
//! assert_eq!(job.output(), [('a', 2)]);
//! # Ok(()) }
//! ```

mod cluster;
mod host;

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, mem};

use parking_lot::Mutex;
use yarnflow_core::Config;
use yarnflow_core::config::keys;
use yarnflow_core::graph::Program;
use yarnflow_core::launch::PlanRequest;

use crate::channel::{Batch, Event, Item};
use crate::context::ManualClock;
use crate::context::metrics::Counters;
use crate::jobs::Jobs;
use crate::operator::Transform;
use crate::plan::Step;
use crate::{Collector, Context, Data, Result, Sink, SinkWriter, Stream, Timestamp};
use cluster::{Cluster, Stored};

/// A running pipeline from `I` to `O`, whose input and clock the test controls.
///
/// It has the real operators and the real task loop, but runs them on the test's thread, and each
/// call returns when its effects have passed through all of them. Watermarks from
/// [`event_time`](Stream::event_time) follow every record. The clock starts at 0. For a pipeline
/// with several inputs or outputs, use [`Either`](crate::Either).
pub struct TestJob<I, O> {
    pipeline: Arc<dyn Fn(Stream<I>) -> Stream<O> + Send + Sync>,
    cluster: Cluster,
    surroundings: Surroundings<O>,
}

/// What outlives a restart.
struct Surroundings<O> {
    clock: Arc<ManualClock>,
    counters: Arc<Counters>,
    output: Output<O>,
}

impl<I: Data, O: Data> TestJob<I, O> {
    /// Starts `pipeline` with a parallelism of 1.
    pub fn new(pipeline: impl Fn(Stream<I>) -> Stream<O> + Send + Sync + 'static) -> Result<Self> {
        Self::with_parallelism(1, pipeline)
    }

    /// Starts `pipeline` with so many tasks for each operator.
    pub fn with_parallelism(
        parallelism: u32,
        pipeline: impl Fn(Stream<I>) -> Stream<O> + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::resume(
            &TestSavepoint { stored: Stored::default(), clock: 0.into() },
            parallelism,
            pipeline,
        )
    }

    /// Starts `pipeline` from the state of another job: a later version of it, say. The clock
    /// goes on from where that job's stood.
    pub fn resume(
        savepoint: &TestSavepoint,
        parallelism: u32,
        pipeline: impl Fn(Stream<I>) -> Stream<O> + Send + Sync + 'static,
    ) -> Result<Self> {
        let pipeline = Arc::new(pipeline);
        let surroundings = Surroundings {
            clock: Arc::new(ManualClock::at(savepoint.clock)),
            counters: Arc::default(),
            output: Output(Arc::default()),
        };
        let cluster = surroundings.start(pipeline.clone(), parallelism, savepoint)?;
        Ok(Self { pipeline, cluster, surroundings })
    }

    /// Sends a record that has no event time yet.
    pub fn send(&mut self, record: I) -> Result<()> {
        self.send_at(Timestamp::MIN, record)
    }

    /// Sends a record with its event time.
    pub fn send_at(&mut self, time: impl Into<Timestamp>, record: I) -> Result<()> {
        let batch = Batch { records: vec![record], times: vec![time.into()], bytes: 0 };
        self.cluster.send(host::parcel(Box::new(batch))).map(drop)
    }

    /// Sends a watermark.
    pub fn watermark(&mut self, time: impl Into<Timestamp>) -> Result<()> {
        self.cluster.send(Item::Event(Event::Watermark(time.into()))).map(drop)
    }

    /// Lets processing time pass.
    pub fn advance_clock(&mut self, duration: Duration) -> Result<()> {
        self.surroundings.clock.advance(duration);
        self.cluster.run_until_idle().map(drop)
    }

    /// Takes a savepoint. To a sink it looks like that of a `stop`, and is committed, but the job
    /// can go on.
    pub fn savepoint(&mut self) -> Result<TestSavepoint> {
        let clock = self.surroundings.clock.now();
        Ok(TestSavepoint { stored: self.cluster.savepoint()?, clock })
    }

    /// Takes a savepoint, and starts again from it with `parallelism`.
    pub fn restart(&mut self, parallelism: u32) -> Result<()> {
        let savepoint = self.savepoint()?;
        self.cluster = self.surroundings.start(self.pipeline.clone(), parallelism, &savepoint)?;
        Ok(())
    }

    /// Takes the results so far.
    pub fn output(&mut self) -> Vec<O> {
        self.timed_output().into_iter().map(|(_, record)| record).collect()
    }

    /// Takes the results so far, each with its event time.
    pub fn timed_output(&mut self) -> Vec<(Option<Timestamp>, O)> {
        mem::take(&mut self.surroundings.output.0.lock())
    }

    /// The sum of all operators' counters of that name, such as `late_records`.
    pub fn counter(&self, name: &str) -> u64 {
        self.surroundings.counters.sum(name)
    }

    /// Ends the input, waits for calls in flight, and takes the remaining results.
    pub fn finish(&mut self) -> Result<Vec<O>> {
        self.cluster.finish()?;
        Ok(self.output())
    }
}

impl<O: Data> Surroundings<O> {
    fn start<I: Data>(
        &self,
        pipeline: Arc<dyn Fn(Stream<I>) -> Stream<O> + Send + Sync>,
        parallelism: u32,
        savepoint: &TestSavepoint,
    ) -> Result<Cluster> {
        let output = self.output.clone();
        let jobs = Jobs::single(move |env, _| {
            let pass = |record: I, out: &mut Collector<I>| {
                out.emit(record);
                Ok(())
            };
            let mut input = Step::new("test input", move |_, _| Ok(Transform::new(pass)));
            (input.timed, input.parallelism) = (true, Some(1));
            pipeline(Stream::of(env, input)).sink(output.clone());
            Ok(())
        });
        let mut config = Config::default();
        config.set(keys::PARALLELISM.name(), parallelism.to_string())?;
        config.set(keys::WATERMARK_INTERVAL.name(), "0")?;
        let plan = jobs.plan(&PlanRequest { program: Program::default(), config }, "test")?;
        Cluster::start(&plan, &savepoint.stored, &[self.clock.clone(), self.counters.clone()])
    }
}

impl<I, O> fmt::Debug for TestJob<I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TestJob").finish_non_exhaustive()
    }
}

/// The state of a [`TestJob`], encoded as in a real savepoint.
#[derive(Debug, Clone)]
pub struct TestSavepoint {
    stored: Stored,
    clock: Timestamp,
}

type Results<O> = Vec<(Option<Timestamp>, O)>;

#[derive(Clone)]
struct Output<O>(Arc<Mutex<Results<O>>>);

impl<O: Data> Sink<O> for Output<O> {
    type Writer = Self;

    fn name(&self) -> &str {
        "test output"
    }

    fn open(&self, _: &Context) -> Result<Self> {
        Ok(self.clone())
    }
}

impl<O: Data> SinkWriter<O> for Output<O> {
    type Committable = ();

    fn write(&mut self, record: O, time: Option<Timestamp>) -> Result<()> {
        self.0.lock().push((time, record));
        Ok(())
    }

    fn prepare(&mut self) -> Result<Vec<()>> {
        Ok(Vec::new())
    }

    fn commit(&mut self, (): ()) -> Result<()> {
        Ok(())
    }
}
