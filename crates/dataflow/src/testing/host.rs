//! A task's surroundings in a test: queues that need no credit, and snapshots that stay in memory.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use yarnflow_core::JobGraph;
use yarnflow_core::checkpoint::Barrier;
use yarnflow_core::graph::{EdgeId, TaskId};
use yarnflow_core::task::Directive;
use yarnflow_state::PendingState;

use crate::channel::{AnyBatch, Event, InFlight, Item, Outlet, Payload, Queues};
use crate::halt::Halt;
use crate::task::{Mail, Parcel, TaskHost};

pub(super) type Inbox = Rc<RefCell<Queues<Parcel>>>;

pub(super) struct TestHost {
    pub(super) inbox: Inbox,
    pub(super) directive: Option<Directive>,
    /// The states of the newest snapshot.
    pub(super) states: Vec<PendingState>,
    pub(super) is_exhausted: bool,
}

impl TestHost {
    pub(super) fn new(inbox: Inbox) -> Self {
        Self { inbox, directive: None, states: Vec::new(), is_exhausted: false }
    }
}

impl TaskHost for TestHost {
    fn take_mail(&mut self) -> Option<Mail> {
        self.take_directive().map(Mail::Directive).or_else(|| {
            self.inbox.borrow_mut().pop().map(|(channel, item)| Mail::Input(channel, item))
        })
    }

    fn take_directive(&mut self) -> Option<Directive> {
        self.directive.take()
    }

    fn has_mail(&self) -> bool {
        self.directive.is_some() || self.inbox.borrow().is_ready()
    }

    fn hold(&mut self, channel: usize) {
        self.inbox.borrow_mut().hold(channel);
    }

    fn release(&mut self) {
        self.inbox.borrow_mut().release();
    }

    fn exhausted(&mut self) {
        self.is_exhausted = true;
    }

    fn store(&mut self, _: Barrier, states: Vec<PendingState>, _: Duration) {
        self.states = states;
    }
}

/// A batch as it is queued.
pub(super) fn parcel(batch: Box<dyn AnyBatch>) -> Item<Parcel> {
    Item::Batch(Parcel { payload: Payload::Typed(batch), cost: 0 })
}

/// The inbox of each consumer, and this producer's channel in it.
pub(super) struct LocalOutlet(Vec<(Inbox, usize)>);

impl LocalOutlet {
    pub(super) fn open(
        graph: &JobGraph,
        edge: EdgeId,
        from: TaskId,
        inboxes: &BTreeMap<TaskId, Inbox>,
    ) -> Box<dyn Outlet> {
        let queue = |subtask| {
            let to = TaskId { vertex: graph.edge(edge).to, subtask };
            let channels = graph.input_channels(to);
            let before = channels.take_while(|channel| *channel != (edge, from.subtask));
            (inboxes[&to].clone(), before.count())
        };
        Box::new(Self(graph.consumers(edge, from.subtask).map(queue).collect()))
    }
}

impl Outlet for LocalOutlet {
    fn batch_bytes(&self) -> usize {
        64 * 1024
    }

    fn batch_records(&self, _: usize) -> usize {
        InFlight::MOST.batch_records()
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
        inbox.borrow_mut().push(*number, parcel(batch));
        Ok(None)
    }

    fn broadcast(&mut self, event: &Event) -> Result<(), Halt> {
        for (inbox, number) in &self.0 {
            inbox.borrow_mut().push(*number, Item::Event(event.clone()));
        }
        Ok(())
    }
}
