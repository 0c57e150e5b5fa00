//! An upgrade, as its caller sees it.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::pin::Pin;
use std::task::{self, Poll};

use futures::Stream;
use tokio::sync::{mpsc, oneshot};
use yarnflow_core::config::keys;

use crate::background::Task;
use crate::error::{Error, ErrorKind, Result};
use crate::event::{Event, Events};
use crate::handle::JobHandle;
use crate::upgrade::{Changes, Completion, Driver, Proposal};

/// What an [upgrade](JobHandle::upgrade) changes. The job keeps all else: its executable, its
/// arguments, its shipped files and every setting.
///
/// ```
/// use yarnflow_client::Upgrade;
///
/// let rescale = Upgrade::new().parallelism(8);
/// let new_build = Upgrade::new().executable("target/release/orders");
/// ```
#[derive(Clone, Default)]
#[must_use = "this only describes an upgrade"]
pub struct Upgrade(Changes);

impl Upgrade {
    /// Changes nothing, so far.
    pub fn new() -> Self {
        Self::default()
    }

    /// The new build. A job that runs under a separate `entrypoint` keeps that one, unless
    /// `yarnflow.entrypoint.executable` is set.
    pub fn executable(self, path: impl Into<PathBuf>) -> Self {
        Self(Changes { executable: Some(path.into()), ..self.0 })
    }

    /// Replaces all of the job's arguments.
    pub fn args(self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self(Changes { args: Some(args.into_iter().map(Into::into).collect()), ..self.0 })
    }

    /// Sets a configuration key, over the running job's value for it.
    pub fn set(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.settings.push(key.into(), value.into());
        self
    }

    /// The parallelism of operators that set none: `parallelism.default`.
    pub fn parallelism(self, parallelism: u32) -> Self {
        self.set(keys::PARALLELISM.name(), parallelism.to_string())
    }

    /// Where the [savepoint](JobHandle::savepoint) goes.
    pub fn savepoint_directory(self, directory: impl Into<String>) -> Self {
        Self(Changes { savepoint_directory: Some(directory.into()), ..self.0 })
    }
}

/// Leaves out the arguments, which may hold a password.
impl fmt::Debug for Upgrade {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Upgrade")
            .field("executable", &self.0.executable)
            .field("settings", &self.0.settings)
            .finish_non_exhaustive()
    }
}

/// How an upgrade ended, with one of the two jobs running.
#[derive(Debug)]
#[must_use = "the upgrade may have been rolled back"]
#[non_exhaustive]
pub struct UpgradeResult {
    /// The job that runs now.
    pub job: JobHandle,
    /// The savepoint that it started from, or the last checkpoint of a job that was failing. It is kept.
    pub savepoint: String,
    /// Why the new job failed, if it did. Then `job` is the old build with the old settings.
    pub rolled_back: Option<Error>,
}

/// An upgrade under way: a [`Stream`] of [`Event`]s, which need not be read, and then a result.
///
/// Dropping it abandons the upgrade only before [`Event::Stopping`]. From there it goes on in the
/// background, so that the job is not left stopped, and [`Client::settled`](crate::Client::settled)
/// waits for it.
#[derive(Debug)]
#[must_use = "dropping an upgrade abandons it"]
pub struct Upgrading {
    events: mpsc::UnboundedReceiver<Event>,
    /// Never sent. The task sees when it is dropped.
    interest: oneshot::Sender<()>,
    task: Task<Option<UpgradeResult>>,
}

