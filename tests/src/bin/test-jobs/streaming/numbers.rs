//! A slow source whose splits can fall silent.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use yarnflow::connector::{Discovery, Progress, Source, SplitReader};
use yarnflow::{Context, Result};

/// One split for each range. No number from `silent_from` on ever comes.
#[derive(Clone)]
pub(super) struct Numbers {
    pub(super) splits: Vec<Span>,
    pub(super) silent_from: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Span(pub(super) Range<u64>);

pub(super) struct SpanReader {
    rest: Range<u64>,
    silent_from: u64,
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.0)
    }
}

impl Source for Numbers {
    type Record = u64;
    type Split = Span;
    type Discovered = ();
    type Reader = SpanReader;

    fn name(&self) -> &str {
        "numbers"
    }

    fn is_bounded(&self) -> bool {
        self.splits.iter().all(|split| split.0.end <= self.silent_from)
    }

    fn discover(&mut self, _: &Context, _: u32, (): &mut ()) -> Result<Discovery<Span>> {
        Ok(Discovery::last(self.splits.clone()))
    }

    fn open(&mut self, _: &Context, Span(rest): Span) -> Result<SpanReader> {
        Ok(SpanReader { rest, silent_from: self.silent_from })
    }
}

impl SplitReader for SpanReader {
    type Record = u64;
    type Split = Span;

    fn read(&mut self, records: &mut Vec<u64>) -> Result<Progress> {
        let ready = self.silent_from.saturating_sub(self.rest.start).min(10);
        records.extend(self.rest.by_ref().take(ready as usize));
        let later = Progress::Pending(Duration::from_millis(10));
        Ok(if self.rest.is_empty() { Progress::End } else { later })
    }

    fn remainder(&self) -> Span {
        Span(self.rest.clone())
    }
}
