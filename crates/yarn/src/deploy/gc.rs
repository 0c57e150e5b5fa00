//! Finds and removes what a user's dead applications have left.
//!
//! Deployments go on meanwhile. Each marks the shared executables that it uses before it looks for
//! them, and claims its job key only once it has a staging directory.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use async_recursion::async_recursion as boxed;
use yarnflow_core::config::keys;
use yarnflow_core::launch::{HADOOP_CONFIG_FILE, JOB_GRAPH_FILE};
use yarnflow_core::{Epoch, JobGraph};
use yarnflow_hadoop::{ApplicationFilter, ApplicationId, Configuration, ResourceManagerClient};
use yarnflow_storage::{
    CreateOptions, ErrorKind, FenceError, JobDirectory, KeyState, MANIFEST_FILE, Status,
    StoragePath, epoch_of,
};

use super::uploader::{DOOMED_PREFIX, USES_PREFIX};
use super::{YarnClusterDescriptor, staging};
use crate::directories::FAILED_SUFFIX;
use crate::{Ending, Error, directories};

const MAX_SITE_BYTES: u64 = 16 << 20;

/// Something that no application needs.
#[derive(Debug)]
pub struct Leftover {
    /// The file or directory.
    pub path: StoragePath,
    /// What the path holds.
    pub kind: LeftoverKind,
}

/// What a [`Leftover`] is.
#[derive(Debug, Clone, Copy)]
pub enum LeftoverKind {
    /// The staging directory of this application, which stands for its job's directory too.
    Staging(ApplicationId),
    /// A shared executable.
    Executable,
    /// The directory of a job key that has nothing to resume from.
    Key,
    /// The checkpoints that a job left long ago in the default directory.
    Checkpoints,
    /// The directory of a request id whose job has ended long ago.
    Request,
    /// The description of a job that failed long ago, or the log of upgrades that are over.
    Upgrade,
}

impl YarnClusterDescriptor {
    /// What may be removed. It changes nothing, and fails unless YARN answers.
    #[boxed]
    pub async fn leftovers(&self) -> Result<Vec<Leftover>, Error> {
        let (user, application_type) =
            (Some(self.user.clone()), Some(self.config.get(&keys::YARN_TYPE)));
        self.applications(ApplicationFilter {
            user,
            application_type,
            tag: None,
            with_ended: false,
        })
        .await?;
        let (mut used, mut alive) = (BTreeSet::new(), Vec::new());
        let (mut found, upgrading) = self.upgrades().await?;
        for (id, directory) in self.staging_directories().await? {
            let Some(files) = self.entries(&directory.path).await? else { continue };
            let is_description = directory.path.name().ends_with(FAILED_SUFFIX);
            if is_description && self.has_expired(directory.modified) {
                found.push(Leftover { path: directory.path, kind: LeftoverKind::Upgrade });
            } else if !is_description
                && !upgrading.contains(&id)
                && self.is_dead(id, &directory, &files).await?
            {
                found.push(Leftover { path: directory.path, kind: LeftoverKind::Staging(id) });
            } else {
                let marks = files.iter().map(|file| file.path.name().strip_prefix(USES_PREFIX));
                used.extend(marks.flatten().map(str::to_owned));
                alive.push(id);
            }
        }
        for file in self.entries(&self.executables()).await?.unwrap_or_default() {
            // Nothing marks the notice of an interrupted sweep, so that goes too.
            if !used.contains(file.path.name()) && self.is_old(file.modified) {
                found.push(Leftover { path: file.path, kind: LeftoverKind::Executable });
            }
        }
        for directory in self.shared_directories(directories::keys_of).await? {
            let key = Leftover { path: directory.path, kind: LeftoverKind::Key };
            if self.is_old(directory.modified) && self.last_epoch(&key).await?.is_some() {
                found.push(key);
            }
        }
        for directory in self.shared_directories(directories::requests_of).await? {
            let request = Leftover { path: directory.path, kind: LeftoverKind::Request };
            if self.has_expired(directory.modified) && self.last_epoch(&request).await?.is_some() {
                found.push(request);
            }
        }
        let expired = self.expired_checkpoints(&alive).await?.into_iter();
        found.extend(expired.map(|path| Leftover { path, kind: LeftoverKind::Checkpoints }));
        Ok(found)
    }

