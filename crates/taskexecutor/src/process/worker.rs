//! The worker process, on YARN or on this machine.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};
use std::{env, io};

use tokio::runtime::{self, Runtime};
use tokio::sync::mpsc;
use yarnflow_core::config::{LogLevel, keys};
use yarnflow_core::graph::SlotLayout;
use yarnflow_core::launch::{
    ATTEMPT_LIMIT_VAR, BESIDE_MASTER_ARGUMENT, EPOCH_VAR, JOB_DIRECTORY_VAR, MASTER_VAR,
    NODE_HOST_VAR, WORKER_ID_VAR, exit,
};
use yarnflow_core::protocol::WorkerInfo;
use yarnflow_core::task::{Deployment, Directive, TaskReport};
use yarnflow_core::{Config, Epoch, ParseIdError, VERSION, WorkerId};
use yarnflow_dataflow::runtime::{Jobs, Plan, PlanError};
use yarnflow_process::{LogFiles, fail, init_logging, sigterm, stdin_closed};
use yarnflow_rpc::{BindError, Client, Server, Trust, bind};
use yarnflow_storage::{JobDirectory, LaunchFiles, PathError, Storage, StoragePath, Tokens};
use yarnflow_yarn::AttemptClient;

use super::{Misuse, monitored, path_argument};
use crate::control::{self, Exit, LeaderRetrieval, Master, TaskExecutor, TaskRunner, WatchIo};
use crate::{DataPort, Engine, Execution};

/// How long cancelled tasks get to drop their sinks before the process ends. YARN waits only
/// 250 ms after its SIGTERM, but that is its own to enforce.
const GRACE: Duration = Duration::from_secs(1);
/// The runtime only moves bytes, so a few threads serve many slots.
const SLOTS_PER_IO_THREAD: u32 = 4;
const MAX_IO_THREADS: u32 = 4;

