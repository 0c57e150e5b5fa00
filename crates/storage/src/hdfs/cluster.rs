//! One cluster's namespace.
//!
//! hdfs-native stays with a hung NameNode, does not wait for a busy one, and may read from an
//! observer that lags. So each of its clients is told of a single NameNode, and makes no retries.
//! [`HdfsClient::on_active`] chooses among them.

use std::sync::Arc;

use hdfs_native::{Client, ClientBuilder, HdfsError};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use yarnflow_hadoop::{Error, HdfsClient, Login, Proof, Protection};

use super::fault::from_library;
use crate::error::Fault;

const CONNECT_TIMEOUT_MILLIS: u32 = 4000;
const USE_IP_KEY: &str = "hadoop.security.token.service.use_ip";

pub(super) struct Cluster {
    pub(super) client: Arc<HdfsClient>,
    login: Login,
    runtime: Handle,
    /// For each NameNode that has been asked.
    namespaces: Mutex<Vec<Option<Client>>>,
}

impl Cluster {
    pub(super) fn new(client: Arc<HdfsClient>, login: Login, runtime: Handle) -> Self {
        let namespaces = Mutex::new(vec![None; client.name_nodes().addresses().len()]);
        Self { client, login, runtime, namespaces }
    }

    /// Makes a call to the active NameNode, which may see it more than once.
    pub(super) async fn call<T: Send, F>(
        &self,
        call: impl Fn(Client) -> F + Sync,
    ) -> Result<T, Fault>
    where
        F: Future<Output = Result<T, HdfsError>> + Send,
    {
        let call = &call;
        let attempt = |name_node| async move {
            let outcome = call(self.namespace(name_node)?).await.map_err(from_library);
            if let Err(Error::Io(_)) = outcome {
                // hdfs-native would go on using a connection that has fallen silent.
                self.namespaces.lock()[name_node] = None;
            }
            outcome
        };
        Ok(self.client.on_active(attempt).await?)
    }

    fn namespace(&self, name_node: usize) -> Result<Client, Error> {
        match &mut self.namespaces.lock()[name_node] {
            Some(client) => Ok(client.clone()),
            empty => Ok(empty.insert(self.connect(name_node)?).clone()),
        }
    }

    /// A client, which connects when it is first used.
    fn connect(&self, name_node: usize) -> Result<Client, Error> {
        let mut builder = ClientBuilder::new()
            .with_url(format!("hdfs://{}", self.client.name_nodes().authority()))
            // Without a directory it would read the environment's. This one can hold no file.
            .with_config_dir("/dev/null")
            .with_config(self.settings(name_node)?)
            .with_user(self.login.effective_user())
            .with_io_runtime(self.runtime.clone());
        if let Proof::Kerberos(kerberos) | Proof::Proxy(kerberos) = self.login.proof() {
            builder = builder
                .with_kerberos_principal(kerberos.principal())
                .with_kerberos_cache(kerberos.cache());
            if let Some(keytab) = kerberos.keytab() {
                builder = builder.with_kerberos_keytab(format!("FILE:{}", keytab.display()));
            }
        }
        builder.build().map_err(from_library)
    }

    /// Only these, in the one spelling that hdfs-native takes, so that it reads the site as we do.
    fn settings(&self, name_node: usize) -> Result<Vec<(String, String)>, Error> {
        let (site, name_nodes) = (self.client.site(), self.client.name_nodes());
        let mut settings = Vec::new();
        let mut set =
            |key: &str, value: &dyn ToString| settings.push((key.into(), value.to_string()));
        set("dfs.client.failover.max.attempts", &0);
        set("ipc.client.connect.timeout", &CONNECT_TIMEOUT_MILLIS);
        set("ipc.client.rpc-timeout.ms", &HdfsClient::CALL_TIMEOUT.as_millis());
        set("fs.permissions.umask-mode", &format!("{:03o}", self.client.umask()));
        if let Some(service) = name_nodes.name_service() {
            // Its token is filed under the name service.
            set(&format!("dfs.ha.namenodes.{service}"), &"one");
            set(
                &format!("dfs.namenode.rpc-address.{service}.one"),
                &name_nodes.addresses()[name_node],
            );
        }
        if site.is_kerberized()? {
            let levels =
                Vec::from_iter(Protection::accepted_by(site)?.iter().map(ToString::to_string));
            set("hadoop.security.authentication", &"kerberos");
            set("hadoop.rpc.protection", &levels.join(","));
            set(USE_IP_KEY, &site.flag(USE_IP_KEY)?.unwrap_or(true));
            // A pattern goes before the principal in Java, and after it in hdfs-native.
            let (principal, pattern) =
                (HdfsClient::PRINCIPAL_KEY, HdfsClient::PRINCIPAL_PATTERN_KEY);
            let key = if site.get_trimmed(pattern)?.is_some() { pattern } else { principal };
            set(key, &site.get_trimmed(key)?.unwrap_or_default());
        }
        Ok(settings)
    }
}
