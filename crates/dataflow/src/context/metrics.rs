//! What the operators of a task measure. Only a job's own counters are touched for each record.
//!
//! What runs for each batch is never inlined, so that `cargo xtask bench metrics` can count it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::time::Instant;

use parking_lot::Mutex;
use yarnflow_core::OperatorId;
use yarnflow_core::metrics::{Laggard, OperatorSample};

use crate::Timestamp;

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

    /// For the counts that also fall.
    pub(crate) fn set(&self, count: u64) {
        self.0.store(count, Ordering::Relaxed);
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

    /// The sum of all operators' counters of that name.
    pub fn sum(&self, name: &str) -> u64 {
        let counters = self.0.lock();
        counters
            .iter()
            .filter(|((_, found), _)| found == name)
            .map(|(_, count)| count.value())
            .sum()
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

/// The service through which other threads see one task's operators.
#[derive(Debug, Default)]
pub struct Gauges {
    operators: Mutex<Vec<(OperatorId, Arc<OperatorGauges>)>>,
    /// The splits of the task's reader that have not ended.
    splits: Mutex<BTreeMap<SplitId, String>>,
}

impl Gauges {
    pub(crate) fn add(&self, id: OperatorId, operator: &Arc<OperatorGauges>) {
        self.operators.lock().push((id, Arc::clone(operator)));
    }

    pub(crate) fn split_added(&self, id: SplitId, name: String) {
        self.splits.lock().insert(id, name);
    }

    pub(crate) fn split_ended(&self, id: SplitId) {
        self.splits.lock().remove(&id);
    }

    /// The operators that are open.
    pub fn read(&self) -> Vec<OperatorSample> {
        let known = |time: Timestamp| (time != Timestamp::MIN).then_some(time.as_millis());
        let sample = |(id, operator): &(OperatorId, Arc<OperatorGauges>)| OperatorSample {
            id: *id,
            records_in: operator.records_in.load(Ordering::Relaxed),
            watermark: known(operator.watermark.load(Ordering::Relaxed).into()),
            laggard: operator.slowest.lock().map(|(slowest, since)| Laggard {
                split: slowest.split.and_then(|split| self.splits.lock().get(&split).cloned()),
                watermark: known(slowest.watermark),
                stalled: since.elapsed(),
                silent: slowest.silent,
            }),
        };
        self.operators.lock().iter().map(sample).collect()
    }
}

/// Names a split within one reader.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct SplitId(pub(crate) u64);

/// The input for which an operator's watermarks wait.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Slowest {
    pub(crate) split: Option<SplitId>,
    pub(crate) watermark: Timestamp,
    pub(crate) silent: bool,
}

/// What one operator shows. Only its task writes to it.
#[derive(Debug)]
pub(crate) struct OperatorGauges {
    records_in: AtomicU64,
    watermark: AtomicI64,
    slowest: Mutex<Option<(Slowest, Instant)>>,
}

impl Default for OperatorGauges {
    fn default() -> Self {
        let watermark = AtomicI64::new(Timestamp::MIN.as_millis());
        Self { records_in: AtomicU64::new(0), watermark, slowest: Mutex::new(None) }
    }
}

impl OperatorGauges {
    #[inline(never)]
    pub(crate) fn received(&self, records: usize) {
        // With one writer, this spares the locked instruction of `fetch_add`.
        let total = self.records_in.load(Ordering::Relaxed).wrapping_add(records as u64);
        self.records_in.store(total, Ordering::Relaxed);
    }

    #[inline(never)]
    pub(crate) fn emitted(&self, watermark: Timestamp) {
        self.watermark.store(watermark.as_millis(), Ordering::Relaxed);
    }

    pub(crate) fn waits_for(&self, slowest: Option<Slowest>) {
        let mut known = self.slowest.lock();
        *known = slowest.map(|new| match *known {
            Some((old, since)) if (old.split, old.watermark) == (new.split, new.watermark) => {
                (new, since)
            }
            _ => (new, Instant::now()),
        });
    }
}
