//! What the end-to-end tests share: running the built executables as a person would, and looking at
//! what they did.
//!
//! This crate is internal. Every call blocks, and panics as an assertion would.
//!
//! Cargo builds only `test-jobs` for these tests. One that needs another executable is ignored by
//! default, as one that needs the testbed is; `cargo xtask test` provides both.

mod chaos;
mod launch;
mod ledger;
mod output;
mod rest;
mod run;
mod streaming;

pub use chaos::chaos;
pub use launch::Launch;
pub use ledger::{assert_ledger_is_exact, assert_ledger_so_far};
pub use output::{hdfs_lines, local_lines};
pub use rest::{get, get_json, request};
pub use run::{Ended, Run};
pub use streaming::Streaming;
