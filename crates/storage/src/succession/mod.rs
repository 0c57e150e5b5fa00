//! The records by which the directory of a job key, or of a request id, passes from one application
//! to the next.

mod hold;
mod state;

use std::time::Duration;

use async_recursion::async_recursion as boxed;
use yarnflow_core::{Epoch, JobResult};
use yarnflow_hadoop::ApplicationId;

pub use self::hold::Hold;
pub use self::state::KeyState;
use crate::fence::found;
use crate::{EpochDirectory, Error, FenceError, JobDirectory, Status, StoragePath};

/// With an application's id and a request id, the name of an empty file.
const REQUEST_PREFIX: &str = "request-";
/// Marks the state of a job that ran although its deployment was undone.
const WITHDRAWN_FILE: &str = "withdrawn";
/// Marks records whose key has had a later job with other directories.
const OUTDATED_FILE: &str = "outdated";

/// The fencing token of an application's attempt. Attempt 0 is the client that deploys it.
pub fn epoch_of(application: ApplicationId, attempt: u32) -> Epoch {
    Epoch { cluster: application.cluster_timestamp, application: application.sequence, attempt }
}

/// The application that an epoch belongs to.
pub fn owner_of(epoch: Epoch) -> ApplicationId {
    ApplicationId { cluster_timestamp: epoch.cluster, sequence: epoch.application }
}

/// An attempt that YARN never reaches, so that no master of the application can take over from it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Revocation {
    /// A master had the directory before.
    AfterStart = u32::MAX - 1,
    /// No master ever had it.
    BeforeStart = u32::MAX,
}

impl Revocation {
    /// The revocation that `epoch` stands for, if any.
    pub fn of(epoch: Epoch) -> Option<Self> {
        [Self::AfterStart, Self::BeforeStart].into_iter().find(|it| *it as u32 == epoch.attempt)
    }
}

/// All that a client needs to know of a key's directory, as it was under one epoch.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KeyRecords {
    /// Who has the directory.
    pub epoch: Epoch,
    /// Whether the holder's deployment is undone, or is being undone.
    pub is_withdrawn: bool,
    /// What a job would resume from.
    pub state: KeyState,
    /// Whether no client has had a handle on the job that left the state.
    pub has_withdrawn_state: bool,
    /// Whether the key's newest state is in another directory.
    pub is_outdated: bool,
    /// Whether the holder is to pass over the state, and has not yet done so.
    pub awaits_fresh_start: bool,
    /// The savepoint that the last job to start afresh has started from.
    pub origin: Option<StoragePath>,
    /// The request ids that are remembered, each with the application that answers it.
    pub requests: Vec<(String, ApplicationId)>,
    /// How the holder's job has ended.
    pub result: Option<JobResult>,
}

impl KeyRecords {
    /// The application that has the directory.
    pub fn holder(&self) -> ApplicationId {
        owner_of(self.epoch)
    }

    /// Whether a master of the holder has had the directory.
    pub fn had_master(&self) -> bool {
        self.epoch.attempt > 0 && Revocation::of(self.epoch) != Some(Revocation::BeforeStart)
    }

    /// The application that answers the request `id`.
    pub fn answer_to(&self, id: &str) -> Option<ApplicationId> {
        self.requests.iter().filter(|(request, _)| request == id).map(|(_, it)| *it).max()
    }
}

impl JobDirectory {
    /// The directory's records, if it exists.
    #[boxed]
    pub async fn key_records(&self) -> Result<Option<KeyRecords>, Error> {
        // Each round that is lost has seen a new epoch.
        while let Some(directory) = self.current().await? {
            let records = directory.key_records().await?;
            if directory.is_held().await? {
                return Ok(Some(records));
            }
        }
        Ok(None)
    }

    /// The records under the name that they have while `epoch` owns the directory.
    pub fn records_of(&self, epoch: Epoch) -> EpochDirectory {
        self.directory_of(epoch)
    }

