//! The TaskExecutor alone, in virtual time.

use std::collections::BTreeSet;
use std::mem::take;
use std::time::{Duration, Instant};

use yarnflow_core::graph::{SlotLayout, TaskId, VertexId};
use yarnflow_core::protocol::{
    Call, Coordinator, Heartbeat, HeldSlots, JobMasterRequest as Jm, Outbox, Reply, Request,
    ResourceManagerRequest as Rm, RpcError, SlotQuery, SlotRequest, Submission,
    TaskExecutorRequest as Te, WorkerInfo,
};
use yarnflow_core::task::{Deployment, Directive, SlotAssignment, Snapshot, TaskReport, TaskState};
use yarnflow_core::{AllocationId, Attempt, CheckpointId, Config, Epoch, JobGraph, WorkerId};

use super::{Effect, Event, Exit, Master, TaskExecutor};

const EPOCH: Epoch = Epoch { cluster: 1, application: 1, attempt: 1 };
const TASK: TaskId = TaskId { vertex: VertexId(0), subtask: 0 };

/// A worker of two slots, for a job of one task.
struct Bench {
    executor: TaskExecutor,
    now: Instant,
    out: Outbox<Effect>,
}

impl Bench {
    fn new() -> Self {
        let mut config = Config::default();
        config.set("taskmanager.numberOfTaskSlots", "2").unwrap();
        let graph = JobGraph::stand_in(&[1]);
        let me = WorkerInfo { id: me(), address: "w:1".into(), data_address: "w:2".into() };
        let (master, now) = (Master { address: "m:1".into(), epoch: EPOCH }, Instant::now());
        let executor = TaskExecutor::new(&config, me, master, SlotLayout::of(&graph), now);
        Self { executor, now, out: Outbox::default() }
    }

    /// Registered with both masters' gateways. Returns its unanswered offer of slots 1 and 2.
    fn offering() -> (Self, Call) {
        let mut bench = Self::new();
        bench.pass(0);
        bench.answer(Ok(Reply::Done));
        assert_eq!(bench.lease(&[1, 2]), set(&[1, 2]));
        assert!(matches!(
            bench.answer(Ok(Reply::Done)),
            Request::JobMaster(Jm::RegisterTaskExecutor(_))
        ));
        let offer = bench.out.calls.remove(0);
        (bench, offer)
    }

    /// Runs attempt 0 in slot 1.
    fn running() -> Self {
        let (mut bench, offer) = Self::offering();
        bench.reply(offer, Ok(Reply::Held(held(1, &[1, 2]))));
        bench.submit(0, 1).unwrap();
        assert_eq!(bench.effects(), [start(0, 1)]);
        bench
    }

    fn pass(&mut self, seconds: u64) {
        let end = self.now + Duration::from_secs(seconds);
        while let Some(due) = self.executor.deadline().filter(|&due| due <= end)
            && !matches!(self.out.effects.last(), Some(Effect::Exit(_)))
        {
            self.executor.on_time(due, &mut self.out);
        }
        self.now = end;
    }

    fn request(&mut self, request: Te) -> Result<Reply, RpcError> {
        self.executor.receive(self.now, self.executor.epoch(), request, &mut self.out)
    }

    fn reply(&mut self, call: Call, reply: Result<Reply, RpcError>) {
        self.executor.on_reply(self.now, call, reply, &mut self.out);
    }

    /// Ends the oldest open call, and returns what it asked.
    fn answer(&mut self, reply: Result<Reply, RpcError>) -> Request {
        let call = self.out.calls.remove(0);
        self.reply(call.clone(), reply);
        call.request
    }

    fn leases_after(&mut self, request: Te) -> BTreeSet<AllocationId> {
        match self.request(request) {
            Ok(Reply::Slots(report)) => report.leases,
            other => panic!("{other:?}"),
        }
    }

