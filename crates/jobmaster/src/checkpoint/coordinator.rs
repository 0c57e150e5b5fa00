//! Takes one checkpoint at a time, and sees the job's last one through.
//!
//! Once a barrier that ends the job is published, some sinks may have committed it. From then on
//! the job is *concluding*: every further attempt restores from that checkpoint, which commits it,
//! and heads straight for the same end.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use yarnflow_core::checkpoint::{Barrier, BarrierKind};
use yarnflow_core::config::keys;
use yarnflow_core::graph::TaskId;
use yarnflow_core::task::Snapshot;
use yarnflow_core::{CheckpointId, Config, Failure, FailureKind, JobGraph, JobId, JobOutcome};
use yarnflow_storage::StoragePath;

use super::cadence::Cadence;
use super::committed::Committed;
use super::history::{CheckpointRecord, CheckpointStatus, History};
use super::janitor::{Janitor, Sweep};
use super::pending::{Checkpoint, Pending};
use super::records::{Publication, PublishError, Recovery};
use super::{
    CheckpointStats, DIRECTORY_PREFIX, RequestId, SavepointAnswer, SavepointError, SavepointMode,
    SavepointRequest,
};
use crate::task_counts::Progress;

const MAX_WAITING_SAVEPOINTS: usize = 64;

/// What the coordinator wants done.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Decision {
    Trigger(Barrier),
    Drain,
    Commit(CheckpointId),
    Abort(CheckpointId),
    Publish(Publication),
    Sweep(Sweep),
    Answer(RequestId, SavepointAnswer),
    /// The attempt has failed.
    Fail(Failure),
    /// Drained sources cannot go on, so the job must start again, through no fault of its own.
    UndoDrain(Failure),
}

#[derive(Debug)]
enum Phase {
    Idle,
    Draining { since: Instant },
    Collecting(Pending),
    Publishing(Pending),
}

/// The attempt, as far as it matters to checkpoints.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Attempt {
    /// It takes barriers, and its tasks are this far.
    Open(Progress),
    /// It takes no further barrier, and its tasks have yet to be stopped.
    Sealed,
    Halted,
}

#[derive(Debug)]
pub(crate) struct CheckpointCoordinator {
    job: JobId,
    tasks: usize,
    root: StoragePath,
    timeout: Duration,
    tolerated_failures: u32,
    random: fastrand::Rng,
    cadence: Cadence,
    janitor: Janitor,

    phase: Phase,
    attempt: Attempt,
    /// Whether the attempt's sources were told to end early.
    drained: bool,
    /// Why the attempt was halted, until the requests that it strands are told.
    halt_reason: Option<String>,
    /// The one being served stays in front until it is answered.
    requests: VecDeque<SavepointRequest>,
    last_id: CheckpointId,
    failures_in_a_row: u32,
    committed: Committed,
    stats: CheckpointStats,
    history: History,
    decisions: VecDeque<Decision>,
}

impl CheckpointCoordinator {
    /// A coordinator whose checkpoints go to `root/chk-<n>`.
    pub(crate) fn new(graph: &JobGraph, config: &Config, root: StoragePath, seed: u64) -> Self {
        Self {
            job: graph.id,
            tasks: graph.tasks().count(),
            root,
            timeout: config.get(&keys::CHECKPOINT_TIMEOUT),
            tolerated_failures: config.get(&keys::CHECKPOINT_TOLERATED_FAILURES),
            random: fastrand::Rng::with_seed(seed),
            cadence: Cadence::new(config),
            janitor: Janitor::new(config.get(&keys::CHECKPOINTS_RETAINED).get() as usize),
            phase: Phase::Idle,
            attempt: Attempt::Halted,
            drained: false,
            halt_reason: None,
            requests: VecDeque::new(),
            last_id: CheckpointId::default(),
            failures_in_a_row: 0,
            committed: Committed::default(),
            stats: CheckpointStats::default(),
            history: History::default(),
            decisions: VecDeque::new(),
        }
    }

