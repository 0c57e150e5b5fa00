//! The settings of the operator that a stream comes from.

use super::Stream;
use crate::plan::{Step, StepId};

/// These apply to the operator that was added last, or after a union to the last of each side.
impl<T> Stream<T> {
    /// Names the operator in logs and failures.
    pub fn name(self, name: &str) -> Self {
        self.configure(|step, suffix| step.name = format!("{name}{suffix}"))
    }

    /// Gives the operator an identity under which its state is stored, and found again whatever
    /// else changes in the job. Without one, state is found as long as the stateful operators
    /// before it stay the same.
    pub fn uid(self, uid: &str) -> Self {
        self.configure(|step, suffix| step.uid = Some(format!("{uid}{suffix}")))
    }

    /// Runs the operator as so many tasks, in place of `parallelism.default`.
    pub fn parallelism(self, tasks: u32) -> Self {
        for id in self.producers() {
            self.env.draft().steps[id].parallelism = Some(tasks);
        }
        self
    }

    /// Keeps the operator, and those after it, out of the slots of other groups. All operators
    /// start in the group `default`.
    pub fn slot_sharing_group(self, group: &str) -> Self {
        self.configure(|step, _| step.slot_group = Some(group.to_owned()))
    }

    /// Runs the operator on another thread than the one before it.
    ///
    /// Between a source and [`event_time`](Self::event_time) it only draws a warning, since the
    /// watermarks of the source's splits are kept within one chain.
    pub fn new_chain(self) -> Self {
        self.configure(|step, _| step.starts_chain = true)
    }

    /// Calls `change` on each producer, and on a source's enumerator or a sink's committer with a
    /// suffix for its names.
    fn configure(self, change: impl Fn(&mut Step, &str)) -> Self {
        for id in self.producers() {
            let steps = &mut self.env.draft().steps;
            change(&mut steps[id], "");
            if steps[id].is_reader {
                let enumerator = steps[id].inputs[0].from;
                change(&mut steps[enumerator], Step::ENUMERATOR_SUFFIX);
            }
            if let Some(committer) = steps[id].committer {
                change(&mut steps[committer], Step::COMMITTER_SUFFIX);
            }
        }
        self
    }

    fn producers(&self) -> Vec<StepId> {
        let steps = &self.env.draft().steps;
        let behind_adapters = |mut id: StepId| {
            while steps[id].is_adapter {
                id = steps[id].inputs[0].from;
            }
            id
        };
        self.links.iter().map(|link| behind_adapters(link.from)).collect()
    }
}

/// A sink that was added to a job, for its settings.
#[derive(Debug)]
pub struct SinkHandle(pub(crate) Stream<()>);

impl SinkHandle {
    /// See [`Stream::name`].
    pub fn name(self, name: &str) -> Self {
        Self(self.0.name(name))
    }

    /// See [`Stream::uid`].
    pub fn uid(self, uid: &str) -> Self {
        Self(self.0.uid(uid))
    }

    /// See [`Stream::parallelism`].
    pub fn parallelism(self, tasks: u32) -> Self {
        Self(self.0.parallelism(tasks))
    }

    /// See [`Stream::slot_sharing_group`].
    pub fn slot_sharing_group(self, group: &str) -> Self {
        Self(self.0.slot_sharing_group(group))
    }

    /// See [`Stream::new_chain`].
    pub fn new_chain(self) -> Self {
        Self(self.0.new_chain())
    }
}
