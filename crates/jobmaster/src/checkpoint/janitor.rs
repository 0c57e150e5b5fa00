//! Decides which directories are no longer needed.

use std::collections::VecDeque;

use yarnflow_core::CheckpointId;
use yarnflow_storage::StoragePath;

/// How many abandoned savepoints are watched for late files.
const MAX_ABANDONED: usize = 64;

/// What to remove.
///
/// It says what stays, not what goes, so each sweep also takes whatever a slow worker has written
/// since the last one, and whatever that one failed to remove.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sweep {
    /// Checkpoints after this one are left alone.
    pub through: CheckpointId,
    /// The checkpoints that stay.
    pub keep: Vec<CheckpointId>,
    /// The directories of savepoints that nobody was told of.
    pub savepoints: Vec<StoragePath>,
}

impl Sweep {
    /// Whether this checkpoint goes.
    pub fn removes(&self, id: CheckpointId) -> bool {
        id <= self.through && !self.keep.contains(&id)
    }
}

/// Keeps the newest checkpoints, and asks for one sweep at a time.
#[derive(Debug, Default)]
pub(super) struct Janitor {
    retained: VecDeque<CheckpointId>,
    limit: usize,
    /// The newest id that is either published or given up.
    last_finished: CheckpointId,
    /// Abandoned savepoints that a task may still be writing to.
    abandoned: VecDeque<StoragePath>,
    /// Savepoints that need only one more removal.
    obsolete: Vec<StoragePath>,
    dirty: bool,
    sweeping: bool,
}

impl Janitor {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    /// Takes over what earlier masters left: `retained`, and debris up to `last_finished`.
    pub(super) fn adopt(&mut self, retained: Vec<CheckpointId>, last_finished: CheckpointId) {
        self.retained = retained.into();
        self.last_finished = last_finished;
    }

    /// Notes a published checkpoint, which displaces the oldest if it is a point to recover from.
    pub(super) fn completed(&mut self, id: CheckpointId, recoverable: bool) {
        if recoverable {
            self.retained.push_back(id);
            self.retained.drain(..self.retained.len().saturating_sub(self.limit));
        }
        // Every task has answered a later barrier, so none still writes for an earlier one.
        self.obsolete.extend(self.abandoned.drain(..));
        self.last_finished = id;
        self.dirty = true;
    }

    /// Notes a checkpoint that was given up, with its directory if it is a savepoint.
    pub(super) fn aborted(&mut self, id: CheckpointId, savepoint: Option<StoragePath>) {
        self.abandoned.extend(savepoint);
        if self.abandoned.len() > MAX_ABANDONED {
            self.obsolete.extend(self.abandoned.pop_front());
        }
        self.last_finished = id;
        self.dirty = true;
    }

    /// Notes a complete savepoint that a later one has replaced.
    pub(super) fn superseded(&mut self, savepoint: StoragePath) {
        self.obsolete.push(savepoint);
    }

    /// Notes that files may have appeared for a checkpoint that was given up.
    pub(super) fn suspect_late_files(&mut self) {
        self.dirty = true;
    }

    /// The sweep to start now, if one is needed and none is under way.
    pub(super) fn next_sweep(&mut self) -> Option<Sweep> {
        if !self.dirty || self.sweeping {
            return None;
        }
        (self.dirty, self.sweeping) = (false, true);
        let sweep = self.sweep(true);
        self.obsolete.clear();
        Some(sweep)
    }

    pub(super) fn swept(&mut self) {
        self.sweeping = false;
    }

    pub(super) fn sweep(&self, keep_retained: bool) -> Sweep {
        Sweep {
            through: self.last_finished,
            keep: self.retained.iter().copied().filter(|_| keep_retained).collect(),
            savepoints: self.abandoned.iter().chain(&self.obsolete).cloned().collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::path;

    #[test]
    fn a_sweep_spares_the_newest_checkpoints_and_any_in_progress() {
        let mut janitor = Janitor::new(2);
        (1..=3).for_each(|id| janitor.completed(CheckpointId(id), true));
        janitor.aborted(CheckpointId(4), None);
        let sweep = janitor.next_sweep().unwrap();
        assert!((1..=5).filter(|&id| sweep.removes(CheckpointId(id))).eq([1, 4]));
    }

    #[test]
    fn reasons_that_arise_during_a_sweep_lead_to_one_more() {
        let mut janitor = Janitor::new(1);
        janitor.aborted(CheckpointId(1), None);
        assert!(janitor.next_sweep().is_some());
        (0..3).for_each(|_| janitor.suspect_late_files());
        assert_eq!(janitor.next_sweep(), None);
        janitor.swept();
        assert!(janitor.next_sweep().is_some());
        janitor.swept();
        assert_eq!(janitor.next_sweep(), None);
    }

    #[test]
    fn an_abandoned_savepoint_is_watched_until_a_later_barrier_is_answered() {
        let mut janitor = Janitor::new(1);
        let savepoints = |janitor: &mut Janitor| {
            janitor.swept();
            janitor.next_sweep().unwrap().savepoints
        };
        janitor.aborted(CheckpointId(1), Some(path("/s")));
        assert_eq!(savepoints(&mut janitor), [path("/s")]);
        janitor.completed(CheckpointId(2), true);
        assert_eq!(savepoints(&mut janitor), [path("/s")]);
        janitor.completed(CheckpointId(3), true);
        assert_eq!(savepoints(&mut janitor), []);
    }
}
