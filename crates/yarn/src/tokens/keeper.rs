//! The master's hold on the job's tokens.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use yarnflow_core::describe;
use yarnflow_hadoop::{Configuration, Credentials, Kerberos, Login};
use yarnflow_storage::{Storage, StoragePath, Tokens};

use super::{Account, Renewal, renewal, until_refresh};
use crate::Error;

/// How long a master whose tokens have ended waits for fresh ones.
const PATIENCE: Duration = Duration::from_secs(300);
/// A keytab that does not work on the nodes should show in the log long before it is needed.
const FIRST_TRIAL: Duration = Duration::from_secs(60);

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
    current: watch::Sender<Tokens>,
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
        let Some(tokens) = Tokens::of(credentials) else { return Ok(None) };
        let renewal = fs::read(directory.join(renewal::FILE))
            .and_then(|json| Renewal::decode(&json).ok_or(io::ErrorKind::InvalidData.into()))
            .map_err(|error| Error::Context { what: renewal::FILE, source: error.into() })?;
        let (site, storage, staging) = (site.clone(), storage.clone(), staging.clone());
        let current = watch::Sender::new(tokens);
        Ok(Some(Self(Arc::new(Shared { site, storage, staging, renewal, file, current }))))
    }

    /// What a worker that starts now is given.
    pub(crate) fn credentials(&self) -> Credentials {
        self.0.current.borrow().credentials().clone()
    }

    /// Waits until the master can open a connection to HDFS. YARN gives every attempt the tokens of
    /// the submission, so a late one depends on [`renew`](Self::renew) or on a push.
    pub async fn usable(&self) -> Result<(), Error> {
        let mut current = self.0.current.subscribe();
        let (end, remaining) = (current.borrow().end().to_string(), current.borrow().remaining());
        if remaining.is_zero() {
            tracing::info!("the HDFS tokens of the submission ended at {end}; awaiting fresh ones");
        }
        let fresh = timeout(PATIENCE, current.wait_for(|tokens| !tokens.remaining().is_zero()));
        fresh.await.map(drop).map_err(|_| Error::TokensEnded { end })
    }

    /// Replaces the tokens in time, for ever. Without a keytab it returns at once.
    pub async fn renew(self) {
        let Some((principal, keytab)) = &self.0.renewal.keytab else { return };
        let remaining = || self.0.current.borrow().remaining();
        sleep(until_refresh(remaining()).min(FIRST_TRIAL)).await;
        loop {
            let pause = match self.refresh(principal, keytab).await {
                Ok(()) => until_refresh(remaining()),
                Err(error) => {
                    tracing::warn!("cannot replace the job's HDFS tokens: {}", describe(&error));
                    Duration::ZERO
                }
            };
            let shortest = self.0.current.borrow().pause();
            sleep(pause.max(shortest)).await;
        }
    }

    /// Takes what [`sealed_tokens`](crate::YarnApplication::sealed_tokens) made.
    pub async fn accept(&self, sealed: &[u8]) -> Result<(), Error> {
        self.adopt(self.0.renewal.open(sealed).ok_or(Error::ForeignTokens)?).await
    }

    async fn refresh(&self, principal: &str, keytab: &Path) -> Result<(), Error> {
        let (site, principal, keytab) =
            (self.0.site.clone(), principal.to_owned(), keytab.to_owned());
        let log_in = tokio::task::spawn_blocking(move || {
            let login =
                Login::with_kerberos(&site, Kerberos::from_keytab(&principal, &keytab)?, None)?;
            Ok::<_, yarnflow_hadoop::Error>(Account { site, login })
        });
        let account = log_in.await.expect("logging in neither panics nor is aborted")?;
        self.adopt(account.fresh_tokens(&self.0.renewal.file_systems, &self.0.staging).await?).await
    }

    async fn adopt(&self, fresh: Tokens) -> Result<(), Error> {
        let mut installed = Ok(());
        // Under the channel's lock, so that of two pushes at once the later-ending one stays.
        self.0.current.send_if_modified(|current| {
            if !fresh.outlast(current) {
                return false;
            }
            let fresh = fresh.over(current);
            installed = fresh.install(&self.0.file).map(|()| *current = fresh);
            installed.is_ok()
        });
        installed?;
        let current = self.0.current.borrow().clone();
        Ok(current.publish(&self.0.storage).await?)
    }
}
