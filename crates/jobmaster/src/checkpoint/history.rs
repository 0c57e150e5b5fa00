//! The newest checkpoints, as people are shown them.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use yarnflow_core::graph::VertexId;

use super::Checkpoint;

const CAPACITY: usize = 50;

/// What became of one checkpoint or savepoint.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CheckpointRecord {
    /// The checkpoint.
    pub checkpoint: Checkpoint,
    /// When it was triggered.
    pub triggered: Instant,
    /// How many tasks of each vertex have answered.
    pub answered: BTreeMap<VertexId, u32>,
    /// Whether it is in progress, or how it ended.
    pub status: CheckpointStatus,
}

/// Whether a checkpoint is in progress, or how it ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CheckpointStatus {
    /// The tasks are taking their snapshots, or the master is publishing it.
    InProgress,
    /// It was published.
    Completed {
        /// The size of its state in bytes.
        size: u64,
        /// The time from its trigger.
        duration: Duration,
    },
    /// It was given up.
    Failed {
        /// What made it fail.
        reason: String,
        /// The time from its trigger.
        duration: Duration,
    },
    /// Its attempt ended first.
    Abandoned,
}

/// The checkpoints that have ended, newest first.
#[derive(Debug, Default)]
pub(super) struct History(VecDeque<CheckpointRecord>);

impl History {
    pub(super) fn add(&mut self, record: CheckpointRecord) {
        self.0.truncate(CAPACITY - 1);
        self.0.push_front(record);
    }

    pub(super) fn records(&self) -> impl Iterator<Item = CheckpointRecord> {
        self.0.iter().cloned()
    }
}
