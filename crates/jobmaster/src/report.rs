//! What the JobMaster shows of its job.

use yarnflow_core::{Failure, JobResult, JobStatus};

use crate::{CheckpointStats, TaskCounts};

/// The job at one moment.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JobReport {
    /// Where it is in its life.
    pub status: JobStatus,
    /// How many times it was restarted.
    pub restarts: u32,
    /// Why its newest failed attempt failed.
    pub failure: Option<Failure>,
    /// Why it was first restarted, by this master or an earlier one. A preemption does not count.
    pub first_failure: Option<Failure>,
    /// The tasks of each vertex, in the graph's order.
    pub vertices: Vec<TaskCounts>,
    /// Its checkpoints and savepoints.
    pub checkpoints: CheckpointStats,
    /// How it ended, once it has.
    pub result: Option<JobResult>,
}

impl JobReport {
    /// The tasks of all vertices together.
    pub fn tasks(&self) -> TaskCounts {
        self.vertices.iter().fold(TaskCounts::default(), |sum, vertex| TaskCounts {
            created: sum.created + vertex.created,
            deploying: sum.deploying + vertex.deploying,
            running: sum.running + vertex.running,
            exhausted: sum.exhausted + vertex.exhausted,
            finished: sum.finished + vertex.finished,
            canceled: sum.canceled + vertex.canceled,
            failed: sum.failed + vertex.failed,
        })
    }
}
