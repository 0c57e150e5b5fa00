//! Aggregates: what to compute over the records of a key or a window.
//!
//! [`Aggregations`] has a method for each common one. The functions here make the same aggregates
//! as values, so that a tuple can compute several at once:
//!
//! ```
//! # use yarnflow_dataflow::{Aggregations, Stream, aggregate};
//! # fn job(payments: Stream<(String, i64)>) {
//! let totals: Stream<(String, (u64, i64))> = payments
//!     .key_by(|(account, _)| account)
//!     .running()
//!     .aggregate((aggregate::count(), aggregate::sum(|(_, cents): &(String, i64)| *cents)));
//! # }
//! ```

pub(crate) mod keyed;
mod operator;
mod signature;
mod top;

use std::{hint, mem};

pub(crate) use signature::Signature;
pub use top::top;

use crate::sealed::Sealed;
use crate::{Data, Decimal, Result, Stream};

/// Computes one value from many records, a record at a time.
pub trait Aggregate<T>: Clone + Send + Sync + 'static {
    /// What is kept in state between records.
    type Accumulator: Data;
    /// The value.
    type Output: Data;

    /// The accumulator of one record.
    fn start(&self, record: &T) -> Result<Self::Accumulator>;

    /// Adds a record.
    fn add(&self, accumulator: &mut Self::Accumulator, record: &T) -> Result<()>;

    /// Adds all records that `other` has seen. Sliding and session windows need it.
    fn merge(&self, accumulator: &mut Self::Accumulator, other: &Self::Accumulator) -> Result<()>;

    /// The value of the records so far.
    fn output(&self, accumulator: &Self::Accumulator) -> Self::Output;

    /// The value, when no further record can come. Override it where that saves a copy.
    #[inline]
    fn finish(&self, accumulator: Self::Accumulator) -> Self::Output {
        self.output(&accumulator)
    }

    /// What its accumulator means.
    #[doc(hidden)]
    fn signature(&self) -> Signature {
        Signature::of(None)
    }
}

/// The aggregates of grouped records, such as a [running](crate::KeyedStream::running) or
/// [final](crate::KeyedStream::at_end) keyed stream.
pub trait Aggregations<T: Data>: Sealed + Sized {
    /// A value together with the group that it belongs to, such as `(key, value)`.
    type Row<V: Data>: Data;

    /// Computes `aggregate` for each group.
    fn aggregate<A: Aggregate<T>>(self, aggregate: A) -> Stream<Self::Row<A::Output>>;

    /// Counts the records.
    fn count(self) -> Stream<Self::Row<u64>> {
        self.aggregate(count()).name("count")
    }

    /// Adds up a number from each record. A total that overflows fails the job. That of a
    /// [`Decimal`] has 38 digits, as in SQL.
    fn sum<N: Summand>(
        self,
        number: impl Fn(&T) -> N + Clone + Send + Sync + 'static,
    ) -> Stream<Self::Row<N::Total>> {
        self.aggregate(sum(number)).name("sum")
    }

    /// The least value.
    fn min<V: Data + PartialOrd>(
        self,
        value: impl Fn(&T) -> V + Clone + Send + Sync + 'static,
    ) -> Stream<Self::Row<V>> {
        self.aggregate(min(value)).name("min")
    }

    /// The greatest value.
    fn max<V: Data + PartialOrd>(
        self,
        value: impl Fn(&T) -> V + Clone + Send + Sync + 'static,
    ) -> Stream<Self::Row<V>> {
        self.aggregate(max(value)).name("max")
    }

    /// The `count` records of the greatest `rank`, the greatest first. For the least, wrap the rank
    /// in [`Reverse`](std::cmp::Reverse).
    ///
    /// Which of several records of equal rank is kept depends on their order of arrival. For a
    /// repeatable result, rank by a tuple that ends with something unique.
    fn top<V: PartialOrd>(
        self,
        count: usize,
        rank: impl Fn(&T) -> V + Clone + Send + Sync + 'static,
    ) -> Stream<Self::Row<Vec<T>>> {
        self.aggregate(top(count, rank)).name("top")
    }

    /// Starts from the first record, and lets `combine` take each later one into it.
    fn reduce(
        self,
        combine: impl Fn(&mut T, &T) + Clone + Send + Sync + 'static,
    ) -> Stream<Self::Row<T>> {
        self.try_reduce(move |so_far, record| {
            combine(so_far, record);
            Ok(())
        })
    }

    /// As [`reduce`](Self::reduce), where an error fails the job.
    fn try_reduce(
        self,
        combine: impl Fn(&mut T, &T) -> Result<()> + Clone + Send + Sync + 'static,
    ) -> Stream<Self::Row<T>> {
        self.aggregate(Reduce(combine)).name("reduce")
    }
}

/// See [`Aggregations::count`].
pub fn count<T>() -> impl Aggregate<T, Accumulator = u64, Output = u64> {
    Count
}

