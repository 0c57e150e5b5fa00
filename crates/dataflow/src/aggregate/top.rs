//! The greatest records of a group.

use super::{Aggregate, Signature};
use crate::{Data, Result};

/// See [`Aggregations::top`](super::Aggregations::top).
pub fn top<T: Data, V: PartialOrd>(
    count: usize,
    rank: impl Fn(&T) -> V + Clone + Send + Sync + 'static,
) -> impl Aggregate<T, Accumulator = Vec<T>, Output = Vec<T>> {
    Top { count, rank }
}

#[derive(Clone)]
struct Top<F> {
    count: usize,
    rank: F,
}

/// Any value beats a NaN, so that the result does not depend on the order of the records.
fn beats<V: PartialOrd>(one: &V, other: &V) -> bool {
    let is_nan = |value: &V| value.partial_cmp(value).is_none();
    one > other || is_nan(other) && !is_nan(one)
}

impl<T: Data, V: PartialOrd, F> Aggregate<T> for Top<F>
where
    F: Fn(&T) -> V + Clone + Send + Sync + 'static,
{
    /// The greatest first.
    type Accumulator = Vec<T>;
    type Output = Vec<T>;

    fn start(&self, record: &T) -> Result<Vec<T>> {
        Ok(Vec::from_iter((self.count > 0).then(|| record.clone())))
    }

    #[inline]
    fn add(&self, best: &mut Vec<T>, record: &T) -> Result<()> {
        let rank = (self.rank)(record);
        let stays_ahead = |kept: &T| !beats(&rank, &(self.rank)(kept));
        if best.len() >= self.count {
            if best.last().is_none_or(stays_ahead) {
                return Ok(());
            }
            best.pop();
        }
        best.insert(best.partition_point(stays_ahead), record.clone());
        Ok(())
    }

    fn merge(&self, best: &mut Vec<T>, others: &Vec<T>) -> Result<()> {
        others.iter().try_for_each(|record| self.add(best, record))
    }

    fn output(&self, best: &Vec<T>) -> Vec<T> {
        best.clone()
    }

    fn finish(&self, best: Vec<T>) -> Vec<T> {
        best
    }

    fn signature(&self) -> Signature {
        Signature::of(Some(&format!("top {}", self.count)))
    }
}