    fn lease(&mut self, slots: &[u128]) -> BTreeSet<AllocationId> {
        let request =
            SlotRequest { worker: me(), job_master: "m:1".into(), allocations: set(slots) };
        self.leases_after(Te::RequestSlots(request))
    }

    fn leases(&mut self) -> BTreeSet<AllocationId> {
        self.leases_after(Te::ReportSlots(SlotQuery { worker: me() }))
    }

    fn beat(&mut self, slots: HeldSlots, directive: Directive) -> Vec<TaskReport> {
        match self.request(Te::Heartbeat(Heartbeat { worker: me(), slots, directive })) {
            Ok(Reply::Tasks(update)) => update.reports,
            other => panic!("{other:?}"),
        }
    }

    fn submit(&mut self, attempt: u32, slot: u128) -> Result<Reply, RpcError> {
        let (deployment, directive) = (deployment(attempt, slot), go(attempt));
        self.request(Te::SubmitTasks(Submission { deployment, directive }))
    }

    fn event(&mut self, event: Event) {
        self.executor.on_event(self.now, event, &mut self.out);
    }

    fn effects(&mut self) -> Vec<Effect> {
        take(&mut self.out.effects)
    }

    fn calls(&mut self) -> Vec<Request> {
        take(&mut self.out.calls).into_iter().map(|call| call.request).collect()
    }

    /// The task reports that were sent unasked.
    fn updates(&mut self) -> Vec<TaskReport> {
        let reports = self.calls().into_iter().filter_map(|request| match request {
            Request::JobMaster(Jm::UpdateTasks(update)) => Some(update.reports),
            _ => None,
        });
        reports.flatten().collect()
    }
}

fn me() -> WorkerId {
    WorkerId("w".into())
}

fn set(slots: &[u128]) -> BTreeSet<AllocationId> {
    slots.iter().copied().map(AllocationId::from_bits).collect()
}

fn held(version: u64, slots: &[u128]) -> HeldSlots {
    HeldSlots { version, allocations: set(slots) }
}

fn go(attempt: u32) -> Directive {
    Directive { attempt: Attempt(attempt), ..Directive::default() }
}

fn cancel(attempt: u32) -> Directive {
    Directive { cancel: true, ..go(attempt) }
}

fn deployment(attempt: u32, slot: u128) -> Deployment {
    let slots = vec![SlotAssignment { slot: 0, allocation: AllocationId::from_bits(slot) }];
    Deployment {
        attempt: Attempt(attempt),
        slots,
        addresses: ["w:2"].iter().collect(),
        restore: None,
    }
}

fn start(attempt: u32, slot: u128) -> Effect {
    Effect::Start(deployment(attempt, slot), go(attempt))
}

fn report(attempt: u32, state: TaskState) -> TaskReport {
    TaskReport { attempt: Attempt(attempt), task: TASK, state, snapshot: None }
}

#[test]
fn it_retries_its_registration_and_exits_at_the_timeout_with_the_last_error() {
    let mut bench = Bench::new();
    for _ in 0..299 {
        bench.pass(1);
        bench.answer(Err(RpcError::Unreachable("refused".into())));
    }
    assert_eq!(bench.effects(), []);
    bench.pass(1);
    let [Effect::Exit(exit)] = &bench.effects()[..] else { panic!("it should exit") };
    let message = "could not register with the master at m:1 within 300s \
                   (`taskmanager.registration.timeout`): the connection failed: refused";
    assert_eq!((exit.code(), exit.to_string()), (32, message.into()));
}

#[test]
fn a_released_worker_exits() {
    let mut bench = Bench::new();
    bench.pass(0);
    bench.answer(Err(RpcError::Released));
    assert_eq!(bench.effects(), [Effect::Exit(Exit::Released)]);
}

