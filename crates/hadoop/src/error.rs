use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, io};

use crate::{Address, ConfigError, KerberosError};

/// Why a Hadoop service could not be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The site configuration is at fault.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The process runs under an account that has no name.
    #[error("cannot tell the name of the current user; set HADOOP_USER_NAME")]
    UnknownUser(#[source] io::Error),
    /// A credentials file is damaged.
    #[error("not a valid Hadoop credentials file: {0}")]
    Credentials(&'static str),
    /// A token file cannot be read, or lacks a token.
    #[error("cannot use the token file {}", file.display())]
    TokenFile {
        /// The file.
        file: PathBuf,
        /// Why the file cannot be used.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    /// A store of certificates cannot be read.
    #[error("cannot use the key store {}", file.display())]
    KeyStore {
        /// The file.
        file: PathBuf,
        /// Why the store cannot be used.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    /// We have no usable ticket.
    #[error(transparent)]
    Kerberos(#[from] KerberosError),
    /// The server threw an exception.
    #[error(transparent)]
    Remote(#[from] RemoteError),
    /// No address of the service gave an answer in time. The call may have taken effect.
    #[error(
        "no answer from the {service} at {} in {waited:.1?}; check the address and that it runs",
        addresses.iter().map(Address::to_string).collect::<Vec<_>>().join(" or ")
    )]
    Unreachable {
        /// The service, in words.
        service: &'static str,
        /// All addresses that were tried.
        addresses: Vec<Address>,
        /// For how long.
        waited: Duration,
        /// The last failure.
        source: Box<Error>,
    },
    /// One connection broke or timed out.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// A message breaks the rules of Hadoop's IPC.
    #[error("Hadoop IPC failed: {0}")]
    Protocol(String),
    /// The server and we found no way to trust each other.
    #[error("cannot authenticate with Hadoop: {0}")]
    Authentication(String),
    /// A DataNode did not store or deliver a block.
    #[error("the DataNode at {address} failed: {reason}")]
    DataNode {
        /// The DataNode.
        address: Address,
        /// What happened.
        reason: String,
    },
    /// A file in HDFS cannot be read or written, for a reason that no single server gave.
    #[error("{0}")]
    File(String),
    /// A file or a service has a feature that we lack.
    #[error("{0}")]
    Unsupported(String),
}

impl Error {
    /// What the server threw, if it threw.
    pub fn remote_kind(&self) -> Option<RemoteErrorKind> {
        match self {
            Self::Remote(remote) => Some(remote.kind()),
            _ => None,
        }
    }

    /// Whether a server, or the KDC, gave no answer.
    pub fn is_unanswered(&self) -> bool {
        matches!(
            self,
            Self::Unreachable { .. }
                | Self::Io(_)
                | Self::Kerberos(KerberosError::SilentKdc { .. })
        )
    }

    /// Whether the same call may succeed later, or at another address.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self, Self::Io(_))
            || self.is_busy()
            || self.remote_kind() == Some(RemoteErrorKind::NotReady)
    }

    /// Whether a server and we did not get as far as a call, which tells nothing about the others.
    pub(crate) fn is_refused_connection(&self) -> bool {
        const CLASSES: [&str; 4] =
            ["AuthorizationException", "GSSException", "InvalidToken", "SaslException"];
        match self {
            Self::Remote(remote) => CLASSES.contains(&remote.simple_class()),
            Self::Kerberos(error) => matches!(error, KerberosError::Service { .. }),
            other => matches!(other, Self::Authentication(_) | Self::Protocol(_)),
        }
    }

    /// Whether the right server has asked for the call to be made again later.
    pub(crate) fn is_busy(&self) -> bool {
        self.remote_kind() == Some(RemoteErrorKind::Busy)
    }
}

/// A Java exception.
#[derive(Clone, Debug, thiserror::Error)]
pub struct RemoteError {
    class: String,
    message: String,
}

/// The exceptions that callers tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RemoteErrorKind {
    /// The server is a standby, or is still starting.
    NotReady,
    /// The server is overloaded or in safe mode, or waits for a DataNode's report.
    Busy,
    /// The NameNode has found too few DataNodes for a block.
    NoDataNodes,
    /// The file, or its directory, does not exist.
    FileNotFound,
    /// The file's name is taken.
    FileExists,
    /// The user may not do this.
    AccessDenied,
    /// The directory is at its quota of names or of space.
    QuotaExceeded,
    /// The token is unknown or has expired.
    InvalidToken,
    /// The ResourceManager does not know the application.
    ApplicationNotFound,
    /// The ResourceManager has restarted, and the master must register again.
    NotRegistered,
    /// An earlier registration succeeded, though its reply was lost.
    AlreadyRegistered,
    /// The scheduler grants no container of that size or label in this queue.
    InvalidAsk,
    /// Any other.
    Other,
}

impl RemoteError {
    /// Drops the stack frames from the message: they are in the server's log.
    pub fn new(class: String, message: &str) -> Self {
        let is_frame = |line: &&str| line.starts_with("\tat ") || line.starts_with("\t... ");
        let lines: Vec<_> = message.lines().filter(|line| !is_frame(line)).collect();
        Self { class, message: lines.join("\n").trim().to_owned() }
    }

    /// What kind of exception this is.
    pub fn kind(&self) -> RemoteErrorKind {
        match self.simple_class() {
            "StandbyException" | "ObserverRetryOnActiveException" | "NMNotYetReadyException" => {
                RemoteErrorKind::NotReady
            }
            "RetriableException" | "SafeModeException" | "NotReplicatedYetException" => {
                RemoteErrorKind::Busy
            }
            "IOException" if self.message.contains(" could only be ") => {
                RemoteErrorKind::NoDataNodes
            }
            "FileNotFoundException" => RemoteErrorKind::FileNotFound,
            "FileAlreadyExistsException" | "AlreadyBeingCreatedException" => {
                RemoteErrorKind::FileExists
            }
            "AccessControlException" | "AuthorizationException" => RemoteErrorKind::AccessDenied,
            class if class.starts_with("Quota") || class.ends_with("QuotaExceededException") => {
                RemoteErrorKind::QuotaExceeded
            }
            "InvalidToken" => RemoteErrorKind::InvalidToken,
            "ApplicationNotFoundException" => RemoteErrorKind::ApplicationNotFound,
            "ApplicationMasterNotRegisteredException" => RemoteErrorKind::NotRegistered,
            "InvalidApplicationMasterRequestException"
                if self.message.contains("already registered") =>
            {
                RemoteErrorKind::AlreadyRegistered
            }
            "InvalidResourceRequestException" | "InvalidLabelResourceRequestException" => {
                RemoteErrorKind::InvalidAsk
            }
            _ => RemoteErrorKind::Other,
        }
    }

    pub(crate) fn simple_class(&self) -> &str {
        self.class.rsplit(['.', '$']).next().unwrap_or_default()
    }
}

impl fmt::Display for RemoteError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.message, self.simple_class())
    }
}
