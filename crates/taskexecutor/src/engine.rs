//! Runs deployments: all of a worker but its gateways.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::JoinSet;
use yarnflow_core::config::{MemorySize, keys};
use yarnflow_core::graph::SlotLayout;
use yarnflow_core::task::{Deployment, Directive, TaskReport, TaskState};
use yarnflow_core::{Config, Epoch, Failure, FailureKind};
use yarnflow_dataflow::runtime::{Halt, Interrupts, Plan, StateSizes};
use yarnflow_storage::{JobDirectory, Storage};

use crate::Meters;
use crate::exchange::{Credits, DataPort, Links, Mailbox, Placement, Session, Wiring};
use crate::memory;
use crate::task::{self, OldestLiveCheckpoint, ReportSink, Reporter, Restore, Shared};

/// The timer never ticks faster, so that an idle worker stays idle. Tasks keep a shorter buffer
/// timeout by themselves, between batches.
const MIN_TICK: Duration = Duration::from_millis(10);

/// Runs one job's tasks on this worker.
pub struct Engine {
    plan: Arc<Plan>,
    storage: Storage,
    job_directory: Option<JobDirectory>,
    config: Config,
    runtime: Handle,
    port: Option<DataPort>,
    meters: Meters,
    memory_limit: Option<MemorySize>,
    alive: watch::Sender<()>,
}

impl Engine {
    /// An engine for deployments in which it has all slots.
    ///
    /// Call this inside a multi-threaded runtime with timers, which must outlive the tasks.
    pub fn new(plan: Plan, storage: Storage, config: Config) -> Self {
        let (runtime, alive) = (Handle::current(), watch::Sender::new(()));
        let meters = Meters::default();
        Self {
            plan: Arc::new(plan),
            storage,
            job_directory: None,
            config,
            runtime,
            port: None,
            memory_limit: None,
            meters,
            alive,
        }
    }

    /// Lets the engine exchange records with other workers.
    #[must_use]
    pub fn with_port(self, port: DataPort) -> Self {
        Self { port: Some(port), ..self }
    }

    /// Lets sources put their starts on record, for the job's later attempts.
    #[must_use]
    pub fn with_job_directory(self, job_directory: Option<JobDirectory>) -> Self {
        Self { job_directory, ..self }
    }

    /// Makes all tasks fail the job, without a restart, when the process's resident memory nears `limit`.
    ///
    /// That is reported at once, also for tasks that are blocked and have yet to stop.
    #[must_use]
    pub fn with_memory_limit(self, limit: Option<MemorySize>) -> Self {
        Self { memory_limit: limit, ..self }
    }

    /// Starts the tasks of the deployment's slots, which obey `directive` before they read anything.
    ///
    /// `report` is called on the tasks' threads and must not block. Every task's last report is a
    /// terminal one. A task that fails stops no other: that is for the caller to direct.
    pub fn deploy(
        &self,
        epoch: Epoch,
        deployment: Deployment,
        directive: Directive,
        report: impl Fn(TaskReport) + Send + Sync + 'static,
    ) -> Execution {
        let _runtime = self.runtime.enter();
        let session = Session { epoch, attempt: deployment.attempt };
        let sink: ReportSink = Arc::new(report);
        self.start(session, &deployment, directive, &sink).unwrap_or_else(|reason| {
            let failure = Failure::new(FailureKind::Unrecoverable, reason);
            let layout = SlotLayout::of(self.plan.graph());
            for id in deployment.slots.iter().flat_map(|slot| layout.tasks_in(slot.slot)) {
                Reporter::new(session.attempt, id, &sink).state(TaskState::Failed(failure.clone()));
            }
            Execution::default()
        })
    }

    /// The measurements of the newest deployment's tasks.
    pub fn meters(&self) -> &Meters {
        &self.meters
    }

    /// Completes when no task runs and no snapshot is being written.
    pub async fn idle(&self) {
        self.alive.closed().await;
    }

    fn start(
        &self,
        session: Session,
        deployment: &Deployment,
        directive: Directive,
        sink: &ReportSink,
    ) -> Result<Execution, &'static str> {
        let graph = self.plan.graph();
        let placement = Placement::new(SlotLayout::of(graph), deployment)
            .ok_or("the deployment leaves a slot without a worker")?;
        let Wiring { budget, tasks, channel_credits, inbound, outbound } =
            Wiring::new(graph, &placement, &self.config);
        let addresses = &deployment.addresses;
        let connections =
            self.connect(Links { session, me: placement.me, addresses, inbound, outbound })?;

