//! Whether a job can start from a checkpoint, as far as its graph tells.

use std::collections::{BTreeSet, HashSet};

use yarnflow_core::config::keys;
use yarnflow_core::{Displaced, JobGraph};

use crate::Manifest;

/// Why a job cannot start from a checkpoint.
#[derive(Debug, thiserror::Error)]
pub enum IncompatibleCheckpoint {
    /// The keys are spread over another number of groups.
    #[error(
        "it has {stored} key groups and the job has {planned}; set `{}` to {stored}",
        keys::KEY_GROUPS.name()
    )]
    KeyGroups {
        /// The checkpoint's.
        stored: u32,
        /// The job's.
        planned: u32,
    },
    /// State could reach the wrong operator.
    #[error(transparent)]
    Displaced(#[from] Displaced),
    /// These operators have state, and are not in the job.
    #[error(
        "it holds state of {0}, which the job no longer has; to drop that state, pass \
         `--allowNonRestoredState` or set `{key}`",
        key = keys::ALLOW_UNCLAIMED_STATE.name()
    )]
    Unclaimed(String),
}

impl Manifest {
    /// Checks the state against `graph`. Returns a warning if some of it would be dropped.
    pub fn check_fit(
        &self,
        graph: &JobGraph,
        may_drop: bool,
    ) -> Result<Option<String>, IncompatibleCheckpoint> {
        if self.key_groups != graph.key_groups {
            return Err(IncompatibleCheckpoint::KeyGroups {
                stored: self.key_groups,
                planned: graph.key_groups,
            });
        }
        let labels = self.parts.iter().map(|part| &part.label);
        self.positions.check(labels.clone(), graph)?;
        let claimed: HashSet<_> = graph.operators().map(|operator| operator.id).collect();
        let names: BTreeSet<_> = labels
            .filter(|label| !claimed.contains(&label.operator))
            .map(|label| format!("operator `{}` ({})", label.operator_name, label.operator))
            .collect();
        if names.is_empty() {
            return Ok(None);
        }
        let names = Vec::from_iter(names).join(" and ");
        if !may_drop {
            return Err(IncompatibleCheckpoint::Unclaimed(names));
        }
        Ok(Some(format!("dropping the state of {names}, which the job no longer has")))
    }
}
