//! A data port on loopback, against peers that are driven frame by frame.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::timeout;
use yarnflow_core::graph::EdgeId;
use yarnflow_core::{Config, Failure, FailureKind, Secret};
use yarnflow_dataflow::runtime::{Credit, Event, InFlight, Item, Mail};
use yarnflow_rpc::{Stream, Trust};

use super::frame::Frame;
use super::handshake::Hello;
use super::port::{MAX_HANDSHAKES, dial};
use super::*;
use crate::exchange::{Budget, ChannelId, Credits, Mailbox, Peer};
use crate::fixtures::WAIT_TIMEOUT;

const BUDGET: Budget = Budget { batch_bytes: 1024, depth: 2 };
const CHANNEL: ChannelId = ChannelId { edge: EdgeId(0), producer: 0, consumer: 0 };
const EPOCH: Epoch = Epoch { cluster: 1, application: 1, attempt: 2 };
const SESSION: Session = Session { epoch: EPOCH, attempt: Attempt(5) };
const HELLO: Hello = Hello { session: SESSION, from: Peer(0), to: Peer(1) };

async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

/// A worker with one task, which has one input channel.
struct Worker {
    port: DataPort,
    address: String,
    trust: Trust,
    config: Config,
    mailbox: Arc<Mailbox>,
    connections: JoinSet<Failure>,
}

impl Worker {
    async fn start() -> Self {
        Self::on_terms(Secret::random().into()).await
    }

    async fn on_terms(trust: Trust) -> Self {
        let (listener, address) = listen().await;
        let port = DataPort::serve(listener, trust.clone());
        let mailbox = Arc::new(Mailbox::new(1, BUDGET));
        let (config, connections) = (Config::default(), JoinSet::new());
        Self { port, address, trust, config, mailbox, connections }
    }

    async fn deployed() -> Self {
        let mut worker = Self::start().await;
        worker.deploy(BTreeMap::new(), "producer:1");
        worker
    }

    fn deploy(&mut self, outbound: BTreeMap<Peer, Outbound>, peer: &str) {
        let mut inbound = Inbound::new(BUDGET);
        inbound.add(CHANNEL, Arc::clone(&self.mailbox), 0);
        let inbound = BTreeMap::from([(HELLO.from, inbound)]);
        let addresses = &[peer].iter().collect();
        let links = Links { session: SESSION, me: HELLO.to, addresses, inbound, outbound };
        self.connections = self.port.connect(links, &self.config);
    }

    fn deploy_producer(&mut self, consumer: &str) {
        let mut outbound = Outbound::default();
        outbound.add(CHANNEL, Arc::new(Credits::new(BUDGET)));
        self.deploy(BTreeMap::from([(Peer(0), outbound)]), consumer);
    }

    async fn dial(&self, hello: Hello) -> Stream {
        dial(&self.address, &self.trust, hello).await.unwrap()
    }

    async fn failure(&mut self) -> String {
        let failure = timeout(WAIT_TIMEOUT, self.connections.join_next()).await;
        let failure = failure.unwrap().unwrap().unwrap();
        assert_eq!(failure.kind, FailureKind::Exchange);
        failure.message
    }

    /// Checks that what `stream` sends reaches the task.
    async fn assert_hears(&self, stream: &mut Stream) {
        Frame::Item(CHANNEL, Item::Event(Event::EndOfData)).write(stream).await.unwrap();
        stream.flush().await.unwrap();
        let mailbox = Arc::clone(&self.mailbox);
        let deadline = std::time::Instant::now() + WAIT_TIMEOUT;
        spawn_blocking(move || mailbox.wait(Some(deadline))).await.unwrap();
        assert!(matches!(self.mailbox.take(), Some(Mail::Input(0, Item::Event(Event::EndOfData)))));
    }
}

/// All that the other end sends until it hangs up.
async fn rest_of(mut stream: impl AsyncRead + Unpin) -> Vec<u8> {
    let mut bytes = Vec::new();
    // Hanging up on unread bytes shows as a reset.
    let _ = timeout(WAIT_TIMEOUT, stream.read_to_end(&mut bytes)).await.unwrap();
    bytes
}

/// The first message of a handshake, as a listener overhears it.
async fn opening_with(secret: &Secret) -> [u8; 80] {
    let ((listener, address), trust) = (listen().await, secret.into());
    tokio::spawn(async move { dial(&address, &trust, HELLO).await });
    let mut opening = [0; 80];
    listener.accept().await.unwrap().0.read_exact(&mut opening).await.unwrap();
    opening
}

#[tokio::test]
async fn a_caller_without_the_secret_gets_no_byte_and_disturbs_nothing() {
    let worker = Worker::deployed().await;
    for request in [&opening_with(&Secret::random()).await[..], &[0xff; 4096]] {
        let mut unauthenticated_peer = TcpStream::connect(&worker.address).await.unwrap();
        unauthenticated_peer.write_all(request).await.unwrap();
        assert_eq!(rest_of(unauthenticated_peer).await, b"");
    }
    worker.assert_hears(&mut worker.dial(HELLO).await).await;
}

