//! A job's directory, and the rename by which one master after another comes to own it.
//!
//! The directory holds exactly one `epoch-<epoch>`. A client makes it, for attempt 0 of its
//! application. From then on it is only renamed, to ever higher epochs, and records enter it only
//! by a rename, or as an empty file. Whoever has lost it therefore has no name left to publish under.

use async_recursion::async_recursion as boxed;
use yarnflow_core::liveness::SignOfLife;
use yarnflow_core::{Epoch, Failure, JobResult};

use crate::publish::unique_name;
use crate::{
    ADDRESS_FILE, CheckpointPointer, CreateOptions, Error, ErrorKind, MasterAddress, RESULT_FILE,
    Record, StopOrder, Storage, StoragePath,
};

/// With a checkpoint's id, the name of the file that holds its [`CheckpointPointer`].
pub const POINTER_PREFIX: &str = "checkpoint-";
const EPOCH_PREFIX: &str = "epoch-";
const FAILURE_FILE: &str = "failure";
const CANCEL_FILE: &str = "cancel";
const STOP_FILE: &str = "stop";
const START_PREFIX: &str = "start-";
const MAX_START_BYTES: u64 = 256 << 20;
pub(crate) const PRIVATE: u32 = 0o700;

/// Why an epoch did not get a job's directory.
#[derive(Debug, thiserror::Error)]
pub enum FenceError {
    /// Another master holds the job's directory.
    #[error("the job belongs to the master of epoch {0}")]
    Held(Epoch),
    /// There is nothing to take over.
    #[error(
        "{0} has no epoch directory: its files were deleted, or the nodes do not share it with the client"
    )]
    Vacant(StoragePath),
    /// The file system failed.
    #[error(transparent)]
    Storage(#[from] Error),
}

/// Where the masters of one job keep what outlasts them.
#[derive(Debug, Clone)]
pub struct JobDirectory {
    pub(crate) storage: Storage,
    path: StoragePath,
}

impl JobDirectory {
    /// The directory at `path`, which need not exist.
    pub fn new(storage: Storage, path: StoragePath) -> Self {
        Self { storage, path }
    }

    /// The directory's path.
    pub fn path(&self) -> &StoragePath {
        &self.path
    }

    /// The directory of the epoch that owns the job now.
    #[boxed]
    pub async fn current(&self) -> Result<Option<EpochDirectory>, Error> {
        Ok(self.owner().await?.map(|owner| self.directory_of(owner.epoch)))
    }

    /// The owner's latest sign of life, at a moment when it could have given one.
    ///
    /// This makes the same kind of change first, because a NameNode in safe mode still answers reads.
    #[boxed]
    pub async fn probe_owner(&self) -> Result<Option<SignOfLife>, Error> {
        self.storage.touch(&self.path).await?;
        self.owner().await
    }

    /// Where the master listens that has replaced that of `epoch`, once it has said so.
    #[boxed]
    pub async fn successor_of(&self, epoch: Epoch) -> Result<Option<MasterAddress>, Error> {
        match self.current().await? {
            Some(directory) if directory.epoch.succeeds(epoch) => directory.address().await,
            _ => Ok(None),
        }
    }

    /// Makes the directory, private and owned by `epoch`. Of several callers, one succeeds.
    #[boxed]
    pub async fn create(&self, epoch: Epoch) -> Result<EpochDirectory, FenceError> {
        self.create_with(epoch, None).await
    }

    /// Like [`create`](Self::create). The epoch's directory has `mark` from its first moment.
    pub(crate) async fn create_with(
        &self,
        epoch: Epoch,
        mark: Option<&str>,
    ) -> Result<EpochDirectory, FenceError> {
        let directory = self.directory_of(epoch);
        let parent = self.path.parent().unwrap_or_else(|| self.path.clone());
        let draft = parent.join(&format!(".{}", unique_name(self.path.name())));
        let created = async {
            self.storage.create_dir(&draft, PRIVATE).await?;
            let records = Self::new(self.storage.clone(), draft.clone()).directory_of(epoch);
            self.storage.create_dir(&records.path, PRIVATE).await?;
            if let Some(mark) = mark {
                records.mark(mark).await?;
            }
            self.storage.rename(&draft, &self.path).await
        };
        let Err(error) = created.await else { return Ok(directory) };
        self.storage.discard(&draft).await;
        self.resolve_failed_rename(directory, error).await
    }

