//! Streams that are grouped by key.

use std::fmt;
use std::sync::Arc;

use yarnflow_core::graph::Partitioning;

use super::Stream;
use crate::operator::{ByKey, Exchange};
use crate::{Data, KeySelector};

/// A stream whose records are grouped by the key that `S` selects.
#[must_use = "a stream does nothing unless it leads to a sink"]
#[derive(Clone)]
pub struct KeyedStream<T, S> {
    pub(crate) stream: Stream<T>,
    pub(crate) selector: S,
}

impl<T: Data, S: KeySelector<T>> KeyedStream<T, S> {
    pub(crate) fn new(mut stream: Stream<T>, selector: S) -> Self {
        for link in &mut stream.links {
            let selector = selector.clone();
            link.partitioning = Some(Partitioning::Hash);
            link.open = Arc::new(move |setup| {
                Exchange::<T, _>::open(ByKey::new(selector.clone(), &setup), setup)
            });
        }
        Self { stream, selector }
    }
}

impl<T, S> fmt::Debug for KeyedStream<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Keyed{:?}", self.stream)
    }
}
