//! Runs a coordinator in real time.

use std::collections::VecDeque;
use std::time::Instant;

use tokio::task::JoinSet;
use yarnflow_core::protocol::{Call, Coordinator, Outbox, Reply, RpcError};

use crate::inbox::Incoming;
use crate::{Client, Inbox};

/// Owns a [`Coordinator`]: feeds it its gateway's requests and the time, makes its calls, and
/// feeds it their outcomes. The owner supplies events and performs effects.
///
/// Calls run as tasks of their own, so no endpoint ever waits for another. Dropping the endpoint
/// abandons them.
pub struct Endpoint<C: Coordinator> {
    coordinator: C,
    inbox: Inbox<C::Request>,
    client: Client,
    calls: JoinSet<(Call, Result<Reply, RpcError>)>,
    effects: VecDeque<C::Effect>,
}

impl<C: Coordinator> Endpoint<C> {
    /// An endpoint that works while [`next_effect`](Self::next_effect) is awaited.
    pub fn new(coordinator: C, inbox: Inbox<C::Request>, client: Client) -> Self {
        Self { coordinator, inbox, client, calls: JoinSet::new(), effects: VecDeque::new() }
    }

    /// The coordinator, to read its state.
    pub fn coordinator(&self) -> &C {
        &self.coordinator
    }

    /// Hands the coordinator an event.
    pub fn handle(&mut self, event: C::Event) {
        self.step(|coordinator, now, out| coordinator.on_event(now, event, out));
    }

    /// Runs the coordinator until it has an effect. Nothing is lost if this is cancelled.
    pub async fn next_effect(&mut self) -> C::Effect {
        loop {
            if let Some(effect) = self.effects.pop_front() {
                return effect;
            }
            tokio::select! {
                Some(ended) = self.calls.join_next() => {
                    // Only dropping the endpoint aborts a call, so this is a panic passed on.
                    let (call, reply) =
                        ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
                    if let Err(error) = &reply {
                        tracing::debug!("a call of {} failed: {error}", call.to);
                    }
                    self.step(|coordinator, now, out| coordinator.on_reply(now, call, reply, out));
                }
                Some(Incoming { epoch, request, reply }) = self.inbox.0.recv() => {
                    let answer = self.step(|coordinator, now, out| {
                        coordinator.receive(now, epoch, request, out)
                    });
                    // The caller may have stopped waiting.
                    let _ = reply.send(answer);
                }
                () = until(self.coordinator.deadline()) => self.step(C::on_time),
            }
        }
    }

    fn step<T>(&mut self, input: impl FnOnce(&mut C, Instant, &mut Outbox<C::Effect>) -> T) -> T {
        let mut out = Outbox::default();
        let output = input(&mut self.coordinator, now(), &mut out);
        for call in out.calls {
            let client = self.client.clone();
            self.calls.spawn(async move {
                let reply = client.call(&call).await;
                (call, reply)
            });
        }
        self.effects.extend(out.effects);
        output
    }
}

fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline.into()).await,
        None => std::future::pending().await,
    }
}
