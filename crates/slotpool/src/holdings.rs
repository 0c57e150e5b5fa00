//! Which slots the job holds, on which workers.

use std::collections::{BTreeMap, BTreeSet};

use yarnflow_core::protocol::{HeldSlots, Liveness, Tombstones, WorkerInfo};
use yarnflow_core::{AllocationId, WorkerId};

/// The registered workers and their slots. A held slot is either in use or idle.
#[derive(Debug, Default)]
pub(crate) struct Holdings {
    workers: BTreeMap<WorkerId, Worker>,
    in_use: BTreeMap<AllocationId, WorkerId>,
    idle: BTreeMap<AllocationId, WorkerId>,
    /// Leases that are over, which an offer that was long on its way must not bring back.
    ended: Tombstones<AllocationId>,
    version: u64,
}

#[derive(Debug)]
pub(crate) struct Worker {
    pub(crate) info: WorkerInfo,
    pub(crate) liveness: Liveness,
    pub(crate) in_use: BTreeSet<AllocationId>,
    idle: BTreeSet<AllocationId>,
}

impl Holdings {
    pub(crate) fn in_use(&self) -> u32 {
        self.in_use.len() as u32
    }

    pub(crate) fn workers(&self) -> impl Iterator<Item = &Worker> {
        self.workers.values()
    }

    pub(crate) fn worker(&mut self, id: &WorkerId) -> Option<&mut Worker> {
        self.workers.get_mut(id)
    }

    pub(crate) fn owner(&self, allocation: AllocationId) -> Option<&WorkerInfo> {
        let id = self.in_use.get(&allocation).or_else(|| self.idle.get(&allocation))?;
        self.workers.get(id).map(|worker| &worker.info)
    }

    pub(crate) fn held(&self, id: &WorkerId) -> HeldSlots {
        let allocations = self.workers.get(id).map(|worker| &worker.in_use | &worker.idle);
        HeldSlots { version: self.version, allocations: allocations.unwrap_or_default() }
    }

    pub(crate) fn add_worker(&mut self, info: WorkerInfo, liveness: Liveness) {
        let (in_use, idle) = Default::default();
        self.workers.insert(info.id.clone(), Worker { info, liveness, in_use, idle });
    }

    /// Forgets a worker whose leases have been ended.
    pub(crate) fn remove_worker(&mut self, id: &WorkerId) {
        self.workers.remove(id);
    }

    /// Whether the lease is neither held nor over.
    pub(crate) fn is_new(&self, allocation: AllocationId) -> bool {
        !self.ended.contains(&allocation) && self.owner(allocation).is_none()
    }

    pub(crate) fn accept(&mut self, id: WorkerId, allocation: AllocationId) {
        if let Some(worker) = self.workers.get_mut(&id) {
            worker.in_use.insert(allocation);
            self.in_use.insert(allocation, id);
            self.version += 1;
        }
    }

    /// Ends a lease permanently, whether or not it is held. Returns whether it was in use.
    pub(crate) fn end(&mut self, allocation: AllocationId) -> bool {
        self.ended.insert(allocation);
        self.version += 1;
        let owner = self.in_use.remove(&allocation).or_else(|| self.idle.remove(&allocation));
        owner.and_then(|id| self.workers.get_mut(&id)).is_some_and(|worker| {
            worker.idle.remove(&allocation);
            worker.in_use.remove(&allocation)
        })
    }

    /// Makes the newest slot idle. A worker's leases are neighbours, so whole workers empty.
    pub(crate) fn rest_one(&mut self) -> Option<AllocationId> {
        let (allocation, id) = self.in_use.pop_last()?;
        let worker = self.workers.get_mut(&id)?;
        worker.in_use.remove(&allocation);
        worker.idle.insert(allocation);
        self.idle.insert(allocation, id);
        Some(allocation)
    }

    /// Takes the oldest idle slot back into use.
    pub(crate) fn wake_one(&mut self) -> Option<AllocationId> {
        let (allocation, id) = self.idle.pop_first()?;
        self.workers.get_mut(&id)?.idle.remove(&allocation);
        self.accept(id, allocation);
        Some(allocation)
    }
}
