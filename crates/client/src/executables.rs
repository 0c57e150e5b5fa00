//! Finds the executables of a job, and the one among them that gives its plan.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use yarnflow_core::Config;
use yarnflow_core::config::{Key, keys};
use yarnflow_yarn::remote_executable;

use crate::context::Context;
use crate::error::{Error, ErrorKind, Result, storage_kind};
use crate::executable::Executable;
use crate::job::Job;
use crate::scratch::Scratch;
use crate::submission::Executables;

/// How much of a job is needed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    Plan,
    Deployment,
    /// As a deployment, but executables on HDFS are downloaded and inspected too.
    Check,
}

pub(crate) async fn find(
    context: &Context,
    job: &Job,
    config: &Config,
    need: Need,
    runs_here: bool,
) -> Result<Executables> {
    let named = |key: &Key<Option<String>>, default: &Path| {
        config.get(key).map_or(default.to_owned(), PathBuf::from)
    };
    let mut finder =
        Finder { context, config, job, need, runs_here, seen: Vec::new(), download: None };
    let mut found = Executables {
        taskexecutor: named(&keys::TASKEXECUTOR_EXECUTABLE, &job.executable),
        entrypoint: named(&keys::ENTRYPOINT_EXECUTABLE, &job.entrypoint),
        ..Executables::default()
    };
    let roles = [found.taskexecutor.clone(), found.entrypoint.clone()];
    if need != Need::Plan {
        found.taskexecutor = finder.deployable(&roles[0]).await?;
        found.entrypoint = finder.deployable(&roles[1]).await?;
    }
    if job.plan.is_none() {
        found.planner = Some(finder.planner(&roles[0]).await?);
    }
    found.download = finder.download.map(Arc::new);
    Ok(found)
}

struct Finder<'a> {
    context: &'a Context,
    config: &'a Config,
    job: &'a Job,
    need: Need,
    /// Whether the job runs on this machine.
    runs_here: bool,
    /// By the paths that they were named by, so that none is read twice.
    seen: Vec<(PathBuf, Executable)>,
    download: Option<Scratch>,
}

impl Finder<'_> {
    /// An executable on HDFS stays there, unless it is to give the plan or to be checked.
    async fn deployable(&mut self, path: &Path) -> Result<PathBuf> {
        if let Some(url) = remote_executable(path) {
            if self.runs_here {
                let message =
                    format!("`{url}` is on HDFS, and a local job needs a file on this machine");
                return Err(Error::new(ErrorKind::Executable, message));
            }
            let gives_plan = self.job.plan.is_none() && path == self.job.executable;
            if !gives_plan && self.need != Need::Check {
                return Ok(path.to_owned());
            }
        }
        let executable = self.inspect(path).await?;
        if self.runs_here {
            executable.check_runs_here()?;
        } else {
            executable.check_runs_on_nodes(self.config)?;
        }
        Ok(executable.path)
    }

    async fn planner(&mut self, taskexecutor: &Path) -> Result<PathBuf> {
        // A team's own `taskexecutor` may hold named jobs that the stock one lacks.
        if self.job.program.job.is_some()
            && let taskexecutor = self.inspect(taskexecutor).await?
            && taskexecutor.check_runs_here().is_ok()
        {
            return Ok(taskexecutor.path);
        }
        let planner = self.inspect(&self.job.executable).await?;
        planner.check_runs_here().map(|()| planner.path)
    }

    async fn inspect(&mut self, path: &Path) -> Result<Executable> {
        if let Some((_, known)) = self.seen.iter().find(|(named, _)| named == path) {
            return Ok(known.clone());
        }
        let executable = Executable::inspect(self.local_copy(path).await?).await?;
        self.seen.push((path.to_owned(), executable.clone()));
        Ok(executable)
    }

    /// A copy keeps its name, which is a job's name by default.
    async fn local_copy(&mut self, path: &Path) -> Result<PathBuf> {
        let Some(url) = remote_executable(path) else { return Ok(path.to_owned()) };
        let scratch = self.download.take().map_or_else(Scratch::guarded, Ok)?;
        let copy =
            self.download.insert(scratch).entry(&format!("{}/{}", self.seen.len(), url.name()))?;
        let storage = self.context.storage_of(&url, self.config).await?;
        storage.copy(&url, &copy, 0o700).await.map_err(|cause| {
            let kind = Some(storage_kind(&cause)).filter(|kind| *kind != ErrorKind::NotFound);
            let message = format!("cannot read the executable `{url}`");
            Error::new(kind.unwrap_or(ErrorKind::Executable), message).because(cause)
        })?;
        Ok(copy.path().into())
    }
}
