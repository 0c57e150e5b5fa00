//! What a consumer gives back to its producer.

/// The answer to a batch that has been processed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Credit {
    /// What the producer had paid for the batch.
    pub cost: u32,
    /// What the consumer wants to have waiting on the channel from now on.
    pub in_flight: InFlight,
}

/// How many records may be on their way in one channel. Its bytes have a limit of their own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct InFlight(pub u32);

impl InFlight {
    /// The records are cut into so many batches, if there are enough of them.
    const BATCHES: u32 = 8;
    /// What a channel starts with: one record to be processed, and one to follow it.
    pub const LEAST: Self = Self(2);
    /// Larger batches would save nothing.
    pub const MOST: Self = Self(Self::BATCHES * 4096);

    /// How many records make a full batch.
    pub fn batch_records(self) -> usize {
        (self.0.min(Self::MOST.0) / Self::BATCHES).max(1) as usize
    }

    /// How many batches may be on their way.
    pub fn batches(self) -> u32 {
        self.0.clamp(Self::LEAST.0, Self::BATCHES)
    }
}
