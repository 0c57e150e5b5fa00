//! A worker's slots. Each goes from free to offered to accepted, and its lease then ends.

use std::collections::BTreeSet;
use std::time::Instant;

use yarnflow_core::protocol::{HeldSlots, SlotReport, Timers, Tombstones};
use yarnflow_core::{AllocationId, WorkerId};

pub(super) type Leases = BTreeSet<AllocationId>;

#[derive(Debug)]
pub(super) struct SlotTable {
    report: SlotReport,
    /// The leases that the SlotPool has not yet listed as held.
    offered: Leases,
    /// When each offered lease lapses, unless tasks are deployed to it.
    expiry: Timers<AllocationId>,
    /// Leases that are over, which a request that was long on its way must not bring back.
    ended: Tombstones<AllocationId>,
    /// The version of the SlotPool's newest list.
    held_version: u64,
}

impl SlotTable {
    pub(super) fn new(worker: WorkerId, slots: u32) -> Self {
        Self {
            report: SlotReport { worker, version: 0, slots, leases: Leases::new() },
            offered: Leases::new(),
            expiry: Timers::default(),
            ended: Tombstones::default(),
            held_version: 0,
        }
    }

    pub(super) fn report(&self) -> &SlotReport {
        &self.report
    }

    pub(super) fn offered(&self) -> &Leases {
        &self.offered
    }

    /// Leases a free slot until `expiry`. Without one, the lease is over before it began.
    pub(super) fn reserve(&mut self, lease: AllocationId, expiry: Instant) {
        if self.report.leases.contains(&lease) || self.ended.contains(&lease) {
            return;
        }
        if self.report.leases.len() >= self.report.slots as usize {
            self.ended.insert(lease);
            return;
        }
        self.report.leases.insert(lease);
        self.report.version += 1;
        self.offered.insert(lease);
        self.expiry.set(lease, expiry);
    }

    /// Keeps a lease to which tasks were deployed.
    ///
    /// It still counts as offered: a list from before its acceptance may be yet to arrive, and
    /// must not end it.
    pub(super) fn claim(&mut self, lease: AllocationId) {
        self.expiry.cancel(&lease);
    }

    /// Accepts the leases that the SlotPool lists, and returns those that it no longer does.
    pub(super) fn reconcile(&mut self, held: &HeldSlots) -> Leases {
        if held.version < self.held_version {
            return Leases::new();
        }
        self.held_version = held.version;
        for lease in &held.allocations {
            self.offered.remove(lease);
            self.expiry.cancel(lease);
        }
        &(&self.report.leases - &self.offered) - &held.allocations
    }

    /// Frees a slot. Returns whether the lease had one.
    pub(super) fn end(&mut self, lease: AllocationId) -> bool {
        let was_live = self.report.leases.remove(&lease);
        self.report.version += u64::from(was_live);
        self.offered.remove(&lease);
        self.expiry.cancel(&lease);
        self.ended.insert(lease);
        was_live
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.expiry.next()
    }

    /// The leases that the job has not accepted in time.
    pub(super) fn lapsed(&mut self, now: Instant) -> Leases {
        std::iter::from_fn(|| self.expiry.pop(now)).collect()
    }
}