#[tokio::test]
async fn with_tls_a_caller_needs_both_tls_and_the_jobs_certificate() {
    let (secret, mut config) = (Secret::random(), Config::default());
    config.set("security.ssl.internal.enabled", "true").unwrap();
    let mut worker = Worker::on_terms(Trust::new(secret.clone(), &config)).await;
    worker.deploy(BTreeMap::new(), "producer:1");
    for unauthenticated_peer in [secret.into(), Trust::new(Secret::random(), &config)] {
        assert!(dial(&worker.address, &unauthenticated_peer, HELLO).await.is_err());
    }
    worker.assert_hears(&mut worker.dial(HELLO).await).await;
}

#[tokio::test]
async fn a_recorded_opening_does_not_pass_the_challenge() {
    let worker = Worker::deployed().await;
    let mut unauthenticated_peer = TcpStream::connect(&worker.address).await.unwrap();
    unauthenticated_peer.write_all(&opening_with(worker.trust.secret()).await).await.unwrap();
    let mut challenge = [0; 48];
    unauthenticated_peer.read_exact(&mut challenge).await.unwrap();
    unauthenticated_peer.write_all(&challenge[16..]).await.unwrap();
    assert_eq!(rest_of(unauthenticated_peer).await, b"");
    worker.assert_hears(&mut worker.dial(HELLO).await).await;
}

#[tokio::test]
async fn a_producer_sends_nothing_to_a_listener_without_the_secret() {
    let (mut worker, (impostor, address)) = (Worker::start().await, listen().await);
    worker.deploy_producer(&address);
    let (mut stream, _) = impostor.accept().await.unwrap();
    stream.read_exact(&mut [0; 80]).await.unwrap();
    stream.write_all(&[0; 48]).await.unwrap();
    assert!(worker.failure().await.ends_with("does not know the job's secret"));
    assert_eq!(rest_of(stream).await, b"");
}

#[tokio::test]
async fn silent_unauthenticated_connections_make_way_for_a_peer() {
    let worker = Worker::deployed().await;
    let oldest = TcpStream::connect(&worker.address).await.unwrap();
    let mut others = Vec::new();
    for _ in 0..MAX_HANDSHAKES {
        others.push(TcpStream::connect(&worker.address).await.unwrap());
    }
    worker.assert_hears(&mut worker.dial(HELLO).await).await;
    assert_eq!(rest_of(oldest).await, b"");
}

#[tokio::test]
async fn a_producer_may_connect_before_the_deployment_arrives() {
    let mut worker = Worker::start().await;
    let mut early = worker.dial(HELLO).await;
    worker.deploy(BTreeMap::new(), "producer:1");
    worker.assert_hears(&mut early).await;
}

#[tokio::test]
async fn connections_of_earlier_masters_and_attempts_are_closed() {
    let worker = Worker::deployed().await;
    let old_master = Session { epoch: Epoch { attempt: 1, ..EPOCH }, attempt: Attempt(9) };
    for session in [old_master, Session { attempt: Attempt(4), ..SESSION }] {
        assert_eq!(rest_of(worker.dial(Hello { session, ..HELLO }).await).await, b"");
    }
    worker.assert_hears(&mut worker.dial(HELLO).await).await;
}

#[tokio::test]
async fn a_peer_that_breaks_the_protocol_fails_the_exchange() {
    let batch = |channel| Frame::Item(channel, Item::Batch(vec![0; 8].into()));
    let unknown = ChannelId { consumer: 7, ..CHANNEL };
    let cases: [(Vec<Frame>, &[u8], &str); 6] = [
        (vec![batch(CHANNEL), batch(CHANNEL), batch(CHANNEL)], &[], "a batch without credit"),
        (vec![batch(unknown)], &[], "a frame for an unknown channel"),
        (
            vec![Frame::Credit(CHANNEL, Credit { cost: 1, in_flight: InFlight::MOST })],
            &[],
            "credit against the flow",
        ),
        (vec![], &[0xff; 17], "an oversized frame"),
        (vec![], &[99, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0], "a malformed frame"),
        (vec![], &[2, 0, 0], "the peer closed it"),
    ];
    for (frames, garbage, expected) in cases {
        let mut worker = Worker::deployed().await;
        let mut stream = worker.dial(HELLO).await;
        for frame in frames {
            frame.write(&mut stream).await.unwrap();
        }
        stream.write_all(garbage).await.unwrap();
        stream.shutdown().await.unwrap();
        let message = worker.failure().await;
        assert!(message.contains("producer:1") && message.ends_with(expected), "{message}");
    }
}

#[tokio::test]
async fn a_quiet_connection_is_pinged_and_a_silent_peer_given_up() {
    let mut worker = Worker::start().await;
    worker.config.set("heartbeat.interval", "5ms").unwrap();
    worker.config.set("heartbeat.timeout", "300ms").unwrap();
    worker.deploy(BTreeMap::new(), "producer:1");
    let mut stream = worker.dial(HELLO).await;
    assert_eq!(Frame::read(&mut stream, WAIT_TIMEOUT).await.unwrap(), Frame::Ping);
    assert!(worker.failure().await.ends_with("the peer was silent for 300ms"));
}
