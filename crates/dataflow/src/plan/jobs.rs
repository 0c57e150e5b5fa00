//! The jobs of an executable, and how each is planned.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::mem;
use std::sync::Arc;

use yarnflow_core::config::keys;
use yarnflow_core::graph::{InvalidGraph, Operator, Program};
use yarnflow_core::launch::PlanRequest;
use yarnflow_core::{Config, JobGraph, JobId};

use super::identity::{Twins, identify};
use super::layout::Layout;
use super::{Draft, Plan};
use crate::{Environment, Error, Result};

/// Operators call each other, so a longer chain could overflow its task's stack.
const MAX_CHAIN_LENGTH: usize = 256;

type Describe = dyn Fn(&Environment, &[OsString]) -> Result<()> + Send + Sync;

/// The jobs that one executable holds.
#[derive(Default)]
pub struct Jobs(BTreeMap<Option<String>, Box<Describe>>);

/// Why a job has no plan.
#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    /// The job's own code refused, or described something impossible.
    #[error(transparent)]
    Job(Error),
    /// The executable does not hold the job that was asked for.
    #[error(
        "this executable has no {asked}; choose with `-c NAME` among those that it holds: {held}"
    )]
    NoSuchJob {
        /// The job that was asked for.
        asked: String,
        /// Those that there are.
        held: String,
    },
    /// Two operators were given one uid.
    #[error("two operators have the uid `{0}`")]
    DuplicateUid(String),
    /// The executable's digest is needed, and it cannot be read.
    #[error("cannot read this executable, to tell operators without a uid apart")]
    Executable(#[source] std::io::Error),
    /// A chain has too many operators.
    #[error("a chain has over {MAX_CHAIN_LENGTH} operators; divide it with `new_chain`")]
    LongChain,
    /// The graph cannot be run.
    #[error(transparent)]
    Invalid(#[from] InvalidGraph),
    /// A worker built another graph than the one that was submitted.
    #[error(
        "this executable builds another job than the one submitted, from operator `{0}` on. Ship \
         the build that planned the job, and read outside values through `Environment::planned`"
    )]
    Mismatch(String),
}

impl Jobs {
    /// No jobs.
    pub fn new() -> Self {
        Self::default()
    }

    /// One job, which needs no name. It gets its arguments without the program's name.
    pub fn single(
        job: impl Fn(&Environment, &[OsString]) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self(BTreeMap::from([(None, Box::new(job) as Box<Describe>)]))
    }

    /// Adds a job under `name`.
    #[must_use]
    pub fn named(
        mut self,
        name: &str,
        job: impl Fn(&Environment, &[OsString]) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.0.insert(Some(name.to_owned()), Box::new(job));
        self
    }

    /// Plans a job where it is submitted. Unless it has another name, it gets `default_name`.
    pub fn plan(&self, request: &PlanRequest, default_name: &str) -> Result<Plan, PlanError> {
        let PlanRequest { program, config } = request;
        let selected = program.job.clone().filter(|_| self.0.contains_key(&program.job));
        let name = config.get(&keys::PIPELINE_NAME).or(selected);
        let draft = self.describe(program, Draft::default())?;
        let name = name.unwrap_or_else(|| default_name.to_owned());
        let given =
            draft.planned.iter().enumerate().filter(|(at, _)| !draft.random_ids.contains(at));
        let given = Vec::from_iter(given.map(|(_, value)| value.as_slice()));
        let identities = identify(&draft.steps, Twins::Sign(program, &given))?;
        complete(draft, identities, JobId::random(), name, program, config)
    }

    /// Plans a submitted job again, in a worker, and refuses it if the result differs.
    pub fn rebuild(&self, graph: &JobGraph, config: &Config) -> Result<Plan, PlanError> {
        let replay = Draft { replay: Some(graph.planned.clone().into_iter()), ..Draft::default() };
        let draft = self.describe(&graph.program, replay)?;
        let identities = identify(&draft.steps, Twins::Copy(graph))?;
        let plan =
            complete(draft, identities, graph.id, graph.name.clone(), &graph.program, config)?;
        match first_difference(graph, &plan.graph) {
            Some(operator) => Err(PlanError::Mismatch(operator)),
            None => Ok(Plan { graph: graph.clone(), ..plan }),
        }
    }

    fn describe(&self, program: &Program, draft: Draft) -> Result<Draft, PlanError> {
        let label = |job: &Option<String>| match job {
            Some(name) => format!("job `{name}`"),
            None => "unnamed job".to_owned(),
        };
        // Schedulers name a main class whether or not there is a choice.
        let job =
            self.0.get(&program.job).or(self.0.get(&None)).ok_or_else(|| PlanError::NoSuchJob {
                asked: label(&program.job),
                held: self.0.keys().map(label).collect::<Vec<_>>().join(", "),
            })?;
        let env = Environment::new(draft);
        job(&env, &program.args).map_err(PlanError::Job)?;
        let mut draft = mem::take(&mut *env.draft());
        draft.refusal.take().map_or(Ok(draft), |error| Err(PlanError::Job(error)))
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
    let Draft { steps, planned, local_paths, paths, random_ids, warnings, .. } = draft;
    let Layout { vertices, edges, heads, targets, .. } = Layout::of(&steps, &identities, config);
    if vertices.iter().any(|vertex| vertex.operators.len() > MAX_CHAIN_LENGTH) {
        return Err(PlanError::LongChain);
    }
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

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn a_worker_reads_a_new_id_and_the_same_planned_values_from_a_renewed_plan() {
        let (report, seen) = mpsc::channel();
        let jobs = Jobs::single(move |env, _| {
            report.send((env.planned(|| env.random_id())?, env.random_id()?))?;
            env.iter(0..1).print();
            Ok(())
        });
        let request = PlanRequest { program: Program::default(), config: Config::default() };
        let graph = jobs.plan(&request, "job").unwrap().graph;
        for graph in [graph.clone(), graph.renewed()] {
            jobs.rebuild(&graph, &request.config).unwrap();
        }

        let [planned, same, renewed] = Vec::from_iter(seen.try_iter()).try_into().unwrap();
        assert_eq!((same, renewed.0), (planned, planned.0));
        assert_ne!(renewed.1, planned.1);
    }
}
