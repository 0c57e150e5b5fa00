//! The invariants, and what has to be remembered in order to check them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use yarnflow_core::checkpoint::BarrierKind;
use yarnflow_core::config::keys;
use yarnflow_core::graph::TaskId;
use yarnflow_core::protocol::{Heartbeats, SlotReport};
use yarnflow_core::task::{Deployment, Directive};
use yarnflow_core::{AllocationId, CheckpointId, Epoch, FailureKind, JobOutcome};
use yarnflow_jobmaster::Publication;

use self::Invariant::*;
use crate::scenario::{Scenario, Weather};
use crate::storage::Storage;
use crate::task::{Capture, File, Manifest, Session};
use crate::world::Pid;
use crate::yarn::Yarn;

/// A checkpoint that is published this soon after a fault may have been taken before it.
const IN_FLIGHT: Duration = Duration::from_secs(5);

/// What must hold under every seed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Invariant {
    /// A slot has one lease and one attempt's tasks, and a lease that has ended never returns.
    OneOwner,
    /// Only the newest epoch publishes, and nobody who knows of it obeys an older one.
    NewestEpoch,
    /// Tasks are told to commit only what their master has published.
    CommitsFollowPublication,
    /// Every container and request that the job does not need is given back.
    NoLeak,
    /// Once faults stop, the job ends as it should.
    Finishes,
    /// No record is lost or repeated, and no checkpoint or savepoint that is needed is deleted.
    ExactlyOnce,
    /// No worker has a healthy master replaced, nor that of the last attempt.
    SparesMasters,
    /// A checkpoint follows soon after a fault that never ends.
    Recovers,
    /// Each commit under a key follows the one before: no two copies run, and none loses state.
    OneCopyGoesOn,
    /// A key's job can always be cancelled and resumed.
    KeyIsNeverStuck,
    /// A deployment gets a running job, whichever others are dropped. One that is dropped leaves none.
    RetryGetsItsJob,
    /// A request that is repeated runs its job once, and gets that job's result.
    RequestRunsOnce,
    /// An upgrade that any client has finished or rolled back leaves one job running.
    UpgradeKeepsTheJob,
    /// No upgrade brings back a job that was cancelled.
    CancelledJobStaysAway,
    /// No coordinator panics.
    NoPanic,
}

/// A broken invariant.
#[derive(Debug, thiserror::Error)]
#[error("breaks {invariant:?}: {what}")]
pub struct Violation {
    /// Which.
    pub invariant: Invariant,
    what: String,
}

impl Violation {
    pub(crate) fn new(invariant: Invariant, what: String) -> Self {
        Self { invariant, what }
    }
}

#[derive(Default)]
pub(crate) struct Oracle {
    pub(crate) violation: Option<Violation>,
    pub(crate) has_unregistered: bool,
    /// Whether a user has cancelled the job.
    pub(crate) cancelled: bool,
    pub(crate) published: BTreeSet<(Epoch, CheckpointId)>,
    /// The savepoints that users were told of.
    pub(crate) savepoints: Vec<String>,
    /// When the last pause of each process ends.
    pub(crate) thaws: BTreeMap<Pid, Instant>,
    /// When a lasting fault struck, and how soon a checkpoint is due.
    recovery: Option<(Instant, Duration)>,
    heartbeat_timeout: Duration,
    tasks: usize,
    records: u32,
    slots_per_worker: usize,
    is_starved: bool,
    /// The worker of every lease that was seen.
    leases: BTreeMap<AllocationId, Pid>,
    /// The leases in each worker's last report.
    live_leases: BTreeMap<Pid, BTreeSet<AllocationId>>,
    deployed: BTreeSet<Session>,
    started: BTreeSet<(Session, u32)>,
    output: BTreeMap<TaskId, Vec<File>>,
}

