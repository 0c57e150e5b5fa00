//! What a file sink stores in checkpoints, under the names that it has here.

use serde::{Deserialize, Serialize};
use yarnflow_dataflow::Timestamp;
use yarnflow_storage::StoragePath;

use crate::format::Joint;

/// What to do once a checkpoint is complete.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Committable {
    /// Make a closed file visible.
    Publish {
        hidden: StoragePath,
        visible: StoragePath,
        /// Set if the file should rather be merged with others.
        #[serde(default)]
        small: Option<Small>,
    },
    /// Join the files `parts` into the file `whole`, and make that visible in their place.
    Merge { parts: Vec<Names>, whole: Names, joint: Joint },
    /// Create the file that marks a partition as complete, once the watermark reaches `due`.
    Mark { marker: StoragePath, due: Timestamp },
    /// Delete a file of an earlier attempt. By then every task has committed those that the
    /// restored checkpoint named, so the records of any other have been written again.
    /// An overwrite deletes its old files and directories in the same way.
    Discard { hidden: StoragePath },
    /// Find the hidden files of the sink that took the checkpoint, which may be another job's.
    Succeed { owner: u64 },
    /// Make sure that no file of `steps` is lost, and then take them in order.
    Batch {
        /// The task that prepared it: its sink's directory, and the name that it has there.
        task: StoragePath,
        /// Its place among that task's batches, unless the job ends with it.
        number: Option<u64>,
        /// Whether the input had ended. Such a batch is restored only if its job did not finish.
        is_final: bool,
        steps: Vec<Committable>,
    },
    /// Make sure that no other job of `lineage` writes to the directory. `owner` took the checkpoint.
    Claim { lineage: u64, owner: u64, attempt: u64 },
    /// Held by a committer that overwrites. `is_done` once the last checkpoint has the deletions.
    Overwrite { is_done: bool },
}

/// Where a file is before and after its commit.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Names {
    pub(super) hidden: StoragePath,
    pub(super) visible: StoragePath,
}

/// What is needed to merge a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Small {
    pub(super) length: u64,
    /// The watermark at which it stops waiting for more files.
    pub(super) due: Timestamp,
    pub(super) joint: Joint,
    /// Not in version 1, whose savepoints held files back that their job went on to merge.
    #[serde(default)]
    pub(super) must_exist: bool,
}
