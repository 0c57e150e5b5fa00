//! A job while it is being described.

use std::any::{TypeId, type_name};
use std::sync::Arc;
use std::time::Duration;
use std::vec;

use yarnflow_core::graph::Partitioning;
use yarnflow_state::Restore;

use crate::channel::{AnyBatch, Batch};
use crate::halt::Halt;
use crate::operator::{ExchangeSetup, Node, NodeSetup, Operator, Stage};
use crate::{Context, Error, Result};

/// The position of a step in its job. A step's inputs have lower ones.
pub type StepId = usize;

#[derive(Default)]
pub(crate) struct Draft {
    pub(crate) steps: Vec<Step>,
    /// The outside values that were read so far.
    pub(crate) planned: Vec<Vec<u8>>,
    /// The positions of the planned values that say nothing about what the job was given.
    pub(crate) random_ids: Vec<usize>,
    /// In a worker, the outside values that are still to be handed out.
    pub(crate) replay: Option<vec::IntoIter<Vec<u8>>>,
    pub(crate) local_paths: Vec<String>,
    pub(crate) paths: Vec<(String, yarnflow_core::graph::PathUse)>,
    /// The directories among `paths` in which a sink deletes all that is not its own.
    pub(crate) overwritten: Vec<String>,
    pub(crate) warnings: Vec<String>,
    /// Who needs the job to end.
    pub(crate) needs_end: Option<String>,
    /// The first mistake in the description.
    pub(crate) refusal: Option<Error>,
}

type OpenNode = dyn Fn(NodeSetup) -> Result<Box<dyn Stage>, Halt> + Send + Sync;
type TryRestore = dyn Fn(&Context, &mut Restore) -> Result<()> + Send + Sync;
type Warning = dyn Fn(u32, Duration) -> Option<String> + Send + Sync;
type OpenExchange = dyn Fn(ExchangeSetup) -> Box<dyn Stage> + Send + Sync;

/// One operator as the job describes it.
pub struct Step {
    /// What it does. Operator ids are derived from this, so it can never change.
    pub(crate) kind: String,
    /// Its name in logs and failures.
    pub name: String,
    /// The type of its operator, and that type's name.
    pub(super) code: (TypeId, &'static str),
    /// See [`Stream::uid`](crate::Stream::uid).
    pub uid: Option<String>,
    /// `None` is `parallelism.default`.
    pub parallelism: Option<u32>,
    pub(crate) slot_group: Option<String>,
    /// A stage is told the position in this list of the input that each batch came from.
    pub inputs: Vec<Link>,
    /// Whether it can have state.
    pub stateful: bool,
    /// Whether its output ends.
    pub bounded: bool,
    /// Whether its output has event time.
    pub timed: bool,
    /// Whether it reads a source's splits. Its one input is then the source's enumerator.
    pub(crate) is_reader: bool,
    /// Whether its output for a record follows that record at once, so that a later operator of
    /// the chain can tell which split it came from.
    pub(crate) keeps_origin: bool,
    /// Whether it shares its input's chain and parallelism, even where chaining is off or the job
    /// asks for a new chain.
    pub(crate) glued: bool,
    /// Whether it only reshapes its input's output, so that the job's settings are for that input.
    pub(crate) is_adapter: bool,
    pub(crate) starts_chain: bool,
    /// The step that commits for this one, which is a sink's writer.
    pub(crate) committer: Option<StepId>,
    /// See [`Sink::warning`](crate::Sink::warning).
    pub(crate) warning: Box<Warning>,
    pub(super) open: Box<OpenNode>,
    /// Claims and decodes the step's state, with no effect outside the process.
    pub try_restore: Box<TryRestore>,
    pub(super) empty_input: fn() -> Box<dyn AnyBatch>,
}

/// One input of a step.
#[derive(Clone)]
pub struct Link {
    /// The producer.
    pub from: StepId,
    /// `None` leaves it to the planner.
    pub partitioning: Option<Partitioning>,
    /// Opens the producer's end, should the link become an edge.
    pub open: Arc<OpenExchange>,
}

impl Step {
    /// What tells the name of a source's enumerator from that of its reader.
    pub(crate) const ENUMERATOR_SUFFIX: &str = " (splits)";
    /// What tells the name of a sink's committer from that of its writer.
    pub(crate) const COMMITTER_SUFFIX: &str = " (commits)";

    /// A stateless step whose operator `open` makes, once in each task.
    pub(crate) fn new<O: Operator>(
        kind: impl Into<String>,
        open: impl Fn(&Context, &mut Restore) -> Result<O> + Send + Sync + 'static,
    ) -> Self {
        let open = Arc::new(open);
        let trial = Arc::clone(&open);
        Self {
            try_restore: Box::new(move |context, restore| trial(context, restore).map(drop)),
            ..Self::of_stage::<O>(
                kind.into(),
                || Box::new(Batch::<O::In>::default()),
                Box::new(move |setup| Node::open(setup, &*open)),
            )
        }
    }

    /// A stateless step whose stage `open` makes, once in each task. `empty_input` gives a batch of
    /// the type that all of its inputs send, and `Code` is a type that stands for what it computes.
    pub fn of_stage<Code: 'static>(
        kind: String,
        empty_input: fn() -> Box<dyn AnyBatch>,
        open: Box<OpenNode>,
    ) -> Self {
        Self::with_code(kind, (TypeId::of::<Code>(), type_name::<Code>()), empty_input, open)
    }

    fn with_code(
        kind: String,
        code: (TypeId, &'static str),
        empty_input: fn() -> Box<dyn AnyBatch>,
        open: Box<OpenNode>,
    ) -> Self {
        Self {
            name: kind.clone(),
            kind,
            code,
            uid: None,
            parallelism: None,
            slot_group: None,
            inputs: Vec::new(),
            stateful: false,
            bounded: true,
            timed: false,
            is_reader: false,
            keeps_origin: false,
            glued: false,
            is_adapter: false,
            starts_chain: false,
            committer: None,
            warning: Box::new(|_, _| None),
            open,
            try_restore: Box::new(|_, _| Ok(())),
            empty_input,
        }
    }

    /// The step's only input, if the job leaves its partitioning open.
    pub(crate) fn plain_input(&self) -> Option<StepId> {
        match self.inputs[..] {
            [Link { from, partitioning: None, .. }] => Some(from),
            _ => None,
        }
    }
}

impl Draft {
    /// Adds `step`, whose output ends if all of its inputs do, and has event time if any has.
    pub(crate) fn add(&mut self, mut step: Step) -> StepId {
        for link in &step.inputs {
            step.bounded &= self.steps[link.from].bounded;
            step.timed |= self.steps[link.from].timed;
        }
        self.steps.push(step);
        self.steps.len() - 1
    }

    /// Ties `last`, and the steps before it, to their source's reader if nothing between them
    /// loses track of splits.
    pub(crate) fn follow_reader(&mut self, last: StepId) {
        let mut path = vec![last];
        while let Some(input) = path.last().and_then(|id| self.steps[*id].plain_input()) {
            // Only the input of a test has no inputs and feeds more than a reader.
            if self.steps[input].is_reader || self.steps[input].inputs.is_empty() {
                return path.into_iter().for_each(|id| self.steps[id].glued = true);
            }
            if !self.steps[input].keeps_origin {
                return;
            }
            path.push(input);
        }
    }
}
