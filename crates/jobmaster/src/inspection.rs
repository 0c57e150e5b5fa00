//! The detail behind a [`JobReport`](crate::JobReport). It grows with the job, so it is made only
//! when somebody asks.

use std::collections::BTreeMap;

use yarnflow_core::graph::TaskId;
use yarnflow_core::protocol::WorkerInfo;
use yarnflow_core::task::TaskState;
use yarnflow_core::{Attempt, WorkerId};

use crate::CheckpointRecord;

/// A job's slots, tasks and checkpoints at one moment.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct Inspection {
    /// Which slots are missing and why, if any are.
    pub shortage: Option<String>,
    /// The workers whose slots the job uses, and how many of them.
    pub workers: Vec<(WorkerInfo, u32)>,
    /// The newest attempt.
    pub attempt: Attempt,
    /// Where its tasks run, and how far they are. Empty while the job waits for slots.
    pub tasks: BTreeMap<TaskId, (WorkerId, TaskState)>,
    /// The newest checkpoints and savepoints, newest first.
    pub checkpoints: Vec<CheckpointRecord>,
}
