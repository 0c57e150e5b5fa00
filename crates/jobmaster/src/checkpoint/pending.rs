//! A checkpoint that is being taken.

use std::collections::BTreeMap;
use std::time::Instant;

use yarnflow_core::CheckpointId;
use yarnflow_core::checkpoint::{Barrier, BarrierKind, StateData, StatePart};
use yarnflow_core::graph::{TaskId, VertexId};
use yarnflow_storage::StoragePath;

use crate::{CheckpointRecord, CheckpointStatus, CompletedCheckpoint};

/// Names a checkpoint or savepoint, and says where it is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Checkpoint {
    /// The checkpoint's number.
    pub id: CheckpointId,
    /// The kind of checkpoint or savepoint.
    pub kind: BarrierKind,
    /// The directory of its manifest and files.
    pub directory: StoragePath,
}

impl Checkpoint {
    pub(super) fn is_savepoint(&self) -> bool {
        matches!(self.kind, BarrierKind::Savepoint | BarrierKind::Stop)
    }

    pub(super) fn barrier(&self) -> Barrier {
        Barrier { id: self.id, kind: self.kind, directory: self.directory.to_string() }
    }
}

/// Collects the tasks' answers to one barrier.
#[derive(Debug)]
pub(super) struct Pending {
    pub(super) checkpoint: Checkpoint,
    pub(super) triggered: Instant,
    answers: BTreeMap<TaskId, Vec<StatePart>>,
    /// The number of answers from each vertex.
    tally: BTreeMap<VertexId, u32>,
    size: u64,
    /// The late records that earlier attempts and the tasks that have answered have dropped.
    pub(super) dropped_records: u64,
}

impl Pending {
    pub(super) fn new(checkpoint: Checkpoint, dropped_earlier: u64, now: Instant) -> Self {
        Self {
            checkpoint,
            triggered: now,
            answers: BTreeMap::new(),
            tally: BTreeMap::new(),
            size: 0,
            dropped_records: dropped_earlier,
        }
    }

    pub(super) fn add(&mut self, task: TaskId, parts: Vec<StatePart>, dropped_records: u64) {
        if self.answers.insert(task, parts).is_none() {
            *self.tally.entry(task.vertex).or_default() += 1;
            self.dropped_records = self.dropped_records.saturating_add(dropped_records);
        }
    }

    pub(super) fn record(&self, status: CheckpointStatus) -> CheckpointRecord {
        let (checkpoint, answered) = (self.checkpoint.clone(), self.tally.clone());
        CheckpointRecord { checkpoint, triggered: self.triggered, answered, status }
    }

    pub(super) fn answered(&self) -> usize {
        self.answers.len()
    }

    /// Hands over the parts, in the order of the tasks.
    pub(super) fn take_parts(&mut self) -> Vec<StatePart> {
        let parts: Vec<_> = std::mem::take(&mut self.answers).into_values().flatten().collect();
        let size = |part: &StatePart| match &part.data {
            StateData::Inline(bytes) => bytes.len() as u64,
            StateData::File { length, .. } => *length,
        };
        self.size = parts.iter().map(size).fold(0, u64::saturating_add);
        parts
    }

    pub(super) fn summary(&self, now: Instant) -> CompletedCheckpoint {
        CompletedCheckpoint {
            id: self.checkpoint.id,
            kind: self.checkpoint.kind,
            directory: self.checkpoint.directory.to_string(),
            size: self.size,
            duration: now - self.triggered,
        }
    }
}
