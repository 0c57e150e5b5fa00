//! The life of a worker: requested, starting, running, gone.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use yarnflow_core::config::keys;
use yarnflow_core::launch::exit;
use yarnflow_core::protocol::{Heartbeats, Timers, Tombstones};
use yarnflow_core::worker::{RequestId, WorkerCommand, WorkerExit};
use yarnflow_core::{Config, Failure, FailureKind, StartupStep, WorkerId};

use crate::quarantine::Quarantine;

/// Before a worker that YARN has refused is asked for again.
const REFUSAL_PAUSE: Duration = Duration::from_secs(5);

/// Keeps as many workers on their way as it is told to, and gives up on ones that cannot start.
#[derive(Debug)]
pub(crate) struct Lifecycle {
    start_timeout: Duration,
    /// An inherited worker is running already, so it gets as long as any silent worker does.
    adoption_timeout: Duration,
    probe_interval: Duration,
    retry_pause: Duration,
    max_failures: u32,
    requests_made: u64,
    requested: BTreeMap<RequestId, Round>,
    /// Granted and not yet registered.
    starting: BTreeMap<WorkerId, Round>,
    /// Left by an earlier master, and expected to register with this one.
    inherited: BTreeSet<WorkerId>,
    /// Every worker that is not gone.
    hosts: BTreeMap<WorkerId, String>,
    has_had_worker: bool,
    /// Why the cluster wants some of them back.
    recalled: BTreeMap<WorkerId, String>,
    gone: Tombstones<WorkerId>,
    /// When each unregistered worker is given up.
    overdue: Timers<WorkerId>,
    /// When each starting worker's host is next checked. A start may take minutes, but only on a
    /// host that answers.
    probes: Timers<WorkerId>,
    quarantine: Quarantine,
    round: Round,
    failures_in_a_row: u32,
    paused_until: Option<Instant>,
    start_failure: Option<String>,
    refusal: Option<Failure>,
    commands: Vec<WorkerCommand>,
}

/// A start failure ends a round. Workers of one round were all requested before that failure was known, so
/// they count as one try, and a large job gets as many tries as a small one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Round(u64);

impl Lifecycle {
    pub(crate) fn new(config: &Config) -> Self {
        let heartbeat_timeout = Heartbeats::new(config).timeout;
        Self {
            start_timeout: config.get(&keys::WORKER_START_TIMEOUT),
            adoption_timeout: heartbeat_timeout,
            probe_interval: heartbeat_timeout / 2,
            retry_pause: config.get(&keys::WORKER_START_RETRY),
            max_failures: config.get(&keys::WORKER_START_ATTEMPTS).get(),
            requests_made: 0,
            requested: BTreeMap::new(),
            starting: BTreeMap::new(),
            inherited: BTreeSet::new(),
            hosts: BTreeMap::new(),
            has_had_worker: false,
            recalled: BTreeMap::new(),
            gone: Tombstones::default(),
            overdue: Timers::default(),
            probes: Timers::default(),
            quarantine: Quarantine::default(),
            round: Round(0),
            failures_in_a_row: 0,
            paused_until: None,
            start_failure: None,
            refusal: None,
            commands: Vec::new(),
        }
    }

    pub(crate) fn requested(&self) -> u32 {
        self.requested.len() as u32
    }

    /// How many workers have a container and have yet to register.
    pub(crate) fn starting(&self) -> u32 {
        (self.starting.len() + self.inherited.len()) as u32
    }

    pub(crate) fn start_failure(&self) -> Option<&String> {
        self.start_failure.as_ref()
    }

    /// Why no further worker will be requested.
    pub(crate) fn refusal(&self) -> Option<&Failure> {
        self.refusal.as_ref()
    }

    /// Where a worker runs, unless it is unknown or gone.
    pub(crate) fn host(&self, worker: &WorkerId) -> Option<&String> {
        self.hosts.get(worker)
    }

    pub(crate) fn is_gone(&self, worker: &WorkerId) -> bool {
        self.gone.contains(worker)
    }

    pub(crate) fn take_commands(&mut self) -> Vec<WorkerCommand> {
        std::mem::take(&mut self.commands)
    }

    /// Brings the number of requested and starting workers to `target`. Inherited ones count, but
    /// are kept even beyond it: the job may not have declared its need yet.
    pub(crate) fn scale_to(&mut self, now: Instant, target: u32) {
        self.shrink_to(target);
        let pending = self.requested() + self.starting();
        if target > pending && self.paused_until.is_none() {
            let count = target - pending;
            StartupStep::RequestWorkers
                .log(format_args!("the SlotManager asks for {count} worker(s)"));
            for _ in 0..count {
                self.requests_made += 1;
                self.requested.insert(RequestId(self.requests_made), self.round);
                self.commands.push(WorkerCommand::Request(RequestId(self.requests_made)));
            }
        }
        self.quarantine.note_waiting(now, !self.requested.is_empty());
    }

