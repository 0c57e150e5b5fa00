//! Finds the server of a service that answers, and outlasts the times when none does.

use std::future;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use async_recursion::async_recursion as boxed;
use backon::{BackoffBuilder, ExponentialBuilder};
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use crate::{Address, Error};

/// How long a server may be silent before the next one is asked as well.
const HEDGE_DELAY: Duration = Duration::from_secs(1);
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(50))
    .with_max_delay(MAX_BUSY_PAUSE)
    .without_max_times();
const MAX_PAUSE: Duration = Duration::from_secs(1);
/// A server that has asked for a pause gets longer ones.
const MAX_BUSY_PAUSE: Duration = Duration::from_secs(4);
/// A shorter wait is not worth a message.
const FIRST_REPORT: Duration = Duration::from_secs(1);
const REPORT_INTERVAL: Duration = Duration::from_secs(30);

/// How long a call is repeated.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RetryTimeouts {
    /// While no server has ever replied, so that the address may be wrong.
    pub(crate) first_contact: Duration,
    /// While no server is active.
    pub(crate) outage: Duration,
    /// While a server says to try again.
    pub(crate) busy: Duration,
}

impl From<Duration> for RetryTimeouts {
    fn from(limit: Duration) -> Self {
        Self { first_contact: limit, outage: limit, busy: limit }
    }
}

/// The servers of one service, and which of them last gave an answer.
#[derive(Debug)]
pub(crate) struct Failover {
    /// What messages call a server.
    service: &'static str,
    /// Never empty.
    addresses: Vec<Address>,
    retry_timeouts: RetryTimeouts,
    active: AtomicUsize,
    has_replied: AtomicBool,
    /// Why a call has last had to wait.
    waits: watch::Sender<String>,
}

/// What one call has met so far.
struct Progress {
    started: Instant,
    next_report: Instant,
    /// The last failure of each server.
    failures: Vec<Option<Error>>,
}

impl Failover {
    pub(crate) fn new(
        service: &'static str,
        addresses: Vec<Address>,
        retry_timeouts: RetryTimeouts,
    ) -> Self {
        assert!(!addresses.is_empty(), "a service needs an address");
        let (active, has_replied, waits) = Default::default();
        Self { service, addresses, retry_timeouts, active, has_replied, waits }
    }

    /// Also sends the reason for each long wait to `waits`.
    pub(crate) fn report_to(&mut self, waits: watch::Sender<String>) {
        self.waits = waits;
    }

    pub(crate) fn addresses(&self) -> &[Address] {
        &self.addresses
    }

    /// Gives the first outcome that is not a transient error. `attempt` gets a server's position,
    /// and must have a deadline.
    ///
    /// The server that answered last is asked first. The next is asked as soon as that one fails or
    /// is slow, so a hung server hides no other. Every server is asked at least once, and any may
    /// see the request more than once. A server that refuses the connection may be a broken
    /// standby, so the others still get their say.
    pub(crate) async fn run<R: Send, F>(
        &self,
        attempt: impl Fn(usize) -> F + Sync,
    ) -> Result<R, Error>
    where
        F: Future<Output = Result<R, Error>> + Send,
    {
        let (answer, attempt) = (&Mutex::new(None), &attempt);
        let keeping_the_answer = |server| {
            async move { attempt(server).await.map(|value| *answer.lock() = Some(value)) }.boxed()
        };
        self.until_answered(&keeping_the_answer).await?;
        Ok(answer.lock().take().expect("the attempt that succeeded has left its answer"))
    }

    /// The loop of [`run`](Self::run), which is compiled once for all types of answers.
    #[boxed]
    async fn until_answered<'a>(
        &self,
        attempt: &(dyn Fn(usize) -> BoxFuture<'a, Result<(), Error>> + Sync),
    ) -> Result<(), Error> {
        let (started, count) = (Instant::now(), self.addresses.len());
        let failures = self.addresses.iter().map(|_| None).collect();
        let progress = Progress { started, next_report: started + FIRST_REPORT, failures };
        let progress = &Mutex::new(progress);
        let (first, released_rank) = (self.active.load(Ordering::Relaxed), &watch::Sender::new(0));
        let ask = |rank: usize| async move {
            let mut turn = released_rank.subscribe();
            let released = async { turn.wait_for(|&released| released >= rank).await.is_ok() };
            timeout(HEDGE_DELAY * rank as u32, released).await.ok();
            let (server, mut pauses) = ((first + rank) % count, BACKOFF.build());
            loop {
                let error = match attempt(server).await {
                    Err(error) if error.is_transient() || error.is_refused_connection() => error,
                    outcome => {
                        self.active.store(server, Ordering::Relaxed);
                        self.has_replied.store(true, Ordering::Relaxed);
                        return outcome;
                    }
                };
                let is_final = !error.is_transient();
                let longest = if error.is_busy() { MAX_BUSY_PAUSE } else { MAX_PAUSE };
                released_rank.send_modify(|released| *released = (rank + 1).max(*released));
                self.record(&mut progress.lock(), server, error)?;
                if is_final {
                    return future::pending().await;
                }
                let pause = pauses.next().map_or(longest, |pause| pause.min(longest));
                sleep(pause.mul_f32(1.0 - fastrand::f32() / 4.0)).await;
            }
        };
        let mut calls: FuturesUnordered<_> = (0..count).map(ask).collect();
        calls.next().await.expect("a service has an address")
    }

