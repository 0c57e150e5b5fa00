//! Jobs that have a durable name.

use yarnflow_core::Config;
use yarnflow_core::config::{JobKey, Target, Value, keys};
use yarnflow_storage::StoragePath;
use yarnflow_yarn::{ApplicationReport, Succession, YarnClusterDescriptor};

use crate::error::{Error, ErrorKind, Result, in_storage};
use crate::event::{Event, Events};
use crate::submission::Submission;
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

/// What a deployment does about its key.
pub(crate) enum Course {
    Join(ApplicationId),
    /// With the checkpoint that it resumes from, if it does.
    Start(Succession, Option<StoragePath>),
}

/// Refuses what a key cannot promise.
pub(crate) fn check(config: &Config, resume: bool) -> Result<()> {
    let refuse = |message| Err(Error::new(ErrorKind::Configuration, message));
    if !config.is_set(&keys::JOB_KEY) {
        return if resume { refuse("only a job with a job key can resume") } else { Ok(()) };
    }
    if config.get(&keys::TARGET) == Target::Local {
        return refuse("a job key names a job on YARN, and this job's target is `local`");
    }
    if resume && config.get(&keys::RESTORE_PATH).is_some() {
        return refuse("a job either resumes or starts from a given savepoint, not both");
    }
    Ok(())
}

/// Looks at what has become of the key. A job that resumes takes on its predecessor's id, and with
/// that its checkpoints and its unfinished output, as a new master would.
pub(crate) async fn course(
    descriptor: &YarnClusterDescriptor,
    submission: &mut Submission,
    resumes: bool,
    events: &Events,
) -> Result<Course> {
    let Some(key) = submission.config.get(&keys::JOB_KEY) else {
        return Ok(Course::Start(Succession::default(), None));
    };
    let after = match latest(descriptor, &key).await? {
        Some(report) if !report.state.is_terminal() => {
            return Ok(Course::Join(ApplicationId(report.id)));
        }
        ended => ended.map(|report| report.id),
    };
    if resumes {
        let point = descriptor.resume_point(&key).await;
        let point = point.map_err(yarn::in_yarn(format!("cannot resume the job `{key}`")))?;
        if after > Some(point.application) {
            let message = format!(
                "cannot resume the job `{key}`: it has been submitted with other directories since {}; \
                 give those, or name the checkpoint to start from",
                point.directory
            );
            return Err(Error::new(ErrorKind::Refused, message));
        }
        submission.graph.id = point.job;
        events.emit(Event::Resuming { checkpoint: point.directory.to_string() });
        return Ok(Course::Start(Succession { after, resumes }, Some(point.directory)));
    }
    if let Some(savepoint) = submission.config.get(&keys::RESTORE_PATH) {
        // A master makes the key forget its checkpoints, so a mistyped path must not reach one.
        if let Some(path) = StoragePath::parse(&savepoint).ok().filter(|path| !path.is_local()) {
            descriptor
                .storage()
                .status(&path)
                .await
                .map_err(in_storage("cannot find the savepoint"))?;
        }
    } else if let Ok(point) = descriptor.resume_point(&key).await {
        events.warn(format!(
            "the job `{key}` starts afresh, though it could have resumed from {}",
            point.directory
        ));
    }
    Ok(Course::Start(Succession { after, resumes }, None))
}

async fn latest(
    descriptor: &YarnClusterDescriptor,
    key: &JobKey,
) -> Result<Option<ApplicationReport>> {
    let reports = descriptor.applications_of(key).await;
    let reports = reports.map_err(yarn::in_yarn(format!("cannot look for the job `{key}`")))?;
    Ok(reports.into_iter().max_by_key(|report| (!report.state.is_terminal(), report.id)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn checked(settings: &[(&str, &str)], resume: bool) -> Result<()> {
        let mut config = Config::default();
        settings.iter().for_each(|(key, value)| config.set(key, *value).unwrap());
        check(&config, resume)
    }

    const KEY: (&str, &str) = ("yarnflow.job-key", "orders");
    const ON_YARN: (&str, &str) = ("execution.target", "yarn-per-job");

    #[test]
    fn what_a_key_cannot_promise_is_refused() {
        for (settings, resume, reason) in [
            (&[ON_YARN][..], true, "with a job key"),
            (&[KEY], false, "`local`"),
            (&[KEY, ON_YARN, ("execution.savepoint.path", "/s")], true, "not both"),
        ] {
            let error = checked(settings, resume).unwrap_err();
            assert!(error.to_string().contains(reason), "{error}");
        }
    }
}