    pub(crate) fn on_granted(
        &mut self,
        now: Instant,
        request: RequestId,
        worker: WorkerId,
        host: String,
    ) {
        let round = self.requested.remove(&request);
        if self.knows(&worker) {
            return;
        }
        // A grant that comes late or twice can stand in for another request.
        if round.is_none() && !self.withdraw_one() {
            tracing::info!("worker {worker} on {host} is not needed, and is returned");
            return self.release(&worker);
        }
        StartupStep::LaunchWorker.log(format_args!("worker {worker} is launched on {host}"));
        self.starting.insert(worker.clone(), round.unwrap_or(self.round));
        self.probes.set(worker.clone(), now + self.probe_interval);
        self.expect(now + self.start_timeout, worker, host);
    }

    /// YARN checks an ask against the nodes that run at that moment. So where it has granted such a
    /// worker before, a node may only be away. Otherwise asking again would get the same answer.
    pub(crate) fn on_refused(&mut self, now: Instant, cause: String) {
        self.requested.clear();
        if self.has_had_worker {
            tracing::warn!("{cause}");
            self.start_failure = Some(cause);
            self.paused_until = Some(now + REFUSAL_PAUSE);
        } else {
            self.refusal = Some(Failure::new(FailureKind::Unrecoverable, cause));
        }
    }

    pub(crate) fn on_inherited(&mut self, now: Instant, worker: WorkerId, host: String) {
        if !self.knows(&worker) {
            tracing::info!("worker {worker} on {host} is adopted from an earlier master");
            self.inherited.insert(worker.clone());
            self.expect(now + self.adoption_timeout, worker, host);
        }
    }

    /// Stops counting on the workers inherited on `host`. They are still taken if they register.
    pub(crate) fn on_silent_host(&mut self, now: Instant, host: String) {
        self.inherited.retain(|worker| self.hosts.get(worker) != Some(&host));
        self.avoid(now, host);
    }

    pub(crate) fn on_unreachable(&mut self, now: Instant, worker: &WorkerId, cause: &str) {
        if self.starting.contains_key(worker) {
            self.give_up(now, worker, &format!("could not be started: {cause}"));
        }
    }

    pub(crate) fn on_recalled(&mut self, worker: WorkerId, reason: String) {
        if let Some(host) = self.hosts.get(&worker) {
            tracing::info!("worker {worker} on {host} is recalled: {reason}");
            self.recalled.insert(worker, reason);
        }
    }

    pub(crate) fn on_registered(&mut self, worker: &WorkerId) {
        self.overdue.cancel(worker);
        self.probes.cancel(worker);
        self.inherited.remove(worker);
        if self.starting.remove(worker).is_some() {
            self.failures_in_a_row = 0;
        }
    }

    /// Records an exit, and returns its cause if it is news.
    pub(crate) fn on_exited(
        &mut self,
        now: Instant,
        worker: &WorkerId,
        WorkerExit { code, diagnostics }: WorkerExit,
    ) -> Option<Failure> {
        let what = match code {
            Some(code) => format!("exited with code {code}"),
            None => "could not be started".to_owned(),
        };
        let what = match diagnostics.trim() {
            "" => what,
            diagnostics => format!("{what}: {diagnostics}"),
        };
        // A notice can lapse, and does not excuse a worker's own error or its use of memory.
        if let Some(1..128 | -104..=-103) = code {
            self.recalled.remove(worker);
        }
        let mut cause = self.fail(now, worker, &what)?;
        if code == Some(exit::WRONG_PLAN.into()) {
            cause.kind = FailureKind::Unrecoverable;
            self.refusal = Some(cause.clone());
        }
        Some(cause)
    }

    /// Stops a worker that has failed without exiting, and returns the cause.
    pub(crate) fn give_up(
        &mut self,
        now: Instant,
        worker: &WorkerId,
        what: &str,
    ) -> Option<Failure> {
        let cause = self.fail(now, worker, what)?;
        self.commands.push(WorkerCommand::Release(worker.clone()));
        Some(cause)
    }

    /// Keeps new workers off the host of one that cannot be reached.
    pub(crate) fn avoid_host_of(&mut self, now: Instant, worker: &WorkerId) {
        if let Some(host) = self.hosts.get(worker) {
            self.avoid(now, host.clone());
        }
    }

    /// Stops a worker that is not needed.
    pub(crate) fn release(&mut self, worker: &WorkerId) {
        self.forget(worker);
        self.commands.push(WorkerCommand::Release(worker.clone()));
    }

