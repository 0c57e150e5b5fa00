//! What the end-to-end tests share: running the built executables as a person would, and looking at
//! what they did.
//!
//! This crate is internal. Every call blocks, and panics as an assertion would.
//!
//! Cargo builds only `test-jobs` for these tests. One that needs another executable is ignored by
//! default, as one that needs the testbed is; `cargo xtask test` provides both.

mod chaos;
#[cfg(feature = "kafka")]
mod chaos_on_hosts;
mod launch;
mod ledger;
mod output;
mod rest;
mod run;
mod service;
mod streaming;
#[cfg(feature = "kafka")]
mod topic;
mod words;

pub use chaos::chaos;
#[cfg(feature = "kafka")]
pub use chaos_on_hosts::{HostFault, chaos_on_hosts};
pub use launch::Launch;
pub use ledger::{assert_ledger_is_exact, assert_ledger_so_far};
pub use output::{hdfs_lines, local_lines};
pub use rest::{get, get_json, request, secret_of};
pub use run::{Ended, Run};
pub use service::Service;
pub use streaming::Streaming;
#[cfg(feature = "kafka")]
pub use topic::Topic;
pub use words::word_counts;
