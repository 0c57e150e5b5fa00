//! Times as replies give them: milliseconds since 1970.

use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

pub(crate) fn millis(time: SystemTime) -> i64 {
    length(time.duration_since(UNIX_EPOCH).unwrap_or_default())
}

/// An instant has the same time in every reply, because the two clocks are compared only once.
pub(crate) fn millis_at(instant: Instant) -> i64 {
    static ANCHOR: LazyLock<(Instant, SystemTime)> =
        LazyLock::new(|| (Instant::now(), SystemTime::now()));
    let (anchor, time) = *ANCHOR;
    millis(time + instant.saturating_duration_since(anchor) - anchor.duration_since(instant))
}

pub(crate) fn length(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}
