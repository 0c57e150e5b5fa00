//! Keeps some partitions of a backlog from starving the others.
//!
//! A broker fills a fetch from the partitions that are named first, and librdkafka names them in the
//! same order whenever its queue has been full. The others would hold the watermark back, and might
//! expire unread. So partitions that have had a turn are paused while any other waits for one.

use std::time::{Duration, Instant};

/// How long the others stay paused for a partition that does not deliver.
const WAIT: Duration = Duration::from_secs(1);
/// After that nothing is paused for this long: its broker is down, or a transaction is open in it.
const PAUSE_COOLDOWN: Duration = Duration::from_secs(30);

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Action {
    GoOn,
    /// Pause the partitions that have delivered in this round.
    Pause,
    /// Resume all, and begin a round.
    Resume,
}

pub(super) struct Turns {
    length: usize,
    /// The bytes of this turn so far.
    read: usize,
    has_paused: bool,
    busy_at: Instant,
    cooldown_until: Instant,
}

impl Turns {
    /// Turns of `length` bytes.
    pub(super) fn new(length: usize, now: Instant) -> Self {
        Self { length, read: 0, has_paused: false, busy_at: now, cooldown_until: now }
    }

    /// When the queue last had more than was taken from it. Until then a partition may only have
    /// been waiting for its turn.
    pub(super) fn busy_at(&self) -> Instant {
        self.busy_at
    }

    /// What to do after `bytes` were taken from the queue. `is_any_waiting` says whether a partition
    /// has messages and has delivered none in this round.
    pub(super) fn after(
        &mut self,
        bytes: usize,
        is_dry: bool,
        now: Instant,
        is_any_waiting: impl FnOnce() -> bool,
    ) -> Action {
        self.read += bytes;
        if !is_dry {
            self.busy_at = now;
        }
        let action = match (is_dry, self.has_paused) {
            (false, _) if self.read < self.length => return Action::GoOn,
            (true, false) => return Action::GoOn,
            _ if now < self.cooldown_until || !is_any_waiting() => Action::Resume,
            (false, _) => Action::Pause,
            (true, true) if now < self.busy_at + WAIT => return Action::GoOn,
            (true, true) => {
                self.cooldown_until = now + PAUSE_COOLDOWN;
                Action::Resume
            }
        };
        (self.read, self.has_paused) = (0, action == Action::Pause);
        action
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_turn_pauses_only_for_a_partition_that_waits_and_only_until_none_does() {
        let now = Instant::now();
        let mut turns = Turns::new(10, now);
        assert_eq!(turns.after(10, false, now, || false), Action::Resume);
        assert_eq!(turns.after(9, false, now, || true), Action::GoOn);
        assert_eq!(turns.after(1, false, now, || true), Action::Pause);
        assert_eq!(turns.after(0, true, now, || true), Action::GoOn);
        assert_eq!(turns.after(1, true, now, || false), Action::Resume);
    }

    #[test]
    fn a_reader_that_keeps_up_pauses_nothing() {
        let now = Instant::now();
        assert_eq!(Turns::new(10, now).after(99, true, now, || true), Action::GoOn);
    }

    #[test]
    fn a_partition_that_does_not_deliver_holds_the_others_up_briefly_and_seldom() {
        let now = Instant::now();
        let mut turns = Turns::new(10, now);
        assert_eq!(turns.after(10, false, now, || true), Action::Pause);
        assert_eq!(turns.after(0, true, now + WAIT, || true), Action::Resume);
        assert_eq!(turns.after(10, false, now + PAUSE_COOLDOWN, || true), Action::Resume);
        assert_eq!(turns.after(10, false, now + WAIT + PAUSE_COOLDOWN, || true), Action::Pause);
    }
}
