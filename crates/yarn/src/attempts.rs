//! An application's attempts: how many it has, and how a worker ends one whose master is silent.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, fs};

use async_recursion::async_recursion as boxed;
use yarnflow_core::config::keys;
use yarnflow_core::launch::HADOOP_CONFIG_FILE;
use yarnflow_core::liveness::Attempts;
use yarnflow_core::{Config, Epoch};
use yarnflow_hadoop::{
    AttemptId, AttemptReport, Configuration, Credentials, Login, ResourceManagerClient,
    current_user,
};
use yarnflow_storage::owner_of;

use crate::Error;

/// The master's attempts, for a job whose checkpoints let it resume.
const RESUMING_ATTEMPTS: u32 = 10;
/// How far a worker's clock may be ahead of the ResourceManager's.
const CLOCK_SKEW: Duration = Duration::from_secs(60);

/// How many attempts the job asks for.
pub(crate) fn requested(config: &Config) -> u32 {
    let resumes = config.checkpoint_interval().is_some();
    let default = if resumes { RESUMING_ATTEMPTS } else { 1 };
    config.get(&keys::YARN_ATTEMPTS).map_or(default, u32::from)
}

/// How many attempts YARN allows the job, if its workers can have a silent master replaced. That
/// takes a second attempt, and workers that outlive their master.
pub(crate) fn limit_if_replaceable(
    config: &Config,
    site: &Configuration,
) -> Result<Option<u32>, Error> {
    let limit = requested(config).min(ResourceManagerClient::max_attempts(site)?);
    Ok((limit > 1 && !config.get(&keys::SINGLE_CONTAINER)).then_some(limit))
}

/// A worker's client of YARN's ResourceManager. It reads and opens nothing until it is used.
#[derive(Debug, Clone)]
pub struct AttemptClient {
    /// The container's working directory.
    directory: PathBuf,
    limit: u32,
    /// For how long a failed attempt counts.
    validity: Option<Duration>,
}

impl AttemptClient {
    /// For the container that works in `directory`, of an application with `limit` attempts.
    pub fn new(directory: &Path, config: &Config, limit: u32) -> Self {
        let validity = u64::try_from(config.get(&keys::YARN_ATTEMPTS_VALIDITY)).ok();
        let validity = validity.filter(|&millis| millis > 0).map(Duration::from_millis);
        Self { directory: directory.to_owned(), limit, validity }
    }

    /// Counts the attempts of the application that `epoch` belongs to.
    #[boxed]
    pub async fn count(&self, epoch: Epoch) -> Result<Attempts, Error> {
        let reports = self.connect()?.attempts(owner_of(epoch)).await?;
        Ok(self.tally(&reports, SystemTime::now()))
    }

    /// Has YARN fail the attempt of `epoch`, and start the next.
    #[boxed]
    pub async fn fail(&self, epoch: Epoch) -> Result<(), Error> {
        let attempt = AttemptId { application: owner_of(epoch), number: epoch.attempt };
        Ok(self.connect()?.fail_attempt(attempt).await?)
    }

    /// YARN excuses an attempt that went with its node, but does not say which did. So all count.
    fn tally(&self, reports: &[AttemptReport], now: SystemTime) -> Attempts {
        let current = reports.iter().map(|report| report.id.number).max().unwrap_or_default();
        let has_lapsed = |report: &AttemptReport| match (report.finished, self.validity) {
            (Some(finished), Some(validity)) => finished + validity + CLOCK_SKEW < now,
            _ => false,
        };
        let failures = reports.iter().filter(|it| it.id.number < current && !has_lapsed(it));
        Attempts { current, failures: failures.count() as u32, limit: self.limit }
    }

    /// Each client is new, because the container's tokens are replaced over time.
    fn connect(&self) -> Result<ResourceManagerClient, Error> {
        let path = self.directory.join(HADOOP_CONFIG_FILE);
        let site = fs::read(&path).map_err(|source| Error::Read { path, source })?;
        let site = Configuration::from_resolved(&site)?;
        let login = match env::var_os(Credentials::FILE_VARIABLE) {
            Some(file) => Login::with_tokens(&site, file.as_ref())?,
            None => None,
        };
        let login = login.map_or_else(|| current_user().map(Login::from), Ok)?;
        Ok(ResourceManagerClient::new(&site, &login)?)
    }
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use super::*;

    fn config(settings: &[(&str, &str)]) -> Config {
        let mut config = Config::default();
        settings.iter().for_each(|(key, value)| config.set(key, *value).unwrap());
        config
    }

    #[test]
    fn the_limit_is_the_lower_of_the_jobs_and_the_clusters() {
        let (mut site, resuming) =
            (Configuration::default(), ("execution.checkpointing.interval", "1s"));
        let limit =
            |site: &_, settings: &[_]| limit_if_replaceable(&config(settings), site).unwrap();
        assert_eq!(limit(&site, &[resuming]), Some(2));
        assert_eq!(limit(&site, &[]), None);
        assert_eq!(limit(&site, &[resuming, ("yarnflow.single-container", "true")]), None);
        site.set("yarn.resourcemanager.am.max-attempts", "1");
        assert_eq!(limit(&site, &[resuming]), None);
        site.set("yarn.resourcemanager.am.global.max-attempts", "50");
        assert_eq!(limit(&site, &[resuming]), Some(10));
    }

    #[test]
    fn a_failure_counts_until_it_has_certainly_lapsed() {
        let at = |second| UNIX_EPOCH + Duration::from_secs(second);
        let application = "application_1_0001".parse().unwrap();
        let reports =
            [(3, None), (1, Some(at(100))), (2, Some(at(200)))].map(|(number, finished)| {
                AttemptReport { id: AttemptId { application, number }, finished }
            });
        let failures = |validity, second| {
            let config = config(&[(keys::YARN_ATTEMPTS_VALIDITY.name(), validity)]);
            let attempts =
                AttemptClient::new(Path::new("."), &config, 2).tally(&reports, at(second));
            assert_eq!(attempts.current, 3);
            attempts.failures
        };
        assert_eq!([701, 761, 861].map(|second| failures("600000", second)), [2, 1, 0]);
        assert_eq!(["-1", "0"].map(|for_ever| failures(for_ever, 1_000_000)), [2, 2]);
    }
}
