//! Talks to the job of one cluster, and follows it from master to master.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_recursion::async_recursion as boxed;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use yarnflow_core::config::{Identity, keys};
use yarnflow_yarn::ApplicationReport;

use crate::backend::{Backend, Cluster, MasterLocation};
use crate::error::{Error, ErrorKind, Result};
use crate::event::{Event, Events};
use crate::pace::{CONTACT_TIMEOUT, Pace};
use crate::rest::Master;
use crate::status::{JobResult, JobStatus};

/// A master that answers tells of the end at once, so YARN need not be asked more often than this.
pub(crate) const SHORTEST_HOLD: Duration = Duration::from_secs(1);
/// A master that dies before its job has ended takes the request to cancel with it.
const CANCEL_REPEAT: Duration = Duration::from_secs(5);

/// Knows nothing of upgrades. Clones share what they learn.
#[derive(Clone)]
pub(crate) struct JobClient {
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) cluster: Arc<dyn Cluster>,
    pub(crate) identity: Option<Identity>,
    /// Whether the caller has named the job by its key, which an upgrade passes to the new job.
    pub(crate) is_named_by_key: bool,
    /// Where the master was last seen, which lets calls go on while YARN is away.
    address: Arc<Mutex<Option<String>>>,
    result: Arc<OnceLock<JobResult>>,
}

pub(crate) enum Answer<T> {
    Reply(T),
    Ended(JobResult),
}

impl JobClient {
    pub(crate) fn new(
        backend: Arc<dyn Backend>,
        cluster: Arc<dyn Cluster>,
        identity: Option<Identity>,
    ) -> Self {
        let (address, result) = Default::default();
        Self { backend, cluster, identity, is_named_by_key: false, address, result }
    }

    /// The client of an application. Its owner gets one even if the job's files cannot be read.
    #[boxed]
    pub(crate) async fn attach(backend: &dyn Backend, report: &ApplicationReport) -> Result<Self> {
        let backend = backend.beside(report).await?;
        let cluster = backend.application(report.id).await?;
        if !report.state.is_terminal()
            && let Err(cause) = cluster.connect().await
            && report.user != backend.user().await?
        {
            let message =
                format!("attaching needs the user that deployed the job, which is {}", report.user);
            return Err(Error::new(ErrorKind::PermissionDenied, message).because(cause));
        }
        Ok(Self::new(backend, cluster, Identity::from_tags(&report.tags)))
    }

    pub(crate) fn named_by_key(self) -> Self {
        Self { is_named_by_key: true, ..self }
    }

    /// The client of a job whose result is known from elsewhere than its cluster.
    pub(crate) fn with_result(self, result: JobResult) -> Self {
        Self { result: Arc::new(result.into()), ..self }
    }

    pub(crate) fn master(&self) -> Option<Master> {
        let (job, address) = (self.cluster.job_id()?, self.address.lock().clone()?);
        Some(Master { cluster: self.cluster.clone(), job, address })
    }

    fn timeout(&self) -> Duration {
        self.backend.context().config.get(&keys::CLIENT_TIMEOUT)
    }

    /// Waits until the job's first master answers, or the job has ended by itself.
    #[boxed]
    pub(crate) async fn await_master(&self, events: &Events) -> Result<()> {
        let (pace, mut last_contact) = (self.cluster.pace(), Instant::now());
        let timeout = self.backend.config().get(&keys::CLIENT_TIMEOUT);
        let (mut last_reason, mut silent_since) = (None, None);
        let name = self.cluster.application_id().map_or("the job".into(), |id| id.to_string());
        loop {
            match self.locate().await {
                Ok(MasterLocation::Ended(_)) => return Ok(()),
                Ok(MasterLocation::Lost(result)) => {
                    return Err(Error::new(ErrorKind::NotStarted, format!("{name} {result}")));
                }
                Ok(MasterLocation::At(address)) => match self.check_reachable().await {
                    Ok(()) => {
                        events.emit(Event::Started { address });
                        return Ok(());
                    }
                    Err(error)
                        if silent_since.get_or_insert_with(Instant::now).elapsed() > timeout =>
                    {
                        let message = format!(
                            "{name} is withdrawn, because its REST endpoint cannot be reached from \
                             here; `rest.bind-port` can name ports that a firewall lets through"
                        );
                        return Err(Error::new(ErrorKind::InDoubt, message).because(error));
                    }
                    Err(_) => last_contact = Instant::now(),
                },
                Ok(MasterLocation::Starting(reason)) => {
                    (silent_since, last_contact) = (None, Instant::now());
                    if let Some(reason) = reason.filter(|it| Some(it) != last_reason.as_ref()) {
                        events.emit(Event::Waiting { reason: last_reason.insert(reason).clone() });
                    }
                }
                Err(error) if error.kind() == ErrorKind::NotStarted => return Err(error),
                Err(error) if error.is_retryable() && last_contact.elapsed() < CONTACT_TIMEOUT => {}
                Err(error) => {
                    return Err(Error::new(ErrorKind::InDoubt, format!("lost track of {name}"))
                        .because(error));
                }
            }
            pace.sleep().await;
        }
    }

    /// YARN may name a master that a firewall hides. A local one needs no test.
    async fn check_reachable(&self) -> Result<()> {
        match self.master().filter(|_| self.cluster.application_id().is_some()) {
            Some(master) => master.status().await.map(drop),
            None => Ok(()),
        }
    }

