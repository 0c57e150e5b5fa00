//! Turns a job into a submission: it resolves the settings, and gets the plan.

use std::sync::Arc;

use async_recursion::async_recursion as boxed;
use yarnflow_core::Config;
use yarnflow_core::config::{Key, Start, keys};

use crate::backend::Backend;
use crate::error::{Error, ErrorKind, Result};
use crate::event::{Event, Events};
use crate::executables::Need;
use crate::ids::JobId;
use crate::job::{Job, set};
use crate::submission::Submission;

/// The settings that other processes read as paths.
const PATH_KEYS: [Key<Option<String>>; 3] =
    [keys::CHECKPOINT_DIRECTORY, keys::SAVEPOINT_DIRECTORY, keys::RESTORE_PATH];

/// Prepares `job` with the backend's settings, and returns the backend that has the submission's.
#[boxed]
pub(crate) async fn prepare(
    backend: &Arc<dyn Backend>,
    job: &Job,
    need: Need,
    events: &Events,
) -> Result<(Arc<dyn Backend>, Submission)> {
    let mut config = effective_config(&**backend, events);
    check_identity(&config, backend.shares_local_disk())?;
    let mut local_paths = resolve_paths(backend, &mut config).await?;
    let (graph, executables) = backend.with_config(config.clone()).plan(job, need, events).await?;
    config.add_defaults_for(&graph);
    events.emit(Event::Planned { job_id: JobId(graph.id), name: graph.name.clone() });

    backend.size_cluster(&graph, &mut config)?;
    if !backend.shares_local_disk() {
        local_paths.extend(graph.local_paths.iter().cloned());
        for path in local_paths {
            events.warn(format!(
                "`{path}` is a local path, which each of YARN's nodes looks for on its own \
                     disk; use `hdfs://` unless they all share it"
            ));
        }
    }
    let backend = backend.with_config(config.clone());
    Ok((
        backend,
        Submission { is_detached: job.detached, ..Submission::new(config, graph, executables) },
    ))
}

/// The backend's settings, with the defaults that depend on others.
pub(crate) fn effective_config(backend: &dyn Backend, events: &Events) -> Config {
    let mut config = backend.config().clone();
    config.resolve_flink_keys().into_iter().for_each(|notice| events.warn(notice));
    config
}

/// Refuses what a key or a request id cannot promise.
fn check_identity(config: &Config, is_local: bool) -> Result<()> {
    let start = config.get(&keys::JOB_START);
    let resumes = matches!(start, Start::Resume | Start::ResumeOrNew);
    let problem = if resumes && !config.is_set(&keys::JOB_KEY) {
        "only a job with a job key can resume"
    } else if config.identity().is_some() && is_local {
        "a job key or a request id names a job on YARN, and this job's target is `local`"
    } else if start == Start::Resume && config.is_set(&keys::RESTORE_PATH) {
        "a job either resumes or starts from a given savepoint, not both"
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::Configuration, problem))
}

/// Makes the paths in `config` absolute, and returns the local ones.
async fn resolve_paths(backend: &Arc<dyn Backend>, config: &mut Config) -> Result<Vec<String>> {
    let mut local = Vec::new();
    for key in &PATH_KEYS {
        let Some(path) = config.get(key) else { continue };
        let path = backend.resolve(&path).await?;
        set(config, key, path.to_string())?;
        if path.is_local() {
            local.push(path.path().to_owned());
        }
    }
    Ok(local)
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
        let client =
            crate::Client::builder().hadoop_conf_dir(site.path()).user("a").build().unwrap();
        let mut config = Config::default();
        config.set("state.checkpoints.dir", "relative").unwrap();
        config.set("state.savepoints.dir", "hdfs:///savepoints").unwrap();

        let local = resolve_paths(&client.yarn(), &mut config).await.unwrap();

        let absolute = std::path::absolute("relative").unwrap().display().to_string();
        assert_eq!(config.get(&keys::CHECKPOINT_DIRECTORY).unwrap(), format!("file://{absolute}"));
        let savepoints = config.get(&keys::SAVEPOINT_DIRECTORY).unwrap();
        assert_eq!(savepoints, "hdfs://localhost:8020/savepoints");
        assert_eq!(local, [absolute]);
    }

    fn checked(settings: &[(&str, &str)]) -> Result<()> {
        let mut config = Config::default();
        settings.iter().for_each(|(key, value)| config.set(key, *value).unwrap());
        check_identity(&config, !settings.contains(&ON_YARN))
    }

    const KEY: (&str, &str) = ("yarnflow.job-key", "orders");
    const RESUME: (&str, &str) = ("yarnflow.job-start", "resume");
    const ON_YARN: (&str, &str) = ("execution.target", "yarn-per-job");

    #[test]
    fn what_a_key_cannot_promise_is_refused() {
        for (settings, reason) in [
            (&[ON_YARN, RESUME][..], "with a job key"),
            (&[KEY], "`local`"),
            (&[KEY, ON_YARN, ("execution.savepoint.path", "/s"), RESUME], "not both"),
        ] {
            let error = checked(settings).unwrap_err();
            assert!(error.to_string().contains(reason), "{error}");
        }
    }
}
