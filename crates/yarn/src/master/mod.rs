//! The master's side: from its container to its workers, and back to YARN at the end.

mod avoided;
mod context;
mod driver;
mod ledger;
mod reachable;
mod web;

use async_recursion::async_recursion as boxed;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use yarnflow_core::Config;
use yarnflow_core::worker::{WorkerCommand, WorkerEvent};
use yarnflow_hadoop::FinalStatus;

use crate::Error;
pub use context::MasterContext;
use driver::Driver;
pub use web::WebTerms;

/// Where the master listens, on its node's host name.
#[derive(Debug, Clone, Copy)]
pub struct MasterPorts {
    /// For clients, and for YARN's tracking URL.
    pub rest: u16,
    /// For workers.
    pub rpc: u16,
}

/// A registered master, whose task keeps it alive in YARN's eyes and drives its workers.
///
/// Dropping it ends the task without unregistering, which YARN counts as a failed attempt.
#[derive(Debug)]
pub struct ApplicationMaster {
    stop: oneshot::Sender<()>,
    task: JoinHandle<Driver>,
}

impl ApplicationMaster {
    /// Registers with YARN, and starts to answer `commands` with `events`.
    #[boxed]
    pub async fn register(
        context: &MasterContext,
        config: &Config,
        ports: MasterPorts,
        commands: UnboundedReceiver<WorkerCommand>,
        events: UnboundedSender<WorkerEvent>,
    ) -> Result<Self, Error> {
        let mut driver = Driver::new(context, config, ports, events)?;
        driver.register().await?;
        let (stop, stopped) = oneshot::channel();
        let task = tokio::spawn(async move {
            tokio::select! {
                _ = stopped => {}
                () = driver.run(commands) => {}
            }
            driver
        });
        Ok(Self { stop, task })
    }

    /// Ends the application. When this returns, YARN has stored the outcome and will start no
    /// further attempt, so the staging directory may go. YARN stops the remaining workers.
    #[boxed]
    pub async fn unregister(self, status: FinalStatus, diagnostics: &str) -> Result<(), Error> {
        drop(self.stop);
        let mut driver = self.task.await.expect("the driver neither panics nor is aborted");
        driver.unregister(status, diagnostics).await
    }
}
