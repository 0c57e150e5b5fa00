//! Jobs that have a durable name.

use yarnflow_core::Config;
use yarnflow_core::config::{JobKey, Target, Value, keys};
use yarnflow_yarn::{ApplicationReport, YarnClusterDescriptor};

use crate::error::{Error, ErrorKind, Result};
use crate::{ApplicationId, Client, JobHandle, yarn};

impl Client {
    /// Attaches to the user's job that runs under `key`, or else to the last that did, for as long
    /// as YARN remembers it. The client needs what [`attach`](Self::attach) needs.
    pub async fn attach_key(&self, key: &str) -> Result<JobHandle> {
        let key = JobKey::parse(key).map_err(|expected| {
            Error::new(ErrorKind::Configuration, format!("`{key}` is no job key: {expected}"))
        })?;
        let descriptor = yarn::descriptor(self, self.config().clone()).await?;
        let Some(report) = latest(&descriptor, &key).await? else {
            let message = format!("YARN knows no job of this user with the key `{key}`");
            return Err(Error::new(ErrorKind::NotFound, message));
        };
        self.attach(ApplicationId(report.id)).await
    }
}

/// Refuses a key that would promise what its job's target cannot keep.
pub(crate) fn check(config: &Config) -> Result<()> {
    if config.is_set(&keys::JOB_KEY) && config.get(&keys::TARGET) == Target::Local {
        let message = "a job key names a job on YARN, and this job's target is `local`";
        return Err(Error::new(ErrorKind::Configuration, message));
    }
    Ok(())
}

/// The application that runs under `key`, or waits to.
pub(crate) async fn running(
    descriptor: &YarnClusterDescriptor,
    key: &JobKey,
) -> Result<Option<ApplicationId>> {
    let live = latest(descriptor, key).await?.filter(|report| !report.state.is_terminal());
    Ok(live.map(|report| ApplicationId(report.id)))
}

async fn latest(
    descriptor: &YarnClusterDescriptor,
    key: &JobKey,
) -> Result<Option<ApplicationReport>> {
    let reports = descriptor.applications_of(key).await;
    let reports = reports.map_err(yarn::in_yarn(format!("cannot look for the job `{key}`")))?;
    Ok(reports.into_iter().max_by_key(|report| (!report.state.is_terminal(), report.id)))
}
