//! The ResourceManager alone, in virtual time.

#![allow(clippy::unwrap_used, reason = "tests")]

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::time::{Duration, Instant};

use yarnflow_core::protocol::{
    Coordinator, JobInfo, JobMasterRequest as Jm, Outbox, Registration, Reply, Request,
    Requirement, ResourceManagerRequest as Rm, RpcError, SlotReport, Supply,
    TaskExecutorRequest as Te, WorkerLoss,
};
use yarnflow_core::worker::WorkerCommand::{self, Allow, Avoid, Probe, Release, Withdraw};
use yarnflow_core::worker::{RequestId, WorkerEvent, WorkerExit};
use yarnflow_core::{AllocationId, Config, Epoch, Failure, FailureKind, JobId, WorkerId};
use yarnflow_resourcemanager::{Counts, Effect, Event, ResourceManager};

const EPOCH: Epoch = Epoch { cluster: 1, application: 1, attempt: 1 };

/// A ResourceManager among obedient workers of two slots each, numbered as their requests are.
struct Bench {
    manager: ResourceManager,
    now: Instant,
    out: Outbox<Effect>,
    requirement: Requirement,
    workers: BTreeMap<WorkerId, SlotReport>,
    /// If set, calls to workers do not arrive.
    outage: Option<RpcError>,
    supply: Supply,
    losses: Vec<WorkerLoss>,
    commands: Vec<WorkerCommand>,
    avoided: BTreeSet<String>,
    probes: u32,
    counts: Counts,
}

impl Bench {
    fn new(settings: &[(&str, &str)]) -> Self {
        let mut config = Config::default();
        for (key, value) in [("taskmanager.numberOfTaskSlots", "2")].iter().chain(settings) {
            config.set(key, *value).unwrap();
        }
        let mut bench = Self {
            manager: ResourceManager::new(&config, EPOCH),
            now: Instant::now(),
            out: Outbox::default(),
            requirement: Requirement::default(),
            workers: BTreeMap::new(),
            outage: None,
            supply: Supply::default(),
            losses: Vec::new(),
            commands: Vec::new(),
            avoided: BTreeSet::new(),
            probes: 0,
            counts: Counts::default(),
        };
        let job = JobInfo { id: JobId::from_bits(1), address: "m:1".into() };
        bench.request(Rm::RegisterJobMaster(job)).unwrap();
        bench
    }

    /// Worker 1 has all of the `slots` that are required.
    fn serving(slots: u32) -> Self {
        let mut bench = Self::new(&[]);
        assert_eq!(bench.require(slots), [request(1)]);
        bench.grant(1);
        bench.register(1).unwrap();
        assert_eq!(bench.leases(1).len(), slots as usize);
        bench
    }

    /// Answers every call, and returns the commands since the last time.
    fn deliver(&mut self) -> Vec<WorkerCommand> {
        while let Some(call) = self.out.calls.pop() {
            let reply = self.answer(call.request.clone());
            self.manager.on_reply(self.now, call, reply, &mut self.out);
        }
        for effect in take(&mut self.out.effects) {
            match effect {
                Effect::Command(Avoid(host)) => assert!(self.avoided.insert(host)),
                Effect::Command(Allow(host)) => assert!(self.avoided.remove(&host)),
                Effect::Command(Probe(_)) => self.probes += 1,
                Effect::Command(command) => self.commands.push(command),
                Effect::Counts(counts) => self.counts = counts,
                Effect::Stop(result) => result.unwrap(),
            }
        }
        take(&mut self.commands)
    }

    fn answer(&mut self, request: Request) -> Result<Reply, RpcError> {
        match (request, &self.outage) {
            (Request::TaskExecutor(_), Some(error)) => Err(error.clone()),
            (Request::TaskExecutor(Te::ReportSlots(query)), None) => {
                Ok(Reply::Slots(self.workers[&query.worker].clone()))
            }
            (Request::TaskExecutor(Te::RequestSlots(request)), None) => {
                let report = self.workers.get_mut(&request.worker).unwrap();
                report.version += 1;
                report.leases.extend(request.allocations);
                Ok(Reply::Slots(report.clone()))
            }
            (Request::JobMaster(Jm::Heartbeat(supply)), _) => {
                self.supply = std::cmp::max_by_key(take(&mut self.supply), supply, |s| s.version);
                Ok(Reply::Required(self.requirement))
            }
            (Request::JobMaster(Jm::WorkerLost(loss)), _) => {
                self.losses.push(loss);
                Ok(Reply::Done)
            }
            (other, _) => panic!("{other:?}"),
        }
    }