/// See [`Aggregations::sum`].
pub fn sum<T, N: Summand>(
    number: impl Fn(&T) -> N + Clone + Send + Sync + 'static,
) -> impl Aggregate<T, Accumulator = N::Total, Output = N::Total> {
    let alone = move |record: &T| number(record).into_total();
    let combine = |total: &mut N::Total, next: &N::Total| {
        *total = N::add_totals(*total, *next).ok_or("the sum overflows")?;
        Ok(())
    };
    Combine { name: "sum", value: alone, combine }
}

/// See [`Aggregations::min`].
pub fn min<T, V: Data + PartialOrd>(
    value: impl Fn(&T) -> V + Clone + Send + Sync + 'static,
) -> impl Aggregate<T, Accumulator = V, Output = V> {
    Combine { name: "min", value, combine: |least: &mut V, next: &V| keep(least, next, V::lt) }
}

/// See [`Aggregations::max`].
pub fn max<T, V: Data + PartialOrd>(
    value: impl Fn(&T) -> V + Clone + Send + Sync + 'static,
) -> impl Aggregate<T, Accumulator = V, Output = V> {
    Combine { name: "max", value, combine: |most: &mut V, next: &V| keep(most, next, V::gt) }
}

/// Keeps the records themselves, for computations that need all of them at once.
pub fn records<T: Data>() -> impl Aggregate<T, Accumulator = Vec<T>, Output = Vec<T>> {
    Records
}

/// Any value beats a NaN, so that the result does not depend on the order of the records.
#[inline]
fn keep<V: Clone + PartialOrd>(best: &mut V, next: &V, beats: fn(&V, &V) -> bool) -> Result<()> {
    let replace = beats(next, best) || V::partial_cmp(best, best).is_none();
    if !mem::needs_drop::<V>() {
        // Over the few records of a window, the processor would often guess a branch wrong.
        *best = hint::select_unpredictable(replace, next.clone(), best.clone());
    } else if replace {
        best.clone_from(next);
    }
    Ok(())
}

/// What [`sum`] can add up: a [`Number`] or a [`Decimal`].
pub trait Summand: 'static {
    /// The type of the sum.
    type Total: Data + Copy;

    #[doc(hidden)]
    fn into_total(self) -> Self::Total;

    #[doc(hidden)]
    fn add_totals(left: Self::Total, right: Self::Total) -> Option<Self::Total>;
}

impl<N: Number> Summand for N {
    type Total = N;

    #[inline]
    fn into_total(self) -> N {
        self
    }

    #[inline]
    fn add_totals(left: N, right: N) -> Option<N> {
        left.checked_sum(right)
    }
}

impl<const PRECISION: u8, const SCALE: u8> Summand for Decimal<PRECISION, SCALE> {
    type Total = Decimal<38, SCALE>;

    #[inline]
    fn into_total(self) -> Self::Total {
        self.widen()
    }

    #[inline]
    fn add_totals(left: Self::Total, right: Self::Total) -> Option<Self::Total> {
        left.checked_add(right)
    }
}

/// A number whose [`sum`] has its own type.
pub trait Number: Data + Copy {
    /// The sum, or `None` if it overflows.
    fn checked_sum(self, other: Self) -> Option<Self>;
}

macro_rules! numbers {
    ($($type:ty),* => $sum:expr) => {$(
        impl Number for $type {
            #[inline]
            fn checked_sum(self, other: Self) -> Option<Self> {
                $sum(self, other)
            }
        }
    )*};
}

numbers!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize => Self::checked_add);
numbers!(f32, f64 => |a, b| Some(a + b));

#[derive(Clone)]
struct Count;

impl<T> Aggregate<T> for Count {
    type Accumulator = u64;
    type Output = u64;

    #[inline]
    fn start(&self, _: &T) -> Result<u64> {
        Ok(1)
    }

    #[inline]
    fn add(&self, count: &mut u64, _: &T) -> Result<()> {
        *count += 1;
        Ok(())
    }

    #[inline]
    fn merge(&self, count: &mut u64, other: &u64) -> Result<()> {
        *count += other;
        Ok(())
    }

    #[inline]
    fn output(&self, count: &u64) -> u64 {
        *count
    }

    fn signature(&self) -> Signature {
        Signature::of(Some("count"))
    }
}

#[derive(Clone)]
struct Records;

impl<T: Data> Aggregate<T> for Records {
    type Accumulator = Vec<T>;
    type Output = Vec<T>;

    fn start(&self, record: &T) -> Result<Vec<T>> {
        Ok(vec![record.clone()])
    }

    fn add(&self, records: &mut Vec<T>, record: &T) -> Result<()> {
        records.push(record.clone());
        Ok(())
    }

    fn merge(&self, records: &mut Vec<T>, others: &Vec<T>) -> Result<()> {
        records.extend_from_slice(others);
        Ok(())
    }

    fn output(&self, records: &Vec<T>) -> Vec<T> {
        records.clone()
    }

    fn finish(&self, records: Vec<T>) -> Vec<T> {
        records
    }
}

/// Takes a value from each record, and combines the values.
#[derive(Clone)]
struct Combine<F, C> {
    name: &'static str,
    value: F,
    combine: C,
}

