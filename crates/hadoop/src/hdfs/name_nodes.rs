//! Which NameNodes the authority of an `hdfs://` URL stands for.

use std::path::Path;

use crate::{Address, ConfigError, Configuration, Credentials, Error, Token};

const DEFAULT_PORT: u16 = 8020;

/// One HDFS cluster: a lone NameNode, or the NameNodes of a name service.
#[derive(Clone, Debug)]
pub struct NameNodes {
    /// Only a service with `dfs.ha.namenodes` has tokens under its own name.
    name_service: Option<String>,
    /// Never empty.
    addresses: Vec<Address>,
}

impl NameNodes {
    /// The cluster of `hdfs://AUTHORITY`. As in Java, a name service may have the default port.
    pub fn find(site: &Configuration, authority: &str) -> Result<Self, ConfigError> {
        let parse = |key: &str, text: String| {
            Address::parse(&text, DEFAULT_PORT)
                .ok_or_else(|| ConfigError::invalid(key, text, "expected a host, or host:port"))
        };
        let address = parse("hdfs://", authority.to_owned())?;
        let name = address.host.clone();
        let ids = site.list(&format!("dfs.ha.namenodes.{name}"))?;
        if ids.is_empty() {
            return Ok(Self { name_service: None, addresses: vec![address] });
        }
        if address.port != DEFAULT_PORT {
            let problem = format!("{name} is a name service, which takes no port");
            return Err(ConfigError::invalid("hdfs://", authority.to_owned(), problem));
        }
        let keys = ids.iter().map(|id| format!("dfs.namenode.rpc-address.{name}.{id}"));
        let addresses = keys.map(|key| parse(&key, site.require(&key)?));
        let addresses = addresses.collect::<Result<_, _>>()?;
        Ok(Self { name_service: Some(name), addresses })
    }

    /// The one spelling of the cluster's authority: the name service, or the host with its port.
    pub fn authority(&self) -> String {
        self.name_service.clone().unwrap_or_else(|| self.addresses[0].to_string())
    }

    /// The name service, if the cluster is one.
    pub fn name_service(&self) -> Option<&str> {
        self.name_service.as_deref()
    }

    /// Its NameNodes, in the order of the site files.
    pub fn addresses(&self) -> &[Address] {
        &self.addresses
    }

    /// The cluster's token in `file`. This may look up a host, and so blocks.
    pub fn token_in(&self, file: &Path) -> Result<Token, Error> {
        let services = match &self.name_service {
            Some(name) => vec![logical_service(name)],
            None => self.addresses[0].token_services(),
        };
        Credentials::select(file, Token::HDFS_KIND, &services)
    }

    /// The service under which Java will look for the cluster's token.
    pub(super) async fn token_service(&self, site: &Configuration) -> Result<String, Error> {
        match &self.name_service {
            Some(name) => Ok(logical_service(name)),
            None => self.addresses[0].token_service(site).await,
        }
    }
}

/// What a token for a name service is filed under, in place of an address.
fn logical_service(name_service: &str) -> String {
    format!("ha-hdfs:{name_service}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_service_is_read_as_hadoop_reads_it() {
        let mut site = Configuration::default();
        site.set("dfs.ha.namenodes.service", " a, b\n");
        site.set("dfs.namenode.rpc-address.service.a", "one:1");
        site.set("dfs.namenode.rpc-address.service.b", " two ");
        let find = |authority| NameNodes::find(&site, authority);

        for authority in ["service", "service:8020"] {
            let cluster = find(authority).unwrap();
            let addresses = Vec::from_iter(cluster.addresses().iter().map(Address::to_string));
            assert_eq!(
                (cluster.authority(), addresses.join(" ")),
                ("service".into(), "one:1 two:8020".into())
            );
        }
        assert!(find("service:9000").unwrap_err().to_string().contains("takes no port"));
        assert_eq!(["nn", "nn:1"].map(|a| find(a).unwrap().authority()), ["nn:8020", "nn:1"]);
    }
}
