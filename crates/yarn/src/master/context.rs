//! What YARN and the client left in the master's container.

use std::error::Error as StdError;
use std::path::Path;
use std::{env, fs, io};

use yarnflow_core::Epoch;
use yarnflow_core::launch::{HADOOP_CONFIG_FILE, NODE_HOST_VAR};
use yarnflow_hadoop::{ApplicationId, AttemptId, Configuration, ContainerId, Credentials, Token};
use yarnflow_storage::{Storage, StoragePath};

use crate::Error;
use crate::launch::{HANDOVER_VAR, Handover, Resources, SHIPPED_FILE};

const CONTAINER_VAR: &str = "CONTAINER_ID";
const TOKENS_VAR: &str = "HADOOP_TOKEN_FILE_LOCATION";

type Cause = Box<dyn StdError + Send + Sync>;

/// Who and where a master is.
#[derive(Debug)]
pub struct MasterContext {
    attempt: AttemptId,
    host: String,
    storage: Storage,
    pub(super) site: Configuration,
    pub(super) handover: Handover,
    pub(super) master_token: Token,
    /// Without the master's token.
    pub(super) worker_credentials: Credentials,
}

impl MasterContext {
    /// Reads the environment and the working directory. Call this inside a tokio runtime.
    pub fn load() -> Result<Self, Error> {
        Self::load_from(Path::new("."), |name| env::var(name).ok())
    }

    /// Reads the container that has this working directory and these variables.
    pub fn load_from(
        directory: &Path,
        variables: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, Error> {
        let variable = |name| variables(name).ok_or("it is not set").map_err(unusable(name));
        let container: ContainerId =
            variable(CONTAINER_VAR)?.parse().map_err(unusable(CONTAINER_VAR))?;
        let mut handover: Handover =
            serde_json::from_str(&variable(HANDOVER_VAR)?).map_err(unusable(HANDOVER_VAR))?;
        handover.worker_resources.extend(shipped(directory).map_err(unusable(SHIPPED_FILE))?);
        let site = site(directory).map_err(unusable(HADOOP_CONFIG_FILE))?;
        let (master_token, worker_credentials) =
            credentials(&directory.join(variable(TOKENS_VAR)?)).map_err(unusable(TOKENS_VAR))?;
        Ok(Self {
            attempt: container.attempt,
            host: variable(NODE_HOST_VAR)?,
            storage: Storage::new(site.clone(), handover.user.clone()),
            site,
            handover,
            master_token,
            worker_credentials,
        })
    }

    /// The application that this master belongs to.
    pub fn application_id(&self) -> ApplicationId {
        self.attempt.application
    }

    /// This attempt, as a fencing token.
    pub fn epoch(&self) -> Epoch {
        let AttemptId { application, number } = self.attempt;
        Epoch {
            cluster: application.cluster_timestamp,
            application: application.sequence,
            attempt: number,
        }
    }

    /// The name under which other nodes reach this one.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The private directory that holds the job's files.
    pub fn staging_directory(&self) -> &StoragePath {
        &self.handover.staging
    }

    /// The cluster's file systems, as the submitter sees them.
    pub fn storage(&self) -> &Storage {
        &self.storage
    }
}

fn site(directory: &Path) -> Result<Configuration, Cause> {
    Ok(Configuration::from_resolved(&fs::read(directory.join(HADOOP_CONFIG_FILE))?)?)
}

fn shipped(directory: &Path) -> Result<Resources, Cause> {
    match fs::read(directory.join(SHIPPED_FILE)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Resources::new()),
        json => Ok(serde_json::from_slice(&json?)?),
    }
}

fn credentials(file: &Path) -> Result<(Token, Credentials), Cause> {
    let mut credentials = Credentials::decode(&fs::read(file)?)?;
    let token = credentials.take(Token::MASTER_KIND).ok_or("it has no token for a master")?;
    Ok((token, credentials))
}

fn unusable<E: Into<Cause>>(what: &'static str) -> impl Fn(E) -> Error {
    move |source| Error::Context { what, source: source.into() }
}