    pub(crate) fn release_all(&mut self) {
        self.shrink_to(0);
        while let Some((worker, _)) = self.hosts.pop_first() {
            self.release(&worker);
        }
    }

    /// Allows a new series of tries, unless they are bound to fail.
    pub(crate) fn try_afresh(&mut self) {
        if self.refusal.take_if(|refusal| refusal.kind != FailureKind::Unrecoverable).is_some() {
            self.failures_in_a_row = 0;
        }
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        [self.overdue.next(), self.probes.next(), self.paused_until, self.quarantine.deadline()]
            .into_iter()
            .flatten()
            .min()
    }

    pub(crate) fn on_time(&mut self, now: Instant) {
        while let Some(worker) = self.overdue.pop(now) {
            let (timeout, key) = if self.starting.contains_key(&worker) {
                (self.start_timeout, keys::WORKER_START_TIMEOUT.name())
            } else {
                (self.adoption_timeout, keys::HEARTBEAT_TIMEOUT.name())
            };
            self.avoid_host_of(now, &worker);
            self.give_up(now, &worker, &format!("did not register within {timeout:?} (`{key}`)"));
        }
        while let Some(worker) = self.probes.pop(now) {
            self.probes.set(worker.clone(), now + self.probe_interval);
            self.commands.push(WorkerCommand::Probe(worker));
        }
        self.paused_until.take_if(|until| *until <= now);
        while let Some(host) = self.quarantine.pop(now) {
            self.commands.push(WorkerCommand::Allow(host));
        }
    }

    fn avoid(&mut self, now: Instant, host: String) {
        if self.quarantine.add(now, &host) {
            tracing::info!("new workers avoid {host}");
            self.commands.push(WorkerCommand::Avoid(host));
        }
    }

    fn knows(&self, worker: &WorkerId) -> bool {
        self.hosts.contains_key(worker) || self.is_gone(worker)
    }

    fn expect(&mut self, by: Instant, worker: WorkerId, host: String) {
        self.overdue.set(worker.clone(), by);
        self.hosts.insert(worker, host);
        self.has_had_worker = true;
    }

    fn shrink_to(&mut self, target: u32) {
        while self.requested() + self.starting() > target && self.withdraw_one() {}
        while self.starting.len() > target as usize
            && let Some((worker, _)) = self.starting.pop_last()
        {
            self.release(&worker);
        }
    }

    fn withdraw_one(&mut self) -> bool {
        let newest = self.requested.pop_last();
        self.commands.extend(newest.map(|(request, _)| WorkerCommand::Withdraw(request)));
        newest.is_some()
    }

    /// Returns the worker's host, unless it was unknown or gone already.
    fn forget(&mut self, worker: &WorkerId) -> Option<String> {
        self.gone.insert(worker.clone());
        self.starting.remove(worker);
        self.inherited.remove(worker);
        self.recalled.remove(worker);
        self.overdue.cancel(worker);
        self.probes.cancel(worker);
        self.hosts.remove(worker)
    }

    fn fail(&mut self, now: Instant, worker: &WorkerId, what: &str) -> Option<Failure> {
        let recall = self.recalled.remove(worker);
        // A recall says nothing about whether workers can start.
        let round = self.starting.get(worker).copied().filter(|_| recall.is_none());
        let host = self.forget(worker)?;
        let mut cause =
            Failure::new(FailureKind::WorkerLost, format!("worker {worker} on {host} {what}"));
        if let Some(reason) = recall {
            cause = excuse(&cause, &reason);
        }
        tracing::warn!("{cause}");
        if round.is_some() {
            self.start_failure = Some(cause.message.clone());
            self.avoid(now, host);
        }
        if round == Some(self.round) {
            self.end_round(now, &cause);
        }
        Some(cause)
    }

    fn end_round(&mut self, now: Instant, cause: &Failure) {
        self.round.0 += 1;
        self.failures_in_a_row += 1;
        self.paused_until = Some(now + self.retry_pause);
        if self.failures_in_a_row >= self.max_failures {
            let (count, key) = (self.failures_in_a_row, keys::WORKER_START_ATTEMPTS.name());
            let message =
                format!("workers failed to start {count} time(s) in a row (`{key}`): {cause}");
            self.refusal.get_or_insert(Failure::new(FailureKind::NoResources, message));
        }
    }
}

/// The loss of a worker that was recalled for `reason`, which uses up no restart.
pub(crate) fn excuse(loss: &Failure, reason: &str) -> Failure {
    Failure::new(FailureKind::Preempted, format!("{reason}, and {loss}"))
}
