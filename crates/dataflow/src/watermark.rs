//! How a stream judges the progress of event time.

use std::time::Duration;

use crate::Timestamp;

/// Judges, from the records of one split, how far event time has come.
pub trait WatermarkGenerator<T>: Clone + Send + Sync + 'static {
    /// Sees a record and its time, unless that is more than `yarnflow.watermark.max-ahead` after
    /// the clock's.
    fn observe(&mut self, record: &T, time: Timestamp);

    /// The latest time for which no further record is expected. It is asked every
    /// `pipeline.auto-watermark-interval`, and an answer below an earlier one has no effect.
    fn watermark(&mut self) -> Timestamp;
}

/// The watermarks of [`Stream::event_time`](crate::Stream::event_time).
#[derive(Debug, Clone)]
pub struct Watermarks<G = BoundedDisorder> {
    pub(crate) generator: G,
    pub(crate) idle_after: Option<Duration>,
}

impl Watermarks {
    /// For records that are at most `disorder` older than the newest one before them in their split.
    pub fn bounded(disorder: Duration) -> Self {
        Self::custom(BoundedDisorder { disorder, newest: Timestamp::MIN })
    }

    /// For records whose time never decreases within a split.
    pub fn ascending() -> Self {
        Self::bounded(Duration::ZERO)
    }
}

impl<G> Watermarks<G> {
    /// From a generator of your own. Each split gets a clone.
    pub fn custom(generator: G) -> Self {
        Self { generator, idle_after: None }
    }

    /// Lets event time pass a split that has had no record for `timeout`. Time in which the task
    /// was blocked does not count.
    #[must_use]
    pub fn idle_after(self, timeout: Duration) -> Self {
        Self { idle_after: Some(timeout), ..self }
    }
}

/// The generator of [`Watermarks::bounded`].
#[derive(Debug, Clone)]
pub struct BoundedDisorder {
    disorder: Duration,
    newest: Timestamp,
}

impl<T> WatermarkGenerator<T> for BoundedDisorder {
    #[inline]
    fn observe(&mut self, _: &T, time: Timestamp) {
        self.newest = self.newest.max(time);
    }

    fn watermark(&mut self) -> Timestamp {
        self.newest - self.disorder - Duration::from_millis(1)
    }
}
