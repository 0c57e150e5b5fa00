//! The upgrades of one job, as numbered versions of a record.
//!
//! A version is published by a rename, which one client wins. So each step of an upgrade is decided
//! once, however many clients work on it.

use async_recursion::async_recursion as boxed;

use crate::fence::{PRIVATE, found};
use crate::{Error, ErrorKind, Storage, StoragePath, UpgradeRecord};

/// Far more than one upgrade has, so that a client that was frozen finds its version taken.
const KEPT_VERSIONS: u64 = 64;

/// The directory that holds the logs of one user's jobs.
#[derive(Debug, Clone)]
pub struct UpgradeLogs {
    storage: Storage,
    path: StoragePath,
}

impl UpgradeLogs {
    /// The logs in `path`, which need not exist.
    pub fn new(storage: Storage, path: StoragePath) -> Self {
        Self { storage, path }
    }

    /// The log of one job, which need not exist.
    pub fn of(&self, job: &str) -> UpgradeLog {
        UpgradeLog { storage: self.storage.clone(), path: self.path.join(job) }
    }

    /// The upgrades that have not ended.
    #[boxed]
    pub async fn open_upgrades(&self) -> Result<Vec<UpgradeRecord>, Error> {
        let mut open = Vec::new();
        for log in found(self.storage.list(&self.path).await)?.unwrap_or_default() {
            let latest = self.of(log.path.name()).latest().await?;
            open.extend(latest.map(|(_, record)| record).filter(|record| record.phase.is_open()));
        }
        Ok(open)
    }
}

/// The directory that holds the versions.
#[derive(Debug, Clone)]
pub struct UpgradeLog {
    storage: Storage,
    path: StoragePath,
}

impl UpgradeLog {
    /// The newest version, with its number.
    #[boxed]
    pub async fn latest(&self) -> Result<Option<(u64, UpgradeRecord)>, Error> {
        let Some(version) = self.versions().await?.pop() else { return Ok(None) };
        Ok(self.read(version).await?.map(|record| (version, record)))
    }

    /// The newest version that `is_wanted`, among those that the log still keeps.
    pub async fn latest_where(
        &self,
        is_wanted: impl Fn(&UpgradeRecord) -> bool,
    ) -> Result<Option<(u64, UpgradeRecord)>, Error> {
        for version in self.versions().await?.into_iter().rev() {
            if let Some(record) = self.read(version).await?.filter(&is_wanted) {
                return Ok(Some((version, record)));
            }
        }
        Ok(None)
    }

    /// Publishes `record` as the version after `last`. It returns false if another client was first.
    #[boxed]
    pub async fn append(&self, last: u64, record: &UpgradeRecord) -> Result<bool, Error> {
        if last == 0 {
            self.storage.create_dir(&self.path, PRIVATE).await?;
        }
        match self.storage.publish(record, &self.path, &self.path_of(last + 1)).await {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(false),
            published => published?,
        }
        if let Some(obsolete) = last.checked_sub(KEPT_VERSIONS) {
            self.storage.discard(&self.path_of(obsolete)).await;
        }
        Ok(true)
    }

    async fn versions(&self) -> Result<Vec<u64>, Error> {
        let entries = found(self.storage.list(&self.path).await)?.unwrap_or_default();
        let mut versions =
            Vec::from_iter(entries.iter().filter_map(|it| it.path.name().parse().ok()));
        versions.sort_unstable();
        Ok(versions)
    }

    async fn read(&self, version: u64) -> Result<Option<UpgradeRecord>, Error> {
        found(self.storage.read_record(&self.path_of(version)).await)
    }

    fn path_of(&self, version: u64) -> StoragePath {
        self.path.join(&version.to_string())
    }
}
