//! Buffer debloating: keeps the records that a barrier must wait behind to a fixed time's worth.

use std::mem;
use std::ops::RangeInclusive;
use std::time::Duration;

/// A sample ends after this part of the target at the latest, so that a slowdown is seen early.
const SAMPLES_PER_TARGET: u32 = 8;

/// Finds how many records can be processed within a target time.
///
/// The limit falls at once, but starts low and at most doubles with each sample, and only while it
/// is what holds the records back. A task seems fast until the buffers after it are full, so a limit
/// that grew any sooner would let in far more than a slow operator further down can take.
#[derive(Debug)]
pub(crate) struct Debloater {
    target: Duration,
    bounds: RangeInclusive<usize>,
    limit: usize,
    sample: Sample,
}

#[derive(Debug, Default)]
struct Sample {
    records: usize,
    busy: Duration,
    has_met_limit: bool,
}

impl Debloater {
    /// The limit starts at the lower of its `bounds`.
    pub(crate) fn new(target: Duration, bounds: RangeInclusive<usize>) -> Self {
        Self { target, limit: *bounds.start(), bounds, sample: Sample::default() }
    }

    /// How many records to let in.
    pub(crate) fn limit(&self) -> usize {
        self.limit
    }

    /// Adds records to the sample. `has_met_limit` says whether the limit has held back others.
    pub(crate) fn count(&mut self, records: usize, has_met_limit: bool) {
        self.sample.records += records;
        self.sample.has_met_limit |= has_met_limit;
    }

    /// Adds time in which the task has worked or was blocked, and adjusts the limit if that
    /// completes the sample.
    pub(crate) fn spend(&mut self, time: Duration) {
        self.sample.busy += time;
        let is_long = self.sample.busy >= self.target / SAMPLES_PER_TARGET;
        if self.sample.records < if is_long { 1 } else { self.limit } {
            return;
        }
        let Sample { records, busy, has_met_limit } = mem::take(&mut self.sample);
        let fitting = records as u128 * self.target.as_nanos() / busy.as_nanos().max(1);
        let ceiling = if has_met_limit { 2 * self.limit } else { self.limit };
        let limit = fitting.min(ceiling as u128) as usize;
        self.limit = limit.clamp(*self.bounds.start(), *self.bounds.end());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLI: Duration = Duration::from_millis(1);

    fn debloater() -> Debloater {
        Debloater::new(100 * MILLI, 1..=4096)
    }

    /// The limit after each of so many rounds, which take as many records as it allows.
    fn under_load(debloater: &mut Debloater, rounds: usize, each: Duration) -> Vec<usize> {
        let round = |_| {
            let records = debloater.limit();
            debloater.count(records, true);
            debloater.spend(each * records as u32);
            debloater.limit()
        };
        (0..rounds).map(round).collect()
    }

    #[test]
    fn the_limit_doubles_until_its_records_take_the_target_time() {
        assert_eq!(under_load(&mut debloater(), 8, MILLI), [2, 4, 8, 16, 32, 64, 100, 100]);
    }

    #[test]
    fn the_limit_follows_a_slowdown_at_once_and_stays_within_its_bounds() {
        let mut debloater = debloater();
        assert_eq!(under_load(&mut debloater, 20, Duration::ZERO).last(), Some(&4096));
        assert_eq!(under_load(&mut debloater, 1, 10 * MILLI), [10]);
        assert_eq!(under_load(&mut debloater, 1, 1000 * MILLI), [1]);
    }

    #[test]
    fn a_trickle_of_records_does_not_raise_the_limit_for_a_later_burst() {
        let mut debloater = debloater();
        under_load(&mut debloater, 3, Duration::ZERO);
        for _ in 0..1000 {
            debloater.count(1, false);
            debloater.spend(Duration::ZERO);
        }
        assert_eq!(debloater.limit(), 8);
    }
}