impl<T, V: Data, F, C> Aggregate<T> for Combine<F, C>
where
    F: Fn(&T) -> V + Clone + Send + Sync + 'static,
    C: Fn(&mut V, &V) -> Result<()> + Clone + Send + Sync + 'static,
{
    type Accumulator = V;
    type Output = V;

    #[inline]
    fn start(&self, record: &T) -> Result<V> {
        Ok((self.value)(record))
    }

    #[inline]
    fn add(&self, so_far: &mut V, record: &T) -> Result<()> {
        (self.combine)(so_far, &(self.value)(record))
    }

    #[inline]
    fn merge(&self, so_far: &mut V, other: &V) -> Result<()> {
        (self.combine)(so_far, other)
    }

    #[inline]
    fn output(&self, so_far: &V) -> V {
        so_far.clone()
    }

    fn signature(&self) -> Signature {
        Signature::of(Some(self.name))
    }
}

/// Combines whole records, without the copy of each that [`Combine`] would make.
#[derive(Clone)]
struct Reduce<C>(C);

impl<T: Data, C> Aggregate<T> for Reduce<C>
where
    C: Fn(&mut T, &T) -> Result<()> + Clone + Send + Sync + 'static,
{
    type Accumulator = T;
    type Output = T;

    fn start(&self, record: &T) -> Result<T> {
        Ok(record.clone())
    }

    #[inline]
    fn add(&self, so_far: &mut T, record: &T) -> Result<()> {
        (self.0)(so_far, record)
    }

    fn merge(&self, so_far: &mut T, other: &T) -> Result<()> {
        (self.0)(so_far, other)
    }

    fn output(&self, so_far: &T) -> T {
        so_far.clone()
    }

    fn signature(&self) -> Signature {
        Signature::of(Some("reduce"))
    }
}

macro_rules! tuples {
    ($(($($part:ident $index:tt),+))*) => {$(
        impl<T, $($part: Aggregate<T>),+> Aggregate<T> for ($($part,)+) {
            type Accumulator = ($($part::Accumulator,)+);
            type Output = ($($part::Output,)+);

            #[inline]
            fn start(&self, record: &T) -> Result<Self::Accumulator> {
                Ok(($(self.$index.start(record)?,)+))
            }

            #[inline]
            fn add(&self, parts: &mut Self::Accumulator, record: &T) -> Result<()> {
                $(self.$index.add(&mut parts.$index, record)?;)+
                Ok(())
            }

            #[inline]
            fn merge(&self, parts: &mut Self::Accumulator, others: &Self::Accumulator) -> Result<()> {
                $(self.$index.merge(&mut parts.$index, &others.$index)?;)+
                Ok(())
            }

            #[inline]
            fn output(&self, parts: &Self::Accumulator) -> Self::Output {
                ($(self.$index.output(&parts.$index),)+)
            }

            fn signature(&self) -> Signature {
                Signature::join([$(self.$index.signature()),+])
            }
        }
    )*};
}

tuples! { (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) }

#[cfg(test)]
mod tests {
    use super::*;

    /// Adds the first half of the records one by one, and merges in the second.
    fn over<T, A: Aggregate<T>>(aggregate: A, records: &[T]) -> Result<A::Output> {
        let accumulate = |records: &[T]| -> Result<_> {
            let mut state = aggregate.start(&records[0])?;
            records[1..].iter().try_for_each(|record| aggregate.add(&mut state, record))?;
            Ok(state)
        };
        let (first, second) = records.split_at(records.len() / 2);
        let mut state = accumulate(first)?;
        aggregate.merge(&mut state, &accumulate(second)?)?;
        Ok(aggregate.output(&state))
    }

    #[test]
    fn a_tuple_computes_each_of_its_aggregates() {
        let all = (count(), sum(i32::clone), min(i32::clone), max(i32::clone));
        assert_eq!(over(all, &[3, -1, 9, 4]).unwrap(), (4, 15, -1, 9));
    }

    #[test]
    fn a_sum_that_overflows_is_an_error() {
        assert_eq!(over(sum(u8::clone), &[200, 100]).unwrap_err().to_string(), "the sum overflows");
    }

    #[test]
    fn a_sum_of_decimals_is_exact_up_to_38_digits_and_an_error_beyond() {
        let total = over(sum(Decimal::<3, 2>::clone), &[Decimal::MAX; 1000]).unwrap();
        assert_eq!(total.to_string(), "9990.00");
        let cent = Decimal::<38, 2>::from_units(1).unwrap();
        for records in [[Decimal::MAX, cent], [Decimal::MAX; 2], [Decimal::MIN, -cent]] {
            let error = over(sum(Decimal::clone), &records).unwrap_err();
            assert_eq!(error.to_string(), "the sum overflows");
        }
    }

    #[test]
    fn a_nan_is_neither_least_nor_greatest() {
        let both = (min(f64::clone), max(f64::clone));
        assert_eq!(over(both, &[f64::NAN, 2.0, 1.0, f64::NAN]).unwrap(), (1.0, 2.0));
    }
}
