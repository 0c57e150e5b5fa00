//! Decides when a worker has YARN replace a silent master, which YARN alone does only after many
//! minutes.
//!
//! A worker that hears no master cannot tell whose fault that is. The NameNode is the third party:
//!
//! - A master whose sign of life changes is healthy, whoever is cut off from it.
//! - A sign that stands still counts only while this worker can itself write to the NameNode.
//! - The attempt whose failure would end the application is left to YARN.

mod io;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use yarnflow_core::Epoch;
use yarnflow_core::liveness::{Attempts, SignOfLife};
use yarnflow_core::protocol::Heartbeats;

pub use io::WatchIo;

/// For how many of its intervals a sign must stand still.
const MISSED_SIGNS: u32 = 6;

/// What the watch wants done.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WatchAction {
    /// Write to the NameNode, and read the sign of life there. Answer with [`WatchNews::Probed`].
    Probe,
    /// Ask YARN about this master's application. Answer with [`WatchNews::Counted`].
    CountAttempts(Epoch),
    /// Have YARN fail this master's attempt.
    Replace(Epoch),
}

/// How a [`WatchAction`] has ended. `None` stands for any failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WatchNews {
    /// The sign of the master who owns the job.
    Probed(Option<SignOfLife>),
    /// YARN's account.
    Counted(Option<Attempts>),
}

/// The master that a worker follows, and since when it has not heard from it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Silence {
    pub(super) epoch: Epoch,
    pub(super) since: Instant,
}

#[derive(Debug)]
pub(super) struct MasterWatch {
    /// The time between a healthy master's signs.
    interval: Duration,
    /// When the probe that is under way began.
    probing_since: Option<Instant>,
    next_probe: Instant,
    standstill: Option<Standstill>,
    /// `None` while YARN is being asked.
    next_count: Option<Instant>,
}

/// A series of probes that have all found the same sign, with no outage between them.
#[derive(Debug, Clone, Copy)]
struct Standstill {
    sign: SignOfLife,
    /// When the first ended.
    from: Instant,
    /// When the last began.
    until: Instant,
}

impl MasterWatch {
    pub(super) fn new(heartbeats: Heartbeats, now: Instant) -> Self {
        let interval = heartbeats.sign_of_life_interval();
        Self {
            interval,
            probing_since: None,
            next_probe: now,
            standstill: None,
            next_count: Some(now),
        }
    }

    /// When the next probe is due. A worker that hears its master makes none.
    pub(super) fn deadline(&self, silence: Silence) -> Option<Instant> {
        let due = self.next_probe.max(silence.since + self.interval * 2);
        self.probing_since.is_none().then_some(due)
    }

    pub(super) fn on_time(&mut self, now: Instant, silence: Silence) -> Option<WatchAction> {
        self.deadline(silence).filter(|&due| due <= now)?;
        (self.probing_since, self.next_probe) = (Some(now), now + self.interval / 2);
        Some(WatchAction::Probe)
    }

    pub(super) fn on_news(
        &mut self,
        now: Instant,
        silence: Silence,
        news: WatchNews,
    ) -> Option<WatchAction> {
        match news {
            WatchNews::Probed(sign) => {
                self.record(now, sign);
                let epoch = self.silent_master(now, silence)?;
                self.next_count.take_if(|due| *due <= now)?;
                Some(WatchAction::CountAttempts(epoch))
            }
            WatchNews::Counted(attempts) => {
                self.next_count = Some(now + self.interval * 2);
                let epoch = self.silent_master(now, silence)?;
                let Attempts { failures, limit, .. } =
                    attempts.filter(|attempts| attempts.current == epoch.attempt)?;
                if failures.saturating_add(1) >= limit {
                    tracing::warn!(
                        "the master of epoch {epoch} is silent, and has the last attempt"
                    );
                    return None;
                }
                tracing::warn!("the master of epoch {epoch} is silent; asking YARN to replace it");
                Some(WatchAction::Replace(epoch))
            }
        }
    }

    fn record(&mut self, now: Instant, sign: Option<SignOfLife>) {
        let Some(began) = self.probing_since.take() else { return };
        let earlier = self.unbroken_standstill(now).filter(|earlier| Some(earlier.sign) == sign);
        let from = earlier.map_or(now, |earlier| earlier.from);
        self.standstill = sign.map(|sign| Standstill { sign, from, until: began });
    }

    /// A long gap may hide an outage that a probe has waited out, or a freeze of this worker.
    fn unbroken_standstill(&self, now: Instant) -> Option<Standstill> {
        self.standstill.filter(|standstill| now <= standstill.until + self.interval * 2)
    }

    /// The job's owner, if it has certainly stopped. It may be a successor that was never heard.
    fn silent_master(&self, now: Instant, silence: Silence) -> Option<Epoch> {
        let Standstill { sign: SignOfLife { epoch, .. }, from, until } =
            self.unbroken_standstill(now)?;
        let is_ours = epoch == silence.epoch || epoch.succeeds(silence.epoch);
        let has_stopped = from.max(silence.since) + self.interval * MISSED_SIGNS <= until;
        (is_ours && has_stopped).then_some(epoch)
    }
}
