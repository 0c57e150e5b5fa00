//! The steps that start a cluster, and how each is undone.

use std::sync::Arc;

use async_recursion::async_recursion as boxed;
use yarnflow_core::config::keys;
use yarnflow_core::{Config, Epoch};
use yarnflow_storage::{FenceError, Hold, JobDirectory, owner_of};

use crate::backend::{Backend, Cluster, Submit};
use crate::error::{Error, ErrorKind, Explain, Result, in_storage};
use crate::event::{Event, Events};
use crate::ids::ApplicationId;
use crate::submission::Submission;

pub(crate) const UNRECORDED: &str = "cannot use the records of the job's key or request id";

/// How far a deployment goes before it gives a handle.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Until {
    /// YARN has placed the application in a queue.
    Accepted,
    /// The job's master answers, or the job has ended.
    Started,
}

/// What a deployment would have to undo. It outlives the deployment's future.
#[derive(Default)]
pub(crate) struct UndoLog {
    /// A cluster that no other deployment can wait for.
    own: Option<Own>,
    /// One that others may wait for too.
    held: Option<(Hold, Arc<dyn Cluster>, Config)>,
}

struct Own {
    cluster: Arc<dyn Cluster>,
    /// The directory that it may have claimed.
    directory: Option<JobDirectory>,
    may_run: bool,
}

impl UndoLog {
    /// Creates a cluster for `job`, and uploads its files.
    pub(crate) async fn upload(
        &mut self,
        backend: &dyn Backend,
        job: Submission,
        directory: Option<JobDirectory>,
        events: &Events,
    ) -> Result<(Arc<dyn Cluster>, Submit)> {
        let launch = backend.create(job, events).await?;
        self.own = Some(Own { cluster: launch.cluster.clone(), directory, may_run: false });
        if let Some(id) = launch.cluster.application_id() {
            events.emit(Event::Created { application_id: ApplicationId(id) });
        }
        Ok((launch.cluster, launch.upload.await?))
    }

    /// Submits a cluster that is this deployment's alone.
    pub(crate) async fn submit(&mut self, submit: Submit) -> Result<()> {
        self.own.iter_mut().for_each(|own| own.may_run = true);
        submit.await
    }

    /// Notes a hold on a cluster, which takes the place of an own one.
    pub(crate) fn hold(&mut self, hold: Hold, cluster: Arc<dyn Cluster>, config: &Config) {
        (self.own, self.held) = (None, Some((hold, cluster, config.clone())));
    }

    /// Makes the deployment permanent. If this fails, the hold stays on record, and so the cluster stays too.
    pub(crate) async fn keep(&mut self) {
        let Some((hold, _, config)) = std::mem::take(self).held else { return };
        let tidy = async {
            hold.keep().await?;
            let Some(records) = hold.directory().current().await? else { return Ok(()) };
            records.forget_old_requests(config.get(&keys::GC_CHECKPOINT_AGE)).await
        };
        if let Err(error) = tidy.await {
            tracing::debug!("a key's old records stay: {}", yarnflow_core::describe(&error));
        }
    }

    /// Ends and removes the cluster, unless another deployment waits for it. It fails as
    /// [`ErrorKind::InDoubt`] if the job may still run.
    #[boxed]
    pub(crate) async fn undo(&mut self) -> Result<()> {
        if let Some((hold, cluster, _)) = &self.held {
            let doubt =
                format!("{} could not be withdrawn, and may be running", hold.application());
            if hold.release().await.context(ErrorKind::InDoubt, doubt)? {
                withdraw(&**cluster, Some(hold.directory()), true).await?;
            }
        }
        if let Some(Own { cluster, directory, may_run }) = &self.own {
            withdraw(&**cluster, directory.as_ref(), *may_run).await?;
        }
        *self = Self::default();
        Ok(())
    }
}

async fn withdraw(
    cluster: &dyn Cluster,
    directory: Option<&JobDirectory>,
    may_run: bool,
) -> Result<()> {
    let revoked = async {
        // Each round that is lost has seen another attempt of the application.
        while let Some(directory) = directory
            && let Some(current) = directory.current().await.map_err(in_storage(UNRECORDED))?
            && Some(owner_of(current.epoch())) == cluster.application_id()
            && !revoke(directory, current.epoch()).await?
        {}
        Ok(())
    };
    let revoked = revoked.await;
    dispose(cluster, may_run).await.and(revoked)
}

/// Takes `directory` from the application of `held` permanently, unless that epoch has passed.
#[boxed]
pub(crate) async fn revoke(directory: &JobDirectory, held: Epoch) -> Result<bool> {
    match directory.revoke(held).await {
        Ok(records) => records.record_withdrawal().await.map(|()| true),
        Err(FenceError::Storage(error)) => Err(error),
        Err(FenceError::Held(_) | FenceError::Vacant(_)) => Ok(false),
    }
    .map_err(in_storage(UNRECORDED))
}

/// Kills a cluster that `may_run`, and removes its files.
#[boxed]
pub(crate) async fn dispose(cluster: &dyn Cluster, may_run: bool) -> Result<()> {
    let killed = if may_run { cluster.kill("Its deployment was undone").await } else { Ok(()) };
    let removed = cluster.remove_files().await;
    let name = cluster.application_id().map_or("the job".into(), |id| id.to_string());
    killed.context(
        ErrorKind::InDoubt,
        format_args!("{name} could not be killed, and may be running"),
    )?;
    removed
}

pub(crate) async fn within_deadline<T>(
    config: &Config,
    events: &Events,
    deployed: impl Future<Output = Result<T>>,
) -> Result<T> {
    let Some(limit) = config.get(&keys::DEPLOYMENT_TIMEOUT) else { return deployed.await };
    tokio::time::timeout(limit, deployed).await.unwrap_or_else(|_| {
        let reason = events.last_reason().map(|reason| format!("; {reason}"));
        let message = format!(
            "the job did not start within the {limit:?} of `{}`{}",
            keys::DEPLOYMENT_TIMEOUT.name(),
            reason.unwrap_or_default()
        );
        // The job may have run to its end in the last moment, which only a request id remembers.
        Err(Error::new(ErrorKind::DeadlineExceeded, message)
            .retryable_if(config.is_set(&keys::REQUEST_ID)))
    })
}
