//! The gateways over real loopback sockets.

#![allow(clippy::unwrap_used, reason = "tests")]

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use yarnflow_core::checkpoint::{
    Barrier, BarrierKind, StateData, StateLabel, StatePart, StateScope,
};
use yarnflow_core::config::keys::MASTER_RPC_PORT;
use yarnflow_core::graph::{TaskId, VertexId};
use yarnflow_core::protocol::*;
use yarnflow_core::task::{Deployment, Directive, SlotAssignment, Snapshot, TaskReport, TaskState};
use yarnflow_core::{
    AllocationId, Attempt, CheckpointId, Config, Epoch, Failure, FailureKind, JobId, OperatorId,
    Secret, WorkerId,
};
use yarnflow_rpc::*;

const EPOCH: Epoch = Epoch { cluster: 7, application: 1, attempt: 2 };
const WAIT_TIMEOUT: Duration = Duration::from_secs(120);
const LEASE: AllocationId = AllocationId::from_bits(u128::MAX / 7);

type Outcome = Result<Reply, RpcError>;

/// Gives one answer to every request, and makes the calls that it is handed.
struct Probe<R>(Outcome, std::marker::PhantomData<R>);

#[derive(Debug, PartialEq)]
enum Seen {
    Request(Request),
    Reply(Outcome),
}

impl<R: Into<Request>> Coordinator for Probe<R> {
    type Request = R;
    type Event = Call;
    type Effect = Seen;

    fn epoch(&self) -> Epoch {
        EPOCH
    }

    fn on_request(&mut self, _: Instant, request: R, out: &mut Outbox<Seen>) -> Outcome {
        out.effects.push(Seen::Request(request.into()));
        self.0.clone()
    }

    fn on_reply(&mut self, _: Instant, _: Call, reply: Outcome, out: &mut Outbox<Seen>) {
        out.effects.push(Seen::Reply(reply));
    }

    fn on_event(&mut self, _: Instant, call: Call, out: &mut Outbox<Seen>) {
        out.calls.push(call);
    }

    fn on_time(&mut self, _: Instant, _: &mut Outbox<Seen>) {}

    fn deadline(&self) -> Option<Instant> {
        None
    }
}

async fn listen(host: &str, ports: &str) -> Result<Bound, BindError> {
    let mut config = Config::default();
    config.set(MASTER_RPC_PORT.name(), ports).unwrap();
    bind(host, &config, &MASTER_RPC_PORT).await
}

async fn serve() -> (Server, Inboxes, Secret) {
    let secret = Secret::random();
    let (server, inboxes) = Server::start(listen("127.0.0.1", "0").await.unwrap(), secret.clone());
    (server, inboxes, secret)
}

/// All three gateways, with a probe behind each.
struct Peer {
    server: Server,
    client: Client,
    seen: mpsc::UnboundedReceiver<Seen>,
}

impl Peer {
    async fn answering(answer: Outcome) -> Self {
        Self::on_terms(Secret::random().into(), answer).await
    }

    async fn on_terms(trust: Trust, answer: Outcome) -> Self {
        fn probe<R: Into<Request> + Send + 'static>(
            inbox: Inbox<R>,
            (answer, client, seen): (Outcome, Client, mpsc::UnboundedSender<Seen>),
        ) {
            let mut endpoint = Endpoint::new(Probe(answer, Default::default()), inbox, client);
            tokio::spawn(async move { while seen.send(endpoint.next_effect().await).is_ok() {} });
        }
        let bound = listen("127.0.0.1", "0").await.unwrap();
        let (server, inboxes) = Server::start(bound, trust.clone());
        let client = Client::new(trust, WAIT_TIMEOUT);
        let (sender, seen) = mpsc::unbounded_channel();
        let shared = (answer, client.clone(), sender);
        probe(inboxes.resource_manager, shared.clone());
        probe(inboxes.job_master, shared.clone());
        probe(inboxes.task_executor, shared);
        Self { server, client, seen }
    }

    async fn call(&self, epoch: Epoch, request: impl Into<Request>) -> Outcome {
        self.client.call(&Call::new(self.server.address(), epoch, request)).await
    }
}

fn ping() -> TaskExecutorRequest {
    TaskExecutorRequest::ReportSlots(SlotQuery { worker: worker() })
}

fn worker() -> WorkerId {
    WorkerId("container_1".into())
}

fn leases() -> BTreeSet<AllocationId> {
    [LEASE, AllocationId::from_bits(1)].into()
}

fn cause() -> Failure {
    Failure::new(FailureKind::Operator, "né\n").in_operator("map")
}

fn slot_report() -> SlotReport {
    SlotReport { worker: worker(), version: 4, slots: 3, leases: leases() }
}

