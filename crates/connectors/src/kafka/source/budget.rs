//! The memory that a worker's Kafka readers share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use yarnflow_core::config::keys;
use yarnflow_dataflow::Context;

/// The readers get one part in so many of a worker's memory.
const WORKER_PARTS: u64 = 4;
/// More would make no reader faster.
const LARGEST_SHARE: u64 = 1 << 30;
/// What librdkafka keeps for a message besides its bytes.
pub(super) const MESSAGE_OVERHEAD: usize = 400;
/// How many times its size a fetch may take once it is decompressed and cut into messages.
const FETCH_GROWTH: usize = 64;
const SMALLEST_FETCH: usize = 64 << 10;
/// librdkafka's default, which holds the largest batch that a broker takes by default.
const LARGEST_PARTITION_FETCH: usize = 1 << 20;

/// The Kafka sources that this process has planned. Each can have a reader in every slot.
static SOURCES: AtomicUsize = AtomicUsize::new(0);

/// A source's claim on the budget, for as long as any clone of it lasts.
#[derive(Debug)]
pub(super) struct Claim(());

impl Claim {
    pub(super) fn new() -> Arc<Self> {
        SOURCES.fetch_add(1, Ordering::Relaxed);
        Arc::new(Self(()))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        SOURCES.fetch_sub(1, Ordering::Relaxed);
    }
}

/// The bytes that one task may hold of fetched messages, however many partitions it reads.
#[derive(Debug, Clone, Copy)]
pub(super) struct Share(usize);

impl Share {
    pub(super) fn of(context: &Context) -> Self {
        let (config, tasks) = (context.config(), context.parallelism());
        let slots = match config.get(&keys::SINGLE_CONTAINER) {
            true => tasks,
            false => tasks.min(config.get(&keys::SLOTS_PER_WORKER).get()),
        };
        let readers = u64::from(slots) * SOURCES.load(Ordering::Relaxed) as u64;
        let budget = config.get(&keys::WORKER_MEMORY).bytes() / WORKER_PARTS;
        Self((budget / readers.max(1)).min(LARGEST_SHARE) as usize)
    }

    /// The properties that keep a consumer of about so many `partitions` within the share.
    ///
    /// It fetches from all `brokers` at once whenever its queue is below the first two.
    pub(super) fn properties(
        self,
        brokers: usize,
        partitions: usize,
    ) -> [(&'static str, usize); 4] {
        let fetch = (self.0 / FETCH_GROWTH / brokers.max(1)).max(SMALLEST_FETCH);
        let each = fetch.saturating_mul(brokers) / partitions.max(1);
        [
            ("queued.min.messages", (self.0 / 16 / MESSAGE_OVERHEAD).max(1)),
            ("queued.max.messages.kbytes", (self.0 / 16 / 1024).max(1)),
            ("fetch.max.bytes", fetch),
            (
                "max.partition.fetch.bytes",
                each.clamp(SMALLEST_FETCH, LARGEST_PARTITION_FETCH.min(fetch)),
            ),
        ]
    }

    /// How much to read in one [turn](super::turns): several times what the end of a turn discards.
    pub(super) fn turn(self) -> usize {
        self.0 / 2
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_in_flight_grows_neither_with_the_partitions_nor_with_the_brokers() {
        for (brokers, partitions) in [(1, 1), (1, 2560), (3, 12), (40, 2560)] {
            let [_, _, (_, fetch), (_, each)] = Share(256 << 20).properties(brokers, partitions);
            assert!(brokers * fetch <= 4 << 20 && each <= fetch, "{brokers} {partitions}");
        }
    }

    #[test]
    fn a_few_partitions_get_whole_batches() {
        assert_eq!(Share(256 << 20).properties(1, 4)[3].1, 1 << 20);
    }
}