impl Oracle {
    pub(crate) fn new(scenario: &Scenario) -> Self {
        Self {
            tasks: scenario.graph.tasks().count(),
            records: scenario.records,
            heartbeat_timeout: Heartbeats::new(&scenario.config).timeout,
            slots_per_worker: scenario.config.get(&keys::SLOTS_PER_WORKER).get() as usize,
            is_starved: scenario.weather == Weather::Starvation,
            ..Self::default()
        }
    }

    pub(crate) fn check(
        &mut self,
        invariant: Invariant,
        holds: bool,
        what: impl FnOnce() -> String,
    ) {
        if !holds {
            self.violation.get_or_insert_with(|| Violation::new(invariant, what()));
        }
    }

    pub(crate) fn expect_recovery(&mut self, now: Instant, within: Duration) {
        self.recovery = Some((now, within));
    }

    /// Time has passed.
    pub(crate) fn check_recovery(&mut self, now: Instant) {
        if let Some((struck, within)) = self.recovery {
            let what = || format!("no checkpoint has followed a lasting fault within {within:?}");
            self.check(Recovers, now <= struck + within, what);
        }
    }

    pub(crate) fn on_publication(&mut self, epoch: Epoch, id: CheckpointId, now: Instant) {
        self.published.insert((epoch, id));
        self.recovery.take_if(|(struck, _)| *struck + IN_FLIGHT < now);
    }

    /// A worker decides to have a master replaced. Only a pause of its own makes one unhealthy.
    pub(crate) fn on_replacement(&mut self, epoch: Epoch, yarn: &Yarn, now: Instant) {
        let Some(master) = yarn.master_of(epoch) else { return };
        let thaw = self.thaws.get(&master);
        let was_paused = thaw.is_some_and(|&thaw| now <= thaw + self.heartbeat_timeout * 2);
        self.check(SparesMasters, was_paused, || format!("the healthy {master:?} is replaced"));
        let attempts = yarn.attempts(now);
        let what = || format!("{master:?} is replaced in the last of {attempts:?}");
        self.check(SparesMasters, attempts.failures + 1 < attempts.limit, what);
    }

    /// A worker reports its slots.
    pub(crate) fn on_slots(&mut self, pid: Pid, report: &SlotReport) {
        let leases = &report.leases;
        let what = || format!("{pid:?} has more leases than slots: {leases:?}");
        self.check(OneOwner, leases.len() <= self.slots_per_worker, what);
        let earlier = self.live_leases.insert(pid, leases.clone()).unwrap_or_default();
        for &lease in leases.difference(&earlier) {
            let owner = self.leases.insert(lease, pid);
            let what = || format!("{pid:?} has the lease {lease}, which {owner:?} had before");
            self.check(OneOwner, owner.is_none(), what);
        }
    }

    /// A worker starts tasks.
    pub(crate) fn on_start(&mut self, pid: Pid, session: Session, deployment: &Deployment) {
        for slot in &deployment.slots {
            let is_first = self.started.insert((session, slot.slot));
            let is_own = self.leases.get(&slot.allocation) == Some(&pid);
            let what = || format!("{pid:?} runs {slot:?} of {session:?}, which is not its to run");
            self.check(OneOwner, is_first && is_own, what);
        }
    }

    /// A master sends a deployment.
    pub(crate) fn on_deployment(&mut self, epoch: Epoch, sent: &Deployment, storage: &Storage) {
        if self.deployed.insert((epoch, sent.attempt)) && storage.owner() == Some(epoch) {
            let newest = storage.newest().map(|newest| newest.directory.to_string());
            let what = || format!("an attempt restores {:?} in place of {newest:?}", sent.restore);
            self.check(ExactlyOnce, sent.restore == newest, what);
        }
    }

    /// A master sends a directive.
    pub(crate) fn on_directive(&mut self, epoch: Epoch, directive: &Directive, storage: &Storage) {
        if let Some(id) = directive.committed {
            let is_deposed = storage.owner() != Some(epoch);
            let invariant = if is_deposed { NewestEpoch } else { CommitsFollowPublication };
            let what = || format!("epoch {epoch} commits checkpoint {id} without publishing it");
            self.check(invariant, self.published.contains(&(epoch, id)), what);
        }
    }

