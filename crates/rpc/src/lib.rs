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
//!
//! [`Call`]: yarnflow_core::protocol::Call
//! [`Coordinator`]: yarnflow_core::protocol::Coordinator
//! [`Reply`]: yarnflow_core::protocol::Reply
//! [`RpcError`]: yarnflow_core::protocol::RpcError

mod bind;
mod client;
mod endpoint;
mod gateway;
mod inbox;
mod monitor;
mod server;
mod trust;
mod unauthenticated;
mod wire;

pub use bind::{BindError, Bound, bind};
pub use client::Client;
pub use endpoint::Endpoint;
pub use inbox::Inbox;
pub use monitor::Monitored;
pub use server::{Inboxes, Server};
pub use trust::{Duplex, Stream, Trust};
pub use unauthenticated::UnauthenticatedConnections;
