//! Opens connections, and pairs those that arrive with the deployment that they are for.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{oneshot, watch};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};
use yarnflow_core::protocol::Heartbeats;
use yarnflow_core::task::SlotAddresses;
use yarnflow_core::{Config, Failure, FailureKind, describe};
use yarnflow_rpc::{Stream, Trust, UnauthenticatedConnections};

use super::handshake::{self, Hello};
use super::{Error, Inbound, Outbound, Session, within};
use crate::exchange::Peer;

/// How long connecting and authenticating may take.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// More than a gateway allows, since all workers of a deployment connect at once.
pub(super) const MAX_HANDSHAKES: usize = 256;
/// How long a connection waits for its deployment. Its producer usually gives up first.
const DEPLOYMENT_TIMEOUT: Duration = Duration::from_secs(300);
/// The pause after a failed `accept`, which may mean that no file descriptor is free.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// The port on which a worker receives records. It closes when this is dropped.
pub struct DataPort {
    trust: Trust,
    expected: watch::Sender<Expected>,
    acceptor: AbortHandle,
}

/// The connections that the newest deployment still waits for.
#[derive(Default)]
struct Expected {
    session: Option<Session>,
    /// By producer and consumer.
    connections: BTreeMap<(Peer, Peer), oneshot::Sender<Stream>>,
}

/// The connections that one worker has in one deployment.
pub(crate) struct Links<'a> {
    pub(crate) session: Session,
    pub(crate) me: Peer,
    pub(crate) addresses: &'a SlotAddresses,
    pub(crate) inbound: BTreeMap<Peer, Inbound>,
    pub(crate) outbound: BTreeMap<Peer, Outbound>,
}

impl DataPort {
    /// Accepts the connections of workers on the terms of `trust`. Call this inside a runtime.
    pub fn serve(listener: TcpListener, trust: impl Into<Trust>) -> Self {
        let (trust, expected) = (trust.into(), watch::Sender::default());
        let acceptor = tokio::spawn(accept(listener, trust.clone(), expected.clone()));
        Self { trust, expected, acceptor: acceptor.abort_handle() }
    }

    /// Runs each connection until it breaks, or until the set is dropped.
    pub(crate) fn connect(&self, links: Links<'_>, config: &Config) -> JoinSet<Failure> {
        let Links { session, me, addresses, inbound, outbound } = links;
        let address = |peer: Peer| addresses.get(peer.0).unwrap_or_default().to_owned();
        let heartbeats = Heartbeats::new(config);
        let mut running = JoinSet::new();
        let mut connections = BTreeMap::new();
        for (from, inbound) in inbound {
            let (arrival, arrived) = oneshot::channel();
            connections.insert((from, me), arrival);
            let address = address(from);
            running.spawn(async move {
                let error = match arrived.await {
                    Ok(stream) => inbound.run(stream, heartbeats).await,
                    Err(_) => Error::Closed,
                };
                broken("from", from, &address, &error)
            });
        }
        self.expected.send_replace(Expected { session: Some(session), connections });
        for (to, outbound) in outbound {
            let (address, trust) = (address(to), self.trust.clone());
            running.spawn(async move {
                let error = match dial(&address, &trust, Hello { session, from: me, to }).await {
                    Ok(stream) => outbound.run(stream, heartbeats).await,
                    Err(error) => error,
                };
                broken("to", to, &address, &error)
            });
        }
        running
    }
}

impl Drop for DataPort {
    fn drop(&mut self) {
        self.acceptor.abort();
    }
}

fn broken(direction: &str, peer: Peer, address: &str, error: &Error) -> Failure {
    let cause = describe(error);
    let message = format!("the connection {direction} the worker at {address} failed: {cause}");
    let unreachable_slot = error.is_unreachable().then_some(peer.0);
    Failure { unreachable_slot, ..Failure::new(FailureKind::Exchange, message) }
}

pub(super) async fn dial(address: &str, trust: &Trust, hello: Hello) -> Result<Stream, Error> {
    within(HANDSHAKE_TIMEOUT, async {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let mut stream = trust.connect(stream).await?;
        handshake::initiate(&mut stream, trust.secret(), hello).await.map(|()| stream)
    })
    .await
}

async fn accept(listener: TcpListener, trust: Trust, expected: watch::Sender<Expected>) {
    let unauthenticated = UnauthenticatedConnections::new(MAX_HANDSHAKES);
    let mut callers = JoinSet::new();
    loop {
        let admitted = async {
            let (stream, address) = listener.accept().await?;
            unauthenticated.clone().admit(stream).await.map(|stream| (stream, address))
        };
        let (stream, address) = match admitted.await {
            Ok(caller) => caller,
            // It has hung up while it waited.
            Err(error) if error.kind() == ErrorKind::NotConnected => continue,
            Err(error) => {
                tracing::warn!("cannot accept a connection on the data port: {error}");
                sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        while callers.try_join_next().is_some() {}
        let (unauthenticated, trust, expected) =
            (unauthenticated.clone(), trust.clone(), expected.clone());
        callers.spawn(async move {
            let outcome = authenticate(stream, trust).await;
            unauthenticated.forget(address);
            match outcome {
                Ok((stream, hello)) => pair(stream, hello, expected).await,
                Err(error) => tracing::debug!("refused a caller of the data port: {error}"),
            }
        });
    }
}

async fn authenticate(stream: TcpStream, trust: Trust) -> Result<(Stream, Hello), Error> {
    within(HANDSHAKE_TIMEOUT, async {
        stream.set_nodelay(true)?;
        let mut stream = trust.accept(stream).await?;
        handshake::accept(&mut stream, trust.secret()).await.map(|hello| (stream, hello))
    })
    .await
}

/// Hands a connection to its deployment once that has arrived. A stale or second one is closed.
async fn pair(stream: Stream, hello: Hello, expected: watch::Sender<Expected>) {
    let session = Some(hello.session);
    let mut changes = expected.subscribe();
    let deployed = changes.wait_for(|expected| expected.session >= session);
    drop(timeout(DEPLOYMENT_TIMEOUT, deployed).await);
    expected.send_if_modified(|expected| {
        if expected.session == session
            && let Some(arrival) = expected.connections.remove(&(hello.from, hello.to))
        {
            drop(arrival.send(stream));
        }
        false
    });
}
