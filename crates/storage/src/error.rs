//! What went wrong, and with which path.

use std::error::Error as StdError;
use std::io;

use crate::{FormatError, StoragePath};

type Cause = Box<dyn StdError + Send + Sync>;

/// A failed operation on a path. Its [`source`](StdError::source) says why.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {path}")]
pub struct Error {
    action: String,
    path: StoragePath,
    kind: ErrorKind,
    source: Cause,
}

/// The causes of an [`Error`] that callers tell apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The path, or the directory that should hold it, does not exist.
    NotFound,
    /// The name is taken.
    AlreadyExists,
    /// The user may not do this.
    PermissionDenied,
    /// The directory is at its quota of names or of space.
    QuotaExceeded,
    /// HDFS did not answer in time. A change may have been made all the same.
    TimedOut,
    /// Hadoop's configuration is missing or does not fit the path.
    Configuration,
    /// The file is larger than its reader accepts.
    TooLarge,
    /// The file does not hold what it should.
    Damaged,
    /// Anything else. A change may have been made all the same.
    Other,
}

impl Error {
    /// Why the operation failed.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The path that it failed on.
    pub fn path(&self) -> &StoragePath {
        &self.path
    }
}

/// For [`io::Read`] and [`io::Write`], whose errors then still name the path.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

/// The cause of an [`Error`], before the operation and its path are added.
#[derive(Debug)]
pub(crate) struct Fault {
    pub(crate) kind: ErrorKind,
    cause: Cause,
}

impl Fault {
    pub(crate) fn new(kind: ErrorKind, cause: impl Into<Cause>) -> Self {
        Self { kind, cause: cause.into() }
    }

    pub(crate) fn during(self, action: impl Into<String>, path: &StoragePath) -> Error {
        Error { action: action.into(), path: path.clone(), kind: self.kind, source: self.cause }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        let kind = match error.kind() {
            io::ErrorKind::NotFound => ErrorKind::NotFound,
            io::ErrorKind::AlreadyExists => ErrorKind::AlreadyExists,
            io::ErrorKind::PermissionDenied => ErrorKind::PermissionDenied,
            io::ErrorKind::QuotaExceeded => ErrorKind::QuotaExceeded,
            _ => ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}

impl From<FormatError> for Fault {
    fn from(error: FormatError) -> Self {
        match error {
            FormatError::TooLarge { .. } => Self::new(ErrorKind::TooLarge, error),
            _ => Self::new(ErrorKind::Damaged, error),
        }
    }
}

impl From<yarnflow_hadoop::ConfigError> for Fault {
    fn from(error: yarnflow_hadoop::ConfigError) -> Self {
        Self::new(ErrorKind::Configuration, error)
    }
}

/// Adds the operation and its path to a failure.
pub(crate) trait During<T> {
    fn during(self, action: &str, path: &StoragePath) -> Result<T, Error>;
}

impl<T, E: Into<Fault>> During<T> for Result<T, E> {
    fn during(self, action: &str, path: &StoragePath) -> Result<T, Error> {
        self.map_err(|error| error.into().during(action, path))
    }
}