    pub(crate) fn recover(&mut self, recovery: Recovery) {
        let Recovery { restore, mut published, dropped_records, last_id, .. } = recovery;
        self.last_id = last_id;
        self.janitor.adopt(published.iter().map(|checkpoint| checkpoint.id).collect(), last_id);
        self.committed = Committed::new(restore, published.pop(), dropped_records);
    }

    /// Opens an attempt, and returns what it restores from.
    pub(crate) fn start_attempt(&mut self) -> Option<StoragePath> {
        self.attempt = Attempt::Open(Progress::Starting);
        self.drained = false;
        self.stats.dropped_earlier = self.committed.dropped_records;
        self.failures_in_a_row = 0;
        self.stats.restored += u64::from(self.committed.recovery_point().is_some());
        if self.stats.failed > 0 {
            self.janitor.suspect_late_files();
        }
        self.stats.restored_from = self.committed.recovery_point().cloned();
        self.committed.recovery_point().map(|point| point.directory.clone())
    }

    /// The barrier with which an attempt begins if it resumes a published stop. The attempt thus
    /// reads nothing, so it needs to know neither who asked for the stop nor whether it drained.
    pub(crate) fn repeat_stop(&mut self, now: Instant) -> Option<Barrier> {
        let stop = self.committed.conclusion().filter(|last| last.is_savepoint())?;
        let target = stop.directory.parent();
        Some(self.begin(BarrierKind::Stop, target, now))
    }

    /// Closes the attempt. A publication cannot be recalled, so one that is under way goes on.
    pub(crate) fn halt(&mut self, reason: String) {
        self.attempt = Attempt::Halted;
        self.halt_reason = Some(reason);
        match std::mem::replace(&mut self.phase, Phase::Idle) {
            Phase::Collecting(pending) => {
                self.history.add(pending.record(CheckpointStatus::Abandoned));
                self.discard(&pending.checkpoint);
            }
            Phase::Publishing(pending) => self.phase = Phase::Publishing(pending),
            Phase::Idle | Phase::Draining { .. } => {}
        }
        self.refuse_stranded_requests();
    }

    pub(crate) fn request(&mut self, request: SavepointRequest) {
        let refusal = if self.requests.back().is_some_and(|last| last.mode.stops()) {
            SavepointError::Stopping
        } else if self.requests.len() >= MAX_WAITING_SAVEPOINTS {
            SavepointError::TooMany
        } else {
            return self.requests.push_back(request);
        };
        self.decisions.push_back(Decision::Answer(request.id, Err(refusal)));
    }

    /// Takes a task's answer to a barrier.
    pub(crate) fn acknowledge(&mut self, task: TaskId, snapshot: Snapshot, now: Instant) {
        let pending = match &mut self.phase {
            Phase::Collecting(pending) if pending.checkpoint.id == snapshot.checkpoint => pending,
            _ => return self.janitor.suspect_late_files(),
        };
        match snapshot.outcome {
            Ok(parts) => pending.add(task, parts, snapshot.dropped_records),
            Err(reason) => return self.give_up(&reason, now),
        }
        if pending.answered() == self.tasks
            && let Phase::Collecting(mut pending) = std::mem::replace(&mut self.phase, Phase::Idle)
        {
            let (checkpoint, parts) = (pending.checkpoint.clone(), pending.take_parts());
            let dropped_records = pending.dropped_records;
            let publication = Publication { checkpoint, parts, dropped_records };
            self.decisions.push_back(Decision::Publish(publication));
            self.phase = Phase::Publishing(pending);
        }
    }

