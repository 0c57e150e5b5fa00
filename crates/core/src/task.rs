//! What the JobMaster and a TaskExecutor say about tasks.
//!
//! Both directions carry state, never deltas: a [`Directive`] is all that the master wants, and a
//! [`TaskReport`] all that a task has to say. Each is sent when it changes and again with every
//! heartbeat, and merging is monotone, so a lost, repeated or overtaken message does no harm.

use std::sync::Arc;

use crate::checkpoint::{Barrier, StatePart};
use crate::graph::TaskId;
use crate::{AllocationId, Attempt, CheckpointId, Failure};

/// Tells one worker to start its share of an attempt.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Deployment {
    /// The attempt. A worker drops whatever it still runs of an earlier one.
    pub attempt: Attempt,
    /// The job's slots that this worker runs.
    pub slots: Vec<SlotAssignment>,
    /// Where the records for each of the job's slots go.
    pub addresses: SlotAddresses,
    /// The URL of the checkpoint or savepoint directory to restore from.
    pub restore: Option<String>,
}

/// Pairs a slot of the job's layout with a worker's leased slot.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SlotAssignment {
    /// The slot's number in the layout.
    pub slot: u32,
    /// The lease.
    pub allocation: AllocationId,
}

/// For each slot of a [`SlotLayout`](crate::graph::SlotLayout), the `host:port` of its worker's data
/// port.
///
/// A worker's slots are consecutive, so it takes one entry, and clones share the entries.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct SlotAddresses(pub Arc<[SlotRun]>);

/// Consecutive slots of one worker. They begin where those of the run before end.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SlotRun {
    /// The first slot that is not among them.
    pub end: u32,
    /// The `host:port` of the worker's data port.
    pub address: String,
}

impl SlotAddresses {
    /// How many slots have an address.
    pub fn slots(&self) -> u32 {
        self.0.last().map_or(0, |run| run.end)
    }

    /// The address of one slot.
    pub fn get(&self, slot: u32) -> Option<&str> {
        let run = self.0.get(self.0.partition_point(|run| run.end <= slot))?;
        Some(&run.address)
    }
}

/// Takes the address of each slot in turn.
impl<S: AsRef<str>> FromIterator<S> for SlotAddresses {
    fn from_iter<I: IntoIterator<Item = S>>(addresses: I) -> Self {
        let mut runs = Vec::<SlotRun>::new();
        for (end, address) in (1..).zip(addresses) {
            match runs.last_mut() {
                Some(run) if run.address == address.as_ref() => run.end = end,
                _ => runs.push(SlotRun { end, address: address.as_ref().to_owned() }),
            }
        }
        Self(runs.into())
    }
}

/// What the master wants of the tasks of one attempt.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct Directive {
    /// The attempt.
    pub attempt: Attempt,
    /// The newest checkpoint that was triggered. At most one is in progress.
    pub barrier: Option<Barrier>,
    /// The newest checkpoint that is published and [commits](crate::checkpoint::BarrierKind::commits).
    /// It covers all earlier ones.
    pub committed: Option<CheckpointId>,
    /// The newest checkpoint that was given up.
    pub aborted: Option<CheckpointId>,
    /// Sources are to end now, as if their input had.
    pub drain: bool,
    /// Tasks are to stop, without committing anything further.
    pub cancel: bool,
}

impl Directive {
    /// Takes in what `other` adds to this directive. A later attempt's replaces it.
    pub fn merge(&mut self, other: Self) {
        if other.attempt > self.attempt {
            *self = other;
        } else if other.attempt == self.attempt {
            let id = |directive: &Self| directive.barrier.as_ref().map(|barrier| barrier.id);
            if id(&other) > id(self) {
                self.barrier = other.barrier;
            }
            self.committed = self.committed.max(other.committed);
            self.aborted = self.aborted.max(other.aborted);
            self.drain |= other.drain;
            self.cancel |= other.cancel;
        }
    }
}

/// Where one task stands.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TaskReport {
    /// The attempt that the task belongs to.
    pub attempt: Attempt,
    /// The task.
    pub task: TaskId,
    /// How far it has come.
    pub state: TaskState,
    /// Its answer to the newest barrier that it has answered.
    pub snapshot: Option<Snapshot>,
}

/// A task's progress. It only moves forward, and the last three are terminal.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum TaskState {
    /// It restores its state and opens its operators.
    Deploying,
    /// It processes records.
    Running,
    /// Its input has ended and all of its output is sent. It still handles barriers.
    Exhausted,
    /// It has committed the job's last checkpoint.
    Finished,
    /// It was told to stop, and has.
    Canceled,
    /// The task has failed, for this reason.
    Failed(Failure),
}

impl TaskState {
    /// Whether the task has ended.
    pub fn is_terminal(&self) -> bool {
        matches!(self, Self::Finished | Self::Canceled | Self::Failed(_))
    }

    /// Whether a task can move from this state to `next`.
    pub fn precedes(&self, next: &Self) -> bool {
        let rank = |state: &Self| match state {
            Self::Deploying => 0,
            Self::Running => 1,
            Self::Exhausted => 2,
            Self::Finished | Self::Canceled | Self::Failed(_) => 3,
        };
        rank(self) < rank(next)
    }
}

/// A task's answer to a barrier.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Snapshot {
    /// The checkpoint.
    pub checkpoint: CheckpointId,
    /// The state that the task has durably written, or why it could not.
    pub outcome: Result<Vec<StatePart>, String>,
    /// How many late records it had dropped by the barrier, in this attempt.
    pub dropped_records: u64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worker_takes_one_entry_however_many_slots_it_has() {
        let each = ["a", "a", "a", "b", "c", "c"];
        let addresses = SlotAddresses::from_iter(each);
        assert_eq!((addresses.0.len(), addresses.slots()), (3, 6));
        assert!((0..).map_while(|slot| addresses.get(slot)).eq(each));
    }

    #[test]
    fn an_overtaken_directive_takes_nothing_back() {
        let old = Directive { committed: Some(CheckpointId(1)), ..Directive::default() };
        let new = Directive { committed: Some(CheckpointId(2)), cancel: true, ..old.clone() };
        let mut merged = new.clone();
        merged.merge(old);
        assert_eq!(merged, new);
    }

    #[test]
    fn a_later_attempt_starts_afresh_and_ignores_the_earlier_one() {
        let old = Directive { cancel: true, ..Directive::default() };
        let new = Directive { attempt: Attempt(1), ..Directive::default() };
        let mut merged = old.clone();
        merged.merge(new.clone());
        merged.merge(old);
        assert_eq!(merged, new);
    }
}