#[test]
fn a_rejected_slot_is_freed_until_the_next_heartbeat_and_a_late_request_does_not_revive_it() {
    let (mut bench, offer) = Bench::offering();
    assert_eq!(bench.lease(&[3]), set(&[1, 2]), "it has only two slots");
    bench.calls();
    bench.reply(offer, Ok(Reply::Held(held(1, &[1]))));
    assert_eq!(bench.calls(), []);
    assert_eq!(bench.lease(&[1, 2, 3]), set(&[1]));
}

#[test]
fn a_failed_offer_is_repeated_until_the_leases_lapse() {
    let (mut bench, offer) = Bench::offering();
    bench.reply(offer.clone(), Err(RpcError::Timeout));
    bench.pass(1);
    assert_eq!(bench.answer(Err(RpcError::UnknownCaller)), offer.request);
    bench.pass(1);
    let request = bench.answer(Err(RpcError::Timeout));
    assert!(matches!(request, Request::JobMaster(Jm::RegisterTaskExecutor(_))));
    bench.pass(7);
    assert_eq!(bench.leases(), set(&[1, 2]));
    bench.pass(1);
    assert_eq!(bench.leases(), set(&[]));
}

#[test]
fn a_deployment_may_overtake_both_the_offers_reply_and_an_older_heartbeat() {
    let (mut bench, _) = Bench::offering();
    bench.submit(0, 1).unwrap();
    bench.beat(held(0, &[]), go(0));
    bench.pass(10);
    assert_eq!((bench.leases(), bench.effects()), (set(&[1]), vec![start(0, 1)]));
}

#[test]
fn a_heartbeat_repairs_both_sides_unless_it_is_stale() {
    let mut bench = Bench::running();
    bench.beat(held(0, &[]), go(0));
    assert_eq!(bench.leases(), set(&[1, 2]));
    bench.beat(held(2, &[1, 9]), go(0));
    assert_eq!((bench.leases(), bench.effects()), (set(&[1]), vec![]));
    let Some(Request::JobMaster(Jm::FailSlots(failure))) = bench.calls().pop() else { panic!() };
    assert_eq!(failure.allocations, set(&[9]));
}

#[test]
fn calls_for_a_predecessor_at_the_same_address_change_nothing() {
    let mut bench = Bench::running();
    let beat = Heartbeat { worker: WorkerId("dead".into()), slots: held(9, &[]), directive: go(0) };
    assert!(matches!(bench.request(Te::Heartbeat(beat)), Err(RpcError::Unreachable(_))));
    assert_eq!(bench.leases(), set(&[1, 2]));
}

#[test]
fn a_deployment_is_refused_without_its_slot_or_a_fitting_layout() {
    let mut bench = Bench::running();
    assert_eq!(bench.submit(1, 9), Err(RpcError::UnknownSlot(AllocationId::from_bits(9))));
    let deployment = Deployment { addresses: Default::default(), ..deployment(1, 1) };
    let reply = bench.request(Te::SubmitTasks(Submission { deployment, directive: go(1) }));
    assert!(matches!(reply, Err(RpcError::Malformed(_))), "{reply:?}");
}

#[test]
fn repeated_deployments_and_directives_reach_the_tasks_once() {
    let mut bench = Bench::running();
    let drain = Directive { drain: true, ..go(0) };
    for _ in 0..2 {
        bench.beat(held(1, &[1, 2]), drain.clone());
        bench.submit(0, 1).unwrap();
    }
    assert_eq!(bench.effects(), [Effect::Direct(drain)]);
}

#[test]
fn reports_are_merged_sent_when_they_change_and_repeated_in_heartbeats() {
    let mut bench = Bench::running();
    assert_eq!(bench.beat(held(1, &[1, 2]), go(0)), [report(0, TaskState::Deploying)]);
    let snapshot =
        Some(Snapshot { checkpoint: CheckpointId(1), outcome: Ok(Vec::new()), dropped_records: 0 });
    let exhausted = report(0, TaskState::Exhausted);
    let late = TaskReport { snapshot: snapshot.clone(), ..report(0, TaskState::Running) };
    [exhausted.clone(), late.clone(), late].into_iter().for_each(|r| bench.event(Event::Task(r)));
    let merged = TaskReport { snapshot, ..exhausted.clone() };
    assert_eq!(bench.updates(), [exhausted, merged.clone()]);
    assert_eq!(bench.beat(held(1, &[1, 2]), go(0)), [merged]);
}

