//! The calls of `ApplicationClientProtocol` that count and end an application's attempts.

use std::time::SystemTime;

use async_recursion::async_recursion as boxed;

use crate::credentials::time_of;
use crate::{
    ApplicationId, AttemptId, ConfigError, Configuration, Error, ResourceManagerClient, proto,
};

const DEFAULT_MAX_ATTEMPTS: u32 = 2;

/// One start of an application's master.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AttemptReport {
    /// The attempt's id.
    pub id: AttemptId,
    /// When it ended, by the ResourceManager's clock.
    pub finished: Option<SystemTime>,
}

impl ResourceManagerClient {
    /// The most attempts that the cluster of `site` allows. No call tells this.
    pub fn max_attempts(site: &Configuration) -> Result<u32, ConfigError> {
        let global = site.integer("yarn.resourcemanager.am.global.max-attempts")?;
        let default = site.integer("yarn.resourcemanager.am.max-attempts")?;
        Ok(global.or(default).unwrap_or(DEFAULT_MAX_ATTEMPTS))
    }

    /// The attempts of an application that YARN remembers, in any order.
    #[boxed]
    pub async fn attempts(&self, id: ApplicationId) -> Result<Vec<AttemptReport>, Error> {
        let request = proto::ReportRequest { id: id.encode() };
        let proto::AttemptsResponse { reports } =
            self.channel.call("getApplicationAttempts", &request).await?;
        let decode = |report: proto::attempts_response::Report| AttemptReport {
            id: AttemptId::decode(report.id),
            finished: report.finished_ms.try_into().ok().filter(|&ms| ms > 0).map(time_of),
        };
        Ok(reports.into_iter().map(decode).collect())
    }

    /// Ends an attempt as failed, unless it has ended. YARN leaves its master's process running.
    #[boxed]
    pub async fn fail_attempt(&self, id: AttemptId) -> Result<(), Error> {
        let request = proto::AttemptReportRequest { id: id.encode() };
        let proto::Empty {} = self.channel.call("failApplicationAttempt", &request).await?;
        Ok(())
    }
}
