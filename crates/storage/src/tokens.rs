//! How a job's tokens for HDFS and its KMS reach its processes.
//!
//! The container's token file is read for each new connection, so a process takes fresh
//! tokens by replacing that file. The master publishes them in the job's private directory while
//! the old ones still open it, and the workers look there.
//!
//! Each cluster's token is replaced on its own, and only by one that ends later. So it does not
//! matter which clusters a set of fresh tokens covers, nor in which order two sets arrive.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{env, fmt, future};

use async_recursion::async_recursion as boxed;
use jiff::Timestamp;
use yarnflow_core::describe;
use yarnflow_hadoop::{Credentials, Token};

use crate::error::{During, Fault};
use crate::publish::unique_name;
use crate::{CreateOptions, Error, ErrorKind, StagingKey, Storage, StoragePath};

const DIRECTORY_ALIAS: &str = "yarnflow.tokens.directory";
const ENDS_ALIAS: &str = "yarnflow.tokens.ends";
const YARN_END_ALIAS: &str = "yarnflow.tokens.yarn-end";
const FILE_STEM: &str = "tokens";
const MAX_FILE_BYTES: u64 = 1 << 20;
/// hdfs-native opens no connection with a token that has less than this to live.
const MARGIN: Duration = Duration::from_secs(60);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
/// Past the end of all tokens nothing is urgent any more, and it may be so for months.
const PAUSE_AFTER_END: Duration = Duration::from_secs(10);

/// A job's credentials, which also tell when they end and where their successors will appear.
#[derive(Debug, Clone, PartialEq)]
pub struct Tokens {
    credentials: Credentials,
    directory: StoragePath,
    /// By service, in seconds since 1970: when its token stops opening connections.
    ends: BTreeMap<String, u64>,
}

impl Tokens {
    /// `credentials` with the `fetched` HDFS tokens, each of which comes with its expiry.
    pub fn new(
        mut credentials: Credentials,
        directory: StoragePath,
        fetched: impl IntoIterator<Item = (SystemTime, Token)>,
    ) -> Self {
        credentials.set_secret(DIRECTORY_ALIAS, directory.to_string());
        let mut tokens = Self { credentials, directory, ends: BTreeMap::new() };
        for (expiry, token) in fetched {
            let end = expiry.duration_since(UNIX_EPOCH + MARGIN).unwrap_or_default();
            tokens.insert(token, end.as_secs());
        }
        tokens
    }

    /// These, with a token of YARN's ResourceManager. A job can run without it, so its `expiry` is no
    /// part of [`Tokens::remaining`].
    #[must_use]
    pub fn with_yarn(mut self, expiry: SystemTime, token: Token) -> Self {
        let end = expiry.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        self.credentials.insert(token);
        self.credentials.set_secret(YARN_END_ALIAS, end.to_be_bytes());
        self
    }

    /// When their token of YARN's ResourceManager expires, if that is known.
    pub fn yarn_expiry(&self) -> Option<SystemTime> {
        let end = self.credentials.secret(YARN_END_ALIAS)?.try_into().ok()?;
        UNIX_EPOCH.checked_add(Duration::from_secs(u64::from_be_bytes(end)))
    }

    /// What [`Tokens::credentials`] gave. A job on a cluster without Kerberos has none.
    pub fn of(credentials: Credentials) -> Option<Self> {
        let text = |alias| str::from_utf8(credentials.secret(alias)?).ok();
        let directory = StoragePath::parse(text(DIRECTORY_ALIAS)?).ok()?;
        Some(Self { ends: serde_json::from_str(text(ENDS_ALIAS)?).ok()?, directory, credentials })
    }

    /// The contents of a container's token file.
    pub fn credentials(&self) -> &Credentials {
        &self.credentials
    }

    /// When the first of them stops opening connections, for people to read.
    pub fn end(&self) -> impl fmt::Display + use<> {
        let first = self.ends.values().min().copied().unwrap_or_default();
        Timestamp::from_second(first.cast_signed()).unwrap_or(Timestamp::MAX)
    }

    /// How long until then.
    pub fn remaining(&self) -> Duration {
        self.times_left().min().unwrap_or_default()
    }

