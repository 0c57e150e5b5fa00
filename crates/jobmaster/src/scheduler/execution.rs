//! One attempt: where each task runs, and how far it has come.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use yarnflow_core::graph::{SlotLayout, TaskId};
use yarnflow_core::protocol::{RpcError, WorkerInfo};
use yarnflow_core::task::{
    Deployment, Directive, SlotAddresses, SlotAssignment, Snapshot, TaskReport, TaskState,
};
use yarnflow_core::{
    AllocationId, Attempt, CheckpointId, Failure, FailureKind, JobGraph, WorkerId,
};

use super::partition::SeveredLink;
use crate::TaskCounts;
use crate::task_counts::Progress;

/// How often a deployment is sent to a worker that answers heartbeats and yet does not take it.
pub(super) const MAX_DISPATCHES: u32 = 10;

/// What a report says that was not known.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct News {
    pub(super) snapshot: Option<Snapshot>,
    pub(super) failure: Option<Failure>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Delivery {
    Unsent,
    InFlight,
    Confirmed,
}

/// One worker's part of the attempt.
#[derive(Debug)]
struct Share {
    worker: WorkerInfo,
    slots: Vec<SlotAssignment>,
    delivery: Delivery,
    dispatches: u32,
    live_tasks: usize,
    is_lost: bool,
}

impl Share {
    fn host(&self) -> &str {
        let address = &self.worker.data_address;
        address.rsplit_once(':').map_or(address, |(host, _port)| host)
    }
}

#[derive(Debug)]
struct Task {
    share: usize,
    state: TaskState,
    answered: Option<CheckpointId>,
}

#[derive(Debug)]
pub(super) struct ExecutionGraph {
    graph: Arc<JobGraph>,
    layout: SlotLayout,
    restore: Option<String>,
    addresses: SlotAddresses,
    pub(super) directive: Directive,
    shares: Vec<Share>,
    /// An address would not do: a dead worker's may have gone to another of the attempt's.
    by_id: BTreeMap<WorkerId, usize>,
    /// Pairs of shares, of which the first has reported that it cannot reach the second.
    unreachable: BTreeSet<(usize, usize)>,
    /// By vertex, then by subtask.
    tasks: Vec<Vec<Task>>,
    vertices: Vec<TaskCounts>,
    total: TaskCounts,
}

