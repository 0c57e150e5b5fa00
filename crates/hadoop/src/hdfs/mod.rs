//! HDFS's blocks: reading and writing files while DataNodes and NameNodes fail.
//!
//! Renames and other changes to directories are not here. Their client shares the choice of NameNode,
//! through [`HdfsClient::on_active`].

mod cipher;
mod data_node;
mod erasure;
mod health;
mod kms;
mod listing;
mod name_nodes;
mod packet;
mod read;
mod retry;
mod settings;
mod write;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_recursion::async_recursion as boxed;
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::{OnceCell, watch};
use tokio::time::Instant;

use self::cipher::{AES_CTR, Cipher};
pub use self::kms::Kms;
pub use self::listing::{Entry, Page};
pub use self::name_nodes::NameNodes;
pub use self::read::FileReader;
use self::settings::Settings;
pub use self::write::{FileOptions, FileWriter};
use crate::credentials::time_of;
use crate::failover::RetryTimeouts;
use crate::ipc::{Channel, Protection, Protocol};
use crate::proto::hdfs::server_defaults_response::Defaults;
use crate::proto::hdfs::transfer_key_response::Key as TransferKey;
use crate::proto::hdfs::{Encryption, ServerDefaultsResponse, TransferKeyResponse};
use crate::{Configuration, Error, Login, Token, proto};

const PROTOCOL: Protocol =
    Protocol { name: "org.apache.hadoop.hdfs.protocol.ClientProtocol", service: "HDFS NameNode" };
const RETRY_TIMEOUTS: RetryTimeouts = RetryTimeouts {
    first_contact: Duration::from_secs(10),
    // A failover controller takes 45 s to give up on a hung NameNode, and must then fence it.
    outage: Duration::from_mins(2),
    // A NameNode that has restarted stays in safe mode until its DataNodes have reported.
    busy: Duration::from_mins(10),
};

/// How an [`HdfsClient`] waits.
#[derive(Clone, Debug, Default)]
pub struct HdfsOptions {
    /// Whether the cluster is known to exist, so that silence at the first call is an outage.
    pub is_known: bool,
    /// Gets the reason whenever a call has had to wait for a NameNode.
    pub waits: watch::Sender<String>,
}

/// One user's client of one cluster. It holds no task, so dropping it frees everything.
pub struct HdfsClient {
    site: Configuration,
    login: Login,
    name_nodes: NameNodes,
    channel: Channel,
    settings: Settings,
    retry_timeouts: RetryTimeouts,
    /// Holds the lease on the files that this client writes.
    name: String,
    lease_renewed: Mutex<Instant>,
    defaults: OnceCell<Defaults>,
    transfer_key: Mutex<Option<TransferKey>>,
    kms: OnceCell<Option<Arc<Kms>>>,
    /// The ids of the DataNodes that block groups have had, since the last group that lacked one.
    group_nodes: Mutex<BTreeSet<String>>,
}

impl HdfsClient {
    /// How long a NameNode may take over one call.
    pub const CALL_TIMEOUT: Duration = Duration::from_secs(30);
    /// Names the principal of NameNodes.
    pub const PRINCIPAL_KEY: &str = "dfs.namenode.kerberos.principal";
    /// Names a glob that stands in for that principal.
    pub const PRINCIPAL_PATTERN_KEY: &str = "dfs.namenode.kerberos.principal.pattern";

    /// A client of `name_nodes`. The first call connects.
    pub fn new(
        site: &Configuration,
        login: &Login,
        name_nodes: NameNodes,
        options: HdfsOptions,
    ) -> Result<Arc<Self>, Error> {
        let site = site_for(site, &name_nodes)?;
        let identity = login.identity(&site, Self::PRINCIPAL_KEY, |f| name_nodes.token_in(f))?;
        let first_contact =
            if options.is_known { RETRY_TIMEOUTS.outage } else { RETRY_TIMEOUTS.first_contact };
        let retry_timeouts = RetryTimeouts { first_contact, ..RETRY_TIMEOUTS };
        let (addresses, protections) =
            (name_nodes.addresses().into(), Protection::accepted_by(&site)?);
        let mut channel = Channel::new(PROTOCOL, addresses, identity, protections, retry_timeouts);
        channel.call_timeout = Self::CALL_TIMEOUT;
        channel.failover.report_to(options.waits);
        let random = getrandom::u64().map_err(std::io::Error::other)?;
        Ok(Arc::new(Self {
            settings: Settings::of(&site)?,
            site,
            login: login.clone(),
            name_nodes,
            channel,
            retry_timeouts,
            name: format!("DFSClient_NATIVE_{random:016x}"),
            lease_renewed: Mutex::new(Instant::now()),
            defaults: OnceCell::new(),
            transfer_key: Mutex::default(),
            kms: OnceCell::new(),
            group_nodes: Mutex::default(),
        }))
    }

