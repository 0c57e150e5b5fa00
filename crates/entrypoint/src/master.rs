//! What a master is, wherever it runs: its ports, its Dispatcher and its ResourceManager.

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use tokio::sync::{oneshot, watch};
use yarnflow_core::config::{LogLevel, keys};
use yarnflow_core::launch::{CLIENT_STEPS_VAR, exit};
use yarnflow_core::{Config, Epoch, JobOutcome, JobResult, StartupStep, VERSION};
use yarnflow_jobmaster::Launch;
use yarnflow_process::LogFiles;
use yarnflow_resourcemanager::{Counts, ResourceManager};
use yarnflow_rpc::{Bound, Client, Inboxes, Server, Trust, bind};
use yarnflow_storage::{EpochDirectory, LaunchFiles, MasterAddress, Storage, StoragePath};
use yarnflow_yarn::{MasterContext, MasterPorts};

use crate::dispatcher::{self, Dispatcher, Journal, Mailbox};
use crate::error::Error;
use crate::monitor::Monitor;
use crate::resource_manager::{self, Driver};
use crate::rest::RestEndpoint;

/// Runs a master process, on one thread: coordinating a job is little work.
pub(crate) fn main(master: impl Future<Output = Result<JobOutcome, Error>>) -> ExitCode {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome = runtime.map_err(Error::Runtime).and_then(|runtime| {
        let outcome = runtime.block_on(master);
        runtime.shutdown_background();
        outcome
    });
    match outcome {
        Ok(JobOutcome::Finished | JobOutcome::Canceled) => ExitCode::from(exit::OK),
        Ok(JobOutcome::Failed(_)) => ExitCode::from(exit::JOB_FAILED),
        Err(error) => yarnflow_process::fail(error.exit_code(), &error),
    }
}

/// Reads the job's files, and opens the log with the version and the client's steps.
pub(crate) fn load(directory: &Path, level: LogLevel) -> Result<LaunchFiles, Error> {
    let files = LaunchFiles::load(directory);
    yarnflow_process::init_logging(
        files.as_ref().map_or(&Config::default(), |files| &files.config),
        level,
    );
    tracing::info!("Yarnflow {VERSION} master");
    log_client_steps(&std::env::var(CLIENT_STEPS_VAR).unwrap_or_default());
    Ok(files?)
}

fn log_client_steps(times: &str) {
    let steps = [
        (StartupStep::Plan, "built the JobGraph"),
        (StartupStep::Specify, "derived the ClusterSpecification"),
        (StartupStep::Deploy, "deployed the job's cluster"),
    ];
    let parse = |millis: &str| jiff::Timestamp::from_millisecond(millis.parse().ok()?).ok();
    for ((step, deed), time) in steps.into_iter().zip(times.split(',').map_while(parse)) {
        yarnflow_process::log_earlier_step(step, time, &format!("the client {deed}"));
    }
}

/// Where a master keeps what outlasts it.
pub(crate) struct Records {
    pub(crate) storage: Storage,
    /// The job's directory.
    pub(crate) directory: StoragePath,
    /// Where checkpoints are published.
    pub(crate) epoch_directory: StoragePath,
    /// Where the job's result is published.
    pub(crate) result: StoragePath,
    pub(crate) journal: Journal,
}

/// A master that listens, and has yet to run its job.
pub(crate) struct Master {
    files: LaunchFiles,
    trust: Trust,
    epoch: Epoch,
    rest: RestEndpoint,
    monitor: Arc<Monitor>,
    rest_address: String,
    pub(crate) ports: MasterPorts,
    pub(crate) gateways: Server,
    pub(crate) dispatcher: dispatcher::Handle,
    inboxes: Inboxes,
    mailbox: Mailbox,
    counts: watch::Sender<Counts>,
}

