//! The queues of many channels, read in turn.

use std::collections::VecDeque;

use super::Event;

/// What travels on a channel.
#[derive(Debug, PartialEq, Eq)]
pub enum Item<B> {
    /// Records.
    Batch(B),
    /// Anything else.
    Event(Event),
}

/// One queue for each channel. Every operation takes constant time, amortised.
///
/// Credit bounds the batches. Events need none, so a new one replaces those since the last batch
/// that it makes pointless, which leaves at most seven in a row.
pub struct Queues<B> {
    channels: Vec<Queue<B>>,
    /// Exactly the channels that have items and are not held, in the order of their turns.
    ready: VecDeque<usize>,
    held: Vec<usize>,
}

struct Queue<B> {
    items: VecDeque<Item<B>>,
    held: bool,
}

impl<B> Default for Queues<B> {
    fn default() -> Self {
        Self { channels: Vec::new(), ready: VecDeque::new(), held: Vec::new() }
    }
}

impl<B> Queues<B> {
    /// Empty queues for so many channels.
    pub fn new(channels: usize) -> Self {
        let mut queues = Self::default();
        (0..channels).for_each(|_| _ = queues.add());
        queues
    }

    /// Adds a channel, and returns its index.
    pub fn add(&mut self) -> usize {
        self.channels.push(Queue { items: VecDeque::new(), held: false });
        self.channels.len() - 1
    }

    /// Appends `item` to a channel's queue.
    pub fn push(&mut self, channel: usize, item: Item<B>) {
        let queue = &mut self.channels[channel];
        if queue.items.is_empty() && !queue.held {
            self.ready.push_back(channel);
        }
        match item {
            Item::Batch(_) => queue.items.push_back(item),
            Item::Event(event) => queue.push_event(event),
        }
    }

    /// The next item of the channel whose turn it is.
    pub fn pop(&mut self) -> Option<(usize, Item<B>)> {
        let channel = self.ready.pop_front()?;
        let items = &mut self.channels[channel].items;
        let item = items.pop_front()?;
        if !items.is_empty() {
            self.ready.push_back(channel);
        }
        Some((channel, item))
    }

    /// Whether [`pop`](Self::pop) would give an item.
    pub fn is_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    /// Stops reading `channel`.
    pub fn hold(&mut self, channel: usize) {
        let queue = &mut self.channels[channel];
        queue.held = true;
        self.held.push(channel);
        // A channel is held right after its turn, so it is near the back.
        if !queue.items.is_empty()
            && let Some(turn) = self.ready.iter().rposition(|&ready| ready == channel)
        {
            self.ready.remove(turn);
        }
    }

    /// Reads all channels again.
    pub fn release(&mut self) {
        for channel in self.held.drain(..) {
            let queue = &mut self.channels[channel];
            queue.held = false;
            if !queue.items.is_empty() {
                self.ready.push_back(channel);
            }
        }
    }
}

impl<B> Queue<B> {
    fn push_event(&mut self, event: Event) {
        if let Some(index) = self.find_recent(|old| supersedes(&event, old)) {
            self.items.remove(index);
        }
        // An earlier return from idleness must stay ahead of the watermarks that followed it.
        if self.find_recent(|old| *old == event).is_none() {
            self.items.push_back(Item::Event(event));
        }
    }

    /// Looks among the events since the last batch.
    fn find_recent(&self, matches: impl Fn(&Event) -> bool) -> Option<usize> {
        let mut events = self.items.iter().enumerate().rev().map_while(|(at, item)| match item {
            Item::Event(event) => Some((at, event)),
            Item::Batch(_) => None,
        });
        events.find(|(_, event)| matches(event)).map(|(at, _)| at)
    }
}

fn supersedes(new: &Event, old: &Event) -> bool {
    matches!(
        (new, old),
        (Event::Watermark(_), Event::Watermark(_))
            | (Event::Idle(_), Event::Idle(true))
            // One checkpoint is in progress at a time, so the unread one was aborted.
            | (Event::Barrier(_), Event::Barrier(_))
    )
}

#[cfg(test)]
mod tests {
    use std::iter;

    use yarnflow_core::CheckpointId;
    use yarnflow_core::checkpoint::{Barrier, BarrierKind};

    use super::*;
    use crate::channel::SourceEvent;

    fn watermark(millis: i64) -> Item<u32> {
        Item::Event(Event::Watermark(millis.into()))
    }

    fn drain(queues: &mut Queues<u32>) -> Vec<Item<u32>> {
        iter::from_fn(|| queues.pop()).map(|(_, item)| item).collect()
    }

    fn filled(batches: &[(usize, u32)]) -> Queues<u32> {
        let mut queues = Queues::new(3);
        batches.iter().for_each(|&(channel, batch)| queues.push(channel, Item::Batch(batch)));
        queues
    }

    #[test]
    fn channels_take_turns() {
        let mut queues = filled(&[(0, 1), (0, 2), (0, 3), (2, 21), (2, 22), (1, 11)]);
        assert_eq!(drain(&mut queues), [1, 21, 11, 2, 22, 3].map(Item::Batch));
    }

    #[test]
    fn a_held_channel_keeps_its_items_until_it_is_released() {
        let mut queues = filled(&[(0, 1), (1, 11)]);
        queues.hold(0);
        queues.hold(2);
        queues.push(2, Item::Batch(21));
        assert_eq!(drain(&mut queues), [Item::Batch(11)]);
        assert!(!queues.is_ready());
        queues.release();
        assert_eq!(drain(&mut queues), [1, 21].map(Item::Batch));
    }

    #[test]
    fn a_watermark_never_passes_a_batch() {
        let mut queues = Queues::new(1);
        for item in [watermark(1), watermark(2), Item::Batch(7), watermark(3), watermark(4)] {
            queues.push(0, item);
        }
        assert_eq!(drain(&mut queues), [watermark(2), Item::Batch(7), watermark(4)]);
    }

    #[test]
    fn unread_discoveries_count_as_one_and_never_replace_the_assignment() {
        use SourceEvent::{NoNewSplits, SplitsAssigned};
        let item = |event| Item::Event(Event::Source(event));
        let mut queues = Queues::new(1);
        [SplitsAssigned, NoNewSplits, NoNewSplits]
            .into_iter()
            .for_each(|it| queues.push(0, item(it)));
        assert_eq!(drain(&mut queues), [SplitsAssigned, NoNewSplits].map(item));
    }

    #[test]
    fn a_flood_of_events_leaves_only_their_outcome() {
        let checkpoint = |id| {
            let (id, kind) = (CheckpointId(id), BarrierKind::Checkpoint);
            Item::Event(Event::Barrier(Barrier { id, kind, directory: String::new() }))
        };
        let idle = |idle| Item::Event(Event::Idle(idle));
        let mut queues = Queues::new(1);
        for round in 1..=1000 {
            for item in [idle(false), watermark(round), checkpoint(round as u64), idle(true)] {
                queues.push(0, item);
            }
        }
        assert_eq!(
            drain(&mut queues),
            [idle(false), watermark(1000), checkpoint(1000), idle(true)]
        );
    }
}