    /// Passes the job to another application, which inherits its checkpoints and nothing else.
    ///
    /// The caller must know from YARN that the application of `ended` is over.
    #[boxed]
    pub async fn succeed(&self, ended: Epoch, epoch: Epoch) -> Result<EpochDirectory, FenceError> {
        if ended >= epoch {
            return Err(FenceError::Held(ended));
        }
        let directory = self.rename(ended, epoch).await?;
        for record in [ADDRESS_FILE, RESULT_FILE, FAILURE_FILE, STOP_FILE, CANCEL_FILE] {
            self.storage.delete(&directory.path.join(record)).await?;
        }
        let entries = self.storage.list(&self.path).await?;
        for start in entries.iter().filter(|entry| entry.path.name().starts_with(START_PREFIX)) {
            self.storage.delete(&start.path).await?;
        }
        Ok(directory)
    }

    /// Deposes whichever earlier attempt of the same application owns the job.
    #[boxed]
    pub async fn take_over(&self, epoch: Epoch) -> Result<EpochDirectory, FenceError> {
        let current = self.current().await?.ok_or_else(|| FenceError::Vacant(self.path.clone()))?;
        let mut owner = current.epoch;
        // Each round that is lost raises the owner, so there are fewer rounds than attempts.
        while epoch.succeeds(owner) {
            match self.rename(owner, epoch).await {
                Err(FenceError::Held(winner)) if winner > owner => owner = winner,
                outcome => return outcome,
            }
        }
        if owner == epoch { Ok(self.directory_of(epoch)) } else { Err(FenceError::Held(owner)) }
    }

    /// Where the source with this id has started, if an attempt has put that on record.
    #[boxed]
    pub async fn start_of(&self, source: u64) -> Result<Option<Vec<u8>>, Error> {
        found(self.storage.read(&self.start_path(source), MAX_START_BYTES).await)
    }

    /// Puts the start of a source on record. It fails if another one is there.
    #[boxed]
    pub async fn publish_start(&self, source: u64, start: Vec<u8>) -> Result<(), Error> {
        self.storage.publish_bytes(start.into(), &self.path, &self.start_path(source)).await
    }

    fn start_path(&self, source: u64) -> StoragePath {
        self.path.join(&format!("{START_PREFIX}{source:016x}"))
    }

    /// Removes the directory with all that it holds.
    #[boxed]
    pub async fn delete(&self) -> Result<(), Error> {
        self.storage.delete(&self.path).await.map(drop)
    }

    async fn owner(&self) -> Result<Option<SignOfLife>, Error> {
        let entries = found(self.storage.list(&self.path).await)?.unwrap_or_default();
        let owners = entries.iter().filter_map(|entry| {
            let epoch = entry.path.name().strip_prefix(EPOCH_PREFIX)?.parse().ok()?;
            Some(SignOfLife { epoch, at: entry.modified })
        });
        Ok(owners.max_by_key(|owner| owner.epoch))
    }

    pub(crate) async fn rename(
        &self,
        from: Epoch,
        to: Epoch,
    ) -> Result<EpochDirectory, FenceError> {
        let directory = self.directory_of(to);
        match self.storage.rename(&self.directory_of(from).path, &directory.path).await {
            Ok(()) => Ok(directory),
            Err(error) => self.resolve_failed_rename(directory, error).await,
        }
    }

    /// Finds out who owns the job after a rename that reported `error`.
    async fn resolve_failed_rename(
        &self,
        ours: EpochDirectory,
        error: Error,
    ) -> Result<EpochDirectory, FenceError> {
        let raced = matches!(error.kind(), ErrorKind::NotFound | ErrorKind::AlreadyExists);
        match self.current().await? {
            Some(current) if current.epoch == ours.epoch => Ok(ours),
            Some(current) if raced => Err(FenceError::Held(current.epoch)),
            None if raced => Err(FenceError::Vacant(self.path.clone())),
            _ => Err(error.into()),
        }
    }

    pub(crate) fn directory_of(&self, epoch: Epoch) -> EpochDirectory {
        let path = self.path.join(&format!("{EPOCH_PREFIX}{epoch}"));
        EpochDirectory { job: self.clone(), epoch, path }
    }
}

/// The records of a job, under the name that they have while one epoch owns it.
///
/// Once that epoch is deposed, reads find nothing and publications fail.
#[derive(Debug, Clone)]
pub struct EpochDirectory {
    job: JobDirectory,
    epoch: Epoch,
    path: StoragePath,
}

impl EpochDirectory {
    /// The epoch of the master that owns this directory.
    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    /// The directory's path.
    pub fn path(&self) -> &StoragePath {
        &self.path
    }

    /// The directory that it lies in.
    pub fn job(&self) -> &JobDirectory {
        &self.job
    }

    /// Whether this epoch still owns the job.
    #[boxed]
    pub async fn is_held(&self) -> Result<bool, Error> {
        Ok(self.job.storage.try_status(&self.path).await?.is_some())
    }

