//! Writes one file for each partition and checkpoint, in large pieces, with few files open.
//!
//! The first partitions to fill their buffers get the open files. The others' records wait on a
//! local disk, and their files are written one after another at the checkpoint.

use std::collections::BTreeMap;
use std::mem;

use yarnflow_core::describe;
use yarnflow_dataflow::{Checkpoint, Result, SinkWriter, Timestamp};

use super::committable::{Committable, Names, Small};
use super::committer::MERGED_BYTES;
use super::output::RecordFile;
use super::partition::Partitioning;
use super::spill::{Chunk, Spill};
use super::transaction::Transactions;
use crate::error::FileError;
use crate::format::WriteFormat;
use crate::input::Compression;

/// A partition's records are written once they are this many bytes.
const PARTITION_BYTES: usize = 256 << 10;
/// All records are written once they are this many bytes. Their buffers take up to twice that.
const TOTAL_BYTES: usize = 8 << 20;
/// All files are finished before the checkpoint once so much waits on disk.
const SPILL_BYTES: u64 = 2 << 30;
/// How much the open files may hold back, as Parquet's do for their row groups.
const HELD_BYTES: usize = 64 << 20;

/// One task of a [`FileSink`](super::FileSink).
pub struct FileWriter<T, F: WriteFormat<T>> {
    partitioning: Partitioning<T>,
    buffers: BTreeMap<String, Buffer<F::Buffer>>,
    buffered_bytes: usize,
    files: Files<T, F>,
}

#[derive(Clone, Copy)]
pub(super) struct Options {
    pub(super) max_open_files: usize,
    pub(super) merges: bool,
    pub(super) compression: Option<Compression>,
    /// Whether a committer takes what this task prepares.
    pub(super) hands_over: bool,
}

#[derive(Default)]
struct Buffer<B> {
    records: B,
    bytes: usize,
    /// The last of the chunks that precede `records`.
    spilled: Chunk,
    /// The last event time that belongs to the partition, if it has a level of time.
    last: Option<Timestamp>,
}

/// The files that a task has written since the last checkpoint.
struct Files<T, F: WriteFormat<T>> {
    format: F,
    transactions: Transactions,
    options: Options,
    /// By partition.
    open: BTreeMap<String, RecordFile<F::File>>,
    spill: Spill,
    /// Open or closed, each with the last time of its partition.
    unprepared: Vec<(Names, Option<Timestamp>)>,
}

impl<T, F: WriteFormat<T>> FileWriter<T, F> {
    pub(super) fn new(
        format: F,
        partitioning: Partitioning<T>,
        transactions: Transactions,
        options: Options,
    ) -> Self {
        let (open, spill, unprepared) = Default::default();
        let files = Files { format, transactions, options, open, spill, unprepared };
        Self { partitioning, buffers: BTreeMap::new(), buffered_bytes: 0, files }
    }

    fn empty_buffers(&mut self) -> Result<()> {
        self.buffered_bytes = 0;
        let mut filled = self.buffers.iter_mut().filter(|(_, buffer)| buffer.bytes > 0);
        filled.try_for_each(|(partition, buffer)| self.files.put_away(partition, buffer))
    }

    /// Closes the open files, and then writes that of each other partition in one go.
    fn finish_files(&mut self) -> Result<()> {
        self.buffered_bytes = 0;
        let mut buffers = mem::take(&mut self.buffers);
        while let Some((partition, file)) = self.files.open.pop_first() {
            self.files.finish(file, buffers.remove(&partition).unwrap_or_default())?;
        }
        for (partition, buffer) in buffers {
            let file = self.files.create(&partition, buffer.last)?;
            self.files.finish(file, buffer)?;
        }
        self.files.spill = Spill::default();
        Ok(())
    }
}

impl<T: 'static, F: WriteFormat<T>> SinkWriter<T> for FileWriter<T, F> {
    type Committable = Committable;

    fn write(&mut self, record: T, time: Option<Timestamp>) -> Result<()> {
        self.partitioning.select(&record, time)?;
        let partition = self.partitioning.path();
        let buffer = match self.buffers.get_mut(partition) {
            Some(buffer) => buffer,
            None => {
                let last = time.and_then(|time| self.partitioning.last_time(time));
                let buffer = Buffer { last, ..Buffer::default() };
                self.buffers.entry(partition.to_owned()).or_insert(buffer)
            }
        };
        let bytes = self.files.format.push(record, &mut buffer.records)?.max(1);
        buffer.bytes += bytes;
        self.buffered_bytes += bytes;
        if buffer.bytes >= PARTITION_BYTES {
            self.buffered_bytes -= buffer.bytes;
            self.files.put_away(partition, buffer)?;
        }
        if self.buffered_bytes >= TOTAL_BYTES {
            self.empty_buffers()?;
        }
        if self.files.spill.length() >= SPILL_BYTES { self.finish_files() } else { Ok(()) }
    }

    fn prepare(&mut self) -> Result<Vec<Committable>> {
        self.finish_files()?;
        self.files.prepare(self.partitioning.levels_below_time())
    }

    fn begin_checkpoint(&mut self, checkpoint: Checkpoint) {
        self.files.transactions.begin_checkpoint(checkpoint);
    }

    fn recovery(&self) -> Option<Committable> {
        self.files.transactions.recovery()
    }

    fn commit(&mut self, committable: Committable) -> Result<()> {
        self.files.transactions.commit(committable)
    }

    fn checkpoint_completed(&mut self, id: u64) -> Result<()> {
        self.files.transactions.completed(id)
    }
}

