//! Sorts the errors of hdfs-native and of `yarnflow-hadoop` into one set of causes.

use hdfs_native::HdfsError;
use yarnflow_core::config::keys;
use yarnflow_core::describe;
use yarnflow_hadoop::{Error, RemoteError, RemoteErrorKind};

use crate::ErrorKind;
use crate::error::Fault;

const NO_CREDENTIALS: &str = "HDFS needs a Kerberos ticket or a token that has not expired";

/// Gives the exceptions back their classes, by which a call is or is not repeated.
pub(super) fn from_library(error: HdfsError) -> Error {
    let thrown = |class: &str, message: &str| RemoteError::new(class.into(), message).into();
    match error {
        HdfsError::FileNotFound(message) => thrown("FileNotFoundException", &message),
        HdfsError::AlreadyExists(message) => thrown("FileAlreadyExistsException", &message),
        HdfsError::PermissionDenied(message) => thrown("AccessControlException", &message),
        HdfsError::RPCError(class, message) | HdfsError::FatalRPCError(class, message) => {
            thrown(&class, &message)
        }
        HdfsError::IOError(error) => Error::Io(error),
        HdfsError::SASLError(reason) => Error::Authentication(reason),
        // Without a token that has a minute left, hdfs-native tries the default ticket cache.
        HdfsError::GSSAPIError(_, _, reason) => {
            Error::Authentication(format!("{NO_CREDENTIALS} ({reason})"))
        }
        HdfsError::NoSASLMechanism => Error::Authentication(NO_CREDENTIALS.into()),
        HdfsError::OperationFailed(reason) if reason.contains("libgssapi") => {
            Error::Authentication(NO_CREDENTIALS.into())
        }
        error => Error::Protocol(error.to_string()),
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let kind = match &error {
            _ if error.is_unanswered() => ErrorKind::TimedOut,
            Error::Remote(exception) => match exception.kind() {
                RemoteErrorKind::FileNotFound => {
                    return Fault::new(ErrorKind::NotFound, "no such file or directory");
                }
                RemoteErrorKind::QuotaExceeded => ErrorKind::QuotaExceeded,
                RemoteErrorKind::FileExists => ErrorKind::AlreadyExists,
                RemoteErrorKind::AccessDenied | RemoteErrorKind::InvalidToken => {
                    ErrorKind::PermissionDenied
                }
                _ => ErrorKind::Other,
            },
            Error::TokenFile { .. } => {
                let (cause, key) = (describe(&error), keys::KERBEROS_FILE_SYSTEMS.name());
                let advice = format!("{cause}; a job gets tokens for the clusters in `{key}`");
                return Fault::new(ErrorKind::Configuration, advice);
            }
            Error::Config(_) | Error::Unsupported(_) => ErrorKind::Configuration,
            Error::Authentication(_) | Error::Kerberos(_) => ErrorKind::PermissionDenied,
            _ => ErrorKind::Other,
        };
        Fault::new(kind, error)
    }
}
