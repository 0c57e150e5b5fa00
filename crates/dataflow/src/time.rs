//! Points in event time and processing time.

use std::fmt;
use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime};

use serde::Serialize;

pub(crate) const MILLIS_PER_DAY: i128 = 86_400_000;

/// Milliseconds since 1970-01-01 UTC, negative before that. Arithmetic on it saturates.
///
/// It is written as that number, and is also read from ISO-8601 and SQL text.
///
/// ```
/// # use yarnflow_dataflow::Timestamp;
/// assert_eq!("1970-01-01 00:00:01".parse(), Ok(Timestamp::from_millis(1000)));
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Timestamp(i64);

impl Timestamp {
    /// The watermark before any other, and the time of a record that has none.
    pub const MIN: Self = Self(i64::MIN);
    /// The watermark at the end of the input.
    pub const MAX: Self = Self(i64::MAX);

    /// The time so many milliseconds after 1970 began.
    #[inline]
    pub const fn from_millis(millis: i64) -> Self {
        Self(millis)
    }

    /// The milliseconds since 1970 began.
    #[inline]
    pub const fn as_millis(self) -> i64 {
        self.0
    }

    /// The time on this machine's clock.
    pub fn now() -> Self {
        SystemTime::now().into()
    }
}

impl From<i64> for Timestamp {
    #[inline]
    fn from(millis: i64) -> Self {
        Self(millis)
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        match time.duration_since(SystemTime::UNIX_EPOCH) {
            Ok(after) => Self(0) + after,
            Err(before) => Self(0) - before.duration(),
        }
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    #[inline]
    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(millis(duration)))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    #[inline]
    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(millis(duration)))
    }
}

/// Writes the milliseconds.
impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[inline]
pub(crate) fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}
