//! Deadlines, retries and liveness, for coordinators that are told the time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use crate::Config;
use crate::config::keys;

use super::{Reply, RpcError};

/// At most one deadline for each key. Equal deadlines fire in the order of their keys.
#[derive(Debug)]
pub struct Timers<K> {
    deadlines: BTreeMap<K, Instant>,
    queue: BTreeSet<(Instant, K)>,
}

impl<K> Default for Timers<K> {
    fn default() -> Self {
        Self { deadlines: BTreeMap::new(), queue: BTreeSet::new() }
    }
}

impl<K: Ord + Clone> Timers<K> {
    /// Sets or moves the deadline of `key`.
    pub fn set(&mut self, key: K, at: Instant) {
        self.cancel(&key);
        self.queue.insert((at, key.clone()));
        self.deadlines.insert(key, at);
    }

    /// Removes the deadline of `key`, if it has one.
    pub fn cancel(&mut self, key: &K) {
        if let Some((key, at)) = self.deadlines.remove_entry(key) {
            self.queue.remove(&(at, key));
        }
    }

    /// Whether `key` has a deadline.
    pub fn is_set(&self, key: &K) -> bool {
        self.deadlines.contains_key(key)
    }

    /// The earliest deadline.
    pub fn next(&self) -> Option<Instant> {
        self.queue.first().map(|&(at, _)| at)
    }

    /// Removes and returns a key whose deadline has come.
    pub fn pop(&mut self, now: Instant) -> Option<K> {
        self.next().filter(|&at| at <= now)?;
        let (_, key) = self.queue.pop_first()?;
        self.deadlines.remove(&key);
        Some(key)
    }
}

/// The pauses between tries of a call: short at first, because a peer is usually just starting.
///
/// Coordinators turn them into deadlines, which must be exact. `backon` multiplies in `f32`.
#[derive(Debug, Default)]
pub struct Backoff(Duration);

impl Backoff {
    const FIRST: Duration = Duration::from_millis(10);
    const LONGEST: Duration = Duration::from_secs(1);

    /// The next pause.
    pub fn pause(&mut self) -> Duration {
        self.0 = (self.0 * 2).clamp(Self::FIRST, Self::LONGEST);
        self.0
    }
}

/// `heartbeat.interval` and `heartbeat.timeout`.
#[derive(Debug, Clone, Copy)]
pub struct Heartbeats {
    /// The time between heartbeats.
    pub interval: Duration,
    /// How long a silent peer counts as alive.
    pub timeout: Duration,
}

impl Heartbeats {
    /// The configured times, made workable: a peer always has two intervals in which to answer.
    pub fn new(config: &Config) -> Self {
        let interval = config.get(&keys::HEARTBEAT_INTERVAL).max(Duration::from_millis(1));
        Self { interval, timeout: config.get(&keys::HEARTBEAT_TIMEOUT).max(interval * 2) }
    }

    /// The time between a master's signs of life on the NameNode.
    pub fn sign_of_life_interval(self) -> Duration {
        self.timeout / 4
    }
}

/// Judges a peer by how its heartbeats end.
#[derive(Debug)]
pub struct Liveness {
    heartbeats: Heartbeats,
    heard: Instant,
    last_error: Option<RpcError>,
}

impl Liveness {
    /// For a peer that has just been heard from.
    pub fn new(heartbeats: Heartbeats, now: Instant) -> Self {
        Self { heartbeats, heard: now, last_error: None }
    }

    /// When to send the next heartbeat, or else why the peer is lost.
    pub fn next_beat(&self, now: Instant) -> Result<Instant, String> {
        let Heartbeats { interval, timeout } = self.heartbeats;
        if now >= self.heard + timeout {
            let silence =
                format!("it answered no heartbeat for {timeout:?} (see `heartbeat.timeout`)");
            return Err(match &self.last_error {
                None | Some(RpcError::Timeout) => silence,
                Some(error) => format!("{silence}: {error}"),
            });
        }
        Ok((now + interval).min(self.heard + timeout))
    }

    /// Records how a heartbeat ended. Two failed connections in a row mean that the peer is lost.
    pub fn record(&mut self, now: Instant, reply: &Result<Reply, RpcError>) -> Result<(), String> {
        match reply {
            Ok(_) => *self = Self::new(self.heartbeats, now),
            Err(error @ RpcError::Unreachable(_))
                if matches!(self.last_error, Some(RpcError::Unreachable(_))) =>
            {
                return Err(error.to_string());
            }
            Err(error) => self.last_error = Some(error.clone()),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moved_timer_fires_once_at_its_new_time() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut timers = Timers::default();
        for (key, seconds) in [('b', 1), ('c', 2), ('a', 3), ('b', 3)] {
            timers.set(key, at(seconds));
        }
        timers.cancel(&'c');
        assert_eq!((timers.next(), timers.pop(at(2))), (Some(at(3)), None));
        assert_eq!([(); 3].map(|()| timers.pop(at(3))), [Some('a'), Some('b'), None]);
    }

    #[test]
    fn only_consecutive_failed_connections_lose_a_peer() {
        let now = Instant::now();
        let mut liveness = Liveness::new(Heartbeats::new(&Config::default()), now);
        let refused = Err(RpcError::Unreachable("refused".into()));
        for reply in [&refused, &Ok(Reply::Done), &refused, &Err(RpcError::Timeout), &refused] {
            assert_eq!(liveness.record(now, reply), Ok(()));
        }
        assert_eq!(liveness.record(now, &refused), Err("the connection failed: refused".into()));
    }
}
