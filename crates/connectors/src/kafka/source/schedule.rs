//! When a source looks for new partitions, and what it does when it cannot.
//!
//! The watermark waits for these discoveries, so they are frequent.

use std::time::{Duration, Instant};

use yarnflow_dataflow::{Discovery, Result};

use super::{OUTAGE_TIMEOUT, PartitionSplit};

const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// Listing a large cluster is work for its brokers, so a pause is so many times as long as a discovery.
const PAUSE_PER_DISCOVERY: u32 = 10;

#[derive(Debug, Clone, Default)]
pub(super) struct DiscoverySchedule {
    /// The least time between two discoveries for a pattern's new topics.
    pub(super) topics_every: Duration,
    topics_listed: Option<Instant>,
    last_took: Duration,
    failing_since: Option<Instant>,
}

impl DiscoverySchedule {
    /// Runs a discovery through `find`, which is told whether to look for new topics too.
    pub(super) fn discover(
        &mut self,
        find: impl FnOnce(bool) -> Result<Vec<PartitionSplit>>,
    ) -> Result<Discovery<PartitionSplit>> {
        let began = Instant::now();
        let with_topics = self.topics_listed.is_none_or(|at| began - at >= self.topics_every);
        let found = find(with_topics);
        // One slow look, such as the first, does not lengthen the pause.
        let usual = began.elapsed().min(self.last_took);
        let pause = (usual * PAUSE_PER_DISCOVERY).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        self.last_took = began.elapsed();
        match (found, self.failing_since) {
            (Ok(splits), _) => {
                self.failing_since = None;
                self.topics_listed = with_topics.then_some(began).or(self.topics_listed);
                return Ok(Discovery::again_after(splits, pause));
            }
            (Err(error), Some(since)) if since.elapsed() > OUTAGE_TIMEOUT => return Err(error),
            (Err(_), Some(_)) => {}
            (Err(error), None) => {
                tracing::warn!(
                    "Event time stands still until new partitions can be looked for: {error}"
                );
                self.failing_since = Some(began);
            }
        }
        Ok(Discovery::failed(pause))
    }

    /// What follows the first splits.
    pub(super) fn first(splits: Vec<PartitionSplit>) -> Discovery<PartitionSplit> {
        Discovery::again_after(splits, SHORTEST_PAUSE)
    }
}
