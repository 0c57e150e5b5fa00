//! The streams that describe a job.

mod broadcast;
mod either;
mod keyed;
mod settings;
mod transform;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use yarnflow_core::graph::Partitioning;
use yarnflow_state::Restore;

use crate::key::{Borrowing, Computing};
use crate::operator::{
    AsyncMap, EventTime, Exchange, Gather, InTurn, Operator, ProcessingTime, ToAll,
};
use crate::plan::{Link, Step, StepId};
use crate::{
    AsyncCalls, Context, Data, Environment, Error, Key, KeySelector, Result, Timestamp,
    WatermarkGenerator, Watermarks,
};

pub use keyed::KeyedStream;
pub use settings::SinkHandle;
pub use transform::Rejected;

/// Records of type `T`, as they will flow when the job runs.
///
/// Each method adds an operator to the job. Clone a stream to feed several operators from it.
#[must_use = "a stream does nothing unless it leads to a sink"]
pub struct Stream<T> {
    pub(crate) env: Environment,
    /// The producers: one, or several after a union.
    pub(crate) links: Vec<Link>,
    records: PhantomData<fn() -> T>,
}

impl<T: Data> Stream<T> {
    /// Groups the records by a part of each, such as a field. All records of one key go to one task.
    ///
    /// ```
    /// # use yarnflow_dataflow::{Aggregations, Stream};
    /// # fn job(visits: Stream<(String, u32)>) {
    /// let visits_per_page = visits.key_by(|(page, _)| page).running().count();
    /// # }
    /// ```
    pub fn key_by<K: Key, F>(self, key: F) -> KeyedStream<T, impl KeySelector<T, Key = K>>
    where
        F: Fn(&T) -> &K + Clone + Send + Sync + 'static,
    {
        KeyedStream::new(self, Borrowing(key))
    }

    /// Groups the records by a key that is computed from each. It is computed more than once, and
    /// must come out the same every time.
    pub fn key_by_value<K: Key, F>(self, key: F) -> KeyedStream<T, impl KeySelector<T, Key = K>>
    where
        F: Fn(&T) -> K + Clone + Send + Sync + 'static,
    {
        KeyedStream::new(self, Computing(key))
    }

    /// Deals the records out to the next operator's tasks in turn.
    pub fn rebalance(mut self) -> Self {
        for link in &mut self.links {
            *link = Self::link_in_turn(link.from, Some(Partitioning::Rebalance));
        }
        self
    }

    /// Sends every record to each of the next operator's tasks.
    pub fn broadcast(mut self) -> Self {
        for link in &mut self.links {
            link.partitioning = Some(Partitioning::Broadcast);
            link.open = Arc::new(|setup| Exchange::<T, _>::open(ToAll, setup));
        }
        self
    }

    /// The records of both streams, in no order between them.
    pub fn union(mut self, other: Self) -> Self {
        self.links.extend(other.links);
        self
    }

    /// Gives each record its event time, and the stream watermarks.
    ///
    /// Where only `map`, `filter` and their kin lie between a source and this call, watermarks are
    /// kept for each of the source's splits, and a split that is not yet read holds time back.
    /// Anywhere else they are kept for each task.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use yarnflow_dataflow::{Stream, Watermarks};
    /// # fn job(readings: Stream<(i64, f64)>) {
    /// let timed = readings.event_time(|(millis, _)| *millis, Watermarks::bounded(Duration::from_secs(2)));
    /// # }
    /// ```
    pub fn event_time<U: Into<Timestamp>>(
        self,
        time: impl Fn(&T) -> U + Clone + Send + Sync + 'static,
        watermarks: Watermarks<impl WatermarkGenerator<T>>,
    ) -> Self {
        let time = move |record: &T| time(record).into();
        let mut step = Step::new("event_time", move |context, _| {
            Ok(EventTime::new(time.clone(), watermarks.clone(), context))
        });
        step.timed = true;
        let timed: Self = self.then(step);
        timed.env.draft().follow_reader(timed.step());
        timed
    }

    /// Gives each record the time at which it passes this point, and lets watermarks follow the
    /// clock. Windows and joins after it work in processing time.
    pub fn processing_time(self) -> Self {
        let mut step =
            Step::new("processing_time", |context, _| Ok(ProcessingTime::<T>::new(context)));
        step.timed = true;
        self.then(step)
    }

