//! The traits that a source implements.

use std::fmt::Display;
use std::time::Duration;

use crate::{Context, Data, Environment, Result};

/// Brings records into a job.
///
/// A source's work is cut into *splits*, such as ranges of files. One task calls
/// [`discover`](Self::discover) and deals the splits out to the readers in turn. Each reader
/// [`open`](Self::open)s its splits in the order in which it got them, and a checkpoint stores what
/// remains of each. Every task works on a clone of its own, on a thread that may block.
pub trait Source: Clone + Send + Sync + 'static {
    /// The records.
    type Record: Data;
    /// A piece of work, with the position at which to go on. Its `Display` names it in messages.
    type Split: Data + Display;
    /// What discovery remembers in a checkpoint, so that it finds no split twice.
    type Discovered: Data + Default;
    /// Reads one split.
    type Reader: SplitReader<Record = Self::Record, Split = Self::Split>;

    /// The operator's default name.
    fn name(&self) -> &str;

    /// Whether the records come to an end.
    fn is_bounded(&self) -> bool;

    /// Called once, when the source is added to a job: the place to check settings, and to read
    /// outside values through [`Environment::planned`].
    fn plan(&mut self, _env: &Environment) -> Result<()> {
        Ok(())
    }

    /// Refuses what a restored job has discovered, if it does not fit this source's settings.
    #[doc(hidden)]
    fn check_restored(&self, _context: &Context, _discovered: &Self::Discovered) -> Result<()> {
        Ok(())
    }

    /// Finds the splits that are not yet in `discovered`, for so many `readers`.
    fn discover(
        &mut self,
        context: &Context,
        readers: u32,
        discovered: &mut Self::Discovered,
    ) -> Result<Discovery<Self::Split>>;

    /// Starts to read `split` from its position.
    fn open(&mut self, context: &Context, split: Self::Split) -> Result<Self::Reader>;

    /// Whether a reader takes turns between its splits, as it must if they never end. Otherwise
    /// it opens a split only when the earlier ones have ended or have nothing to give.
    fn interleaves(&self) -> bool {
        false
    }

    /// Whether a split can hold records, as old as those being read, before it is found. A watermark
    /// is then sent only after a later call of `discover` has found no split, which takes two to
    /// three of its pauses. So keep those short.
    fn watermarks_await_discovery(&self) -> bool {
        false
    }

    /// Called in each reader at a checkpoint. What it returns is run once that checkpoint, or a
    /// later one, is complete: the place to tell the outside how far the job has come.
    fn on_checkpoint(&mut self) -> Option<Box<dyn FnOnce()>> {
        None
    }
}

/// What one call of [`Source::discover`] found.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Discovery<S> {
    pub(crate) splits: Vec<S>,
    pub(crate) again: Option<Duration>,
    pub(crate) has_failed: bool,
}

impl<S> Discovery<S> {
    /// These splits, and there will be no others.
    pub fn last(splits: Vec<S>) -> Self {
        Self { splits, again: None, has_failed: false }
    }

    /// These splits, and it is worth looking again after `pause`.
    pub fn again_after(splits: Vec<S>, pause: Duration) -> Self {
        Self { splits, again: Some(pause), has_failed: false }
    }

    /// There may be new splits, but they could not be looked for. Look again after `pause`.
    pub fn failed(pause: Duration) -> Self {
        Self { splits: Vec::new(), again: Some(pause), has_failed: true }
    }
}

/// Reads the records of one split.
pub trait SplitReader: 'static {
    /// The records.
    type Record;
    /// The split.
    type Split;

    /// Appends the next records: about a thousand, or about 64 KiB. Checkpoints are taken between
    /// calls, so return [`Progress::Pending`] instead of waiting for long.
    fn read(&mut self, records: &mut Vec<Self::Record>) -> Result<Progress>;

    /// As [`read`](Self::read), but appends about `limit` records at most. Behind a slow operator the
    /// limit falls as low as 1, so that a checkpoint need not wait for a thousand records.
    ///
    /// A source calls this method, and the load of a lookup table calls `read`. By default it calls
    /// `read`, and ignores the limit.
    fn read_up_to(&mut self, records: &mut Vec<Self::Record>, _limit: usize) -> Result<Progress> {
        self.read(records)
    }

    /// The split that holds exactly the records which `read` has not yet returned.
    fn remainder(&self) -> Self::Split;

    /// How many records are known to wait, for the metric `operator_pending_records`.
    fn backlog(&self) -> Option<u64> {
        None
    }
}

/// What a [`SplitReader`] expects after a read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Progress {
    /// More records are ready.
    More,
    /// None are ready. Read again after this long at the latest.
    Pending(Duration),
    /// As `Pending`, but records may be on their way, so the split does not count as idle.
    Fetching(Duration),
    /// The split has ended.
    End,
}
