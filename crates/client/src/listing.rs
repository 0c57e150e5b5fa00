//! The jobs on YARN.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use tokio::time::timeout;
use yarnflow_core::config::{Identity, keys};
use yarnflow_yarn::{ApplicationFilter, ApplicationReport, ApplicationState, is_own_tag};

use crate::backend::Backend;
use crate::error::{Result, in_storage};
use crate::handle::JobHandle;
use crate::ids::ApplicationId;
use crate::status::{JobResult, JobStatus};

/// Jobs can be listed while HDFS is away, without those that only an upgrade keeps.
const UPGRADE_LOOKUP: Duration = Duration::from_secs(2);

/// What YARN knows about one job. [Attach](crate::Client::attach) to it for more.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobSummary {
    /// The job's application.
    pub application_id: ApplicationId,
    /// The application's name, which by default is the job's.
    pub name: String,
    /// The [key](crate::Job::key) that it was deployed under.
    pub key: Option<String>,
    /// The queue that it was placed in.
    pub queue: String,
    /// [`JobStatus::Initializing`] without a master, [`JobStatus::Running`] with one, or how the job
    /// ended. The client's own user sees [`JobStatus::Upgrading`] while an upgrade replaces it.
    pub status: JobStatus,
    /// When it was submitted.
    pub started: SystemTime,
    /// Its web page, by way of YARN's proxy.
    pub tracking_url: String,
    /// Who submitted it.
    pub user: String,
    /// Its `yarn.tags`, in lower case and sorted.
    pub tags: Vec<String>,
    /// When the application ended, if it has.
    pub ended: Option<SystemTime>,
    /// How many containers it holds now. This and the next two are 0 for a user who may not view it.
    pub containers: u32,
    /// Their memory, in MB.
    pub memory_mb: u64,
    /// Their virtual cores.
    pub vcores: u32,
}

/// Which jobs to [list](crate::Client::list_with). By default, those of the client's user that have
/// not ended.
///
/// ```
/// let filter = yarnflow_client::JobFilter::new().all_users().tag("team-a").with_ended(true);
/// ```
#[derive(Debug, Clone, Default)]
#[must_use = "a filter lists nothing by itself"]
pub struct JobFilter {
    users: Users,
    with_ended: bool,
    tags: Vec<String>,
    key: Option<String>,
    queue: Option<String>,
    statuses: Vec<JobStatus>,
}

#[derive(Debug, Clone, Default)]
enum Users {
    #[default]
    Own,
    One(String),
    All,
}

impl JobFilter {
    /// The default.
    pub fn new() -> Self {
        Self::default()
    }

    /// The jobs of this user, in place of the client's.
    pub fn user(self, name: impl Into<String>) -> Self {
        Self { users: Users::One(name.into()), ..self }
    }

    /// The jobs of every user, as far as YARN shows them to this one.
    pub fn all_users(self) -> Self {
        Self { users: Users::All, ..self }
    }

    /// Whether to list the ended jobs that YARN still remembers.
    pub fn with_ended(self, with_ended: bool) -> Self {
        Self { with_ended, ..self }
    }

    /// Only jobs with this tag, and with every other that is given. Case is ignored.
    pub fn tag(mut self, tag: impl AsRef<str>) -> Self {
        self.tags.push(tag.as_ref().to_lowercase());
        self
    }

    /// Only the jobs of this [key](crate::Job::key).
    pub fn key(self, key: impl AsRef<str>) -> Self {
        Self { key: Some(key.as_ref().to_lowercase()), ..self }
    }

    /// Only the jobs in this queue, by its full name or by the last part of it.
    pub fn queue(self, queue: impl Into<String>) -> Self {
        Self { queue: Some(queue.into()), ..self }
    }

    /// Only jobs with this [status](JobSummary::status), or with another that is given.
    pub fn status(mut self, status: JobStatus) -> Self {
        self.statuses.push(status);
        self
    }

    fn takes(&self, job: &JobSummary) -> bool {
        let is_in =
            |queue: &String| job.queue == *queue || job.queue.rsplit('.').next() == Some(queue);
        self.tags.iter().all(|tag| job.tags.contains(tag))
            && (self.key.is_none() || job.key == self.key)
            && self.queue.as_ref().is_none_or(is_in)
            && (self.statuses.is_empty() || self.statuses.contains(&job.status))
    }
}

impl JobHandle {
    /// This job's entry in a [list](crate::Client::list), with its exact status. A local job has none.
    pub async fn summary(&self) -> Result<JobSummary> {
        let listed = summary(self.0.cluster.report().await?);
        Ok(JobSummary { status: self.status().await?, ..listed })
    }
}

pub(crate) async fn list(backend: &dyn Backend, filter: &JobFilter) -> Result<Vec<JobSummary>> {
    let user = match &filter.users {
        Users::Own => Some(backend.user().await?),
        Users::One(name) => Some(name.clone()),
        Users::All => None,
    };
    let own_user = backend.user().await?;
    let shows_own = user.as_ref().is_none_or(|user| *user == own_user);
    let application_type = backend.config().get(&keys::YARN_TYPE);
    let reports = backend.applications(ApplicationFilter {
        user,
        application_type: Some(application_type.clone()),
        // Only some releases of YARN put tags into lower case, so they are compared here.
        tag: None,
        with_ended: filter.with_ended || filter.statuses.iter().any(|it| it.is_terminal()),
    });
    let upgrading = async {
        let found = async { timeout(UPGRADE_LOOKUP, replaced_jobs(backend)).await.ok()?.ok() };
        Ok(if shows_own { found.await.unwrap_or_default() } else { Vec::new() })
    };
    let (reports, upgrading) = tokio::try_join!(biased; reports, upgrading)?;
    let mut jobs = BTreeMap::from_iter(reports.into_iter().map(|it| (it.id, summary(it))));
    for report in upgrading.into_iter().filter(|it| it.application_type == application_type) {
        jobs.insert(report.id, JobSummary { status: JobStatus::Upgrading, ..summary(report) });
    }
    Ok(jobs.into_values().filter(|job| filter.takes(job)).collect())
}

/// The applications that have ended, and whose upgrades have not.
async fn replaced_jobs(backend: &dyn Backend) -> Result<Vec<ApplicationReport>> {
    let open = backend.upgrade_logs().await?.open_upgrades().await;
    let mut replaced = Vec::new();
    for upgrade in open.map_err(in_storage("cannot list the upgrades"))? {
        replaced.extend(backend.report(upgrade.old).await?.filter(|it| it.state.is_terminal()));
    }
    Ok(replaced)
}

fn summary(mut report: ApplicationReport) -> JobSummary {
    let status = match report.state {
        ApplicationState::Submitted | ApplicationState::Accepted => JobStatus::Initializing,
        ApplicationState::Running => JobStatus::Running,
        _ => JobResult::of_report(&report).status,
    };
    let key = Identity::from_tags(&report.tags).filter(|it| matches!(it, Identity::Key(_)));
    report.tags.retain(|tag| !is_own_tag(tag));
    report.tags.iter_mut().for_each(|tag| *tag = tag.to_lowercase());
    report.tags.sort();
    JobSummary {
        application_id: ApplicationId(report.id),
        name: report.name,
        key: key.map(|key| key.as_str().to_owned()),
        queue: report.queue,
        status,
        started: report.started,
        tracking_url: report.tracking_url,
        user: report.user,
        tags: report.tags,
        ended: report.started.checked_add(report.runtime).filter(|_| status.is_terminal()),
        containers: report.containers,
        memory_mb: report.resources.memory_mb,
        vcores: report.resources.vcores,
    }
}
