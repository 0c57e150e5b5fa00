//! Finds out what has become of a key or a request id.

use std::sync::Arc;

use async_recursion::async_recursion as boxed;
use yarnflow_core::config::Identity;
use yarnflow_storage::{JobDirectory, Revocation, UpgradeLog, owner_of};
use yarnflow_yarn::{ApplicationId, ApplicationReport, Ending};

use super::machine::{Application, View};
use crate::backend::{Backend, Cluster};
use crate::error::{Result, in_storage};
use crate::job_client::JobClient;
use crate::launch::UNRECORDED;

/// Where the upgrade is on record that a deployment has met.
pub(crate) struct OpenUpgrade {
    /// It has the staging directory of the job that is upgraded.
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) log: UpgradeLog,
}

pub(super) struct Observer {
    pub(super) backend: Arc<dyn Backend>,
    pub(super) identity: Identity,
    pub(super) directory: JobDirectory,
    /// Whether an upgrade has ordered this deployment. Its log is then the one to read.
    pub(super) is_ordered: bool,
    log: Option<UpgradeLog>,
    /// The newest application that the last look has found.
    newest: Option<ApplicationReport>,
}

/// Names the log of a key's upgrades.
pub(crate) fn upgrade_log_name(key: &str) -> String {
    format!("key-{key}")
}

impl Observer {
    pub(super) async fn new(
        backend: Arc<dyn Backend>,
        identity: Identity,
        log: Option<UpgradeLog>,
    ) -> Result<Self> {
        let directory = backend.job_directory(&identity).await?;
        Ok(Self { backend, identity, directory, is_ordered: log.is_some(), log, newest: None })
    }

    #[boxed]
    pub(super) async fn observe(&mut self) -> Result<View> {
        let mut reports = self.backend.applications_of(&self.identity).await?;
        let records = self.directory.key_records().await.map_err(in_storage(UNRECORDED))?;
        let mut holder_has_files = false;
        // The holder may have been submitted since the list was made.
        if let Some(holder) = records.as_ref().map(|records| records.holder())
            && reports.iter().all(|report| report.id != holder)
        {
            match self.backend.report(holder).await? {
                Some(report) => reports.push(report),
                None => {
                    holder_has_files = self.backend.application(holder).await?.has_files().await?
                }
            }
        }
        reports.sort_by_key(|report| report.id);
        let applications = Vec::from_iter(reports.iter().map(|report| Application {
            id: report.id,
            has_ended: report.state.is_terminal(),
            had_attempt: report.attempt.is_some(),
            may_have_state: Ending::of(report).may_have_state,
        }));
        self.newest = reports.pop();
        let upgrade = self.open_upgrade().await?;
        Ok(View { applications, records, holder_has_files, upgrade })
    }

    /// The newest version of the record of an upgrade that is open.
    pub(super) async fn open_upgrade(&self) -> Result<Option<u64>> {
        if !self.is_ordered && !matches!(self.identity, Identity::Key(_)) {
            return Ok(None);
        }
        let latest = self.upgrade().await?.log.latest().await.map_err(in_storage(UNRECORDED))?;
        Ok(latest.filter(|(_, record)| record.phase.is_open()).map(|(version, _)| version))
    }

    pub(super) async fn upgrade(&self) -> Result<OpenUpgrade> {
        let backend = match &self.newest {
            Some(newest) => self.backend.beside(newest).await?,
            None => self.backend.clone(),
        };
        let log = match self.log.clone() {
            Some(log) => log,
            None => backend.upgrade_logs().await?.of(&upgrade_log_name(self.identity.as_str())),
        };
        Ok(OpenUpgrade { backend, log })
    }

    pub(super) async fn cluster_of(&self, id: ApplicationId) -> Result<Arc<dyn Cluster>> {
        match self.newest.as_ref().filter(|newest| newest.id == id) {
            Some(newest) => self.backend.beside(newest).await?.application(id).await,
            None => self.backend.application(id).await,
        }
    }

    /// Whether the job's application has the directory, or has had it until it finished.
    pub(super) async fn is_holder(&self, job: &JobClient) -> Result<bool> {
        let current = self.directory.current().await.map_err(in_storage(UNRECORDED))?;
        let holds = |epoch| {
            Some(owner_of(epoch)) == job.cluster.application_id() && Revocation::of(epoch).is_none()
        };
        Ok(current.is_some_and(|current| holds(current.epoch()))
            || job.result().await.is_ok_and(|result| result.is_some_and(|it| it.is_success())))
    }
}
