//! Runs all tasks of a plan on one thread, in a fixed order.

use std::any::Any;
use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::Instant;

use yarnflow_core::checkpoint::{Barrier, BarrierKind};
use yarnflow_core::graph::{EdgeId, TaskId};
use yarnflow_core::{CheckpointId, JobGraph, Positions};

use crate::runtime::{
    Activity, AnyBatch, Chain, Event, Halt, Outlet, Payload, Plan, RestoredState, TaskSetup,
    WatermarkValve,
};
use crate::{Result, Timestamp};

enum Message {
    Records(Box<dyn AnyBatch>),
    Event(Event),
}

/// A task's messages, each with the number of its channel.
type Inbox = Rc<RefCell<VecDeque<(usize, Message)>>>;

struct Task {
    chain: Chain,
    inbox: Inbox,
    valve: WatermarkValve,
    open_channels: usize,
}

/// What a real checkpoint's manifest and files hold.
#[derive(Debug, Default, Clone)]
pub(super) struct Stored {
    state: Vec<RestoredState>,
    positions: Positions,
}

/// Tasks are in the graph's order, so each comes after all that feed it. The first is the input.
pub(super) struct Cluster {
    tasks: Vec<Task>,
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
        let inboxes: BTreeMap<_, _> = graph.tasks().map(|id| (id, Inbox::default())).collect();
        let start = |id: TaskId| -> Result<Task> {
            let setup = TaskSetup {
                id,
                attempt_name: graph.id.to_string(),
                restored: !state.is_empty(),
                waker: Waker::from(Arc::new(Unpark(thread::current()))),
                interrupts: Arc::default(),
                services: services.to_vec(),
            };
            let outlets =
                graph.outputs(id.vertex).map(|edge| Queues::open(graph, edge, id, &inboxes));
            let parallelism = graph.vertex(id.vertex).parallelism;
            let needed = state
                .iter()
                .filter(|s| s.label.is_needed_by(id.subtask, parallelism, graph.key_groups));
            let open_channels = channels(graph, id).count();
            Ok(Task {
                chain: plan.chain(setup, outlets.collect(), needed.cloned().collect())?,
                inbox: inboxes[&id].clone(),
                valve: WatermarkValve::new(open_channels),
                open_channels,
            })
        };
        let tasks = graph.tasks().map(start).collect::<Result<_>>()?;
        let mut cluster =
            Self { tasks, checkpoint: CheckpointId::default(), positions: Positions::of(graph) };
        cluster.run_until_idle()?;
        Ok(cluster)
    }

    /// Lets `feed` call the input's chain, and runs the job until it has nothing to do.
    pub(super) fn feed(&mut self, feed: impl FnOnce(&mut Chain) -> Result<(), Halt>) -> Result<()> {
        feed(&mut self.tasks[0].chain)?;
        self.run_until_idle().map(drop)
    }

    pub(super) fn finish(&mut self) -> Result<()> {
        self.tasks[0].chain.watermark(Timestamp::MAX)?;
        self.tasks[0].chain.end_input();
        loop {
            match self.run_until_idle()? {
                Activity::Exhausted => return self.checkpoint().map(drop),
                Activity::Until(due) => {
                    thread::park_timeout(due.saturating_duration_since(Instant::now()))
                }
                Activity::Idle | Activity::Busy => thread::park(),
            }
        }
    }

    /// Nothing is in flight between calls, so the barrier needs no alignment.
    pub(super) fn checkpoint(&mut self) -> Result<Stored> {
        self.checkpoint = self.checkpoint.next();
        let barrier =
            Barrier { id: self.checkpoint, kind: BarrierKind::Stop, directory: String::new() };
        let mut stored = Vec::new();
        for task in &mut self.tasks {
            for state in task.chain.checkpoint(&barrier)? {
                let mut bytes = Vec::new();
                (state.encode)(&mut bytes)?;
                stored.push(RestoredState { label: state.label, bytes });
            }
        }
        self.tasks.iter_mut().try_for_each(|task| task.chain.commit(barrier.id))?;
        Ok(Stored { state: stored, positions: self.positions.clone() })
    }

    fn run_until_idle(&mut self) -> Result<Activity> {
        loop {
            let mut tasks = self.tasks.iter_mut();
            let soonest = tasks.try_fold(Activity::Exhausted, |soonest, task| {
                task.run().map(|own| own.min(soonest))
            })?;
            if soonest != Activity::Busy {
                return Ok(soonest);
            }
        }
    }
}

impl Task {
    fn run(&mut self) -> Result<Activity, Halt> {
        for (channel, message) in self.inbox.take() {
            match message {
                Message::Records(batch) => _ = self.chain.process(Payload::Typed(batch))?,
                Message::Event(event) => self.take_event(channel, event)?,
            }
        }
        let activity = self.chain.poll()?;
        self.chain.flush().map(|()| activity)
    }

    fn take_event(&mut self, channel: usize, event: Event) -> Result<(), Halt> {
        match event {
            Event::Watermark(time) => self.valve.watermark(channel, time).apply(&mut self.chain)?,
            Event::Idle(idle) => self.valve.idle(channel, idle).apply(&mut self.chain)?,
            Event::Barrier(_) => {}
            Event::EndOfData => {
                self.valve.watermark(channel, Timestamp::MAX).apply(&mut self.chain)?;
                self.open_channels -= 1;
                if self.open_channels == 0 {
                    self.chain.end_input();
                }
            }
        }
        Ok(())
    }
}

/// The edge and the producing subtask of each input channel of `task`.
fn channels(graph: &JobGraph, task: TaskId) -> impl Iterator<Item = (EdgeId, u32)> {
    let of_edge = move |edge| graph.producers(edge, task.subtask).map(move |from| (edge, from));
    graph.inputs(task.vertex).flat_map(of_edge)
}

/// The inbox of each consumer, and this producer's channel in it.
struct Queues(Vec<(Inbox, usize)>);

impl Queues {
    fn open(
        graph: &JobGraph,
        edge: EdgeId,
        from: TaskId,
        inboxes: &BTreeMap<TaskId, Inbox>,
    ) -> Box<dyn Outlet> {
        let queue = |subtask| {
            let to = TaskId { vertex: graph.edge(edge).to, subtask };
            let before = channels(graph, to).take_while(|channel| *channel != (edge, from.subtask));
            (inboxes[&to].clone(), before.count())
        };
        Box::new(Self(graph.consumers(edge, from.subtask).map(queue).collect()))
    }
}

impl Outlet for Queues {
    fn batch_bytes(&self) -> usize {
        64 * 1024
    }

    fn is_local(&self, _: usize) -> bool {
        true
    }

    fn send(
        &mut self,
        channel: usize,
        batch: Box<dyn AnyBatch>,
    ) -> Result<Option<Box<dyn AnyBatch>>, Halt> {
        let (inbox, number) = &self.0[channel];
        inbox.borrow_mut().push_back((*number, Message::Records(batch)));
        Ok(None)
    }

    fn broadcast(&mut self, event: &Event) -> Result<(), Halt> {
        for (inbox, number) in &self.0 {
            inbox.borrow_mut().push_back((*number, Message::Event(event.clone())));
        }
        Ok(())
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
