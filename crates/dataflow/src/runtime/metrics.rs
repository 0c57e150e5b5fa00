//! The counters that operators keep.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

/// A count that only rises, from [`Context::counter`](crate::Context::counter). It starts from 0
/// when the job restarts.
#[derive(Debug, Clone, Default)]
pub struct Counter(Arc<AtomicU64>);

impl Counter {
    /// Raises the count.
    #[inline]
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Ordering::Relaxed);
    }

    pub(crate) fn value(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// The service that holds counters, by operator name and counter name.
#[derive(Debug, Default)]
pub struct Counters(Mutex<BTreeMap<(String, String), Counter>>);

impl Counters {
    pub(crate) fn get(&self, operator: &str, name: &str) -> Counter {
        self.0.lock().entry((operator.to_owned(), name.to_owned())).or_default().clone()
    }

    /// The operator, name and value of every counter.
    pub fn read(&self) -> Vec<(String, String, u64)> {
        let counters = self.0.lock();
        counters
            .iter()
            .map(|((op, name), count)| (op.clone(), name.clone(), count.value()))
            .collect()
    }
}
