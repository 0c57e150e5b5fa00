//! Waiting for a condition.

use std::thread;
use std::time::{Duration, Instant};

/// Long enough for a busy machine with two cores; only a failing test waits this long.
const WAIT_TIMEOUT: Duration = Duration::from_secs(180);
const INTERVAL: Duration = Duration::from_millis(100);

/// Calls `probe` until it gives a value.
///
/// # Panics
///
/// After three minutes, naming `what` it waited for.
#[track_caller]
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    let Some(value) = poll(probe) else {
        panic!("gave up waiting for {what} after {WAIT_TIMEOUT:?}")
    };
    value
}

pub(crate) fn poll<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + WAIT_TIMEOUT;
    while Instant::now() < deadline {
        if let Some(value) = probe() {
            return Some(value);
        }
        thread::sleep(INTERVAL);
    }
    None
}
