//! The token of YARN's ResourceManager, with which a worker has a silent master replaced.
//!
//! A job runs without it, and then waits for YARN to notice. So a failure to get one is only logged.

use std::time::{Duration, SystemTime};

use yarnflow_core::describe;
use yarnflow_hadoop::{Error, Proof, ResourceManagerClient, Token};

use super::submitted::PROXY_PRIVILEGES;
use crate::account::Account;

const LIFETIME_KEY: &str = "yarn.resourcemanager.delegation.token.max-lifetime";
const DEFAULT_LIFETIME: Duration = Duration::from_hours(7 * 24);

impl Account {
    /// The token for a submission. A login that is itself a token file can only pass on its own.
    pub(super) async fn first_yarn_token(
        &self,
        yarn: &ResourceManagerClient,
        hdfs_lifetime: Duration,
    ) -> Option<Token> {
        let (Proof::Kerberos(kerberos) | Proof::Proxy(kerberos)) = self.login.proof() else {
            return None;
        };
        or_warn(async {
            // A ResourceManager that restarts and finds that it cannot prolong this token gives up
            // on all of the application's. That must not befall a job which can outlive it.
            let gets_fresh =
                kerberos.keytab().is_some() && self.site.flag(PROXY_PRIVILEGES)? == Some(true);
            let lifetime =
                self.site.integer(LIFETIME_KEY)?.map_or(DEFAULT_LIFETIME, Duration::from_millis);
            if gets_fresh || lifetime < hdfs_lifetime {
                yarn.delegation_token_for(&self.site, "").await
            } else {
                yarn.delegation_token(&self.site).await
            }
        })
        .await
    }

    /// A token that nobody will prolong, and its expiry.
    pub(super) async fn fresh_yarn_token(&self) -> Option<(SystemTime, Token)> {
        or_warn(async {
            let yarn = ResourceManagerClient::new(&self.site, &self.login)?;
            let token = yarn.delegation_token_for(&self.site, self.login.effective_user()).await?;
            Ok((yarn.renew(&token).await?, token))
        })
        .await
    }
}

async fn or_warn<T>(fetch: impl Future<Output = Result<T, Error>>) -> Option<T> {
    let warn = |error: &Error| {
        tracing::warn!("the job gets no new token of the ResourceManager: {}", describe(error));
    };
    fetch.await.inspect_err(warn).ok()
}