    fn pass(&mut self, seconds: u64) -> Vec<WorkerCommand> {
        let end = self.now + Duration::from_secs(seconds);
        while let Some(due) = self.manager.deadline().filter(|&due| due <= end) {
            self.now = due;
            self.manager.on_time(due, &mut self.out);
            self.commands = self.deliver();
        }
        self.now = end;
        self.deliver()
    }

    fn request(&mut self, request: Rm) -> Result<Vec<WorkerCommand>, RpcError> {
        self.manager.receive(self.now, EPOCH, request, &mut self.out)?;
        Ok(self.deliver())
    }

    fn event(&mut self, event: WorkerEvent) -> Vec<WorkerCommand> {
        self.manager.on_event(self.now, Event::Driver(event), &mut self.out);
        self.deliver()
    }

    fn require(&mut self, slots: u32) -> Vec<WorkerCommand> {
        self.requirement = Requirement { version: self.requirement.version + 1, slots };
        self.request(Rm::DeclareRequiredResources(self.requirement)).unwrap()
    }

    fn grant(&mut self, n: u64) -> Vec<WorkerCommand> {
        self.event(WorkerEvent::Granted {
            request: RequestId(n),
            worker: id(n),
            host: "node".into(),
        })
    }

    fn inherit(&mut self, n: u64) -> Vec<WorkerCommand> {
        self.event(WorkerEvent::Inherited { worker: id(n), host: "node".into() })
    }

    fn exit(&mut self, n: u64, code: i32) -> Vec<WorkerCommand> {
        let exit = WorkerExit { code: Some(code), diagnostics: "GLIBC_2.99 not found\n".into() };
        self.event(WorkerEvent::Exited { worker: id(n), exit })
    }

    fn recall(&mut self, n: u64) -> Vec<WorkerCommand> {
        self.event(WorkerEvent::Recalled { worker: id(n), reason: "its node is drained".into() })
    }

    fn register(&mut self, n: u64) -> Result<Vec<WorkerCommand>, RpcError> {
        let report = SlotReport { worker: id(n), version: 0, slots: 2, leases: BTreeSet::new() };
        self.workers.entry(id(n)).or_insert_with(|| report.clone());
        self.request(Rm::RegisterTaskExecutor(Registration {
            address: format!("node:{n}"),
            report,
        }))
    }

    fn leases(&self, n: u64) -> BTreeSet<AllocationId> {
        self.workers[&id(n)].leases.clone()
    }

    /// Frees a worker's slots without telling the ResourceManager.
    fn free(&mut self, n: u64) -> SlotReport {
        let report = self.workers.get_mut(&id(n)).unwrap();
        report.version += 1;
        report.leases.clear();
        report.clone()
    }
}

fn id(n: u64) -> WorkerId {
    WorkerId(format!("w{n}"))
}

fn request(n: u64) -> WorkerCommand {
    WorkerCommand::Request(RequestId(n))
}

#[test]
fn a_need_is_met_from_free_slots_then_pending_workers_then_new_ones() {
    let mut bench = Bench::serving(1);
    assert_eq!(bench.counts, Counts { workers: 1, slots: 2, free_slots: 1 });
    assert_eq!(bench.require(2), []);
    assert_eq!(bench.leases(1).len(), 2);
    assert_eq!(bench.require(3), [request(2)]);
    assert_eq!(bench.require(4), []);
    bench.grant(2);
    assert_eq!(bench.require(7), [request(3), request(4)]);
    assert_eq!((bench.supply.requested, bench.supply.starting), (2, 1));
}

#[test]
fn a_thousand_workers_get_distinct_leases_without_any_time_passing() {
    let mut bench = Bench::new(&[]);
    assert_eq!(bench.require(2000).len(), 1000);
    for n in 1..=1000 {
        assert_eq!((bench.grant(n), bench.register(n)), (vec![], Ok(vec![])));
    }
    assert_eq!((1..=1000).flat_map(|n| bench.leases(n)).collect::<BTreeSet<_>>().len(), 2000);
    assert_eq!(bench.pass(60), []);
}

#[test]
fn scaling_down_withdraws_requests_before_it_stops_starting_workers() {
    let mut bench = Bench::new(&[]);
    bench.require(6);
    bench.grant(3);
    assert_eq!(bench.require(0), [Withdraw(RequestId(2)), Withdraw(RequestId(1)), Release(id(3))]);
}