        let mailboxes = tasks.values().map(|task| Arc::clone(&task.mailbox)).collect();
        let controls = Arc::new(Controls { mailboxes, channel_credits, ..Controls::default() });
        let buffer_timeout = self.config.get(&keys::BUFFER_TIMEOUT);
        let shared = Arc::new(Shared {
            plan: Arc::clone(&self.plan),
            storage: self.storage.clone(),
            job_directory: self.job_directory.clone(),
            runtime: self.runtime.clone(),
            attempt_name: format!("{}-{}-{}", graph.id, session.epoch, session.attempt),
            restore: deployment.restore.clone().map(Restore::new),
            budget,
            state_sizes: Arc::default(),
            interrupts: Arc::clone(&controls.interrupts),
            oldest_live: Arc::clone(&controls.oldest_live),
            _alive: self.alive.subscribe(),
        });

        let mut execution = Execution::default();
        execution.services.spawn(Arc::clone(&controls).tick(buffer_timeout.max(MIN_TICK)));
        execution.services.spawn(Arc::clone(&controls).supervise(connections));
        if let Some(limit) = self.memory_limit {
            let reporters = tasks.keys().map(|&id| Reporter::new(session.attempt, id, sink));
            let (plan, sizes) = (Arc::clone(&self.plan), Arc::clone(&shared.state_sizes));
            let guard = Arc::clone(&controls).guard_memory(limit, plan, sizes, reporters.collect());
            execution.services.spawn(guard);
        }
        execution.controls = controls;
        execution.direct(directive);
        self.meters.begin(session.attempt);
        for (id, wiring) in tasks {
            let reporter = Reporter::new(session.attempt, id, sink);
            task::spawn(id, wiring, reporter, self.meters.add(id), &shared);
        }
        Ok(execution)
    }

    fn connect(&self, links: Links<'_>) -> Result<JoinSet<Failure>, &'static str> {
        match &self.port {
            Some(port) => Ok(port.connect(links, &self.config)),
            None if links.inbound.is_empty() && links.outbound.is_empty() => Ok(JoinSet::new()),
            None => Err("records must travel over TCP, but this worker has no data port"),
        }
    }
}

/// The tasks of one deployment. Dropping it cancels them, and closes their connections.
#[derive(Default)]
#[must_use = "dropping an execution cancels it"]
pub struct Execution {
    controls: Arc<Controls>,
    directive: Mutex<Directive>,
    services: JoinSet<()>,
}

impl Execution {
    /// Merges `directive` into the earlier ones, and passes the result on. It does not block.
    pub fn direct(&self, directive: Directive) {
        let mut merged = self.directive.lock();
        merged.merge(directive);
        self.controls.direct(&merged);
    }
}

impl Drop for Execution {
    fn drop(&mut self) {
        let directive = self.directive.get_mut();
        directive.cancel = true;
        self.controls.direct(directive);
    }
}

/// Reaches every task of a deployment, wherever it waits.
#[derive(Default)]
struct Controls {
    mailboxes: Vec<Arc<Mailbox>>,
    channel_credits: Vec<Arc<Credits>>,
    interrupts: Arc<Interrupts>,
    oldest_live: Arc<OldestLiveCheckpoint>,
}

impl Controls {
    fn direct(&self, directive: &Directive) {
        // A task that is interrupted below must find the commit that came with the cancellation.
        self.mailboxes.iter().for_each(|mailbox| mailbox.direct(directive.clone()));
        if directive.cancel {
            self.interrupts.cancel();
            self.channel_credits.iter().for_each(|credits| credits.close(&Halt::Canceled));
        }
        self.oldest_live.advance(directive);
    }

    /// Keeps the buffer timeout for tasks that are in the middle of a batch.
    async fn tick(self: Arc<Self>, period: Duration) {
        loop {
            tokio::time::sleep(period).await;
            self.interrupts.request_flush();
            self.mailboxes.iter().for_each(|mailbox| mailbox.ring());
        }
    }

    async fn guard_memory(
        self: Arc<Self>,
        limit: MemorySize,
        plan: Arc<Plan>,
        sizes: Arc<StateSizes>,
        reporters: Vec<Reporter>,
    ) {
        let resident = memory::near(limit).await;
        if !self.interrupts.is_canceled() {
            let failure = memory::failure(plan.graph(), resident, limit, sizes.largest());
            tracing::error!("{failure}");
            reporters.iter().for_each(|task| task.state(TaskState::Failed(failure.clone())));
            self.direct(&Directive { cancel: true, ..Directive::default() });
        }
    }

    /// Fails the tasks when a connection breaks. The others stay open, so that the workers at their
    /// ends do not blame this one.
    async fn supervise(self: Arc<Self>, mut connections: JoinSet<Failure>) {
        while let Some(outcome) = connections.join_next().await {
            let failure = outcome
                .unwrap_or_else(|panic| Failure::new(FailureKind::Exchange, panic.to_string()));
            self.mailboxes.iter().for_each(|mailbox| mailbox.break_off(&failure));
            let halt = failure.into();
            self.channel_credits.iter().for_each(|credits| credits.close(&halt));
        }
    }
}
