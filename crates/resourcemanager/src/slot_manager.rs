//! The SlotManager: the registered workers' slots, and who holds them.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use yarnflow_core::config::keys;
use yarnflow_core::protocol::{SlotReport, Timers};
use yarnflow_core::{AllocationId, Config, Epoch, Failure, FailureKind, WorkerId};

/// The limit where `slotmanager.number-of-slots.max` is unset, far above any real cluster.
const DEFAULT_MAX_SLOTS: u32 = 1_000_000;

/// The size of a job's cluster.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Counts {
    /// The registered workers.
    pub workers: u32,
    /// Their slots.
    pub slots: u32,
    /// Those of them that are not leased.
    pub free_slots: u32,
}

#[derive(Debug)]
pub(crate) struct SlotManager {
    epoch: Epoch,
    slots_per_worker: u32,
    max_slots: u32,
    idle_timeout: Duration,
    workers: BTreeMap<WorkerId, Slots>,
    /// The workers with a free slot, the fullest first, so that the others can become idle.
    with_room: BTreeSet<(u32, WorkerId)>,
    idle: Timers<WorkerId>,
    slots: u32,
    free: u32,
    leases_made: u64,
}

/// One worker's slots.
#[derive(Debug)]
struct Slots {
    report: SlotReport,
    /// Leases that the worker was told of and has not answered. A report may predate them.
    pending: BTreeSet<AllocationId>,
}

impl Slots {
    fn free(&self) -> u32 {
        self.report.slots.saturating_sub((self.report.leases.len() + self.pending.len()) as u32)
    }
}

impl SlotManager {
    pub(crate) fn new(config: &Config, epoch: Epoch) -> Self {
        Self {
            epoch,
            slots_per_worker: config.get(&keys::SLOTS_PER_WORKER).get(),
            max_slots: config.get(&keys::MAX_SLOTS).map_or(DEFAULT_MAX_SLOTS, NonZeroU32::get),
            idle_timeout: config.get(&keys::WORKER_IDLE_TIMEOUT),
            workers: BTreeMap::new(),
            with_room: BTreeSet::new(),
            idle: Timers::default(),
            slots: 0,
            free: 0,
            leases_made: 0,
        }
    }

    pub(crate) fn counts(&self) -> Counts {
        Counts { workers: self.workers.len() as u32, slots: self.slots, free_slots: self.free }
    }

    /// Whether a further worker with this many slots stays within the limit.
    pub(crate) fn admits(&self, slots: u32) -> bool {
        slots <= self.max_slots - self.slots
    }

    /// Starts to count a worker that it [`admits`](Self::admits), with the leases that it reports.
    pub(crate) fn add(&mut self, now: Instant, report: SlotReport) {
        self.insert(now, Slots { report, pending: BTreeSet::new() });
    }

    pub(crate) fn remove(&mut self, worker: &WorkerId) {
        self.take(worker);
        self.idle.cancel(worker);
    }

    /// Takes in a report that was made after the worker had dealt with the `answered` leases.
    pub(crate) fn reconcile(
        &mut self,
        now: Instant,
        report: SlotReport,
        answered: &BTreeSet<AllocationId>,
    ) {
        let Some(mut slots) = self.take(&report.worker) else { return };
        slots.pending.retain(|lease| !answered.contains(lease) && !report.leases.contains(lease));
        if report.version > slots.report.version {
            slots.report = SlotReport { slots: slots.report.slots, ..report };
        }
        self.insert(now, slots);
    }

    /// The leases that `worker` has yet to answer.
    pub(crate) fn pending(&self, worker: &WorkerId) -> BTreeSet<AllocationId> {
        self.workers.get(worker).map(|slots| slots.pending.clone()).unwrap_or_default()
    }

    /// Leases free slots of one worker, if fewer than `required` are leased and any is free.
    pub(crate) fn lease(
        &mut self,
        now: Instant,
        required: u32,
    ) -> Option<(WorkerId, BTreeSet<AllocationId>)> {
        let missing = NonZeroU32::new(required.saturating_sub(self.slots - self.free))?;
        let (free, worker) = self.with_room.first()?.clone();
        let leases: BTreeSet<_> = (0..free.min(missing.get())).map(|_| self.new_lease()).collect();
        let mut slots = self.take(&worker)?;
        slots.pending.extend(&leases);
        self.insert(now, slots);
        Some((worker, leases))
    }

    /// How many workers it takes, beyond the registered ones, to have `required` slots.
    pub(crate) fn workers_missing(&self, required: u32) -> Result<u32, Failure> {
        let Self { slots_per_worker, max_slots, .. } = *self;
        let workers = required.saturating_sub(self.slots).div_ceil(slots_per_worker);
        if self.admits(workers.saturating_mul(slots_per_worker)) {
            return Ok(workers);
        }
        let message = format!(
            "{required} slot(s) on workers of {slots_per_worker} each exceed the limit of \
             {max_slots}; raise `slotmanager.number-of-slots.max`, or lower the parallelism"
        );
        Err(Failure::new(FailureKind::NoResources, message))
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.idle.next()
    }

    /// A worker that has had no lease for too long.
    pub(crate) fn pop_idle(&mut self, now: Instant) -> Option<WorkerId> {
        self.idle.pop(now)
    }

    fn new_lease(&mut self) -> AllocationId {
        self.leases_made += 1;
        let master = (u128::from(self.epoch.application) << 32) | u128::from(self.epoch.attempt);
        AllocationId::from_bits((master << 64) | u128::from(self.leases_made))
    }

    /// Every change is a `take` and an `insert`, which keep the totals and the indexes right.
    fn take(&mut self, worker: &WorkerId) -> Option<Slots> {
        let (worker, slots) = self.workers.remove_entry(worker)?;
        self.with_room.remove(&(slots.free(), worker));
        self.slots -= slots.report.slots;
        self.free -= slots.free();
        Some(slots)
    }

    fn insert(&mut self, now: Instant, slots: Slots) {
        let (worker, free) = (slots.report.worker.clone(), slots.free());
        if free > 0 {
            self.with_room.insert((free, worker.clone()));
        }
        if free < slots.report.slots {
            self.idle.cancel(&worker);
        } else if !self.idle.is_set(&worker) {
            self.idle.set(worker.clone(), now + self.idle_timeout);
        }
        self.slots += slots.report.slots;
        self.free += free;
        self.workers.insert(worker, slots);
    }
}