#[test]
fn a_deployment_that_its_cancellation_overtook_never_runs() {
    let (mut bench, _) = Bench::offering();
    bench.request(Te::Direct(cancel(0))).unwrap();
    bench.submit(0, 1).unwrap();
    assert_eq!((bench.effects(), bench.updates()), (vec![], vec![report(0, TaskState::Canceled)]));
}

#[test]
fn the_next_attempt_starts_when_the_last_one_has_ended() {
    let mut bench = Bench::running();
    bench.submit(1, 2).unwrap();
    assert_eq!(bench.effects(), [Effect::Direct(cancel(0))]);
    bench.event(Event::Task(report(0, TaskState::Canceled)));
    bench.submit(0, 1).unwrap();
    assert_eq!((bench.effects(), bench.updates()), (vec![start(1, 2)], vec![]));
}

#[test]
fn a_task_that_ignores_cancellation_ends_the_worker() {
    let mut bench = Bench::running();
    bench.request(Te::Direct(cancel(0))).unwrap();
    bench.pass(29);
    assert_eq!(bench.effects(), [Effect::Direct(cancel(0))]);
    bench.pass(1);
    let stuck = Exit::StuckTask { task: TASK, timeout: Duration::from_secs(30) };
    assert_eq!(bench.effects(), [Effect::Exit(stuck)]);
}

#[test]
fn a_silent_job_master_costs_the_slots_and_fails_the_tasks() {
    let mut bench = Bench::running();
    bench.pass(20);
    assert_eq!((bench.effects(), bench.leases()), (vec![Effect::Direct(cancel(0))], set(&[])));
    bench.event(Event::Task(report(0, TaskState::Canceled)));
    let TaskState::Failed(failure) = bench.updates().remove(0).state else { panic!() };
    assert!(failure.message.ends_with("no heartbeat for 20s (`heartbeat.timeout`)"), "{failure}");
}

#[test]
fn a_silent_resource_manager_is_registered_with_again_while_tasks_run_on() {
    let mut bench = Bench::running();
    for _ in 0..2 {
        bench.beat(held(1, &[1, 2]), go(0));
        bench.pass(10);
    }
    let calls = bench.calls();
    let [Request::ResourceManager(Rm::RegisterTaskExecutor(again))] = &calls[..] else {
        panic!("{calls:?}")
    };
    assert_eq!((&again.report.leases, bench.effects()), (&set(&[1, 2]), vec![]));
}

#[test]
fn a_new_master_gets_an_empty_worker_and_the_old_one_is_fenced() {
    let mut bench = Bench::running();
    let epoch = Epoch { attempt: 2, ..EPOCH };
    bench.event(Event::Master(Master { address: "n:1".into(), epoch }));
    bench.event(Event::Master(Master { address: "m:1".into(), epoch: EPOCH }));
    bench.pass(0);
    let registration = bench.out.calls.remove(0);
    assert_eq!((&*registration.to, registration.epoch), ("n:1", epoch));

    let old = bench.executor.receive(bench.now, EPOCH, Te::Direct(cancel(0)), &mut bench.out);
    assert_eq!(old, Err(RpcError::StaleEpoch(epoch)));
    bench.reply(Call { epoch: EPOCH, ..registration }, Err(RpcError::Released));

    assert_eq!(bench.lease(&[7]), set(&[7]));
    bench.submit(0, 7).unwrap();
    assert_eq!(bench.effects(), [Effect::Direct(cancel(0))]);
    bench.event(Event::Task(report(0, TaskState::Canceled)));
    assert_eq!((bench.effects(), bench.updates()), (vec![start(0, 7)], vec![]));
}
