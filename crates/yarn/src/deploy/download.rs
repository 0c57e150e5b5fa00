//! Brings a running job's files back to this machine, so that it can be deployed again.

use yarnflow_core::config::keys;
use yarnflow_core::launch::{ENTRYPOINT_FILE, JOB_GRAPH_FILE, TASKEXECUTOR_FILE};
use yarnflow_core::{Config, JobGraph};
use yarnflow_storage::StoragePath;

use super::ship::OUR_PREFIX;
use super::staging::parse_path;
use super::uploader::SHIP_DIRECTORY;
use crate::{Error, YarnApplication};

/// A job as it was deployed.
#[derive(Debug)]
pub struct Download {
    /// Its plan.
    pub graph: JobGraph,
    /// Its settings, in which what had been uploaded is replaced by its copy.
    pub config: Config,
    /// The copy of the master's executable.
    pub entrypoint: StoragePath,
    /// That of the workers', which may be the same.
    pub taskexecutor: StoragePath,
    /// Whether the shipped files were copied. If not, `config` still names their originals.
    pub has_shipped_files: bool,
}

impl YarnApplication {
    /// Copies the job's executables and uploaded files into the local directory `to`.
    pub async fn download(&self, mut config: Config, to: &StoragePath) -> Result<Download, Error> {
        let graph = self.storage.read_record(&self.staging.join(JOB_GRAPH_FILE)).await?;
        let [master, worker] =
            [keys::ENTRYPOINT_EXECUTABLE, keys::TASKEXECUTOR_EXECUTABLE].map(|key| {
                let url = config.get(&key).unwrap_or_default();
                config.unset(&key);
                parse_path(key.name(), &url)
            });
        let (master, worker) = (master?, worker?);
        let taskexecutor = to.join(TASKEXECUTOR_FILE);
        self.storage.copy(&worker, &taskexecutor, 0o700).await?;
        let mut entrypoint = taskexecutor.clone();
        if master != worker {
            entrypoint = to.join(ENTRYPOINT_FILE);
            self.storage.copy(&master, &entrypoint, 0o700).await?;
        }
        let has_shipped_files = self.download_shipped(&mut config, to).await?;
        Ok(Download { graph, config, entrypoint, taskexecutor, has_shipped_files })
    }

    /// Gives up if a file was uploaded under a substitute for its name, which only the containers'
    /// scripts know.
    async fn download_shipped(&self, config: &mut Config, to: &StoragePath) -> Result<bool, Error> {
        let (from, to) = (self.staging.join(SHIP_DIRECTORY), to.join(SHIP_DIRECTORY));
        let mut uploaded = Vec::new();
        if self.storage.try_status(&from).await?.is_some() {
            uploaded = self.storage.list(&from).await?;
            if uploaded.iter().any(|entry| entry.path.name().starts_with(OUR_PREFIX)) {
                return Ok(false);
            }
            self.storage.copy(&from, &to, 0o600).await?;
        }
        for key in [keys::YARN_SHIP_FILES, keys::YARN_SHIP_ARCHIVES] {
            let mut items = Vec::new();
            for item in config.get(&key) {
                let path = parse_path(key.name(), &item)?;
                let copy = to.join(path.name()).to_string();
                if !path.is_local() {
                    items.push(item);
                } else if uploaded.iter().any(|entry| entry.path.name() == path.name()) {
                    items.push(copy);
                }
            }
            config.set_list(&key, &items);
        }
        Ok(true)
    }
}
