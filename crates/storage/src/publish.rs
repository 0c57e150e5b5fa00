//! Records that appear whole or not at all.

use async_recursion::async_recursion as boxed;
use bytes::Bytes;
use yarnflow_core::describe;

use crate::error::During;
use crate::{CreateOptions, Error, FormatError, Record, Storage, StoragePath};

/// The mode of records and of state files. Both hold the job's data, whatever directory they are in.
pub(crate) const PRIVATE_FILE: u32 = 0o600;

impl Storage {
    /// Reads and verifies a record.
    pub async fn read_record<R: Record>(&self, path: &StoragePath) -> Result<R, Error> {
        R::decode(&self.read(path, R::MAX_BYTES).await?).during("read", path)
    }

    /// Writes `record` to a hidden file in `scratch`, closes it, and renames it to `target`.
    ///
    /// No directory is created and no record replaced, so a master whose directory was renamed by
    /// its successor cannot publish. `scratch` must be outside such a directory, because HDFS lets
    /// a file be finished after its directory has moved.
    ///
    /// Publishing the same record again succeeds. After [`TimedOut`](crate::ErrorKind::TimedOut)
    /// or [`Other`](crate::ErrorKind::Other) it may or may not have been published.
    pub async fn publish<R: Record>(
        &self,
        record: &R,
        scratch: &StoragePath,
        target: &StoragePath,
    ) -> Result<(), Error> {
        let bytes = Bytes::from(record.encode());
        let (length, limit) = (bytes.len() as u64, R::MAX_BYTES);
        if length > limit {
            return Err(FormatError::TooLarge { length, limit }).during("write", target);
        }
        self.publish_bytes(bytes, scratch, target).await
    }

    #[boxed]
    pub(crate) async fn publish_bytes(
        &self,
        bytes: Bytes,
        scratch: &StoragePath,
        target: &StoragePath,
    ) -> Result<(), Error> {
        let draft = scratch.join(&format!(".{}", unique_name(target.name())));
        let options =
            CreateOptions { mode: PRIVATE_FILE, parents: false, ..CreateOptions::default() };
        let published = async {
            self.write(&draft, bytes.clone(), options).await?;
            self.rename(&draft, target).await
        };
        let Err(error) = published.await else { return Ok(()) };
        // Without its draft, a rename that is still on its way can no longer take effect.
        self.discard(&draft).await;
        match self.read(target, bytes.len() as u64).await {
            Ok(found) if found == bytes => Ok(()),
            _ => Err(error),
        }
    }

    /// Fails unless a file could be written in `directory`, which need not exist. It leaves nothing.
    #[boxed]
    pub async fn check_writable(&self, directory: &StoragePath) -> Result<(), Error> {
        let mut existing = directory.clone();
        while self.try_status(&existing).await?.is_none()
            && let Some(parent) = existing.parent()
        {
            existing = parent;
        }
        let probe = existing.join(&unique_name(".yarnflow-probe"));
        let options = CreateOptions { mode: PRIVATE_FILE, replication: None, parents: false };
        // Only a file with content meets a quota of space.
        let written = self.write(&probe, vec![0], options).await;
        let deleted = self.delete(&probe).await;
        written.and(deleted.map(drop))
    }

    /// Deletes what a failed write left behind. That failure is the one to report.
    pub(crate) async fn discard(&self, path: &StoragePath) {
        if let Err(error) = self.delete(path).await {
            tracing::warn!("{}", describe(&error));
        }
    }
}

/// `stem` with a suffix that no other writer picks.
pub fn unique_name(stem: &str) -> String {
    let random = || getrandom::u64().expect("the operating system supplies random bytes");
    format!("{stem}-{:016x}{:016x}", random(), random())
}
