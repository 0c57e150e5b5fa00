//! Passes a job key from one application to the next.
//!
//! The key's directory belongs to one epoch, and changes hands by a rename that one claimant wins.
//! What YARN says only decides whether to try: an application that loses the directory, however
//! wrongly, has no master that could publish.

use std::time::Duration;

use tokio::time::Instant;
use yarnflow_core::checkpoint::BarrierKind;
use yarnflow_core::{Epoch, JobId};
use yarnflow_hadoop::ApplicationId;
use yarnflow_storage::{
    CheckpointPointer, EpochDirectory, ErrorKind, FenceError, JobDirectory, MANIFEST_FILE,
    Manifest, Storage, StoragePath,
};

use crate::application::{epoch, owner, pause};
use crate::{Error, YarnApplication};

/// A round is lost only to another client's progress, so few are ever needed.
const MAX_ROUNDS: usize = 16;

/// How an application follows the earlier ones of its key.
#[derive(Debug, Clone, Copy, Default)]
pub struct Succession {
    /// The key's newest application when the deployment began. A later one is a rival.
    pub after: Option<ApplicationId>,
    /// Whether it goes on from the key's newest checkpoint.
    pub resumes: bool,
}

/// The newest checkpoint of a key.
#[derive(Debug, Clone)]
pub struct ResumePoint {
    /// The job that took it.
    pub job: JobId,
    /// The last application that had the key's directory.
    pub application: ApplicationId,
    /// Where it is.
    pub directory: StoragePath,
}

/// Gives a key's directory to an application that is about to be submitted.
///
/// `patience` is how long another client may take from its own claim to its submission.
pub(super) async fn claim(
    directory: &JobDirectory,
    application: &YarnApplication,
    succession: Succession,
    patience: Duration,
) -> Result<(), Error> {
    let ours = epoch(application.id, 0);
    for _ in 0..MAX_ROUNDS {
        let claimed = match directory.current().await? {
            None => directory.create(ours).await,
            Some(current) => {
                let held = current.epoch();
                let holder = application.sibling(owner(held));
                if must_yield_to(&holder, held, succession, patience).await? {
                    return Err(Error::KeyTaken(holder.id));
                }
                if held > ours {
                    break;
                }
                directory.succeed(held, ours).await
            }
        };
        match claimed {
            Ok(records) => return inherit(&records, succession).await,
            Err(FenceError::Held(_) | FenceError::Vacant(_)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Err(Error::Unclaimable(directory.path().clone()))
}

async fn must_yield_to(
    holder: &YarnApplication,
    held: Epoch,
    succession: Succession,
    patience: Duration,
) -> Result<bool, Error> {
    let (since, had_master) = (Instant::now(), held.attempt > 0);
    loop {
        match holder.report().await {
            Ok(report) => {
                let ran_meanwhile = had_master && Some(holder.id) > succession.after;
                return Ok(!report.state.is_terminal() || ran_meanwhile);
            }
            Err(Error::UnknownApplication(_)) => {}
            Err(error) => return Err(error),
        }
        // YARN has forgotten it, or its client has crashed, or has given up and removed its files.
        if had_master
            || since.elapsed() >= patience
            || holder.storage.try_status(&holder.staging).await?.is_none()
        {
            return Ok(false);
        }
        pause(since).await;
    }
}

/// Leaves the records from which the first master starts as was asked.
async fn inherit(records: &EpochDirectory, succession: Succession) -> Result<(), Error> {
    records.order_fresh_start(!succession.resumes).await?;
    if !succession.resumes {
        return Ok(());
    }
    let newest = records.newest_checkpoint().await?;
    let newest = newest.ok_or_else(|| Error::NoCheckpoint(records.path().clone()))?;
    // A master that found the stop would only complete it.
    if newest.kind == BarrierKind::Stop {
        let (id, kind) = (newest.id.next(), BarrierKind::Checkpoint);
        records.publish_checkpoint(&CheckpointPointer { id, kind, ..newest }).await?;
    }
    Ok(())
}

/// The checkpoint that the key's last master published last. An older one never stands in for it,
/// since output has been committed up to this one.
pub(super) async fn resume_point(
    storage: &Storage,
    directory: &JobDirectory,
) -> Result<ResumePoint, Error> {
    let none = || Error::NoCheckpoint(directory.path().clone());
    let records = directory.current().await?.ok_or_else(none)?;
    let mut newest = records.newest_checkpoint().await?.ok_or_else(none)?;
    loop {
        let error = match storage.read_record(&newest.directory.join(MANIFEST_FILE)).await {
            Ok(Manifest { job, .. }) => {
                return Ok(ResumePoint {
                    job,
                    application: owner(records.epoch()),
                    directory: newest.directory,
                });
            }
            Err(error) => error,
        };
        match records.newest_checkpoint().await? {
            // A master lives on for a moment after YARN has reported it killed.
            Some(newer) if newer.id > newest.id => newest = newer,
            _ if error.kind() == ErrorKind::NotFound => return Err(none()),
            _ => return Err(error.into()),
        }
    }
}
