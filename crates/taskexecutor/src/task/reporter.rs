//! Tells the worker where a task stands.

use std::sync::Arc;

use parking_lot::Mutex;
use yarnflow_core::Attempt;
use yarnflow_core::graph::TaskId;
use yarnflow_core::task::{Snapshot, TaskReport, TaskState};

/// Takes the reports of a deployment's tasks.
pub(crate) type ReportSink = Arc<dyn Fn(TaskReport) + Send + Sync>;

/// Puts the news of a task's thread and of its snapshot writer into one order.
pub(crate) struct Reporter {
    attempt: Attempt,
    task: TaskId,
    state: Mutex<TaskState>,
    sink: ReportSink,
}

impl Reporter {
    pub(crate) fn new(attempt: Attempt, task: TaskId, sink: &ReportSink) -> Self {
        Self { attempt, task, state: Mutex::new(TaskState::Deploying), sink: Arc::clone(sink) }
    }

    /// Reports `next` if it is a step forward.
    pub(crate) fn state(&self, next: TaskState) {
        let mut state = self.state.lock();
        if state.precedes(&next) {
            *state = next;
            self.send(&state, None);
        }
    }

    /// Reports the answer to a barrier, unless the task has ended.
    pub(super) fn snapshot(&self, snapshot: Snapshot) {
        let state = self.state.lock();
        if !state.is_terminal() {
            self.send(&state, Some(snapshot));
        }
    }

    fn send(&self, state: &TaskState, snapshot: Option<Snapshot>) {
        let Self { attempt, task, .. } = *self;
        (self.sink)(TaskReport { attempt, task, state: state.clone(), snapshot });
    }
}