    /// Changes what [`JobDirectory::probe_owner`] finds. It needs no DataNode.
    #[boxed]
    pub async fn show_life(&self) -> Result<(), Error> {
        self.job.storage.touch(&self.path).await
    }

    /// Where this epoch's master listens.
    #[boxed]
    pub async fn address(&self) -> Result<Option<MasterAddress>, Error> {
        let address: Option<MasterAddress> = self.read(ADDRESS_FILE).await?;
        Ok(address.filter(|address| address.epoch == self.epoch))
    }

    /// How the job ended.
    #[boxed]
    pub async fn result(&self) -> Result<Option<JobResult>, Error> {
        self.read(RESULT_FILE).await
    }

    /// The first thing that went wrong in this application.
    #[boxed]
    pub async fn first_failure(&self) -> Result<Option<Failure>, Error> {
        self.read(FAILURE_FILE).await
    }

    /// The stop that a master has accepted and not given up.
    #[boxed]
    pub async fn stop_order(&self) -> Result<Option<StopOrder>, Error> {
        self.read(STOP_FILE).await
    }

    /// The checkpoint from which a master would resume.
    #[boxed]
    pub async fn newest_checkpoint(&self) -> Result<Option<CheckpointPointer>, Error> {
        match self.pointers().await?.into_iter().max() {
            Some((_, path)) => self.read(path.name()).await,
            None => Ok(None),
        }
    }

    /// Adds a checkpoint for the next master to find.
    #[boxed]
    pub async fn publish_checkpoint(&self, pointer: &CheckpointPointer) -> Result<(), Error> {
        self.publish(pointer, &format!("{POINTER_PREFIX}{}", pointer.id)).await
    }

    /// Replaces the address of the master before.
    #[boxed]
    pub async fn publish_address(&self, address: &MasterAddress) -> Result<(), Error> {
        self.job.storage.delete(&self.path.join(ADDRESS_FILE)).await?;
        self.publish(address, ADDRESS_FILE).await
    }

    /// Records `failure`, unless an earlier one is on record.
    #[boxed]
    pub async fn publish_first_failure(&self, failure: &Failure) -> Result<(), Error> {
        match self.publish(failure, FAILURE_FILE).await {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            published => published,
        }
    }

    /// Makes later masters stop the job, in place of any earlier order.
    #[boxed]
    pub async fn publish_stop_order(&self, order: &StopOrder) -> Result<(), Error> {
        if self.stop_order().await?.as_ref() == Some(order) {
            return Ok(());
        }
        self.withdraw_stop_order().await?;
        self.publish(order, STOP_FILE).await
    }

    /// Lets later masters run the job on.
    #[boxed]
    pub async fn withdraw_stop_order(&self) -> Result<(), Error> {
        self.job.storage.delete(&self.path.join(STOP_FILE)).await.map(drop)
    }

    /// Makes later masters cancel the job.
    #[boxed]
    pub async fn order_cancellation(&self) -> Result<(), Error> {
        self.mark(CANCEL_FILE).await
    }

    /// Whether a master has accepted a cancellation.
    #[boxed]
    pub async fn is_cancelled(&self) -> Result<bool, Error> {
        self.is_marked(CANCEL_FILE).await
    }

    pub(crate) async fn mark(&self, name: &str) -> Result<(), Error> {
        let options = CreateOptions { parents: false, ..CreateOptions::default() };
        match self.job.storage.create(&self.path.join(name), options).await {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            created => created?.close().await,
        }
    }

    pub(crate) async fn is_marked(&self, name: &str) -> Result<bool, Error> {
        Ok(self.job.storage.try_status(&self.path.join(name)).await?.is_some())
    }

    pub(crate) async fn pointers(&self) -> Result<Vec<(u64, StoragePath)>, Error> {
        let entries = found(self.job.storage.list(&self.path).await)?.unwrap_or_default();
        let id = |path: &StoragePath| path.name().strip_prefix(POINTER_PREFIX)?.parse().ok();
        Ok(entries.into_iter().filter_map(|entry| Some((id(&entry.path)?, entry.path))).collect())
    }

    pub(crate) async fn read<R: Record>(&self, name: &str) -> Result<Option<R>, Error> {
        found(self.job.storage.read_record(&self.path.join(name)).await)
    }

    pub(crate) async fn publish(&self, record: &impl Record, name: &str) -> Result<(), Error> {
        self.job.storage.publish(record, &self.job.path, &self.path.join(name)).await
    }
}

pub(crate) fn found<T>(outcome: Result<T, Error>) -> Result<Option<T>, Error> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}
