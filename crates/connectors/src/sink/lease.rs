//! Keeps a job from resuming into a directory to which the job that it resumes still writes.
//!
//! A sink and all that resume it have one *lineage*. While one of them runs, it keeps touching an
//! empty file whose name ends with that. Only changes of the file's time count, so clocks need not agree.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use yarnflow_core::describe;
use yarnflow_dataflow::Result;
use yarnflow_storage::{ErrorKind, Scan, Status, Storage, StoragePath};

use super::directory::Directory;
use super::names::{Author, LEASE};
use crate::error::FileError;

const RENEWAL_INTERVAL: Duration = Duration::from_secs(2);
/// A lease that is not renewed for so long was left by a killed process.
const EXPIRY: Duration = Duration::from_secs(8);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Is renewed until it is dropped.
pub(super) struct Lease {
    storage: Storage,
    file: StoragePath,
    renewals: thread::JoinHandle<()>,
    _stop: mpsc::Sender<()>,
}

impl Lease {
    /// Fails as [`check_others`] does. That comes last, so that of two jobs at once one sees the other.
    pub(super) fn take(directory: &Directory, lineage: u64, ended: Option<u64>) -> Result<Self> {
        let file = directory.root.join(&directory.author.name(LEASE, suffix(lineage)));
        directory.create_empty(&file)?;
        let (stop, stopped) = mpsc::channel();
        let (storage, renewed) = (directory.storage.clone(), file.clone());
        let renewals = thread::Builder::new().name("sink lease".into()).spawn(move || {
            while stopped.recv_timeout(RENEWAL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                match storage.block_on(storage.touch(&renewed)) {
                    Ok(()) => {}
                    Err(error) if error.kind() == ErrorKind::NotFound => return,
                    Err(error) => tracing::warn!("{}", describe(&error)),
                }
            }
        })?;
        let lease = Self { storage: directory.storage.clone(), file, renewals, _stop: stop };
        check_others(directory, lineage, ended).map(|()| lease)
    }

    /// Whether its file has gone, perhaps since another job took this one for dead.
    pub(super) fn is_lost(&self) -> bool {
        self.renewals.is_finished()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Err(error) = self.storage.block_on(self.storage.delete(&self.file)) {
            tracing::warn!("{}", describe(&error));
        }
    }
}

/// Fails if another job of `lineage` runs. The one of the owner `ended` is known not to.
pub(super) fn check_others(directory: &Directory, lineage: u64, ended: Option<u64>) -> Result<()> {
    let scan = Scan { prefix: LEASE, ..Scan::default() };
    let leases = match directory.storage.scan_blocking(&directory.root, scan) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        leases => leases?,
    };
    for lease in leases {
        let lease = lease?;
        let author =
            Author::of(&lease.path).filter(|_| lease.path.name().ends_with(&suffix(lineage)));
        let Some(Author { owner, .. }) = author.filter(|it| it.owner != directory.author.owner)
        else {
            continue;
        };
        if Some(owner) != ended && is_renewed(directory, &lease)? {
            return Err(FileError::StillRunning(directory.root.clone()).unrecoverable());
        }
        directory.delete(&lease.path)?;
    }
    Ok(())
}

fn is_renewed(directory: &Directory, lease: &Status) -> Result<bool> {
    let expiry = Instant::now() + EXPIRY;
    loop {
        let has_expired = Instant::now() >= expiry;
        match directory.status(&lease.path)? {
            Some(now) if now.modified != lease.modified => return Ok(true),
            Some(_) if !has_expired => thread::sleep(POLL_INTERVAL),
            _ => return Ok(false),
        }
    }
}

fn suffix(lineage: u64) -> String {
    format!("{lineage:016x}")
}
