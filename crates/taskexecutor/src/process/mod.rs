//! The `main` functions of an executable that holds jobs.
//!
//! Unlike the rest of the crate they own the process: its arguments, its log and its signals.

mod monitored;
mod plan;
mod trial;
mod worker;

use std::env;
use std::path::PathBuf;
use std::process::ExitCode;

use yarnflow_core::launch::{Role, exit};
use yarnflow_dataflow::runtime::Jobs;
use yarnflow_process::fail;

pub use plan::plan_main;
pub use worker::{local_main, yarn_main};

/// A process that was not started by a Yarnflow client or master.
#[derive(Debug, thiserror::Error)]
#[error(
    "this executable is started by Yarnflow; to run one of its jobs, use \
     `yarnflow run --job NAME -- ARGS`"
)]
struct Misuse;

/// All of a `taskexecutor` binary: plans or runs one of `jobs`, as its first argument says.
pub fn main(jobs: &Jobs) -> ExitCode {
    match env::args_os().nth(1).as_deref().and_then(Role::from_argument) {
        Some(Role::Plan) => plan_main(jobs),
        Some(Role::YarnTaskExecutor) => yarn_main(jobs),
        Some(Role::LocalTaskExecutor) => local_main(jobs),
        _ => fail(exit::STARTUP_FAILED, &Misuse),
    }
}

fn path_argument(position: usize) -> Result<PathBuf, Misuse> {
    env::args_os().nth(position).map(PathBuf::from).ok_or(Misuse)
}
