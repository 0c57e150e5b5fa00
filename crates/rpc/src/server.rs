//! Serves the gateways: takes callers with the job's certificate, and queues each request for an endpoint.

use futures::TryStreamExt;
use tokio::sync::oneshot;
use tonic::service::InterceptorLayer;
use tonic::transport::server::TcpIncoming;
use yarnflow_core::describe;
use yarnflow_core::protocol::{
    JobMasterRequest, MAX_MESSAGE_BYTES, ResourceManagerRequest, TaskExecutorRequest,
};

use crate::inbox::{Gateway, Inbox};
use crate::monitor::MonitorGateway;
use crate::unauthenticated::UnauthenticatedConnections;
use crate::wire::pb::job_master_server::JobMasterServer;
use crate::wire::pb::monitor_server::MonitorServer;
use crate::wire::pb::resource_manager_server::ResourceManagerServer;
use crate::wire::pb::task_executor_server::TaskExecutorServer;
use crate::{Bound, Monitored, Trust};

const MAX_UNAUTHENTICATED: usize = 64;

/// The gateways on one port. Dropping it closes the port.
#[derive(Debug)]
pub struct Server {
    address: String,
    monitor: MonitorGateway,
    _stop: oneshot::Sender<()>,
}

/// The requests of each gateway. Those of a dropped inbox are refused.
#[derive(Debug)]
pub struct Inboxes {
    /// For the ResourceManager.
    pub resource_manager: Inbox<ResourceManagerRequest>,
    /// For the JobMaster.
    pub job_master: Inbox<JobMasterRequest>,
    /// For a worker.
    pub task_executor: Inbox<TaskExecutorRequest>,
}

impl Server {
    /// Starts to serve callers on the terms of `trust`, on the current tokio runtime.
    pub fn start(bound: Bound, trust: impl Into<Trust>) -> (Self, Inboxes) {
        Self::serve(bound, trust.into())
    }

    /// It is not generic, so that the server is compiled only once.
    fn serve(bound: Bound, trust: Trust) -> (Self, Inboxes) {
        let (to_resource_manager, resource_manager) = Gateway::open();
        let (to_job_master, job_master) = Gateway::open();
        let (to_task_executor, task_executor) = Gateway::open();
        let monitor = MonitorGateway::default();
        let unauthenticated = UnauthenticatedConnections::new(MAX_UNAUTHENTICATED);
        let connections = TcpIncoming::from(bound.listener).with_nodelay(Some(true)).and_then({
            let unauthenticated = unauthenticated.clone();
            move |connection| unauthenticated.clone().admit(connection)
        });
        // Only a caller that has shown the certificate gets as far as a request.
        let gate = move |request: tonic::Request<()>| {
            if let Some(address) = request.remote_addr() {
                unauthenticated.forget(address);
            }
            Ok(request)
        };
        let limit = MAX_MESSAGE_BYTES;
        let router = trust
            .server()
            .layer(InterceptorLayer::new(gate))
            .add_service(
                ResourceManagerServer::new(to_resource_manager).max_decoding_message_size(limit),
            )
            .add_service(MonitorServer::new(monitor.clone()))
            .add_service(JobMasterServer::new(to_job_master).max_decoding_message_size(limit))
            .add_service(
                TaskExecutorServer::new(to_task_executor).max_decoding_message_size(limit),
            );

        let (stop, stopped) = oneshot::channel();
        tokio::spawn(async move {
            let stopped = async { stopped.await.unwrap_or_default() };
            if let Err(error) = router.serve_with_incoming_shutdown(connections, stopped).await {
                tracing::error!("the gateways have stopped: {}", describe(&error));
            }
        });
        let inboxes = Inboxes { resource_manager, job_master, task_executor };
        (Self { address: bound.address, monitor, _stop: stop }, inboxes)
    }

    /// Lets callers look at `subject`. Only the first call counts.
    pub fn show(&self, subject: impl Monitored) {
        self.monitor.open(subject);
    }

    /// The `host:port` that callers are to use.
    pub fn address(&self) -> &str {
        &self.address
    }
}

#[cfg(test)]
mod tests {
    use tonic::transport::{self, ClientTlsConfig, Identity};
    use yarnflow_core::config::keys::MASTER_RPC_PORT;
    use yarnflow_core::protocol::{Reply, RpcError};
    use yarnflow_core::{Certificate, Config, Secret};

    use super::*;
    use crate::wire::pb::task_executor_client::TaskExecutorClient;
    use crate::wire::{EPOCH_HEADER, Wire, pb};

    /// Sends what [`Client`](crate::Client) never would: an empty heartbeat, from a caller that
    /// trusts the server and shows the certificate of `secret(the job's)`.
    async fn send(
        secret: fn(&Secret) -> Option<Secret>,
        epoch: Option<&str>,
    ) -> Option<Result<Reply, RpcError>> {
        let jobs = Secret::random();
        let bound = crate::bind("127.0.0.1", &Config::default(), &MASTER_RPC_PORT).await.unwrap();
        let (server, inboxes) = Server::start(bound, &jobs);
        let root = transport::Certificate::from_pem(Certificate::of(&jobs).public());
        let mut tls = ClientTlsConfig::new().ca_certificate(root).domain_name(Certificate::NAME);
        if let Some(own) = secret(&jobs).as_ref().map(Certificate::of) {
            tls = tls.identity(Identity::from_pem(own.public(), own.expose_key()));
        }
        let endpoint = transport::Endpoint::from_shared(format!("https://{}", server.address()));
        let channel = endpoint.unwrap().tls_config(tls).unwrap().connect_lazy();
        let mut request = tonic::Request::new(pb::Heartbeat::default());
        if let Some(epoch) = epoch {
            request.metadata_mut().insert(EPOCH_HEADER, epoch.parse().unwrap());
        }
        let response = TaskExecutorClient::new(channel).heartbeat(request).await;
        assert!(inboxes.task_executor.0.is_empty());
        Some(Wire::decode(response.ok()?.into_inner()).unwrap())
    }

    #[tokio::test]
    async fn a_caller_without_the_jobs_certificate_gets_no_reply() {
        assert_eq!(send(|_| None, Some("1-1-1")).await, None);
        assert_eq!(send(|_| Some(Secret::random()), Some("1-1-1")).await, None);
    }

    #[tokio::test]
    async fn a_call_without_an_epoch_is_refused() {
        let reply = send(|jobs| Some(jobs.clone()), None).await.unwrap();
        assert_eq!(reply, Err(RpcError::Malformed("the call has no epoch".into())));
    }

    #[tokio::test]
    async fn a_missing_field_is_named() {
        let reply = send(|jobs| Some(jobs.clone()), Some("1-1-1")).await.unwrap();
        assert_eq!(reply, Err(RpcError::Malformed("`slots` is missing".into())));
    }
}
