use std::error::Error as StdError;
use std::io;
use std::path::PathBuf;

use yarnflow_hadoop::{ApplicationId, ConfigError};
use yarnflow_storage::StoragePath;

/// Why a cluster could not be deployed, watched or run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// YARN could not be reached, or refused a call.
    #[error(transparent)]
    Hadoop(#[from] yarnflow_hadoop::Error),
    /// A file could not be read or written.
    #[error(transparent)]
    Storage(#[from] yarnflow_storage::Error),
    /// A job's settings are damaged, or have a key that this release does not know.
    #[error("cannot read the job's settings in {path}; a newer Yarnflow may have submitted it")]
    UploadedConfig {
        /// The file.
        path: String,
        /// The underlying error.
        source: serde_json::Error,
    },
    /// The job's directory cannot be claimed.
    #[error("cannot set up the job's directory")]
    Fence(#[from] yarnflow_storage::FenceError),
    /// An HDFS cluster that the job uses gave it no token.
    #[error("cannot get a delegation token for hdfs://{authority}")]
    Token {
        /// The cluster.
        authority: String,
        /// The underlying error.
        source: Box<yarnflow_hadoop::Error>,
    },
    /// The KMS of such a cluster gave it none.
    #[error("cannot get a delegation token from the KMS of hdfs://{authority}")]
    KmsToken {
        /// The cluster.
        authority: String,
        /// The underlying error.
        source: Box<yarnflow_hadoop::Error>,
    },
    /// Tokens are of no use with so little time.
    #[error("HDFS's delegation tokens expire within a minute, and a job needs them for longer")]
    ShortTokens,
    /// A master has outlived the tokens of the submission.
    #[error(
        "the job's HDFS tokens ended at {end}, and neither a keytab nor a push has replaced them"
    )]
    TokensEnded {
        /// The time at which the tokens ended.
        end: String,
    },
    /// What was pushed was not sealed with this job's key.
    #[error("these tokens were not sealed for this job")]
    ForeignTokens,
    /// A setting cannot be used on YARN, or not on this cluster.
    #[error("`{key}` {problem}")]
    Setting {
        /// The key to change.
        key: String,
        /// What is wrong, as the rest of a sentence.
        problem: String,
    },
    /// A file on this machine cannot be read.
    #[error("cannot read {}", path.display())]
    Read {
        /// The file.
        path: PathBuf,
        /// The underlying error.
        source: io::Error,
    },
    /// An executable was rebuilt between its hashing and its upload.
    #[error("{0} changed during the submission; submit again")]
    Changed(StoragePath),
    /// The staging directory could not be made.
    #[error(
        "cannot stage the job in {path}; set `yarn.staging-directory` to one that you can write. \
         If users share it, an administrator must own its `.yarnflow`, with mode 1777"
    )]
    Staging {
        /// The directory.
        path: StoragePath,
        /// The underlying error.
        source: Box<yarnflow_storage::Error>,
    },
    /// What is already under `.yarnflow` cannot be trusted.
    #[error("{path} {problem}; delete it and submit again")]
    Untrusted {
        /// The file or directory.
        path: StoragePath,
        /// What is wrong, as the rest of a sentence.
        problem: &'static str,
    },
    /// YARN did not accept the application.
    #[error("YARN rejected the application: {diagnostics}{}", list_queues(queues))]
    Rejected {
        /// YARN's reason.
        diagnostics: String,
        /// The cluster's queues, if the one asked for is not among them.
        queues: Vec<String>,
    },
    /// The job's containers would wait for ever.
    #[error(
        "the job needs {needed_mb} MB in all, but its queue {queue} may hold at most {limit_mb} \
         MB; lower its parallelism or its containers' size, or choose another queue"
    )]
    QueueTooSmall {
        /// Where YARN placed the job.
        queue: String,
        /// What its containers come to, at least.
        needed_mb: u64,
        /// The queue's maximum capacity.
        limit_mb: u64,
    },
    /// The job's containers need more than all running nodes have.
    #[error(
        "the job needs {needed_mb} MB in all, but the cluster's nodes have {cluster_mb} MB; lower \
         its parallelism or its containers' size"
    )]
    ClusterTooSmall {
        /// What the job's containers come to, at least.
        needed_mb: u64,
        /// The memory of all running nodes.
        cluster_mb: u64,
    },
    /// The queue, or the user's share of it, holds as many applications as it may.
    #[error("YARN rejected the application: {diagnostics}")]
    QueueFull {
        /// YARN's reason.
        diagnostics: String,
    },
    /// YARN has never had the application, or has forgotten it.
    #[error("YARN does not know {0}")]
    UnknownApplication(ApplicationId),
    /// YARN answers, but does not finish what it was asked to do.
    #[error("YARN did not {0} in time; look at its ResourceManager's log")]
    Stalled(&'static str),
    /// The job's files are not sealed.
    #[error(
        "{0} holds no key; reach a job that an earlier Yarnflow started with that release's client"
    )]
    NoStagingKey(StoragePath),
    /// The job's secret file holds something else.
    #[error("{0} does not hold a job's secret")]
    NotASecret(StoragePath),
    /// The process was not started as a master by a client of this version.
    #[error("cannot use {what}, which a master gets from YARN and its client")]
    Context {
        /// The variable or file.
        what: &'static str,
        /// What is wrong with it.
        source: Box<dyn StdError + Send + Sync>,
    },
}

impl Error {
    pub(crate) fn setting(key: impl Into<String>, problem: impl Into<String>) -> Self {
        Self::Setting { key: key.into(), problem: problem.into() }
    }
}

impl From<ConfigError> for Error {
    fn from(error: ConfigError) -> Self {
        Self::Hadoop(error.into())
    }
}

fn list_queues(queues: &[String]) -> String {
    match queues {
        [] => String::new(),
        _ => format!("; the cluster's queues are {}", queues.join(", ")),
    }
}
