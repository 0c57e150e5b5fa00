//! Why a call failed.

use crate::{AllocationId, Epoch};

/// The largest request or reply. Task reports carry small state inline, so this is generous.
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;

/// A call that was refused or lost. A refusal arrives as the value that the receiver returned.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum RpcError {
    /// The caller is, or follows, a master that this one has replaced.
    #[error("the master of epoch {0} has taken over")]
    StaleEpoch(Epoch),
    /// The receiver cannot answer now. A later call may succeed.
    #[error("the receiver is not ready: {0}")]
    NotReady(String),
    /// The caller has to register first.
    #[error("the caller is not registered")]
    UnknownCaller,
    /// The ResourceManager has given the calling worker up. It should exit.
    #[error("the worker was released")]
    Released,
    /// The worker holds no such lease.
    #[error("the worker has no slot {0}")]
    UnknownSlot(AllocationId),
    /// The message makes no sense to its receiver.
    #[error("malformed message: {0}; are master and workers built with the same Yarnflow?")]
    Malformed(String),
    /// The request or its reply exceeds [`MAX_MESSAGE_BYTES`].
    #[error("the message exceeds the limit of {} MiB", MAX_MESSAGE_BYTES >> 20)]
    TooLarge,
    /// No connection could be made, or it broke. The request may have been handled.
    #[error("the connection failed: {0}")]
    Unreachable(String),
    /// No reply came in time. The request may have been handled.
    #[error("no reply came within `pekko.ask.timeout`")]
    Timeout,
}
