//! What it takes to give a running job fresh tokens.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use async_recursion::async_recursion as boxed;
use serde::{Deserialize, Serialize};
use yarnflow_core::Secret;
use yarnflow_hadoop::Credentials;
use yarnflow_storage::{StagingKey, Tokens};

use crate::{Error, YarnApplication};

/// In the staging directory, and in the master's container.
pub(super) const FILE: &str = ".yarnflow-renewal.json";
const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Renewal {
    /// The authorities of the job's HDFS clusters.
    pub(super) file_systems: BTreeSet<String>,
    /// Whether the job also needs a token of YARN's ResourceManager.
    #[serde(default)]
    pub(super) yarn: bool,
    /// Seals pushed tokens, as the text of a [`Secret`].
    pub(super) key: String,
    /// The principal that the master logs in as, and the path of its keytab there.
    pub(super) keytab: Option<(String, PathBuf)>,
}

/// Fresh tokens that only one job's master can open.
#[derive(Debug)]
pub struct SealedTokens {
    /// A nonce, and the encrypted token file.
    pub bytes: Vec<u8>,
    /// When their successors are due.
    pub refresh_in: Duration,
    /// How long the tokens remain valid.
    pub remaining: Duration,
}

impl YarnApplication {
    /// Fetches tokens for the job with this client's credentials. A job that has none needs none.
    #[boxed]
    pub async fn sealed_tokens(&self) -> Result<Option<SealedTokens>, Error> {
        let path = self.staging.join(FILE);
        if self.storage.try_status(&path).await?.is_none() {
            return Ok(None);
        }
        let key = self.staging_key().await?;
        let renewal = Renewal::decode(&self.storage.read(&path, MAX_FILE_BYTES).await?, &key);
        let renewal = renewal.ok_or_else(|| Error::NotASecret(path.clone()))?;
        let fresh = self.account.fresh_tokens(&renewal, &self.staging).await?;
        Ok(Some(SealedTokens {
            bytes: renewal.seal(&fresh.tokens).ok_or(Error::NotASecret(path))?,
            refresh_in: fresh.next_in(&fresh.tokens),
            remaining: fresh.tokens.remaining(),
        }))
    }
}

impl Renewal {
    pub(super) fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("the keytab's path was text")
    }

    /// The parser's complaint is dropped, since it could quote the key.
    pub(super) fn decode(file: &[u8], key: &StagingKey) -> Option<Self> {
        serde_json::from_slice(&key.open(file)?).ok()
    }

    fn seal(&self, tokens: &Tokens) -> Option<Vec<u8>> {
        Some(Secret::parse(&self.key)?.seal(&tokens.credentials().encode()))
    }

    pub(super) fn open(&self, sealed: &[u8]) -> Option<Tokens> {
        Tokens::of(Credentials::decode(&Secret::parse(&self.key)?.open(sealed)?).ok()?)
    }
}

impl fmt::Debug for Renewal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Renewal").field("file_systems", &self.file_systems).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use yarnflow_hadoop::Token;
    use yarnflow_storage::StoragePath;

    use super::*;

    #[test]
    fn sealed_tokens_open_only_whole_and_only_for_their_job() {
        let [ours, theirs] = [(); 2].map(|()| Renewal {
            file_systems: BTreeSet::new(),
            yarn: false,
            key: Secret::random().expose(),
            keytab: None,
        });
        let token = Token::new(Token::HDFS_KIND, Vec::new(), b"hunter2".to_vec());
        let staging = StoragePath::parse("hdfs://nn/staging").unwrap();
        let tokens = Tokens::new(Credentials::default(), staging, [(SystemTime::now(), token)]);

        let sealed = ours.seal(&tokens).unwrap();

        assert_eq!(ours.open(&sealed).unwrap().credentials(), tokens.credentials());
        assert!(!sealed.windows(7).any(|bytes| bytes == b"hunter2"));
        assert!(theirs.open(&sealed).is_none());
        assert!((0..sealed.len()).all(|length| ours.open(&sealed[..length]).is_none()));
        assert!(!format!("{ours:?}").contains(&ours.key));
    }
}
