//! The gateways between a job's master and its workers, where Flink has Akka.
//!
//! This crate is internal: depend on `yarnflow` or `yarnflow-client` instead.
//!
//! A [`Server`] queues each gateway's requests in an [`Inbox`]. An [`Endpoint`] feeds them to a
//! [`Coordinator`], and makes that state machine's [`Call`]s through a [`Client`].
//!
//! - A caller without the job's certificate gets nothing, and one of another epoch is refused.
//! - Every call has a deadline and ends exactly once, in a [`Reply`] or an [`RpcError`].
//! - The generated wire types stay in this crate.

pub mod process;

mod bind;
mod client;
mod coordinator;
mod endpoint;
mod error;
mod gateway;
mod message;
mod monitor;
mod server;
mod time;
mod tombstones;
mod trust;
mod unauthenticated;
mod wire;

pub use bind::{BindError, Bound, bind};
pub use client::Client;
pub use coordinator::{Coordinator, Outbox};
pub use endpoint::Endpoint;
pub use error::{MAX_MESSAGE_BYTES, RpcError};
pub use message::*;
pub use monitor::Monitored;
pub use server::{Inbox, Inboxes, Server};
pub use time::{Backoff, Heartbeats, Liveness, Timers};
pub use tombstones::Tombstones;
pub use trust::{Duplex, Stream, Trust};
pub use unauthenticated::UnauthenticatedConnections;
