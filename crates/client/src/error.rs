//! The one error type.

use std::error::Error as StdError;
use std::fmt;

use serde::{Deserialize, Serialize};

/// The result of a call to this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. A job that ran and failed is no error: see [`JobResult`](crate::JobResult).
///
/// Its `Display` says what failed, and its [`source`](StdError::source) why. The alternate form,
/// `{:#}`, prints the whole chain on one line.
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    exit_code: Option<i32>,
    is_retryable: bool,
    source: Option<Box<dyn StdError + Send + Sync>>,
}

/// The kinds of [`Error`] that call for different handling.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting, an id, a path or Hadoop's configuration is wrong or missing.
    Configuration,
    /// An executable is missing, is no Yarnflow job, or is built for another system.
    Executable,
    /// The job's executable gave no plan: it refused its arguments, say, or printed its help.
    Planning,
    /// There is no usable Kerberos ticket, keytab or token, or the cluster does not accept it.
    Authentication,
    /// The user may not use a directory, a queue or a job.
    PermissionDenied,
    /// A directory is at its HDFS quota.
    QuotaExceeded,
    /// YARN, HDFS or the job refused the request for another reason that lasts.
    Refused,
    /// The request cannot be met at the moment: the queue holds too many applications, say, or a
    /// restart has interrupted a savepoint.
    Busy,
    /// The request does not fit what has become of the job: its key has state that would be
    /// discarded, say, or another upgrade is under way.
    Conflict,
    /// The job's key has had state, which cannot be found or read.
    StateLost,
    /// The application failed or was killed before its master answered. Or an upgrade has stopped
    /// the old job, and has ended with neither build running.
    NotStarted,
    /// The deployment's [timeout](crate::Job::deployment_timeout) passed, so it was undone. Its job
    /// may have started in the last moment.
    DeadlineExceeded,
    /// There is no such job or savepoint, or it has been forgotten.
    NotFound,
    /// The job has ended, so the request came too late.
    Ended,
    /// A savepoint could not be taken, for a reason that lasts and has no kind of its own.
    Savepoint,
    /// A job cannot start from the stored state: a state's type has changed, say.
    IncompatibleState,
    /// A service did not answer. This says nothing about the state of a job.
    Unreachable,
    /// Contact was lost during a deployment, so its job may have run, or may still start. Or an
    /// upgrade is still on record, and must be finished or rolled back.
    InDoubt,
    /// Something failed on this machine: its disk is full, say.
    Io,
}

impl ErrorKind {
    /// The name under which a record holds it.
    pub(crate) fn stored_name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().to_owned()
    }

    /// A later release may have stored a name that this one lacks.
    pub(crate) fn from_stored_name(name: &str) -> Self {
        serde_json::from_value(name.into()).unwrap_or(Self::Refused)
    }
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let (message, is_retryable) =
            (message.into(), matches!(kind, ErrorKind::Unreachable | ErrorKind::Busy));
        Self(Box::new(Details { kind, message, exit_code: None, is_retryable, source: None }))
    }

    /// An error of the same kind, which says `what` and has this one as its cause.
    pub(crate) fn during(self, what: impl Into<String>) -> Self {
        Self::new(self.kind(), what).retryable_if(self.is_retryable()).because(self)
    }

    pub(crate) fn retryable_if(mut self, is_retryable: bool) -> Self {
        self.0.is_retryable = is_retryable;
        self
    }

    /// An error that reads as `cause` does.
    pub(crate) fn wrap(kind: ErrorKind, cause: impl StdError) -> Self {
        Self::new(kind, yarnflow_core::describe(&cause))
    }

    pub(crate) fn because(mut self, cause: impl StdError + Send + Sync + 'static) -> Self {
        self.0.source = Some(Box::new(cause));
        self
    }

    pub(crate) fn with_exit_code(mut self, code: Option<i32>) -> Self {
        self.0.exit_code = code;
        self
    }

    /// What went wrong, for code that branches on it.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Whether the same call may succeed later, and repeating it is safe.
    ///
    /// A deployment that fails with such an error has left no application that could run.
    pub fn is_retryable(&self) -> bool {
        self.0.is_retryable
    }

    /// For [`ErrorKind::Planning`], the code with which the executable exited. It is 0 if the job
    /// had nothing to run, as after `--help`.
    pub fn exit_code(&self) -> Option<i32> {
        self.0.exit_code
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if f.alternate() {
            f.write_str(&yarnflow_core::describe(self))
        } else {
            f.write_str(&self.0.message)
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self:#}", self.0.kind)
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}

/// Turns the error of another crate into ours, and keeps it as the cause.
pub(crate) trait Explain<T> {
    fn context(self, kind: ErrorKind, what: impl fmt::Display) -> Result<T>;
}

impl<T, E: StdError + Send + Sync + 'static> Explain<T> for Result<T, E> {
    fn context(self, kind: ErrorKind, what: impl fmt::Display) -> Result<T> {
        self.map_err(|cause| Error::new(kind, what.to_string()).because(cause))
    }
}

pub(crate) fn hadoop_kind(error: &yarnflow_hadoop::Error) -> ErrorKind {
    use yarnflow_hadoop::{Error as Hadoop, RemoteErrorKind};
    match error {
        _ if error.is_unanswered() => ErrorKind::Unreachable,
        Hadoop::Config(_) | Hadoop::UnknownUser(_) | Hadoop::KeyStore { .. } => {
            ErrorKind::Configuration
        }
        Hadoop::Kerberos(_) | Hadoop::Authentication(_) | Hadoop::TokenFile { .. } => {
            ErrorKind::Authentication
        }
        _ => match error.remote_kind() {
            Some(RemoteErrorKind::AccessDenied) => ErrorKind::PermissionDenied,
            Some(RemoteErrorKind::InvalidToken) => ErrorKind::Authentication,
            Some(
                RemoteErrorKind::Busy | RemoteErrorKind::NotReady | RemoteErrorKind::NoDataNodes,
            ) => ErrorKind::Busy,
            Some(RemoteErrorKind::QuotaExceeded) => ErrorKind::QuotaExceeded,
            _ => ErrorKind::Refused,
        },
    }
}

pub(crate) fn storage_kind(error: &yarnflow_storage::Error) -> ErrorKind {
    use yarnflow_storage::ErrorKind as Storage;
    let cause = error.source().and_then(|cause| cause.downcast_ref::<yarnflow_hadoop::Error>());
    match error.kind() {
        Storage::PermissionDenied if let Some(cause) = cause => hadoop_kind(cause),
        // A NameNode that has answered would answer the same again.
        Storage::Other if let Some(cause) = cause.filter(|it| it.remote_kind().is_some()) => {
            hadoop_kind(cause)
        }
        Storage::NotFound => ErrorKind::NotFound,
        Storage::Configuration => ErrorKind::Configuration,
        Storage::PermissionDenied => ErrorKind::PermissionDenied,
        Storage::QuotaExceeded => ErrorKind::QuotaExceeded,
        Storage::TimedOut => ErrorKind::Unreachable,
        Storage::Other if error.path().is_local() => ErrorKind::Io,
        Storage::Other => ErrorKind::Unreachable,
        _ => ErrorKind::Refused,
    }
}

/// For `map_err`: a storage error as the cause of `what`.
pub(crate) fn in_storage(what: impl Into<String>) -> impl FnOnce(yarnflow_storage::Error) -> Error {
    |cause| Error::new(storage_kind(&cause), what).because(cause)
}
