//! How much of a worker's memory each channel may hold.

use yarnflow_core::config::MemorySize;

/// Buffers get one byte in so many; the rest is for state and user code.
const MEMORY_SHARE: u64 = 8;
/// Below this, a batch no longer pays for its handover.
const MIN_BATCH_BYTES: u64 = 1024;
/// Above this, batches fall out of the processor's cache and save nothing further.
const MAX_BATCH_BYTES: u64 = 64 * 1024;
/// One buffer can be filled while the other is read.
const MIN_DEPTH: u64 = 2;
/// More would only make barriers wait longer behind records.
const MAX_DEPTH: u64 = 8;

/// The buffers of each channel. All workers of a deployment derive the same.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Budget {
    /// How many bytes of records make a full batch.
    pub(crate) batch_bytes: usize,
    /// A channel's credit, in full batches.
    pub(crate) depth: u32,
}

impl Budget {
    /// The budget of a worker that holds so many ends of channels.
    pub(crate) fn new(memory: MemorySize, channel_ends: u64) -> Self {
        let each = memory.bytes() / MEMORY_SHARE / channel_ends.max(1);
        let batch_bytes = (each / (2 * MIN_DEPTH)).clamp(MIN_BATCH_BYTES, MAX_BATCH_BYTES);
        let depth = (each / batch_bytes).clamp(MIN_DEPTH, MAX_DEPTH);
        Self { batch_bytes: batch_bytes as usize, depth: depth as u32 }
    }

    /// The credit that a batch takes. One with a huge record has its channel to itself.
    pub(crate) fn cost(self, bytes: usize) -> u32 {
        (bytes / self.batch_bytes).clamp(1, self.depth as usize) as u32
    }

    /// How much work is worth waking a thread for.
    pub(crate) fn burst(self) -> u32 {
        self.depth / 2
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MEMORY: MemorySize = MemorySize::from_mebibytes(512);

    #[test]
    fn buffers_shrink_to_their_share_of_memory_as_channels_multiply() {
        assert_eq!(Budget::new(MEMORY, 8), Budget { batch_bytes: 64 * 1024, depth: 8 });
        for ends in [100, 1000, 30_000] {
            let Budget { batch_bytes, depth } = Budget::new(MEMORY, ends);
            assert!(ends * batch_bytes as u64 * u64::from(depth) <= MEMORY.bytes() / 8);
        }
    }

    #[test]
    fn a_channel_keeps_two_buffers_however_many_there_are() {
        assert_eq!(Budget::new(MEMORY, 10_000_000), Budget { batch_bytes: 1024, depth: 2 });
    }

    #[test]
    fn a_batch_costs_by_its_size_and_always_fits() {
        let budget = Budget { batch_bytes: 100, depth: 4 };
        assert_eq!([0, 150, 200, 1 << 30].map(|bytes| budget.cost(bytes)), [1, 1, 2, 4]);
    }
}