    /// Notes a failure. Fails once every server has failed, and one has refused us or the retry timeout
    /// is used up.
    fn record(&self, progress: &mut Progress, server: usize, error: Error) -> Result<(), Error> {
        let Self { service, addresses, retry_timeouts, has_replied, .. } = self;
        has_replied.fetch_or(error.remote_kind().is_some(), Ordering::Relaxed);
        progress.failures[server] = Some(error);
        let have_all_failed = progress.failures.iter().all(Option::is_some);
        let busy = progress.failures.iter().position(|f| f.as_ref().is_some_and(Error::is_busy));
        if have_all_failed && busy.is_none() {
            let mut failures = progress.failures.iter_mut();
            if let Some(refusal) = failures.find_map(|it| it.take_if(|it| !it.is_transient())) {
                return Err(refusal);
            }
        }
        let blamed = busy.unwrap_or(server);
        let waited = progress.started.elapsed();
        let limit = match busy {
            Some(_) => retry_timeouts.busy,
            None if has_replied.load(Ordering::Relaxed) => retry_timeouts.outage,
            None => retry_timeouts.first_contact,
        };
        if let Some(cause) =
            progress.failures[blamed].take_if(|_| have_all_failed && waited >= limit)
        {
            let (addresses, source) = (addresses.clone(), cause.into());
            return Err(Error::Unreachable { service, addresses, waited, source });
        }
        if let Some(cause) = &progress.failures[blamed]
            && Instant::now() >= progress.next_report
        {
            progress.next_report = Instant::now() + REPORT_INTERVAL;
            let address = &addresses[blamed];
            let reason = format!("the {service} at {address} does not serve yet: {cause}");
            tracing::warn!("waiting, since {reason}");
            self.waits.send_replace(reason);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;
    use crate::RemoteError;

    const MINUTE: Duration = Duration::from_secs(60);

    fn pair() -> Failover {
        let addresses = ["a", "b"].map(|host| Address { host: host.into(), port: 1 });
        let retry_timeouts =
            RetryTimeouts { first_contact: MINUTE, outage: 2 * MINUTE, busy: 10 * MINUTE };
        Failover::new("server", addresses.into(), retry_timeouts)
    }

    fn thrown(class: &str) -> Error {
        RemoteError::new(class.into(), "in safe mode").into()
    }

    #[tokio::test(start_paused = true)]
    async fn a_hung_server_costs_one_short_wait() {
        let failover = pair();
        for expected in [HEDGE_DELAY, Duration::ZERO] {
            let started = Instant::now();
            let answer = failover.run(|server| async move {
                if server == 0 { future::pending().await } else { Ok(server) }
            });
            assert_eq!((answer.await.unwrap(), started.elapsed()), (1, expected));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_refused_connection_counts_only_where_no_other_server_serves() {
        for first_serves in [true, false] {
            let failover = pair();
            let outcome = failover.run(|server| async move {
                if server == 1 {
                    return Err(Error::Authentication("a stale keytab".into()));
                }
                sleep(5 * HEDGE_DELAY).await;
                if first_serves { Ok(()) } else { Err(thrown("StandbyException")) }
            });
            let outcome = outcome.await.map_err(|error| matches!(error, Error::Authentication(_)));
            assert_eq!(outcome, if first_serves { Ok(()) } else { Err(true) });
            assert_eq!(failover.active.into_inner(), 0);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn the_retry_timeout_depends_on_what_the_servers_say() {
        let refused = || Error::Io(io::ErrorKind::ConnectionRefused.into());
        for (exception, minutes) in
            [(None, 1), (Some("StandbyException"), 2), (Some("SafeModeException"), 10)]
        {
            let (failover, started) = (pair(), Instant::now());
            let outcome = failover.run(|server| async move {
                Err::<(), _>(exception.filter(|_| server == 1).map_or_else(refused, thrown))
            });
            assert!(matches!(outcome.await, Err(Error::Unreachable { .. })));
            assert_eq!(started.elapsed().as_secs() / 60, minutes);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_wait_is_reported_with_the_busy_servers_reason() {
        let (failover, started) = (pair(), Instant::now());
        let outcome = failover.run(|server| async move {
            match server {
                0 => Err(thrown("StandbyException")),
                _ if started.elapsed() < MINUTE => Err(thrown("SafeModeException")),
                _ => Ok(()),
            }
        });
        outcome.await.unwrap();
        let reason = "the server at b:1 does not serve yet: in safe mode (SafeModeException)";
        assert_eq!(*failover.waits.borrow(), reason);
    }
}
