//! A worker's process: the real TaskExecutor, and its tasks.

use std::ops::ControlFlow::{self, Break, Continue};
use std::time::{Duration, Instant};

use yarnflow_core::graph::SlotLayout;
use yarnflow_core::protocol::{Coordinator, Heartbeats, Reply, Request, RpcError, WorkerInfo};
use yarnflow_core::task::{Deployment, Directive, SlotAddresses};
use yarnflow_core::{Epoch, Failure, FailureKind};
use yarnflow_taskexecutor::control::{Effect, Event, Master, TaskExecutor, WatchAction, WatchNews};

use crate::Invariant::{NewestEpoch, OneOwner};
use crate::endpoint::Endpoint;
use crate::event_queue::Alarm;
use crate::network::CallId;
use crate::task::{Session, Task};
use crate::world::{Env, Pid, Process, SimEvent};

/// How long a task takes to read a record.
const READ_PAUSE: Duration = Duration::from_millis(700);

#[derive(Debug)]
pub(crate) enum Input {
    /// The tasks' threads get their turn.
    Work,
    /// A master's address was read from the job's directory, perhaps long ago.
    Discover(Master),
    /// Another worker of this attempt has died.
    Disconnect(Session),
    /// An action of the master's watch reaches the NameNode or YARN.
    Watch(WatchAction),
    Throw,
    Block(Duration),
}

struct Execution {
    session: Session,
    restore: Option<String>,
    directive: Directive,
    tasks: Vec<Task>,
    peers: SlotAddresses,
    /// Since when one of them cannot be reached.
    severed_since: Option<Instant>,
}

pub(crate) struct Worker {
    pid: Pid,
    executor: Endpoint<TaskExecutor>,
    first_epoch: Epoch,
    newest_epoch: Epoch,
    /// The tasks that have not ended, if there are any.
    execution: Option<Execution>,
    work: Alarm,
    next_read: Instant,
    blocked_until: Instant,
}

impl Worker {
    pub(crate) fn start(pid: Pid, master: Master, env: &mut Env) -> Self {
        let address = env.network.listen(pid);
        let me = WorkerInfo { id: pid.worker_id(), data_address: address.clone(), address };
        if let Some(newer) = env.storage.records().address.clone().filter(|it| *it != master) {
            env.event_queue.tell(pid, 0..3000, Input::Discover(newer).into());
        }
        let (layout, now) = (SlotLayout::of(&env.scenario.graph), env.event_queue.now);
        let first_epoch = master.epoch;
        let executor = TaskExecutor::new(&env.scenario.config, me, master, layout, now)
            .watching_master(&env.scenario.config);
        Self {
            pid,
            executor: Endpoint::start(executor, pid, env),
            first_epoch,
            newest_epoch: first_epoch,
            execution: None,
            work: Alarm::default(),
            next_read: now,
            blocked_until: now,
        }
    }

    /// The attempt whose tasks run here.
    pub(crate) fn session(&self) -> Option<Session> {
        self.execution.as_ref().map(|execution| execution.session)
    }

    pub(crate) fn handle(&mut self, input: Input, env: &mut Env) {
        match input {
            Input::Work => self.work(env),
            Input::Discover(master) => {
                self.newest_epoch = self.newest_epoch.max(master.epoch);
                self.executor.handle(Event::Master(master), env);
                let (pid, epoch) = (self.pid, self.executor.coordinator.epoch());
                let what = || format!("{pid:?} follows the deposed epoch {epoch}");
                env.oracle.check(NewestEpoch, epoch == self.newest_epoch, what);
            }
            Input::Disconnect(session) if self.session() == Some(session) => {
                self.doom(usize::MAX, &Failure::new(FailureKind::Exchange, "disconnected"), env);
            }
            Input::Disconnect(_) => {}
            Input::Watch(action) => self.watch(action, env),
            Input::Throw => self.doom(1, &Failure::new(FailureKind::Operator, "panicked"), env),
            Input::Block(duration) => self.blocked_until = env.event_queue.now + duration,
        }
    }

    fn begin_watch(&self, action: WatchAction, env: &mut Env) {
        if let WatchAction::Replace(epoch) = action {
            env.oracle.on_replacement(epoch, &env.yarn, env.event_queue.now);
        }
        env.event_queue.tell(self.pid, 1..40, Input::Watch(action).into());
    }

    fn watch(&mut self, action: WatchAction, env: &mut Env) {
        let now = env.event_queue.now;
        let news = match (action, env.storage.down_until.filter(|&until| now < until)) {
            (WatchAction::Probe, None) => WatchNews::Probed(env.storage.sign_of_life()),
            // A call either fails in an outage, or waits for its end.
            (WatchAction::Probe, Some(_)) if env.event_queue.chance(50) => WatchNews::Probed(None),
            (WatchAction::Probe, Some(until)) => {
                return env
                    .event_queue
                    .plan(until, SimEvent::To(self.pid, Input::Watch(action).into()));
            }
            (WatchAction::CountAttempts(_), _) => WatchNews::Counted(Some(env.yarn.attempts(now))),
            (WatchAction::Replace(epoch), _) => {
                return env.yarn.fail_attempt(epoch, &mut env.event_queue);
            }
        };
        self.executor.handle(Event::Watch(news), env);
    }

