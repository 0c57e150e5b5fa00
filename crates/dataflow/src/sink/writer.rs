//! The operator behind a sink: the two-phase commit.

use std::collections::VecDeque;
use std::marker::PhantomData;

use yarnflow_core::CheckpointId;
use yarnflow_core::checkpoint::Barrier;
use yarnflow_state::{Restore, Snapshot};

use super::Checkpoint;
use crate::channel::Batch;
use crate::operator::{Collector, Operator, Signal};
use crate::{Data, Result, SinkWriter, Timestamp};

const STATE: &str = "committables";
const HELD: &str = "held";

pub(crate) struct Writer<T, W: SinkWriter<T>> {
    writer: W,
    /// What was prepared and is not yet committed, oldest first. Every checkpoint stores all of
    /// it, because the checkpoints that it was prepared for may have been aborted.
    prepared: VecDeque<(CheckpointId, W::Committable)>,
    /// Whether committables go to the next operator, which commits them.
    hands_over: bool,
    records: PhantomData<fn(T)>,
}

impl<T: Data, W: SinkWriter<T>> Writer<T, W> {
    pub(crate) fn open(mut writer: W, hands_over: bool, restore: &mut Restore) -> Result<Self> {
        for committable in restore.items(STATE)? {
            writer.commit(committable)?;
        }
        for record in restore.items(HELD)? {
            writer.write(record, None)?;
        }
        Ok(Self { writer, prepared: VecDeque::new(), hands_over, records: PhantomData })
    }

    /// Reads the stored committables, and commits none.
    pub(crate) fn try_restore(restore: &mut Restore) -> Result<()> {
        restore.items::<W::Committable>(STATE)?;
        restore.items::<T>(HELD).map(drop)
    }
}

impl<T: Data, W: SinkWriter<T>> Operator for Writer<T, W> {
    type In = T;
    type Out = W::Committable;

    fn process(&mut self, batch: &mut Batch<T>, out: &mut Collector<Self::Out>) -> Result<()> {
        out.for_each(batch, |record, time, _| {
            self.writer.write(record, (time != Timestamp::MIN).then_some(time))
        })
    }

    fn signal(&mut self, signal: Signal, out: &mut Collector<Self::Out>) -> Result<()> {
        if let Signal::Watermark(time) = signal {
            self.writer.watermark(time)?;
        }
        out.forward(signal)
    }

    fn before_barrier(&mut self, out: &mut Collector<Self::Out>) -> Result<()> {
        if self.hands_over {
            out.extend(self.writer.prepare()?);
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Collector<Self::Out>) -> Result<()> {
        self.before_barrier(out)
    }

    fn flush(&mut self) -> Result<()> {
        self.writer.flush()
    }

    fn snapshot(&mut self, snapshot: &mut Snapshot<'_>) -> Result<()> {
        let Barrier { id, kind, .. } = *snapshot.barrier();
        let checkpoint = Checkpoint::new(id, kind);
        if !self.hands_over {
            self.writer.begin_checkpoint(checkpoint);
            self.prepared.extend(self.writer.prepare()?.into_iter().map(|new| (id, new)));
        }
        snapshot.items(HELD, &self.writer.held())?;
        let recovery = self.writer.recovery().filter(|_| checkpoint.is_periodic());
        let prepared = self.prepared.iter().map(|(_, committable)| committable);
        snapshot.items(STATE, prepared.chain(&recovery))
    }

    fn commit(&mut self, checkpoint: CheckpointId) -> Result<()> {
        while let Some((_, committable)) = self.prepared.pop_front_if(|(id, _)| *id <= checkpoint) {
            self.writer.commit(committable)?;
        }
        self.writer.checkpoint_completed(checkpoint.0)
    }
}
