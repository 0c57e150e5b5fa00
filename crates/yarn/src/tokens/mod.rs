//! Delegation tokens of HDFS and its KMS: those that a job starts with, and those that let it outlive them.
//!
//! YARN prolongs the first tokens up to their maximum lifetime. Their successors are fetched by
//! whoever holds a keytab: the master, or a client that pushes them to it.

mod issuer;
mod keeper;
mod renewal;
mod resource_manager;
mod submitted;

use std::time::{Duration, SystemTime};

use yarnflow_core::describe;
use yarnflow_hadoop::{Credentials, Token};
use yarnflow_storage::{Storage, StoragePath, Tokens};

use self::issuer::issue;
use self::renewal::Renewal;
use crate::Error;
use crate::account::Account;

pub use self::keeper::TokenKeeper;
pub use self::renewal::SealedTokens;
pub(crate) use self::submitted::{Submitted, file_systems};

/// For the master alone.
const KEYTAB_FILE: &str = ".yarnflow-keytab";
pub(crate) const KRB5_FILE: &str = ".yarnflow-krb5.conf";

/// Tokens of the clusters that gave one.
struct Fresh {
    tokens: Tokens,
    /// Whether all did.
    is_complete: bool,
}

impl Fresh {
    /// How soon the next tokens are due for a job that now holds `held`.
    fn next_in(&self, held: &Tokens) -> Duration {
        let yarn = held.yarn_expiry().and_then(|at| at.duration_since(SystemTime::now()).ok());
        let remaining = held.remaining().min(yarn.unwrap_or(Duration::MAX));
        if self.is_complete { until_refresh(remaining) } else { held.pause() }
    }
}

impl Account {
    /// Tokens that nobody will prolong. They name us as their renewer only because one renewal is
    /// the way to learn when they expire.
    ///
    /// The job may be done with a cluster that gives none, so only that of `staging`, through which
    /// tokens are passed on, is indispensable.
    async fn fresh_tokens(&self, renewal: &Renewal, staging: &StoragePath) -> Result<Fresh, Error> {
        let (storage, user) =
            (Storage::new(self.site.clone(), self.login.clone()), self.login.effective_user());
        let issued = issue(&storage, &renewal.file_systems, |issuer| async move {
            let token = issuer.delegation_token(user).await?;
            Ok((issuer.renew(&token).await?, token))
        });
        let (mut fetched, mut is_complete) = (Vec::new(), true);
        for outcome in issued.await {
            match outcome {
                Ok(token) => fetched.push(token),
                Err(error) if is_of(&error, staging) => return Err(error),
                Err(error) => {
                    is_complete = false;
                    tracing::warn!("the job keeps an old token: {}", describe(&error));
                }
            }
        }
        let mut tokens = bundle(Credentials::default(), fetched, staging)?;
        if renewal.yarn {
            match self.fresh_yarn_token().await {
                Some((expiry, token)) => tokens = tokens.with_yarn(expiry, token),
                None => is_complete = false,
            }
        }
        Ok(Fresh { tokens, is_complete })
    }
}

fn is_of(error: &Error, path: &StoragePath) -> bool {
    matches!(error, Error::Token { authority, .. } if path.authority() == Some(authority))
}

fn bundle(
    credentials: Credentials,
    mut fetched: Vec<(SystemTime, Token)>,
    staging: &StoragePath,
) -> Result<Tokens, Error> {
    // Clusters may share a KMS, of whose tokens the last is kept.
    fetched.sort_by_key(|(expiry, _)| *expiry);
    let tokens = Tokens::new(credentials, staging.clone(), fetched);
    if tokens.remaining().is_zero() { Err(Error::ShortTokens) } else { Ok(tokens) }
}

/// How much of the time that tokens have left may pass before they are replaced. It is Flink's share.
fn until_refresh(remaining: Duration) -> Duration {
    remaining * 3 / 4
}
