//! Makes an operator a stage of a chain, and puts its name on its failures.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use yarnflow_core::{Failure, FailureKind, describe, describe_panic, graph};
use yarnflow_state::{Restore, Snapshot, StateSizes};

use super::{Collector, Control, Operator, Signal, Stage};
use crate::channel::{AnyBatch, Batch};
use crate::context::Activity;
use crate::context::metrics::Gauges;
use crate::halt::Halt;
use crate::{Context, Error, Result};

/// The least time between two estimates of an operator's state.
const WEIGH_PAUSE: Duration = Duration::from_millis(100);
/// Estimates take at most one part in so many of a task's time, however large one entry is.
const WEIGH_SHARE: u32 = 200;

/// What a step's stage is made from, in one task.
pub struct NodeSetup {
    /// The operator, as the graph names it.
    pub identity: graph::Operator,
    /// Its task.
    pub context: Context,
    /// Its stored state.
    pub restore: Restore,
    /// The stages that take its output. They are open.
    pub targets: Vec<Box<dyn Stage>>,
    /// Whether its output has event time.
    pub timed: bool,
}

pub(crate) struct Node<O: Operator> {
    identity: graph::Operator,
    context: Context,
    operator: O,
    out: Collector<O::Out>,
    input_ended: bool,
    finished: bool,
    /// When to estimate the state next, unless there is none.
    weigh_at: Option<Instant>,
}

impl<O: Operator> Node<O> {
    pub(crate) fn open(
        setup: NodeSetup,
        open: impl FnOnce(&Context, &mut Restore) -> Result<O>,
    ) -> Result<Box<dyn Stage>, Halt> {
        let NodeSetup { identity, context, mut restore, targets, timed } = setup;
        if let Some(task) = context.service::<Gauges>() {
            task.add(identity.id, &context.gauges);
        }
        let mut out = Collector::new(targets, timed, context.task.interrupts.clone());
        let operator = guard(&identity.name, || {
            let mut operator = open(&context, &mut restore)?;
            restore.finish()?;
            operator.start(&mut out)?;
            Ok(operator)
        })?;
        Ok(Box::new(Self {
            identity,
            context,
            operator,
            out,
            input_ended: false,
            finished: false,
            weigh_at: Some(Instant::now()),
        }))
    }

    fn weigh(&mut self) {
        let Some(due) = self.weigh_at else { return };
        let start = Instant::now();
        if due <= start {
            self.weigh_at = self.context.service::<StateSizes>().and_then(|sizes| {
                let mut total = None;
                self.operator.states(&mut |_, state| *total.get_or_insert(0) += state.bytes());
                sizes.set(self.identity.id, self.context.subtask(), total?);
                Some(start + WEIGH_PAUSE.max(start.elapsed() * WEIGH_SHARE))
            });
        }
    }
}

impl<O: Operator> Stage for Node<O> {
    fn push(&mut self, _: usize, batch: &mut dyn AnyBatch) -> Result<(), Halt> {
        let batch = Batch::downcast(batch);
        self.context.gauges.received(batch.records.len());
        guard(&self.identity.name, || self.operator.process(batch, &mut self.out))?;
        self.out.push_downstream()
    }

    fn signal(&mut self, signal: Signal) -> Result<(), Halt> {
        if self.finished {
            return Ok(());
        }
        guard(&self.identity.name, || self.operator.signal(signal, &mut self.out))
    }

    fn control(&mut self, control: &mut Control<'_>) -> Result<(), Halt> {
        guard(&self.identity.name, || match control {
            Control::Flush => self.operator.flush(),
            Control::Forward(_) if self.finished => Ok(()),
            Control::Forward(_) => self.operator.before_barrier(&mut self.out),
            Control::Snapshot(barrier, states) => {
                let share = self.context.state_share();
                let snapshot = &mut Snapshot::new(barrier, &self.identity, share, states);
                let mut stored = self.operator.snapshot(snapshot);
                self.operator.states(&mut |name, state| {
                    if stored.is_ok() {
                        stored = state.snapshot(name, snapshot);
                    }
                });
                stored
            }
            Control::Commit(checkpoint) => self.operator.commit(*checkpoint),
        })?;
        self.out.control(control)
    }

    fn poll(&mut self) -> Result<Activity, Halt> {
        let mut own = Activity::Exhausted;
        if !self.finished {
            own = guard(&self.identity.name, || {
                let activity = self.operator.poll(&mut self.out)?;
                if !self.operator.is_done(self.input_ended) {
                    return Ok(activity);
                }
                self.finished = true;
                self.operator.finish(&mut self.out)?;
                self.out.end().map(|()| Activity::Exhausted)
            })?;
        }
        self.context.gauges.emitted(self.out.event_time());
        self.weigh();
        Ok(own.min(self.out.poll()?))
    }

    fn end_input(&mut self) {
        self.input_ended = true;
    }

    fn drain(&mut self) {
        self.operator.drain();
    }
}

/// Runs code of the operator `name`, and turns its error or panic into a failure.
pub fn guard<T>(name: &str, work: impl FnOnce() -> Result<T>) -> Result<T, Halt> {
    // After a panic the whole chain is dropped, so no broken invariant is ever seen.
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(error)) => Err(attribute(name, error)),
        Err(panic) => Err(attribute(name, describe_panic(&*panic).into())),
    }
}

fn attribute(name: &str, error: Error) -> Halt {
    let failure = match (error.downcast_ref(), error.downcast_ref::<Failure>()) {
        // It comes from further down the chain, and has its name.
        (Some(halt), _) => return Halt::clone(halt),
        (_, Some(failure)) => failure.clone(),
        _ => Failure::new(FailureKind::Operator, describe(&*error)),
    };
    failure.in_operator(name).into()
}
