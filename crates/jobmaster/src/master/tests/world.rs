//! A JobMaster among virtual workers, in virtual time.

use std::collections::{BTreeMap, VecDeque};

use yarnflow_core::protocol::{ResourceManagerRequest, SlotOffer, WorkerLoss};
use yarnflow_core::task::TaskState;
use yarnflow_core::{AllocationId, JobOutcome};

use super::worker::{Disk, Worker};
use crate::SavepointMode;
use crate::fixtures::{EPOCH, config, failure, graph, path, worker};
use crate::master::*;

#[derive(Debug, Clone)]
pub(super) enum Message {
    Call(Call),
    Reply(Call, Result<Reply, RpcError>),
    Update(TaskUpdate),
}

pub(super) struct World {
    pub(super) was_cancelled: bool,
    pub(super) master: JobMaster,
    pub(super) now: Instant,
    pub(super) workers: Vec<Worker>,
    pub(super) wire: VecDeque<Message>,
    pub(super) disk: Disk,
    /// How many records each task has to read.
    pub(super) input: u32,
    /// The publication under way.
    pub(super) publication: Option<Publication>,
    pub(super) declared: Vec<u32>,
    pub(super) sweeps: Vec<Sweep>,
    pub(super) answers: BTreeMap<RequestId, SavepointAnswer>,
    pub(super) requests: u64,
    pub(super) report: JobReport,
    layout: SlotLayout,
    hired: usize,
}

impl World {
    /// A master with no workers, which does not know yet what it starts from.
    pub(super) fn empty(parallelisms: &[u32], settings: &str) -> Self {
        let (graph, now) = (graph(parallelisms), Instant::now());
        let layout = SlotLayout::of(&graph);
        let (config, address, checkpoints) = (config(settings), "master:1".into(), path("/root"));
        let master = JobMaster::new(
            Setup { graph, config, epoch: EPOCH, address, checkpoints, seed: 0 },
            now,
        );
        let mut world = Self {
            report: master.report(),
            master,
            now,
            layout,
            workers: Vec::new(),
            wire: VecDeque::new(),
            disk: Disk::default(),
            input: u32::MAX,
            publication: None,
            declared: Vec::new(),
            sweeps: Vec::new(),
            answers: BTreeMap::new(),
            requests: 0,
            was_cancelled: false,
            hired: 0,
        };
        world.tick();
        world
    }

    /// A job of three tasks on two workers, each of which has read one record.
    pub(super) fn running(settings: &str) -> Self {
        let mut world = Self::empty(&[1, 2], settings);
        world.event(Event::Recovered(Ok(Recovery::default())));
        (0..2).for_each(|_| world.hire(1));
        world.run();
        world.read();
        world
    }

    pub(super) fn event(&mut self, event: Event) {
        self.was_cancelled |= event == Event::Cancel && self.report.result.is_none();
        self.drive(|master, now, out| master.on_event(now, event, out));
    }

    pub(super) fn request(&mut self, mode: SavepointMode) -> RequestId {
        self.requests += 1;
        let id = RequestId(self.requests);
        self.event(Event::Savepoint(SavepointRequest { id, target: path("/savepoints"), mode }));
        id
    }

    pub(super) fn hire(&mut self, slots: u32) {
        self.hired += 1;
        let lease = |slot| AllocationId::from_bits((self.hired as u128) << 32 | u128::from(slot));
        let hired = Worker::new(worker(self.hired), (0..slots).map(lease).collect());
        let (info, allocations) = (hired.info.clone(), hired.allocations.clone());
        self.workers.push(hired);
        self.call(JobMasterRequest::RegisterTaskExecutor(info.clone()));
        self.call(JobMasterRequest::OfferSlots(SlotOffer { worker: info.id, allocations }));
    }

    /// Kills a worker, and hires another in its place.
    pub(super) fn replace(&mut self, index: usize) {
        let Worker { info, allocations, .. } = self.workers.remove(index);
        let cause = failure(FailureKind::WorkerLost);
        self.call(JobMasterRequest::WorkerLost(WorkerLoss { worker: info.id, cause }));
        self.hire(allocations.len() as u32);
    }

    /// Fails a task, unless it has ended.
    pub(super) fn fail(&mut self, worker: usize, task: usize, kind: FailureKind) {
        let state = &mut self.workers[worker].tasks[task].report.state;
        if !state.is_terminal() {
            *state = TaskState::Failed(failure(kind));
            self.send_update(worker, task);
        }
    }

    /// Lets every task read a record.
    pub(super) fn read(&mut self) {
        for worker in &mut self.workers {
            (0..worker.tasks.len()).for_each(|task| worker.read(task, self.input));
        }
    }

    pub(super) fn step(&mut self, worker: usize, task: usize) {
        if self.workers[worker].step(task, self.input, &mut self.disk) {
            self.send_update(worker, task);
        }
    }

