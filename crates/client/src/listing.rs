//! The user's jobs on YARN.

use std::time::SystemTime;

use yarnflow_core::config::JobKey;
use yarnflow_yarn::{ApplicationReport, ApplicationState};

use crate::handle::Cluster;
use crate::{ApplicationId, Client, Error, ErrorKind, JobHandle, JobStatus, Result, yarn};

/// What YARN knows about one job. [Attach](Client::attach) to it for more.
#[derive(Debug, Clone, PartialEq, Eq)]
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
    /// ended.
    pub status: JobStatus,
    /// When it was submitted.
    pub started: SystemTime,
    /// Its web page, by way of YARN's proxy.
    pub tracking_url: String,
}

impl Client {
    /// The user's jobs on YARN that have not ended, oldest first. They are told from other
    /// applications by this client's `yarn.application.type`.
    pub async fn list(&self) -> Result<Vec<JobSummary>> {
        list(self, false).await
    }

    /// Like [`list`](Self::list), with the ended jobs that YARN still remembers.
    pub async fn list_all(&self) -> Result<Vec<JobSummary>> {
        list(self, true).await
    }
}

impl JobHandle {
    /// This job's entry in a [list](Client::list), with its exact status. A local job has none.
    pub async fn summary(&self) -> Result<JobSummary> {
        let Cluster::Yarn(application) = self.cluster() else {
            return Err(Error::new(ErrorKind::NotFound, "YARN does not know a local job"));
        };
        Ok(JobSummary { status: self.status().await?, ..summary(yarn::report(application).await?) })
    }
}

async fn list(client: &Client, with_ended: bool) -> Result<Vec<JobSummary>> {
    let descriptor = yarn::descriptor(client, client.config().clone()).await?;
    let reports = descriptor.applications(with_ended).await;
    Ok(reports.map_err(yarn::in_yarn("cannot list the jobs"))?.into_iter().map(summary).collect())
}

fn summary(report: ApplicationReport) -> JobSummary {
    let status = match report.state {
        ApplicationState::Submitted | ApplicationState::Accepted => JobStatus::Initializing,
        ApplicationState::Running => JobStatus::Running,
        _ => yarn::result(&report).status,
    };
    JobSummary {
        application_id: ApplicationId(report.id),
        name: report.name,
        key: JobKey::from_tags(&report.tags).map(|key| key.to_string()),
        queue: report.queue,
        status,
        started: report.started,
        tracking_url: report.tracking_url,
    }
}
