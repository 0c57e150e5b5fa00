//! Processing time that a test controls.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use crate::Timestamp;

/// The service that replaces the machine's clock.
pub(crate) struct ManualClock(AtomicI64);

impl ManualClock {
    pub(crate) fn at(time: Timestamp) -> Self {
        Self(time.as_millis().into())
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.0.load(Ordering::Relaxed).into()
    }

    pub(crate) fn advance(&self, duration: Duration) {
        self.0.store((self.now() + duration).as_millis(), Ordering::Relaxed);
    }
}
