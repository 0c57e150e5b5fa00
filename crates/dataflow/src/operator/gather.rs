//! The operator behind [`Stream::collect`](crate::Stream::collect).

use std::mem;

use yarnflow_state::{Restore, Snapshot, State, heap_bytes};

use super::{Collector, Operator, StateVisitor};
use crate::channel::Batch;
use crate::{Data, Result};

const STATE: &str = "records";

pub(crate) struct Gather<T, F> {
    take: F,
    /// The records so far, and whether they were handed over.
    state: (Vec<T>, bool),
}

impl<T: Data, F> Gather<T, F> {
    pub(crate) fn open(take: F, restore: &mut Restore) -> Result<Self> {
        Ok(Self { take, state: restore.items(STATE)?.pop().unwrap_or_default() })
    }
}

impl<T: Data, F: FnMut(Vec<T>) -> Result<()> + 'static> Operator for Gather<T, F> {
    type In = T;
    type Out = ();

    fn process(&mut self, batch: &mut Batch<T>, _: &mut Collector<()>) -> Result<()> {
        self.state.0.extend(batch.drain().map(|(record, _)| record));
        Ok(())
    }

    fn finish(&mut self, _: &mut Collector<()>) -> Result<()> {
        match mem::replace(&mut self.state, (Vec::new(), true)) {
            (records, false) => (self.take)(records),
            (_, true) => Ok(()),
        }
    }

    fn states(&mut self, visit: &mut StateVisitor<'_>) {
        visit(STATE, self);
    }
}

impl<T: Data, F> State for Gather<T, F> {
    fn snapshot(&mut self, name: &str, snapshot: &mut Snapshot<'_>) -> Result<()> {
        snapshot.items(name, [&self.state])
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.state.0[..]) + heap_bytes(self.state.0.iter())
    }
}
