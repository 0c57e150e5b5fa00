//! What hdfs-native is told about a cluster.

use std::path::PathBuf;

use hdfs_native::{Client, ClientBuilder};
use tokio::runtime::Handle;
use yarnflow_hadoop::Configuration;

use crate::error::Fault;
use crate::{ErrorKind, StoragePath};

const DEFAULT_PORT: u16 = 8020;
const UMASK_KEY: &str = "fs.permissions.umask-mode";

/// Where the configuration and the user come from.
pub(crate) enum Origin {
    Given(Configuration, String),
    Environment,
    /// The file in which a container was given the submitter's configuration.
    Shipped(PathBuf),
}

impl Origin {
    pub(super) fn load(&self) -> Result<Site, Fault> {
        let (configuration, user) = match self {
            Self::Given(configuration, user) => (configuration.clone(), user.clone()),
            Self::Environment => (Configuration::from_env()?, current_user()?),
            Self::Shipped(file) => {
                let bytes = std::fs::read(file).map_err(|error| {
                    unusable(format!("cannot read {}: {error}", file.display()))
                })?;
                (Configuration::from_resolved(&bytes)?, current_user()?)
            }
        };
        configuration.require_simple_authentication()?;
        let umask = configuration.get_trimmed(UMASK_KEY)?.unwrap_or_else(|| "022".into());
        Ok(Site {
            umask: parse_umask(&umask).ok_or_else(|| {
                unusable(format!("Hadoop's `{UMASK_KEY}` cannot be {umask:?}; write it like 022"))
            })?,
            replication: configuration.parse("dfs.replication")?,
            configuration,
            user,
        })
    }
}

/// A loaded configuration, with the client's settings that hdfs-native does not apply itself.
pub(super) struct Site {
    configuration: Configuration,
    user: String,
    pub(super) umask: u32,
    pub(super) replication: Option<u32>,
}

impl Site {
    /// What `hdfs:///` stands for.
    pub(super) fn default_root(&self) -> Result<StoragePath, Fault> {
        let url = self.configuration.require("fs.defaultFS")?;
        let root = StoragePath::parse(&url).ok().filter(|root| root.authority().is_some());
        root.map(|path| path.root()).ok_or_else(|| {
            unusable(format!(
                "Hadoop's `fs.defaultFS` is {url}, which is not an HDFS cluster; \
                 name the cluster in the path, as in hdfs://HOST:PORT/data"
            ))
        })
    }

    /// Adds the default port to a plain host. hdfs-native takes any name without one for a service.
    pub(super) fn with_port(&self, authority: &str) -> String {
        if authority.contains(':') || self.is_name_service(authority) {
            authority.to_owned()
        } else {
            format!("{authority}:{DEFAULT_PORT}")
        }
    }

    fn is_name_service(&self, name: &str) -> bool {
        self.configuration.get(&format!("dfs.ha.namenodes.{name}")).is_ok_and(|ids| ids.is_some())
    }

    /// A client, which connects when it is first used.
    pub(super) fn client(&self, authority: &str, runtime: Handle) -> Result<Client, Fault> {
        let settings = self.configuration.resolved().map(|(key, value)| (key, value.trim().into()));
        // hdfs-native "fails over" to a lone NameNode for minutes, and our deadline would then
        // hide why the connection failed.
        let retries = (!self.is_name_service(authority))
            .then(|| ("dfs.client.failover.max.attempts", String::from("3")));
        ClientBuilder::new()
            .with_url(format!("hdfs://{authority}"))
            // Without a directory it would read the environment's. This one can hold no file.
            .with_config_dir("/dev/null")
            .with_config(settings.chain(retries))
            .with_user(&self.user)
            .with_io_runtime(runtime)
            .build()
            .map_err(|error| Fault::new(ErrorKind::Configuration, error))
    }
}

fn current_user() -> Result<String, Fault> {
    yarnflow_hadoop::current_user().map_err(|error| Fault::new(ErrorKind::Configuration, error))
}

fn unusable(reason: String) -> Fault {
    Fault::new(ErrorKind::Configuration, reason)
}

/// Reads the bits to withhold (`027`) or those to grant (`u=rwx,g=rx,o=`).
fn parse_umask(text: &str) -> Option<u32> {
    if let Ok(mask) = u32::from_str_radix(text, 8) {
        return Some(mask);
    }
    let bits = |letters: &str, table: &[(char, u32)]| {
        letters.chars().try_fold(0, |bits, c| Some(bits | table.iter().find(|e| e.0 == c)?.1))
    };
    text.split(',').try_fold(0o777, |mask, clause| {
        let (who, what) = clause.trim().split_once('=')?;
        let who = bits(who, &[('u', 0o700), ('g', 0o070), ('o', 0o007), ('a', 0o777)])?;
        let what = bits(what, &[('r', 0o444), ('w', 0o222), ('x', 0o111)])?;
        Some(mask & !(who & what))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_umask_is_octal_or_symbolic() {
        assert_eq!(parse_umask("027"), Some(0o027));
        assert_eq!(parse_umask("u=rwx,g=rx,o="), Some(0o027));
        assert_eq!(parse_umask("private"), None);
    }

    #[test]
    fn only_a_plain_host_gets_the_default_port() {
        let mut configuration = Configuration::default();
        configuration.set("dfs.ha.namenodes.service", "a,b");
        let site = Origin::Given(configuration, "user".into()).load().unwrap();
        assert_eq!(
            ["nn", "nn:1", "service"].map(|a| site.with_port(a)),
            ["nn:8020", "nn:1", "service"]
        );
    }
}