    pub(super) fn deliver(&mut self, message: Message) {
        match message {
            Message::Call(call) => {
                let reply = self.receive(&call);
                self.wire.push_back(Message::Reply(call, reply));
            }
            Message::Reply(call, reply) => {
                self.drive(|master, now, out| master.on_reply(now, call, reply, out));
            }
            Message::Update(update) => self.call(JobMasterRequest::UpdateTasks(update)),
        }
    }

    pub(super) fn flush(&mut self) {
        while let Some(message) = self.wire.pop_front() {
            self.deliver(message);
        }
    }

    /// Delivers messages and steps tasks until only time or storage can change anything.
    pub(super) fn exchange(&mut self) {
        loop {
            for worker in 0..self.workers.len() {
                (0..self.workers[worker].tasks.len()).for_each(|task| self.step(worker, task));
            }
            if self.wire.is_empty() {
                return;
            }
            self.flush();
        }
    }

    /// Ends the publication under way.
    pub(super) fn publish(&mut self, outcome: Result<(), PublishError>) {
        let checkpoint = self.publication.take().expect("a publication is under way").checkpoint;
        let id = checkpoint.id;
        assert!(self.disk.published.last().is_none_or(|last| last.id < id), "{id} repeats");
        self.disk.published.extend(outcome.is_ok().then_some(checkpoint));
        self.event(Event::Published(id, outcome));
    }

    /// Goes on until only time can change anything.
    pub(super) fn run(&mut self) {
        self.exchange();
        while self.publication.is_some() {
            self.publish(Ok(()));
            self.exchange();
        }
    }

    /// Goes to the master's next deadline.
    pub(super) fn tick(&mut self) {
        self.now = self.now.max(self.master.deadline().expect("the master waits for something"));
        self.drive(JobMaster::on_time);
        assert!(self.master.deadline().is_none_or(|next| next > self.now), "the master spins");
    }

    pub(super) fn run_until(&mut self, done: impl Fn(&Self) -> bool) {
        for _ in 0..10_000 {
            self.run();
            if done(self) {
                return;
            }
            self.tick();
        }
        panic!("stuck at {:?}", self.report);
    }

    pub(super) fn run_to_end(&mut self) -> JobOutcome {
        self.run_until(|world| world.report.result.is_some());
        self.report.result.clone().unwrap().outcome
    }

    /// Asserts that the output has no gap and no overlap, and returns how many records it has.
    pub(super) fn records(&self) -> u32 {
        let mut ends = BTreeMap::new();
        for file in &self.disk.output {
            let end = ends.insert(file.task, file.end).unwrap_or(0);
            assert_eq!(file.start, end, "records are lost or repeated: {:?}", self.disk.output);
        }
        ends.values().sum()
    }

    fn send_update(&mut self, worker: usize, task: usize) {
        let worker = &self.workers[worker];
        self.wire.push_back(Message::Update(worker.update([&worker.tasks[task]].into_iter())));
    }

    fn receive(&mut self, call: &Call) -> Result<Reply, RpcError> {
        match &call.request {
            Request::TaskExecutor(request) => {
                let worker = self.workers.iter_mut().find(|worker| worker.info.address == call.to);
                let worker = worker.ok_or_else(|| RpcError::Unreachable("it is dead".into()))?;
                Ok(worker.answer(request.clone(), &self.layout))
            }
            Request::ResourceManager(ResourceManagerRequest::DeclareRequiredResources(need)) => {
                self.declared.push(need.slots);
                Ok(Reply::Done)
            }
            _ => Ok(Reply::Done),
        }
    }

    fn call(&mut self, request: JobMasterRequest) {
        self.drive(|master, now, out| drop(master.on_request(now, request, out).unwrap()));
    }

    fn drive(&mut self, input: impl FnOnce(&mut JobMaster, Instant, &mut Outbox<Effect>)) {
        let mut out = Outbox::default();
        input(&mut self.master, self.now, &mut out);
        self.wire.extend(out.calls.into_iter().map(Message::Call));
        let sweeps = self.sweeps.len();
        out.effects.into_iter().for_each(|effect| self.perform(effect));
        if self.sweeps.len() > sweeps {
            self.event(Event::Swept);
        }
    }

    fn perform(&mut self, effect: Effect) {
        match effect {
            Effect::Report(report) => self.report = *report,
            Effect::Publish(publication) => {
                assert_eq!(self.publication.replace(publication), None, "two at a time");
            }
            Effect::Sweep(sweep) => {
                let newest = self.disk.published.iter().rfind(|it| it.kind.commits());
                assert!(newest.is_none_or(|it| !sweep.removes(it.id)), "swept the recovery point");
                self.sweeps.push(sweep);
            }
            Effect::Answer(id, answer) => {
                assert_eq!(self.answers.insert(id, answer), None, "answered twice");
            }
        }
    }
}