    /// Takes the outcome of a [`Decision::Publish`].
    pub(crate) fn published(
        &mut self,
        id: CheckpointId,
        outcome: Result<(), PublishError>,
        now: Instant,
    ) {
        let (checkpoint, summary) = match &self.phase {
            Phase::Publishing(pending) if pending.checkpoint.id == id => {
                let summary = pending.summary(now);
                if outcome.is_ok() {
                    let status = CheckpointStatus::Completed {
                        size: summary.size,
                        duration: summary.duration,
                    };
                    self.history.add(pending.record(status));
                    if pending.checkpoint.kind.commits() {
                        self.committed.dropped_records = pending.dropped_records;
                    }
                }
                (pending.checkpoint.clone(), summary)
            }
            _ => return,
        };
        match outcome {
            Ok(()) => {
                let (size, millis) = (summary.size, summary.duration.as_millis());
                tracing::info!("Completed checkpoint {id} ({size} bytes in {millis} ms)");
                self.stats.record(summary);
                self.complete(checkpoint, now);
            }
            Err(PublishError::Failed(reason)) => self.give_up(&reason, now),
            Err(PublishError::InDoubt(reason)) => {
                (self.phase, self.committed.in_doubt) = (Phase::Idle, true);
                let message = format!("checkpoint {id} may or may not be published: {reason}");
                self.end_attempt(Decision::Fail(Failure::new(FailureKind::Unrecoverable, message)));
            }
        }
        self.refuse_stranded_requests();
    }

    pub(crate) fn swept(&mut self) {
        self.janitor.swept();
    }

    /// Does what is due, given how far the tasks are. Returns whether there are decisions.
    pub(crate) fn advance(&mut self, progress: Progress, now: Instant) -> bool {
        let Attempt::Open(known) = &mut self.attempt else { return false };
        if std::mem::replace(known, progress) == Progress::Starting {
            self.cadence.start_interval(now);
        }
        let due = self.deadline().is_some_and(|deadline| deadline <= now);
        match &self.phase {
            Phase::Idle => self.start_next(progress, due, now),
            Phase::Draining { .. } if progress == Progress::Exhausted => {
                self.trigger(BarrierKind::Stop, now);
            }
            Phase::Draining { .. } if due => {
                self.give_up(&format!("the job did not drain {}", self.within_timeout()), now);
            }
            Phase::Collecting(pending) if due => {
                let (answered, tasks) = (pending.answered(), self.tasks);
                let reason =
                    format!("only {answered} of {tasks} tasks answered {}", self.within_timeout());
                self.give_up(&reason, now);
            }
            Phase::Draining { .. } | Phase::Collecting(_) | Phase::Publishing(_) => {}
        }
        !self.decisions.is_empty()
    }

    /// When [`Self::advance`] next has something to do by itself.
    pub(crate) fn deadline(&self) -> Option<Instant> {
        match (&self.phase, self.progress()?) {
            (Phase::Draining { since }, _) => Some(*since + self.timeout),
            (Phase::Collecting(pending), _) => Some(pending.triggered + self.timeout),
            (Phase::Idle, Progress::Exhausted) => self.cadence.final_retry(),
            (Phase::Idle, Progress::Running) if self.committed.conclusion().is_none() => {
                self.cadence.periodic_due()
            }
            (Phase::Idle | Phase::Publishing(_), _) => None,
        }
    }

    pub(crate) fn next_decision(&mut self) -> Option<Decision> {
        // The end of the job brings a sweep of its own, so the last commit need not share the disk.
        let may_sweep = !self.committed.in_doubt && self.committed.conclusion().is_none();
        self.decisions
            .pop_front()
            .or_else(|| may_sweep.then(|| self.janitor.next_sweep())?.map(Decision::Sweep))
    }

    /// Answers the requests that were waiting for the job's end.
    pub(crate) fn finish(&mut self, outcome: &JobOutcome) {
        let savepoint = self.committed.conclusion().filter(|last| last.is_savepoint());
        for request in self.requests.drain(..) {
            let answer = match outcome {
                JobOutcome::Finished if request.mode.stops() => {
                    Ok(savepoint.map(|savepoint| savepoint.directory.clone()))
                }
                JobOutcome::Failed(cause) => Err(SavepointError::Failed(cause.to_string())),
                _ => Err(SavepointError::NotRunning(outcome.status())),
            };
            self.decisions.push_back(Decision::Answer(request.id, answer));
        }
    }

