use std::error::Error as StdError;
use std::fmt;
use std::path::PathBuf;

/// Why Hadoop's configuration cannot be loaded or used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// A site file, or one that it includes, is unreadable or malformed.
    #[error("cannot load the Hadoop configuration file {}", path.display())]
    File {
        /// The file at fault.
        path: PathBuf,
        /// What is wrong with it.
        source: Box<dyn StdError + Send + Sync>,
    },
    /// The file that a container was given is damaged.
    #[error("the Hadoop configuration that was shipped with the job is damaged")]
    Resolved(#[source] Box<dyn StdError + Send + Sync>),
    /// A key without a default is unset.
    #[error(
        "Hadoop's `{key}` is not set (searched {searched}); \
         point HADOOP_CONF_DIR at the cluster's site files"
    )]
    Missing {
        /// The key.
        key: String,
        /// Where it was looked for.
        searched: String,
    },
    /// The references in a value do not come to an end.
    #[error(
        "the ${{...}} references in Hadoop's `{key}` need 20 or more substitutions, or expand \
         past 1 MiB; look for keys that refer to each other"
    )]
    Expansion {
        /// The key that was asked for.
        key: String,
    },
    /// A value is not of the form that its key takes.
    #[error("Hadoop's `{key}` cannot be {value:?}: {reason}")]
    Invalid {
        /// The key.
        key: String,
        /// Its expanded value.
        value: String,
        /// What was expected.
        reason: String,
    },
}

impl ConfigError {
    pub(crate) fn invalid(key: &str, value: String, reason: impl fmt::Display) -> Self {
        Self::Invalid { key: key.to_owned(), value, reason: reason.to_string() }
    }
}
