//! A master's process: the real JobMaster and ResourceManager, and the I/O around them.
//!
//! Each storage operation is a step of its own, so a crash, a pause or a successor can come
//! between any two.

use std::collections::BTreeSet;
use std::mem;
use std::ops::ControlFlow::{self, Break, Continue};

use yarnflow_core::launch::exit;
use yarnflow_core::protocol::{Heartbeats, Reply, Request, RpcError};
use yarnflow_core::worker::WorkerCommand;
use yarnflow_core::{Epoch, JobOutcome, JobStatus};
use yarnflow_jobmaster::{
    Checkpoint, Effect, Event, JobMaster, Publication, PublishError, Setup, Sweep,
};
use yarnflow_resourcemanager::{self as resources, ResourceManager};
use yarnflow_taskexecutor::control;

use crate::endpoint::Endpoint;
use crate::network::CallId;
use crate::storage;
use crate::world::{Env, Pid, Process, SimEvent};

#[derive(Debug)]
pub(crate) enum Input {
    TakeOver,
    Recover,
    /// The driver calls YARN.
    Heartbeat,
    /// A sign of life is due.
    ShowLife,
    WriteSign,
    Job(Event),
    WriteManifest(Publication),
    WritePointer(Checkpoint),
    Sweep(Sweep),
    Delete(BTreeSet<String>),
    WriteResult(JobOutcome),
}

struct Coordinators {
    job: Endpoint<JobMaster>,
    /// `None` once the job has ended.
    resources: Option<Endpoint<ResourceManager>>,
}

pub(crate) struct Master {
    pid: Pid,
    me: control::Master,
    /// `None` before the takeover, and if an earlier master has ended the job.
    coordinators: Option<Coordinators>,
    pub(crate) status: JobStatus,
    unsent: Vec<WorkerCommand>,
    has_result: bool,
    is_deposed: bool,
}

impl Master {
    pub(crate) fn start(pid: Pid, epoch: Epoch, env: &mut Env) -> Self {
        let master = Self {
            pid,
            me: control::Master { address: env.network.listen(pid), epoch },
            coordinators: None,
            status: JobStatus::Initializing,
            unsent: Vec::new(),
            has_result: false,
            is_deposed: false,
        };
        master.store(Input::TakeOver, env);
        master
    }

    /// Takes the coordinators out, to weigh them.
    pub(crate) fn take_coordinators(&mut self) -> Option<(JobMaster, ResourceManager)> {
        let Coordinators { job, resources } = self.coordinators.take()?;
        Some((job.coordinator, resources?.coordinator))
    }

    pub(crate) fn handle(&mut self, input: Input, env: &mut Env) {
        match input {
            Input::TakeOver => self.take_over(env),
            Input::Recover => self.recover(env),
            Input::Heartbeat => self.heartbeat(env),
            Input::ShowLife => self.show_life(env),
            Input::WriteSign if env.storage.is_down(env.event_queue.now) => {}
            Input::WriteSign => {
                env.storage.records_of(self.me.epoch).into_iter().for_each(|it| it.signs += 1);
            }
            Input::Job(event) => self.tell_job(event, env),
            Input::WriteManifest(publication) => self.write_manifest(publication, env),
            Input::WritePointer(checkpoint) => self.write_pointer(checkpoint, env),
            Input::Sweep(sweep) => self.sweep(&sweep, env),
            Input::Delete(directories) => {
                env.storage.delete(&directories);
                env.oracle.check_kept(&env.storage);
                self.tell_job(Event::Swept, env);
            }
            Input::WriteResult(outcome) => self.write_result(outcome, env),
        }
    }

    /// Begins a storage operation.
    fn store(&self, operation: Input, env: &mut Env) {
        let is_slow = env.event_queue.strikes(env.scenario.odds.slow_storage, "storage was slow");
        env.event_queue.tell(self.pid, if is_slow { 0..5000 } else { 1..40 }, operation.into());
    }