    /// The pause between attempts to replace them, which come faster as an end nears. A token that has
    /// already expired does not shorten the pause, since its cluster may be gone.
    pub fn pause(&self) -> Duration {
        let yarn = self.yarn_expiry().and_then(|at| at.duration_since(SystemTime::now()).ok());
        let next_end = self.times_left().chain(yarn).filter(|left| !left.is_zero()).min();
        next_end.map_or(PAUSE_AFTER_END, |left| (left / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE))
    }

    /// These, with each token of `fresh` that outlasts ours. `None` if there is no such token.
    pub fn improved_by(&self, fresh: &Self) -> Option<Self> {
        let mut improved = self.clone();
        let kinds = [Token::HDFS_KIND, Token::KMS_KIND];
        for token in kinds.into_iter().flat_map(|kind| fresh.credentials.of_kind(kind)) {
            let end = fresh.ends.get(token.service());
            if let Some(&end) = end.filter(|_| end > self.ends.get(token.service())) {
                improved.insert(token, end);
            }
        }
        if let Some(expiry) = fresh.yarn_expiry().filter(|&it| Some(it) > self.yarn_expiry())
            && let Some(token) = fresh.credentials.of_kind(Token::RESOURCE_MANAGER_KIND).next()
        {
            improved = improved.with_yarn(expiry, token);
        }
        (improved != *self).then_some(improved)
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
        tracing::info!("took fresh HDFS tokens, of which the first ends at {}", self.end());
        Ok(())
    }

    /// Puts these where the workers look, in place of what was there.
    #[boxed]
    pub async fn publish(&self, storage: &Storage) -> Result<(), Error> {
        // Listed first, so that two publishers never remove each other's.
        let predecessors = self.published(storage).await?;
        let name = unique_name(FILE_STEM);
        let draft = self.directory.join(&format!(".{name}"));
        let options = CreateOptions { mode: 0o600, replication: None, parents: false };
        let published = async {
            let sealed = self.staging_key()?.seal(&self.credentials.encode());
            storage.write(&draft, sealed, options).await?;
            storage.rename(&draft, &self.directory.join(&name)).await
        };
        if let Err(error) = published.await {
            storage.discard(&draft).await;
            return Err(error);
        }
        for predecessor in &predecessors {
            storage.discard(predecessor).await;
        }
        Ok(())
    }

    /// Keeps this container's token file up to date with what the master publishes. It returns
    /// only when the tokens have ended and HDFS no longer answers to them.
    #[boxed]
    pub async fn follow(storage: Storage) -> Error {
        let file = env::var_os(Credentials::FILE_VARIABLE).map(PathBuf::from).unwrap_or_default();
        let Some(mut tokens) = Credentials::read(&file).ok().and_then(Self::of) else {
            return future::pending().await;
        };
        loop {
            tokio::time::sleep(tokens.pause()).await;
            let has_ended = tokens.remaining().is_zero();
            match tokens.advance(&storage, &file).await {
                Err(error) if has_ended && error.kind() == ErrorKind::PermissionDenied => {
                    let cause = format!("ours ended at {}: {}", tokens.end(), describe(&error));
                    let fault = Fault::new(ErrorKind::PermissionDenied, cause);
                    return fault.during("get fresh HDFS tokens from", &tokens.directory);
                }
                Err(error) => tracing::warn!("no fresh HDFS tokens: {}", describe(&error)),
                Ok(()) => {}
            }
        }
    }

    async fn advance(&mut self, storage: &Storage, file: &Path) -> Result<(), Error> {
        for path in self.published(storage).await? {
            let bytes = match storage.read(&path, MAX_FILE_BYTES).await {
                // It has just got a successor.
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                bytes => bytes?,
            };
            let opened = self.staging_key()?.open(&bytes);
            let fresh = opened.and_then(|file| Credentials::decode(&file).ok()).and_then(Self::of);
            let damaged = || Fault::new(ErrorKind::Damaged, "it does not hold a job's tokens");
            if let Some(improved) =
                self.improved_by(&fresh.ok_or_else(damaged).during("read", &path)?)
            {
                improved.install(file)?;
                *self = improved;
            }
        }
        Ok(())
    }