fn update(inline_bytes: usize) -> TaskUpdate {
    let part = |scope, data| StatePart {
        label: StateLabel {
            operator: OperatorId::from_bits(9),
            operator_name: "count".into(),
            name: "sums".into(),
            codec: "msgpack".into(),
            subtask: 1,
            parallelism: 2,
            scope,
        },
        data,
    };
    let parts = vec![
        part(StateScope::Items, StateData::Inline(vec![7; inline_bytes])),
        part(StateScope::Keyed(3..8), StateData::File { name: "f".into(), length: 5, checksum: 6 }),
    ];
    let report = |state, outcome| TaskReport {
        attempt: Attempt(3),
        task: TaskId { vertex: VertexId(2), subtask: 1 },
        state,
        snapshot: Some(Snapshot { checkpoint: CheckpointId(5), outcome, dropped_records: 3 }),
    };
    let reports = vec![
        report(TaskState::Exhausted, Ok(parts)),
        report(TaskState::Running, Ok(Vec::new())),
        report(TaskState::Failed(cause()), Err(String::new())),
    ];
    TaskUpdate { worker: worker(), reports }
}

fn every_request() -> Vec<Request> {
    use {JobMasterRequest as Jm, ResourceManagerRequest as Rm, TaskExecutorRequest as Te};
    let address = || "node1:1".to_owned();
    let barrier = Barrier { id: CheckpointId(2), kind: BarrierKind::Stop, directory: "d".into() };
    let directive = Directive {
        barrier: Some(barrier),
        committed: Some(CheckpointId(0)),
        drain: true,
        ..Directive::default()
    };
    let deployment = Deployment {
        attempt: Attempt(1),
        slots: vec![SlotAssignment { slot: 1, allocation: LEASE }],
        addresses: [address()].iter().collect(),
        restore: Some("hdfs:///chk-1".into()),
    };
    let info = WorkerInfo { id: worker(), address: address(), data_address: "node1:2".into() };
    let supply = Supply { waiting: Some("full".into()), refusal: Some(cause()), ..<_>::default() };
    let slots = HeldSlots { version: 1, allocations: leases() };
    vec![
        Rm::RegisterJobMaster(JobInfo { id: JobId::from_bits(3), address: address() }).into(),
        Rm::DeclareRequiredResources(Requirement { version: 1, slots: 2 }).into(),
        Rm::RegisterTaskExecutor(Registration { address: address(), report: slot_report() }).into(),
        Rm::SendSlotReport(slot_report()).into(),
        Rm::DisconnectTaskExecutor(WorkerLoss { worker: worker(), cause: cause() }).into(),
        Jm::RegisterTaskExecutor(info).into(),
        Jm::OfferSlots(SlotOffer { worker: worker(), allocations: leases() }).into(),
        Jm::FailSlots(SlotFailure { worker: worker(), allocations: leases(), cause: cause() })
            .into(),
        Jm::WorkerLost(WorkerLoss { worker: worker(), cause: cause() }).into(),
        Jm::Heartbeat(supply).into(),
        Jm::UpdateTasks(update(3)).into(),
        Te::RequestSlots(SlotRequest {
            worker: worker(),
            job_master: address(),
            allocations: leases(),
        })
        .into(),
        ping().into(),
        Te::FreeSlot(LEASE).into(),
        Te::SubmitTasks(Submission { deployment, directive: directive.clone() }).into(),
        Te::Direct(directive.clone()).into(),
        Te::Heartbeat(Heartbeat { worker: worker(), slots, directive }).into(),
    ]
}

#[tokio::test]
async fn every_request_arrives_as_it_was_sent() {
    let mut peer = Peer::answering(Ok(Reply::Done)).await;
    for request in every_request() {
        assert_eq!(peer.call(EPOCH, request.clone()).await, Ok(Reply::Done));
        assert_eq!(peer.seen.recv().await, Some(Seen::Request(request)));
    }
}

#[tokio::test]
async fn replies_and_refusals_keep_their_type() {
    for answer in [
        Ok(Reply::Slots(slot_report())),
        Ok(Reply::Held(HeldSlots::default())),
        Ok(Reply::Required(Requirement { version: 2, slots: 0 })),
        Ok(Reply::Tasks(update(1))),
        Err(RpcError::UnknownSlot(LEASE)),
        Err(RpcError::UnknownCaller),
        Err(RpcError::Released),
        Err(RpcError::NotReady("später".into())),
    ] {
        assert_eq!(Peer::answering(answer.clone()).await.call(EPOCH, ping()).await, answer);
    }
}

#[tokio::test]
async fn no_method_serves_a_wrong_secret() {
    let mut peer = Peer::answering(Ok(Reply::Done)).await;
    peer.client = Client::new(Secret::random(), WAIT_TIMEOUT);
    for request in every_request() {
        let reply = peer.call(EPOCH, request).await;
        assert!(matches!(reply, Err(RpcError::Unreachable(_))), "{reply:?}");
    }
    assert!(peer.seen.is_empty());
}

