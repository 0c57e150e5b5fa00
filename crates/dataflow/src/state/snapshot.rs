//! Captures an operator's state at a barrier.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use yarnflow_core::checkpoint::{Barrier, BarrierKind, StateLabel, StateScope, key_groups_of};
use yarnflow_core::{CheckpointId, Failure, FailureKind, graph};

use super::codec;
use super::value_writer::ValueWriter;
use super::{SIGNATURE, Signature, WATERMARK, WINDOW_SHAPE};
use crate::key::KeyGrouper;
use crate::runtime::{PendingState, StateEncoder};
use crate::{Context, Data, Error, Key, Result, Timestamp};

/// Takes the named states of one operator in one task.
pub(crate) struct Snapshot<'a> {
    barrier: &'a Barrier,
    operator: &'a graph::Operator,
    context: &'a Context,
    states: &'a mut Vec<PendingState>,
}

impl<'a> Snapshot<'a> {
    pub(crate) fn new(
        barrier: &'a Barrier,
        operator: &'a graph::Operator,
        context: &'a Context,
        states: &'a mut Vec<PendingState>,
    ) -> Self {
        Self { barrier, operator, context, states }
    }

    pub(crate) fn checkpoint(&self) -> CheckpointId {
        self.barrier.id
    }

    pub(crate) fn kind(&self) -> BarrierKind {
        self.barrier.kind
    }

    /// Whether this is a periodic checkpoint, which unlike a savepoint is restored only after the
    /// attempt that took it has ended.
    pub(crate) fn is_for_recovery(&self) -> bool {
        self.barrier.kind == BarrierKind::Checkpoint
    }

    /// Stores items that any task can take over. They are encoded at once.
    pub(crate) fn items<'i, T: Serialize + DeserializeOwned + 'i>(
        &mut self,
        name: &str,
        items: impl IntoIterator<Item = &'i T>,
    ) -> Result<()> {
        let (mut bytes, mut writer) = (Vec::new(), ValueWriter::of::<T>());
        for item in items {
            writer.write(&mut bytes, item)?;
        }
        if !bytes.is_empty() {
            self.add(name, StateScope::Items, Box::new(move |out| out.write_all(&bytes)));
        }
        Ok(())
    }

    /// Stores a value that is the same in every task. It is encoded on another thread.
    pub(crate) fn broadcast<T: Data>(&mut self, name: &str, value: Arc<T>) {
        if self.context.subtask() == 0 {
            self.add_value(name, StateScope::Broadcast, value);
        }
    }

    /// Stores the watermark of this task's key groups, so that after a restore what was late stays
    /// late. A job that is resumed after it was drained starts its time afresh.
    pub(crate) fn watermark(&mut self, watermark: Timestamp) {
        if watermark < Timestamp::MAX {
            self.add_value(WATERMARK, StateScope::Keyed(self.owned_groups()), Arc::new(watermark));
        }
    }

    /// Stores the size, slide and offset of the windows that the keyed state belongs to.
    pub(crate) fn window_shape(&mut self, shape: [i128; 3]) {
        self.broadcast(WINDOW_SHAPE, Arc::new(shape));
    }

    /// Stores what the accumulators in the keyed state mean.
    pub(crate) fn signature(&mut self, signature: Signature) {
        self.broadcast(SIGNATURE, Arc::new(signature));
    }

    /// Stores keyed state whose entries read back as `E`. `freeze` runs at once, unless the
    /// checkpoint needs no keyed state, and must be quick. What it returns runs on another thread,
    /// while the task goes on.
    pub(crate) fn keyed<E: Data, F>(&mut self, name: &str, freeze: impl FnOnce() -> F)
    where
        F: FnOnce(&mut KeyedWriter) -> Result<()> + Send + 'static,
    {
        if self.barrier.kind == BarrierKind::Final {
            return;
        }
        let (key_groups, owned) = (self.context.key_groups, self.owned_groups());
        let (scope, fill) = (StateScope::Keyed(owned.clone()), freeze());
        let operator = self.operator.name.clone();
        let encode = move |out: &mut dyn Write| {
            let sections = vec![Vec::new(); owned.len()];
            let (grouper, values) = (KeyGrouper::new(key_groups), ValueWriter::of::<E>());
            let mut writer = KeyedWriter { grouper, values, owned, sections };
            fill(&mut writer).map_err(|error| unstorable(&operator, &error))?;
            writer.write_to(out)
        };
        self.add(name, scope, Box::new(encode));
    }

    fn owned_groups(&self) -> Range<u32> {
        key_groups_of(self.context.subtask(), self.context.parallelism, self.context.key_groups)
    }

    fn add_value<T: Data>(&mut self, name: &str, scope: StateScope, value: Arc<T>) {
        if self.barrier.kind != BarrierKind::Final {
            let operator = self.operator.name.clone();
            let encode = move |out: &mut dyn Write| {
                let mut bytes = Vec::new();
                let written = ValueWriter::of::<T>().write(&mut bytes, &*value);
                written.map_err(|error| unstorable(&operator, &error))?;
                out.write_all(&bytes)
            };
            self.add(name, scope, Box::new(encode));
        }
    }

    fn add(&mut self, name: &str, scope: StateScope, encode: StateEncoder) {
        let label = StateLabel {
            operator: self.operator.id,
            operator_name: self.operator.name.clone(),
            name: name.to_owned(),
            codec: codec::NAME.to_owned(),
            subtask: self.context.subtask(),
            parallelism: self.context.parallelism,
            scope,
        };
        self.states.push(PendingState { label, encode });
    }
}

/// The error of a [`StateEncoder`]. If `cause` has a kind, such as that no restart can help, it keeps it.
fn unstorable(operator: &str, cause: &Error) -> io::Error {
    let message = format!("its state cannot be stored: {cause}");
    let kind = cause.downcast_ref::<Failure>().map_or(FailureKind::Checkpoint, |it| it.kind);
    io::Error::other(Failure::new(kind, message).in_operator(operator))
}

/// Sorts the entries of a keyed state into their key groups.
pub(crate) struct KeyedWriter {
    grouper: KeyGrouper,
    values: ValueWriter,
    owned: Range<u32>,
    sections: Vec<Vec<u8>>,
}

impl KeyedWriter {
    /// Adds an entry. A key may have several, and they are restored in this order.
    pub(crate) fn put<K: Key>(&mut self, key: &K, value: &impl Serialize) -> Result<()> {
        let group = self.grouper.group(key)?;
        if !self.owned.contains(&group) {
            return Err("a key is in the wrong task; its selector must give the same key every \
                        time, and equal keys must serialise alike"
                .into());
        }
        let section = &mut self.sections[(group - self.owned.start) as usize];
        self.values.write(section, &(key, value))
    }

    fn write_to(self, out: &mut dyn Write) -> io::Result<()> {
        for (group, section) in self.owned.zip(self.sections).filter(|(_, s)| !s.is_empty()) {
            out.write_all(&group.to_le_bytes())?;
            out.write_all(&(section.len() as u64).to_le_bytes())?;
            out.write_all(&section)?;
        }
        Ok(())
    }
}
