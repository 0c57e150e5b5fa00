//! What dead applications have left.

use serde::{Deserialize, Serialize};
use yarnflow_yarn::{Leftover, LeftoverKind};

/// A file or directory that no job needs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Garbage {
    /// Its URL.
    pub path: String,
    /// What the path holds.
    pub kind: GarbageKind,
    /// Why it could not be removed.
    pub failure: Option<String>,
}

/// What a piece of [`Garbage`] is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum GarbageKind {
    /// The files of an application that has ended, or was never submitted.
    Staging,
    /// An uploaded executable that no application uses.
    Executable,
    /// The records of a [job key](crate::Job::key) that has nothing to resume from.
    Key,
    /// The checkpoints that a job left in the default directory, once they are older than
    /// `yarnflow.gc.checkpoint-age`.
    Checkpoints,
    /// The record of a [request id](crate::Job::request_id), at the same age.
    Request,
    /// The log of upgrades that are over, or the files that a failed job has kept for one.
    Upgrade,
}

impl Garbage {
    pub(crate) fn of(leftover: &Leftover, failure: Option<String>) -> Self {
        let kind = match leftover.kind {
            LeftoverKind::Staging(_) => GarbageKind::Staging,
            LeftoverKind::Executable => GarbageKind::Executable,
            LeftoverKind::Key => GarbageKind::Key,
            LeftoverKind::Checkpoints => GarbageKind::Checkpoints,
            LeftoverKind::Request => GarbageKind::Request,
            LeftoverKind::Upgrade => GarbageKind::Upgrade,
        };
        Self { path: leftover.path.to_string(), kind, failure }
    }
}