#[tokio::test]
async fn no_method_serves_another_epoch() {
    let peer = Peer::answering(Ok(Reply::Done)).await;
    for request in every_request() {
        let lower = peer.call(Epoch { attempt: 1, ..EPOCH }, request.clone()).await;
        assert_eq!(lower, Err(RpcError::StaleEpoch(EPOCH)));
        let higher = peer.call(Epoch { attempt: 3, ..EPOCH }, request).await;
        assert!(matches!(higher, Err(RpcError::NotReady(_))), "{higher:?}");
    }
    assert!(peer.seen.is_empty());
}

#[tokio::test]
async fn inline_state_passes_in_both_directions_up_to_the_limit() {
    let (large, too_large) = (update(8 << 20), update(MAX_MESSAGE_BYTES));
    let peer = Peer::answering(Ok(Reply::Tasks(large.clone()))).await;
    let reply = peer.call(EPOCH, JobMasterRequest::UpdateTasks(large.clone())).await;
    assert!(reply == Ok(Reply::Tasks(large)));

    let request = JobMasterRequest::UpdateTasks(too_large.clone());
    assert_eq!(peer.call(EPOCH, request).await.err(), Some(RpcError::TooLarge));
    let peer = Peer::answering(Ok(Reply::Tasks(too_large))).await;
    assert_eq!(peer.call(EPOCH, ping()).await.err(), Some(RpcError::TooLarge));
}

#[tokio::test]
async fn a_call_that_nobody_answers_times_out() {
    let (server, _unread, secret) = serve().await;
    let client = Client::new(&secret, Duration::from_millis(20));
    let reply = client.call(&Call::new(server.address(), EPOCH, ping())).await;
    assert_eq!(reply, Err(RpcError::Timeout));
}

#[tokio::test]
async fn a_gateway_that_is_not_run_refuses_calls() {
    let (server, inboxes, secret) = serve().await;
    drop(inboxes);
    let call = Call::new(server.address(), EPOCH, ping());
    let reply = Client::new(&secret, WAIT_TIMEOUT).call(&call).await;
    assert!(matches!(reply, Err(RpcError::NotReady(_))), "{reply:?}");
}

#[tokio::test]
async fn an_endpoint_hears_that_a_stopped_server_is_unreachable() {
    let peer = Peer::answering(Ok(Reply::Done)).await;
    let (_server, inboxes, _) = serve().await;
    let probe = Probe(Ok(Reply::Done), Default::default());
    let mut endpoint = Endpoint::new(probe, inboxes.job_master, peer.client);
    let call = Call::new(peer.server.address(), EPOCH, ping());
    endpoint.handle(call.clone());
    assert_eq!(endpoint.next_effect().await, Seen::Reply(Ok(Reply::Done)));

    drop(peer.server);
    let failure = loop {
        endpoint.handle(call.clone());
        if let Seen::Reply(Err(failure)) = endpoint.next_effect().await {
            break failure;
        }
    };
    assert!(matches!(failure, RpcError::Unreachable(_)), "{failure:?}");
}

#[tokio::test]
async fn a_range_yields_its_first_free_port_and_is_named_when_it_has_none() {
    let taken = listen("127.0.0.1", "0").await.unwrap();
    let port = taken.port;

    let next = listen("127.0.0.1", &format!("{port},0")).await.unwrap();
    assert_ne!(next.address, taken.address);

    let error = listen("127.0.0.1", &format!("{port}-{port}")).await.unwrap_err();
    assert_eq!(
        error.to_string(),
        format!("cannot listen on `127.0.0.1` at any port of `{port}` (`jobmanager.rpc.port`)")
    );
}

#[tokio::test]
async fn a_name_is_advertised_as_given_and_bound_only_where_it_resolves() {
    let bound = listen("localhost", "0").await.unwrap();
    let local = bound.listener.local_addr().unwrap();
    assert_eq!(bound.address, format!("localhost:{}", local.port()));
    assert!(local.ip().is_loopback());
}

#[tokio::test]
async fn silent_unauthenticated_connections_are_hung_up_on_and_keep_no_peer_out() {
    let peer = Peer::answering(Err(RpcError::TooLarge)).await;
    let mut unauthenticated_peers = Vec::new();
    for _ in 0..100 {
        unauthenticated_peers.push(TcpStream::connect(peer.server.address()).await.unwrap());
    }
    assert_eq!(peer.call(EPOCH, ping()).await, Err(RpcError::TooLarge));
    let mut greeting = Vec::new();
    let hung_up =
        tokio::time::timeout(WAIT_TIMEOUT, unauthenticated_peers[0].read_to_end(&mut greeting));
    hung_up.await.unwrap().unwrap();
}
