//! A fake cluster, for the unit tests of a service.
//!
//! It stands in for YARN, HDFS and the jobs' masters, in memory and on tokio's clock. The client's own
//! code runs against it unchanged, so keys, request ids and upgrades behave as they do on YARN. No
//! executable is read or run: a job does what its executable's [`Behavior`] says.
//!
//! ```
//! use yarnflow_client::testing::{FakeCluster, Operation};
//! use yarnflow_client::{ErrorKind, Job};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> yarnflow_client::Result<()> {
//! let cluster = FakeCluster::new();
//! let client = cluster.client();
//!
//! cluster.fail_next(Operation::Submit, ErrorKind::Busy);
//! assert!(client.deploy(Job::new("orders")).await.unwrap_err().is_retryable());
//!
//! let job = client.deploy(Job::new("orders")).await?;
//! cluster.fail(job.application_id().unwrap(), "out of stock");
//! assert_eq!(job.wait().await?.diagnostics(), Some("out of stock"));
//! # Ok(())
//! # }
//! ```

mod backend;
mod master;
mod rest;
mod world;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use self::backend::FakeBackend;
pub use self::world::{Behavior, Commit, Operation};
use self::world::{Command, Connection, World};
use crate::client::{Client, ClientBuilder};
use crate::error::{ErrorKind, Result};
use crate::ids::ApplicationId;

/// A cluster in memory. Clones share it.
#[derive(Clone, Default)]
pub struct FakeCluster(Arc<World>);

impl FakeCluster {
    /// An empty cluster, which answers at once.
    pub fn new() -> Self {
        Self::default()
    }

    /// One in which each operation takes a time that `seed` decides, now and then many seconds. Use
    /// it with tokio's clock paused, to try the orders in which several clients can meet.
    pub fn with_delays(seed: u64) -> Self {
        let cluster = Self::new();
        cluster.0.state.lock().delays = Some(fastrand::Rng::with_seed(seed));
        cluster
    }

    /// A client with no settings, whose jobs run on the fake YARN.
    pub fn client(&self) -> Client {
        self.connect(Client::builder()).expect("there are no settings to refuse")
    }

    /// A client with the user and the settings of `builder`.
    pub fn connect(&self, builder: ClientBuilder) -> Result<Client> {
        self.connect_with(builder, Connection::new(self.0.clone(), None))
    }

    /// A client that crashes after so many operations on the cluster, and a future that completes
    /// then. None of its calls or background tasks does anything afterwards, or returns.
    pub fn connect_until(
        &self,
        builder: ClientBuilder,
        operations: u32,
    ) -> Result<(Client, impl Future<Output = ()> + Send + use<>)> {
        let connection = Connection::new(self.0.clone(), Some(operations));
        let crash = connection.crash();
        Ok((self.connect_with(builder, connection)?, crash))
    }

    fn connect_with(&self, builder: ClientBuilder, connection: Connection) -> Result<Client> {
        let client = builder.set("execution.target", "yarn-per-job").build()?;
        Ok(client.faked_by(|context| {
            let config = context.config.clone();
            Arc::new(FakeBackend { context, config, connection: Arc::new(connection) })
        }))
    }

    /// Makes the next client that connects stall once for `pause`, after so many operations.
    #[doc(hidden)]
    pub fn stall_next_client(&self, operations: u32, pause: std::time::Duration) {
        self.0.state.lock().stall = Some((operations, pause));
    }

    /// Says what the jobs of `executable` do from their next start on.
    pub fn set_behavior(&self, executable: impl Into<PathBuf>, behavior: Behavior) {
        self.0.state.lock().behaviors.insert(executable.into(), behavior);
    }

    /// Has the next `operation` of any client fail with an error of this kind, and have no effect.
    pub fn fail_next(&self, operation: Operation, kind: ErrorKind) {
        self.0.state.lock().faults.push((operation, kind));
    }

    /// How many of those failures are still to come.
    pub fn pending_failures(&self) -> usize {
        self.0.state.lock().faults.len()
    }

    /// Takes back the failures that are still to come.
    pub fn clear_failures(&self) {
        self.0.state.lock().faults.clear();
    }

    /// While the queue is full, YARN accepts applications and starts no master.
    pub fn set_queue_full(&self, is_full: bool) {
        self.0.is_queue_full.send_replace(is_full);
    }

    /// Has a job reach the end of its input.
    pub fn finish(&self, job: ApplicationId) {
        self.0.command(job.0, Command::Finish);
    }

    /// Makes a job fail without a restart.
    pub fn fail(&self, job: ApplicationId, cause: impl Into<String>) {
        self.0.command(job.0, Command::Fail(cause.into()));
    }

    /// Has a job restart again and again, with no further checkpoint.
    pub fn crash_loop(&self, job: ApplicationId, cause: impl Into<String>) {
        self.0.command(job.0, Command::CrashLoop(cause.into()));
    }

    /// Kills an application, as an administrator would.
    pub fn kill(&self, job: ApplicationId) {
        self.0.kill(job.0, "Killed by an administrator");
    }

    /// Has YARN forget the applications that have ended.
    pub fn forget_ended(&self) {
        self.0.state.lock().applications.retain(|_, it| !it.report.state.is_terminal());
    }

    /// The output that jobs have committed, in its order.
    pub fn commits(&self) -> Vec<Commit> {
        self.0.state.lock().commits.clone()
    }
}

impl fmt::Debug for FakeCluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FakeCluster").finish_non_exhaustive()
    }
}