    /// Removes what the finished checkpoints have left, or all but the retained checkpoints.
    pub(crate) fn sweep(&self, keep_retained: bool) -> Sweep {
        self.janitor.sweep(keep_retained)
    }

    pub(crate) fn is_halted(&self) -> bool {
        self.attempt == Attempt::Halted
    }

    pub(crate) fn is_publishing(&self) -> bool {
        matches!(self.phase, Phase::Publishing(_))
    }

    /// Whether a checkpoint that ends the job is published, or may be at any moment.
    pub(crate) fn is_concluding(&self) -> bool {
        self.committed.conclusion().is_some()
            || matches!(&self.phase, Phase::Publishing(last) if last.checkpoint.kind.ends_job())
    }

    pub(crate) fn committed(&self) -> &Committed {
        &self.committed
    }

    pub(crate) fn stats(&self) -> CheckpointStats {
        let in_progress = match &self.phase {
            Phase::Collecting(pending) | Phase::Publishing(pending) => Some(pending.checkpoint.id),
            Phase::Idle | Phase::Draining { .. } => None,
        };
        CheckpointStats { in_progress, ..self.stats.clone() }
    }

    /// The newest checkpoints, newest first.
    pub(crate) fn history(&self) -> Vec<CheckpointRecord> {
        let pending = match &self.phase {
            Phase::Collecting(it) | Phase::Publishing(it) => {
                Some(it.record(CheckpointStatus::InProgress))
            }
            Phase::Idle | Phase::Draining { .. } => None,
        };
        pending.into_iter().chain(self.history.records()).collect()
    }

    fn start_next(&mut self, progress: Progress, due: bool, now: Instant) {
        // A final checkpoint holds no keyed state, so no savepoint may follow one.
        let after_final = self.committed.conclusion().is_some_and(|last| !last.is_savepoint());
        match (progress, self.requests.front().filter(|_| !after_final).map(|first| first.mode)) {
            (Progress::Starting, _) => {}
            (Progress::Running, Some(SavepointMode::Drain)) => {
                (self.phase, self.drained) = (Phase::Draining { since: now }, true);
                self.decisions.push_back(Decision::Drain);
            }
            (_, Some(mode)) => self.trigger(mode.barrier(), now),
            (Progress::Exhausted, None) if due || self.cadence.final_retry().is_none() => {
                self.trigger(BarrierKind::Final, now);
            }
            (Progress::Running, None) if due => self.trigger(BarrierKind::Checkpoint, now),
            (Progress::Running | Progress::Exhausted, None) => {}
        }
    }

    fn trigger(&mut self, kind: BarrierKind, now: Instant) {
        let target = self.requests.front().map(|request| request.target.clone());
        let barrier = self.begin(kind, target, now);
        self.decisions.push_back(Decision::Trigger(barrier));
    }

    /// Starts to collect answers to a new barrier. A savepoint goes under `target`.
    fn begin(&mut self, kind: BarrierKind, target: Option<StoragePath>, now: Instant) -> Barrier {
        self.last_id = self.last_id.next();
        let directory = match (kind, target) {
            (BarrierKind::Savepoint | BarrierKind::Stop, Some(target)) => {
                let (job, random) = (self.job.to_string(), self.random.u64(..1 << 48));
                target.join(&format!("savepoint-{job:.6}-{random:012x}"))
            }
            _ => {
                self.cadence.start_interval(now);
                self.root.join(&format!("{DIRECTORY_PREFIX}{}", self.last_id))
            }
        };
        let checkpoint = Checkpoint { id: self.last_id, kind, directory };
        tracing::debug!("Triggering checkpoint {} ({kind:?})", checkpoint.id);
        let barrier = checkpoint.barrier();
        self.phase = Phase::Collecting(Pending::new(checkpoint, self.stats.dropped_earlier, now));
        barrier
    }

