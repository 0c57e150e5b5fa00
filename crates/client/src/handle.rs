//! A deployed job.

use std::fmt;
use std::path::PathBuf;

use futures::{Stream, stream};
use yarnflow_core::config::Identity;

use crate::error::{Error, Result};
use crate::ids::{ApplicationId, JobId, TriggerId};
use crate::job_client::{Answer, JobClient, SHORTEST_HOLD};
use crate::pace::Pace;
use crate::savepoint::{self, Purpose, Request};
use crate::status::{JobResult, JobStatus};
use crate::upgrade;

/// A job that has been deployed. It follows the job when YARN starts a new master.
///
/// Dropping a handle leaves the job running, unless it is local and not
/// [detached](crate::Job::detached).
///
/// ```no_run
/// # use yarnflow_client::{Client, Job};
/// # async fn example(client: Client, new_build: Job) -> yarnflow_client::Result<()> {
/// let old = client.attach("application_1700000000000_0042".parse()?).await?;
/// if let Some(savepoint) = old.stop(Some("hdfs:///savepoints")).await? {
///     client.deploy(new_build.restore_from(savepoint)).await?;
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct JobHandle(pub(crate) JobClient);

impl JobHandle {
    /// The job's id. YARN does not keep it, so it is `None` for a job that had ended, or had lost
    /// its files, before it was attached to by its application.
    pub fn job_id(&self) -> Option<JobId> {
        self.0.cluster.job_id().map(JobId)
    }

    /// The job's application, if it runs on YARN.
    pub fn application_id(&self) -> Option<ApplicationId> {
        self.0.cluster.application_id().map(ApplicationId)
    }

    /// The job's [key](crate::Job::key), if it has one.
    pub fn key(&self) -> Option<&str> {
        self.0.identity.as_ref().filter(|it| matches!(it, Identity::Key(_))).map(Identity::as_str)
    }

    /// The file to which the job prints, if it is local and detached.
    pub fn log_file(&self) -> Option<PathBuf> {
        self.0.cluster.log_file()
    }

    /// The job's status now. It is [`JobStatus::Initializing`] while YARN starts a master.
    pub async fn status(&self) -> Result<JobStatus> {
        let status = self.0.status().await?;
        let is_upgrading = status.is_terminal() && upgrade::is_open(&self.0).await?;
        Ok(if is_upgrading { JobStatus::Upgrading } else { status })
    }

    /// The job's status now, and then each change, up to its end. A status that lasts less than a
    /// second may be missed.
    ///
    /// An error is the last item, unless it is [retryable](Error::is_retryable): that one means
    /// that the status is unknown for now.
    ///
    /// ```no_run
    /// # async fn example(job: yarnflow_client::JobHandle) -> yarnflow_client::Result<()> {
    /// use futures::TryStreamExt;
    ///
    /// let mut statuses = job.statuses();
    /// while let Some(status) = statuses.try_next().await? {
    ///     println!("{status}");
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub fn statuses(&self) -> impl Stream<Item = Result<JobStatus>> + Send + Unpin + use<> {
        Box::pin(stream::unfold(Some((self.clone(), None)), |watch| async {
            let (job, last) = watch?;
            let next = job.status_other_than(last).await;
            let goes_on = next.as_ref().map_or_else(Error::is_retryable, |now| !now.is_terminal());
            let watch = goes_on.then(|| (job, next.as_ref().ok().copied()));
            Some((next, watch))
        }))
    }

    async fn status_other_than(&self, last: Option<JobStatus>) -> Result<JobStatus> {
        let pace = Pace::remote();
        loop {
            let status = self.status().await?;
            if Some(status) != last {
                return Ok(status);
            }
            tokio::time::sleep(pace.pause().min(SHORTEST_HOLD)).await;
        }
    }

    /// Waits for the job's end. By then YARN shows the application's final state, and the staging
    /// directory is gone, also if the master crashed or was killed.
    ///
    /// It fails as [`Unreachable`](crate::ErrorKind::Unreachable) after 15 minutes in which neither YARN nor the job
    /// has answered. The job may well be running then, and the call can be repeated.
    pub async fn wait(&self) -> Result<JobResult> {
        self.0.wait().await
    }

    /// Cancels the job, and [waits](Self::wait) for its end. The result shows whether it had ended
    /// otherwise before. An application whose master cannot be asked is killed.
    ///
    /// This, and each other call that ends the job, also ends an [upgrade](Self::upgrade) of it.
    pub async fn cancel(&self) -> Result<JobResult> {
        let ended = upgrade::end_job(&self.0, |job| async move { job.cancel().await }).await?;
        Ok(match ended.interrupted {
            Some(upgrade) if ended.value.status != JobStatus::Canceled => {
                let JobResult { savepoint, checkpoint, .. } = ended.value.clone();
                let checkpoint = savepoint.or(checkpoint).or(upgrade.savepoint);
                JobResult {
                    status: JobStatus::Canceled,
                    savepoint: None,
                    checkpoint,
                    ..ended.value
                }
            }
            _ => ended.value,
        })
    }