#[test]
fn an_excess_grant_stands_in_for_a_request_or_is_returned() {
    let mut bench = Bench::new(&[]);
    bench.require(2);
    assert_eq!(bench.grant(8), [Withdraw(RequestId(1))]);
    assert_eq!(bench.grant(8), []);
    assert_eq!(bench.grant(1), [Release(id(1))]);
    assert_eq!(bench.register(1), Err(RpcError::Released));
}

#[test]
fn a_request_that_is_granted_a_dead_worker_is_made_again() {
    let mut bench = Bench::new(&[]);
    bench.require(2);
    assert_eq!((bench.exit(1, 1), bench.grant(1)), (vec![], vec![request(2)]));
}

#[test]
fn a_worker_that_outruns_its_grant_may_try_again() {
    let mut bench = Bench::new(&[]);
    bench.require(2);
    assert_eq!(bench.register(1), Err(RpcError::UnknownCaller));
    bench.grant(1);
    assert_eq!(bench.register(1), Ok(vec![]));
}

#[test]
fn overtaken_messages_take_nothing_back() {
    let mut bench = Bench::serving(2);
    let leases = bench.leases(1);
    bench.register(1).unwrap();
    let stale = Rm::DeclareRequiredResources(Requirement { version: 0, slots: 9 });
    assert_eq!(bench.request(stale), Ok(vec![]));
    assert_eq!((bench.leases(1), bench.counts.free_slots), (leases, 0));
}

#[test]
fn heartbeats_repair_a_lost_declaration_slot_request_and_slot_report() {
    let mut bench = Bench::serving(1);
    bench.requirement = Requirement { version: 2, slots: 2 };
    bench.outage = Some(RpcError::Timeout);
    bench.pass(2);
    assert_eq!((bench.leases(1).len(), bench.counts.free_slots), (1, 0));
    bench.outage = None;
    bench.pass(2);
    let leases = bench.leases(1);
    assert_eq!(leases.len(), 2);

    bench.free(1);
    assert_eq!(bench.pass(2), []);
    assert!(bench.leases(1).len() == 2 && bench.leases(1).is_disjoint(&leases));
}

#[test]
fn a_worker_is_released_when_it_has_had_no_lease_for_the_idle_timeout() {
    let mut bench = Bench::serving(1);
    bench.require(0);
    assert_eq!(bench.pass(100), []);
    let report = bench.free(1);
    bench.request(Rm::SendSlotReport(report)).unwrap();
    assert_eq!(bench.pass(29), []);
    assert_eq!(bench.pass(1), [Release(id(1))]);
    assert_eq!((bench.counts, bench.losses), (Counts::default(), vec![]));
}

#[test]
fn an_exited_worker_is_replaced_and_the_job_hears_why_at_once() {
    let mut bench = Bench::serving(2);
    assert_eq!(bench.exit(1, 137), [request(2)]);
    assert_eq!(bench.exit(1, 137), []);
    let causes: Vec<_> = bench.losses.iter().map(|loss| &loss.cause.message).collect();
    assert_eq!(causes, ["worker w1 on node exited with code 137: GLIBC_2.99 not found"]);
}

#[test]
fn a_silent_worker_is_stopped_and_replaced_on_another_host() {
    let mut bench = Bench::serving(2);
    bench.outage = Some(RpcError::Timeout);
    assert_eq!(bench.pass(19), []);
    assert_eq!(bench.pass(1), [Release(id(1)), request(2)]);
    assert_eq!(bench.avoided, ["node".into()].into());
    assert_eq!(bench.register(1), Err(RpcError::Released));
    bench.exit(1, -100);
    let cause = &bench.losses[0].cause;
    assert!(cause.kind == FailureKind::WorkerLost && cause.message.contains("`heartbeat.timeout`"));
}

#[test]
fn a_worker_that_the_job_cannot_use_is_replaced_on_another_host() {
    let mut bench = Bench::serving(2);
    let cause = Failure::new(FailureKind::Exchange, "cut off");
    let commands = bench.request(Rm::DisconnectTaskExecutor(WorkerLoss { worker: id(1), cause }));
    assert_eq!(commands, Ok(vec![Release(id(1)), request(2)]));
    assert_eq!(bench.avoided, ["node".into()].into());
}

