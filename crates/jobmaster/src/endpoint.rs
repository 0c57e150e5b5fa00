//! The one task that owns a [`JobMaster`] and performs its effects.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;
use yarnflow_core::protocol::JobMasterRequest;
use yarnflow_core::{Config, Epoch, Failure, FailureKind, JobGraph};
use yarnflow_rpc::{Client, Endpoint, Inbox};
use yarnflow_storage::{Storage, StoragePath};

use crate::handle::Command;
use crate::store::Store;
use crate::{
    Effect, Event, JobHandle, JobMaster, JobReport, Recovery, RequestId, SavepointAnswer,
    SavepointRequest, Setup,
};

/// What a job needs in order to run.
pub struct Launch {
    /// The job, validated.
    pub graph: Arc<JobGraph>,
    /// Its configuration.
    pub config: Config,
    /// This master's epoch.
    pub epoch: Epoch,
    /// The `host:port` of the master's gateways.
    pub address: String,
    /// The requests to the JobMaster's gateway.
    pub inbox: Inbox<JobMasterRequest>,
    /// Calls the other gateways.
    pub client: Client,
    /// Reaches checkpoints and savepoints.
    pub storage: Storage,
    /// An existing directory that lasts as long as the job, and that the caller then removes. It
    /// holds the checkpoints unless the configuration names a place for them.
    pub job_directory: StoragePath,
    /// The existing directory that a later master would take over. Checkpoints are published in
    /// it, and the job resumes from those that it already holds.
    pub epoch_directory: StoragePath,
    /// The first failure that an earlier master recorded.
    pub first_failure: Option<Failure>,
}

/// Starts the job on the current tokio runtime. Its endpoint lives as long as any handle.
///
/// Whatever keeps the job from starting is reported as its result.
pub fn start(launch: Launch) -> JobHandle {
    let Launch { graph, config, epoch, address, inbox, client, storage, .. } = launch;
    let Launch { job_directory, epoch_directory, first_failure, .. } = launch;
    let mut store =
        Store::new(storage.clone(), graph.clone(), &config, job_directory, epoch_directory);
    let located = store.locate(&config).map_err(|error| {
        Failure::new(FailureKind::Unrecoverable, format!("the job cannot start: {error}"))
    });
    let (job, checkpoints, seed) = (graph.id, store.root().clone(), fastrand::u64(..));
    let setup = Setup { graph, config, epoch, address, checkpoints, seed };
    let master = JobMaster::new(setup, Instant::now().into_std());
    let (reports, watched) = watch::channel(master.report());
    let (commands, received) = mpsc::unbounded_channel();
    let mut driver = Driver {
        endpoint: Endpoint::new(master, inbox, client),
        store: Arc::new(store),
        io: JoinSet::new(),
        reports,
        waiting: BTreeMap::new(),
        requests: 0,
    };
    let store = driver.store.clone();
    driver.io.spawn(async move {
        Event::Recovered(match located {
            Ok(()) => store.recover().await.map(|found| Recovery { first_failure, ..found }),
            Err(failure) => Err(failure),
        })
    });
    let store = driver.store.clone();
    tokio::spawn(driver.run(received));
    JobHandle::new(job, storage, store, commands, watched)
}

struct Driver {
    endpoint: Endpoint<JobMaster>,
    store: Arc<Store>,
    /// Storage operations, each of which ends in an event.
    io: JoinSet<Event>,
    reports: watch::Sender<JobReport>,
    waiting: BTreeMap<RequestId, oneshot::Sender<SavepointAnswer>>,
    requests: u64,
}

impl Driver {
    async fn run(mut self, mut commands: mpsc::UnboundedReceiver<Command>) {
        loop {
            tokio::select! {
                command = commands.recv() => match command {
                    Some(command) => self.obey(command),
                    None => return,
                },
                Some(ended) = self.io.join_next() => self.endpoint.handle(
                    // Only dropping the driver aborts an operation, so this is a panic passed on.
                    ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())),
                ),
                effect = self.endpoint.next_effect() => self.perform(effect),
            }
        }
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Cancel => self.endpoint.handle(Event::Cancel),
            Command::Savepoint { target, mode, answer } => {
                self.requests += 1;
                let id = RequestId(self.requests);
                self.waiting.insert(id, answer);
                self.endpoint.handle(Event::Savepoint(SavepointRequest { id, target, mode }));
            }
            Command::Inspect(answer) => drop(answer.send(self.endpoint.coordinator().inspect())),
            Command::CleanUp(done) => {
                let Some(sweep) = self.endpoint.coordinator().last_sweep() else { return };
                let (store, earlier) = (self.store.clone(), std::mem::take(&mut self.io));
                self.io.spawn(async move {
                    earlier.join_all().await;
                    store.sweep_last(&sweep).await;
                    drop(done);
                    Event::Swept
                });
            }
        }
    }

    fn perform(&mut self, effect: Effect) {
        let store = self.store.clone();
        match effect {
            Effect::Report(report) => {
                self.reports.send_replace(*report);
            }
            Effect::Publish(publication) => {
                let id = publication.checkpoint.id;
                self.io
                    .spawn(async move { Event::Published(id, store.publish(publication).await) });
            }
            Effect::Sweep(sweep) => {
                self.io.spawn(async move {
                    store.sweep(&sweep).await;
                    Event::Swept
                });
            }
            Effect::Answer(id, answer) => {
                if let Some(waiting) = self.waiting.remove(&id) {
                    // The asker may have stopped waiting.
                    let _ = waiting.send(answer);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests;
