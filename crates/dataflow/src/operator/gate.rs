//! Holds a watermark back until its source has looked for splits that could hold older records.

use crate::Timestamp;

/// The watermarks at the last three looks that found no split, the oldest first.
///
/// The look after a watermark may have begun before its records were read. So it is the look after
/// that one which lets the watermark pass.
pub(super) struct Gate([Timestamp; 3]);

impl Gate {
    pub(super) const CLOSED: Self = Self([Timestamp::MIN; 3]);

    /// Notes a look that has found no split, and the `watermark` when the reader heard of it.
    pub(super) fn looked(&mut self, watermark: Timestamp) {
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
    fn a_watermark_passes_at_the_second_look_after_it() {
        let mut gate = Gate::CLOSED;
        let limits = [10, 20, 30, 40].map(|time| {
            gate.looked(Timestamp::from_millis(time));
            gate.limit().as_millis()
        });
        assert_eq!(limits, [i64::MIN, i64::MIN, 10, 20]);
    }
}