/// Why the process ends otherwise than it should.
#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Misuse(#[from] Misuse),
    #[error("cannot read the environment variable {0}")]
    Variable(&'static str, #[source] env::VarError),
    #[error("the environment variable {EPOCH_VAR} is invalid")]
    Epoch(#[from] ParseIdError),
    #[error("the environment variable {JOB_DIRECTORY_VAR} is invalid")]
    JobDirectory(#[from] PathError),
    #[error(transparent)]
    LaunchFiles(#[from] yarnflow_storage::Error),
    #[error("cannot set up the worker's threads and signals")]
    Runtime(#[from] io::Error),
    #[error("the worker cannot open its ports, of which those that share a node need a range")]
    Bind(#[from] BindError),
    #[error(transparent)]
    Tokens(yarnflow_storage::Error),
    #[error(transparent)]
    WrongPlan(#[from] PlanError),
    #[error(transparent)]
    Control(Exit),
    #[error("the worker was stopped by SIGTERM")]
    Terminated,
}

impl Error {
    fn code(&self) -> u8 {
        match self {
            Self::WrongPlan(_) => exit::WRONG_PLAN,
            Self::Control(exit) => exit.code(),
            Self::Tokens(_) => exit::FATAL,
            _ => exit::STARTUP_FAILED,
        }
    }
}

/// Where the worker runs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Site {
    Yarn,
    Local,
}

/// The `main` of [`Role::YarnTaskExecutor`](yarnflow_core::launch::Role::YarnTaskExecutor).
pub fn yarn_main(jobs: &Jobs) -> ExitCode {
    conclude(run(jobs, Site::Yarn))
}

/// The `main` of [`Role::LocalTaskExecutor`](yarnflow_core::launch::Role::LocalTaskExecutor).
pub fn local_main(jobs: &Jobs) -> ExitCode {
    conclude(run(jobs, Site::Local))
}

fn conclude(outcome: Result<(), Error>) -> ExitCode {
    match outcome {
        Ok(()) => ExitCode::from(exit::OK),
        // That is how YARN ends every worker of a job that is over, and the log has it already.
        Err(Error::Terminated) => ExitCode::from(exit::TERMINATED),
        Err(error) => fail(error.code(), &error),
    }
}

fn run(jobs: &Jobs, site: Site) -> Result<(), Error> {
    let launch = Launch::read(site)?;
    let LaunchFiles { config, graph, .. } = &launch.files;
    init_logging(config, if site == Site::Yarn { LogLevel::Info } else { LogLevel::Warn });
    tracing::info!("Yarnflow {VERSION} worker {} of job {} starts", launch.id, graph.id);

    let runtime = build_runtime(config)?;
    let terminated = runtime.block_on(async { sigterm() })?;
    let plan = jobs.rebuild(graph, config)?;
    let is_child = site == Site::Local
        || env::args_os().nth(2).is_some_and(|argument| argument == BESIDE_MASTER_ARGUMENT);
    let stop = async {
        tokio::select! {
            () = terminated => Err(Error::Terminated),
            () = async { stdin_closed().await }, if is_child => Ok(()),
        }
    };
    let outcome = runtime.block_on(serve(launch, plan, stop));
    // Dropping the runtime would wait for a write that hangs.
    runtime.shutdown_background();
    outcome
}

fn build_runtime(config: &Config) -> io::Result<Runtime> {
    let slots = config.get(&keys::SLOTS_PER_WORKER).get();
    let threads = slots.div_ceil(SLOTS_PER_IO_THREAD).min(MAX_IO_THREADS);
    runtime::Builder::new_multi_thread().worker_threads(threads as usize).enable_all().build()
}

/// What the worker was started with.
struct Launch {
    site: Site,
    directory: PathBuf,
    files: LaunchFiles,
    id: WorkerId,
    host: String,
    master: Master,
    /// Where later masters say where they are.
    job_directory: Option<StoragePath>,
    /// Set if the worker is to watch its master.
    attempt_limit: Option<u32>,
}

impl Launch {
    fn read(site: Site) -> Result<Self, Error> {
        let variable = |name| env::var(name).map_err(|error| Error::Variable(name, error));
        let (directory, host) = match site {
            Site::Yarn => (PathBuf::from("."), variable(NODE_HOST_VAR)?),
            Site::Local => (path_argument(2)?, "127.0.0.1".to_owned()),
        };
        let master =
            Master { address: variable(MASTER_VAR)?, epoch: variable(EPOCH_VAR)?.parse()? };
        let id = WorkerId(variable(WORKER_ID_VAR)?);
        let job_directory = variable(JOB_DIRECTORY_VAR).ok().filter(|_| site == Site::Yarn);
        let job_directory = job_directory.as_deref().map(StoragePath::parse).transpose()?;
        let attempt_limit = variable(ATTEMPT_LIMIT_VAR).ok().and_then(|limit| limit.parse().ok());
        let files = LaunchFiles::load(&directory)?;
        Ok(Self { site, files, directory, id, host, master, job_directory, attempt_limit })
    }
}

/// Works for the master until it releases this worker, or until `stop` completes.
async fn serve(
    launch: Launch,
    plan: Plan,
    stop: impl Future<Output = Result<(), Error>>,
) -> Result<(), Error> {
    let Launch { site, directory, files, id, host, master, job_directory, attempt_limit } = launch;
    let LaunchFiles { config, secret, graph } = files;
    let trust = Trust::new(secret, &config);
    let data = bind(&host, &config, &keys::WORKER_DATA_PORT).await?;
    let gateway = bind(&host, &config, &keys::WORKER_RPC_PORT).await?;
    let (server, inboxes) = Server::start(gateway, trust.clone());
    let me = WorkerInfo { id, address: server.address().to_owned(), data_address: data.address };
    tracing::info!("the gateway is at {}, the data port at {}", me.address, me.data_address);

    let id = me.id.clone();
    let logs = match site {
        Site::Yarn => LogFiles::take_charge(&config),
        // Its streams are its master's.
        Site::Local => LogFiles::default(),
    };
    let client = Client::new(trust.clone(), config.get(&keys::RPC_TIMEOUT));
    let mut executor =
        TaskExecutor::new(&config, me, master, SlotLayout::of(&graph), Instant::now());
    let storage = match site {
        Site::Yarn => Storage::in_container(&directory),
        Site::Local => Storage::for_local_job(&config),
    };
    let job_directory = job_directory.map(|path| JobDirectory::new(storage.clone(), path));
    let starts = match site {
        Site::Yarn => job_directory.clone(),
        Site::Local => Some(JobDirectory::new(storage.clone(), StoragePath::local(&directory)?)),
    };
    let leader_retrieval = LeaderRetrieval::new(&config, job_directory.clone());
    let yarn = attempt_limit.map(|limit| AttemptClient::new(&directory, &config, limit));
    let watch = job_directory.zip(yarn).map(|(directory, yarn)| WatchIo::new(directory, yarn));
    if watch.is_some() {
        executor = executor.watching_master(&config);
    }
    let tokens = Tokens::follow(storage.clone());
    // Only a container has a limit.
    let memory_limit = (site == Site::Yarn).then(|| config.get(&keys::WORKER_MEMORY));
    let engine = Engine::new(plan, storage, config)
        .with_job_directory(starts)
        .with_memory_limit(memory_limit)
        .with_port(DataPort::serve(data.listener, trust));
    server.show(monitored::Worker { id, meters: engine.meters().clone(), logs });
    let (reports, reported) = mpsc::unbounded_channel();
    let mut tasks = Tasks { engine, reports, execution: None };
    let outcome = tokio::select! {
        outcome = stop => outcome,
        error = tokens, if site == Site::Yarn => Err(Error::Tokens(error)),
        exit = control::run(executor, inboxes.task_executor, client, leader_retrieval, watch, reported, &mut tasks) => {
            tracing::info!("{exit}");
            if exit.code() == exit::OK { Ok(()) } else { Err(Error::Control(exit)) }
        }
    };
    tasks.execution = None;
    let _ = tokio::time::timeout(GRACE, tasks.engine.idle()).await;
    outcome
}

/// The engine, as the slot protocol drives it.
struct Tasks {
    engine: Engine,
    reports: mpsc::UnboundedSender<TaskReport>,
    execution: Option<Execution>,
}

impl TaskRunner for Tasks {
    fn start(&mut self, epoch: Epoch, deployment: Deployment, directive: Directive) {
        let reports = self.reports.clone();
        let report = move |report| drop(reports.send(report));
        self.execution = Some(self.engine.deploy(epoch, deployment, directive, report));
    }

    fn direct(&mut self, directive: Directive) {
        if let Some(execution) = &self.execution {
            execution.direct(directive);
        }
    }
}