    fn staging_key(&self) -> Result<StagingKey, Error> {
        let missing = || Fault::new(ErrorKind::Damaged, "the container's tokens lack its key");
        StagingKey::of(&self.credentials).ok_or_else(missing).during("use", &self.directory)
    }

    async fn published(&self, storage: &Storage) -> Result<Vec<StoragePath>, Error> {
        let paths = storage.list(&self.directory).await?.into_iter().map(|entry| entry.path);
        Ok(paths.filter(|path| path.name().starts_with(FILE_STEM)).collect())
    }

    fn insert(&mut self, token: Token, end: u64) {
        self.ends.insert(token.service().to_owned(), end);
        self.credentials.insert(token);
        let ends = serde_json::to_vec(&self.ends).expect("the keys are text");
        self.credentials.set_secret(ENDS_ALIAS, ends);
    }

    fn times_left(&self) -> impl Iterator<Item = Duration> {
        let now = UNIX_EPOCH.elapsed().unwrap_or_default();
        self.ends.values().map(move |&end| Duration::from_secs(end).saturating_sub(now))
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;
    use std::sync::LazyLock;

    use super::*;

    /// A token for each service, which expires in so many hours.
    fn tokens(directory: &Path, lives: &[(&str, u8)]) -> Tokens {
        static NOW: LazyLock<SystemTime> = LazyLock::new(SystemTime::now);
        let fetched = lives.iter().map(|&(service, hours)| {
            let token = Token::new(Token::HDFS_KIND, vec![hours], Vec::new());
            (*NOW + Duration::from_hours(hours.into()), token.for_service(service.into()))
        });
        static KEY: LazyLock<StagingKey> = LazyLock::new(StagingKey::random);
        let mut credentials = Credentials::default();
        KEY.add_to(&mut credentials);
        Tokens::new(credentials, StoragePath::naming(directory), fetched)
    }

    #[tokio::test]
    async fn a_process_takes_each_published_token_that_outlasts_its_own() {
        let (shared, container) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let (storage, file) = (Storage::from_env(), container.path().join("container_tokens"));
        let tokens = |lives: &[_]| tokens(shared.path(), lives);
        let mut held = tokens(&[("a", 2), ("b", 2)]);

        tokens(&[("a", 1), ("b", 2)]).publish(&storage).await.unwrap();
        held.advance(&storage, &file).await.unwrap();
        assert!(!file.exists());

        for (published, expected) in
            [(&[("a", 9)][..], [("a", 9), ("b", 2)]), (&[("a", 4), ("b", 3)], [("a", 9), ("b", 3)])]
        {
            tokens(published).publish(&storage).await.unwrap();
            held.advance(&storage, &file).await.unwrap();
            assert_eq!(held, tokens(&expected));
            assert_eq!(Tokens::of(Credentials::read(&file).unwrap()).unwrap(), held);
        }
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(fs::read_dir(shared.path()).unwrap().count(), 1);
    }

    #[test]
    fn a_token_of_yarn_is_replaced_on_its_own_and_never_ends_the_others() {
        let with_yarn = |second: u8| {
            let token = Token::new(Token::RESOURCE_MANAGER_KIND, vec![second], Vec::new());
            let expiry = UNIX_EPOCH + Duration::from_secs(second.into());
            tokens(Path::new("/staging"), &[("a", 24)]).with_yarn(expiry, token)
        };
        assert_eq!(with_yarn(1).improved_by(&with_yarn(2)), Some(with_yarn(2)));
        assert_eq!(with_yarn(2).improved_by(&with_yarn(1)), None);
        assert!(!with_yarn(1).remaining().is_zero());
    }

    #[test]
    fn a_token_that_has_ended_makes_no_hurry() {
        let tokens = |lives: &[_]| tokens(Path::new("/staging"), lives);
        assert!(tokens(&[("gone", 0), ("a", 24)]).remaining().is_zero());
        assert_eq!(tokens(&[("gone", 0), ("a", 24)]).pause(), LONGEST_PAUSE);
        assert_eq!(tokens(&[("gone", 0)]).pause(), PAUSE_AFTER_END);
    }
}
