//! Makes calls, over one connection for each address.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_recursion::async_recursion as boxed;
use dashmap::DashMap;
use tonic::metadata::MetadataMap;
use tonic::transport::Channel;
use yarnflow_core::protocol::{Call, Reply, Request, RpcError};
use yarnflow_core::{Epoch, describe};

use crate::Trust;
use crate::gateway::GatewayRequest;
use crate::wire::{EPOCH_HEADER, Wire};

/// A connection unused for this long leads to a peer that is gone, since the rest get heartbeats.
const MAX_IDLE: Duration = Duration::from_secs(600);

/// Calls gateways. Clones share their connections.
#[derive(Debug, Clone)]
pub struct Client {
    trust: Trust,
    timeout: Duration,
    connections: Arc<DashMap<String, Connection>>,
}

#[derive(Debug)]
struct Connection {
    channel: Channel,
    used: Instant,
}

impl Client {
    /// A client whose calls are on the terms of `trust`, and take at most `timeout`, connecting
    /// included.
    pub fn new(trust: impl Into<Trust>, timeout: Duration) -> Self {
        Self { trust: trust.into(), timeout, connections: Arc::default() }
    }

    /// Makes one call. It is never retried.
    #[boxed]
    pub async fn call(&self, call: &Call) -> Result<Reply, RpcError> {
        self.in_time(&call.to, self.send(call)).await
    }

    /// Gives a call of `address` its deadline.
    pub(crate) async fn in_time<T>(
        &self,
        address: &str,
        call: impl Future<Output = Result<T, RpcError>>,
    ) -> Result<T, RpcError> {
        let reply = tokio::time::timeout(self.timeout, call).await;
        let reply = reply.unwrap_or(Err(RpcError::Timeout));
        if let Err(RpcError::Timeout | RpcError::Unreachable(_)) = reply {
            // A connection to a node that vanished would look open for many minutes.
            self.connections.remove(address);
        }
        reply
    }

    async fn send(&self, call: &Call) -> Result<Reply, RpcError> {
        let (channel, headers) = (self.channel(&call.to)?, headers(call.epoch));
        let reply = match &call.request {
            Request::ResourceManager(request) => request.send(channel, headers).await,
            Request::JobMaster(request) => request.send(channel, headers).await,
            Request::TaskExecutor(request) => request.send(channel, headers).await,
        };
        Wire::decode(reply?)?
    }

    pub(crate) fn channel(&self, address: &str) -> Result<Channel, RpcError> {
        let now = Instant::now();
        if let Some(mut connection) = self.connections.get_mut(address) {
            connection.used = now;
            return Ok(connection.channel.clone());
        }
        self.connections.retain(|_, connection| now - connection.used < MAX_IDLE);
        let endpoint = self
            .trust
            .endpoint(address)
            .map_err(|error| RpcError::Unreachable(format!("`{address}`: {}", describe(&error))))?
            .connect_timeout(self.timeout)
            .tcp_nodelay(true);
        let connect = || Connection { channel: endpoint.connect_lazy(), used: now };
        Ok(self.connections.entry(address.to_owned()).or_insert_with(connect).channel.clone())
    }
}

fn headers(epoch: Epoch) -> MetadataMap {
    let mut headers = MetadataMap::new();
    headers.insert(EPOCH_HEADER, epoch.to_string().parse().expect("epochs are written in ASCII"));
    headers
}
