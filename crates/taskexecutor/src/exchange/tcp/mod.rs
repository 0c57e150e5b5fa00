//! Channels between workers.
//!
//! All channels from one worker to another share one connection. After the [`handshake`], batches
//! and events flow one way in [`frame`]s, and credit the other. A batch is sent only against
//! credit, so the receiver always has room for it and never stops reading.

mod frame;
#[cfg(any(test, feature = "fuzzing"))]
mod fuzzing;
mod handshake;
mod inbound;
mod outbound;
mod port;
#[cfg(test)]
mod tests;

use std::io;
use std::time::Duration;

use yarnflow_core::{Attempt, Epoch};

#[cfg(any(test, feature = "fuzzing"))]
pub use fuzzing::data_frames;
pub(crate) use inbound::{CreditReturns, Inbound};
pub(crate) use outbound::{Outbound, Outbox};
pub use port::DataPort;
pub(crate) use port::Links;

/// One attempt of one master. A connection belongs to exactly one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Session {
    pub(crate) epoch: Epoch,
    pub(crate) attempt: Attempt,
}

/// Why a connection ended. None ends by itself while its tasks run.
#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Io(io::Error),
    #[error("the peer closed it")]
    Closed,
    #[error("the peer was silent for {0:?}")]
    Silent(Duration),
    #[error("the peer does not know the job's secret")]
    Unauthenticated,
    #[error("the peer sent {0}")]
    Protocol(&'static str),
}

impl Error {
    /// Whether the network may be the cause. A peer that ends a connection was reached.
    fn is_unreachable(&self) -> bool {
        use io::ErrorKind::{ConnectionRefused, HostUnreachable, NetworkUnreachable, TimedOut};
        match self {
            Self::Silent(_) => true,
            Self::Io(error) => [ConnectionRefused, HostUnreachable, NetworkUnreachable, TimedOut]
                .contains(&error.kind()),
            Self::Closed | Self::Unauthenticated | Self::Protocol(_) => false,
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::Closed,
            _ => Self::Io(error),
        }
    }
}

/// Gives a peer `limit` to do its part of `operation`.
async fn within<T, E: Into<Error>>(
    limit: Duration,
    operation: impl Future<Output = Result<T, E>>,
) -> Result<T, Error> {
    let outcome = tokio::time::timeout(limit, operation).await;
    outcome.map_err(|_| Error::Silent(limit))?.map_err(Into::into)
}