    #[boxed]
    pub(crate) async fn status(&self) -> Result<JobStatus> {
        if let Some(master) = self.master()
            && let Ok(status) = master.status().await
        {
            return Ok(JobStatus::of(status));
        }
        match self.locate().await? {
            MasterLocation::Starting(_) => return Ok(JobStatus::Initializing),
            // Without the job's secret, YARN's word is all that there is.
            MasterLocation::At(_) if self.cluster.connect().await.is_err() => {
                return Ok(JobStatus::Running);
            }
            _ => {}
        }
        Ok(match self.ask(|master| async move { master.status().await }).await? {
            Answer::Reply(status) => JobStatus::of(status),
            Answer::Ended(result) => result.status,
        })
    }

    #[boxed]
    pub(crate) async fn wait(&self) -> Result<JobResult> {
        self.cluster.await_child().await;
        let mut pace = Pace::remote();
        let mut last_contact = Instant::now();
        let mut runtime = None;
        let mut answering = false;
        loop {
            match self.locate().await {
                Ok(MasterLocation::Ended(result) | MasterLocation::Lost(result)) => {
                    return Ok(JobResult { runtime: runtime.or(result.runtime), ..result });
                }
                Ok(_) => last_contact = Instant::now(),
                Err(error) if error.is_retryable() && last_contact.elapsed() < CONTACT_TIMEOUT => {}
                Err(error) => return Err(error),
            }
            // The master holds this request, so it is the pause and also the first news of the end.
            let news = match self.master().filter(|_| runtime.is_none()) {
                Some(master) => master.result(pace.pause().max(SHORTEST_HOLD)).await.ok(),
                None => None,
            };
            if let Some(None) = news {
                (answering, last_contact) = (true, Instant::now());
                continue;
            }
            if std::mem::take(&mut answering) || news.is_some() {
                pace = Pace::remote();
            }
            runtime = runtime.or(news.flatten().map(|result| result.runtime));
            pace.sleep().await;
        }
    }

    #[boxed]
    pub(crate) async fn cancel(&self) -> Result<JobResult> {
        self.request_cancellation().await?;
        let insist = async {
            loop {
                sleep(CANCEL_REPEAT).await;
                // The wait reports whatever lasts.
                let _ = self.request_cancellation().await;
            }
        };
        tokio::select! {
            biased;
            result = self.wait() => result,
            never = insist => never,
        }
    }

    /// Kills an application that has no master, or whose master does not take the request.
    async fn request_cancellation(&self) -> Result<()> {
        let ask = self.ask(|master| async move { master.cancel().await });
        if self.cluster.application_id().is_none() {
            return ask.await.map(drop);
        }
        let is_asked = match self.status().await {
            Ok(status) if status.is_terminal() => return Ok(()),
            Ok(_) if self.master().is_some() => ask.await.is_ok(),
            _ => false,
        };
        if is_asked { Ok(()) } else { self.cluster.kill("Cancelled by its client").await }
    }

    pub(crate) async fn locate(&self) -> Result<MasterLocation> {
        if let Some(result) = self.result.get() {
            return Ok(MasterLocation::Ended(result.clone()));
        }
        let location = self.cluster.locate().await?;
        *self.address.lock() = match &location {
            MasterLocation::At(address) => Some(address.clone()),
            MasterLocation::Starting(_) => None,
            MasterLocation::Ended(result) | MasterLocation::Lost(result) => {
                self.result.get_or_init(|| result.clone());
                None
            }
        };
        Ok(location)
    }

    /// The job's result, if it has ended.
    pub(crate) async fn result(&self) -> Result<Option<JobResult>> {
        Ok(match self.locate().await? {
            MasterLocation::Ended(result) | MasterLocation::Lost(result) => Some(result),
            MasterLocation::Starting(_) | MasterLocation::At(_) => None,
        })
    }

    /// Makes a call that is safe to repeat, looking for the master for up to `client.timeout`.
    pub(crate) async fn ask<T, F>(&self, call: impl Fn(Master) -> F) -> Result<Answer<T>>
    where
        F: Future<Output = Result<T>>,
    {
        let pace = Pace::remote();
        let mut silence = Error::new(ErrorKind::Unreachable, "the job has no master at the moment");
        loop {
            let asked = match self.master() {
                Some(master) => Some(call(master).await),
                None => None,
            };
            match asked {
                Some(Ok(reply)) => return Ok(Answer::Reply(reply)),
                Some(Err(error)) if error.kind() == ErrorKind::Ended => {
                    return self.wait().await.map(Answer::Ended);
                }
                Some(Err(error)) if !error.is_retryable() => return Err(error),
                Some(Err(error)) => silence = error,
                None => {}
            }
            match self.locate().await {
                Ok(MasterLocation::Ended(result) | MasterLocation::Lost(result)) => {
                    return Ok(Answer::Ended(result));
                }
                // A master puts back the files that a cleaner has removed.
                Ok(MasterLocation::At(_)) => match self.cluster.connect().await {
                    Err(error) if error.is_retryable() || error.kind() == ErrorKind::NotFound => {
                        silence = error
                    }
                    connected => connected?,
                },
                Ok(MasterLocation::Starting(_)) => {}
                Err(error) if error.is_retryable() => silence = error,
                Err(error) => return Err(error),
            }
            if pace.waited() >= self.timeout() {
                return Err(silence);
            }
            pace.sleep().await;
        }
    }
}
