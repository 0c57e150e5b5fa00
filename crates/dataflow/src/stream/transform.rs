//! The operators that look at one record at a time.

use serde::{Deserialize, Serialize};
use yarnflow_core::describe;
use yarnflow_core::graph::Partitioning;

use super::Stream;
use crate::operator::{FlatMap, Transform};
use crate::plan::{Link, Step};
use crate::{Collector, Context, Data, Either, Error, Result};

/// A record that the function of [`Stream::try_map_or_reject`] has failed on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rejected<T> {
    /// The record, as the function got it.
    pub record: T,
    /// The text of the error, with its causes.
    pub reason: String,
}

/// Each task gets a clone of the closure, so what a closure changes in itself is the task's own,
/// and is not part of a checkpoint. An error or a panic in a closure fails the job.
impl<T: Data> Stream<T> {
    /// Turns each record into another.
    pub fn map<U: Data>(
        self,
        mut map: impl FnMut(T) -> U + Clone + Send + Sync + 'static,
    ) -> Stream<U> {
        self.try_map(move |record| Ok::<_, Error>(map(record)))
    }

    /// Turns each record into another, or fails.
    ///
    /// ```
    /// # use yarnflow_dataflow::Stream;
    /// # fn job(lines: Stream<String>) {
    /// let numbers = lines.try_map(|line| line.parse::<u64>());
    /// # }
    /// ```
    pub fn try_map<U: Data, E: Into<Error>>(
        self,
        mut map: impl FnMut(T) -> Result<U, E> + Clone + Send + Sync + 'static,
    ) -> Stream<U> {
        self.flatten("map", move |record| map(record).map(Some).map_err(Into::into))
    }

    /// As [`try_map`](Self::try_map), but a record that fails goes to a side output, for
    /// [`split`](Stream::split) to take apart.
    ///
    /// ```
    /// # use yarnflow_dataflow::Stream;
    /// # fn job(lines: Stream<String>) {
    /// let (numbers, rejected) = lines.try_map_or_reject(|line| line.parse::<u64>()).split();
    /// # }
    /// ```
    pub fn try_map_or_reject<U: Data, E: Into<Error>>(
        self,
        mut map: impl FnMut(&T) -> Result<U, E> + Clone + Send + Sync + 'static,
    ) -> Stream<Either<U, Rejected<T>>> {
        self.map(move |record| match map(&record) {
            Ok(mapped) => Either::Left(mapped),
            Err(error) => Either::Right(Rejected { record, reason: describe(&*error.into()) }),
        })
    }

    /// As [`map`](Self::map), with the function that `open` makes once in each task. That is the
    /// place to get a [counter](Context::counter), or to open a connection.
    ///
    /// ```
    /// # use yarnflow_dataflow::Stream;
    /// # fn job(lines: Stream<String>) {
    /// let counted = lines.map_with_context(|context| {
    ///     let bytes = context.counter("bytes");
    ///     Ok(move |line: String| {
    ///         bytes.add(line.len() as u64);
    ///         line
    ///     })
    /// });
    /// # }
    /// ```
    pub fn map_with_context<U: Data, F: FnMut(T) -> U + 'static>(
        self,
        open: impl Fn(&Context) -> Result<F> + Send + Sync + 'static,
    ) -> Stream<U> {
        let mut step = Step::new("map", move |context, _| {
            let mut map = open(context)?;
            Ok(FlatMap::new(move |record: T| Ok(Some(map(record)))))
        });
        step.keeps_origin = true;
        self.then(step)
    }

    /// Keeps the records for which `keep` is true.
    pub fn filter(self, mut keep: impl FnMut(&T) -> bool + Clone + Send + Sync + 'static) -> Self {
        self.try_filter(move |record| Ok::<_, Error>(keep(record)))
    }

    /// Keeps the records for which `keep` is true, or fails.
    pub fn try_filter<E: Into<Error>>(
        self,
        mut keep: impl FnMut(&T) -> Result<bool, E> + Clone + Send + Sync + 'static,
    ) -> Self {
        self.flatten("filter", move |record| {
            Ok(keep(&record).map_err(Into::into)?.then_some(record))
        })
    }

    /// Turns each record into any number of others: an `Option`, a `Vec` or any iterator.
    pub fn flat_map<I: IntoIterator<Item: Data>>(
        self,
        mut map: impl FnMut(T) -> I + Clone + Send + Sync + 'static,
    ) -> Stream<I::Item> {
        self.try_flat_map(move |record| Ok::<_, Error>(map(record)))
    }

    /// Turns each record into any number of others, or fails.
    pub fn try_flat_map<I: IntoIterator<Item: Data>, E: Into<Error>>(
        self,
        mut map: impl FnMut(T) -> Result<I, E> + Clone + Send + Sync + 'static,
    ) -> Stream<I::Item> {
        self.flatten("flat_map", move |record| map(record).map_err(Into::into))
    }

    /// Lets `emit` put any number of records into a [`Collector`], or fail. Unlike the result of
    /// [`flat_map`](Self::flat_map), they can come from an iterator that borrows the record.
    ///
    /// ```
    /// # use yarnflow_dataflow::{Stream, Text};
    /// # fn job(lines: Stream<String>) {
    /// let words = lines.flat_map_into(|line, out| {
    ///     out.extend(line.split_ascii_whitespace().map(Text::from));
    ///     Ok(())
    /// });
    /// # }
    /// ```
    pub fn flat_map_into<U: Data>(
        self,
        emit: impl FnMut(T, &mut Collector<U>) -> Result<()> + Clone + Send + Sync + 'static,
    ) -> Stream<U> {
        self.then(transforming("flat_map", emit))
    }

    fn flatten<I: IntoIterator<Item: Data>>(
        self,
        kind: &str,
        map: impl FnMut(T) -> Result<I> + Clone + Send + Sync + 'static,
    ) -> Stream<I::Item> {
        let mut step = Step::new(kind, move |_, _| Ok(FlatMap::new(map.clone())));
        step.keeps_origin = true;
        self.then(step)
    }

    /// Reshapes the records right where they are produced.
    pub(crate) fn adapt<U: Data>(
        self,
        kind: &str,
        work: impl FnMut(T, &mut Collector<U>) -> Result<()> + Clone + Send + Sync + 'static,
    ) -> Stream<U> {
        self.adapt_with(|| transforming(kind, work.clone()))
    }

    /// Glues a step to each producer. The records then go on as they would have.
    pub(crate) fn adapt_with<U: Data>(self, step: impl Fn() -> Step) -> Stream<U> {
        let adapt = |link: &Link| {
            let links = vec![Link { partitioning: None, ..link.clone() }];
            let mut step = step();
            (step.glued, step.is_adapter) = (true, true);
            let adapted = Self { links, ..self.clone() }.then(step);
            match link.partitioning {
                Some(Partitioning::Rebalance) => adapted.rebalance(),
                Some(Partitioning::Broadcast) => adapted.broadcast(),
                _ => adapted,
            }
        };
        self.links.iter().map(adapt).reduce(Stream::union).expect("a stream has a producer")
    }
}

fn transforming<T: Data, U: Data>(
    kind: &str,
    work: impl FnMut(T, &mut Collector<U>) -> Result<()> + Clone + Send + Sync + 'static,
) -> Step {
    let mut step = Step::new(kind, move |_, _| Ok(Transform::new(work.clone())));
    step.keeps_origin = true;
    step
}
