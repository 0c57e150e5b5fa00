//! How many tasks are in each state.

use yarnflow_core::task::TaskState;

/// How many tasks are in each [`TaskState`].
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct TaskCounts {
    /// Not deployed yet.
    pub created: u32,
    /// Restoring state and opening operators.
    pub deploying: u32,
    /// Processing records.
    pub running: u32,
    /// At the end of their input.
    pub exhausted: u32,
    /// Done with the last commit.
    pub finished: u32,
    /// Stopped on request.
    pub canceled: u32,
    /// Failed, or lost with their worker.
    pub failed: u32,
}

impl TaskCounts {
    /// The number of tasks.
    pub fn total(&self) -> u32 {
        self.created + self.live() + self.finished + self.canceled + self.failed
    }

    pub(crate) fn live(&self) -> u32 {
        self.deploying + self.running + self.exhausted
    }

    pub(crate) fn shift(&mut self, from: &TaskState, to: &TaskState) {
        *self.of(from) -= 1;
        *self.of(to) += 1;
    }

    fn of(&mut self, state: &TaskState) -> &mut u32 {
        match state {
            TaskState::Deploying => &mut self.deploying,
            TaskState::Running => &mut self.running,
            TaskState::Exhausted => &mut self.exhausted,
            TaskState::Finished => &mut self.finished,
            TaskState::Canceled => &mut self.canceled,
            TaskState::Failed(_) => &mut self.failed,
        }
    }
}

/// How far all of an attempt's tasks have come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Progress {
    /// Some are still deploying.
    Starting,
    /// All can handle barriers.
    Running,
    /// None has input left.
    Exhausted,
}