    fn take_over(&mut self, env: &mut Env) {
        let (pid, epoch) = (self.pid, self.me.epoch);
        let Some(records) = env.storage.take_over(epoch) else { return self.is_deposed = true };
        records.address = Some(self.me.clone());
        self.has_result = records.result.is_some();
        env.event_queue.tell(pid, 0..100, Input::Heartbeat.into());
        self.show_life(env);
        if self.has_result {
            return env.event_queue.mark("a successor found the result");
        }
        let setup = Setup {
            graph: env.scenario.graph.clone(),
            config: env.scenario.config.clone(),
            epoch,
            address: self.me.address.clone(),
            checkpoints: storage::path("/checkpoints"),
            seed: env.event_queue.random.u64(..),
        };
        let resources = ResourceManager::new(&setup.config, epoch);
        self.coordinators = Some(Coordinators {
            job: Endpoint::start(JobMaster::new(setup, env.event_queue.now), pid, env),
            resources: Some(Endpoint::start(resources, pid, env)),
        });
        env.event_queue.after(0..1, SimEvent::Announce(self.me.clone()));
        self.store(Input::Recover, env);
        if epoch.attempt > 1 {
            env.ambush();
        }
    }

    fn show_life(&self, env: &mut Env) {
        let next =
            env.event_queue.now + Heartbeats::new(&env.scenario.config).sign_of_life_interval();
        env.event_queue.plan(next, SimEvent::To(self.pid, Input::ShowLife.into()));
        self.store(Input::WriteSign, env);
    }

    fn recover(&mut self, env: &mut Env) {
        if env.storage.owner() != Some(self.me.epoch) {
            return self.is_deposed = true;
        }
        if env.storage.newest().is_some_and(|newest| newest.kind.ends_job()) {
            env.event_queue.mark("a successor found the last checkpoint");
        }
        self.tell_job(Event::Recovered(Ok(env.storage.recovery())), env);
    }

    fn heartbeat(&mut self, env: &mut Env) {
        let pause = if env.yarn.has_requests() || self.has_result { 100..400 } else { 900..1000 };
        env.event_queue.tell(self.pid, pause, Input::Heartbeat.into());
        if !env.yarn.is_reachable_by(self.pid, env.event_queue.now) {
            return;
        }
        if env.yarn.master != Some(self.pid) {
            return self.is_deposed = true;
        }
        // These cross the grants that are on their way.
        let commands = mem::take(&mut self.unsent);
        if let Some(resources) = self.coordinators.as_mut().and_then(|it| it.resources.as_mut()) {
            for event in env.yarn.news(&self.me, &mut env.event_queue) {
                resources.handle(resources::Event::Driver(event), env);
            }
        }
        commands.into_iter().for_each(|command| env.yarn.obey(command, &mut env.event_queue));
        if self.has_result {
            env.oracle.on_unregister(&env.yarn);
        }
    }

    fn tell_job(&mut self, event: Event, env: &mut Env) {
        if let Some(coordinators) = &mut self.coordinators {
            coordinators.job.handle(event, env);
        }
    }

    fn write_manifest(&mut self, publication: Publication, env: &mut Env) {
        let manifest = env.oracle.manifest_of(&publication, &env.captures);
        let checkpoint = publication.checkpoint;
        let is_written = !env.storage.is_down(env.event_queue.now)
            && env.storage.write_manifest(checkpoint.directory.to_string(), manifest);
        if is_written && checkpoint.kind.commits() {
            return self.store(Input::WritePointer(checkpoint), env);
        }
        let outcome = is_written.then_some(()).ok_or(PublishError::Failed("cannot write".into()));
        self.tell_job(Event::Published(checkpoint.id, outcome), env);
    }

    fn write_pointer(&mut self, checkpoint: Checkpoint, env: &mut Env) {
        let (id, epoch) = (checkpoint.id, self.me.epoch);
        let outcome = if let Some(records) = env.storage.records_of(epoch) {
            records.pointers.insert(id, checkpoint);
            env.oracle.on_publication(epoch, id, env.event_queue.now);
            env.oracle.check_kept(&env.storage);
            Ok(())
        } else {
            env.event_queue.mark("the fence refused a checkpoint");
            Err(PublishError::InDoubt("the epoch directory is gone".into()))
        };
        self.store(Input::Job(Event::Published(id, outcome)), env);
    }