    /// What a publication holds, which must be every task's answer to one barrier.
    pub(crate) fn manifest_of(&mut self, publication: &Publication, all: &[Capture]) -> Manifest {
        let Publication { checkpoint, parts, .. } = publication;
        let captures = parts.iter().filter_map(|part| Capture::of(part, all));
        let barriers: BTreeSet<_> = captures.clone().map(|capture| capture.barrier).collect();
        let manifest: Manifest = captures.map(|it| (it.task, it.state.clone())).collect();
        let is_whole = manifest.len() == self.tasks && parts.len() == self.tasks;
        let is_one_cut = barriers.iter().map(|&(_, id)| id).eq([checkpoint.id]);
        let what =
            || format!("checkpoint {} has {} parts of {barriers:?}", checkpoint.id, parts.len());
        self.check(ExactlyOnce, is_whole && is_one_cut, what);
        manifest
    }

    /// A task commits a file. Committing the same file again changes nothing.
    pub(crate) fn on_commit(&mut self, task: TaskId, file: File) {
        let files = self.output.entry(task).or_default();
        if !files.contains(&file) {
            let (start, end) = (file.records.start, files.last().map_or(0, |it| it.records.end));
            files.push(file);
            let what = || format!("{task:?} commits from record {start}, after {end} records");
            self.check(ExactlyOnce, start == end, what);
        }
    }

    /// Storage has changed, and must still hold what the job and its users rely on.
    pub(crate) fn check_kept(&mut self, storage: &Storage) {
        let newest = storage.newest().filter(|_| storage.records().result.is_none());
        let newest = newest.map(|newest| newest.directory.to_string());
        let gone = newest.iter().chain(&self.savepoints).find(|it| storage.manifest(it).is_none());
        let gone = gone.cloned();
        self.check(ExactlyOnce, gone.is_none(), || format!("{gone:?} is needed and was deleted"));
    }

    /// A result is published. Returns what kind of end that is.
    pub(crate) fn on_result(&mut self, outcome: &JobOutcome, storage: &Storage) -> &'static str {
        let last = storage.newest().filter(|newest| newest.kind.ends_job());
        match (outcome, last) {
            (JobOutcome::Finished, Some(last)) => {
                let is_final = last.kind == BarrierKind::Final;
                let manifest = storage.manifest(&last.directory.to_string());
                for (task, state) in manifest.into_iter().flatten() {
                    let expected = if is_final { self.records } else { state.position };
                    let file = self.output.get(task).and_then(|files| files.last());
                    let written = file.map_or(0, |file| file.records.end);
                    let what = || format!("{task:?} has committed {written} records of {expected}");
                    self.check(ExactlyOnce, written == expected, what);
                }
                if is_final { "the job finished" } else { "the job was stopped" }
            }
            (JobOutcome::Canceled, None) if self.cancelled => "the job was cancelled",
            (JobOutcome::Failed(cause), Some(_))
                if self.cancelled && cause.message.contains("the output may be incomplete") =>
            {
                "the job was cancelled, and its last commit failed"
            }
            (JobOutcome::Failed(cause), None)
                if self.cancelled && cause.message.contains("cancelled during its last commit") =>
            {
                "the job was cancelled, and its last publication hung"
            }
            (JobOutcome::Failed(cause), None)
                if self.is_starved && cause.kind == FailureKind::NoResources =>
            {
                "YARN never granted, and the job said so"
            }
            _ => {
                let what =
                    || format!("the job ends as {outcome:?}; its last checkpoint is {last:?}");
                self.check(Finishes, false, what);
                "the job ended wrongly"
            }
        }
    }

    /// The master ends the application. YARN would hide a leak now, by stopping all containers.
    pub(crate) fn on_unregister(&mut self, yarn: &Yarn) {
        let kept: Vec<_> = yarn.containers().filter(|&(_, announced)| announced).collect();
        self.check(NoLeak, kept.is_empty(), || format!("the master never released {kept:?}"));
        self.has_unregistered = true;
    }
}