#[test]
fn a_worker_is_given_up_if_its_host_does_not_answer_before_it_has_registered() {
    let unreachable = |n| WorkerEvent::Unreachable { worker: id(n), cause: "no route".into() };
    let mut bench = Bench::serving(2);
    bench.require(4);
    bench.grant(2);
    assert_eq!((bench.pass(25), bench.probes), (vec![], 2));
    assert_eq!(bench.event(unreachable(1)), []);
    assert_eq!(bench.event(unreachable(2)), [Release(id(2))]);
    assert_eq!((bench.pass(20), bench.probes, bench.avoided.len()), (vec![request(3)], 2, 1));
}

#[test]
fn a_worker_on_the_host_of_a_silent_master_is_not_waited_for_and_still_welcome() {
    let mut bench = Bench::new(&[]);
    bench.inherit(8);
    bench.event(WorkerEvent::SilentHost("node".into()));
    assert_eq!((bench.require(2), bench.avoided.len()), (vec![request(1)], 1));
    assert_eq!(bench.register(8), Ok(vec![Withdraw(RequestId(1))]));
}

#[test]
fn a_worker_that_never_registers_is_stopped_and_replaced() {
    let mut bench = Bench::new(&[]);
    bench.require(1);
    bench.grant(1);
    assert_eq!(bench.pass(299), []);
    assert_eq!(bench.pass(2), [Release(id(1)), request(2)]);
    assert!(bench.supply.start_failure.unwrap().contains("did not register within 300s"));
}

#[test]
fn start_failures_are_bounded_in_rounds_and_end_with_the_host_and_the_error() {
    let mut bench = Bench::new(&[("yarnflow.start-worker.max-attempts", "2")]);
    bench.require(6);
    for n in 1..=3 {
        assert_eq!((bench.grant(n), bench.exit(n, 1)), (vec![], vec![]));
    }
    assert_eq!(bench.supply.refusal, None);
    assert_eq!(bench.pass(1), [request(4), request(5), request(6)]);
    bench.grant(4);
    assert_eq!(bench.exit(4, 1), [Withdraw(RequestId(6)), Withdraw(RequestId(5))]);
    assert_eq!(bench.pass(600), []);
    assert_eq!(
        bench.supply.refusal.clone().unwrap().message,
        "workers failed to start 2 time(s) in a row (`yarnflow.start-worker.max-attempts`): \
         worker w4 on node exited with code 1: GLIBC_2.99 not found"
    );
    assert_eq!(bench.require(2), [request(7)], "the job's next attempt tries afresh");
}

#[test]
fn a_host_that_fails_a_launch_is_avoided_for_a_while() {
    let mut bench = Bench::serving(2);
    bench.exit(1, 137);
    assert!(bench.avoided.is_empty(), "a worker that had started says nothing of its host");
    bench.grant(2);
    bench.exit(2, 1);
    assert_eq!(bench.pass(1), [request(3)]);
    bench.grant(3);
    bench.register(3).unwrap();
    bench.pass(598);
    assert_eq!(bench.avoided, ["node".into()].into());
    bench.pass(1);
    assert!(bench.avoided.is_empty());
}

#[test]
fn an_avoided_host_is_allowed_again_when_no_other_is_granted() {
    let mut bench = Bench::new(&[]);
    bench.require(2);
    bench.grant(1);
    bench.exit(1, 1);
    assert_eq!((bench.pass(30), bench.avoided.len()), (vec![request(2)], 1));
    bench.pass(1);
    assert!(bench.avoided.is_empty());
}

#[test]
fn a_worker_with_the_wrong_plan_is_never_retried() {
    let mut bench = Bench::new(&[]);
    bench.require(1);
    bench.grant(1);
    bench.exit(1, 33);
    assert_eq!((bench.pass(60), bench.require(1)), (vec![], vec![]));
    assert_eq!(bench.supply.refusal.unwrap().kind, FailureKind::Unrecoverable);
}

#[test]
fn a_need_that_whole_workers_cannot_meet_within_the_limit_is_refused_at_once() {
    let mut bench = Bench::new(&[("slotmanager.number-of-slots.max", "3")]);
    assert_eq!(bench.require(3), []);
    let refusal = bench.supply.refusal.clone().unwrap().message;
    assert!(
        refusal.starts_with("3 slot(s) on workers of 2 each exceed the limit of 3"),
        "{refusal}"
    );
    assert_eq!((bench.require(2), bench.supply.refusal), (vec![request(1)], None));
}

