//! The processes and all that is around them, moved on by one event at a time.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use yarnflow_core::protocol::{Call, Reply, Request, RpcError, TaskExecutorRequest};
use yarnflow_core::{Epoch, JobStatus, WorkerId};
use yarnflow_taskexecutor::control;

use crate::event_queue::EventQueue;
use crate::fault::Fault;
use crate::master::{self, Master};
use crate::network::{CallId, Network, Packet};
use crate::oracle::Oracle;
use crate::scenario::{Scenario, Weather};
use crate::storage::Storage;
use crate::task::Capture;
use crate::worker::{self, Worker};
use crate::yarn::Yarn;
use crate::{Cost, Invariant, Violation};

/// How long the job has to end, once faults have stopped. It outlasts every default timeout.
const WAIT_TIMEOUT: Duration = Duration::from_mins(30);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Host(pub(crate) u32);

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "node{}", self.0)
    }
}

/// Names a container and its process.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Pid {
    pub(crate) number: u32,
    pub(crate) host: Host,
}

impl Pid {
    pub(crate) fn worker_id(self) -> WorkerId {
        WorkerId(format!("c{}", self.number))
    }
}

impl fmt::Debug for Pid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "c{}@{}", self.number, self.host)
    }
}

#[derive(Debug)]
pub(crate) enum SimEvent {
    /// Waits while the process is paused, and is lost if it is dead.
    To(Pid, Input),
    Arrival(Packet),
    /// YARN starts a master.
    NextAttempt,
    /// YARN starts a worker of this master.
    Launch(Pid, control::Master),
    Kill(Pid, i32),
    /// A master's address is there for the workers to find.
    Announce(control::Master),
    Fault(Fault),
    /// Ends the input if the job holds nothing that it does not need, and else comes again.
    Audit,
}

#[derive(Debug)]
pub(crate) enum Input {
    Request(Packet),
    Reply(CallId, Result<Reply, RpcError>),
    Deadline(CallId),
    Alarm,
    Master(master::Input),
    Worker(worker::Input),
}

impl From<master::Input> for Input {
    fn from(input: master::Input) -> Self {
        Self::Master(input)
    }
}

impl From<worker::Input> for Input {
    fn from(input: worker::Input) -> Self {
        Self::Worker(input)
    }
}

/// What masters and workers have in common.
pub(crate) trait Process {
    fn answer(&mut self, caller: Epoch, request: Request, env: &mut Env)
    -> Result<Reply, RpcError>;
    fn end_call(&mut self, id: CallId, reply: &Result<Reply, RpcError>, env: &mut Env);
    fn wake(&mut self, env: &mut Env);
    /// Follows every input. It breaks with an exit code.
    fn perform_effects(&mut self, env: &mut Env) -> ControlFlow<u8>;
}

/// All that is not a process.
pub(crate) struct Env {
    pub(crate) scenario: Scenario,
    pub(crate) event_queue: EventQueue,
    pub(crate) network: Network,
    pub(crate) yarn: Yarn,
    pub(crate) storage: Storage,
    pub(crate) oracle: Oracle,
    pub(crate) captures: Vec<Capture>,
    /// Whether a task that has read all of its records is exhausted, or waits for more.
    pub(crate) input_ends: bool,
    /// What the masters have spent, if that is measured.
    pub(crate) cost: Option<Cost>,
}

impl Env {
    /// Shows the oracle a call that is being made.
    pub(crate) fn observe(&mut self, call: &Call) {
        let Request::TaskExecutor(request) = &call.request else { return };
        let directive = match request {
            TaskExecutorRequest::SubmitTasks(submission) => {
                self.oracle.on_deployment(call.epoch, &submission.deployment, &self.storage);
                &submission.directive
            }
            TaskExecutorRequest::Direct(directive) => directive,
            TaskExecutorRequest::Heartbeat(beat) => &beat.directive,
            _ => return,
        };
        self.oracle.on_directive(call.epoch, directive, &self.storage);
    }