impl JobHandle {
    /// Replaces a job on YARN, in a new application.
    ///
    /// 1. The new job is [checked](crate::Client::check), and tried on a savepoint of the running
    ///    one. Both are uploaded. After an error up to here, the old job runs on.
    /// 2. The upgrade goes on record. The old job is [stopped](Self::stop), and the new one starts
    ///    from that savepoint. A job that keeps failing, or has failed, gives its last checkpoint.
    /// 3. The upgrade ends with the new job's first checkpoint or, if it takes none, once its tasks
    ///    run. If it fails before that, it has committed nothing, and the old build starts again.
    ///
    /// From step 2 on the upgrade holds the job's key, and any client can [finish](Self::finish_upgrade)
    /// it or [roll it back](Self::roll_back_upgrade). That is needed after an error of the
    /// kind [`ErrorKind::InDoubt`]. After [`ErrorKind::NotStarted`], neither build runs.
    ///
    /// During step 3 the upgrade [keeps the job's tokens fresh](Self::keep_tokens_fresh). Afterwards
    /// that is for the caller to do, with the [new handle](UpgradeResult::job).
    ///
    /// ```no_run
    /// # use yarnflow_client::{JobHandle, Upgrade};
    /// # async fn example(job: JobHandle) -> yarnflow_client::Result<()> {
    /// let result = job.upgrade(Upgrade::new().executable("orders-v2")).await?;
    /// if let Some(cause) = result.rolled_back {
    ///     eprintln!("the old build runs again: {cause:#}");
    /// }
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn upgrade(&self, Upgrade(changes): Upgrade) -> Upgrading {
        let old = self.0.clone();
        self.upgrading(|events, lost_interest| async move {
            let mut proposal = Proposal::new(old.clone(), events.clone());
            let prepared = tokio::select! {
                biased;
                _ = lost_interest => None,
                prepared = proposal.prepare(&changes) => Some(prepared),
            };
            let prepared = match prepared {
                Some(Ok(prepared)) => prepared,
                Some(Err(error)) => return Err(proposal.withdraw_after(error).await),
                None => return proposal.withdraw().await.map(|()| None),
            };
            Driver::new(old.backend, proposal.publish(prepared).await?, events)
                .finish()
                .await
                .map(Some)
        })
    }

    /// Finishes the job's upgrade, whose own client may be gone, or gives the result of its last one.
    ///
    /// The handle may be that of the old job or of the new one. Several clients may do this at once.
    /// It fails as [`ErrorKind::NotFound`] if no upgrade is on record.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn finish_upgrade(&self) -> Upgrading {
        let job = self.0.clone();
        self.upgrading(|events, _| async move {
            Driver::take_over(&job, events).await?.finish().await.map(Some)
        })
    }

    /// Like [`finish_upgrade`](Self::finish_upgrade), but with the old build. It fails as
    /// [`ErrorKind::Conflict`] once the new job has committed output, which then runs on.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn roll_back_upgrade(&self) -> Upgrading {
        let job = self.0.clone();
        self.upgrading(|events, _| async move {
            Driver::take_over(&job, events).await?.roll_back().await.map(Some)
        })
    }

    fn upgrading<F>(&self, work: impl FnOnce(Events, oneshot::Receiver<()>) -> F) -> Upgrading
    where
        F: Future<Output = Result<Option<Completion>>> + Send + 'static,
    {
        let ((reporter, events), (interest, lost_interest)) =
            (Events::channel(), oneshot::channel());
        let work = work(reporter, lost_interest);
        let result = |Completion { job, savepoint, rolled_back }| UpgradeResult {
            job: JobHandle(job),
            savepoint,
            rolled_back,
        };
        let background = &self.0.backend.context().background;
        let task = background.spawn(async move { Ok(work.await?.map(result)) });
        Upgrading { events, interest, task }
    }
}

impl Upgrading {
    /// The next event, or `None` once awaiting the upgrade would not wait. It loses no event if it
    /// is dropped.
    pub async fn next_event(&mut self) -> Option<Event> {
        self.events.recv().await
    }

    /// Abandons the upgrade and gives `None`. If it is too late for that, it waits for the result.
    pub async fn abort(self) -> Result<Option<UpgradeResult>> {
        drop(self.interest);
        self.task.join().await
    }
}

impl IntoFuture for Upgrading {
    type Output = Result<UpgradeResult>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { interest, task, .. } = self;
        Box::pin(async move {
            let _interest = interest;
            task.join()
                .await?
                .ok_or_else(|| Error::new(ErrorKind::Ended, "the upgrade was abandoned"))
        })
    }
}

impl Stream for Upgrading {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Option<Event>> {
        self.events.poll_recv(cx)
    }
}