#[test]
fn inherited_workers_are_used_at_once_and_only_up_to_the_limit() {
    let mut bench = Bench::new(&[("slotmanager.number-of-slots.max", "2")]);
    bench.inherit(8);
    bench.inherit(9);
    assert_eq!(bench.require(2), []);
    assert_eq!(bench.register(8), Ok(vec![]));
    assert_eq!(bench.leases(8).len(), 2);
    assert_eq!(bench.register(9), Err(RpcError::Released));
    assert_eq!(bench.deliver(), [Release(id(9))]);
}

#[test]
fn an_inherited_worker_is_replaced_when_it_exits_or_stays_silent() {
    let mut bench = Bench::new(&[]);
    bench.inherit(8);
    bench.inherit(9);
    assert_eq!(bench.require(4), []);
    assert_eq!(bench.exit(8, 137), [request(1)]);
    assert_eq!(bench.pass(19), []);
    assert_eq!(bench.pass(1), [Release(id(9)), request(2)]);
}

#[test]
fn a_worker_that_is_inherited_late_takes_the_place_of_a_request() {
    let mut bench = Bench::new(&[]);
    bench.require(4);
    bench.grant(1);
    assert_eq!(bench.inherit(8), [Withdraw(RequestId(2))]);
    assert_eq!(bench.inherit(9), []);
}

#[test]
fn a_recall_uses_up_no_start_attempt_and_is_named_to_the_job() {
    let mut bench = Bench::new(&[("yarnflow.start-worker.max-attempts", "1")]);
    bench.require(2);
    bench.grant(1);
    assert_eq!((bench.recall(1), bench.exit(1, -102)), (vec![], vec![request(2)]));
    bench.grant(2);
    bench.register(2).unwrap();
    assert_eq!((bench.recall(2), bench.exit(2, -102)), (vec![], vec![request(3)]));
    assert_eq!(bench.losses[0].cause.kind, FailureKind::Preempted);
    assert!(bench.avoided.is_empty());
}

#[test]
fn a_recall_excuses_a_silence_whichever_comes_first() {
    for recall_is_first in [true, false] {
        let mut bench = Bench::serving(2);
        if recall_is_first {
            bench.recall(1);
        }
        bench.outage = Some(RpcError::Timeout);
        assert_eq!(bench.pass(20), [Release(id(1)), request(2)]);
        assert_eq!(bench.losses.len(), usize::from(recall_is_first));
        bench.recall(1);
        bench.exit(1, -100);
        let kinds: Vec<_> = bench.losses.iter().map(|loss| loss.cause.kind).collect();
        assert_eq!(kinds, [FailureKind::Preempted]);
    }
}

#[test]
fn the_drivers_reason_is_passed_on_while_requests_wait() {
    let mut bench = Bench::new(&[]);
    bench.require(1);
    bench.event(WorkerEvent::Waiting("the queue is full".into()));
    assert_eq!(bench.supply.waiting.as_deref(), Some("the queue is full"));
    bench.grant(1);
    assert_eq!(bench.supply.waiting, None);
}

#[test]
fn a_refused_request_is_final_and_is_not_repeated() {
    let mut bench = Bench::new(&[]);
    bench.require(1);
    assert_eq!(bench.event(WorkerEvent::Refused("too large".into())), []);
    assert_eq!(bench.require(2), []);
    let refusal = bench.supply.refusal.unwrap();
    assert_eq!((refusal.kind, &*refusal.message), (FailureKind::Unrecoverable, "too large"));
}

#[test]
fn a_refusal_of_a_size_that_was_granted_before_is_waited_out() {
    let mut bench = Bench::serving(1);
    bench.require(8);
    assert_eq!(bench.event(WorkerEvent::Refused("no node is so large".into())), []);
    assert_eq!(bench.supply.refusal, None);
    bench.now += Duration::from_secs(5);
    bench.manager.on_time(bench.now, &mut bench.out);
    assert!(bench.deliver().iter().any(|command| matches!(command, WorkerCommand::Request(_))));
}

#[test]
fn a_shutdown_leaves_no_request_and_no_worker() {
    let mut bench = Bench::serving(2);
    bench.require(8);
    bench.grant(2);
    bench.inherit(9);
    bench.manager.on_event(bench.now, Event::Shutdown, &mut bench.out);
    assert_eq!(bench.out.effects.last(), Some(&Effect::Stop(Ok(()))));
    assert_eq!(
        bench.deliver(),
        [Withdraw(RequestId(3)), Release(id(2)), Release(id(1)), Release(id(9))]
    );
}
