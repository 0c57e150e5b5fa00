//! The `yarnflow` command, and the command line of a job's executable that is run directly.
//!
//! This crate is internal: what may be relied on is the command line itself. It parses arguments,
//! prints, and handles signals; everything else is done by `yarnflow-client`.
//!
//! Both functions are the whole of a `main`: they start a runtime and install signal handlers.

mod arguments;
mod console;
mod control;
mod failure;
mod gc;
mod inspect;
mod list;
#[cfg(test)]
mod manual_tests;
mod options;
mod preflight;
mod run;
mod signals;
mod spelling;
mod upgrade;

use std::process::ExitCode;

use clap::CommandFactory;

use crate::arguments::{Command, CommandLine};
use crate::console::Console;
use crate::failure::Failure;

/// Runs the `yarnflow` command.
pub fn main() -> ExitCode {
    execute(arguments::of_command(std::env::args_os().collect()))
}

/// Submits the current executable as a job. The options of `yarnflow run` are taken from the front
/// of its arguments, and the first other argument, or `--`, starts the job's own.
pub fn run_self() -> ExitCode {
    execute(arguments::of_job(std::env::args_os().collect()))
}

fn execute(line: Result<CommandLine, clap::Error>) -> ExitCode {
    let line = match line {
        Ok(line) => line,
        Err(usage) => {
            let _ = usage.print();
            return if usage.use_stderr() { ExitCode::FAILURE } else { ExitCode::SUCCESS };
        }
    };
    let mut console = Console::new(line.json);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = runtime.map_err(Failure::Setup).and_then(|runtime| {
        let outcome = runtime.block_on(dispatch(line, &mut console));
        // A host name that is still being resolved must not hold up the exit.
        runtime.shutdown_background();
        outcome
    });
    console.clear_progress();
    outcome.map_or_else(|failure| failure.report(&console), |()| ExitCode::SUCCESS)
}

async fn dispatch(line: CommandLine, console: &mut Console) -> Result<(), Failure> {
    match line.command {
        Command::Run(run) => run::run(run, &line.attach_with, console).await,
        Command::Check(run) => preflight::check(run, console).await,
        Command::Info(run) => preflight::info(run, console).await,
        Command::List(list) => list::list(list, console).await,
        Command::Status(job) => inspect::status(job, console).await,
        Command::Logs(logs) => inspect::logs(logs, console).await,
        Command::Secret(secret) => inspect::secret(secret, console).await,
        Command::Upgrade(upgrade) => upgrade::upgrade(upgrade, console).await,
        Command::Attach(attach) => run::attach(attach, &line.attach_with, console).await,
        Command::Cancel(cancel) => control::cancel(cancel, console).await,
        Command::Stop(stop) => control::stop(stop, console).await,
        Command::Savepoint(savepoint) => control::savepoint(savepoint, console).await,
        Command::Gc(gc) => gc::gc(gc, console).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut CommandLine::command(), "yarnflow", &mut script);
            console.relay(&script, &[]);
            Ok(())
        }
    }
}
