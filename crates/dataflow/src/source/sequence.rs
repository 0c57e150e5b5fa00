//! A source of consecutive numbers.

use std::fmt;
use std::ops::Range;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::READ_LIMIT;
use crate::{Context, Discovery, Environment, Progress, Result, Source, SplitReader};

/// The shortest wait of a limited reader, which bounds how often it wakes.
const MIN_PAUSE: Duration = Duration::from_millis(1);

/// A source of the numbers in a range, each once. Of `n` readers, each emits every n-th number in
/// rising order.
///
/// ```
/// # use yarnflow_dataflow::{Environment, Sequence};
/// # fn job(env: &Environment) {
/// let ticks = env.source(Sequence::endless().per_second(100));
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct Sequence {
    numbers: Range<u64>,
    per_second: Option<u64>,
}

impl Sequence {
    /// The numbers in `range`.
    pub fn new(range: Range<u64>) -> Self {
        Self { numbers: range, per_second: None }
    }

    /// The numbers from 0, without end.
    pub fn endless() -> Self {
        Self::new(0..u64::MAX)
    }

    /// Limits all readers together to `rate` numbers a second.
    #[must_use]
    pub fn per_second(self, rate: u64) -> Self {
        Self { per_second: Some(rate), ..self }
    }
}

/// Every `step`-th number from `next` on.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Stride {
    next: u64,
    step: u64,
}

impl fmt::Display for Stride {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} onwards in steps of {}", self.next, self.step)
    }
}

impl Source for Sequence {
    type Record = u64;
    type Split = Stride;
    type Discovered = ();
    type Reader = StrideReader;

    fn name(&self) -> &str {
        "sequence"
    }

    fn is_bounded(&self) -> bool {
        self.numbers.end < u64::MAX
    }

    fn plan(&mut self, _: &Environment) -> Result<()> {
        match self.per_second {
            Some(0) => Err("the rate of a sequence must be at least 1 a second".into()),
            _ => Ok(()),
        }
    }

    fn discover(&mut self, _: &Context, readers: u32, (): &mut ()) -> Result<Discovery<Stride>> {
        let firsts = self.numbers.clone().take(readers as usize);
        Ok(Discovery::last(firsts.map(|next| Stride { next, step: readers.into() }).collect()))
    }

    fn open(&mut self, _: &Context, stride: Stride) -> Result<StrideReader> {
        let pace = self.per_second.map(|rate| Pace::new(rate as f64 / stride.step as f64));
        Ok(StrideReader { stride, end: self.numbers.end, pace })
    }

    fn interleaves(&self) -> bool {
        true
    }
}

/// Reads one [`Stride`].
#[derive(Debug)]
pub struct StrideReader {
    stride: Stride,
    end: u64,
    pace: Option<Pace>,
}

impl SplitReader for StrideReader {
    type Record = u64;
    type Split = Stride;

    fn read(&mut self, records: &mut Vec<u64>) -> Result<Progress> {
        self.read_up_to(records, usize::MAX)
    }

    fn read_up_to(&mut self, records: &mut Vec<u64>, limit: usize) -> Result<Progress> {
        let Stride { next, step } = self.stride;
        let left = self.end.saturating_sub(next).div_ceil(step);
        let wanted = left.min(limit.min(READ_LIMIT) as u64);
        let count = self.pace.as_mut().map_or(wanted, |pace| pace.take(wanted, Instant::now()));
        records.extend((0..count).map(|index| next + index * step));
        self.stride.next = next.saturating_add(count * step);
        Ok(match &self.pace {
            _ if count == left => Progress::End,
            Some(pace) if count < wanted => Progress::Pending(pace.wait()),
            _ => Progress::More,
        })
    }

    fn remainder(&self) -> Stride {
        self.stride.clone()
    }
}

/// A token bucket that holds one second's worth.
#[derive(Debug)]
struct Pace {
    per_second: f64,
    tokens: f64,
    filled: Instant,
}

impl Pace {
    fn new(per_second: f64) -> Self {
        Self { per_second, tokens: 0.0, filled: Instant::now() }
    }

    fn take(&mut self, wanted: u64, now: Instant) -> u64 {
        let gained = (now - self.filled).as_secs_f64() * self.per_second;
        self.tokens = (self.tokens + gained).min(self.per_second + 1.0);
        self.filled = now;
        let taken = wanted.min(self.tokens as u64);
        self.tokens -= taken as f64;
        taken
    }

    fn wait(&self) -> Duration {
        Duration::from_secs_f64((1.0 - self.tokens).max(0.0) / self.per_second).max(MIN_PAUSE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pace_gives_its_rate_and_saves_up_a_second_at_most() {
        let mut pace = Pace::new(100.0);
        let start = pace.filled;
        assert_eq!(pace.take(1000, start + Duration::from_millis(505)), 50);
        assert_eq!(pace.wait().as_secs_f32(), 0.005);
        assert_eq!(pace.take(1000, start + Duration::from_secs(60)), 101);
    }
}
