//! Inner and outer joins of streams that end.

use std::marker::PhantomData;

use serde::{Deserialize, Serialize};
use yarnflow_state::KeyedMap;

use crate::channel::Batch;
use crate::operator::{Operator, StateVisitor};
use crate::{Collector, Data, Either, KeySelector, KeyedStream, Result, Stream};

const STATE: &str = "sides";

/// These joins keep both streams in state, and emit their rows when both have ended. Planning fails
/// if one has no end. The rows have no event time.
///
/// Keys match if they are equal. So unlike SQL's `NULL`, a key of `None` matches another.
impl<L: Data, S: KeySelector<L>> KeyedStream<L, S> {
    /// Pairs each record with every record of `other` that has its key.
    ///
    /// ```
    /// # use yarnflow_dataflow::Stream;
    /// # fn job(orders: Stream<(u32, i64)>, shops: Stream<(u32, String)>) {
    /// let named = orders.key_by(|(shop, _)| shop).join(shops.key_by(|(id, _)| id));
    /// # }
    /// ```
    pub fn join<R: Data>(
        self,
        other: KeyedStream<R, impl KeySelector<R, Key = S::Key>>,
    ) -> Stream<(L, R)> {
        self.join_with(other, Option::zip)
    }

    /// As [`join`](Self::join), and a record of this stream that has no partner is paired with `None`.
    pub fn left_join<R: Data>(
        self,
        other: KeyedStream<R, impl KeySelector<R, Key = S::Key>>,
    ) -> Stream<(L, Option<R>)> {
        self.join_with(other, |left, right| Some((left?, right))).name("left_join")
    }

    /// As [`join`](Self::join), and a record of `other` that has no partner is paired with `None`.
    pub fn right_join<R: Data>(
        self,
        other: KeyedStream<R, impl KeySelector<R, Key = S::Key>>,
    ) -> Stream<(Option<L>, R)> {
        self.join_with(other, |left, right| Some((left, right?))).name("right_join")
    }

    /// As [`join`](Self::join), and a record of either stream that has no partner is paired with `None`.
    pub fn full_join<R: Data>(
        self,
        other: KeyedStream<R, impl KeySelector<R, Key = S::Key>>,
    ) -> Stream<(Option<L>, Option<R>)> {
        self.join_with(other, |left, right| Some((left, right))).name("full_join")
    }

    /// `row` gets each pair of the full outer join, and chooses the rows.
    fn join_with<R: Data, U: Data>(
        self,
        other: KeyedStream<R, impl KeySelector<R, Key = S::Key>>,
        row: impl Fn(Option<L>, Option<R>) -> Option<U> + Copy + Send + Sync + 'static,
    ) -> Stream<U> {
        let KeyedStream { stream, selector } = self.connect(other);
        if !stream.is_bounded() {
            stream.refuse(
                "this join would never emit anything, because an input is unbounded; use \
                 `interval_join`, `window_join` or `lookup`",
            );
        }
        let rows = stream.then_stateful("join", move |_, restore| {
            let sides = KeyedMap::restore(restore, STATE)?;
            Ok(BoundedJoin { selector: selector.clone(), sides, row, rows: PhantomData })
        });
        rows.env.draft().steps[rows.step()].timed = false;
        rows
    }
}

/// The records of one key.
#[derive(Clone, Serialize, Deserialize)]
struct Sides<L, R> {
    left: Vec<L>,
    right: Vec<R>,
}

struct BoundedJoin<L, R, U, S: KeySelector<Either<L, R>>, F> {
    selector: S,
    sides: KeyedMap<S::Key, Sides<L, R>>,
    row: F,
    rows: PhantomData<fn() -> U>,
}

impl<L: Data, R: Data, U: Data, S, F> Operator for BoundedJoin<L, R, U, S, F>
where
    S: KeySelector<Either<L, R>>,
    F: Fn(Option<L>, Option<R>) -> Option<U> + 'static,
{
    type In = Either<L, R>;
    type Out = U;

    fn process(&mut self, batch: &mut Batch<Self::In>, out: &mut Collector<U>) -> Result<()> {
        out.for_each(batch, |record, _, _| {
            let key = self.selector.key(&record);
            let sides = match self.sides.get_mut(&key) {
                Some(sides) => sides,
                None => self
                    .sides
                    .insert(key.into_owned(), Sides { left: Vec::new(), right: Vec::new() }),
            };
            match record {
                Either::Left(record) => push(&mut sides.left, record),
                Either::Right(record) => push(&mut sides.right, record),
            }
            Ok(())
        })
    }

    fn finish(&mut self, out: &mut Collector<U>) -> Result<()> {
        let row = &self.row;
        for (_, Sides { left, right }) in self.sides.take() {
            if left.is_empty() {
                out.extend(right.into_iter().filter_map(|right| row(None, Some(right))));
            } else if right.is_empty() {
                out.extend(left.into_iter().filter_map(|left| row(Some(left), None)));
            } else {
                let pairs =
                    left.iter().flat_map(|left| right.iter().map(move |right| (left, right)));
                out.extend(
                    pairs.filter_map(|(left, right)| row(Some(left.clone()), Some(right.clone()))),
                );
            }
            out.check_interrupts()?;
        }
        Ok(())
    }

    fn states(&mut self, visit: &mut StateVisitor<'_>) {
        visit(STATE, &mut self.sides);
    }
}

/// Most keys have one record on a side, and a `Vec` would make room for four.
fn push<T>(records: &mut Vec<T>, record: T) {
    if records.is_empty() {
        records.reserve_exact(1);
    }
    records.push(record);
}
