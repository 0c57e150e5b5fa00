//! The operator behind [`Stream::map_async`](crate::Stream::map_async).

use std::collections::{BTreeMap, VecDeque};
use std::panic::resume_unwind;
use std::sync::mpsc;
use std::task::Waker;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinError;
use yarnflow_state::{Restore, Snapshot};

use super::{Collector, Operator, Signal};
use crate::channel::Batch;
use crate::context::Activity;
use crate::{Context, Data, Error, Result, Timestamp};

const STATE: &str = "in flight";

/// How often a task that waits for room looks whether it was cancelled.
const HEED_INTERVAL: Duration = Duration::from_millis(50);

/// How [`Stream::map_async`](crate::Stream::map_async) makes its calls.
#[derive(Debug, Clone, Copy)]
pub struct AsyncCalls {
    ordered: bool,
    pub(crate) capacity: usize,
    timeout: Duration,
}

impl AsyncCalls {
    /// Results keep the order of their records. Each task has at most `capacity` records under
    /// way, and each call may take `timeout`. A checkpoint waits for the calls that are under way.
    pub fn ordered(capacity: usize, timeout: Duration) -> Self {
        Self { ordered: true, capacity, timeout }
    }

    /// Results go on as they come, except that none overtakes a watermark.
    pub fn unordered(capacity: usize, timeout: Duration) -> Self {
        Self { ordered: false, capacity, timeout }
    }
}

/// A record whose result has not been emitted.
struct Call<T, U> {
    record: T,
    time: Timestamp,
    result: Option<U>,
}

/// Counts calls in the order of their records.
type CallId = u64;
type Reply<U> = (CallId, Result<Result<U>, JoinError>);

pub(crate) struct AsyncMap<T, U, F> {
    settings: AsyncCalls,
    call: F,
    calls: BTreeMap<CallId, Call<T, U>>,
    next_id: CallId,
    /// Signals that wait for the calls before the given one.
    fences: VecDeque<(CallId, Signal)>,
    restored: Vec<(T, Timestamp)>,
    replies: (mpsc::Sender<Reply<U>>, mpsc::Receiver<Reply<U>>),
    waker: Waker,
    runtime: Background,
}

/// A runtime that does not wait for its futures when it is dropped.
struct Background(Option<Runtime>);

