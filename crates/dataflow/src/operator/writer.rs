//! The operator behind a sink: the two-phase commit.

use std::collections::VecDeque;
use std::marker::PhantomData;

use yarnflow_core::CheckpointId;

use super::{Collector, Operator};
use crate::runtime::Batch;
use crate::state::{Restore, Snapshot};
use crate::{Data, Result, SinkWriter, Timestamp};

const STATE: &str = "committables";

pub(crate) struct Writer<T, W: SinkWriter<T>> {
    writer: W,
    /// What was prepared and is not yet committed, oldest first. Every checkpoint stores all of
    /// it, because the checkpoints that it was prepared for may have been aborted.
    prepared: VecDeque<(CheckpointId, W::Committable)>,
    records: PhantomData<fn(T)>,
}

impl<T, W: SinkWriter<T>> Writer<T, W> {
    pub(crate) fn open(mut writer: W, restore: &mut Restore) -> Result<Self> {
        for committable in restore.items(STATE)? {
            writer.commit(committable)?;
        }
        Ok(Self { writer, prepared: VecDeque::new(), records: PhantomData })
    }

    /// Reads the stored committables, and commits none.
    pub(crate) fn try_restore(restore: &mut Restore) -> Result<()> {
        restore.items::<W::Committable>(STATE).map(drop)
    }
}

impl<T: Data, W: SinkWriter<T>> Operator for Writer<T, W> {
    type In = T;
    type Out = ();

    fn process(&mut self, batch: &mut Batch<T>, out: &mut Collector<()>) -> Result<()> {
        out.for_each(batch, |record, time, _| {
            self.writer.write(record, (time != Timestamp::MIN).then_some(time))
        })
    }

    fn flush(&mut self) -> Result<()> {
        self.writer.flush()
    }

    fn snapshot(&mut self, snapshot: &mut Snapshot<'_>) -> Result<()> {
        let checkpoint = snapshot.checkpoint();
        self.prepared.extend(self.writer.prepare()?.into_iter().map(|new| (checkpoint, new)));
        let recovery = self.writer.recovery().filter(|_| snapshot.is_for_recovery());
        let prepared = self.prepared.iter().map(|(_, committable)| committable);
        snapshot.items(STATE, prepared.chain(&recovery))
    }

    fn commit(&mut self, checkpoint: CheckpointId) -> Result<()> {
        while let Some((_, committable)) = self.prepared.pop_front_if(|(id, _)| *id <= checkpoint) {
            self.writer.commit(committable)?;
        }
        Ok(())
    }
}