impl<T, F: WriteFormat<T>> Files<T, F> {
    /// Empties `buffer` into the partition's file if that can be open, and otherwise onto the disk.
    fn put_away(&mut self, partition: &str, buffer: &mut Buffer<F::Buffer>) -> Result<()> {
        buffer.bytes = 0;
        let records = mem::take(&mut buffer.records);
        if self.open.len() < self.options.max_open_files && !self.open.contains_key(partition) {
            let file = self.create(partition, buffer.last)?;
            self.open.insert(partition.to_owned(), file);
        }
        let Some(file) = self.open.get_mut(partition) else {
            return Ok(self.spill.append(&mut buffer.spilled, &self.format.pack(records)?)?);
        };
        file.append(&self.format, records)?;

        if self.open.values().map(|file| file.held_bytes()).sum::<usize>() > HELD_BYTES
            && let Some(largest) = self.open.values_mut().max_by_key(|file| file.held_bytes())
        {
            largest.release()?;
        }
        Ok(())
    }

    fn create(&mut self, partition: &str, last: Option<Timestamp>) -> Result<RecordFile<F::File>> {
        let names = self
            .transactions
            .directory
            .new_names(&self.transactions.directory.root.join(partition));
        // Noted first, since a creation that fails may still leave a file.
        self.unprepared.push((names.clone(), last));
        let file = self.transactions.directory.create_file(&names)?;
        RecordFile::create(&self.format, self.options.compression, file)
    }

    fn finish(&mut self, mut file: RecordFile<F::File>, rest: Buffer<F::Buffer>) -> Result<()> {
        for chunk in self.spill.chain(rest.spilled)? {
            file.append_packed(self.spill.read(chunk)?)?;
        }
        if rest.bytes > 0 {
            file.append(&self.format, rest.records)?;
        }
        file.finish()
    }

    /// Hands the finished files over to a checkpoint. A partition by time gets a marker, and so do
    /// the `levels_below_time` directories above it.
    fn prepare(&mut self, levels_below_time: usize) -> Result<Vec<Committable>> {
        let mut prepared = Vec::new();
        for (names, last) in &self.unprepared {
            let (Names { hidden, visible }, small) = (names.clone(), self.small(names, *last)?);
            if let Some(due) = *last {
                let directories = std::iter::successors(visible.parent(), |path| path.parent());
                let markers = directories.take(levels_below_time + 1).map(|d| d.join("_SUCCESS"));
                prepared.extend(markers.map(|marker| Committable::Mark { marker, due }));
            }
            prepared.push(Committable::Publish { hidden, visible, small });
        }
        if !self.options.hands_over {
            let orphans = mem::take(&mut self.transactions.directory.orphans).into_iter();
            prepared.extend(orphans.map(|hidden| Committable::Discard { hidden }));
            prepared = self.transactions.prepare(prepared)?;
        }
        self.unprepared.clear();
        Ok(prepared)
    }

    fn small(&self, file: &Names, last: Option<Timestamp>) -> Result<Option<Small>> {
        // Unlike HDFS, a local file system lets a deleted file be closed.
        if !self.options.merges && !file.hidden.is_local() {
            return Ok(None);
        }
        let status = self.transactions.directory.status(&file.hidden)?;
        let length = status.ok_or_else(|| FileError::Deleted(file.hidden.clone()))?.length;
        let (due, joint) = (last.unwrap_or(Timestamp::MIN), self.format.joint());
        let small = Small { length, due, joint, must_exist: true };
        Ok((self.options.merges && length < MERGED_BYTES / 2).then_some(small))
    }
}

/// Deletes the files that no checkpoint can name.
impl<T, F: WriteFormat<T>> Drop for Files<T, F> {
    fn drop(&mut self) {
        self.open.clear();
        let delete = |(file, _): &(Names, _)| self.transactions.directory.delete(&file.hidden);
        // One failure ends it, since each further call could wait out its deadline.
        if let Err(error) = self.unprepared.iter().try_for_each(delete) {
            tracing::warn!("unfinished files are left behind: {}", describe(&*error));
        }
    }
}
