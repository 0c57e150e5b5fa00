//! Merges the watermarks of a task's channels into one.

use std::collections::BTreeSet;

use crate::Timestamp;
use crate::halt::Halt;
use crate::operator::{Chain, Signal};

/// What the task tells its chain after an event.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub(super) struct Change {
    watermark: Option<Timestamp>,
    idle: Option<bool>,
}

impl Change {
    /// Tells `chain`, so that the watermark passes while it is active: consumers ignore it otherwise.
    pub(super) fn apply(self, chain: &mut Chain) -> Result<(), Halt> {
        if self.idle == Some(false) {
            chain.signal(Signal::Idle(false))?;
        }
        if let Some(time) = self.watermark {
            chain.signal(Signal::Watermark(time))?;
        }
        if self.idle == Some(true) {
            chain.signal(Signal::Idle(true))?;
        }
        Ok(())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Status {
    Active,
    Idle,
    /// It has sent the highest watermark. Like an idle channel it holds nothing back, and it must
    /// not end time for an idle one that may yet return.
    Ended,
}

/// The minimum over the active channels. An event takes logarithmic time.
///
/// A channel that returns from idleness holds time back at once. Flink's `StatusWatermarkValve`
/// leaves it out until it has caught up, which makes its whole backlog late.
#[derive(Debug)]
pub(super) struct WatermarkValve {
    channels: Vec<(Timestamp, Status)>,
    /// The active channels, by their watermarks.
    active: BTreeSet<(Timestamp, usize)>,
    ended: usize,
    /// The highest watermark of any channel, short of the end.
    highest: Timestamp,
    output: Timestamp,
    idle: bool,
}

impl WatermarkValve {
    /// A valve for so many channels, all active and at the beginning of time.
    pub(super) fn new(channels: usize) -> Self {
        Self {
            channels: vec![(Timestamp::MIN, Status::Active); channels],
            active: (0..channels).map(|channel| (Timestamp::MIN, channel)).collect(),
            ended: 0,
            highest: Timestamp::MIN,
            output: Timestamp::MIN,
            idle: false,
        }
    }

    /// The watermark of all channels together.
    pub(super) fn merged(&self) -> Timestamp {
        self.output
    }

    /// `channel` has sent a watermark. The end of its data counts as [`Timestamp::MAX`].
    pub(super) fn watermark(&mut self, channel: usize, time: Timestamp) -> Change {
        match self.channels[channel] {
            (_, Status::Ended) => Change::default(),
            (last, _) if time == Timestamp::MAX => self.update(channel, last, Status::Ended),
            (last, Status::Active) if time > last => self.update(channel, time, Status::Active),
            _ => Change::default(),
        }
    }

    /// `channel` has become idle, or is no longer.
    pub(super) fn idle(&mut self, channel: usize, idle: bool) -> Change {
        match self.channels[channel] {
            (_, Status::Ended) => Change::default(),
            (last, _) => {
                self.update(channel, last, if idle { Status::Idle } else { Status::Active })
            }
        }
    }

    fn update(&mut self, channel: usize, time: Timestamp, status: Status) -> Change {
        let (last, _) = std::mem::replace(&mut self.channels[channel], (time, status));
        self.active.remove(&(last, channel));
        self.ended += usize::from(status == Status::Ended);
        self.highest = self.highest.max(time);
        if status == Status::Active {
            self.active.insert((time, channel));
        }

        let (output, idle) = self.merge();
        let change = Change {
            watermark: Some(output).filter(|&output| output > self.output),
            idle: Some(idle).filter(|&idle| idle != self.idle),
        };
        (self.output, self.idle) = (output, idle);
        change
    }

    fn merge(&self) -> (Timestamp, bool) {
        match self.active.first() {
            Some(&(lowest, _)) => (self.output.max(lowest), false),
            None if self.ended == self.channels.len() => (Timestamp::MAX, false),
            None => (self.highest, true),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const NOTHING: Change = Change { watermark: None, idle: None };

    fn rises(millis: i64) -> Change {
        Change { watermark: Some(millis.into()), idle: None }
    }

    fn at(times: &[i64]) -> WatermarkValve {
        let mut merged = WatermarkValve::new(times.len());
        (0..).zip(times).for_each(|(channel, &time)| _ = merged.watermark(channel, time.into()));
        merged
    }

    #[test]
    fn an_idle_channel_holds_nothing_back_and_its_watermarks_are_ignored() {
        let mut merged = at(&[5, 20]);
        assert_eq!(merged.idle(0, true), rises(20));
        assert_eq!(merged.watermark(0, 99.into()), NOTHING);
        assert_eq!(merged.idle(1, true), Change { watermark: None, idle: Some(true) });
    }

    #[test]
    fn a_returning_channel_holds_time_back_without_turning_it_back() {
        let mut merged = at(&[5, 20]);
        merged.idle(0, true);
        assert_eq!(merged.idle(0, false), NOTHING);
        assert_eq!(merged.watermark(1, 30.into()), NOTHING);
        assert_eq!(merged.watermark(0, 10.into()), NOTHING);
        assert_eq!(merged.watermark(0, 35.into()), rises(30));
        assert_eq!(merged.watermark(1, 50.into()), rises(35));
    }

    #[test]
    fn the_last_channel_to_go_idle_releases_the_highest_watermark() {
        let mut merged = at(&[5, 20]);
        assert_eq!(merged.idle(1, true), NOTHING);
        assert_eq!(merged.idle(0, true), Change { idle: Some(true), ..rises(20) });
        assert_eq!(merged.idle(0, false), Change { watermark: None, idle: Some(false) });
    }

    #[test]
    fn time_ends_only_when_every_channel_has() {
        let mut merged = at(&[5, 20]);
        merged.idle(0, true);
        let change = merged.watermark(1, Timestamp::MAX);
        assert_eq!(change, Change { watermark: None, idle: Some(true) });
        let change = merged.watermark(0, Timestamp::MAX);
        assert_eq!(change, Change { idle: Some(false), ..rises(i64::MAX) });
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_output_is_the_minimum_of_each_channels_highest(
            events in prop::collection::vec((0usize..4, -50i64..50), 0..60),
        ) {
            let (mut merged, mut highest) = (WatermarkValve::new(4), [i64::MIN; 4]);
            for (channel, time) in events {
                let before = highest.into_iter().min().unwrap();
                highest[channel] = highest[channel].max(time);
                let after = highest.into_iter().min().unwrap();
                let expected = if after > before { rises(after) } else { NOTHING };
                prop_assert_eq!(merged.watermark(channel, time.into()), expected);
            }
        }
    }
}