    /// Takes a savepoint while the job runs on, and returns its path.
    ///
    /// The savepoint gets a directory of its own inside `directory`. With `None`, that is
    /// `execution.checkpointing.savepoint-dir`, of this client or else of the job. If neither is
    /// set the call is [refused](crate::ErrorKind::Refused). A job that is starting or restarting is
    /// waited for.
    pub async fn savepoint(&self, directory: Option<&str>) -> Result<String> {
        savepoint::take(&self.0, Purpose::RunOn, directory).await
    }

    /// Takes a [savepoint](Self::savepoint), cancels the job, and [waits](Self::wait) for its end.
    ///
    /// The output since the last checkpoint stays uncommitted until a job resumes from the
    /// savepoint. If the savepoint fails, the job runs on.
    pub async fn cancel_with_savepoint(&self, directory: Option<&str>) -> Result<String> {
        let cancel = |job: JobClient| async move {
            let path = savepoint::take(&job, Purpose::Cancel, directory).await?;
            // Asking again covers a master that failed between the two steps.
            let _ended = job.cancel().await.map_err(savepoint::unconfirmed(&path))?;
            Ok(path)
        };
        Ok(upgrade::end_job(&self.0, cancel).await?.value)
    }

    /// Stops the job at a [savepoint](Self::savepoint), with its output committed up to there, and
    /// [waits](Self::wait) for its end.
    ///
    /// It returns the savepoint's path, or `None` if the job had finished without one. If the
    /// savepoint fails, the job runs on. A stop that is under way is joined.
    pub async fn stop(&self, directory: Option<&str>) -> Result<Option<String>> {
        self.stop_for(Purpose::Suspend, directory).await
    }

    /// Like [`stop`](Self::stop), but first lets event time run to its end, which fires every
    /// window and timer. Use it for a job that will not be resumed.
    pub async fn drain(&self, directory: Option<&str>) -> Result<Option<String>> {
        self.stop_for(Purpose::Drain, directory).await
    }

    async fn stop_for(&self, purpose: Purpose, directory: Option<&str>) -> Result<Option<String>> {
        let stop = |job| async move { savepoint::stop(&job, purpose, directory).await };
        Ok(upgrade::end_job(&self.0, stop).await?.value)
    }

    /// Asks for a [savepoint](Self::savepoint), and does not wait for it. Nothing repeats the request
    /// if the master dies.
    ///
    /// It returns the id under which [`trigger_outcome`](Self::trigger_outcome) gives the outcome.
    pub async fn trigger_savepoint(&self, directory: Option<&str>) -> Result<TriggerId> {
        let request = Request::new(&self.0, Purpose::RunOn, directory).await?;
        request.trigger(&self.0).await?.in_time().map(TriggerId)
    }

    /// Like [`trigger_savepoint`](Self::trigger_savepoint), for a [`stop`](Self::stop). It gives
    /// `None` if the job had finished.
    pub async fn trigger_stop(&self, directory: Option<&str>) -> Result<Option<TriggerId>> {
        self.trigger_stop_for(Purpose::Suspend, directory).await
    }

    /// Like [`trigger_stop`](Self::trigger_stop), for a [`drain`](Self::drain).
    pub async fn trigger_drain(&self, directory: Option<&str>) -> Result<Option<TriggerId>> {
        self.trigger_stop_for(Purpose::Drain, directory).await
    }

    async fn trigger_stop_for(
        &self,
        purpose: Purpose,
        directory: Option<&str>,
    ) -> Result<Option<TriggerId>> {
        let request = &Request::new(&self.0, purpose, directory).await?;
        let trigger = |job| async move {
            match request.trigger(&job).await? {
                Answer::Ended(result) if result.is_success() => Ok(None),
                answer => answer.in_time().map(|id| Some(TriggerId(id))),
            }
        };
        Ok(upgrade::end_job(&self.0, trigger).await?.value)
    }

    /// Gives the job fresh HDFS tokens whenever they are due, and each new master at once, until the
    /// job ends. So it outlives its first tokens, and this client's keytab never leaves it.
    ///
    /// For a job that needs no tokens it returns early. It outlasts failures until the tokens that
    /// it pushed end, and can be called again, also on a handle that was attached later.
    pub async fn keep_tokens_fresh(&self) -> Result<()> {
        self.0.cluster.keep_tokens_fresh().await
    }
}

impl fmt::Debug for JobHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JobHandle")
            .field("job_id", &self.job_id())
            .field("application_id", &self.application_id())
            .finish_non_exhaustive()
    }
}
