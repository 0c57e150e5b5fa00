//! What a source or sink can know about the task that runs it.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::task::Waker;

use yarnflow_core::Config;
use yarnflow_core::graph::{TaskId, VertexId};

use crate::runtime::TaskSetup;

/// The task that runs an operator.
#[derive(Clone)]
pub struct Context {
    pub(crate) task: Arc<TaskSetup>,
    pub(crate) parallelism: u32,
    /// The parallelism of the first chain that this one feeds: for an enumerator, its readers.
    pub(crate) consumers: u32,
    pub(crate) key_groups: u32,
    pub(crate) config: Arc<Config>,
}

impl Context {
    /// This task's index among the operator's tasks, from 0.
    pub fn subtask(&self) -> u32 {
        self.task.id.subtask
    }

    /// How many tasks run the operator.
    pub fn parallelism(&self) -> u32 {
        self.parallelism
    }

    /// A name for this attempt of this job that no other attempt or job has. It is made of ASCII
    /// letters, digits and `-`, so it can be part of a file's name.
    pub fn attempt_name(&self) -> &str {
        &self.task.attempt_name
    }

    /// Whether the job was restored from a checkpoint or savepoint.
    pub fn is_restored(&self) -> bool {
        self.task.restored
    }

    /// Wakes the task from any thread, so that a waiting source is read again at once.
    pub fn waker(&self) -> &Waker {
        &self.task.waker
    }

    /// The worker's service of type `T`, such as its storage.
    #[doc(hidden)]
    pub fn service<T: Any>(&self) -> Option<&T> {
        self.task.services.iter().find_map(|service| service.downcast_ref())
    }

    /// A context that belongs to no job, for testing a source or sink alone.
    #[doc(hidden)]
    pub fn detached(
        subtask: u32,
        parallelism: u32,
        attempt_name: &str,
        restored: bool,
        services: Vec<Arc<dyn Any + Send + Sync>>,
    ) -> Self {
        let task = TaskSetup {
            id: TaskId { vertex: VertexId(0), subtask },
            attempt_name: attempt_name.to_owned(),
            restored,
            waker: Waker::noop().clone(),
            interrupts: Arc::default(),
            services,
        };
        Self {
            task: Arc::new(task),
            parallelism,
            consumers: 0,
            key_groups: parallelism,
            config: Arc::default(),
        }
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").field("task", &self.task.id).finish_non_exhaustive()
    }
}
