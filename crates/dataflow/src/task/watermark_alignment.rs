//! Aligns the watermarks of a task's inputs while they read a backlog.
//!
//! Readers of a backlog drift apart, and every window between the slowest and the fastest stays
//! open. So a channel that has got ahead is not read for a moment. That is done only where the
//! others are about to catch up: a live stream, a stuck watermark and inputs that cover different
//! times never pause anything.

use std::ops::Range;
use std::time::{Duration, Instant};

use crate::Timestamp;

/// The least time over which the watermark's speed is measured.
const SAMPLE: Duration = Duration::from_millis(50);
/// Event time that runs so much faster than the clock comes from a backlog.
const BACKLOG_SPEED: f64 = 4.0;
/// The leads that are evened out, in the seconds that the other channels need to catch up. A
/// shorter one is the scheduler's doing.
const LEADS: Range<f64> = 0.02..1.0;
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

pub(super) struct WatermarkAlignment {
    /// The task's watermark when its speed was last measured.
    sample: (Instant, Timestamp),
    /// The last two samples' seconds of event time for each second of the clock.
    speeds: [f64; 2],
    /// The paused channels are read again at this time, or at this watermark.
    resume_at: Option<(Instant, Timestamp)>,
}

impl WatermarkAlignment {
    pub(super) fn new(now: Instant) -> Self {
        Self { sample: (now, Timestamp::MIN), speeds: [0.0; 2], resume_at: None }
    }

    /// Whether to pause a channel that has sent `watermark`, when the task's own is `merged`.
    pub(super) fn pause(&mut self, watermark: Timestamp, merged: Timestamp, now: Instant) -> bool {
        let (then, before) = self.sample;
        if before == Timestamp::MIN {
            self.sample = (now, merged);
        } else if now - then >= SAMPLE {
            let speed = seconds_between(before, merged) / (now - then).as_secs_f64();
            self.speeds = [self.speeds[1], speed];
            self.sample = (now, merged);
        }
        // A live stream's watermark may move in steps, each of which makes one sample fast.
        let speed = self.speeds[0].min(self.speeds[1]);
        let pause =
            speed >= BACKLOG_SPEED && LEADS.contains(&(seconds_between(merged, watermark) / speed));
        if pause {
            let (_, goal) = self.resume_at.get_or_insert((now + LONGEST_PAUSE, watermark));
            // The task's watermark cannot pass that of any paused channel.
            *goal = watermark.min(*goal);
        }
        pause
    }

    /// Whether channels are paused that are now to be read again.
    pub(super) fn resume(&mut self, merged: Timestamp, now: impl FnOnce() -> Instant) -> bool {
        let due = |(time, watermark): &mut _| merged >= *watermark || now() >= *time;
        self.resume_at.take_if(due).is_some()
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.resume_at.map(|(time, _)| time)
    }

    /// All channels are being read again, for another reason.
    pub(super) fn forget_pauses(&mut self) {
        self.resume_at = None;
    }
}

fn seconds_between(from: Timestamp, to: Timestamp) -> f64 {
    to.as_millis().saturating_sub(from.as_millis()) as f64 / 1000.0
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An alignment whose watermark has just reached 0 at `speed`, and the time.
    fn running_at(speed: i64) -> (WatermarkAlignment, Instant) {
        let start = Instant::now();
        let mut alignment = WatermarkAlignment::new(start);
        for second in 0..2 {
            let before = Timestamp::from((i64::from(second) - 2) * 1000 * speed);
            assert!(!alignment.pause(before, before, start + second * Duration::from_secs(1)));
        }
        (alignment, start + Duration::from_secs(2))
    }

    fn pauses(speed: i64, lead_millis: i64) -> bool {
        let (mut alignment, now) = running_at(speed);
        alignment.pause(lead_millis.into(), 0.into(), now)
    }

    #[test]
    fn only_a_lead_that_a_backlog_will_soon_make_up_is_paused() {
        assert!(pauses(100, 10_000));
        assert!(!pauses(100, 1000), "the lead is too short to matter");
        assert!(!pauses(100, 200_000), "the inputs cover different times");
        assert!(!pauses(100, i64::MAX), "the channel has ended");
        assert!(!pauses(1, 500), "the stream is live");
        assert!(!pauses(0, 500), "the watermark is stuck");
    }

    #[test]
    fn a_live_watermark_that_moves_in_steps_pauses_nothing() {
        let (mut alignment, start) = running_at(1);
        for tick in 0..100 {
            let step = i64::from(tick / 20) * 1000;
            assert!(!alignment.pause((step + 1000).into(), step.into(), start + tick * SAMPLE));
        }
    }

    #[test]
    fn of_several_paused_channels_the_hindmost_is_waited_for() {
        for leads in [[10_000, 20_000], [20_000, 10_000]] {
            let (mut alignment, now) = running_at(100);
            assert!(leads.iter().all(|&lead| alignment.pause(lead.into(), 0.into(), now)));
            assert!(alignment.resume(10_000.into(), || now));
        }
    }

    #[test]
    fn a_pause_ends_when_the_others_have_caught_up_or_take_too_long() {
        for (merged, waited) in [(10_000, Duration::ZERO), (0, LONGEST_PAUSE)] {
            let (mut alignment, now) = running_at(100);
            assert!(alignment.pause(10_000.into(), 0.into(), now));
            assert!(!alignment.resume(9999.into(), || now));
            assert!(alignment.resume(merged.into(), || now + waited));
            assert_eq!(alignment.deadline(), None);
        }
    }
}
