//! The gateway through which a master reads a worker's metrics and logs.
//!
//! It changes nothing, so it bypasses the coordinators, and needs the secret but no epoch.

use std::sync::{Arc, OnceLock};

use async_recursion::async_recursion as boxed;
use tonic::transport::Channel;
use tonic::{Request, Response, Status};
use yarnflow_core::metrics::WorkerSample;
use yarnflow_core::rest::{LogChunk, Logs};

use crate::Client;
use crate::gateway::failure;
use crate::wire::pb::monitor_client::MonitorClient;
use crate::wire::{Wire, pb};
use yarnflow_core::protocol::{MAX_MESSAGE_BYTES, RpcError};

/// A process that can be looked at. The methods may block briefly.
pub trait Monitored: Send + Sync + 'static {
    /// The worker's metrics at this moment.
    fn sample(&self) -> WorkerSample;

    /// The worker's logs.
    fn logs(&self) -> Logs;

    /// What follows `offset` in the log of that name, if there is such a log.
    fn read_log(&self, name: &str, offset: u64) -> Option<LogChunk>;
}

/// Serves a [`Monitored`], once there is one.
#[derive(Clone, Default)]
pub(crate) struct MonitorGateway(Arc<OnceLock<Box<dyn Monitored>>>);

impl MonitorGateway {
    pub(crate) fn open(&self, subject: impl Monitored) {
        self.0.get_or_init(|| Box::new(subject));
    }

    async fn answer<T: Send + 'static>(
        &self,
        read: impl FnOnce(&dyn Monitored) -> T + Send + 'static,
    ) -> tonic::Result<Response<T>> {
        let subject = Arc::clone(&self.0);
        // A slow disk must not hold up the thread that answers heartbeats.
        let read = tokio::task::spawn_blocking(move || subject.get().map(|it| read(&**it))).await;
        read.ok().flatten().map(Response::new).ok_or_else(|| Status::unavailable("not monitored"))
    }
}

impl std::fmt::Debug for MonitorGateway {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("MonitorGateway").finish_non_exhaustive()
    }
}

#[tonic::async_trait]
impl pb::monitor_server::Monitor for MonitorGateway {
    async fn sample(&self, _: Request<pb::Empty>) -> tonic::Result<Response<pb::WorkerSample>> {
        self.answer(|subject| subject.sample().encode()).await
    }

    async fn list_logs(&self, _: Request<pb::Empty>) -> tonic::Result<Response<pb::Logs>> {
        self.answer(|subject| subject.logs().encode()).await
    }

    async fn read_log(
        &self,
        request: Request<pb::LogQuery>,
    ) -> tonic::Result<Response<pb::LogAnswer>> {
        let pb::LogQuery { name, offset } = request.into_inner();
        self.answer(move |it| pb::LogAnswer { chunk: it.read_log(&name, offset).encode() }).await
    }
}

impl Client {
    /// The metrics of the worker whose gateway is at `address`.
    #[boxed]
    pub async fn sample(&self, address: &str) -> Result<WorkerSample, RpcError> {
        let call = |mut it: Stub, request| async move { it.sample(request).await };
        Wire::decode(self.look(address, pb::Empty {}, call).await?)
    }

    /// That worker's logs.
    #[boxed]
    pub async fn logs(&self, address: &str) -> Result<Logs, RpcError> {
        let call = |mut it: Stub, request| async move { it.list_logs(request).await };
        Wire::decode(self.look(address, pb::Empty {}, call).await?)
    }

    /// See [`Monitored::read_log`].
    #[boxed]
    pub async fn read_log(
        &self,
        address: &str,
        name: String,
        offset: u64,
    ) -> Result<Option<LogChunk>, RpcError> {
        let call = |mut it: Stub, request| async move { it.read_log(request).await };
        Wire::decode(self.look(address, pb::LogQuery { name, offset }, call).await?.chunk)
    }

    async fn look<Q, A, F: Future<Output = tonic::Result<Response<A>>>>(
        &self,
        address: &str,
        query: Q,
        call: impl FnOnce(Stub, Request<Q>) -> F,
    ) -> Result<A, RpcError> {
        let stub = Stub::new(self.channel(address)?).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let called = call(stub, Request::new(query));
        let answer = async { called.await.map(Response::into_inner).map_err(|it| failure(&it)) };
        self.in_time(address, answer).await
    }
}

type Stub = MonitorClient<Channel>;