impl Master {
    /// Opens the REST endpoint and then the gateways, both on `host`.
    pub(crate) async fn listen(
        files: LaunchFiles,
        host: &str,
        epoch: Epoch,
        yarn: Option<&MasterContext>,
    ) -> Result<Self, Error> {
        let LaunchFiles { config, secret, graph } = &files;
        let trust = Trust::new(secret.clone(), config);
        let (dispatcher, mailbox) = dispatcher::Handle::new(graph);
        let (counts, workers) = watch::channel(Counts::default());
        let Bound { listener, address: rest_address, port: rest_port } =
            bind(host, config, &keys::REST_PORT).await?;
        let monitor =
            Arc::new(Monitor::new(graph, config, trust.clone(), LogFiles::take_charge(config)));
        let rest = RestEndpoint::start(
            listener,
            secret.clone(),
            dispatcher.clone(),
            workers,
            monitor.clone(),
            yarn.and_then(MasterContext::tokens).cloned(),
            yarn.map(MasterContext::web),
        )?;
        let bound = bind(host, config, &keys::MASTER_RPC_PORT).await?;
        let ports = MasterPorts { rest: rest_port, rpc: bound.port };
        let (gateways, inboxes) = Server::start(bound, trust.clone());
        StartupStep::StartEntrypoint.log(format_args!(
            "the entrypoint serves REST at {rest_address} and its gateways at {}",
            gateways.address()
        ));
        Ok(Self {
            files,
            trust,
            epoch,
            rest,
            monitor,
            rest_address,
            ports,
            gateways,
            dispatcher,
            inboxes,
            mailbox,
            counts,
        })
    }

    pub(crate) fn address(&self) -> MasterAddress {
        let (rest, gateways) = (self.rest_address.clone(), self.gateways.address().into());
        MasterAddress { rest, gateways, epoch: self.epoch }
    }

    pub(crate) fn config(&self) -> &Config {
        &self.files.config
    }

    /// Does what an earlier master had left to do when the job ended with `outcome`.
    pub(crate) async fn tidy(self, storage: Storage, at: &EpochDirectory, outcome: &JobOutcome) {
        let LaunchFiles { config, graph, .. } = self.files;
        yarnflow_jobmaster::sweep_leftovers(storage, graph, &config, at, outcome).await;
    }

    /// Runs the job on the driver's workers, publishes its result and releases them.
    pub(crate) async fn run(self, driver: Driver, records: Records) -> Result<Ended, Error> {
        let LaunchFiles { config, graph, .. } = self.files;
        let client = Client::new(self.trust, config.get(&keys::RPC_TIMEOUT));
        let (release_workers, job_ended) = oneshot::channel::<()>();
        let resource_manager = resource_manager::run(
            ResourceManager::new(&config, self.epoch),
            self.inboxes.resource_manager,
            client.clone(),
            driver,
            self.counts,
            async { job_ended.await.unwrap_or_default() },
        );
        let mut resource_manager = tokio::spawn(resource_manager);
        let launch = Launch {
            graph: Arc::new(graph),
            config,
            epoch: self.epoch,
            storage: records.storage,
            job_directory: records.directory.clone(),
            epoch_directory: records.epoch_directory,
            first_failure: records.journal.inherited_failure(),
            address: self.gateways.address().into(),
            inbox: self.inboxes.job_master,
            client,
        };
        let mut dispatcher = Dispatcher::start(launch, self.mailbox, records.journal);
        tokio::spawn(self.monitor.follow(dispatcher.job()));
        let result = tokio::select! {
            biased;
            result = dispatcher.supervise() => result,
            Err(error) = async {
                (&mut resource_manager).await.map_err(Error::Crashed)?.map_err(Error::Driver)
            } => return Err(error),
        };
        drop(release_workers);
        let result = dispatcher.conclude(result, &records.directory, &records.result).await?;
        Ok(Ended { result, rest: self.rest, _gateways: self.gateways })
    }
}

/// A master whose job has ended. It still answers.
pub(crate) struct Ended {
    pub(crate) result: JobResult,
    rest: RestEndpoint,
    /// Open to the last, so that workers on their way out do not take the master for lost.
    _gateways: Server,
}

impl Ended {
    pub(crate) async fn close(self) -> JobOutcome {
        self.rest.close().await;
        self.result.outcome
    }
}
