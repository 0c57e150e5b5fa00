//! Two kinds of record in one stream: two inputs, or an output and a side output.

use std::borrow::Cow;

use super::{KeyedStream, Stream};
use crate::sealed::Sealed;
use crate::{Data, Either, KeySelector};

impl<L: Data, R: Data> Stream<Either<L, R>> {
    /// The records of each type as a stream of their own. This is how an operator gets a side
    /// output; nest [`Either`]s for more than one.
    pub fn split(self) -> (Stream<L>, Stream<R>) {
        let left = self.clone().adapt("left", |record, out| {
            if let Either::Left(record) = record {
                out.emit(record);
            }
            Ok(())
        });
        let right = self.adapt("right", |record, out| {
            if let Either::Right(record) = record {
                out.emit(record);
            }
            Ok(())
        });
        (left, right)
    }
}

impl<T: Data> Stream<T> {
    /// Wraps each record in a variant of [`Either`].
    pub(crate) fn tag<U: Data>(self, wrap: fn(T) -> U) -> Stream<U> {
        self.adapt("connect", move |record, out| {
            out.emit(wrap(record));
            Ok(())
        })
    }
}

impl<L: Data, S: KeySelector<L>> KeyedStream<L, S> {
    /// The records of both streams, grouped together by their keys. What follows has one state
    /// per key for both, and its time is that of the slower one.
    pub fn connect<R: Data, Z: KeySelector<R, Key = S::Key>>(
        self,
        other: KeyedStream<R, Z>,
    ) -> KeyedStream<Either<L, R>, impl KeySelector<Either<L, R>, Key = S::Key>> {
        let both = self.stream.tag(Either::Left).union(other.stream.tag(Either::Right));
        KeyedStream::new(both, EitherKey(self.selector, other.selector))
    }
}

#[derive(Clone)]
struct EitherKey<S, Z>(S, Z);

impl<S, Z> Sealed for EitherKey<S, Z> {}

impl<L, R, S: KeySelector<L>, Z: KeySelector<R, Key = S::Key>> KeySelector<Either<L, R>>
    for EitherKey<S, Z>
{
    type Key = S::Key;

    #[inline]
    fn key<'a>(&self, record: &'a Either<L, R>) -> Cow<'a, S::Key> {
        match record {
            Either::Left(record) => self.0.key(record),
            Either::Right(record) => self.1.key(record),
        }
    }
}
