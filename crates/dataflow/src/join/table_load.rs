//! Reads the whole of a bounded source in one task, a step at a time.

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use crate::{Context, Progress, Result, Source, SplitReader};

/// A reader that waits for data would be woken early, but nothing wakes a task that is still opening.
const LONGEST_READ_PAUSE: Duration = Duration::from_millis(5);

pub(super) struct TableLoad<S: Source> {
    source: S,
    context: Context,
    discovered: S::Discovered,
    /// The pause before the next discovery, if the source may have further splits.
    discover_after: Option<Duration>,
    has_paused: bool,
    splits: VecDeque<S::Split>,
    readers: Vec<S::Reader>,
}

impl<S: Source> TableLoad<S> {
    pub(super) fn new(source: S, context: &Context) -> Self {
        Self {
            source,
            context: Context { is_loading_table: true, ..context.clone() },
            discovered: S::Discovered::default(),
            discover_after: Some(Duration::ZERO),
            has_paused: true,
            splits: VecDeque::new(),
            readers: Vec::new(),
        }
    }

    /// Appends the next rows. Returns the pause before the next step, or `None` at the end.
    pub(super) fn step(&mut self, rows: &mut Vec<S::Record>) -> Result<Option<Duration>> {
        let may_open = self.readers.is_empty() || self.source.interleaves();
        if let Some(split) = self.splits.pop_front_if(|_| may_open) {
            self.readers.push(self.source.open(&self.context, split)?);
        } else if !self.readers.is_empty() {
            return self.read_each(rows).map(Some);
        } else if self.discover_after.is_some() && self.has_paused {
            let found = self.source.discover(&self.context, 1, &mut self.discovered)?;
            (self.splits, self.discover_after) = (found.splits.into(), found.again);
            self.has_paused = false;
        } else {
            self.has_paused = true;
            return Ok(self.discover_after);
        }
        Ok(Some(Duration::ZERO))
    }

    /// Reads each open split once, and returns the pause that all of them allow.
    fn read_each(&mut self, rows: &mut Vec<S::Record>) -> Result<Duration> {
        let (mut shortest, mut read) = (LONGEST_READ_PAUSE, Vec::new());
        for mut reader in mem::take(&mut self.readers) {
            let progress = reader.read(&mut read)?;
            rows.append(&mut read);
            shortest = match progress {
                Progress::Pending(pause) | Progress::Fetching(pause) => shortest.min(pause),
                Progress::More | Progress::End => Duration::ZERO,
            };
            self.readers.extend((progress != Progress::End).then_some(reader));
        }
        Ok(shortest)
    }
}
