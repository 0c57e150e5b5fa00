//! HDFS delegation tokens: those that a job starts with, and those that let it outlive them.
//!
//! YARN prolongs the first tokens up to their maximum lifetime. Their successors are fetched by
//! whoever holds a keytab: the master, or a client that pushes them to it.

mod keeper;
mod renewal;
mod submitted;

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use futures::future::try_join_all;
use yarnflow_hadoop::{Configuration, Credentials, Login, NameNodeClient, Token};
use yarnflow_storage::{StoragePath, Tokens};

pub use self::keeper::TokenKeeper;
use self::renewal::Renewal;
pub use self::renewal::SealedTokens;
pub(crate) use self::submitted::{Submitted, file_systems};
use crate::Error;

/// For the master alone.
const KEYTAB_FILE: &str = ".yarnflow-keytab";
pub(crate) const KRB5_FILE: &str = ".yarnflow-krb5.conf";

/// A user at a cluster.
#[derive(Debug)]
pub(crate) struct Account {
    pub(crate) site: Configuration,
    pub(crate) login: Login,
}

impl Account {
    /// Tokens that nobody will prolong. They name us as their renewer only because one renewal is
    /// the way to learn when they expire.
    async fn fresh_tokens(
        &self,
        file_systems: &BTreeSet<String>,
        staging: &StoragePath,
    ) -> Result<Tokens, Error> {
        let fetched = for_each(file_systems, |authority| async move {
            let name_node = NameNodeClient::new(&self.site, &self.login, authority).await?;
            let token = name_node.delegation_token(self.login.effective_user()).await?;
            Ok((name_node.renew(&token).await?, token))
        });
        bundle(Credentials::default(), fetched.await?, staging)
    }
}

/// Gets a token and its expiry from each HDFS cluster at once.
async fn for_each<'a, F>(
    file_systems: &'a BTreeSet<String>,
    get: impl Fn(&'a str) -> F,
) -> Result<Vec<(SystemTime, Token)>, Error>
where
    F: Future<Output = Result<(SystemTime, Token), yarnflow_hadoop::Error>>,
{
    let mut gets = Vec::new();
    for authority in file_systems {
        let (token, authority) = (get(authority), authority.clone());
        gets.push(async {
            token.await.map_err(|source| Error::Token { authority, source: source.into() })
        });
    }
    try_join_all(gets).await
}

fn bundle(
    mut credentials: Credentials,
    fetched: Vec<(SystemTime, Token)>,
    staging: &StoragePath,
) -> Result<Tokens, Error> {
    let expiry = fetched.iter().map(|(expiry, _)| *expiry).min().unwrap_or_else(SystemTime::now);
    fetched.into_iter().for_each(|(_, token)| credentials.insert(token));
    let tokens = Tokens::new(credentials, staging.clone(), expiry);
    if tokens.remaining().is_zero() { Err(Error::ShortTokens) } else { Ok(tokens) }
}

/// How much of the time that tokens have left may pass before they are replaced. It is Flink's share.
fn until_refresh(remaining: Duration) -> Duration {
    remaining * 3 / 4
}
