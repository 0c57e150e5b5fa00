//! How keys are taken from records.

use std::borrow::Cow;

use crate::Key;
use crate::sealed::Sealed;

/// Takes the key from a record. [`Stream::key_by`](crate::Stream::key_by) makes one of a closure.
pub trait KeySelector<T>: Sealed + Clone + Send + Sync + 'static {
    /// The type by which records are grouped.
    type Key: Key;

    #[doc(hidden)]
    fn key<'a>(&self, record: &'a T) -> Cow<'a, Self::Key>;
}

/// Selects a part of the record.
#[derive(Clone)]
pub(crate) struct Borrowing<F>(pub(crate) F);

impl<F> Sealed for Borrowing<F> {}

impl<T, K: Key, F: Fn(&T) -> &K + Clone + Send + Sync + 'static> KeySelector<T> for Borrowing<F> {
    type Key = K;

    #[inline]
    fn key<'a>(&self, record: &'a T) -> Cow<'a, K> {
        Cow::Borrowed((self.0)(record))
    }
}

/// Computes a key from the record.
#[derive(Clone)]
pub(crate) struct Computing<F>(pub(crate) F);

impl<F> Sealed for Computing<F> {}

impl<T, K: Key, F: Fn(&T) -> K + Clone + Send + Sync + 'static> KeySelector<T> for Computing<F> {
    type Key = K;

    #[inline]
    fn key<'a>(&self, record: &'a T) -> Cow<'a, K> {
        Cow::Owned((self.0)(record))
    }
}
