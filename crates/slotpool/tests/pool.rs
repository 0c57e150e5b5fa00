//! The SlotPool alone, in virtual time.

#![allow(clippy::unwrap_used, reason = "tests")]

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use yarnflow_core::protocol::{
    Call, HeldSlots, JobMasterRequest as Jm, Reply, Request, Requirement,
    ResourceManagerRequest as Rm, RpcError, SlotFailure, SlotOffer, Supply,
    TaskExecutorRequest as Te, WorkerInfo, WorkerLoss,
};
use yarnflow_core::task::Directive;
use yarnflow_core::{AllocationId, Attempt, Config, Epoch, Failure, FailureKind, JobId, WorkerId};
use yarnflow_slotpool::{SlotEvent, SlotPool};

const EPOCH: Epoch = Epoch { cluster: 1, application: 1, attempt: 1 };

struct Bench {
    pool: SlotPool,
    now: Instant,
    directive: Directive,
    /// How every call of the pool's ends.
    answer: Result<Reply, RpcError>,
    calls: Vec<Call>,
}

impl Bench {
    fn requiring(slots: u32) -> Self {
        let now = Instant::now();
        let pool = SlotPool::new(&Config::default(), JobId::from_bits(1), EPOCH, "m:1".into(), now);
        let directive = Directive { attempt: Attempt(7), ..Directive::default() };
        let mut bench = Self { pool, now, directive, answer: Ok(Reply::Done), calls: Vec::new() };
        bench.require(slots);
        bench
    }

    /// A pool that uses slots 1 and 2 of worker `a`.
    fn ready() -> Self {
        let mut bench = Self::requiring(2);
        bench.pass(0);
        bench.offer("a", &[1, 2]);
        assert_eq!(bench.events(), [SlotEvent::Ready]);
        bench
    }

    fn require(&mut self, slots: u32) {
        self.pool.require(self.now, slots, &mut self.calls);
    }

    /// Lets time pass, and returns the calls that were made and answered.
    fn pass(&mut self, seconds: u64) -> Vec<Request> {
        let (end, mut made) = (self.now + Duration::from_secs(seconds), Vec::new());
        loop {
            while let Some(call) = self.calls.pop() {
                self.pool.on_reply(self.now, &call, &self.answer, &mut self.calls);
                made.push(call.request);
            }
            let Some(due) = self.pool.deadline().filter(|&due| due <= end) else { break };
            self.now = due;
            self.pool.on_time(due, &self.directive, &mut self.calls);
        }
        self.now = end;
        made
    }

    fn request(&mut self, request: Jm) -> Reply {
        self.pool.on_request(self.now, request).unwrap()
    }

    fn offer(&mut self, name: &str, slots: &[u128]) -> HeldSlots {
        let (address, data_address) = (format!("{name}:1"), format!("{name}:2"));
        self.request(Jm::RegisterTaskExecutor(WorkerInfo { id: id(name), address, data_address }));
        match self.request(Jm::OfferSlots(SlotOffer { worker: id(name), allocations: set(slots) }))
        {
            Reply::Held(held) => held,
            other => panic!("{other:?}"),
        }
    }

    fn events(&mut self) -> Vec<SlotEvent> {
        std::iter::from_fn(|| self.pool.poll_event()).collect()
    }
}

fn id(name: &str) -> WorkerId {
    WorkerId(name.into())
}

fn set(slots: &[u128]) -> BTreeSet<AllocationId> {
    slots.iter().copied().map(AllocationId::from_bits).collect()
}

fn lost(slots: &[u128], why: &str) -> SlotEvent {
    let cause = Failure::new(FailureKind::WorkerLost, why);
    SlotEvent::Lost { worker: id("a"), allocations: Vec::from_iter(set(slots)), cause }
}

fn unavailable(why: &str) -> SlotEvent {
    SlotEvent::Unavailable(Failure::new(FailureKind::NoResources, why))
}