impl ExecutionGraph {
    /// Places the job on `slots`, which are as many as its layout has. A worker gets consecutive
    /// ones.
    pub(super) fn new<'a>(
        graph: Arc<JobGraph>,
        attempt: Attempt,
        restore: Option<String>,
        slots: impl Iterator<Item = (&'a WorkerInfo, &'a BTreeSet<AllocationId>)>,
    ) -> Self {
        let layout = SlotLayout::of(&graph);
        let (mut shares, mut owners) = (Vec::new(), Vec::new());
        for (worker, allocations) in slots {
            let numbered = (owners.len() as u32..).zip(allocations);
            let slots: Vec<_> =
                numbered.map(|(slot, &allocation)| SlotAssignment { slot, allocation }).collect();
            owners.resize(owners.len() + slots.len(), shares.len());
            let live_tasks = slots.iter().map(|each| layout.tasks_in(each.slot).count()).sum();
            shares.push(Share {
                worker: worker.clone(),
                slots,
                delivery: Delivery::Unsent,
                dispatches: 0,
                live_tasks,
                is_lost: false,
            });
        }
        let mut tasks: Vec<Vec<Task>> = graph.vertices.iter().map(|_| Vec::new()).collect();
        for task in graph.tasks() {
            let share = owners[layout.slot_of(task) as usize];
            let placed = Task { share, state: TaskState::Deploying, answered: None };
            tasks[task.vertex.0 as usize].push(placed);
        }
        let deploying = |deploying| TaskCounts { deploying, ..TaskCounts::default() };
        Self {
            layout,
            restore,
            addresses: owners.iter().map(|&at| &shares[at].worker.data_address).collect(),
            directive: Directive { attempt, ..Directive::default() },
            by_id: shares.iter().map(|share| share.worker.id.clone()).zip(0..).collect(),
            shares,
            unreachable: BTreeSet::new(),
            tasks,
            vertices: graph.vertices.iter().map(|vertex| deploying(vertex.parallelism)).collect(),
            total: deploying(graph.vertices.iter().map(|vertex| vertex.parallelism).sum()),
            graph,
        }
    }

    /// The workers that have tasks which have not ended.
    pub(super) fn busy_workers(&self) -> impl Iterator<Item = &WorkerInfo> {
        self.shares.iter().filter(|share| share.live_tasks > 0).map(|share| &share.worker)
    }

    /// The worker's gateway and its deployment, unless that has arrived or is on its way.
    pub(super) fn dispatch(&mut self, worker: &WorkerId) -> Option<(String, Deployment)> {
        let share = &mut self.shares[*self.by_id.get(worker)?];
        if share.delivery != Delivery::Unsent || share.live_tasks == 0 {
            return None;
        }
        share.delivery = Delivery::InFlight;
        share.dispatches += 1;
        let (slots, addresses) = (share.slots.clone(), self.addresses.clone());
        let (attempt, restore) = (self.directive.attempt, self.restore.clone());
        Some((share.worker.address.clone(), Deployment { attempt, slots, addresses, restore }))
    }

    /// Notes how the sending of a deployment has ended. If that was the last try, it fails the
    /// worker's tasks and returns why.
    pub(super) fn dispatched(
        &mut self,
        sent: &Deployment,
        error: Option<RpcError>,
    ) -> Option<Failure> {
        let task = self.layout.tasks_in(sent.slots.first()?.slot).next()?;
        let share =
            &mut self.shares[self.tasks[task.vertex.0 as usize][task.subtask as usize].share];
        if sent.attempt != self.directive.attempt || share.delivery != Delivery::InFlight {
            return None;
        }
        share.delivery = if error.is_none() { Delivery::Confirmed } else { Delivery::Unsent };
        let error = error.filter(|_| share.dispatches >= MAX_DISPATCHES)?;
        let WorkerInfo { id: worker, address, .. } = share.worker.clone();
        let allocations: Vec<_> = share.slots.iter().map(|slot| slot.allocation).collect();
        let message = format!(
            "worker {worker} at {address} did not take its tasks in {MAX_DISPATCHES} tries: {error}"
        );
        let cause = Failure::new(FailureKind::WorkerLost, message);
        self.lose(&worker, &allocations, &cause);
        Some(cause)
    }

    /// Merges a report. One that is stale, or about a task that is not the worker's, has no news.
    pub(super) fn merge(&mut self, worker: &WorkerId, report: TaskReport) -> News {
        let TaskReport { attempt, task: id, state, snapshot } = report;
        if attempt != self.directive.attempt || !self.graph.contains(id) {
            return News::default();
        }
        let task = &mut self.tasks[id.vertex.0 as usize][id.subtask as usize];
        let share = &mut self.shares[task.share];
        if share.worker.id != *worker {
            return News::default();
        }
        share.delivery = Delivery::Confirmed;
        let snapshot = snapshot.filter(|snapshot| Some(snapshot.checkpoint) > task.answered);
        task.answered = task.answered.max(snapshot.as_ref().map(|snapshot| snapshot.checkpoint));
        let reporter = task.share;
        let failure = self.advance(id, &state).then(|| self.failure_in(id, state)).flatten();
        let unreachable = failure.as_ref().and_then(|it| self.share_of(it.unreachable_slot?));
        self.unreachable.extend(unreachable.map(|peer| (reporter, peer)));
        let name_task = |reason| format!("{}: {reason}", self.describe(id));
        let snapshot = snapshot.map(|it| Snapshot { outcome: it.outcome.map_err(name_task), ..it });
        News { snapshot, failure }
    }

    /// Fails the tasks of lost slots. Returns how many had not ended, or `None` if the attempt
    /// uses none of the slots.
    pub(super) fn lose(
        &mut self,
        worker: &WorkerId,
        allocations: &[AllocationId],
        cause: &Failure,
    ) -> Option<usize> {
        let share = &mut self.shares[*self.by_id.get(worker)?];
        let allocations: BTreeSet<_> = allocations.iter().collect();
        let is_lost = |slot: &SlotAssignment| allocations.contains(&slot.allocation);
        if !share.slots.iter().any(is_lost) {
            return None;
        }
        share.is_lost = true;
        // A worker that lacks one lease refuses the whole deployment, and would report on nothing.
        let whole = share.delivery != Delivery::Confirmed;
        let slots = share.slots.iter().filter(|slot| whole || is_lost(slot));
        let tasks: Vec<_> = slots.flat_map(|slot| self.layout.tasks_in(slot.slot)).collect();
        let failed = TaskState::Failed(Failure::new(cause.kind, ""));
        Some(tasks.into_iter().filter(|&task| self.advance(task, &failed)).count())
    }

    /// The links that failed between workers on different hosts, neither of which was lost.
    pub(super) fn take_severed_links(&mut self) -> BTreeSet<SeveredLink> {
        let links = std::mem::take(&mut self.unreachable);
        let ends = links.into_iter().map(|(from, to)| (&self.shares[from], &self.shares[to]));
        ends.filter(|(from, to)| !from.is_lost && !to.is_lost && from.host() != to.host())
            .map(|(from, to)| SeveredLink { from: from.host().into(), to: to.host().into() })
            .collect()
    }

    pub(super) fn workers_on(&self, hosts: &BTreeSet<String>) -> impl Iterator<Item = &WorkerId> {
        self.shares.iter().filter(|share| hosts.contains(share.host())).map(|it| &it.worker.id)
    }

    pub(super) fn progress(&self) -> Progress {
        match self.total {
            TaskCounts { deploying: 1.., .. } => Progress::Starting,
            TaskCounts { running: 1.., .. } => Progress::Running,
            _ => Progress::Exhausted,
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.total.live() == 0
    }

    /// Each task, with its worker and its state.
    pub(super) fn placements(&self) -> impl Iterator<Item = (TaskId, (WorkerId, TaskState))> {
        let placed = |task: &Task| (self.shares[task.share].worker.id.clone(), task.state.clone());
        self.graph.tasks().zip(self.tasks.iter().flatten().map(placed))
    }

    pub(super) fn vertices(&self) -> &[TaskCounts] {
        &self.vertices
    }

    fn share_of(&self, slot: u32) -> Option<usize> {
        let is_below = |share: &Share| share.slots.last().is_some_and(|last| last.slot < slot);
        Some(self.shares.partition_point(is_below)).filter(|&share| share < self.shares.len())
    }

    /// Moves a task to `next`, if that is forward.
    fn advance(&mut self, id: TaskId, next: &TaskState) -> bool {
        let task = &mut self.tasks[id.vertex.0 as usize][id.subtask as usize];
        if !task.state.precedes(next) {
            return false;
        }
        self.vertices[id.vertex.0 as usize].shift(&task.state, next);
        self.total.shift(&task.state, next);
        self.shares[task.share].live_tasks -= usize::from(next.is_terminal());
        task.state = next.clone();
        true
    }

    /// The failure that it is for a task to enter `state`, if it is one.
    fn failure_in(&self, id: TaskId, state: TaskState) -> Option<Failure> {
        let Directive { barrier, committed, cancel, .. } = &self.directive;
        let may_finish = barrier
            .as_ref()
            .is_some_and(|last| last.kind.ends_job() && Some(last.id) == *committed);
        let unasked = match state {
            TaskState::Failed(failure) => return Some(failure),
            TaskState::Canceled if !cancel => "was cancelled by its worker",
            TaskState::Finished if !may_finish => "finished before the job's last checkpoint",
            _ => return None,
        };
        Some(Failure::new(FailureKind::WorkerLost, format!("{} {unasked}", self.describe(id))))
    }

    fn describe(&self, id: TaskId) -> String {
        let vertex = self.graph.vertex(id.vertex);
        format!("task `{}` ({}/{})", vertex.name(), id.subtask + 1, vertex.parallelism)
    }
}

#[cfg(test)]
mod tests;
