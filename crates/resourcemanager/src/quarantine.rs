//! The hosts on which workers have failed to start, or could not be reached.

use std::time::{Duration, Instant};

use yarnflow_core::protocol::Timers;

/// How long a host is avoided. What breaks launches, a full disk say, is often repaired.
const TERM: Duration = Duration::from_secs(600);
/// How long requests may wait before a doubtful host is better than none.
const MAX_WAIT: Duration = Duration::from_secs(30);

#[derive(Debug, Default)]
pub(crate) struct Quarantine {
    /// When each host's term is over.
    hosts: Timers<String>,
    /// Since when requests have waited, with no host added.
    waiting_since: Option<Instant>,
}

impl Quarantine {
    /// Starts a host's term afresh. Returns whether it was free.
    pub(crate) fn add(&mut self, now: Instant, host: &String) -> bool {
        let was_free = !self.hosts.is_set(host);
        self.hosts.set(host.clone(), now + TERM);
        self.waiting_since = None;
        was_free
    }

    /// Notes whether any request waits for its grant.
    pub(crate) fn note_waiting(&mut self, now: Instant, is_waiting: bool) {
        self.waiting_since = is_waiting.then(|| self.waiting_since.unwrap_or(now));
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        let term = self.hosts.next()?;
        Some(self.waiting_since.map_or(term, |since| term.min(since + MAX_WAIT)))
    }

    /// A host that may be used again.
    pub(crate) fn pop(&mut self, now: Instant) -> Option<String> {
        self.deadline().filter(|&deadline| deadline <= now)?;
        self.hosts.pop(now + TERM)
    }
}
