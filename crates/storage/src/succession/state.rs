//! A key's newest state, and how an application starts from it or passes over it.
//!
//! The newest pointer names the state. Until there is one, the *origin* does: the savepoint that the
//! job was started from. Records are added before they are removed, and the oldest go first, so a
//! master that dies in between leaves the newest state on record.

use async_recursion::async_recursion as boxed;
use yarnflow_core::checkpoint::BarrierKind;
use yarnflow_core::{CheckpointId, Epoch, JobId, describe};

use super::{OUTDATED_FILE, WITHDRAWN_FILE};
use crate::{
    CheckpointPointer, EpochDirectory, Error, ErrorKind, MANIFEST_FILE, Manifest, StoragePath,
};

const AFRESH_FILE: &str = "afresh";
/// With an epoch, the name of a [`CheckpointPointer`].
const ORIGIN_PREFIX: &str = "origin-";

/// What a job under a key would resume from.
#[derive(Debug, Clone, PartialEq, Eq)]
#[allow(missing_docs, reason = "the variants describe their fields")]
pub enum KeyState {
    /// Nothing: the key's job has finished, has completed no checkpoint, or was not to keep any.
    None,
    /// The checkpoint that the key's last master published last, and the job that took it.
    Checkpoint { directory: StoragePath, job: JobId },
    /// The savepoint from which the key's last job has started. That job has committed nothing.
    Origin(StoragePath),
    /// One of those is on record, and cannot be read. An older checkpoint never stands in for it,
    /// since output has been committed up to this one.
    Lost { directory: StoragePath, cause: String },
}

impl KeyState {
    /// Where the state is, or should be.
    pub fn directory(&self) -> Option<&StoragePath> {
        match self {
            Self::None => None,
            Self::Checkpoint { directory, .. }
            | Self::Origin(directory)
            | Self::Lost { directory, .. } => Some(directory),
        }
    }
}

impl EpochDirectory {
    /// Tells the next master to pass over the state on record. The state stays on record until that
    /// master starts, so an application that never runs costs the job nothing.
    #[boxed]
    pub async fn order_fresh_start(&self) -> Result<(), Error> {
        self.mark(AFRESH_FILE).await
    }

    /// Tells the next master to go on from the newest checkpoint.
    #[boxed]
    pub async fn order_resumption(&self) -> Result<(), Error> {
        self.job().storage.delete(&self.path().join(AFRESH_FILE)).await?;
        // A master that found the stop would only complete it.
        match self.newest_checkpoint().await?.filter(|newest| newest.kind == BarrierKind::Stop) {
            Some(stop) => {
                let (id, kind) = (stop.id.next(), BarrierKind::Checkpoint);
                self.publish_checkpoint(&CheckpointPointer { id, kind, ..stop }).await
            }
            None => Ok(()),
        }
    }

    /// Whether a fresh start was ordered and has not been made. The checkpoints on record are then
    /// those of an earlier application.
    #[boxed]
    pub async fn awaits_fresh_start(&self) -> Result<bool, Error> {
        self.is_marked(AFRESH_FILE).await
    }

    /// Replaces the state on record by `origin`, if a fresh start was ordered and has not been made.
    #[boxed]
    pub async fn start_as_ordered(&self, origin: Option<&StoragePath>) -> Result<(), Error> {
        let storage = &self.job().storage;
        if self.awaits_fresh_start().await? {
            let own = format!("{ORIGIN_PREFIX}{}", self.epoch());
            if let Some(directory) = origin.cloned() {
                let (id, kind) = (CheckpointId::default(), BarrierKind::Savepoint);
                let pointer = CheckpointPointer { id, kind, directory, dropped_records: 0 };
                self.publish(&pointer, &own).await?;
            }
            self.forget_all_but(&own).await?;
            storage.delete(&self.path().join(OUTDATED_FILE)).await?;
            storage.delete(&self.path().join(AFRESH_FILE)).await?;
        }
        storage.delete(&self.path().join(WITHDRAWN_FILE)).await.map(drop)
    }

    /// Leaves the key without state.
    #[boxed]
    pub async fn forget_state(&self) -> Result<(), Error> {
        self.forget_all_but("").await
    }

    async fn forget_all_but(&self, kept: &str) -> Result<(), Error> {
        let mut pointers = self.pointers().await?;
        pointers.sort();
        let paths = self.origins().await?.into_iter().chain(pointers.into_iter().map(|it| it.1));
        for path in Vec::from_iter(paths.filter(|path| path.name() != kept)) {
            self.job().storage.delete(&path).await?;
        }
        Ok(())
    }

    pub(super) async fn origin(&self) -> Result<Option<StoragePath>, Error> {
        let Some(newest) = self.origins().await?.pop() else { return Ok(None) };
        Ok(self.read::<CheckpointPointer>(newest.name()).await?.map(|pointer| pointer.directory))
    }

    /// The origins' files, oldest first.
    async fn origins(&self) -> Result<Vec<StoragePath>, Error> {
        let epoch =
            |path: &StoragePath| path.name().strip_prefix(ORIGIN_PREFIX)?.parse::<Epoch>().ok();
        let paths = self.entries().await?.into_iter().map(|entry| entry.path);
        let mut origins = Vec::from_iter(paths.filter(|path| epoch(path).is_some()));
        origins.sort_by_key(epoch);
        Ok(origins)
    }

    pub(super) async fn state(&self) -> Result<KeyState, Error> {
        // A master may be publishing and sweeping meanwhile, also just after YARN has killed it.
        loop {
            let pointers = self.pointers().await?;
            let state = self.state_at(pointers.iter().max().map(|(_, path)| path.name())).await?;
            let is_doubtful = matches!(state, KeyState::None | KeyState::Lost { .. });
            if !is_doubtful || self.pointers().await? == pointers {
                return Ok(state);
            }
        }
    }

    async fn state_at(&self, pointer: Option<&str>) -> Result<KeyState, Error> {
        let (directory, kind) = match pointer {
            Some(name) => match self.read::<CheckpointPointer>(name).await? {
                Some(pointer) => (pointer.directory, Some(pointer.kind)),
                None => return Ok(KeyState::None),
            },
            None => match self.origin().await? {
                Some(origin) => (origin, None),
                None => return Ok(KeyState::None),
            },
        };
        let storage = &self.job().storage;
        let checked = async {
            let manifest = storage.read_record(&directory.join(MANIFEST_FILE)).await?;
            storage.check_files(&directory, &manifest).await.map(|()| manifest)
        };
        match checked.await {
            Ok(Manifest { job, .. }) if kind.is_some() => {
                Ok(KeyState::Checkpoint { directory, job })
            }
            Ok(_) => Ok(KeyState::Origin(directory)),
            Err(error) => match error.kind() {
                ErrorKind::NotFound if kind == Some(BarrierKind::Final) => Ok(KeyState::None),
                ErrorKind::TimedOut | ErrorKind::Other => Err(error),
                _ => Ok(KeyState::Lost { directory, cause: describe(&error) }),
            },
        }
    }
}