    /// Whether the tasks wait for a worker that they cannot reach. They fail if that lasts.
    fn waits_for_peer(&mut self, env: &mut Env) -> bool {
        let now = env.event_queue.now;
        let Some(execution) = self.execution.as_mut().filter(|it| !it.directive.cancel) else {
            return false;
        };
        let unreachable_slot = env.network.unreachable_slot(self.pid.host, &execution.peers, now);
        execution.severed_since = unreachable_slot.map(|_| execution.severed_since.unwrap_or(now));
        let Some(since) = execution.severed_since else { return false };
        let waits = now < since + Heartbeats::new(&env.scenario.config).timeout;
        if !waits {
            let silence = Failure::new(FailureKind::Exchange, "the peer was silent");
            self.doom(usize::MAX, &Failure { unreachable_slot, ..silence }, env);
        }
        waits
    }

    fn doom(&mut self, most: usize, failure: &Failure, env: &mut Env) {
        let tasks = self.execution.iter_mut().flat_map(|execution| &mut execution.tasks);
        tasks.take(most).for_each(|task| task.doom = Some(failure.clone()));
        self.work_soon(env);
    }

    fn work(&mut self, env: &mut Env) {
        let now = env.event_queue.now;
        if !self.work.rings(now) {
            return;
        }
        if now < self.blocked_until {
            return self.work_at(self.blocked_until, env);
        }
        if self.waits_for_peer(env) {
            return self.work_at(now + READ_PAUSE, env);
        }
        let Some(Execution { restore, directive, tasks, .. }) = &mut self.execution else { return };
        let (reads, mut has_more) = (self.next_read <= now, false);
        for task in tasks.iter_mut() {
            // Threads do not run in step.
            if env.event_queue.chance(20) {
                has_more = true;
                continue;
            }
            while let Some(report) = task.step(restore.as_deref(), directive, env) {
                self.executor.handle(Event::Task(report), env);
            }
            if reads {
                task.read(env.scenario.records);
            }
        }
        tasks.retain(|task| !task.has_ended());
        self.execution.take_if(|execution| execution.tasks.is_empty());
        if reads {
            self.next_read = now + READ_PAUSE;
        }
        if has_more { self.work_soon(env) } else { self.work_at(self.next_read, env) }
    }

    fn work_soon(&mut self, env: &mut Env) {
        let at = env.event_queue.now + env.event_queue.span(0..30);
        self.work_at(at, env);
    }

    fn work_at(&mut self, at: Instant, env: &mut Env) {
        self.work.set(at, self.pid, Input::Work.into(), &mut env.event_queue);
    }

    fn deploy(&mut self, deployment: Deployment, directive: Directive, env: &mut Env) {
        let (pid, session) = (self.pid, (self.executor.coordinator.epoch(), deployment.attempt));
        let what = || format!("{pid:?} started {session:?} in slots that still had tasks");
        env.oracle.check(OneOwner, self.execution.is_none(), what);
        env.oracle.on_start(pid, session, &deployment);
        let layout = SlotLayout::of(&env.scenario.graph);
        let ids = deployment.slots.iter().flat_map(|slot| layout.tasks_in(slot.slot));
        let tasks = ids.map(|id| Task::new(id, session)).collect();
        let Deployment { restore, addresses: peers, .. } = deployment;
        self.execution =
            Some(Execution { session, restore, directive, tasks, peers, severed_since: None });
    }
}

impl Process for Worker {
    fn answer(
        &mut self,
        caller: Epoch,
        request: Request,
        env: &mut Env,
    ) -> Result<Reply, RpcError> {
        let Request::TaskExecutor(request) = request else {
            return Err(RpcError::NotReady("its gateway is not running".into()));
        };
        let reply = self.executor.answer(caller, request, env);
        if let Ok(Reply::Slots(report)) = &reply {
            env.oracle.on_slots(self.pid, report);
            if caller > self.first_epoch {
                env.event_queue.mark("a worker was adopted");
            }
        }
        reply
    }

    fn end_call(&mut self, id: CallId, reply: &Result<Reply, RpcError>, env: &mut Env) {
        self.executor.end_call(id, reply, env);
    }

    fn wake(&mut self, env: &mut Env) {
        self.executor.wake(env);
    }

    fn perform_effects(&mut self, env: &mut Env) -> ControlFlow<u8> {
        while let Some(effect) = self.executor.effects.pop_front() {
            match effect {
                Effect::Start(deployment, directive) => self.deploy(deployment, directive, env),
                Effect::Direct(directive) => {
                    if let Some(execution) = &mut self.execution {
                        execution.directive.merge(directive);
                    }
                }
                Effect::Watch(action) => self.begin_watch(action, env),
                Effect::Exit(exit) => return Break(exit.code()),
            }
            self.work_soon(env);
        }
        Continue(())
    }
}
