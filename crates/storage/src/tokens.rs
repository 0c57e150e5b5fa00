//! How a job's HDFS tokens reach its processes.
//!
//! hdfs-native reads the container's token file for each new connection, so a process takes fresh
//! tokens by replacing that file. The master publishes them in the job's private directory while
//! the old ones still open it, and the workers look there.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{env, fmt, future};

use yarnflow_core::describe;
use yarnflow_hadoop::Credentials;

use crate::error::{During, Fault};
use crate::publish::unique_name;
use crate::{CreateOptions, Error, ErrorKind, Storage, StoragePath};

const DIRECTORY_ALIAS: &str = "yarnflow.tokens.directory";
const END_ALIAS: &str = "yarnflow.tokens.end";
/// Followed by the end, in seconds since 1970.
const FILE_PREFIX: &str = "tokens-";
const MAX_FILE_BYTES: u64 = 1 << 20;
/// hdfs-native opens no connection with a token that has less than this to live.
const MARGIN: Duration = Duration::from_secs(60);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

/// A job's credentials, which also tell when they end and where their successors will appear.
#[derive(Debug, Clone)]
pub struct Tokens {
    credentials: Credentials,
    directory: StoragePath,
    end: jiff::Timestamp,
}

impl Tokens {
    /// Tokens of which the first expires at `expiry`.
    pub fn new(mut credentials: Credentials, directory: StoragePath, expiry: SystemTime) -> Self {
        let seconds = expiry.duration_since(UNIX_EPOCH + MARGIN).unwrap_or_default().as_secs();
        let end = jiff::Timestamp::from_second(seconds.cast_signed());
        let end = end.unwrap_or(jiff::Timestamp::MAX);
        credentials.set_secret(DIRECTORY_ALIAS, directory.to_string());
        credentials.set_secret(END_ALIAS, end.to_string());
        Self { credentials, directory, end }
    }

    /// What [`Tokens::credentials`] gave. A job on a cluster without Kerberos has none.
    pub fn of(credentials: Credentials) -> Option<Self> {
        let text = |alias| str::from_utf8(credentials.secret(alias)?).ok();
        let directory = StoragePath::parse(text(DIRECTORY_ALIAS)?).ok()?;
        Some(Self { end: text(END_ALIAS)?.parse().ok()?, directory, credentials })
    }

    /// The contents of a container's token file.
    pub fn credentials(&self) -> &Credentials {
        &self.credentials
    }

    /// When they stop opening connections, for people to read.
    pub fn end(&self) -> impl fmt::Display + use<> {
        self.end
    }

    /// How long until then.
    pub fn remaining(&self) -> Duration {
        self.end.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default()
    }

    /// Whether these end later than `other`.
    pub fn outlast(&self, other: &Self) -> bool {
        self.end > other.end
    }

    /// These, with whatever `older` holds for other services.
    pub fn over(self, older: &Self) -> Self {
        let mut credentials = older.credentials.clone();
        credentials.extend(self.credentials);
        Self { credentials, ..self }
    }