    /// The configuration as it holds for this cluster.
    pub fn site(&self) -> &Configuration {
        &self.site
    }

    /// The cluster.
    pub fn name_nodes(&self) -> &NameNodes {
        &self.name_nodes
    }

    /// The permission bits that new files and directories do not get.
    pub fn umask(&self) -> u32 {
        self.settings.umask
    }

    /// Repeats `attempt` until the active NameNode has answered it. It gets a position in
    /// [`NameNodes::addresses`], must have a deadline, and may run for several NameNodes at once.
    pub async fn on_active<R: Send, F>(
        &self,
        attempt: impl Fn(usize) -> F + Sync,
    ) -> Result<R, Error>
    where
        F: Future<Output = Result<R, Error>> + Send,
    {
        self.channel.failover.run(attempt).await
    }

    /// A new token, which only `renewer` may prolong.
    #[boxed]
    pub async fn delegation_token(&self, renewer: &str) -> Result<Token, Error> {
        let service = self.name_nodes.token_service(&self.site).await?;
        self.channel.delegation_token(renewer, service).await
    }

    /// Prolongs a token whose renewer we are, and tells until when it is now valid.
    #[boxed]
    pub async fn renew(&self, Token(token): &Token) -> Result<SystemTime, Error> {
        let request = proto::RenewRequest { token: token.clone() };
        let proto::RenewResponse { expires_ms } =
            self.call("renewDelegationToken", &request).await?;
        Ok(time_of(expires_ms))
    }

    /// The server that holds the keys of the cluster's encryption zones, if it has one.
    #[boxed]
    pub async fn kms(&self) -> Result<Option<Arc<Kms>>, Error> {
        let find = async || {
            let advertised = self.defaults().await?.key_provider();
            Kms::find(&self.site, &self.login, advertised, self.retry_timeouts)
                .map(|it| it.map(Arc::new))
        };
        self.kms.get_or_try_init(find).await.cloned()
    }

    async fn call<R>(&self, method: &str, request: &impl Message) -> Result<R, Error>
    where
        R: Message + Default,
    {
        self.channel.call(method, request).await
    }

    async fn defaults(&self) -> Result<&Defaults, Error> {
        let fetch = async || {
            let reply = self.call("getServerDefaults", &proto::Empty {}).await;
            reply.map(|ServerDefaultsResponse { defaults }| defaults)
        };
        self.defaults.get_or_try_init(fetch).await
    }

    /// The key with which DataNodes are reached under `dfs.encrypt.data.transfer`.
    async fn transfer_key(&self) -> Result<Option<TransferKey>, Error> {
        if !self.defaults().await?.encrypts_transfer() {
            return Ok(None);
        }
        let cached = self.transfer_key.lock().clone();
        if let Some(key) = cached.filter(|key| SystemTime::now() < time_of(key.expires_ms)) {
            return Ok(Some(key));
        }
        let TransferKeyResponse { key } =
            self.call("getDataEncryptionKey", &proto::Empty {}).await?;
        self.transfer_key.lock().clone_from(&key);
        Ok(key)
    }

    /// The cipher of a file, if it is in an encryption zone.
    async fn file_cipher(&self, file: Option<&Encryption>) -> Result<Option<Cipher>, Error> {
        let Some(file) = file else { return Ok(None) };
        let refuse = |problem| Error::Unsupported(format!("it is in an encryption zone {problem}"));
        if file.suite != AES_CTR {
            return Err(refuse("whose cipher is not AES/CTR/NoPadding"));
        }
        let kms = self.kms().await?;
        let kms =
            kms.ok_or_else(|| refuse("but `hadoop.security.key.provider.path` names no KMS"))?;
        Cipher::new(&kms.decrypt(file).await?, &file.iv).map(Some)
    }
}

/// The site's principal describes the default file system. Another cluster may have any, as under
/// Hadoop's default pattern, unless the site sets a pattern of its own.
fn site_for(site: &Configuration, cluster: &NameNodes) -> Result<Configuration, Error> {
    let default = site.get_trimmed("fs.defaultFS")?.unwrap_or_default();
    let default = default.strip_prefix("hdfs://").and_then(|rest| rest.split('/').next());
    let default = default.and_then(|authority| NameNodes::find(site, authority).ok());
    let is_default = default.is_some_and(|it| it.addresses().contains(&cluster.addresses()[0]));
    let (mut site, pattern) = (site.clone(), HdfsClient::PRINCIPAL_PATTERN_KEY);
    if !is_default && site.get_trimmed(pattern)?.is_none() {
        site.set(pattern, "*");
    }
    Ok(site)
}
