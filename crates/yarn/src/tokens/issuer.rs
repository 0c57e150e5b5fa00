//! Gets a token from each server that a job's HDFS clusters consist of.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use futures::future::{OptionFuture, join, join_all};
use yarnflow_hadoop::{HdfsClient, Kms, Token};
use yarnflow_storage::Storage;

use crate::Error;
use crate::directories::parse_path;

type HadoopResult<T> = Result<T, yarnflow_hadoop::Error>;

/// A cluster's NameNode, or its KMS.
pub(super) struct Issuer {
    pub(super) cluster: Arc<HdfsClient>,
    pub(super) kms: Option<Arc<Kms>>,
}

impl Issuer {
    pub(super) async fn delegation_token(&self, renewer: &str) -> HadoopResult<Token> {
        match &self.kms {
            Some(kms) => kms.delegation_token(renewer).await,
            None => self.cluster.delegation_token(renewer).await,
        }
    }

    pub(super) async fn renew(&self, token: &Token) -> HadoopResult<SystemTime> {
        match &self.kms {
            Some(kms) => kms.renew(token).await,
            None => self.cluster.renew(token).await,
        }
    }

    pub(super) fn token_in(&self, file: &Path) -> HadoopResult<Token> {
        match &self.kms {
            Some(kms) => kms.token_in(file),
            None => self.cluster.name_nodes().token_in(file),
        }
    }
}

/// Has `get` give a token and its expiry for all issuers at once. A NameNode's failure is an
/// [`Error::Token`], and a KMS's an [`Error::KmsToken`].
pub(super) async fn issue<F>(
    storage: &Storage,
    file_systems: &BTreeSet<String>,
    get: impl Fn(Issuer) -> F,
) -> Vec<Result<(SystemTime, Token), Error>>
where
    F: Future<Output = HadoopResult<(SystemTime, Token)>>,
{
    let (get, mut clusters) = (&get, Vec::new());
    for authority in file_systems {
        clusters.push(async move {
            let root = parse_path("hdfs://", &format!("hdfs://{authority}"));
            let cluster = match root.and_then(|root| Ok(storage.hdfs_client(&root)?)) {
                Ok(cluster) => cluster,
                Err(error) => return vec![Err(error)],
            };
            let issuer = |kms| get(Issuer { cluster: cluster.clone(), kms });
            let of_kms = async {
                OptionFuture::from(cluster.kms().await?.map(|kms| issuer(Some(kms))))
                    .await
                    .transpose()
            };
            let (own, of_kms) = join(issuer(None), of_kms).await;
            let authority = || authority.clone();
            let own = own.map_err(|it| Error::Token { authority: authority(), source: it.into() });
            let of_kms =
                of_kms.map_err(|it| Error::KmsToken { authority: authority(), source: it.into() });
            [own].into_iter().chain(of_kms.transpose()).collect()
        });
    }
    join_all(clusters).await.into_iter().flatten().collect()
}