    /// The pause between attempts to replace them, which come faster as their end nears.
    pub fn pause(&self) -> Duration {
        (self.remaining() / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
    }

    /// Atomically makes these the contents of the local `file`.
    pub fn install(&self, file: &Path) -> Result<(), Error> {
        let draft = file.with_file_name(unique_name(".yarnflow-tokens"));
        let replace = || -> io::Result<()> {
            let mut writer =
                File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
            writer.write_all(&self.credentials.encode())?;
            fs::rename(&draft, file)
        };
        replace().during("replace", &StoragePath::naming(file))?;
        tracing::info!("took fresh HDFS tokens, which last until {}", self.end);
        Ok(())
    }

    /// Puts these where the workers look, and removes their predecessors.
    pub async fn publish(&self, storage: &Storage) -> Result<(), Error> {
        let draft = self.directory.join(&unique_name(".tokens"));
        let options = CreateOptions { mode: 0o600, replication: None, parents: false };
        let end = self.end.as_second();
        let published = async {
            storage.write(&draft, self.credentials.encode(), options).await?;
            storage.rename(&draft, &self.directory.join(&format!("{FILE_PREFIX}{end}"))).await
        };
        if let Err(error) = published.await {
            storage.discard(&draft).await;
            // Tokens of the same end serve as well as ours.
            if error.kind() != ErrorKind::AlreadyExists {
                return Err(error);
            }
        }
        for (_, older) in self.published(storage).await?.iter().filter(|(its, _)| *its < end) {
            storage.discard(older).await;
        }
        Ok(())
    }

    /// Keeps this container's token file up to date with what the master publishes. It returns
    /// only when the tokens have ended and HDFS no longer answers to them.
    pub async fn follow(storage: Storage) -> Error {
        let file = env::var_os(Credentials::FILE_VARIABLE).map(PathBuf::from).unwrap_or_default();
        let Some(mut tokens) = Credentials::read(&file).ok().and_then(Self::of) else {
            return future::pending().await;
        };
        loop {
            // Past their end nothing is urgent any more, and it may be so for months.
            let has_ended = tokens.remaining().is_zero();
            tokio::time::sleep(if has_ended { MARGIN / 6 } else { tokens.pause() }).await;
            match tokens.advance(&storage, &file).await {
                Err(error) if has_ended && error.kind() == ErrorKind::PermissionDenied => {
                    let cause = format!("ours ended at {}: {}", tokens.end, describe(&error));
                    let fault = Fault::new(ErrorKind::PermissionDenied, cause);
                    return fault.during("get fresh HDFS tokens from", &tokens.directory);
                }
                Err(error) => tracing::warn!("no fresh HDFS tokens: {}", describe(&error)),
                Ok(()) => {}
            }
        }
    }

    async fn advance(&mut self, storage: &Storage, file: &Path) -> Result<(), Error> {
        let newest = self.published(storage).await?.into_iter().max();
        let Some((_, path)) = newest.filter(|(end, _)| *end > self.end.as_second()) else {
            return Ok(());
        };
        let bytes = storage.read(&path, MAX_FILE_BYTES).await?;
        let fresh = Credentials::decode(&bytes).ok().and_then(Self::of);
        let damaged = || Fault::new(ErrorKind::Damaged, "it does not hold a job's tokens");
        let fresh = fresh.ok_or_else(damaged).during("read", &path)?;
        fresh.install(file)?;
        *self = fresh;
        Ok(())
    }

    async fn published(&self, storage: &Storage) -> Result<Vec<(i64, StoragePath)>, Error> {
        let end = |path: &StoragePath| path.name().strip_prefix(FILE_PREFIX)?.parse().ok();
        let entries = storage.list(&self.directory).await?.into_iter();
        Ok(entries.filter_map(|entry| Some((end(&entry.path)?, entry.path))).collect())
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[tokio::test]
    async fn a_process_takes_the_newest_published_tokens_and_never_older_ones() {
        let (shared, container) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let (storage, file) = (Storage::from_env(), container.path().join("container_tokens"));
        let [first, second, third] = [1, 2, 3].map(|hours| {
            let expiry = SystemTime::now() + Duration::from_secs(hours * 3600);
            Tokens::new(Credentials::default(), StoragePath::naming(shared.path()), expiry)
        });
        let mut held = second.clone();

        first.publish(&storage).await.unwrap();
        held.advance(&storage, &file).await.unwrap();
        assert!(!file.exists());

        third.publish(&storage).await.unwrap();
        third.publish(&storage).await.unwrap();
        held.advance(&storage, &file).await.unwrap();
        assert!(held.outlast(&second));
        assert_eq!(&Credentials::read(&file).unwrap(), third.credentials());
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(fs::read_dir(shared.path()).unwrap().count(), 1);
    }
}
