//! A task: one operator chain on a thread of its own.

mod host;
mod reporter;
mod restore;
mod snapshots;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;
use std::thread;

use tokio::runtime::Handle;
use tokio::sync::watch;
use yarnflow_core::graph::TaskId;
use yarnflow_core::task::TaskState;
use yarnflow_core::{Failure, FailureKind, describe_panic};
use yarnflow_dataflow::runtime::{
    Chain, Halt, Interrupts, Next, Outlet, Plan, StateSizes, StreamTask, TaskSetup,
};
use yarnflow_storage::{JobDirectory, Storage};

use host::WorkerHost;
pub(crate) use reporter::{ReportSink, Reporter};
pub(crate) use restore::Restore;
pub(crate) use snapshots::OldestLiveCheckpoint;
use snapshots::SnapshotWriter;

use crate::exchange::{Budget, Doorbells, EdgeOutlet, Mailbox, OutputChannel, TaskWiring};
use crate::meter::{Doing, Meter};

/// Rust's default, fixed here because YARN counts every stack against the container's virtual
/// memory.
const STACK_BYTES: usize = 2 << 20;

/// What the tasks of one deployment share.
pub(crate) struct Shared {
    pub(crate) plan: Arc<Plan>,
    pub(crate) storage: Storage,
    pub(crate) job_directory: Option<JobDirectory>,
    pub(crate) runtime: Handle,
    pub(crate) attempt_name: String,
    pub(crate) restore: Option<Restore>,
    pub(crate) budget: Budget,
    pub(crate) state_sizes: Arc<StateSizes>,
    pub(crate) interrupts: Arc<Interrupts>,
    pub(crate) oldest_live: Arc<OldestLiveCheckpoint>,
    /// The engine is idle when the last of these is dropped.
    pub(crate) _alive: watch::Receiver<()>,
}

/// Starts a task. Whatever happens, its last report is a terminal one.
pub(crate) fn spawn(
    id: TaskId,
    wiring: TaskWiring,
    reporter: Reporter,
    meter: Arc<Meter>,
    shared: &Arc<Shared>,
) {
    let name = format!("task-{}.{}", id.vertex.0, id.subtask);
    let reporter = Arc::new(reporter);
    let task = Task { id, shared: Arc::clone(shared), reporter: Arc::clone(&reporter), meter };
    let thread = thread::Builder::new().name(name).stack_size(STACK_BYTES);
    if let Err(error) = thread.spawn(move || task.main(wiring)) {
        let message = format!("cannot start a task's thread: {error}");
        reporter.state(TaskState::Failed(Failure::new(FailureKind::NoResources, message)));
    }
}

struct Task {
    id: TaskId,
    shared: Arc<Shared>,
    reporter: Arc<Reporter>,
    meter: Arc<Meter>,
}

impl Task {
    fn main(&self, wiring: TaskWiring) {
        let _runtime = self.shared.runtime.enter();
        let state = match self.guard(|| self.run(wiring)) {
            Ok(()) => TaskState::Finished,
            Err(Halt::Canceled) => TaskState::Canceled,
            Err(Halt::Failed(failure)) => {
                tracing::info!("task {} of `{}` failed: {failure}", self.id.subtask, self.name());
                TaskState::Failed(*failure)
            }
        };
        self.meter.turn_to(Doing::Nothing);
        self.reporter.state(state);
    }

    /// The operators are dropped before this returns, so a terminal report means that they are gone.
    fn run(&self, TaskWiring { mailbox, inputs, outputs }: TaskWiring) -> Result<(), Halt> {
        let doorbells = Rc::default();
        let chain = self.open(&mailbox, outputs, &doorbells)?;
        self.reporter.state(TaskState::Running);
        let plan = &self.shared.plan;
        let snapshots = SnapshotWriter::new(&self.shared, &self.reporter, &mailbox);
        let host = WorkerHost {
            task: self,
            mailbox: &mailbox,
            inputs: &inputs,
            doorbells: &doorbells,
            snapshots,
        };
        let mut task = StreamTask::new(chain, host, plan.graph(), self.id, plan.config());
        let outcome = loop {
            match task.step() {
                Ok(Next::Step) => {}
                Ok(Next::AwaitMail(deadline)) => self.meter.idle(|| mailbox.wait(deadline)),
                Ok(Next::AwaitDirective) => self.meter.idle(|| mailbox.wait_for_directive()),
                Ok(Next::Finished) => break Ok(()),
                Err(halt) => break Err(halt),
            }
        };
        let dropped = self.guard(|| {
            drop(task);
            Ok(())
        });
        outcome.and(dropped)
    }

    fn open(
        &self,
        mailbox: &Arc<Mailbox>,
        outputs: Vec<Vec<OutputChannel>>,
        doorbells: &Rc<Doorbells>,
    ) -> Result<Chain, Halt> {
        let shared = &self.shared;
        let state = match &shared.restore {
            Some(restore) => restore.state_of(
                self.id,
                shared.plan.graph(),
                &shared.storage,
                &shared.state_sizes,
            )?,
            None => Vec::new(),
        };
        if shared.interrupts.is_canceled() {
            return Err(Halt::Canceled);
        }
        let outlet = |channels| -> Box<dyn Outlet> {
            let (doorbells, meter) = (Rc::clone(doorbells), Arc::clone(&self.meter));
            Box::new(EdgeOutlet { channels, budget: shared.budget, doorbells, meter })
        };
        let setup = TaskSetup {
            id: self.id,
            attempt_name: shared.attempt_name.clone(),
            restored: shared.restore.is_some(),
            waker: Waker::from(Arc::clone(mailbox)),
            interrupts: Arc::clone(&shared.interrupts),
            services: vec![
                Arc::new(shared.storage.clone()),
                Arc::new(shared.job_directory.clone()),
                self.meter.counters.clone(),
                self.meter.gauges.clone(),
                shared.state_sizes.clone(),
            ],
        };
        shared.plan.chain(setup, outputs.into_iter().map(outlet).collect(), state)
    }

    /// Catches the panics that the chain cannot attribute to one operator, as those of `Drop`.
    fn guard(&self, work: impl FnOnce() -> Result<(), Halt>) -> Result<(), Halt> {
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
            let failure = Failure::new(FailureKind::Operator, describe_panic(&*panic));
            Err(failure.in_operator(self.name()).into())
        })
    }

    fn name(&self) -> String {
        self.shared.plan.graph().vertex(self.id.vertex).name()
    }
}