fn fail(slots: &[u128]) -> Jm {
    let cause = Failure::new(FailureKind::WorkerLost, "gone");
    Jm::FailSlots(SlotFailure { worker: id("a"), allocations: set(slots), cause })
}

#[test]
fn it_registers_until_it_is_heard_and_then_declares_its_total() {
    let mut bench = Bench::requiring(3);
    bench.answer = Err(RpcError::Timeout);
    let tries = bench.pass(5);
    assert!(tries.len() > 5 && tries.iter().all(|request| *request == tries[0]), "{tries:?}");

    bench.answer = Ok(Reply::Done);
    let requirement = Requirement { version: 1, slots: 3 };
    assert_eq!(bench.pass(5), [tries[0].clone(), Rm::DeclareRequiredResources(requirement).into()]);
    assert_eq!(bench.request(Jm::Heartbeat(Supply::default())), Reply::Required(requirement));
}

#[test]
fn it_accepts_what_it_needs_and_answers_a_repeated_offer_alike() {
    let mut bench = Bench::requiring(3);
    assert_eq!(bench.offer("b", &[1, 2]).allocations, set(&[1, 2]));
    assert_eq!(bench.events(), []);
    let held = bench.offer("a", &[3, 4]);
    assert_eq!(held.allocations, set(&[3]));
    assert_eq!(bench.offer("a", &[3, 4]), held);
    assert_eq!(bench.events(), [SlotEvent::Ready]);
    let slots = bench.pool.slots().map(|(worker, slots)| (&*worker.data_address, slots.clone()));
    assert_eq!(Vec::from_iter(slots), [("a:2", set(&[3])), ("b:2", set(&[1, 2]))]);
}

#[test]
fn a_late_offer_revives_no_rejected_or_failed_slot() {
    let mut bench = Bench::ready();
    bench.offer("a", &[3]);
    bench.request(fail(&[2, 4]));
    assert_eq!(bench.offer("a", &[2, 3, 4]).allocations, set(&[1]));
    assert_eq!(bench.events(), [lost(&[2], "gone")]);
}

#[test]
fn an_unregistered_worker_cannot_offer() {
    let mut bench = Bench::requiring(1);
    let offer = Jm::OfferSlots(SlotOffer { worker: id("a"), allocations: set(&[1]) });
    assert_eq!(bench.pool.on_request(bench.now, offer), Err(RpcError::UnknownCaller));
}

#[test]
fn heartbeats_carry_the_held_slots_and_the_directive() {
    let mut bench = Bench::ready();
    let calls = bench.pass(2);
    let [Request::TaskExecutor(Te::Heartbeat(beat))] = &calls[..] else { panic!("{calls:?}") };
    assert_eq!((&beat.slots.allocations, &beat.directive), (&set(&[1, 2]), &bench.directive));
}

#[test]
fn a_silent_worker_is_lost_at_twice_the_timeout() {
    let mut bench = Bench::ready();
    bench.pass(60);
    bench.answer = Err(RpcError::Timeout);
    bench.pass(39);
    assert_eq!(bench.events(), []);
    bench.pass(1);
    let why =
        "worker a at a:1 was lost: it answered no heartbeat for 40s (see `heartbeat.timeout`)";
    assert_eq!(bench.events(), [lost(&[1, 2], why)]);
    assert_eq!(bench.pass(60), []);
}

#[test]
fn an_unreachable_worker_is_left_for_the_resource_manager_to_explain() {
    let mut bench = Bench::ready();
    bench.answer = Err(RpcError::Unreachable("refused".into()));
    bench.pass(39);
    assert_eq!(bench.events(), []);
}

#[test]
fn a_disconnected_worker_loses_its_slots_and_is_named_to_the_resource_manager() {
    let mut bench = Bench::ready();
    let loss = WorkerLoss { worker: id("a"), cause: Failure::new(FailureKind::WorkerLost, "cut") };
    bench.pool.disconnect(bench.now, loss.clone(), &mut bench.calls);
    assert_eq!(bench.events(), [lost(&[1, 2], "cut")]);
    assert_eq!(bench.pass(60), [Rm::DisconnectTaskExecutor(loss).into()]);
}

