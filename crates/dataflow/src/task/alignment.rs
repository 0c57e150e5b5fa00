//! Decides when a barrier has arrived on all of a task's channels.

use yarnflow_core::CheckpointId;

/// What a task does about a barrier that it has just read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    /// Nothing: its checkpoint is over.
    Ignore,
    /// Read every channel but this one. Any earlier alignment is given up.
    Begin,
    /// Stop reading this channel too.
    Hold,
    /// Take the snapshot, and read every channel again.
    Complete,
}

/// Counts the barriers of the newest checkpoint.
///
/// A held channel delivers nothing, so a count is enough. Channels that have ended still carry
/// barriers, so they count like any other.
#[derive(Debug)]
pub(super) struct Alignment {
    channels: usize,
    /// The newest checkpoint that this task has heard of.
    newest: Option<CheckpointId>,
    /// How many of its barriers are still awaited.
    missing: usize,
}

impl Alignment {
    /// A task without inputs gets its barriers from the master, which counts as one channel.
    pub(super) fn new(channels: usize) -> Self {
        Self { channels: channels.max(1), newest: None, missing: 0 }
    }

    /// Whether some channels have delivered a barrier, and others not yet.
    pub(super) fn is_under_way(&self) -> bool {
        self.missing > 0
    }

    pub(super) fn barrier(&mut self, id: CheckpointId) -> Verdict {
        let first = Some(id) > self.newest;
        if first {
            (self.newest, self.missing) = (Some(id), self.channels);
        } else if Some(id) < self.newest || self.missing == 0 {
            return Verdict::Ignore;
        }
        self.missing -= 1;
        match self.missing {
            0 => Verdict::Complete,
            _ if first => Verdict::Begin,
            _ => Verdict::Hold,
        }
    }

    /// Gives up `id` and all before it. Returns whether to read every channel again.
    pub(super) fn abort(&mut self, id: CheckpointId) -> bool {
        if Some(id) < self.newest {
            return false;
        }
        self.newest = Some(id);
        std::mem::take(&mut self.missing) > 0
    }
}

#[cfg(test)]
mod tests {
    use super::Verdict::{Begin, Complete, Hold, Ignore};
    use super::*;

    fn read<const N: usize>(alignment: &mut Alignment, ids: [u64; N]) -> [Verdict; N] {
        ids.map(|id| alignment.barrier(CheckpointId(id)))
    }

    #[test]
    fn a_checkpoint_completes_with_the_barrier_of_the_last_channel() {
        let verdicts = read(&mut Alignment::new(3), [1, 1, 1, 2, 2, 2]);
        assert_eq!(verdicts, [Begin, Hold, Complete, Begin, Hold, Complete]);
    }

    #[test]
    fn a_task_without_inputs_takes_each_checkpoint_once() {
        assert_eq!(read(&mut Alignment::new(0), [1, 1, 2]), [Complete, Ignore, Complete]);
    }

    #[test]
    fn a_newer_barrier_overtakes_and_the_older_is_then_ignored() {
        let verdicts = read(&mut Alignment::new(3), [1, 2, 1, 2, 2]);
        assert_eq!(verdicts, [Begin, Begin, Ignore, Hold, Complete]);
    }

    #[test]
    fn an_abort_frees_the_channels_and_silences_the_remaining_barriers() {
        let mut alignment = Alignment::new(2);
        assert_eq!(read(&mut alignment, [1]), [Begin]);
        assert!(alignment.abort(CheckpointId(1)));
        assert_eq!(read(&mut alignment, [1]), [Ignore]);
    }

    #[test]
    fn an_abort_may_arrive_before_its_barriers() {
        let mut alignment = Alignment::new(2);
        assert!(!alignment.abort(CheckpointId(2)));
        assert_eq!(read(&mut alignment, [1, 2, 2, 3]), [Ignore, Ignore, Ignore, Begin]);
    }

    #[test]
    fn a_late_abort_leaves_a_newer_alignment_alone() {
        let mut alignment = Alignment::new(2);
        assert_eq!(read(&mut alignment, [2]), [Begin]);
        assert!(!alignment.abort(CheckpointId(1)));
        assert_eq!(read(&mut alignment, [2]), [Complete]);
    }
}
