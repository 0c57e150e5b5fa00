//! Holds a watermark back until its source has run a discovery for splits that could hold older records.

use crate::Timestamp;

/// The watermarks at the last three discoveries that found no split, the oldest first.
///
/// The discovery after a watermark may have begun before its records were read. So it is the discovery after
/// that one which lets the watermark pass.
pub(super) struct Gate([Timestamp; 3]);

impl Gate {
    pub(super) const CLOSED: Self = Self([Timestamp::MIN; 3]);

    /// Notes a discovery that has found no split, and the `watermark` when the reader heard of it.
    pub(super) fn found_no_split(&mut self, watermark: Timestamp) {
        let [_, older, newer] = self.0;
        self.0 = [older, newer, watermark];
    }

    /// The highest watermark that may pass.
    pub(super) fn limit(&self) -> Timestamp {
        self.0[0]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_watermark_passes_at_the_second_discovery_after_it() {
        let mut gate = Gate::CLOSED;
        let limits = [10, 20, 30, 40].map(|time| {
            gate.found_no_split(Timestamp::from_millis(time));
            gate.limit().as_millis()
        });
        assert_eq!(limits, [i64::MIN, i64::MIN, 10, 20]);
    }
}