    /// Takes the directory from `held` for the client of `epoch`, or creates it.
    ///
    /// The records stay [outdated](KeyRecords::is_outdated) until a master has started afresh, since
    /// YARN's list cannot show that once the directory has a newer holder.
    #[boxed]
    pub async fn claim(
        &self,
        held: Option<Epoch>,
        epoch: Epoch,
        is_outdated: bool,
    ) -> Result<(), FenceError> {
        let mark = is_outdated.then_some(OUTDATED_FILE);
        let Some(held) = held else { return self.create_with(epoch, mark).await.map(drop) };
        if let Some(mark) = mark {
            found(self.directory_of(held).mark(mark).await)?;
        }
        self.succeed(held, epoch).await.map(drop)
    }

    /// Takes the directory from the application of `held` permanently. It fails if that epoch has passed.
    #[boxed]
    pub async fn revoke(&self, held: Epoch) -> Result<EpochDirectory, FenceError> {
        let revocation = match (Revocation::of(held), held.attempt) {
            (Some(_), _) => return Ok(self.directory_of(held)),
            (None, 0) => Revocation::BeforeStart,
            (None, _) => Revocation::AfterStart,
        };
        self.rename(held, Epoch { attempt: revocation as u32, ..held }).await
    }
}

impl EpochDirectory {
    /// Notes that `application` answers the request `id`.
    #[boxed]
    pub async fn remember_request(
        &self,
        id: &str,
        application: ApplicationId,
    ) -> Result<(), Error> {
        self.mark(&format!("{REQUEST_PREFIX}{application}-{id}")).await
    }

    /// Whether it remembers a request that is younger than `age`.
    #[boxed]
    pub async fn has_recent_request(&self, age: Duration) -> Result<bool, Error> {
        let is_recent = |entry: &Status| request_in(entry).is_some() && !is_older(entry, age);
        Ok(self.entries().await?.iter().any(is_recent))
    }

    /// Forgets the requests that are older than `age`, unless the holder answers them.
    #[boxed]
    pub async fn forget_old_requests(&self, age: Duration) -> Result<(), Error> {
        let holder = owner_of(self.epoch());
        self.forget_requests(|entry, application| application != holder && is_older(entry, age))
            .await
    }

    /// Lets the requests of a [revoked](JobDirectory::revoke) application be made again, and from
    /// its state. A job that has come to its own end stays their answer.
    #[boxed]
    pub async fn record_withdrawal(&self) -> Result<(), Error> {
        if Revocation::of(self.epoch()) == Some(Revocation::AfterStart) {
            if !self.awaits_fresh_start().await? {
                found(self.mark(WITHDRAWN_FILE).await)?;
            }
            if self.result().await?.is_some() {
                return Ok(());
            }
        }
        self.forget_requests(|_, application| application == owner_of(self.epoch())).await
    }

    async fn forget_requests(
        &self,
        goes: impl Fn(&Status, ApplicationId) -> bool,
    ) -> Result<(), Error> {
        for entry in self.entries().await? {
            if request_in(&entry).is_some_and(|(_, application)| goes(&entry, application)) {
                self.job().storage.delete(&entry.path).await?;
            }
        }
        Ok(())
    }

    async fn key_records(&self) -> Result<KeyRecords, Error> {
        let epoch = self.epoch();
        let (entries, state, origin, result, awaits_fresh_start, is_given_up) = tokio::try_join!(
            biased;
            self.entries(),
            self.state(),
            self.origin(),
            self.result(),
            self.awaits_fresh_start(),
            self.job().is_given_up(owner_of(epoch)),
        )?;
        Ok(KeyRecords {
            epoch,
            is_withdrawn: is_given_up || Revocation::of(epoch).is_some(),
            state,
            has_withdrawn_state: entries.iter().any(|entry| entry.path.name() == WITHDRAWN_FILE),
            is_outdated: entries.iter().any(|entry| entry.path.name() == OUTDATED_FILE),
            awaits_fresh_start,
            origin,
            requests: entries.iter().filter_map(request_in).collect(),
            result,
        })
    }

    async fn entries(&self) -> Result<Vec<Status>, Error> {
        Ok(found(self.job().storage.list(self.path()).await)?.unwrap_or_default())
    }
}

fn is_older(entry: &Status, age: Duration) -> bool {
    entry.modified.elapsed().is_ok_and(|it| it >= age)
}

fn request_in(entry: &Status) -> Option<(String, ApplicationId)> {
    let (application, id) = entry.path.name().strip_prefix(REQUEST_PREFIX)?.split_once('-')?;
    Some((id.to_owned(), application.parse().ok()?))
}