    fn complete(&mut self, checkpoint: Checkpoint, now: Instant) {
        self.phase = Phase::Idle;
        self.janitor.completed(checkpoint.id, checkpoint.kind.commits());
        if !checkpoint.kind.commits() {
            // What a later checkpoint committed, a job that resumes would write again.
            if self.requests.front().is_some_and(|first| first.mode == SavepointMode::Cancel) {
                self.seal();
            }
            return self.answer(Ok(Some(checkpoint.directory)));
        }
        self.failures_in_a_row = 0;
        self.cadence.start_pause(now);
        // Tasks that are being cancelled commit nothing further. The restore will.
        if self.progress().is_some() {
            self.decisions.push_back(Decision::Commit(checkpoint.id));
        }
        if checkpoint.kind.ends_job() {
            self.seal();
        }
        if let Some(superseded) = self.committed.advance(checkpoint) {
            self.janitor.superseded(superseded.directory);
        }
    }

    /// Gives up the drain or the checkpoint in progress.
    fn give_up(&mut self, reason: &str, now: Instant) {
        if let Phase::Collecting(pending) | Phase::Publishing(pending) =
            std::mem::replace(&mut self.phase, Phase::Idle)
        {
            tracing::warn!("Checkpoint {} failed: {reason}", pending.checkpoint.id);
            let status = CheckpointStatus::Failed {
                reason: reason.into(),
                duration: now - pending.triggered,
            };
            self.history.add(pending.record(status));
            self.discard(&pending.checkpoint);
            if !pending.checkpoint.is_savepoint() {
                return self.count_failure(&pending.checkpoint, reason, now);
            }
        }
        let failure = Failure::new(FailureKind::Checkpoint, format!("the stop failed: {reason}"));
        if self.committed.conclusion().is_some() {
            return self.end_attempt(Decision::Fail(failure));
        }
        self.answer(Err(SavepointError::Failed(reason.to_owned())));
        if self.drained {
            self.end_attempt(Decision::UndoDrain(failure));
        }
    }

    fn discard(&mut self, checkpoint: &Checkpoint) {
        self.stats.failed += 1;
        let savepoint = checkpoint.is_savepoint().then(|| checkpoint.directory.clone());
        self.janitor.aborted(checkpoint.id, savepoint);
        // Tasks that paused at a stop barrier would take an abort as leave to go on.
        if self.progress().is_some() {
            self.decisions.push_back(Decision::Abort(checkpoint.id));
        }
    }

    fn count_failure(&mut self, checkpoint: &Checkpoint, reason: &str, now: Instant) {
        self.cadence.start_pause(now);
        if checkpoint.kind == BarrierKind::Final {
            self.cadence.delay_final(now);
        }
        self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
        if self.failures_in_a_row > self.tolerated_failures {
            let message = format!(
                "checkpoint {} failed, and `{}` is {}: {reason}",
                checkpoint.id,
                keys::CHECKPOINT_TOLERATED_FAILURES.name(),
                self.tolerated_failures
            );
            self.end_attempt(Decision::Fail(Failure::new(FailureKind::Checkpoint, message)));
        }
    }

    fn progress(&self) -> Option<Progress> {
        if let Attempt::Open(progress) = self.attempt { Some(progress) } else { None }
    }

    fn seal(&mut self) {
        if !self.is_halted() {
            self.attempt = Attempt::Sealed;
        }
    }

    fn end_attempt(&mut self, decision: Decision) {
        self.seal();
        self.decisions.push_back(decision);
    }

    /// Fails the requests that a halted attempt leaves behind, unless the job's end answers them.
    fn refuse_stranded_requests(&mut self) {
        if !self.is_publishing()
            && let Some(reason) = self.halt_reason.take()
            && self.committed.conclusion().is_none()
        {
            while !self.requests.is_empty() {
                self.answer(Err(SavepointError::Failed(reason.clone())));
            }
        }
    }

    fn answer(&mut self, answer: SavepointAnswer) {
        if let Some(request) = self.requests.pop_front() {
            self.decisions.push_back(Decision::Answer(request.id, answer));
        }
    }

    fn within_timeout(&self) -> String {
        format!("within {:?} (`{}`)", self.timeout, keys::CHECKPOINT_TIMEOUT.name())
    }
}

#[cfg(test)]
mod tests;
