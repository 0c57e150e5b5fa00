//! The operators behind `map`, `filter`, `flat_map` and their kin.

use std::marker::PhantomData;

use super::{Collector, Operator, Signal};
use crate::channel::Batch;
use crate::{Data, Result};

/// Lets a function emit any number of records for each, and keeps no state.
pub(crate) struct Transform<I, O, F>(F, PhantomData<fn(I) -> O>);

impl<I, O, F> Transform<I, O, F> {
    pub(crate) fn new(step: F) -> Self {
        Self(step, PhantomData)
    }
}

impl<I: Data, O: Data, F> Operator for Transform<I, O, F>
where
    F: FnMut(I, &mut Collector<O>) -> Result<()> + 'static,
{
    type In = I;
    type Out = O;

    fn process(&mut self, batch: &mut Batch<I>, out: &mut Collector<O>) -> Result<()> {
        out.for_each(batch, |record, _, out| (self.0)(record, out))
    }

    fn signal(&mut self, signal: Signal, out: &mut Collector<O>) -> Result<()> {
        out.signal(signal)
    }
}

/// Turns each record into an iterator of others, which allows a tighter loop than [`Transform`]'s.
pub(crate) struct FlatMap<I, F>(F, PhantomData<fn(I)>);

impl<I, F> FlatMap<I, F> {
    pub(crate) fn new(map: F) -> Self {
        Self(map, PhantomData)
    }
}

impl<I: Data, O: Data, R: IntoIterator<Item = O>, F> Operator for FlatMap<I, F>
where
    F: FnMut(I) -> Result<R> + 'static,
{
    type In = I;
    type Out = O;

    fn process(&mut self, batch: &mut Batch<I>, out: &mut Collector<O>) -> Result<()> {
        out.flat_map(batch, &mut self.0)
    }

    fn signal(&mut self, signal: Signal, out: &mut Collector<O>) -> Result<()> {
        out.signal(signal)
    }
}
