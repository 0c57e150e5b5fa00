//! How other threads reach a task in the middle of a batch.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

/// Requests that operators look at after every record, so that slow user code delays neither
/// cancellation nor output by a whole batch. Looking costs one load.
#[derive(Debug, Default)]
pub struct Interrupts {
    count: AtomicU32,
    canceled: AtomicBool,
}

impl Interrupts {
    /// Makes busy operators send their partly filled batches.
    pub fn request_flush(&self) {
        self.count.fetch_add(1, Ordering::Release);
    }

    /// Makes the operators stop with [`Halt::Canceled`](crate::runtime::Halt::Canceled).
    pub fn cancel(&self) {
        self.canceled.store(true, Ordering::Relaxed);
        self.count.fetch_add(1, Ordering::Release);
    }

    /// Whether [`cancel`](Self::cancel) was called.
    pub fn is_canceled(&self) -> bool {
        self.canceled.load(Ordering::Relaxed)
    }

    /// Changes with every request.
    #[inline]
    pub(crate) fn count(&self) -> u32 {
        self.count.load(Ordering::Acquire)
    }
}