    /// Gives a fault its chance at a delicate moment, which random times would rarely hit.
    pub(crate) fn ambush(&mut self) {
        if self.event_queue.strikes(self.scenario.odds.ambush, "a fault came at a delicate moment")
        {
            self.plan_fault(Duration::from_millis(120));
        }
    }

    fn plan_fault(&mut self, within: Duration) {
        if let Some(&fault) = self.event_queue.random.choice(&self.scenario.faults) {
            self.event_queue.after(0..within.as_millis() as u64, SimEvent::Fault(fault));
        }
    }
}

pub(crate) struct World {
    pub(crate) env: Env,
    masters: BTreeMap<Pid, Master>,
    workers: BTreeMap<Pid, Worker>,
    paused_until: BTreeMap<Pid, Instant>,
}

impl World {
    pub(crate) fn new(scenario: Scenario, random: fastrand::Rng) -> Self {
        let mut env = Env {
            event_queue: EventQueue::new(random, scenario.storm),
            network: Network::new(&scenario),
            yarn: Yarn::new(&scenario),
            storage: Storage::default(),
            oracle: Oracle::new(&scenario),
            captures: Vec::new(),
            input_ends: !scenario.audited,
            cost: None,
            scenario,
        };
        env.event_queue.plan(env.event_queue.now, SimEvent::NextAttempt);
        (0..env.scenario.strikes).for_each(|_| env.plan_fault(env.scenario.storm));
        if env.scenario.weather == Weather::LastingFault {
            // By then the job runs.
            env.event_queue.plan(env.event_queue.calm, SimEvent::Fault(env.scenario.faults[0]));
        }
        if env.scenario.audited {
            env.event_queue.plan(env.event_queue.calm, SimEvent::Audit);
        }
        let (masters, workers, paused_until) = Default::default();
        Self { env, masters, workers, paused_until }
    }

    /// What happens next, until the application has ended.
    pub(crate) fn next(&mut self) -> Result<Option<SimEvent>, Violation> {
        self.env.oracle.check_recovery(self.env.event_queue.now);
        if let Some(violation) = self.env.oracle.violation.take() {
            return Err(violation);
        }
        if self.env.oracle.has_unregistered {
            return Ok(None);
        }
        let next = self.env.event_queue.pop();
        if next.is_some() && self.env.event_queue.now < self.env.event_queue.calm + WAIT_TIMEOUT {
            return Ok(next);
        }
        let (status, idle) = (self.master().map(|master| master.status), self.idle_containers());
        Err(if status == Some(JobStatus::Running) && !idle.is_empty() {
            Violation::new(Invariant::NoLeak, format!("{idle:?} stay without any task"))
        } else {
            Violation::new(Invariant::Finishes, format!("the job stays {status:?}"))
        })
    }

    pub(crate) fn perform(&mut self, sim_event: SimEvent) {
        let env = &mut self.env;
        match sim_event {
            SimEvent::To(pid, input) => self.deliver(pid, input),
            SimEvent::Arrival(packet) => {
                if let Some(pid) = env.network.route(&packet, &mut env.event_queue) {
                    self.deliver(pid, Input::Request(packet));
                }
            }
            SimEvent::NextAttempt => {
                let (pid, epoch) = env.yarn.next_attempt(&mut env.event_queue);
                self.masters.insert(pid, Master::start(pid, epoch, env));
            }
            SimEvent::Launch(pid, _) if !env.yarn.has_container(pid) => {}
            SimEvent::Launch(pid, _) if env.yarn.fails_launch(pid, &mut env.event_queue) => {
                env.yarn.end(pid, None, &mut env.event_queue);
            }
            SimEvent::Launch(pid, master) => {
                self.workers.insert(pid, Worker::start(pid, master, env));
            }
            SimEvent::Kill(pid, code) => {
                match env.network.partitioned_until(pid.host, env.event_queue.now) {
                    Some(healed) => env.event_queue.plan(healed, SimEvent::Kill(pid, code)),
                    None => self.kill(pid, code),
                }
            }
            SimEvent::Announce(master) => {
                for &pid in self.workers.keys() {
                    env.event_queue.tell(
                        pid,
                        0..3000,
                        worker::Input::Discover(master.clone()).into(),
                    );
                }
            }
            SimEvent::Fault(fault) => {
                if let Some(what) = fault.inject(self) {
                    self.env.event_queue.mark(what);
                }
            }
            SimEvent::Audit => self.audit(),
        }
    }

