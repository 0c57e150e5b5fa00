//! Reads the whole of a bounded source in one task, a step at a time.

use std::collections::VecDeque;
use std::time::Duration;

use crate::{Context, Progress, Result, Source, SplitReader};

pub(super) struct TableLoad<S: Source> {
    source: S,
    discovered: S::Discovered,
    /// The pause before the next discovery, if the source may have further splits.
    discover_after: Option<Duration>,
    has_paused: bool,
    splits: VecDeque<S::Split>,
    reader: Option<S::Reader>,
}

impl<S: Source> TableLoad<S> {
    pub(super) fn new(source: S) -> Self {
        Self {
            source,
            discovered: S::Discovered::default(),
            discover_after: Some(Duration::ZERO),
            has_paused: true,
            splits: VecDeque::new(),
            reader: None,
        }
    }

    /// Appends the next rows. Returns the pause before the next step, or `None` at the end.
    pub(super) fn step(
        &mut self,
        context: &Context,
        rows: &mut Vec<S::Record>,
    ) -> Result<Option<Duration>> {
        if let Some(reader) = &mut self.reader {
            match reader.read(rows)? {
                Progress::More => {}
                Progress::Pending(pause) | Progress::Fetching(pause) => return Ok(Some(pause)),
                Progress::End => self.reader = None,
            }
        } else if let Some(split) = self.splits.pop_front() {
            self.reader = Some(self.source.open(context, split)?);
        } else if self.discover_after.is_some() && self.has_paused {
            let found = self.source.discover(context, 1, &mut self.discovered)?;
            (self.splits, self.discover_after) = (found.splits.into(), found.again);
            self.has_paused = false;
        } else {
            self.has_paused = true;
            return Ok(self.discover_after);
        }
        Ok(Some(Duration::ZERO))
    }
}
