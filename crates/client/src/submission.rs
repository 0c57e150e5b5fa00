//! Everything that is settled before a cluster is started: settings, executables and the plan.

use std::path::PathBuf;

use yarnflow_core::config::{Key, Target, keys};
use yarnflow_core::graph::SlotLayout;
use yarnflow_core::launch::PlanRequest;
use yarnflow_core::{Config, JobGraph, Secret};

use crate::error::{Error, ErrorKind, Result};
use crate::event::{Event, Events};
use crate::executable::Executable;
use crate::plan::plan;
use crate::rest::Access;
use crate::{Client, Job, JobId, key};

/// The settings that other processes read as paths.
const PATH_KEYS: [Key<Option<String>>; 3] =
    [keys::CHECKPOINT_DIRECTORY, keys::SAVEPOINT_DIRECTORY, keys::RESTORE_PATH];

pub(crate) struct Submission {
    pub(crate) config: Config,
    pub(crate) graph: JobGraph,
    pub(crate) secret: Secret,
    pub(crate) entrypoint: PathBuf,
    pub(crate) taskexecutor: PathBuf,
}

impl Submission {
    pub(crate) async fn prepare(client: &Client, job: &Job, events: &Events) -> Result<Self> {
        let mut config = job.settings.over(client.config().clone())?;
        client.warnings().iter().cloned().chain(config.settle()).for_each(|it| events.warn(it));
        key::settle(&mut config, job.resume)?;
        let mut local_paths = resolve_paths(client, &mut config).await?;
        let Executables { planner, entrypoint, taskexecutor } = executables(job, &config).await?;

        let mut request = PlanRequest { program: job.program.clone(), config };
        let graph = plan(&planner, &request, events).await?;
        events.emit(Event::Planned { job_id: JobId(graph.id), name: graph.name.clone() });

        if request.config.get(&keys::TARGET) == Target::YarnPerJob {
            if request.config.get(&keys::SINGLE_CONTAINER) {
                let slots = SlotLayout::of(&graph).slots().to_string();
                let set = request.config.set(keys::SLOTS_PER_WORKER.name(), slots);
                set.map_err(|error| Error::wrap(ErrorKind::Configuration, error))?;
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
            entrypoint,
            taskexecutor,
        })
    }

    pub(crate) fn access(&self, client: &Client) -> Access {
        Access { http: client.http(), job: self.graph.id, secret: self.secret.clone() }
    }
}

/// Makes the paths in `config` absolute, and returns the local ones.
async fn resolve_paths(client: &Client, config: &mut Config) -> Result<Vec<String>> {
    let mut local = Vec::new();
    for key in &PATH_KEYS {
        let Some(path) = config.get(key) else { continue };
        let path = client.resolve(&path, config).await?;
        let set = config.set(key.name(), path.to_string());
        set.map_err(|error| Error::wrap(ErrorKind::Configuration, error))?;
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
    let taskexecutor = config.get(&keys::TASKEXECUTOR_EXECUTABLE).map(PathBuf::from);
    let taskexecutor = Executable::inspect(taskexecutor.unwrap_or(job.executable.clone())).await?;
    let inspect = async |path: PathBuf| {
        if path == taskexecutor.path {
            Ok(taskexecutor.clone())
        } else {
            Executable::inspect(path).await
        }
    };
    let entrypoint = config.get(&keys::ENTRYPOINT_EXECUTABLE).map(PathBuf::from);
    let entrypoint = inspect(entrypoint.unwrap_or_else(|| job.entrypoint.clone())).await?;
    for executable in [&taskexecutor, &entrypoint] {
        match config.get(&keys::TARGET) {
            Target::Local => executable.check_runs_here()?,
            Target::YarnPerJob => executable.check_runs_on_nodes(config)?,
        }
    }
    // A team's own `taskexecutor` may hold named jobs that the stock one lacks.
    let planner = if job.program.job.is_some() && taskexecutor.check_runs_here().is_ok() {
        taskexecutor.clone()
    } else {
        inspect(job.executable.clone()).await?
    };
    planner.check_runs_here()?;
    Ok(Executables {
        planner: planner.path,
        entrypoint: entrypoint.path,
        taskexecutor: taskexecutor.path,
    })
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