#[test]
fn an_exit_is_reported_once_with_its_cause_and_then_made_good() {
    let mut bench = Bench::ready();
    let cause = Failure::new(FailureKind::WorkerLost, "out of memory");
    let exit = Jm::WorkerLost(WorkerLoss { worker: id("a"), cause });
    bench.request(exit.clone());
    bench.request(exit);
    bench.offer("b", &[3, 4]);
    assert_eq!(bench.events(), [lost(&[1, 2], "out of memory"), SlotEvent::Ready]);
}

#[test]
fn a_worker_whose_loss_overtook_its_registration_is_not_taken_in() {
    let mut bench = Bench::requiring(1);
    let cause = Failure::new(FailureKind::Preempted, "preempted");
    bench.request(Jm::WorkerLost(WorkerLoss { worker: id("a"), cause }));
    let worker = WorkerInfo { id: id("a"), address: "a:1".into(), data_address: "a:2".into() };
    let reply = bench.pool.on_request(bench.now, Jm::RegisterTaskExecutor(worker));
    assert_eq!(reply, Err(RpcError::Released));
}

#[test]
fn a_slot_beyond_the_need_is_freed_after_the_idle_timeout() {
    let mut bench = Bench::ready();
    bench.require(1);
    let free = Te::FreeSlot(AllocationId::from_bits(2)).into();
    assert!(!bench.pass(49).contains(&free));
    assert!(bench.pass(1).contains(&free));
    assert_eq!(bench.offer("a", &[]).allocations, set(&[1]));
}

#[test]
fn an_idle_slot_replaces_a_lost_one_and_is_then_kept() {
    let mut bench = Bench::ready();
    bench.require(1);
    bench.request(fail(&[1]));
    bench.pass(600);
    assert_eq!(bench.events(), [SlotEvent::Ready, lost(&[1], "gone"), SlotEvent::Ready]);
    assert_eq!(bench.pool.slots().next().unwrap().1, &set(&[2]));
}

#[test]
fn the_timeout_says_what_was_missing_and_why() {
    let mut bench = Bench::requiring(4);
    bench.offer("a", &[1]);
    bench.request(Jm::Heartbeat(Supply {
        version: 2,
        requested: 2,
        starting: 1,
        waiting: Some("the queue is full".into()),
        start_failure: Some("no libc".into()),
        ..Supply::default()
    }));
    bench.request(Jm::Heartbeat(Supply { version: 1, ..Supply::default() }));
    bench.pass(299);
    assert_eq!(bench.events(), []);
    bench.pass(900);
    let why = "after 300s (`slot.request.timeout`) the job has 1 of 4 slot(s); 2 worker(s) \
               requested but not granted, 1 launched but not registered; the queue is full; \
               last start failure: no libc";
    assert_eq!(bench.events(), [unavailable(why)]);
}

#[test]
fn the_timeout_names_a_registration_that_failed() {
    let mut bench = Bench::requiring(1);
    bench.answer = Err(RpcError::UnknownCaller);
    bench.pass(300);
    let why = "after 300s (`slot.request.timeout`) the job has 0 of 1 slot(s); it is not \
               registered with the ResourceManager (the caller is not registered)";
    assert_eq!(bench.events(), [unavailable(why)]);
}

#[test]
fn a_refusal_counts_at_once_but_only_for_the_requirement_that_it_answers() {
    let mut bench = Bench::requiring(2);
    let refusal = Some(Failure::new(FailureKind::NoResources, "too many"));
    let heartbeat = Jm::Heartbeat(Supply { version: 1, requirement: 1, refusal, ..<_>::default() });
    bench.request(heartbeat.clone());
    let why = "the job has 0 of 2 slot(s), and cannot get the rest: too many";
    assert_eq!(bench.events(), [unavailable(why)]);

    bench.require(2);
    bench.request(heartbeat);
    assert_eq!(bench.events(), []);
}
