//! Barriers, and the pieces of state that a checkpoint is made of.

use std::ops::Range;

use crate::{CheckpointId, OperatorId};

/// Divides the records before a checkpoint from those after it.
///
/// Tasks without inputs inject it. Every other task forwards it once it has arrived on all of its
/// channels, and takes its snapshot at that point.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Barrier {
    /// The checkpoint.
    pub id: CheckpointId,
    /// The kind of checkpoint or savepoint that the barrier belongs to.
    pub kind: BarrierKind,
    /// The URL of the directory for state too large to send to the master. Its writers create it.
    pub directory: String,
}

/// What a [`Barrier`] is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BarrierKind {
    /// A point to recover from. Sinks commit when it completes.
    Checkpoint,
    /// A savepoint while the job runs on. It commits nothing, and is no point to recover from.
    Savepoint,
    /// A savepoint to stop at. Tasks emit nothing after it. When it completes they commit and
    /// finish; if it is aborted they go on.
    Stop,
    /// The last checkpoint of a job whose tasks are all exhausted. Keyed state has no further use
    /// and is left out. When it completes, tasks commit and finish.
    Final,
}

impl BarrierKind {
    /// Whether sinks commit when such a checkpoint completes.
    pub fn commits(self) -> bool {
        self != Self::Savepoint
    }

    /// Whether tasks finish when such a checkpoint completes.
    pub fn ends_job(self) -> bool {
        matches!(self, Self::Stop | Self::Final)
    }
}

/// Describes one named state of one operator in one task.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StateLabel {
    /// The operator that owns the state.
    pub operator: OperatorId,
    /// That operator's name, for messages.
    pub operator_name: String,
    /// The state's name within the operator.
    pub name: String,
    /// The encoding of its bytes.
    pub codec: String,
    /// The task that wrote it.
    pub subtask: u32,
    /// How many tasks the operator had.
    pub parallelism: u32,
    /// Which tasks need it on a restore.
    pub scope: StateScope,
}

/// How state is spread over an operator's tasks.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum StateScope {
    /// The state of these key groups.
    Keyed(Range<u32>),
    /// Items that any task can take over, such as splits and committables.
    Items,
    /// State that is the same in every task. Only the first task stores it.
    Broadcast,
}

impl StateLabel {
    /// Whether the `subtask`-th of `parallelism` tasks must read this state to restore.
    pub fn is_needed_by(&self, subtask: u32, parallelism: u32, key_groups: u32) -> bool {
        match &self.scope {
            StateScope::Keyed(stored) => {
                let owned = key_groups_of(subtask, parallelism, key_groups);
                stored.start < owned.end && owned.start < stored.end
            }
            // After a change of parallelism, all items are dealt out again.
            StateScope::Items => parallelism != self.parallelism || subtask == self.subtask,
            StateScope::Broadcast => true,
        }
    }
}

/// A piece of a checkpoint.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StatePart {
    /// Which state of which operator this is a part of.
    pub label: StateLabel,
    /// Where its bytes are.
    pub data: StateData,
}

/// Where the bytes of a [`StatePart`] are.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum StateData {
    /// In the manifest itself, which spares the file system many small files.
    Inline(Vec<u8>),
    /// In a file beside the manifest.
    File {
        /// The file's name, without a directory, so that a checkpoint can be moved.
        name: String,
        /// Its length in bytes.
        length: u64,
        /// The CRC-32 of its bytes.
        checksum: u32,
    },
}

/// The key groups that the `subtask`-th of `parallelism` tasks owns.
pub fn key_groups_of(subtask: u32, parallelism: u32, key_groups: u32) -> Range<u32> {
    let first = |subtask: u32| (subtask * key_groups).div_ceil(parallelism);
    first(subtask)..first(subtask + 1)
}

/// The task that owns `group`.
pub fn owner_of(group: u32, parallelism: u32, key_groups: u32) -> u32 {
    group * parallelism / key_groups
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::graph::MAX_PARALLELISM;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_key_group_lies_in_the_range_of_its_owner(groups in 1..=MAX_PARALLELISM, a: u32, b: u32) {
            let (parallelism, group) = (a % groups + 1, b % groups);
            let owner = owner_of(group, parallelism, groups);
            prop_assert!(key_groups_of(owner, parallelism, groups).contains(&group));
            prop_assert_eq!(key_groups_of(parallelism - 1, parallelism, groups).end, groups);
        }
    }
}
