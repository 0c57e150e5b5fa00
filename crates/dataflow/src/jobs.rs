//! The jobs of an executable, and how each is planned.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::mem;

use yarnflow_core::config::keys;
use yarnflow_core::graph::Program;
use yarnflow_core::launch::PlanRequest;
use yarnflow_core::{Config, JobGraph};

use crate::plan::{Draft, Plan, PlanError};
use crate::{Environment, Result};

type Describe = dyn Fn(&Environment, &[OsString]) -> Result<()> + Send + Sync;

/// The jobs that one executable holds.
#[derive(Default)]
pub struct Jobs(BTreeMap<Option<String>, Box<Describe>>);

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
        Plan::new(draft, name, request)
    }

    /// Plans a submitted job again, in a worker, and refuses it if the result differs.
    pub fn rebuild(&self, graph: &JobGraph, config: &Config) -> Result<Plan, PlanError> {
        let replay = Draft { replay: Some(graph.planned.clone().into_iter()), ..Draft::default() };
        Plan::rebuild(self.describe(&graph.program, replay)?, graph, config)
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
        if let Some(who) =
            draft.needs_end.take().filter(|_| draft.steps.iter().any(|it| !it.bounded))
        {
            draft.refusal.get_or_insert(
                format!("{who} needs a job that ends, but a source is unbounded").into(),
            );
        }
        draft.refusal.take().map_or(Ok(draft), |error| Err(PlanError::Job(error)))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;
    use crate::{Sequence, Stream, Watermarks};

    #[test]
    fn only_another_parallelism_parts_event_time_from_its_source_and_both_settings_draw_a_warning()
    {
        type Setting = fn(Stream<u64>) -> Stream<u64>;
        for (setting, vertices, warning) in [
            (Stream::new_chain as Setting, 2, "`map` stays in its source's chain"),
            (|stream| stream.parallelism(2), 4, "`map` has another parallelism"),
        ] {
            let jobs = Jobs::single(move |env, _| {
                let mapped = setting(env.iter(0..1).map(|n| n));
                mapped.event_time(|n| *n as i64, Watermarks::ascending()).print();
                Ok(())
            });
            let request = PlanRequest { program: Program::default(), config: Config::default() };
            let plan = jobs.plan(&request, "job").unwrap();
            assert_eq!(plan.graph().vertices.len(), vertices);
            assert!(matches!(&plan.warnings()[..], [only] if only.starts_with(warning)));
        }
    }

    #[test]
    fn a_job_that_must_end_is_refused_if_any_of_its_sources_does_not() {
        let jobs = Jobs::single(|env, _| {
            env.require_bounded("a report");
            env.iter(0..1).print();
            env.source(Sequence::endless()).print();
            Ok(())
        });
        let request = PlanRequest { program: Program::default(), config: Config::default() };
        let message = yarnflow_core::describe(&jobs.plan(&request, "job").err().unwrap());
        assert!(message.contains("a report needs a job that ends"), "{message}");
    }

    #[test]
    fn a_worker_reads_a_new_id_and_the_same_planned_values_from_a_renewed_plan() {
        let (report, seen) = mpsc::channel();
        let jobs = Jobs::single(move |env, _| {
            report.send((env.planned(|| env.random_id())?, env.random_id()?))?;
            env.iter(0..1).print();
            Ok(())
        });
        let request = PlanRequest { program: Program::default(), config: Config::default() };
        let graph = jobs.plan(&request, "job").unwrap().graph().clone();
        for graph in [graph.clone(), graph.renewed()] {
            jobs.rebuild(&graph, &request.config).unwrap();
        }

        let [planned, same, renewed] = Vec::from_iter(seen.try_iter()).try_into().unwrap();
        assert_eq!((same, renewed.0), (planned, planned.0));
        assert_ne!(renewed.1, planned.1);
    }
}