    fn sweep(&mut self, sweep: &Sweep, env: &mut Env) {
        let doomed = env.storage.doomed_by(sweep);
        match env.storage.records_of(self.me.epoch) {
            Some(records) => {
                records.pointers.retain(|&id, _| !sweep.removes(id));
                self.store(Input::Delete(doomed), env);
            }
            None => self.tell_job(Event::Swept, env),
        }
    }

    fn write_result(&mut self, outcome: JobOutcome, env: &mut Env) {
        let Some(records) = env.storage.records_of(self.me.epoch) else {
            env.event_queue.mark("the fence refused a result");
            return self.is_deposed = true;
        };
        records.result = Some(outcome.clone());
        self.has_result = true;
        let ending = env.oracle.on_result(&outcome, &env.storage);
        env.event_queue.mark(ending);
        if let Some(sweep) =
            self.coordinators.as_ref().and_then(|it| it.job.coordinator.last_sweep())
        {
            env.storage.delete(&env.storage.doomed_by(&sweep));
            env.oracle.check_kept(&env.storage);
        }
    }

    fn perform(&mut self, effect: Effect, env: &mut Env) {
        match effect {
            Effect::Report(report) => {
                let earlier = mem::replace(&mut self.status, report.status);
                if let Some(result) = report.result.filter(|_| !earlier.is_terminal()) {
                    let resources = self.coordinators.iter_mut().flat_map(|it| &mut it.resources);
                    resources.for_each(|it| it.handle(resources::Event::Shutdown, env));
                    self.store(Input::WriteResult(result.outcome), env);
                } else if earlier != report.status {
                    env.ambush();
                }
            }
            Effect::Publish(publication) => {
                self.store(Input::WriteManifest(publication), env);
                env.ambush();
            }
            Effect::Sweep(sweep) => self.store(Input::Sweep(sweep), env),
            Effect::Answer(_, Ok(Some(savepoint))) => {
                env.oracle.savepoints.push(savepoint.to_string());
                env.oracle.check_kept(&env.storage);
            }
            Effect::Answer(..) => {}
        }
    }
}

impl Process for Master {
    fn answer(
        &mut self,
        caller: Epoch,
        request: Request,
        env: &mut Env,
    ) -> Result<Reply, RpcError> {
        match (request, &mut self.coordinators) {
            (Request::JobMaster(request), Some(it)) => it.job.answer(caller, request, env),
            (Request::ResourceManager(request), Some(Coordinators { resources: Some(it), .. })) => {
                it.answer(caller, request, env)
            }
            _ => Err(RpcError::NotReady("its gateway is not running".into())),
        }
    }

    fn end_call(&mut self, id: CallId, reply: &Result<Reply, RpcError>, env: &mut Env) {
        if let Some(Coordinators { job, resources }) = &mut self.coordinators {
            job.end_call(id, reply, env);
            resources.iter_mut().for_each(|it| it.end_call(id, reply, env));
        }
    }

    fn wake(&mut self, env: &mut Env) {
        if let Some(Coordinators { job, resources }) = &mut self.coordinators {
            job.wake(env);
            resources.iter_mut().for_each(|it| it.wake(env));
        }
    }

    fn perform_effects(&mut self, env: &mut Env) -> ControlFlow<u8> {
        while let Some(effect) =
            self.coordinators.as_mut().and_then(|it| it.job.effects.pop_front())
        {
            self.perform(effect, env);
        }
        if let Some(Coordinators { resources, .. }) = &mut self.coordinators {
            while let Some(effect) = resources.as_mut().and_then(|it| it.effects.pop_front()) {
                match effect {
                    resources::Effect::Command(command) => self.unsent.push(command),
                    resources::Effect::Counts(_) => {}
                    resources::Effect::Stop(_) => *resources = None,
                }
            }
        }
        if self.is_deposed { Break(exit::FATAL) } else { Continue(()) }
    }
}
