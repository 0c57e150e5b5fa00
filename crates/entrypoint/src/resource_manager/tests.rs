//! The ResourceManager behind its gateway, on a loopback socket.

#![allow(clippy::unwrap_used, reason = "tests")]

use tokio::sync::{mpsc, oneshot, watch};
use yarnflow_core::config::keys;
use yarnflow_core::protocol::{Call, Registration, ResourceManagerRequest, SlotReport};
use yarnflow_core::worker::{WorkerCommand, WorkerEvent};
use yarnflow_core::{Config, Epoch, Secret, WorkerId};
use yarnflow_resourcemanager::{Counts, ResourceManager};
use yarnflow_rpc::{Client, Server, bind};

use super::{Driver, run};

const EPOCH: Epoch = Epoch { cluster: 1, application: 1, attempt: 1 };

enum End {
    Shutdown,
    DriverGone,
}

/// Registers one worker, ends the ResourceManager, and returns its error and its last commands.
async fn register_and(end: End) -> (Result<(), String>, Vec<WorkerCommand>) {
    let (config, secret) = (Config::default(), Secret::random());
    let bound = bind("127.0.0.1", &config, &keys::MASTER_RPC_PORT).await.unwrap();
    let (server, inboxes) = Server::start(bound, secret.clone());
    let client = Client::new(&secret, config.get(&keys::RPC_TIMEOUT));
    let (commands, mut commanded) = mpsc::unbounded_channel();
    let (news, events) = mpsc::unbounded_channel();
    let (counter, mut counts) = watch::channel(Counts::default());
    let (stop, stopped) = oneshot::channel();
    let running = tokio::spawn(run(
        ResourceManager::new(&config, EPOCH),
        inboxes.resource_manager,
        client.clone(),
        Driver { commands, events },
        counter,
        async { stopped.await.unwrap() },
    ));

    let worker = WorkerId("w".into());
    news.send(WorkerEvent::Inherited { worker: worker.clone(), host: "node".into() }).unwrap();
    let report = SlotReport { worker, version: 0, slots: 3, leases: Default::default() };
    let registration = Registration { address: server.address().into(), report };
    let request = ResourceManagerRequest::RegisterTaskExecutor(registration);
    client.call(&Call::new(server.address(), EPOCH, request)).await.unwrap();
    counts.changed().await.unwrap();
    assert_eq!(*counts.borrow(), Counts { workers: 1, slots: 3, free_slots: 3 });

    match end {
        End::Shutdown => stop.send(()).unwrap(),
        End::DriverGone => drop(news),
    }
    let result = running.await.unwrap().map_err(|error| error.to_string());
    (result, std::iter::from_fn(|| commanded.try_recv().ok()).collect())
}

#[tokio::test]
async fn a_shutdown_releases_the_workers() {
    let release = WorkerCommand::Release(WorkerId("w".into()));
    assert_eq!(register_and(End::Shutdown).await, (Ok(()), vec![release]));
}

#[tokio::test]
async fn the_end_of_the_driver_is_an_error_that_leaves_the_workers_running() {
    let error = "workers can no longer be managed: their driver has ended";
    assert_eq!(register_and(End::DriverGone).await, (Err(error.into()), vec![]));
}