impl Drop for Background {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

impl<T: Data, U: Data, F, Fut, E> AsyncMap<T, U, F>
where
    F: FnMut(T) -> Fut,
    Fut: Future<Output = Result<U, E>> + Send + 'static,
    E: Into<Error>,
{
    pub(crate) fn open(
        settings: AsyncCalls,
        call: F,
        context: &Context,
        restore: &mut Restore,
    ) -> Result<Self> {
        // Calls go on while the task is blocked, and one that blocks starves no heartbeat.
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        Ok(Self {
            settings,
            call,
            calls: BTreeMap::new(),
            next_id: 0,
            fences: VecDeque::new(),
            restored: restore.items(STATE)?,
            replies: mpsc::channel(),
            waker: context.waker().clone(),
            runtime: Background(Some(runtime)),
        })
    }

    fn begin(&mut self, record: T, time: Timestamp, out: &mut Collector<U>) -> Result<()> {
        self.wait_until_fewer_than(self.settings.capacity, out)?;
        let Some(runtime) = &self.runtime.0 else { return Ok(()) };
        let _inside = runtime.enter();
        let (future, timeout) = ((self.call)(record.clone()), self.settings.timeout);
        let call = tokio::spawn(async move {
            match tokio::time::timeout(timeout, future).await {
                Ok(result) => result.map_err(Into::into),
                Err(_) => Err(format!("a call took longer than {timeout:?}").into()),
            }
        });
        let (id, replies, waker) = (self.next_id, self.replies.0.clone(), self.waker.clone());
        tokio::spawn(async move {
            if replies.send((id, call.await)).is_ok() {
                waker.wake();
            }
        });
        self.calls.insert(id, Call { record, time, result: None });
        self.next_id += 1;
        Ok(())
    }

    fn wait_until_fewer_than(&mut self, calls: usize, out: &mut Collector<U>) -> Result<()> {
        while self.calls.len() >= calls {
            if let Ok(reply) = self.replies.1.recv_timeout(HEED_INTERVAL) {
                self.handle_reply(reply, out)?;
            }
            out.check_interrupts()?;
        }
        Ok(())
    }

    fn handle_reply(&mut self, (id, joined): Reply<U>, out: &mut Collector<U>) -> Result<()> {
        let result = joined.map_err(|error| match error.try_into_panic() {
            Ok(panic) => resume_unwind(panic),
            Err(error) => error,
        })??;
        if let Some(call) = self.calls.get_mut(&id) {
            call.result = Some(result);
        }
        if !self.settings.ordered && id < self.first_fence() {
            self.emit(id, out);
        }
        self.release(out)
    }

    /// Emits all that no longer waits for anything before it.
    fn release(&mut self, out: &mut Collector<U>) -> Result<()> {
        loop {
            let oldest = self.calls.first_key_value().map_or(self.next_id, |(id, _)| *id);
            if let Some((fence, signal)) = self.fences.pop_front_if(|(fence, _)| *fence <= oldest) {
                out.signal(signal)?;
                if !self.settings.ordered {
                    let freed = self.calls.range(fence..self.first_fence()).map(|(id, _)| *id);
                    for id in freed.collect::<Vec<_>>() {
                        self.emit(id, out);
                    }
                }
            } else if !self.emit(oldest, out) {
                return Ok(());
            }
        }
    }

    fn first_fence(&self) -> CallId {
        self.fences.front().map_or(CallId::MAX, |(fence, _)| *fence)
    }

    /// Emits a call's result, if it has come.
    fn emit(&mut self, id: CallId, out: &mut Collector<U>) -> bool {
        let Some(call) = self.calls.get_mut(&id) else { return false };
        let Some(result) = call.result.take() else { return false };
        out.set_time(call.time);
        out.emit(result);
        self.calls.remove(&id);
        true
    }
}

impl<T: Data, U: Data, F, Fut, E> Operator for AsyncMap<T, U, F>
where
    F: FnMut(T) -> Fut + 'static,
    Fut: Future<Output = Result<U, E>> + Send + 'static,
    E: Into<Error>,
{
    type In = T;
    type Out = U;

    fn start(&mut self, out: &mut Collector<U>) -> Result<()> {
        let restored = std::mem::take(&mut self.restored);
        restored.into_iter().try_for_each(|(record, time)| self.begin(record, time, out))
    }

    fn process(&mut self, batch: &mut Batch<T>, out: &mut Collector<U>) -> Result<()> {
        out.for_each(batch, |record, time, out| self.begin(record, time, out))
    }

    fn signal(&mut self, signal: Signal, out: &mut Collector<U>) -> Result<()> {
        if !matches!(signal, Signal::Split(_)) {
            self.fences.push_back((self.next_id, signal));
        }
        self.release(out)
    }

    fn poll(&mut self, out: &mut Collector<U>) -> Result<Activity> {
        while let Ok(reply) = self.replies.1.try_recv() {
            self.handle_reply(reply, out)?;
        }
        Ok(Activity::Idle)
    }

    fn is_done(&self, input_ended: bool) -> bool {
        input_ended && self.calls.is_empty()
    }

    /// After a change of parallelism, a stored call could be made in another task than the later
    /// calls for its key or split. So ordered calls are finished, and none is stored.
    fn before_barrier(&mut self, out: &mut Collector<U>) -> Result<()> {
        if self.settings.ordered { self.wait_until_fewer_than(1, out) } else { Ok(()) }
    }

    fn snapshot(&mut self, snapshot: &mut Snapshot<'_>) -> Result<()> {
        let in_flight = self.calls.values().map(|call| (call.record.clone(), call.time));
        snapshot.items(STATE, &Vec::from_iter(in_flight))
    }
}