    /// Removes one of the [`leftovers`](Self::leftovers), which must be taken in their order.
    /// Returns false if it has come into use since.
    #[boxed]
    pub async fn remove(&self, leftover: &Leftover) -> Result<bool, Error> {
        match leftover.kind {
            LeftoverKind::Staging(id) => self.application(id).delete_staging().await.map(|()| true),
            LeftoverKind::Executable => self.remove_executable(&leftover.path).await,
            LeftoverKind::Key | LeftoverKind::Request => self.remove_key(leftover).await,
            LeftoverKind::Upgrade if self.is_upgrading(&leftover.path).await? => Ok(false),
            LeftoverKind::Checkpoints | LeftoverKind::Upgrade => {
                Ok(self.storage.delete(&leftover.path).await?)
            }
        }
    }

    async fn is_upgrading(&self, log: &StoragePath) -> Result<bool, Error> {
        let latest = self.upgrade_logs().of(log.name()).latest().await?;
        Ok(latest.is_some_and(|(_, upgrade)| upgrade.phase.is_open()))
    }

    /// The logs of upgrades that have ended long ago, and the applications that open ones still need.
    async fn upgrades(&self) -> Result<(Vec<Leftover>, Vec<ApplicationId>), Error> {
        let (mut ended, mut needed) = (Vec::new(), Vec::new());
        let logs = self.entries(&directories::upgrades_of(&self.user, &self.root)).await?;
        for log in logs.unwrap_or_default() {
            match self.upgrade_logs().of(log.path.name()).latest().await? {
                Some((_, upgrade)) if upgrade.phase.is_open() => {
                    needed.extend([upgrade.old, upgrade.previous.files, upgrade.next.files]);
                }
                _ if self.is_old(log.modified) => {
                    ended.push(Leftover { path: log.path, kind: LeftoverKind::Upgrade });
                }
                _ => {}
            }
        }
        Ok((ended, needed))
    }

    /// The directories, each named after its job, that are old and that no `alive` application has
    /// written or starts from.
    async fn expired_checkpoints(
        &self,
        alive: &[ApplicationId],
    ) -> Result<Vec<StoragePath>, Error> {
        let all = self.entries(&directories::checkpoints_of(&self.user, &self.root)).await?;
        let old = all.into_iter().flatten().filter(|job| self.has_expired(job.modified));
        let mut expired = Vec::from_iter(old.map(|job| job.path));
        for application in alive.iter().map(|id| self.application(*id)) {
            if expired.is_empty() {
                break;
            }
            let restore =
                application.uploaded_config().await?.and_then(|it| it.get(&keys::RESTORE_PATH));
            let graph = self
                .storage
                .read_record::<JobGraph>(&application.staging.join(JOB_GRAPH_FILE))
                .await;
            let job = match graph {
                Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
                graph => graph?.id.to_string(),
            };
            expired.retain(|path| {
                path.name() != job && !restore.as_ref().is_some_and(|it| it.contains(path.name()))
            });
        }
        Ok(expired)
    }

    async fn is_dead(
        &self,
        id: ApplicationId,
        directory: &Status,
        files: &[Status],
    ) -> Result<bool, Error> {
        match self.application(id).report().await {
            Ok(report) => Ok(report.user == self.user && report.state.is_terminal()),
            Err(Error::UnknownApplication(_)) => {
                let is_idle = files.iter().chain([directory]).all(|it| self.is_old(it.modified));
                Ok(is_idle && !self.is_of_another_cluster(&directory.path).await?)
            }
            Err(error) => Err(error),
        }
    }

    /// Several YARN clusters may share one HDFS, and none knows the applications of the others.
    async fn is_of_another_cluster(&self, staging: &StoragePath) -> Result<bool, Error> {
        let site = match self.storage.read(&staging.join(HADOOP_CONFIG_FILE), MAX_SITE_BYTES).await
        {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            read => read?,
        };
        // An upload that broke off in this file was never submitted anywhere.
        let Ok(site) = Configuration::from_resolved(&site) else { return Ok(false) };
        let theirs = ResourceManagerClient::addresses_in(&site)?;
        Ok(!theirs.iter().any(|address| self.yarn.addresses().contains(address)))
    }

    /// Gives notice, and only then looks for users: a deployment has either left its mark by now,
    /// or will find the notice and upload a copy of its own. So a file in use is never touched.
    async fn remove_executable(&self, path: &StoragePath) -> Result<bool, Error> {
        let hash = path.name();
        if hash.starts_with(DOOMED_PREFIX) {
            // Another sweep may have given a new notice since this one was listed.
            return match self.storage.status(path).await {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
                status => Ok(self.is_old(status?.modified) && self.storage.delete(path).await?),
            };
        }
        let notice = self.executables().join(&format!("{DOOMED_PREFIX}{hash}"));
        match self.storage.create(&notice, CreateOptions::default()).await {
            // Another sweep is at it.
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(false),
            created => created?.close().await?,
        }
        let removed = async { Ok(!self.is_used(hash).await? && self.storage.delete(path).await?) };
        let removed = removed.await;
        self.storage.delete(&notice).await?;
        removed
    }

