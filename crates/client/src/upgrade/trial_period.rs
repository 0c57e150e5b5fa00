//! Watches how a job fares: the old one until it stops, and its successor until it has proved itself.

use std::future;
use std::time::Duration;

use async_recursion::async_recursion as boxed;
use tokio::time::{Instant, sleep};
use yarnflow_core::Config;
use yarnflow_core::config::{Retention, keys};

use crate::backend::MasterLocation;
use crate::error::{Error, ErrorKind, Result};
use crate::job_client::{Answer, JobClient};
use crate::pace::{CONTACT_TIMEOUT, Pace};
use crate::rest::Master;
use crate::status::{JobResult, JobStatus};

const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const PUSH_RETRY: Duration = Duration::from_secs(60);

/// What shows that a job is on its way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Milestone {
    FirstCheckpoint,
    TasksRunning,
    /// Its tasks run, or have. That is all that is asked of a build that may have been failing before.
    TasksDeployed,
}

/// Returns once the job has reached `milestone`, or with its result if it ends before.
///
/// The caller has no handle yet with which to keep the job's tokens fresh, and this may take days.
#[boxed]
pub(super) async fn reach(job: &JobClient, milestone: Milestone) -> Result<Option<JobResult>> {
    let push = async {
        // A client with a token file can get none, and its job may never need any.
        while let Err(error) = job.cluster.keep_tokens_fresh().await {
            tracing::info!("the upgrade cannot push tokens for now: {error:#}");
            sleep(PUSH_RETRY).await;
        }
        future::pending().await
    };
    tokio::select! {
        biased;
        reached = watch(job, milestone) => reached,
        never = push => never,
    }
}

async fn watch(job: &JobClient, milestone: Milestone) -> Result<Option<JobResult>> {
    let (pace, mut last_contact) = (Pace::remote(), Instant::now());
    loop {
        if let MasterLocation::Ended(result) | MasterLocation::Lost(result) = job.locate().await? {
            return Ok(Some(result));
        }
        job.cluster.connect().await.or_else(|error| {
            if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) }
        })?;
        match job.master() {
            Some(master) => match has_reached(&master, milestone).await {
                Ok(true) => return Ok(None),
                Ok(false) => last_contact = Instant::now(),
                Err(error) if last_contact.elapsed() > CONTACT_TIMEOUT => {
                    let message = "the job's master does not answer";
                    return Err(Error::new(ErrorKind::InDoubt, message).because(error));
                }
                Err(_) => {}
            },
            None => last_contact = Instant::now(),
        }
        sleep(pace.pause().max(SHORTEST_PAUSE)).await;
    }
}

async fn has_reached(master: &Master, milestone: Milestone) -> Result<bool> {
    if milestone == Milestone::FirstCheckpoint {
        return Ok(master.checkpoints().await?.latest.completed.is_some());
    }
    let job = master.overview().await?;
    let restarts = JobStatus::of(job.state) == JobStatus::Restarting;
    Ok((job.tasks.total > 0 && job.tasks.running == job.tasks.total)
        || (milestone == Milestone::TasksDeployed && restarts))
}

/// Returns once the job is seen to restart.
#[boxed]
pub(super) async fn await_failure(job: &JobClient) {
    let pace = Pace::remote();
    while !matches!(job.status().await, Ok(JobStatus::Restarting)) {
        sleep(pace.pause().max(SHORTEST_PAUSE)).await;
    }
}

/// The checkpoint or savepoint from which the job would restart, or which it has left.
pub(super) async fn last_checkpoint(job: &JobClient) -> Result<Option<String>> {
    Ok(match job.ask(|master| async move { master.checkpoints().await }).await? {
        Answer::Reply(seen) => {
            seen.latest.completed.or(seen.latest.restored).map(|it| it.external_path)
        }
        Answer::Ended(result) => result.checkpoint,
    })
}

/// Whether a job with these settings names its last checkpoint when it is cancelled.
pub(super) fn outlives_cancellation(config: &Config) -> bool {
    config.checkpoint_interval().is_some()
        && config.get(&keys::CHECKPOINT_RETENTION) == Retention::OnFailureOrCancellation
}
