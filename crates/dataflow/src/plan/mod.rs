//! From the description of a job to its graph, and from the graph to a task's operators.

mod build;
mod draft;
mod error;
mod identity;
mod layout;
mod overwritten;
mod trial;

use std::sync::Arc;

use yarnflow_core::config::keys;
use yarnflow_core::graph::{self, EdgeId};
use yarnflow_core::{Config, JobGraph};
use yarnflow_state::RestoredState;

use crate::Context;
use crate::channel::Outlet;
use crate::context::TaskSetup;
use crate::halt::Halt;
use crate::operator::{Chain, ExchangeSetup, NodeSetup, Stage};

pub(crate) use draft::Draft;
pub use draft::{Link, Step, StepId};
pub use error::PlanError;

/// Operators call each other, so a longer chain could overflow its task's stack.
const MAX_CHAIN_LENGTH: usize = 256;

/// A job's graph, together with the code of its operators.
pub struct Plan {
    graph: JobGraph,
    config: Arc<Config>,
    steps: Vec<Step>,
    /// Each step as the graph names it.
    identities: Vec<graph::Operator>,
    /// The first step of each vertex.
    heads: Vec<StepId>,
    /// Where the output of each step goes.
    targets: Vec<Vec<Target>>,
    warnings: Vec<String>,
}

#[derive(Clone)]
enum Target {
    Chained(StepId),
    Exchanged(EdgeId, Link),
}

/// What is dealt out to the operators of one task while its chain is built.
struct Parts {
    context: Context,
    outlets: Vec<(EdgeId, Box<dyn Outlet>)>,
    state: Vec<RestoredState>,
}

impl Plan {
    /// The job's settings, with the defaults that follow from its graph.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// What the job's sinks have to say about its settings.
    pub fn warnings(&self) -> Vec<String> {
        let interval = self.config.checkpoint_interval();
        let warning = |(step, operator): (&Step, _)| {
            let vertex = self.graph.vertices.iter().find(|v| v.operators.contains(operator))?;
            (step.warning)(vertex.parallelism, interval?)
        };
        let of_steps = self.steps.iter().zip(&self.identities).filter_map(warning);
        self.warnings.iter().cloned().chain(of_steps).collect()
    }

    /// The plan as data.
    pub fn graph(&self) -> &JobGraph {
        &self.graph
    }

    /// Opens the operators of one task, on that task's thread.
    ///
    /// `outlets` are in the order of [`JobGraph::outputs`], and `state` is what the task needs of
    /// the checkpoint that it starts from.
    pub fn chain(
        &self,
        task: TaskSetup,
        outlets: Vec<Box<dyn Outlet>>,
        state: Vec<RestoredState>,
    ) -> Result<Chain, Halt> {
        let vertex = task.id.vertex;
        let context = self.context(task);
        let outlets = self.graph.outputs(vertex).zip(outlets).collect();
        let head = self.heads[vertex.0 as usize];
        let inbox = (self.steps[head].empty_input)();
        let is_source = self.steps[head].is_reader;
        let head = self.open(head, &mut Parts { context, outlets, state })?;
        Ok(Chain { head, inbox, is_source })
    }

    fn context(&self, task: TaskSetup) -> Context {
        let (graph, vertex) = (&self.graph, task.id.vertex);
        let first_consumer = graph.outputs(vertex).next().map(|edge| graph.edge(edge).to);
        Context {
            gauges: Arc::default(),
            task: Arc::new(task),
            operator: Arc::default(),
            parallelism: graph.vertex(vertex).parallelism,
            consumers: first_consumer.map_or(0, |to| graph.vertex(to).parallelism),
            key_groups: graph.key_groups,
            config: self.config.clone(),
            max_ahead: self.config.get(&keys::WATERMARK_MAX_AHEAD),
            is_loading_table: false,
        }
    }

    /// Opens a step, after all that it feeds.
    fn open(&self, id: StepId, parts: &mut Parts) -> Result<Box<dyn Stage>, Halt> {
        let identity = self.identities[id].clone();
        let targets = self.targets[id].iter().map(|target| match target {
            Target::Chained(next) => self.open(*next, parts),
            Target::Exchanged(edge, link) => Ok((link.open)(self.exchange(*edge, id, parts))),
        });
        let targets = targets.collect::<Result<_, _>>()?;
        let own = parts.state.extract_if(.., |state| state.label.operator == identity.id).collect();
        let (operator, gauges) = (identity.name.as_str().into(), Arc::default());
        let context = Context { operator, gauges, ..parts.context.clone() };
        let restore = context.restore(own);
        let step = &self.steps[id];
        (step.open)(NodeSetup { identity, context, restore, targets, timed: step.timed })
    }

    fn exchange(&self, edge: EdgeId, producer: StepId, parts: &mut Parts) -> ExchangeSetup {
        let position = parts.outlets.iter().position(|(id, _)| *id == edge);
        let (_, outlet) = parts.outlets.swap_remove(position.expect("each edge has an outlet"));
        let subtask = parts.context.subtask();
        ExchangeSetup {
            outlet,
            channels: self.graph.consumers(edge, subtask).len() as u32,
            subtask,
            key_groups: self.graph.key_groups,
            producer: self.identities[producer].name.clone(),
        }
    }
}
