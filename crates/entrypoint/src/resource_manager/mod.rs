//! Runs the ResourceManager between its gateway and a worker driver.

use std::pin::pin;

use tokio::sync::{mpsc, watch};
use yarnflow_core::StartupStep;
use yarnflow_core::protocol::ResourceManagerRequest;
use yarnflow_core::worker::{WorkerCommand, WorkerEvent};
use yarnflow_resourcemanager::{Counts, DriverError, Effect, Event, ResourceManager};
use yarnflow_rpc::{Client, Endpoint, Inbox};

/// The ResourceManager's ends of a worker driver's channels.
#[derive(Debug)]
pub(crate) struct Driver {
    /// To the driver.
    pub(crate) commands: mpsc::UnboundedSender<WorkerCommand>,
    /// From the driver.
    pub(crate) events: mpsc::UnboundedReceiver<WorkerEvent>,
}

/// Runs `manager` until `shutdown` completes, and keeps `counts` up to date.
///
/// It then withdraws every request and releases every worker. Returning closes the driver's
/// channels, after those last commands.
pub(crate) async fn run(
    manager: ResourceManager,
    inbox: Inbox<ResourceManagerRequest>,
    client: Client,
    mut driver: Driver,
    counts: watch::Sender<Counts>,
    shutdown: impl Future<Output = ()>,
) -> Result<(), DriverError> {
    StartupStep::StartResourceManager.log("the ResourceManager has started the SlotManager");
    let mut endpoint = Endpoint::new(manager, inbox, client);
    let mut shutdown = pin!(shutdown);
    let mut stopping = false;
    loop {
        tokio::select! {
            // A grant is read before the registration that it leads to, which spares a retry.
            biased;
            () = &mut shutdown, if !stopping => {
                stopping = true;
                endpoint.handle(Event::Shutdown);
            }
            event = driver.events.recv(), if !stopping => {
                let ended = || WorkerEvent::Fatal("their driver has ended".into());
                let event = event.unwrap_or_else(ended);
                stopping = matches!(event, WorkerEvent::Fatal(_));
                endpoint.handle(Event::Driver(event));
            }
            effect = endpoint.next_effect() => match effect {
                // A driver that has ended is noticed above.
                Effect::Command(command) => drop(driver.commands.send(command)),
                Effect::Counts(new) => counts.send_modify(|counts| *counts = new),
                Effect::Stop(result) => return result,
            }
        }
    }
}

#[cfg(test)]
mod tests;
