//! Finds out whether stored state fits a job, without running it.

use std::sync::Arc;
use std::task::Waker;

use yarnflow_core::Failure;
use yarnflow_core::graph::TaskId;
use yarnflow_state::RestoredState;

use super::Plan;
use crate::Context;
use crate::context::TaskSetup;
use crate::halt::Halt;
use crate::operator::guard;

impl Plan {
    /// Gives each operator of `task` its `state`, and drops it again. Returns what went wrong.
    ///
    /// No operator is started, and no sink is opened, so nothing is read, written or committed.
    pub fn try_restore(&self, task: TaskId, mut state: Vec<RestoredState>) -> Vec<Failure> {
        let context = self.context(TaskSetup {
            id: task,
            attempt_name: "trial".into(),
            restored: true,
            waker: Waker::noop().clone(),
            interrupts: Arc::default(),
            services: Vec::new(),
        });
        let mut failures = Vec::new();
        for (step, identity) in self.steps.iter().zip(&self.identities) {
            let own: Vec<_> = state.extract_if(.., |it| it.label.operator == identity.id).collect();
            if own.is_empty() {
                continue;
            }
            let context = Context { operator: identity.name.as_str().into(), ..context.clone() };
            let mut restore = context.restore(own);
            let tried = guard(&identity.name, || {
                (step.try_restore)(&context, &mut restore)?;
                restore.finish()
            });
            if let Err(Halt::Failed(failure)) = tried {
                failures.push(*failure);
            }
        }
        failures
    }
}
