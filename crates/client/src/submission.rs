//! Everything that is settled before a cluster is started: settings, executables and the plan.

use std::path::{Path, PathBuf};

use yarnflow_core::config::{Key, Target, keys};
use yarnflow_core::graph::SlotLayout;
use yarnflow_core::launch::PlanRequest;
use yarnflow_core::{Config, JobGraph, Secret};

use crate::access::Access;
use crate::error::Result;
use crate::event::{Event, Events};
use crate::executable::Executable;
use crate::job::set;
use crate::plan::plan;
use crate::{Client, Job, JobId, key};

/// The settings that other processes read as paths.
const PATH_KEYS: [Key<Option<String>>; 3] =
    [keys::CHECKPOINT_DIRECTORY, keys::SAVEPOINT_DIRECTORY, keys::RESTORE_PATH];

#[derive(Clone)]
pub(crate) struct Submission {
    pub(crate) config: Config,
    pub(crate) graph: JobGraph,
    pub(crate) secret: Secret,
    /// The executable that runs on this machine.
    pub(crate) planner: PathBuf,
    pub(crate) entrypoint: PathBuf,
    pub(crate) taskexecutor: PathBuf,
}

impl Submission {
    pub(crate) async fn prepare(client: &Client, job: &Job, events: &Events) -> Result<Self> {
        Self::prepare_with(client, job, merged_config(client, job, events)?, events).await
    }

    /// Gets the plan, without what only a cluster needs: its paths and the other executables.
    pub(crate) async fn plan_only(client: &Client, job: &Job, events: &Events) -> Result<JobGraph> {
        let mut config = merged_config(client, job, events)?;
        config.settle().into_iter().for_each(|notice| events.warn(notice));
        let planner = planner(job, &taskexecutor(job, &config).await?).await?;
        let request = PlanRequest { program: job.program.clone(), config };
        plan(&planner, &request, events).await
    }

    /// Uses `config` in place of the client's and the job's settings.
    pub(crate) async fn prepare_with(
        client: &Client,
        job: &Job,
        mut config: Config,
        events: &Events,
    ) -> Result<Self> {
        config.settle().into_iter().for_each(|notice| events.warn(notice));
        key::check(&config, job.resume)?;
        let mut local_paths = resolve_paths(client, &mut config).await?;
        let Executables { planner, entrypoint, taskexecutor } = executables(job, &config).await?;

        let mut request = PlanRequest { program: job.program.clone(), config };
        let graph = plan(&planner, &request, events).await?;
        request.config.settle_for(&graph);
        events.emit(Event::Planned { job_id: JobId(graph.id), name: graph.name.clone() });

        if request.config.get(&keys::TARGET) == Target::YarnPerJob {
            if request.config.get(&keys::SINGLE_CONTAINER) {
                let slots = SlotLayout::of(&graph).slots().to_string();
                set(&mut request.config, &keys::SLOTS_PER_WORKER, slots)?;
                if !request.config.is_set(&keys::WORKER_MEMORY) {
                    // With the master's share this is 1,024 MB, the step in which YARN allocates.
                    set(&mut request.config, &keys::WORKER_MEMORY, "768m".to_owned())?;
                }
            }
            local_paths.extend(graph.local_paths.iter().cloned());
            for path in local_paths {
                events.warn(format!(
                    "`{path}` is a local path, which each of YARN's nodes looks for on its own \
                     disk; use `hdfs://` unless they all share it"
                ));
            }
        }
        Ok(Self {
            config: request.config,
            graph,
            secret: Secret::random(),
            planner,
            entrypoint,
            taskexecutor,
        })
    }

    pub(crate) fn access(&self) -> Access {
        Access::new(self.graph.id, self.secret.clone())
    }
}

fn merged_config(client: &Client, job: &Job, events: &Events) -> Result<Config> {
    client.warnings().iter().for_each(|warning| events.warn(warning.clone()));
    job.settings.over(client.config().clone())
}

/// Makes the paths in `config` absolute, and returns the local ones.
async fn resolve_paths(client: &Client, config: &mut Config) -> Result<Vec<String>> {
    let mut local = Vec::new();
    for key in &PATH_KEYS {
        let Some(path) = config.get(key) else { continue };
        let path = client.resolve(&path, config).await?;
        set(config, key, path.to_string())?;
        if path.is_local() {
            local.push(path.path().to_owned());
        }
    }
    Ok(local)
}

struct Executables {
    planner: PathBuf,
    entrypoint: PathBuf,
    taskexecutor: PathBuf,
}

async fn executables(job: &Job, config: &Config) -> Result<Executables> {
    let taskexecutor = taskexecutor(job, config).await?;
    let entrypoint = config.get(&keys::ENTRYPOINT_EXECUTABLE).map(PathBuf::from);
    let entrypoint = inspect(entrypoint.as_ref().unwrap_or(&job.entrypoint), &taskexecutor).await?;
    for executable in [&taskexecutor, &entrypoint] {
        match config.get(&keys::TARGET) {
            Target::Local => executable.check_runs_here()?,
            Target::YarnPerJob => executable.check_runs_on_nodes(config)?,
        }
    }
    let planner = planner(job, &taskexecutor).await?;
    Ok(Executables { planner, entrypoint: entrypoint.path, taskexecutor: taskexecutor.path })
}

async fn taskexecutor(job: &Job, config: &Config) -> Result<Executable> {
    let path = config.get(&keys::TASKEXECUTOR_EXECUTABLE).map(PathBuf::from);
    Executable::inspect(path.unwrap_or_else(|| job.executable.clone())).await
}

async fn planner(job: &Job, taskexecutor: &Executable) -> Result<PathBuf> {
    // A team's own `taskexecutor` may hold named jobs that the stock one lacks.
    if job.program.job.is_some() && taskexecutor.check_runs_here().is_ok() {
        return Ok(taskexecutor.path.clone());
    }
    let planner = inspect(&job.executable, taskexecutor).await?;
    planner.check_runs_here().map(|()| planner.path)
}

/// Does not read the `known` one a second time.
async fn inspect(path: &Path, known: &Executable) -> Result<Executable> {
    if path == known.path { Ok(known.clone()) } else { Executable::inspect(path.to_owned()).await }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn paths_are_made_absolute_and_local_ones_are_listed() {
        let site = tempfile::tempdir().unwrap();
        let xml = "<configuration><property><name>fs.defaultFS</name>\
                   <value>hdfs://localhost:8020</value></property></configuration>";
        std::fs::write(site.path().join("core-site.xml"), xml).unwrap();
        let client = Client::builder().hadoop_conf_dir(site.path()).user("a").build().unwrap();
        let mut config = Config::default();
        config.set("state.checkpoints.dir", "relative").unwrap();
        config.set("state.savepoints.dir", "hdfs:///savepoints").unwrap();

        let local = resolve_paths(&client, &mut config).await.unwrap();

        let absolute = std::path::absolute("relative").unwrap().display().to_string();
        assert_eq!(config.get(&keys::CHECKPOINT_DIRECTORY).unwrap(), format!("file://{absolute}"));
        let savepoints = config.get(&keys::SAVEPOINT_DIRECTORY).unwrap();
        assert_eq!(savepoints, "hdfs://localhost:8020/savepoints");
        assert_eq!(local, [absolute]);
    }
}
