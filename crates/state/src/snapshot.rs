//! Captures an operator's state at a barrier.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use yarnflow_core::checkpoint::{Barrier, BarrierKind, StateLabel, StateScope};
use yarnflow_core::{Failure, FailureKind, graph};

use crate::value_writer::ValueWriter;
use crate::{Data, Error, Key, KeyGrouper, Result, Subtask, codec};

/// Encodes a state as it was at its barrier. It can run on any thread, while the task goes on.
/// An error that holds a [`Failure`] would recur at every checkpoint.
pub type StateEncoder = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()> + Send>;

/// One state of a snapshot, not yet written.
pub struct PendingState {
    /// Which state of which operator this is.
    pub label: StateLabel,
    /// Writes its bytes.
    pub encode: StateEncoder,
}

/// Takes the named states of one operator in one task.
pub struct Snapshot<'a> {
    barrier: &'a Barrier,
    operator: &'a graph::Operator,
    subtask: Subtask,
    states: &'a mut Vec<PendingState>,
}

impl<'a> Snapshot<'a> {
    /// A snapshot that adds to `states`.
    pub fn new(
        barrier: &'a Barrier,
        operator: &'a graph::Operator,
        subtask: Subtask,
        states: &'a mut Vec<PendingState>,
    ) -> Self {
        Self { barrier, operator, subtask, states }
    }

    /// The barrier at which the snapshot is taken.
    pub fn barrier(&self) -> &Barrier {
        self.barrier
    }

    /// Stores items that any task can take over. They are encoded at once.
    pub fn items<'i, T: Serialize + DeserializeOwned + 'i>(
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
    pub fn broadcast<T: Data>(&mut self, name: &str, value: Arc<T>) {
        if self.subtask.index == 0 {
            self.add_value(name, StateScope::Broadcast, value);
        }
    }

    /// Stores a value that holds for each of this task's key groups.
    pub fn for_key_groups<T: Data>(&mut self, name: &str, value: T) {
        self.add_value(name, StateScope::Keyed(self.subtask.owned_groups()), Arc::new(value));
    }

    /// Stores keyed state whose entries read back as `E`. `freeze` runs at once, unless the
    /// checkpoint needs no keyed state, and must be quick. What it returns runs on another thread,
    /// while the task goes on.
    pub fn keyed<E: Data, F>(&mut self, name: &str, freeze: impl FnOnce() -> F)
    where
        F: FnOnce(&mut KeyedWriter) -> Result<()> + Send + 'static,
    {
        if self.barrier.kind == BarrierKind::Final {
            return;
        }
        let (key_groups, owned) = (self.subtask.key_groups, self.subtask.owned_groups());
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
            subtask: self.subtask.index,
            parallelism: self.subtask.parallelism,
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
pub struct KeyedWriter {
    grouper: KeyGrouper,
    values: ValueWriter,
    owned: Range<u32>,
    sections: Vec<Vec<u8>>,
}

impl KeyedWriter {
    /// Adds an entry. A key may have several, and they are restored in this order.
    pub fn put<K: Key>(&mut self, key: &K, value: &impl Serialize) -> Result<()> {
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
