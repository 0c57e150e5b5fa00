//! What the master wants of this worker's tasks, and where they stand.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use yarnflow_core::graph::{SlotLayout, TaskId};
use yarnflow_core::protocol::RpcError;
use yarnflow_core::task::{Deployment, Directive, TaskReport, TaskState};
use yarnflow_core::{AllocationId, Attempt, Failure};

use super::{Effect, Exit};

#[derive(Debug)]
pub(super) struct Tasks {
    layout: SlotLayout,
    cancellation_timeout: Duration,
    /// The merge of all that this master has sent.
    directive: Directive,
    newest: Option<Share>,
    running: Option<Running>,
    /// Reports that have changed and are yet to be sent.
    news: Vec<TaskReport>,
}

/// This worker's share of an attempt.
#[derive(Debug)]
struct Share {
    deployment: Deployment,
    reports: BTreeMap<TaskId, TaskReport>,
    /// Until then, any tasks that run are of an earlier share.
    started: bool,
    /// Why the worker stops these tasks of its own accord.
    failure: Option<Failure>,
}

/// The tasks that the runner has started and that have not ended. There is at least one.
#[derive(Debug)]
struct Running {
    tasks: BTreeSet<TaskId>,
    told: Directive,
    cancelled_at: Option<Instant>,
}

impl Tasks {
    pub(super) fn new(layout: SlotLayout, cancellation_timeout: Duration) -> Self {
        let (directive, news) = Default::default();
        Self { layout, cancellation_timeout, directive, newest: None, running: None, news }
    }

    /// The reports of all tasks of the newest deployment.
    pub(super) fn reports(&self) -> Vec<TaskReport> {
        self.newest.iter().flat_map(|share| share.reports.values().cloned()).collect()
    }

    /// Whether a deployment of `attempt` would be neither a repeat nor overtaken.
    pub(super) fn awaits(&self, attempt: Attempt) -> bool {
        attempt >= self.directive.attempt
            && self.newest.as_ref().is_none_or(|share| attempt > share.deployment.attempt)
    }

    pub(super) fn deploy(&mut self, deployment: Deployment) -> Result<(), RpcError> {
        let (attempt, width) = (deployment.attempt, self.layout.slots());
        let slots: BTreeSet<u32> = deployment.slots.iter().map(|slot| slot.slot).collect();
        if deployment.addresses.slots() != width
            || slots.len() != deployment.slots.len()
            || slots.last().is_none_or(|&last| last >= width)
        {
            let problem = format!("the deployment does not fit a job of {width} slot(s)");
            return Err(RpcError::Malformed(problem));
        }
        let tasks = slots.iter().flat_map(|&slot| self.layout.tasks_in(slot));
        let report =
            |task| TaskReport { attempt, task, state: TaskState::Deploying, snapshot: None };
        let reports = tasks.map(|task| (task, report(task))).collect();
        self.newest = Some(Share { deployment, reports, started: false, failure: None });
        self.direct(Directive { attempt, ..Directive::default() });
        Ok(())
    }

    pub(super) fn direct(&mut self, directive: Directive) {
        self.directive.merge(directive);
    }

    /// Fails the tasks if they use `lease`, unless they are being cancelled anyway.
    pub(super) fn lose_slot(&mut self, lease: AllocationId, cause: &Failure) {
        if let Some(share) = &mut self.newest
            && !self.directive.cancel
            && share.deployment.slots.iter().any(|slot| slot.allocation == lease)
        {
            share.failure.get_or_insert_with(|| cause.clone());
        }
    }

    /// Drops all that a deposed master has said. Its successor counts attempts afresh.
    pub(super) fn disown(&mut self) {
        self.directive = Directive::default();
        self.newest = None;
    }

