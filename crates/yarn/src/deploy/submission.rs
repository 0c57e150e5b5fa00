//! Hands an application to YARN, and learns whether it was accepted.

use std::time::Duration;

use tokio::time::{Instant, timeout};
use yarnflow_core::Config;
use yarnflow_core::config::keys;
use yarnflow_hadoop::{
    ApplicationId, ApplicationReport, ApplicationState, LaunchContext, Resource,
    ResourceManagerClient, Submission,
};

use crate::application::{STALL_TIMEOUT, pause};
use crate::{Error, YarnApplication, attempts};

/// What YARN takes a submission to ask for if it names no queue.
pub(super) const DEFAULT_QUEUE: &str = "default";

pub(super) fn build(
    config: &Config,
    id: ApplicationId,
    job_name: &str,
    resource: Resource,
    master: LaunchContext,
) -> Submission {
    let tags = config.get(&keys::YARN_TAGS).unwrap_or_default();
    let max_attempts = attempts::requested(config);
    let validity = config.get(&keys::YARN_ATTEMPTS_VALIDITY).try_into().ok();
    Submission {
        id,
        name: config.get(&keys::YARN_NAME).unwrap_or_else(|| job_name.to_owned()),
        application_type: config.get(&keys::YARN_TYPE),
        queue: config.get(&keys::YARN_QUEUE),
        priority: Some(config.get(&keys::YARN_PRIORITY)).filter(|&priority| priority >= 0),
        tags: tags
            .split(',')
            .map(str::trim)
            .filter(|tag| !tag.is_empty())
            .map(Into::into)
            .chain(config.identity().map(|identity| identity.tag()))
            .collect(),
        node_label: config.get(&keys::YARN_NODE_LABEL),
        master,
        resource,
        max_attempts,
        attempt_failures_validity: validity.map(Duration::from_millis),
        keep_containers: max_attempts > 1,
        cancel_tokens: true,
        is_unmanaged: false,
    }
}

/// Returns the first report that shows the scheduler to have taken the application.
pub(super) async fn submit(
    application: &YarnApplication,
    submission: &Submission,
) -> Result<ApplicationReport, Error> {
    let verdict = timeout(STALL_TIMEOUT, verdict(application, submission)).await;
    let diagnostics = match verdict.map_err(|_| Error::Stalled("accept the application"))? {
        Ok(report) if !was_rejected(&report) => return Ok(report),
        Ok(report) => report.diagnostics.trim().to_owned(),
        Err(Error::Hadoop(yarnflow_hadoop::Error::Remote(exception))) => exception.to_string(),
        Err(error) => return Err(error),
    };
    if diagnostics.contains(" already has ") && diagnostics.contains(" applications") {
        return Err(Error::QueueFull { diagnostics });
    }
    let queues = other_queues(&application.yarn, submission.queue.as_deref()).await;
    Err(Error::Rejected { diagnostics, queues })
}

async fn verdict(
    application: &YarnApplication,
    submission: &Submission,
) -> Result<ApplicationReport, Error> {
    let started = Instant::now();
    loop {
        application.yarn.submit(submission).await?;
        match application.wait_for(|report| report.state != ApplicationState::Submitted).await {
            // A ResourceManager that fails before it has stored a submission forgets it.
            Err(Error::UnknownApplication(_)) => pause(started).await,
            outcome => return outcome,
        }
    }
}

fn was_rejected(report: &ApplicationReport) -> bool {
    report.state == ApplicationState::Failed && report.attempt.is_none()
}

/// The cluster's queues, unless `asked` is one. That is no reason to refuse a job, because
/// placement rules can accept a name that no queue has.
async fn other_queues(yarn: &ResourceManagerClient, asked: Option<&str>) -> Vec<String> {
    let asked = asked.unwrap_or(DEFAULT_QUEUE);
    let is_asked = |queue: &String| queue == asked || queue.ends_with(&format!(".{asked}"));
    // The list only adorns an error, so a failure to get it must not replace that error.
    let queues = yarn.leaf_queues().await.unwrap_or_default();
    if queues.iter().any(is_asked) { Vec::new() } else { queues }
}
