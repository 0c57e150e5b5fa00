//! The master process of a Yarnflow job: the REST endpoint, the Dispatcher, and the entrypoints
//! that start them beside a ResourceManager, on YARN or on this machine.
//!
//! This crate is internal: depend on `yarnflow` or `yarnflow-client` instead.
//!
//! - Both entrypoints run the same components over the same gateways. They differ in their worker
//!   driver and in whom they tell that the job has ended.
//! - A job's end is published as a record before REST shows it or YARN hears of it.
//! - A job that has ended waits for no client, except briefly for one that asked for a savepoint.
//!
//! The two functions are a process's whole `main`: they install a subscriber and signal handlers.

mod clock;
mod dispatcher;
mod error;
mod local;
mod master;
mod monitor;
mod resource_manager;
mod rest;
mod sign_of_life;
mod single_container;
mod yarn;
mod zookeeper;

#[cfg(test)]
#[path = "../tests/support/mod.rs"]
mod support;

pub use local::local_main;
pub use yarn::yarn_main;
