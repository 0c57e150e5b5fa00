//! What all calls of one client share.

use std::env;
use std::path::PathBuf;

use yarnflow_core::Config;
use yarnflow_core::config::keys;
use yarnflow_hadoop::{Configuration, Login};
use yarnflow_storage::{Storage, StoragePath, log_in};

use crate::background::Background;
use crate::error::{Error, ErrorKind, Explain, Result, hadoop_kind};
use crate::sandbox::Sandbox;

#[derive(Debug)]
pub(crate) struct Context {
    pub(crate) config: Config,
    /// About the configuration file. Each deployment repeats them.
    pub(crate) warnings: Vec<String>,
    pub(crate) hadoop_conf_dirs: Vec<PathBuf>,
    pub(crate) user: Option<String>,
    pub(crate) sandbox: Sandbox,
    pub(crate) background: Background,
}

impl Context {
    /// Hadoop's configuration as `config` amends it, and the user to act as.
    pub(crate) async fn hadoop(&self, config: &Config) -> Result<(Configuration, Login)> {
        let (directories, user, config) =
            (self.hadoop_conf_dirs.clone(), self.user.clone(), config.clone());
        let span = tracing::Span::current();
        let load = tokio::task::spawn_blocking(move || {
            let _entered = span.enter();
            let site = site(&directories, &config);
            let site = site.map_err(|error| Error::wrap(ErrorKind::Configuration, error))?;
            let login = log_in(&site, &config, user);
            Ok((site, login.map_err(|error| Error::wrap(hadoop_kind(&error), error))?))
        });
        load.await.context(ErrorKind::Io, "cannot read Hadoop's configuration")?
    }

    /// A storage that reaches `path`. A local path needs no site files.
    pub(crate) async fn storage_of(&self, path: &StoragePath, config: &Config) -> Result<Storage> {
        if path.is_local() {
            return Ok(Storage::from_env());
        }
        let (configuration, user) = self.hadoop(config).await?;
        Ok(Storage::new(configuration, user))
    }
}

fn site(given: &[PathBuf], config: &Config) -> Result<Configuration, yarnflow_hadoop::ConfigError> {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    let mut directories = given.to_vec();
    if directories.is_empty() && !["HADOOP_CONF_DIR", "YARN_CONF_DIR"].into_iter().any(is_set) {
        let named = [keys::HADOOP_CONF_DIR, keys::YARN_CONF_DIR].map(|key| config.get(&key));
        directories.extend(named.into_iter().flatten().map(PathBuf::from));
        directories.dedup();
    }
    let mut site = match &directories[..] {
        [] => Configuration::from_env()?,
        directories => Configuration::from_directories(directories)?,
    };
    for (prefix, stem) in [(keys::HADOOP, ""), (keys::YARN, "yarn.")] {
        for (name, value) in config.with_prefix(&prefix) {
            site.set(&format!("{stem}{name}"), value);
        }
    }
    Ok(site)
}
