//! Looks for the master's successor in the job's directory, whenever a heartbeat is overdue.
//!
//! A worker whose master is well never reads that directory.

use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use yarnflow_core::protocol::Heartbeats;
use yarnflow_core::{Config, Epoch, describe};
use yarnflow_storage::{JobDirectory, MasterAddress};

use super::Master;

/// The pause between lookups is a share of the silence, so a long one spares the NameNode.
const PAUSES_PER_SILENCE: u32 = 20;
const MIN_PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(2);

/// Finds the masters that take over from a worker's first.
#[derive(Debug)]
pub struct LeaderRetrieval {
    /// `None` where no master has a successor.
    directory: Option<JobDirectory>,
    overdue_after: Duration,
    not_before: Instant,
    /// Holds the lookup that is under way, if one is.
    lookup: JoinSet<Option<Master>>,
}

impl LeaderRetrieval {
    /// Watches `directory`, if there is one.
    pub fn new(config: &Config, directory: Option<JobDirectory>) -> Self {
        let interval = Heartbeats::new(config).interval;
        Self {
            directory,
            overdue_after: interval + interval / 10,
            not_before: Instant::now(),
            lookup: JoinSet::new(),
        }
    }

    /// Completes when a lookup is over or may be due. Nothing is lost if this is cancelled.
    pub(super) async fn wake(&mut self) -> Option<Master> {
        if self.directory.is_none() {
            std::future::pending::<()>().await;
        }
        if let Some(found) = self.lookup.join_next().await {
            return found.ok().flatten();
        }
        sleep_until(self.not_before).await;
        None
    }

    /// Starts a lookup, if one is due.
    pub(super) fn start_if_due(&mut self, heard_at: std::time::Instant, epoch: Epoch) {
        let (now, heard_at) = (Instant::now(), Instant::from_std(heard_at));
        self.not_before = self.not_before.max(heard_at + self.overdue_after);
        if let Some(directory) = self.directory.clone().filter(|_| self.not_before <= now) {
            let share = (now - heard_at) / PAUSES_PER_SILENCE;
            self.not_before = now + share.clamp(MIN_PAUSE, MAX_PAUSE);
            self.lookup.spawn(look(directory, epoch));
        }
    }
}

async fn look(directory: JobDirectory, epoch: Epoch) -> Option<Master> {
    let found = directory.successor_of(epoch).await.inspect_err(|error| {
        tracing::warn!("cannot look for a new master: {}", describe(error));
    });
    found.ok()?.map(|MasterAddress { gateways, epoch, .. }| Master { address: gateways, epoch })
}
