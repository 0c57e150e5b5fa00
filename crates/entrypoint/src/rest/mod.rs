//! The REST endpoint. Anyone may read; a change needs the job's secret.

mod extract;
mod operations;
mod page;
mod refusal;
mod routes;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use yarnflow_core::config::keys;
use yarnflow_core::{Config, Secret};
use yarnflow_resourcemanager::Counts;

use self::operations::Operations;
use crate::dispatcher;

/// How long an ended job keeps a savepoint's result for the client that asked for it. Flink's
/// client polls at least every 2 s.
const COLLECTION_GRACE: Duration = Duration::from_secs(3);
/// How long replies that are under way may take when the endpoint closes.
const REPLY_GRACE: Duration = Duration::from_millis(250);

/// What the routes share.
#[derive(Debug)]
struct Context {
    secret: Secret,
    dispatcher: dispatcher::Handle,
    workers: watch::Receiver<Counts>,
    operations: Operations,
    savepoint_directory: Option<String>,
}

/// The running endpoint.
#[derive(Debug)]
pub(crate) struct RestEndpoint {
    operations: Operations,
    /// The server stops when this is dropped.
    open: oneshot::Sender<()>,
    server: JoinHandle<std::io::Result<()>>,
}

impl RestEndpoint {
    pub(crate) fn start(
        listener: TcpListener,
        config: &Config,
        secret: Secret,
        dispatcher: dispatcher::Handle,
        workers: watch::Receiver<Counts>,
    ) -> Self {
        let operations = Operations::default();
        let router = routes::router(Arc::new(Context {
            secret,
            dispatcher,
            workers,
            operations: operations.clone(),
            savepoint_directory: config.get(&keys::SAVEPOINT_DIRECTORY),
        }));
        let (open, closed) = oneshot::channel();
        let server = axum::serve(listener, router).with_graceful_shutdown(async {
            let _ = closed.await;
        });
        Self { operations, open, server: tokio::spawn(server.into_future()) }
    }

    /// Answers the requests that it holds, and stops.
    pub(crate) async fn close(self) {
        if timeout(COLLECTION_GRACE, self.operations.savepoints_collected()).await.is_err() {
            tracing::info!("closing REST with a savepoint's result that nobody collected");
        }
        drop(self.open);
        let _ = timeout(REPLY_GRACE, self.server).await;
    }
}
