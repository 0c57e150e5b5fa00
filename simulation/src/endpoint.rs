//! Runs a coordinator in virtual time, as `yarnflow_rpc::Endpoint` does in real time.

use std::collections::{BTreeMap, VecDeque};
use std::time::Instant;

use yarnflow_core::Epoch;
use yarnflow_core::protocol::{Call, Coordinator, Outbox, Reply, RpcError};

use crate::Invariant::{Finishes, NewestEpoch};
use crate::event_queue::Alarm;
use crate::network::CallId;
use crate::world::{Env, Input, Pid};

pub(crate) struct Endpoint<C: Coordinator> {
    pub(crate) coordinator: C,
    pub(crate) effects: VecDeque<C::Effect>,
    pid: Pid,
    calls: BTreeMap<CallId, Call>,
    alarm: Alarm,
}

impl<C: Coordinator> Endpoint<C> {
    pub(crate) fn start(coordinator: C, pid: Pid, env: &mut Env) -> Self {
        let (effects, calls, alarm) = Default::default();
        let mut endpoint = Self { coordinator, effects, pid, calls, alarm };
        endpoint.step(env, |_, _, _| {});
        endpoint
    }

    pub(crate) fn answer(
        &mut self,
        caller: Epoch,
        request: C::Request,
        env: &mut Env,
    ) -> Result<Reply, RpcError> {
        let reply = self.step(env, |it, now, out| it.receive(now, caller, request, out));
        let (pid, own) = (self.pid, self.coordinator.epoch());
        if caller < own {
            env.event_queue.mark("a call of a deposed epoch arrived");
            let what = || format!("{pid:?} of epoch {own} obeyed a call of epoch {caller}");
            env.oracle.check(NewestEpoch, reply.is_err(), what);
        }
        reply
    }

    /// Ends a call, if it is this endpoint's and has not ended.
    pub(crate) fn end_call(&mut self, id: CallId, reply: &Result<Reply, RpcError>, env: &mut Env) {
        if let Some(call) = self.calls.remove(&id) {
            let reply = reply.clone();
            self.step(env, |it, now, out| it.on_reply(now, call, reply, out));
        }
    }

    pub(crate) fn handle(&mut self, event: C::Event, env: &mut Env) {
        self.step(env, |it, now, out| it.on_event(now, event, out));
    }

    pub(crate) fn wake(&mut self, env: &mut Env) {
        let (pid, now) = (self.pid, env.event_queue.now);
        let is_due = |it: &C| it.deadline().is_some_and(|deadline| deadline <= now);
        if self.alarm.rings(now) {
            self.step(env, |it, now, out| is_due(it).then(|| it.on_time(now, out)));
            let spins = is_due(&self.coordinator) && self.effects.is_empty();
            env.oracle.check(Finishes, !spins, || format!("{pid:?} spins on a past deadline"));
        }
    }

    fn step<T>(
        &mut self,
        env: &mut Env,
        input: impl FnOnce(&mut C, Instant, &mut Outbox<C::Effect>) -> T,
    ) -> T {
        let (mut out, now) = (Outbox::default(), env.event_queue.now);
        let work = || input(&mut self.coordinator, now, &mut out);
        let output = match &mut env.cost {
            Some(cost) if env.yarn.master == Some(self.pid) => cost.measure(work),
            _ => work(),
        };
        for call in out.calls {
            env.observe(&call);
            self.calls.insert(env.network.call(self.pid, call.clone(), &mut env.event_queue), call);
        }
        self.effects.extend(out.effects);
        if let Some(deadline) = self.coordinator.deadline() {
            self.alarm.set(deadline, self.pid, Input::Alarm, &mut env.event_queue);
        }
        output
    }
}