    async fn is_used(&self, hash: &str) -> Result<bool, Error> {
        let mark = format!("{USES_PREFIX}{hash}");
        for (_, directory) in self.staging_directories().await? {
            let files = self.entries(&directory.path).await?.unwrap_or_default();
            if files.iter().any(|file| file.path.name() == mark) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The last epoch of a request whose application is over, or of a key which has besides nothing
    /// to resume from. Either stays while a request may be repeated.
    async fn last_epoch(&self, Leftover { path, kind }: &Leftover) -> Result<Option<Epoch>, Error> {
        let directory = JobDirectory::new(self.storage.clone(), path.clone());
        let Some(records) = directory.key_records().await? else { return Ok(None) };
        let (holder, is_key) =
            (self.application(records.holder()), matches!(kind, LeftoverKind::Key));
        let is_over = match holder.report().await {
            // Without its directory, a key whose job was killed would be taken to have lost state.
            Ok(report) => {
                report.state.is_terminal() && !(is_key && Ending::of(&report).may_have_state)
            }
            Err(Error::UnknownApplication(_)) => {
                self.storage.try_status(&holder.staging).await?.is_none()
            }
            Err(error) => return Err(error),
        };
        let (requests, age) =
            (directory.records_of(records.epoch), self.config.get(&keys::GC_CHECKPOINT_AGE));
        if !is_over
            || (is_key && records.state != KeyState::None)
            || requests.has_recent_request(age).await?
        {
            return Ok(None);
        }
        // Without its newest checkpoint a key cannot resume, but its user may want an older one.
        let checkpoints = match self.storage.list(&path.join("checkpoints")).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => return Ok(None),
            listed => listed?,
        };
        for checkpoint in checkpoints {
            if self.storage.try_status(&checkpoint.path.join(MANIFEST_FILE)).await?.is_some() {
                return Ok(None);
            }
        }
        Ok(Some(records.epoch))
    }

    /// Claims the key as a deployment would, which holds real ones off until the directory is gone.
    async fn remove_key(&self, key: &Leftover) -> Result<bool, Error> {
        let Some(held) = self.last_epoch(key).await? else { return Ok(false) };
        let directory = JobDirectory::new(self.storage.clone(), key.path.clone());
        let claimant = self.application(self.yarn.new_application().await?.id);
        staging::create_in_root(&self.storage, &self.root, &[&claimant.staging]).await?;
        let removed = match directory.succeed(held, epoch_of(claimant.id, 0)).await {
            Ok(_) => directory.delete().await.map(|()| true),
            Err(FenceError::Storage(error)) => Err(error),
            Err(_) => Ok(false),
        };
        claimant.delete_staging().await?;
        Ok(removed?)
    }

    /// The descriptions of failed jobs count among them.
    async fn staging_directories(&self) -> Result<Vec<(ApplicationId, Status)>, Error> {
        let entries = self.entries(&self.root).await?.unwrap_or_default().into_iter();
        let id = |entry: &Status| entry.path.name().trim_end_matches(FAILED_SUFFIX).parse().ok();
        Ok(entries.filter_map(|entry| Some((id(&entry)?, entry))).collect())
    }

    /// Those beside the staging directories, and those that this configuration would use.
    async fn shared_directories(
        &self,
        of: fn(&str, &StoragePath) -> StoragePath,
    ) -> Result<Vec<Status>, Error> {
        let configured = directories::configured_parent(&self.config, &self.storage)?;
        let parents: BTreeSet<_> = configured.into_iter().chain([self.root.clone()]).collect();
        let mut found = Vec::new();
        for parent in parents {
            found.extend(self.entries(&of(&self.user, &parent)).await?.unwrap_or_default());
        }
        Ok(found)
    }

    /// Gives `None` for a directory that is gone, or is another user's.
    async fn entries(&self, directory: &StoragePath) -> Result<Option<Vec<Status>>, Error> {
        match self.storage.list(directory).await {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) =>
            {
                Ok(None)
            }
            listed => Ok(Some(listed?)),
        }
    }

    fn has_expired(&self, modified: SystemTime) -> bool {
        modified.elapsed().is_ok_and(|age| age >= self.config.get(&keys::GC_CHECKPOINT_AGE))
    }

    fn is_old(&self, modified: SystemTime) -> bool {
        modified.elapsed().unwrap_or(Duration::ZERO) >= self.config.get(&keys::GC_MIN_AGE)
    }
}
