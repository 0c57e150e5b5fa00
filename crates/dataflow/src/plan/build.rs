//! Turns the description of a job into its plan.

use std::sync::Arc;

use yarnflow_core::config::keys;
use yarnflow_core::graph::{Operator, Program};
use yarnflow_core::launch::PlanRequest;
use yarnflow_core::{Config, JobGraph, JobId};

use super::identity::{Twins, identify};
use super::layout::Layout;
use super::{Draft, MAX_CHAIN_LENGTH, Plan, PlanError, Step, overwritten};

impl Plan {
    /// The plan of a job that is being submitted.
    pub(crate) fn new(
        draft: Draft,
        name: String,
        request: &PlanRequest,
    ) -> Result<Self, PlanError> {
        let PlanRequest { program, config } = request;
        overwritten::check(&draft, config)?;
        let given =
            draft.planned.iter().enumerate().filter(|(at, _)| !draft.random_ids.contains(at));
        let given = Vec::from_iter(given.map(|(_, value)| value.as_slice()));
        let identities = identify(&draft.steps, Twins::Sign(program, &given))?;
        complete(draft, identities, JobId::random(), name, program, config)
    }

    /// The plan of a job that was submitted as `graph`, unless `draft` describes another.
    pub(crate) fn rebuild(
        draft: Draft,
        graph: &JobGraph,
        config: &Config,
    ) -> Result<Self, PlanError> {
        let identities = identify(&draft.steps, Twins::Copy(graph))?;
        let plan =
            complete(draft, identities, graph.id, graph.name.clone(), &graph.program, config)?;
        match first_difference(graph, &plan.graph) {
            Some(operator) => Err(PlanError::Mismatch(operator)),
            None => Ok(Self { graph: graph.clone(), ..plan }),
        }
    }
}

fn complete(
    draft: Draft,
    identities: Vec<Operator>,
    id: JobId,
    name: String,
    program: &Program,
    config: &Config,
) -> Result<Plan, PlanError> {
    let Draft { steps, planned, local_paths, paths, random_ids, mut warnings, .. } = draft;
    let Layout { vertices, edges, heads, targets, .. } = Layout::of(&steps, &identities, config);
    if vertices.iter().any(|vertex| vertex.operators.len() > MAX_CHAIN_LENGTH) {
        return Err(PlanError::LongChain);
    }
    let glued = steps.iter().enumerate().filter(|(_, step)| step.glued);
    warnings.extend(glued.filter_map(|(id, step)| chain_warning(step, heads.contains(&id))));
    let graph = JobGraph {
        id,
        name,
        program: program.clone(),
        planned,
        key_groups: config.get(&keys::KEY_GROUPS).get(),
        bounded: steps.iter().all(|step| step.bounded),
        local_paths,
        paths,
        random_ids: random_ids.into_iter().map(|index| index as u32).collect(),
        vertices,
        edges,
    };
    graph.validate()?;
    let mut config = config.clone();
    config.add_defaults_for(&graph);
    Ok(Plan { graph, config: Arc::new(config), steps, identities, heads, targets, warnings })
}

/// Tells of a setting that would part `step`, which is on the way to `event_time`, from its source.
fn chain_warning(step: &Step, is_parted: bool) -> Option<String> {
    let name = &step.name;
    if is_parted {
        return Some(format!(
            "`{name}` has another parallelism or slot sharing group than its source, so watermarks \
             are kept for each task and not for each split, and more records can be late; call \
             `event_time` before it"
        ));
    }
    step.starts_chain.then(|| format!(
        "`{name}` stays in its source's chain despite `new_chain`, so that each split keeps its \
         own watermark; start the new chain after `event_time`"
    ))
}

/// The name of the first operator that is not the same, and in the same place, in both graphs.
fn first_difference(submitted: &JobGraph, rebuilt: &JobGraph) -> Option<String> {
    let rows = |graph: &JobGraph| {
        let mut rows = Vec::new();
        for (index, vertex) in graph.vertices.iter().enumerate() {
            let place = (index, vertex.parallelism, vertex.slot_group.clone());
            rows.extend(vertex.operators.iter().map(|operator| (operator.clone(), place.clone())));
        }
        rows
    };
    let (submitted, rebuilt) = (rows(submitted), rows(rebuilt));
    let alike = submitted.iter().zip(&rebuilt).take_while(|(a, b)| a == b).count();
    submitted.get(alike).or(rebuilt.get(alike)).map(|(operator, _)| operator.name.clone())
}