    pub(super) fn on_report(&mut self, report: TaskReport) {
        let Some(running) = &mut self.running else { return };
        if report.attempt != running.told.attempt || !running.tasks.contains(&report.task) {
            return;
        }
        if report.state.is_terminal() {
            running.tasks.remove(&report.task);
            self.running.take_if(|running| running.tasks.is_empty());
        }
        if let Some(share) = self.newest.as_mut().filter(|share| share.started) {
            self.news.extend(share.merge(report));
        }
    }

    /// Starts, directs or cancels tasks as is now due, and returns the reports that have changed.
    pub(super) fn reconcile(&mut self, now: Instant, effects: &mut Vec<Effect>) -> Vec<TaskReport> {
        // The directive, as long as it is for the newest share and that share is to go on.
        let wanted = self.newest.as_ref().filter(|share| share.failure.is_none());
        let wanted = wanted.filter(|share| share.deployment.attempt == self.directive.attempt);
        let directive = wanted.map(|_| &self.directive);

        match (&mut self.running, &mut self.newest) {
            (Some(running), share) => {
                let is_newest = share.as_ref().is_some_and(|share| share.started);
                effects.extend(running.tell(now, directive.filter(|_| is_newest)));
            }
            (None, Some(share)) if !share.started => {
                share.started = true;
                if let Some(told) = directive.filter(|directive| !directive.cancel).cloned() {
                    effects.push(Effect::Start(share.deployment.clone(), told.clone()));
                    let tasks = share.reports.keys().copied().collect();
                    self.running = Some(Running { tasks, told, cancelled_at: None });
                } else {
                    self.news.extend(share.skip());
                }
            }
            (None, _) => {}
        }
        std::mem::take(&mut self.news)
    }

    /// When cancelled tasks must have ended. As in Flink, a timeout of 0 means never.
    pub(super) fn deadline(&self) -> Option<Instant> {
        let timeout = Some(self.cancellation_timeout).filter(|timeout| !timeout.is_zero())?;
        Some(self.running.as_ref()?.cancelled_at? + timeout)
    }

    pub(super) fn stuck(&self, now: Instant) -> Option<Exit> {
        self.deadline().filter(|&deadline| deadline <= now)?;
        let task = *self.running.as_ref()?.tasks.first()?;
        Some(Exit::StuckTask { task, timeout: self.cancellation_timeout })
    }
}

impl Share {
    /// Takes in what `update` adds, and returns the task's whole report if that is anything.
    fn merge(&mut self, update: TaskReport) -> Option<TaskReport> {
        let report = self.reports.get_mut(&update.task)?;
        let checkpoint = |report: &TaskReport| report.snapshot.as_ref().map(|s| s.checkpoint);
        let has_newer_snapshot = checkpoint(&update) > checkpoint(report);
        let has_advanced = report.state.precedes(&update.state);
        if has_newer_snapshot {
            report.snapshot = update.snapshot;
        }
        if has_advanced {
            report.state = match (update.state, &self.failure) {
                (TaskState::Canceled, Some(failure)) => TaskState::Failed(failure.clone()),
                (state, _) => state,
            };
        }
        (has_newer_snapshot || has_advanced).then(|| report.clone())
    }

    /// Ends tasks that never ran, and returns their reports.
    fn skip(&mut self) -> Vec<TaskReport> {
        let state = self.failure.clone().map_or(TaskState::Canceled, TaskState::Failed);
        self.reports.values_mut().for_each(|report| report.state = state.clone());
        self.reports.values().cloned().collect()
    }
}

impl Running {
    /// Passes `directive` on if it is news. Without one, the tasks are to stop.
    fn tell(&mut self, now: Instant, directive: Option<&Directive>) -> Option<Effect> {
        let cancel = || Directive { cancel: true, ..self.told.clone() };
        let directive = directive.cloned().unwrap_or_else(cancel);
        if directive == self.told {
            return None;
        }
        if directive.cancel {
            self.cancelled_at.get_or_insert(now);
        }
        self.told = directive.clone();
        Some(Effect::Direct(directive))
    }
}
