//! The `main` function of a job's executable, which lets one file play every role.

use std::ffi::OsString;
use std::process::ExitCode;
use std::{env, fmt, iter};

use clap::Parser;
use yarnflow_core::launch::Role;
use yarnflow_dataflow::{Environment, Result, runtime};

/// Runs an executable that holds one job.
///
/// Started by a person, the executable submits itself: to a cluster on this machine, or with
/// `-t yarn-per-job` to YARN. It takes the options of `yarnflow run`, and then the job's own, which
/// `job` gets as `A`. Started by that cluster, the same executable is its master or a worker.
///
/// Call it first thing in `main`, and return what it returns.
pub fn main<A: Parser + 'static>(
    job: impl Fn(&Environment, A) -> Result<()> + Send + Sync + 'static,
) -> ExitCode {
    let program = env::args_os().next().unwrap_or_default();
    play_role(&runtime::Jobs::single(parsing(program, job)))
}

/// The arguments of a job that takes none.
#[derive(Debug, Clone, Copy, Parser)]
#[command(about = None, long_about = None)]
#[non_exhaustive]
pub struct NoArgs {}

/// Several named jobs in one executable: a `taskexecutor` of a team's own.
///
/// Put it beside `yarnflow`, or name it in `yarnflow.taskexecutor.executable`, and
/// `yarnflow run --job NAME -- ARGS` runs one of them.
///
/// ```no_run
/// use yarnflow::{Jobs, NoArgs};
///
/// fn main() -> std::process::ExitCode {
///     Jobs::new()
///         .job("greet", |env, _: NoArgs| {
///             env.iter(["hello".to_owned()]).print();
///             Ok(())
///         })
///         .main()
/// }
/// ```
#[derive(Default)]
pub struct Jobs(runtime::Jobs);

impl Jobs {
    /// No jobs yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a job, which gets its arguments as `A`.
    #[must_use]
    pub fn job<A: Parser + 'static>(
        self,
        name: &str,
        job: impl Fn(&Environment, A) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self(self.0.named(name, parsing(name.into(), job)))
    }

    /// As [`main`], for these jobs.
    pub fn main(self) -> ExitCode {
        play_role(&self.0)
    }
}

impl fmt::Debug for Jobs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Jobs").finish_non_exhaustive()
    }
}

/// Makes `job` take raw arguments. Usage messages call it `program`.
fn parsing<A: Parser>(
    program: OsString,
    job: impl Fn(&Environment, A) -> Result<()>,
) -> impl Fn(&Environment, &[OsString]) -> Result<()> {
    move |env, args| job(env, A::try_parse_from(iter::once(&program).chain(args))?)
}

fn play_role(jobs: &runtime::Jobs) -> ExitCode {
    match env::args_os().nth(1).and_then(|argument| Role::from_argument(&argument)) {
        None => yarnflow_cli::run_self(),
        Some(Role::Plan) => yarnflow_taskexecutor::plan_main(jobs),
        Some(Role::YarnEntrypoint) => yarnflow_entrypoint::yarn_main(),
        Some(Role::YarnTaskExecutor) => yarnflow_taskexecutor::yarn_main(jobs),
        Some(Role::LocalEntrypoint) => yarnflow_entrypoint::local_main(),
        Some(Role::LocalTaskExecutor) => yarnflow_taskexecutor::local_main(jobs),
    }
}
