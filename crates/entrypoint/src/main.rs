//! The stock master. A `JobGraph` is pure data, so it serves any job.

use std::process::ExitCode;

use yarnflow_core::VERSION;
use yarnflow_core::launch::{Role, exit};

fn main() -> ExitCode {
    match std::env::args_os().nth(1).and_then(|argument| Role::from_argument(&argument)) {
        Some(Role::YarnEntrypoint) => yarnflow_entrypoint::yarn_main(),
        Some(Role::LocalEntrypoint) => yarnflow_entrypoint::local_main(),
        _ => {
            eprintln!(
                "error: this is the master of Yarnflow {VERSION} and can play no other role; \
                 start a job with `yarnflow run`"
            );
            ExitCode::from(exit::STARTUP_FAILED)
        }
    }
}
