//! The process that a client starts to get a job's graph.

use std::path::PathBuf;
use std::process::ExitCode;
use std::{env, fs, io};

use yarnflow_core::launch::{PlanRequest, SEALED_PROTOCOL_FILE, TRIAL_RESTORE_VAR, TRIAL_WARNING};
use yarnflow_dataflow::runtime::{Jobs, PlanError};
use yarnflow_process::fail;
use yarnflow_storage::Record;

use super::{Misuse, path_argument, trial};

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Misuse(#[from] Misuse),
    #[error("cannot read the request for a plan in {0}")]
    Request(PathBuf, #[source] io::Error),
    #[error("cannot write the job's graph to {0}")]
    Graph(PathBuf, #[source] io::Error),
    #[error(transparent)]
    Plan(#[from] PlanError),
    #[error(transparent)]
    Trial(yarnflow_dataflow::Error),
}

/// The `main` of [`Role::Plan`](yarnflow_core::launch::Role::Plan).
///
/// A [`clap::Error`] from the job, as for `--help`, ends the process as clap itself would.
pub fn plan_main(jobs: &Jobs) -> ExitCode {
    let Err(error) = plan(jobs) else { return ExitCode::SUCCESS };
    if let Error::Plan(PlanError::Job(cause)) = &error
        && let Some(usage) = cause.downcast_ref::<clap::Error>()
    {
        let _ = usage.print();
        return u8::try_from(usage.exit_code()).map_or(ExitCode::FAILURE, ExitCode::from);
    }
    fail(1, &error)
}

fn plan(jobs: &Jobs) -> Result<(), Error> {
    let (request, graph) = (path_argument(2)?, path_argument(3)?);
    let write = |bytes: &[u8]| fs::write(&graph, bytes).map_err(|e| Error::Graph(graph.clone(), e));
    // The empty file tells the client that this is a job, even if it only prints its help.
    write(&[])?;
    let marker = graph.with_file_name(SEALED_PROTOCOL_FILE);
    fs::write(&marker, []).map_err(|error| Error::Graph(marker, error))?;
    let read = || Ok(serde_json::from_slice::<PlanRequest>(&fs::read(&request)?)?);
    let parsed = read().map_err(|error| Error::Request(request.clone(), error))?;
    let executable = PathBuf::from(env::args_os().next().unwrap_or_default());
    let name = executable.file_name().unwrap_or_default().to_string_lossy();
    let plan = jobs.plan(&parsed, &name)?;
    if let Ok(savepoint) = env::var(TRIAL_RESTORE_VAR) {
        trial::try_restore(&plan, &parsed.config, &savepoint).map_err(Error::Trial)?;
    } else {
        plan.warnings().iter().for_each(|warning| eprintln!("{TRIAL_WARNING}{warning}"));
    }
    write(&plan.graph().encode())
}
