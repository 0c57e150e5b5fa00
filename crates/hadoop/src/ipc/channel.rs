//! Calls to a service that may restart, or move between addresses.

use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;
use std::{fmt, io};

use async_recursion::async_recursion as boxed;
use parking_lot::Mutex;
use prost::Message;
use tokio::time::{Instant, timeout};

use super::connection::{Call, Connection};
use super::frames::{ClientId, Reply};
use super::{Identity, Protection, Protocol};
use crate::failover::{Failover, RetryTimeouts};
use crate::{Address, Error, Token, proto};

const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// A busy server drops connections that are idle for twice this.
const MAX_IDLE_TIME: Duration = Duration::from_secs(10);
const MAX_IDLE_CONNECTIONS: usize = 4;

/// Connects on demand, and repeats a call until a server answers or its retry timeout ends.
pub(crate) struct Channel {
    protocol: Protocol,
    pub(crate) failover: Failover,
    identity: Identity,
    protections: Vec<Protection>,
    /// For one attempt.
    pub(crate) call_timeout: Duration,
    /// A NameNode knows a repeated call by these two, and answers it without acting again.
    client_id: ClientId,
    next_call_id: AtomicI32,
    /// A call takes its connection out while it runs. So a call that fails or is dropped takes its
    /// half-read reply with it, and concurrent calls never wait for each other.
    idle: Mutex<Vec<Idle>>,
}

struct Idle {
    server: usize,
    connection: Connection,
    since: Instant,
}

impl Channel {
    pub(crate) fn new(
        protocol: Protocol,
        addresses: Vec<Address>,
        identity: Identity,
        protections: Vec<Protection>,
        retry_timeouts: impl Into<RetryTimeouts>,
    ) -> Self {
        Self {
            protocol,
            failover: Failover::new(protocol.service, addresses, retry_timeouts.into()),
            identity,
            protections,
            call_timeout: CALL_TIMEOUT,
            client_id: ClientId::random(),
            next_call_id: AtomicI32::new(0),
            idle: Mutex::default(),
        }
    }

    pub(crate) fn addresses(&self) -> &[Address] {
        self.failover.addresses()
    }

    pub(crate) fn protections(&self) -> &[Protection] {
        &self.protections
    }

    /// The call that HDFS and YARN have in common. The issuer leaves it to us to name the service.
    pub(crate) async fn delegation_token(
        &self,
        renewer: &str,
        service: String,
    ) -> Result<Token, Error> {
        let request = proto::TokenRequest { renewer: renewer.to_owned() };
        let proto::TokenResponse { token } = self.call("getDelegationToken", &request).await?;
        let none =
            || Error::Authentication(format!("the {} issues no tokens", self.protocol.service));
        Ok(Token(token.ok_or_else(none)?).for_service(service))
    }

    /// Takes effect at the next connection. An open one stays valid.
    pub(crate) fn set_identity(&mut self, identity: Identity) {
        self.identity = identity;
    }

    /// The server may see the request more than once. Every address is tried at least once.
    pub(crate) async fn call<R>(&self, method: &str, request: &impl Message) -> Result<R, Error>
    where
        R: Message + Default,
    {
        // Negative ids belong to the handshake.
        let id = self.next_call_id.fetch_add(1, Ordering::Relaxed) & i32::MAX;
        let call = &Call::new(id, self.protocol, method, request);
        // A reply that cannot be decoded fails its attempt, so that the next server is asked.
        self.failover.run(|server| async move { self.attempt(server, call).await?.decode() }).await
    }

    #[boxed]
    async fn attempt(&self, server: usize, call: &Call) -> Result<Reply, Error> {
        let mut connection = match self.take_idle(server) {
            Some(connection) => connection,
            None => {
                let Self { protocol, client_id, identity, protections, .. } = self;
                let address = &self.addresses()[server];
                Connection::open(address, *protocol, *client_id, identity, protections).await?
            }
        };
        let outcome = timeout(self.call_timeout, connection.call(call)).await;
        let outcome = outcome.unwrap_or_else(|elapsed| Err(io::Error::from(elapsed).into()));
        let mut idle = self.idle.lock();
        match &outcome {
            Ok(_) if idle.len() < MAX_IDLE_CONNECTIONS => {
                idle.push(Idle { server, connection, since: Instant::now() });
            }
            // The server's other connections have most likely broken too.
            Err(Error::Io(_)) => idle.retain(|idle| idle.server != server),
            _ => {}
        }
        outcome
    }

    fn take_idle(&self, server: usize) -> Option<Connection> {
        let mut idle = self.idle.lock();
        idle.retain(|idle| idle.since.elapsed() < MAX_IDLE_TIME);
        let newest = idle.iter().rposition(|idle| idle.server == server)?;
        Some(idle.remove(newest).connection)
    }
}

impl fmt::Debug for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Channel")
            .field("addresses", &self.addresses())
            .field("identity", &self.identity)
            .finish_non_exhaustive()
    }
}
