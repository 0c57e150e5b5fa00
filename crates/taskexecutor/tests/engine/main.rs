//! Jobs on engines with real threads and loopback sockets. The tests play the master.

#![allow(clippy::unwrap_used, reason = "a test's fixtures fail it by panicking")]

mod checkpoints;
mod cluster;
mod flow;
mod probes;