    /// Calls `call` for each record, and awaits many of its futures at once.
    ///
    /// The futures run on a tokio runtime of the task's own. A checkpoint waits for ordered calls.
    /// Unordered ones that are in flight are part of it, and are made again after a restore. An
    /// error or a timeout fails the job.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use yarnflow_dataflow::{AsyncCalls, Stream};
    /// # async fn look_up(id: u64) -> std::io::Result<String> { Ok(id.to_string()) }
    /// # fn job(ids: Stream<u64>) {
    /// let names = ids.map_async(AsyncCalls::ordered(100, Duration::from_secs(5)), look_up);
    /// # }
    /// ```
    pub fn map_async<U: Data, E: Into<Error>, F>(
        self,
        calls: AsyncCalls,
        call: impl FnMut(T) -> F + Clone + Send + Sync + 'static,
    ) -> Stream<U>
    where
        F: Future<Output = Result<U, E>> + Send + 'static,
    {
        if calls.capacity == 0 {
            self.refuse("`map_async` needs a capacity of at least 1");
        }
        self.then_stateful("map_async", move |context, restore| {
            AsyncMap::open(calls, call.clone(), context, restore)
        })
    }

    /// Gathers all records in one task, and hands them to `take` at the end of the input. They
    /// must fit in memory, and planning fails if the input has no end.
    ///
    /// `take` runs in a worker. If the job fails before its last checkpoint, it runs again.
    pub fn collect(
        self,
        take: impl FnMut(Vec<T>) -> Result<()> + Clone + Send + Sync + 'static,
    ) -> SinkHandle {
        if !self.is_bounded() {
            self.refuse("`collect` would never end, because its input is unbounded");
        }
        let gathered =
            self.then_stateful("collect", move |_, restore| Gather::open(take.clone(), restore));
        SinkHandle(gathered.parallelism(1))
    }

    /// Adds `step` to the job, and returns its output.
    pub(crate) fn of(env: &Environment, step: Step) -> Self {
        let step = env.draft().add(step);
        Self::after(env, step)
    }

    /// The output of a step that the job has.
    pub(crate) fn after(env: &Environment, step: StepId) -> Self {
        Self { env: env.share(), links: vec![Self::link_in_turn(step, None)], records: PhantomData }
    }

    /// The step that was added last.
    pub(crate) fn step(&self) -> StepId {
        self.links[0].from
    }

    /// Feeds this stream to `step`, whose operator must turn `T`s into `U`s.
    pub(crate) fn then<U: Data>(self, mut step: Step) -> Stream<U> {
        step.inputs = self.links;
        Stream::of(&self.env, step)
    }

    /// As [`then`](Self::then), for an operator with state.
    pub(crate) fn then_stateful<O: Operator<In = T>>(
        self,
        kind: &str,
        open: impl Fn(&Context, &mut Restore) -> Result<O> + Send + Sync + 'static,
    ) -> Stream<O::Out> {
        let mut step = Step::new(kind, open);
        step.stateful = true;
        self.then(step)
    }

    /// Makes planning fail with `error`.
    pub(crate) fn refuse(&self, error: impl Into<Error>) {
        self.env.refuse(error);
    }

    /// Makes planning fail unless every record has an event time, which `operator` needs.
    pub(crate) fn require_time(&self, operator: &str) {
        if self.any_producer(|producer| !producer.timed) {
            self.refuse(format!(
                "{operator} needs records with a time: call `event_time` or `processing_time` on \
                 each stream before it"
            ));
        }
    }

    pub(crate) fn is_bounded(&self) -> bool {
        !self.any_producer(|producer| !producer.bounded)
    }

    fn any_producer(&self, test: impl Fn(&Step) -> bool) -> bool {
        let steps = &self.env.draft().steps;
        self.links.iter().any(|link| test(&steps[link.from]))
    }

    fn link_in_turn(from: StepId, partitioning: Option<Partitioning>) -> Link {
        let open = Arc::new(|setup| Exchange::<T, _>::open(InTurn::new(&setup), setup));
        Link { from, partitioning, open }
    }
}

impl<T> Clone for Stream<T> {
    fn clone(&self) -> Self {
        Self { env: self.env.share(), links: self.links.clone(), records: PhantomData }
    }
}

impl<T> fmt::Debug for Stream<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stream<{}>", std::any::type_name::<T>())
    }
}
