//! Sinks: the traits, and the operator that commits in two phases.

mod print;
mod traits;
mod writer;

use std::fmt;
use std::sync::Arc;

use print::Print;
pub use traits::{Checkpoint, Sink, SinkWriter};
use writer::Writer;

use crate::plan::Step;
use crate::{Data, SinkHandle, Stream};

/// One task that commits for all writers of a sink, as a table format such as Iceberg needs.
///
/// It is a sink in its own right, whose records are the writers' committables. When it
/// [prepares](SinkWriter::prepare) for a checkpoint, it has got all that the writers prepared for
/// that checkpoint, and the least of their watermarks.
pub struct GlobalCommitter<C>(Box<dyn FnOnce(Stream<C>) -> SinkHandle>);

impl<C: Data> GlobalCommitter<C> {
    /// Sends the committables to `sink`.
    pub fn new(sink: impl Sink<C>) -> Self {
        Self(Box::new(|committables| committables.sink(sink).parallelism(1)))
    }
}

impl<C> fmt::Debug for GlobalCommitter<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GlobalCommitter").finish_non_exhaustive()
    }
}

impl<T: Data> Stream<T> {
    /// Writes the records to `sink`.
    pub fn sink<S: Sink<T>>(self, mut sink: S) -> SinkHandle {
        if let Err(error) = sink.plan(&self.env) {
            self.env.refuse(error);
        }
        let (committer, sink) = (sink.global_committer(), Arc::new(sink));
        let (hands_over, opener) = (committer.is_some(), Arc::clone(&sink));
        let mut step = Step::new(sink.name(), move |context, restore| {
            Writer::open(opener.open(context)?, hands_over, restore)
        });
        step.stateful = true;
        step.try_restore = Box::new(|_, restore| Writer::<T, S::Writer>::try_restore(restore));
        step.warning = Box::new(move |tasks, interval| sink.warning(tasks, interval));

        let written: Stream<()> = self.then(step);
        if let Some(GlobalCommitter(add)) = committer {
            let committer = add(Stream::after(&written.env, written.step())).0.step();
            written.env.draft().steps[written.step()].committer = Some(committer);
        }
        SinkHandle(written)
    }

    /// Prints each record on a line of the worker's standard output, which on the local cluster is
    /// the submitter's. A restarted job prints again what came after its checkpoint.
    pub fn print(self) -> SinkHandle
    where
        T: fmt::Display,
    {
        self.sink(Print)
    }
}