    /// The master of the current attempt.
    pub(crate) fn master(&mut self) -> Option<&mut Master> {
        self.masters.get_mut(&self.env.yarn.master?)
    }

    pub(crate) fn workers(&self) -> impl Iterator<Item = Pid> {
        self.workers.keys().copied()
    }

    pub(crate) fn pids(&self) -> impl Iterator<Item = Pid> {
        self.workers().chain(self.masters.keys().copied())
    }

    pub(crate) fn pause(&mut self, pid: Pid, until: Instant) {
        let earlier = self.paused_until.entry(pid).or_insert(until);
        *earlier = until.max(*earlier);
        self.env.oracle.thaws.insert(pid, *earlier);
    }

    pub(crate) fn kill(&mut self, pid: Pid, code: i32) {
        let env = &mut self.env;
        self.masters.remove(&pid);
        if let Some(session) = self.workers.remove(&pid).and_then(|worker| worker.session()) {
            for &peer in self.workers.keys() {
                env.event_queue.tell(peer, 0..50, worker::Input::Disconnect(session).into());
            }
        }
        env.network.close(pid);
        env.yarn.end(pid, Some(code), &mut env.event_queue);
    }

    fn deliver(&mut self, pid: Pid, input: Input) {
        let env = &mut self.env;
        if let Some(&until) =
            self.paused_until.get(&pid).filter(|&&until| env.event_queue.now < until)
        {
            // A process that thaws finds its timers and its messages in any order.
            let at = until + env.event_queue.span(0..10);
            return env.event_queue.plan(at, SimEvent::To(pid, input));
        }
        let flow = match (self.workers.get_mut(&pid), self.masters.get_mut(&pid), input) {
            (Some(worker), _, Input::Worker(input)) => {
                worker.handle(input, env);
                worker.perform_effects(env)
            }
            (_, Some(master), Input::Master(input)) => {
                master.handle(input, env);
                master.perform_effects(env)
            }
            (Some(worker), _, input) => serve(worker, pid, input, env),
            (_, Some(master), input) => serve(master, pid, input, env),
            (None, None, _) => return,
        };
        if let ControlFlow::Break(code) = flow {
            self.kill(pid, code.into());
        }
    }

    fn audit(&mut self) {
        let runs = self.master().is_some_and(|master| master.status == JobStatus::Running);
        if runs && self.idle_containers().is_empty() && !self.env.yarn.has_requests() {
            self.env.input_ends = true;
        } else {
            self.env.event_queue.after(500..1000, SimEvent::Audit);
        }
    }

    fn idle_containers(&self) -> Vec<Pid> {
        let is_idle = |pid: &Pid| self.workers.get(pid).and_then(Worker::session).is_none();
        self.env.yarn.containers().map(|(pid, _)| pid).filter(is_idle).collect()
    }
}

fn serve(process: &mut impl Process, pid: Pid, input: Input, env: &mut Env) -> ControlFlow<u8> {
    match input {
        Input::Request(Packet { id, from, call }) => {
            let reply = process.answer(call.epoch, call.request, env);
            env.network.reply(pid, (from, id), reply, &mut env.event_queue);
        }
        Input::Reply(id, reply) => process.end_call(id, &reply, env),
        Input::Deadline(id) => process.end_call(id, &Err(RpcError::Timeout), env),
        Input::Alarm => process.wake(env),
        Input::Master(_) | Input::Worker(_) => unreachable!("{pid:?} cannot take {input:?}"),
    }
    process.perform_effects(env)
}
