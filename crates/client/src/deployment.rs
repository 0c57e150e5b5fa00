//! A deployment under way.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll};

use async_recursion::async_recursion as boxed;
use futures::Stream;
use tokio::sync::{mpsc, oneshot};

use crate::backend::Backend;
use crate::background::Task;
use crate::context::Context;
use crate::error::{Error, ErrorKind, Result};
use crate::event::{Event, Events};
use crate::executables::Need;
use crate::handle::JobHandle;
use crate::job::Job;
use crate::job_client::JobClient;
use crate::key::{self, Deployed};
use crate::launch::{UndoLog, Until, within_deadline};
use crate::{preparation, upgrade};

/// A job on its way to a cluster.
///
/// Await it for the job's handle, which comes once the job's REST endpoint answers or the job has
/// already ended. Before that, it is a [`Stream`] of [`Event`]s, which need not be read.
///
/// **A deployment that yields no handle is undone**: its application is killed and its staging
/// directory removed. After an error that has already happened. After a drop it happens in the
/// background, and [`Client::settled`](crate::Client::settled) waits for it. [`abort`](Self::abort) does both at once.
/// An application that another deployment has attached to is left to that one.
///
/// YARN may hold an application in its queue without end, so set a
/// [timeout](Job::deployment_timeout):
///
/// ```no_run
/// # use std::time::Duration;
/// # use yarnflow_client::{Client, Event, Job};
/// # async fn example(client: Client, job: Job) -> yarnflow_client::Result<()> {
/// let mut deployment = client.deploy(job.deployment_timeout(Duration::from_secs(60)));
/// while let Some(event) = deployment.next_event().await {
///     if let Event::Waiting { reason, .. } = event {
///         eprintln!("waiting for YARN: {reason}");
///     }
/// }
/// let handle = deployment.await?;
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
#[must_use = "dropping a deployment undoes it"]
pub struct Deployment {
    events: mpsc::UnboundedReceiver<Event>,
    outcome: oneshot::Receiver<Result<JobHandle>>,
    /// Sent when the caller has the handle. Dropped instead, it tells the task to undo its work.
    receipt: oneshot::Sender<()>,
    /// Fails if something is left that should not be.
    task: Task<()>,
}

impl Deployment {
    pub(crate) fn start(
        context: &Context,
        backend: Result<Arc<dyn Backend>>,
        job: Job,
        until: Until,
    ) -> Self {
        let (reporter, events) = Events::channel();
        context.warnings.iter().for_each(|warning| reporter.warn(warning.clone()));
        let (deliver, outcome) = oneshot::channel();
        let (receipt, mut received) = oneshot::channel();
        // A task, because undoing needs I/O that a `Drop` cannot do.
        let task = context.background.spawn(async move {
            let mut undo_log = UndoLog::default();
            let deployed = async {
                let backend = backend?;
                let deployed = deploy(&backend, &job, until, &reporter, &mut undo_log);
                within_deadline(backend.config(), &reporter, deployed).await
            };
            let deployed = tokio::select! {
                biased;
                _ = &mut received => None,
                deployed = deployed => Some(deployed),
            };
            let error = match deployed {
                None => return undo_log.undo().await,
                Some(Ok(job)) => {
                    drop((deliver.send(Ok(JobHandle(job))), reporter));
                    if received.await.is_err() {
                        return undo_log.undo().await;
                    }
                    undo_log.keep().await;
                    return Ok(());
                }
                Some(Err(error)) => error,
            };
            match undo_log.undo().await {
                Ok(()) => {}
                Err(doubt) if doubt.kind() == ErrorKind::InDoubt => {
                    return Err(Error::new(ErrorKind::InDoubt, doubt.to_string()).because(error));
                }
                Err(leftover) => reporter.warn(format!("{leftover:#}")),
            }
            drop(deliver.send(Err(error)));
            Ok(())
        });
        Self { events, outcome, receipt, task }
    }

    /// The next event, or `None` once awaiting the deployment would not wait. It loses no event if
    /// it is dropped.
    pub async fn next_event(&mut self) -> Option<Event> {
        self.events.recv().await
    }

    /// Gives up, and returns when the application has been killed and its staging removed.
    pub async fn abort(self) -> Result<()> {
        drop(self.receipt);
        self.task.join().await?;
        match self.outcome.await {
            Ok(Err(error)) if error.kind() == ErrorKind::InDoubt => Err(error),
            _ => Ok(()),
        }
    }
}

impl IntoFuture for Deployment {
    type Output = Result<JobHandle>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { outcome, receipt, task, .. } = self;
        Box::pin(async move {
            let Ok(outcome) = outcome.await else {
                task.join().await?;
                return Err(Error::new(ErrorKind::InDoubt, "the deployment has no outcome"));
            };
            let _ = receipt.send(());
            outcome
        })
    }
}

impl Stream for Deployment {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Option<Event>> {
        self.events.poll_recv(cx)
    }
}

#[boxed]
async fn deploy(
    backend: &Arc<dyn Backend>,
    job: &Job,
    until: Until,
    events: &Events,
    undo_log: &mut UndoLog,
) -> Result<JobClient> {
    let (backend, job) = preparation::prepare(backend, job, Need::Deployment, events).await?;
    loop {
        match key::deploy(&backend, &job, None, until, events, undo_log).await? {
            Deployed::Job(job) => return Ok(job),
            // Its client may be gone, and the job is wanted.
            Deployed::Upgrading(upgrade) => {
                events.warn("waiting for the end of an upgrade, which holds the job's key".into());
                upgrade::conclude(upgrade).await?;
            }
        }
    }
}
