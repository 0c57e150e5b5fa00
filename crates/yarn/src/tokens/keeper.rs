//! The master's hold on the job's tokens.

use std::convert::Infallible;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, future, io};

use async_recursion::async_recursion as boxed;
use tokio::sync::{Mutex, watch};
use tokio::time::{sleep, timeout};
use yarnflow_core::describe;
use yarnflow_hadoop::{Configuration, Credentials, Kerberos, Login};
use yarnflow_storage::{StagingKey, Storage, StoragePath, Tokens};

use super::{KEYTAB_FILE, Renewal, renewal, until_refresh};
use crate::Error;
use crate::account::Account;

/// How long a master whose tokens have ended waits for fresh ones.
const FRESH_TOKENS_TIMEOUT: Duration = Duration::from_secs(300);
/// A keytab that does not work on the nodes should show in the log long before it is needed.
const FIRST_TRIAL: Duration = Duration::from_secs(60);
/// The longest pause between attempts while the master cannot start without fresh tokens.
const URGENT_PAUSE: Duration = Duration::from_secs(5);

/// Takes fresh tokens for the master, and passes them on to running and future workers.
#[derive(Debug, Clone)]
pub struct TokenKeeper(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    site: Configuration,
    storage: Storage,
    staging: StoragePath,
    renewal: Renewal,
    /// The container's token file.
    file: PathBuf,
    submitted: Tokens,
    current: watch::Sender<Tokens>,
    /// Whether the staging cluster's token is known to have been alive in this attempt.
    usable: watch::Sender<bool>,
    /// Held from reading `current` to publishing its successor.
    adopting: Mutex<()>,
}

impl TokenKeeper {
    /// `credentials` are those of `file`, less the master's own. Without Kerberos there is no keeper.
    pub(crate) fn load(
        directory: &Path,
        (file, credentials): (PathBuf, Credentials),
        site: &Configuration,
        storage: &Storage,
        staging: &StoragePath,
    ) -> Result<Option<Self>, Error> {
        let Some(submitted) = Tokens::of(credentials) else { return Ok(None) };
        let key = StagingKey::of(submitted.credentials())
            .ok_or_else(|| Error::NoStagingKey(staging.clone()))?;
        let mut renewal = fs::read(directory.join(renewal::FILE))
            .and_then(|file| Renewal::decode(&file, &key).ok_or(io::ErrorKind::InvalidData.into()))
            .map_err(|error| Error::Context { what: renewal::FILE, source: error.into() })?;
        if let Some((_, keytab)) = renewal.keytab.as_mut().filter(|(_, path)| path == KEYTAB_FILE) {
            *keytab = open_keytab(directory, &key)
                .map_err(|error| Error::Context { what: KEYTAB_FILE, source: error.into() })?;
        }
        let (site, storage, staging) = (site.clone(), storage.clone(), staging.clone());
        let current = watch::Sender::new(submitted.clone());
        let adopting = Mutex::default();
        let usable = watch::Sender::new(!submitted.remaining().is_zero());
        let shared =
            Shared { site, storage, staging, renewal, file, submitted, current, usable, adopting };
        Ok(Some(Self(Arc::new(shared))))
    }

    /// What a worker that starts now is given.
    pub(crate) fn credentials(&self) -> Credentials {
        self.0.current.borrow().credentials().clone()
    }

    /// Waits until the master can open a connection to HDFS. YARN gives every attempt the tokens of
    /// the submission, so a late one depends on [`renew`](Self::renew) or on a push.
    #[boxed]
    pub async fn usable(&self) -> Result<(), Error> {
        let (mut usable, end) = (self.0.usable.subscribe(), self.0.submitted.end().to_string());
        if self.0.submitted.remaining().is_zero() {
            tracing::info!("the HDFS tokens of the submission ended at {end}; awaiting fresh ones");
        }
        let fresh = timeout(FRESH_TOKENS_TIMEOUT, usable.wait_for(|usable| *usable));
        fresh.await.map(drop).map_err(|_| Error::TokensEnded { end })
    }

    /// Replaces the tokens in time, if the master has a keytab.
    #[boxed]
    pub async fn renew(&self) -> Infallible {
        sleep(until_refresh(self.0.submitted.remaining()).min(FIRST_TRIAL)).await;
        loop {
            let due_in = match self.refresh().await {
                Ok(Some(due_in)) => due_in,
                Ok(None) => future::pending().await,
                Err(error) => {
                    tracing::warn!("cannot replace the job's HDFS tokens: {}", describe(&error));
                    Duration::ZERO
                }
            };
            let shortest = self.0.current.borrow().pause();
            let longest = if *self.0.usable.borrow() { Duration::MAX } else { URGENT_PAUSE };
            sleep(due_in.max(shortest).min(longest)).await;
        }
    }

    /// Takes what [`sealed_tokens`](crate::YarnApplication::sealed_tokens) made.
    #[boxed]
    pub async fn accept(&self, sealed: &[u8]) -> Result<(), Error> {
        self.adopt(&self.0.renewal.open(sealed).ok_or(Error::ForeignTokens)?).await
    }

    /// The tickets of the master's keytab, if it has one.
    #[boxed]
    pub async fn kerberos(&self) -> Result<Option<Kerberos>, yarnflow_hadoop::Error> {
        let Some((principal, keytab)) = self.0.renewal.keytab.clone() else { return Ok(None) };
        let log_in =
            tokio::task::spawn_blocking(move || Kerberos::from_keytab(&principal, &keytab));
        Ok(Some(log_in.await.map_err(io::Error::other)??))
    }

    /// Logs in with the master's keytab, if it has one.
    pub(crate) async fn log_in(&self) -> Result<Option<Login>, yarnflow_hadoop::Error> {
        let kerberos = self.kerberos().await?;
        kerberos.map(|kerberos| Login::with_kerberos(&self.0.site, kerberos, None)).transpose()
    }

    /// Tells how soon the next tokens are due. Without a keytab none ever are.
    async fn refresh(&self) -> Result<Option<Duration>, Error> {
        let Some(login) = self.log_in().await? else { return Ok(None) };
        let account = Account { site: self.0.site.clone(), login };
        let fresh = account.fresh_tokens(&self.0.renewal, &self.0.staging).await?;
        self.adopt(&fresh.tokens).await?;
        Ok(Some(fresh.next_in(&self.0.current.borrow())))
    }

    async fn adopt(&self, fresh: &Tokens) -> Result<(), Error> {
        let _turn = self.0.adopting.lock().await;
        let mut held = self.0.current.borrow().clone();
        if let Some(improved) = held.improved_by(fresh) {
            improved.install(&self.0.file)?;
            self.0.current.send_replace(improved.clone());
            held = improved;
        }
        // Fresh tokens always cover the staging cluster, and may lack one that the job can spare.
        if !fresh.remaining().is_zero() {
            self.0.usable.send_replace(true);
        }
        Ok(held.publish(&self.0.storage).await?)
    }
}

/// Writes the shipped keytab as the Kerberos library reads it, for this user alone.
fn open_keytab(directory: &Path, key: &StagingKey) -> io::Result<PathBuf> {
    let sealed = fs::read(directory.join(KEYTAB_FILE))?;
    let keytab = key.open(&sealed).ok_or(io::ErrorKind::InvalidData)?;
    let path = directory.join(format!("{KEYTAB_FILE}-opened"));
    let mut options = fs::File::options();
    options.write(true).create(true).truncate(true).mode(0o600).open(&path)?.write_all(&keytab)?;
    Ok(path)
}
