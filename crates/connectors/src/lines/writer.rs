//! Gathers each bucket's lines in memory, so that files are written in large pieces.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

use yarnflow_dataflow::{Result, SinkWriter, Timestamp};

use super::bucket::Bucketing;
use super::parts::{Committable, Parts};
use crate::error::FileError;

/// A bucket's lines are written once they are this many bytes.
const BUCKET_BYTES: usize = 256 << 10;
/// All lines are written once their buffers take this much memory.
const TOTAL_BYTES: usize = 16 << 20;
/// About what a buffer takes besides its text.
const BUFFER_OVERHEAD_BYTES: usize = 128;

/// One task of a [`LineFiles`](super::LineFiles).
pub struct LineWriter<T> {
    bucketing: Bucketing<T>,
    buffers: BTreeMap<String, String>,
    buffered_bytes: usize,
    parts: Parts,
}

impl<T> LineWriter<T> {
    pub(super) fn new(bucketing: Bucketing<T>, parts: Parts) -> Self {
        Self { bucketing, buffers: BTreeMap::new(), buffered_bytes: 0, parts }
    }

    fn write_buffers(&mut self) -> Result<()> {
        self.buffered_bytes = 0;
        let buffers = std::mem::take(&mut self.buffers).into_iter();
        let mut buffers = buffers.filter(|(_, lines)| !lines.is_empty());
        buffers.try_for_each(|(bucket, lines)| self.parts.append(&bucket, &lines))
    }
}

impl<T: Display + 'static> SinkWriter<T> for LineWriter<T> {
    type Committable = Committable;

    fn write(&mut self, record: T, time: Option<Timestamp>) -> Result<()> {
        let bucket = self.bucketing.of(&record, time)?;
        let lines = match self.buffers.get_mut(bucket) {
            Some(lines) => lines,
            None => {
                self.buffered_bytes += bucket.len() + BUFFER_OVERHEAD_BYTES;
                self.buffers.entry(bucket.to_owned()).or_default()
            }
        };
        let capacity = lines.capacity();
        writeln!(lines, "{record}").map_err(FileError::from)?;
        self.buffered_bytes += lines.capacity() - capacity;
        if lines.len() >= BUCKET_BYTES {
            self.parts.append(bucket, lines)?;
            lines.clear();
        }
        if self.buffered_bytes >= TOTAL_BYTES { self.write_buffers() } else { Ok(()) }
    }

    fn prepare(&mut self) -> Result<Vec<Committable>> {
        self.write_buffers()?;
        Ok(self.parts.prepare()?)
    }

    fn recovery(&self) -> Option<Committable> {
        self.parts.recovery()
    }

    fn commit(&mut self, committable: Committable) -> Result<()> {
        Ok(self.parts.commit(&committable)?)
    }
}
