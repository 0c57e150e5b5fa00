//! Finds the record of a job's upgrade, and names the builds in it.

use async_recursion::async_recursion as boxed;
use yarnflow_core::TriggerId;
use yarnflow_core::config::Identity;
use yarnflow_storage::{Build, UpgradeLog, UpgradeRecord};
use yarnflow_yarn::ApplicationId;

use crate::error::{Result, in_storage};
use crate::job_client::JobClient;
use crate::key::upgrade_log_name;

pub(super) const UNREADABLE: &str = "cannot use the upgrade's record";
const REQUEST_PREFIX: &str = "upgrade-";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Previous,
    Next,
}

impl Side {
    /// The build that the upgrade is to leave running.
    pub(super) fn wanted_by(record: &UpgradeRecord) -> Self {
        if record.rollback_cause.is_some() { Self::Previous } else { Self::Next }
    }

    pub(super) fn build(self, record: &UpgradeRecord) -> &Build {
        match self {
            Self::Previous => &record.previous,
            Self::Next => &record.next,
        }
    }

    /// The request id under which this build is deployed. It leads from a job without a key to the log.
    pub(super) fn request_id(self, old: ApplicationId, upgrade: TriggerId) -> String {
        let side = if self == Self::Next { "next" } else { "previous" };
        format!("{REQUEST_PREFIX}{old}-{:016x}-{side}", upgrade.to_bits() as u64)
    }
}

/// The log in which an upgrade of `job` goes on record.
pub(super) async fn log_of(job: &JobClient, application: ApplicationId) -> Result<UpgradeLog> {
    let name = match &job.identity {
        Some(Identity::Key(key)) => upgrade_log_name(key.as_str()),
        _ => application.to_string(),
    };
    Ok(job.backend.upgrade_logs().await?.of(&name))
}

/// The newest upgrade that replaces `job` or has started it, with its log and its version there.
#[boxed]
pub(super) async fn find(job: &JobClient) -> Result<Option<(UpgradeLog, u64, UpgradeRecord)>> {
    let Some(application) = job.cluster.application_id() else { return Ok(None) };
    let mut logs = vec![log_of(job, application).await?];
    if let Some(Identity::Request(id)) = &job.identity
        && let Some((old, _)) =
            id.as_str().strip_prefix(REQUEST_PREFIX).and_then(|it| it.split_once('-'))
    {
        logs.push(job.backend.upgrade_logs().await?.of(old));
    }
    for log in logs {
        let latest = log.latest().await.map_err(in_storage(UNREADABLE))?;
        if let Some((version, record)) = latest.filter(|(_, record)| record.old <= application) {
            return Ok(Some((log, version, record)));
        }
    }
    Ok(None)
}

/// The newest upgrade under the key of `job`, if `job` was named by that key and an upgrade has
/// replaced it or is replacing it. Further upgrades may have followed that one.
pub(super) async fn find_by_key(
    job: &JobClient,
) -> Result<Option<(UpgradeLog, u64, UpgradeRecord)>> {
    let application = job.cluster.application_id().filter(|_| job.is_named_by_key);
    let Some(application) = application else { return Ok(None) };
    let log = log_of(job, application).await?;
    let replaces = |it: &UpgradeRecord| it.old == application && it.phase.savepoint().is_some();
    if log.latest_where(replaces).await.map_err(in_storage(UNREADABLE))?.is_none() {
        return Ok(None);
    }
    let latest = log.latest().await.map_err(in_storage(UNREADABLE))?;
    Ok(latest.map(|(version, record)| (log, version, record)))
}
