//! What YARN and the client left in the master's container.

use std::error::Error as StdError;
use std::path::Path;
use std::time::Duration;
use std::{env, fs, io};

use async_recursion::async_recursion as boxed;
use tokio::time::timeout;
use yarnflow_core::launch::{HADOOP_CONFIG_FILE, NODE_HOST_VAR};
use yarnflow_core::{Config, Epoch};
use yarnflow_hadoop::{
    ApplicationId, AttemptId, Configuration, ContainerId, Credentials, Login, MasterStores,
    ResourceManagerClient, Token,
};
use yarnflow_storage::{JobDirectory, Storage, StoragePath, epoch_of};

use crate::directories::checkpoints_of;
use crate::launch::{HANDOVER_VAR, Handover, Resources, SHIPPED_FILE};
use crate::{Error, TokenKeeper, WebTerms, attempts, description};

const CONTAINER_VAR: &str = "CONTAINER_ID";
const TOKENS_VAR: &str = Credentials::FILE_VARIABLE;
/// The job's recovery waits for this.
const DIAGNOSTICS_TIMEOUT: Duration = Duration::from_secs(2);
/// YARN follows an attempt's diagnostics with directions to its web pages.
const DIAGNOSTICS_FOOTER: &str = "For more detailed output";
/// All that YARN says of an attempt that it was asked to fail.
const FAILED_ON_REQUEST: &str = "Attempt failed by user.";

type Cause = Box<dyn StdError + Send + Sync>;

/// Who and where a master is.
#[derive(Debug)]
pub struct MasterContext {
    attempt: AttemptId,
    host: String,
    login: Login,
    storage: Storage,
    tokens: Option<TokenKeeper>,
    web: WebTerms,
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
        let file = directory.join(variable(TOKENS_VAR)?);
        let (master_token, worker_credentials) =
            credentials(&file).map_err(unusable(TOKENS_VAR))?;
        let login = Login::with_tokens(&site, &file)?.unwrap_or(handover.user.as_str().into());
        let storage = Storage::new(site.clone(), login.clone());
        let held = (file, worker_credentials.clone());
        let tokens = TokenKeeper::load(directory, held, &site, &storage, &handover.staging)?;
        Ok(Self {
            web: WebTerms::load(&site, container.attempt.application, &handover.user, &variables)?,
            attempt: container.attempt,
            host: variable(NODE_HOST_VAR)?,
            login,
            storage,
            tokens,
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
        epoch_of(self.attempt.application, self.attempt.number)
    }

    /// How many attempts YARN allows, if this master is to show signs of life and its workers are
    /// to watch them. Over NFS, a host may see a directory's old time for a minute, so it takes HDFS.
    pub fn watched_attempts(&self, config: &Config) -> Result<Option<u32>, Error> {
        let limit = attempts::limit_if_replaceable(config, &self.site)?;
        Ok(limit.filter(|_| !self.handover.job_directory.is_local()))
    }

    /// How the application's first master ended, in as much detail as YARN gives promptly.
    #[boxed]
    pub async fn first_attempt_end(&self) -> String {
        let ask = async {
            // The submission's token of the ResourceManager, if it had one, may have ended.
            let own = match &self.tokens {
                Some(tokens) => tokens.log_in().await?,
                None => None,
            };
            let yarn = ResourceManagerClient::new(&self.site, own.as_ref().unwrap_or(&self.login))?;
            yarn.attempt_diagnostics(AttemptId { number: 1, ..self.attempt }).await
        };
        match timeout(DIAGNOSTICS_TIMEOUT, ask).await {
            Ok(Ok(diagnostics)) if diagnostics.contains(FAILED_ON_REQUEST) => {
                "the first master was lost: a worker that found it silent, or a user, had YARN \
                 fail its attempt"
                    .into()
            }
            Ok(Ok(diagnostics)) => {
                let cause = diagnostics.split(DIAGNOSTICS_FOOTER).next().unwrap_or_default();
                format!("the first master was lost: {}", cause.trim())
            }
            _ => "the first master was lost; YARN's page for that attempt says why".into(),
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

    /// Lets the description of a job that has failed outlast the staging directory.
    #[boxed]
    pub async fn keep_description(&self) -> Result<(), yarnflow_storage::Error> {
        description::keep(&self.storage, self.staging_directory()).await
    }

    /// Where checkpoints outlive the job, unless its settings name another place.
    pub fn default_checkpoint_directory(&self) -> StoragePath {
        let Handover { user, staging, .. } = &self.handover;
        checkpoints_of(user, &staging.parent().unwrap_or_else(|| staging.clone()))
    }

    /// The job's HDFS tokens, on a cluster with Kerberos.
    pub fn tokens(&self) -> Option<&TokenKeeper> {
        self.tokens.as_ref()
    }

    /// How the cluster wants the job's page served.
    pub fn web(&self) -> &WebTerms {
        &self.web
    }

    /// Where the job's masters keep their records.
    pub fn job_directory(&self) -> JobDirectory {
        JobDirectory::new(self.storage.clone(), self.handover.job_directory.clone())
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
    let mut credentials = Credentials::read(file)?;
    let token = credentials.take(Token::MASTER_KIND).ok_or("it has no token for a master")?;
    MasterStores::erase_from(&mut credentials);
    Ok((token, credentials))
}

fn unusable<E: Into<Cause>>(what: &'static str) -> impl Fn(E) -> Error {
    move |source| Error::Context { what, source: source.into() }
}
