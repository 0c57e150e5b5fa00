//! What the coordinators say to each other, and the trait and timers that they share.
//!
//! Time is always an argument here, so a coordinator that uses only this crate has no socket and no
//! clock. `yarnflow-rpc` carries the messages.

mod coordinator;
mod error;
mod message;
mod time;
mod tombstones;

pub use coordinator::{Coordinator, Outbox};
pub use error::{MAX_MESSAGE_BYTES, RpcError};
pub use message::*;
pub use time::{Backoff, Heartbeats, Liveness, Timers};
pub use tombstones::Tombstones;
