//! Steps all tasks of a plan on one thread, in a fixed order, and stands in for their master.

use std::any::Any;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::Instant;

use yarnflow_core::checkpoint::{Barrier, BarrierKind};
use yarnflow_core::graph::TaskId;
use yarnflow_core::task::Directive;
use yarnflow_core::{CheckpointId, Positions};
use yarnflow_state::RestoredState;

use super::host::{Inbox, LocalOutlet, TestHost};
use crate::Result;
use crate::channel::{Event, Item, Queues};
use crate::context::{Activity, TaskSetup};
use crate::plan::Plan;
use crate::task::{self, Next, Parcel, StreamTask};

/// What a real checkpoint's manifest and files hold.
#[derive(Debug, Default, Clone)]
pub(super) struct Stored {
    state: Vec<RestoredState>,
    positions: Positions,
}

/// Tasks are in the graph's order, so each comes after all that feed it. The first is the input.
pub(super) struct Cluster {
    tasks: Vec<StreamTask<TestHost>>,
    checkpoint: CheckpointId,
    positions: Positions,
}

impl Cluster {
    pub(super) fn start(
        plan: &Plan,
        Stored { state, positions }: &Stored,
        services: &[Arc<dyn Any + Send + Sync>],
    ) -> Result<Self> {
        let graph = plan.graph();
        positions.check(state.iter().map(|state| &state.label), graph)?;
        let is_claimed = |id| graph.operators().any(|operator| operator.id == id);
        if let Some(lost) = state.iter().find(|state| !is_claimed(state.label.operator)) {
            let name = &lost.label.operator_name;
            return Err(format!("no operator of the job claims the state of `{name}`").into());
        }
        // The first task has no edge, and gets one channel for the test to send on.
        let inputs =
            |id| Some(task::inputs_of(graph, id)).filter(|it| !it.is_empty()).unwrap_or(vec![0]);
        let inbox = |id| (id, Rc::new(RefCell::new(Queues::new(inputs(id).len()))));
        let inboxes: BTreeMap<_, Inbox> = graph.tasks().map(inbox).collect();
        let start = |id: TaskId| -> Result<_> {
            let setup = TaskSetup {
                id,
                attempt_name: graph.id.to_string(),
                restored: !state.is_empty(),
                waker: Waker::from(Arc::new(Unpark(thread::current()))),
                interrupts: Arc::default(),
                services: services.to_vec(),
            };
            let outlets =
                graph.outputs(id.vertex).map(|edge| LocalOutlet::open(graph, edge, id, &inboxes));
            let parallelism = graph.vertex(id.vertex).parallelism;
            let needed = state
                .iter()
                .filter(|s| s.label.is_needed_by(id.subtask, parallelism, graph.key_groups));
            let chain = plan.chain(setup, outlets.collect(), needed.cloned().collect())?;
            Ok(StreamTask::repeatable(chain, TestHost::new(inboxes[&id].clone()), inputs(id)))
        };
        let tasks = graph.tasks().map(start).collect::<Result<_>>()?;
        let (checkpoint, positions) = (CheckpointId::default(), Positions::of(graph));
        let mut cluster = Self { tasks, checkpoint, positions };
        cluster.run_until_idle()?;
        Ok(cluster)
    }

    /// Sends `item` to the input, and runs the job until it has nothing to do.
    pub(super) fn send(&mut self, item: Item<Parcel>) -> Result<Activity> {
        self.tasks[0].host().inbox.borrow_mut().push(0, item);
        self.run_until_idle()
    }

    pub(super) fn finish(&mut self) -> Result<()> {
        let mut activity = self.send(Item::Event(Event::EndOfData))?;
        while activity != Activity::Exhausted {
            match activity {
                Activity::Until(due) => {
                    thread::park_timeout(due.saturating_duration_since(Instant::now()))
                }
                _ => thread::park(),
            }
            activity = self.run_until_idle()?;
        }
        self.savepoint().map(drop)
    }

    /// Stops the job at a savepoint and commits it. So nothing is emitted after the barrier, until
    /// the test's next call lets the same tasks go on.
    pub(super) fn savepoint(&mut self) -> Result<Stored> {
        self.checkpoint = self.checkpoint.next();
        let barrier =
            Barrier { id: self.checkpoint, kind: BarrierKind::Stop, directory: String::new() };
        self.send(Item::Event(Event::Barrier(barrier)))?;
        let states: Vec<_> =
            self.tasks.iter_mut().flat_map(|t| t.host().states.drain(..)).collect();
        let encoded = states.into_iter().map(|state| {
            let mut bytes = Vec::new();
            (state.encode)(&mut bytes)?;
            Ok(RestoredState { label: state.label, bytes })
        });
        let stored: Result<Vec<_>> = encoded.collect();
        if stored.is_ok() {
            let commit = Directive { committed: Some(self.checkpoint), ..Directive::default() };
            self.tasks.iter_mut().for_each(|task| task.host().directive = Some(commit.clone()));
            self.run_until_idle()?;
        }
        self.tasks.iter_mut().for_each(StreamTask::resume);
        Ok(Stored { state: stored?, positions: self.positions.clone() })
    }

    /// Steps each task until it waits, and gives the most urgent of their activities. One pass is
    /// enough, since a task comes after all that feed it.
    pub(super) fn run_until_idle(&mut self) -> Result<Activity> {
        let mut soonest = Activity::Exhausted;
        for task in &mut self.tasks {
            soonest = soonest.min(loop {
                match task.step()? {
                    Next::Step => {}
                    _ if task.host().is_exhausted => break Activity::Exhausted,
                    Next::AwaitMail(Some(due)) => break Activity::Until(due),
                    _ => break Activity::Idle,
                }
            });
        }
        Ok(soonest)
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
