//! Sorts the errors of YARN's backend into kinds.

use crate::error::{Error, ErrorKind, hadoop_kind, storage_kind};

pub(super) fn in_yarn(what: impl Into<String>) -> impl FnOnce(yarnflow_yarn::Error) -> Error {
    |cause| Error::new(kind(&cause), what).because(cause)
}

pub(super) fn kind(error: &yarnflow_yarn::Error) -> ErrorKind {
    use yarnflow_yarn::Error as Yarn;
    match error {
        Yarn::Hadoop(error) => hadoop_kind(error),
        Yarn::Token { source, .. } | Yarn::KmsToken { source, .. } => hadoop_kind(source),
        Yarn::Stalled(_) => ErrorKind::Unreachable,
        Yarn::Setting { .. } | Yarn::Read { .. } => ErrorKind::Configuration,
        Yarn::Storage(error) | Yarn::Fence(yarnflow_storage::FenceError::Storage(error)) => {
            storage_kind(error)
        }
        Yarn::Staging { source, .. } => storage_kind(source),
        Yarn::Changed(_) => ErrorKind::Executable,
        Yarn::UnknownApplication(_) => ErrorKind::NotFound,
        Yarn::QueueFull { .. } => ErrorKind::Busy,
        // YARN gives the reason for a rejection only as text.
        Yarn::Rejected { diagnostics, .. } if diagnostics.contains("does not have permission") => {
            ErrorKind::PermissionDenied
        }
        _ => ErrorKind::Refused,
    }
}
