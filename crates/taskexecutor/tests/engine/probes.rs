//! Operators that a test can watch and hold up.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use yarnflow_dataflow::{Context, Data, Result, Sink, SinkWriter, Timestamp};

pub(crate) const WAIT_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) fn wait_until(what: &str, condition: impl Fn() -> bool) {
    let deadline = Instant::now() + WAIT_TIMEOUT;
    while !condition() {
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        thread::sleep(Duration::from_millis(1));
    }
}

/// Counts the records that reach it, and blocks them while a test holds its lock for writing.
#[derive(Clone, Default)]
pub(crate) struct Turnstile {
    reached: Arc<AtomicU64>,
    has_blocked: Arc<AtomicBool>,
    pub(crate) lock: Arc<RwLock<()>>,
}

impl Turnstile {
    pub(crate) fn pass(&self) {
        self.reached.fetch_add(1, Ordering::Relaxed);
        if self.lock.try_read().is_none() {
            self.has_blocked.store(true, Ordering::Relaxed);
            drop(self.lock.read());
        }
    }

    pub(crate) fn wait_until_blocked(&self) {
        wait_until("a task is blocked", || self.has_blocked.load(Ordering::Relaxed));
    }

    pub(crate) fn reached(&self) -> u64 {
        self.reached.load(Ordering::Relaxed)
    }
}

/// A sink that commits in two phases. A restore commits records again, as with any sink.
#[derive(Clone)]
pub(crate) struct Ledger<T> {
    pub(crate) turnstile: Turnstile,
    committed: Arc<Mutex<Vec<T>>>,
    written: Vec<T>,
}

impl<T: Data + Ord> Ledger<T> {
    pub(crate) fn new() -> Self {
        Self { turnstile: Turnstile::default(), committed: Arc::default(), written: Vec::new() }
    }

    /// Takes what has been committed, sorted.
    pub(crate) fn take(&self) -> Vec<T> {
        let mut records = mem::take(&mut *self.committed.lock());
        records.sort();
        records
    }
}

impl<T: Data + Sync> Sink<T> for Ledger<T> {
    type Writer = Self;

    fn name(&self) -> &str {
        "ledger"
    }

    fn open(&self, _: &Context) -> Result<Self> {
        Ok(self.clone())
    }
}

impl<T: Data> SinkWriter<T> for Ledger<T> {
    type Committable = Vec<T>;

    fn write(&mut self, record: T, _: Option<Timestamp>) -> Result<()> {
        self.turnstile.pass();
        self.written.push(record);
        Ok(())
    }

    fn prepare(&mut self) -> Result<Vec<Vec<T>>> {
        Ok(vec![mem::take(&mut self.written)])
    }

    fn commit(&mut self, records: Vec<T>) -> Result<()> {
        self.committed.lock().extend(records);
        Ok(())
    }
}
