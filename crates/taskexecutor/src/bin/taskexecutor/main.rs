//! The stock worker, with named jobs that a service can run without a compiler.

mod wordcount;

use std::process::ExitCode;

use yarnflow_dataflow::runtime::Jobs;

fn main() -> ExitCode {
    yarnflow_taskexecutor::main(&Jobs::new().named("wordcount", wordcount::job))
}
