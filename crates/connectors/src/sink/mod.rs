//! The file sink.
//!
//! A file is written under a hidden name, closed at a checkpoint, and committed by a rename.

mod committable;
mod committer;
mod directory;
mod lease;
mod names;
mod output;
mod overwrite;
mod partition;
mod receipts;
mod spill;
#[cfg(test)]
mod tests;
mod time_level;
mod transaction;
mod writer;

use std::fmt::{self, Display};
use std::path::Path;
use std::time::Duration;

use yarnflow_core::config::keys;
use yarnflow_core::graph::PathUse;
use yarnflow_dataflow::{
    Context, Data, Environment, GlobalCommitter, Result, Sink, SinkHandle, Stream, Zone,
};
use yarnflow_storage::listing::{ListingError, check_empty};

use self::committable::Committable;
use self::committer::Commits;
use self::directory::Directory;
use self::overwrite::Scope;
use self::partition::Partitioning;
use self::transaction::Transactions;
use self::writer::{FileWriter, Options};
use crate::error::FileError;
use crate::format::{Joint, Utf8, WriteFormat, field_names};
use crate::input::Compression;
use crate::location::Location;
use crate::sealed::Sealed;

/// For each open file, HDFS reserves a whole block on each of its DataNodes.
const DEFAULT_MAX_OPEN_FILES: usize = 16;
/// Checkpoints that are closer together than this make enough files to be worth a warning.
const QUIET_INTERVAL: Duration = Duration::from_secs(60);
const DAY: Duration = Duration::from_secs(24 * 3600);

/// Adds [`write_lines`](Self::write_lines) to a [`Stream`] of records that can be displayed.
pub trait WriteLines: Sealed {
    /// Writes each record's [`Display`] form as a line, to files in `directory`, exactly once.
    ///
    /// This is short for `stream.sink(FileSink::new(directory, Utf8))`; see [`FileSink`].
    fn write_lines(self, directory: impl AsRef<Path>) -> SinkHandle;
}

impl<T: Data + Display> WriteLines for Stream<T> {
    fn write_lines(self, directory: impl AsRef<Path>) -> SinkHandle {
        self.sink(FileSink::new(directory, Utf8))
    }
}

/// A sink that writes records to files in a directory, in a [format](crate::format).
///
/// Files are hidden until a checkpoint completes or the job finishes, and each record becomes
/// visible exactly once. The directory is created. One that already has visible files is refused,
/// unless the job is restored or the sink [appends](Self::append) or [overwrites](Self::overwrite).
///
/// ```
/// # use yarnflow_connectors::{FileSink, format::Json};
/// # fn job(words: yarnflow_dataflow::Stream<String>) {
/// // hdfs:///words/dt=2026-01-31/length=5/part-....jsonl
/// words.sink(
///     FileSink::new("hdfs:///words", Json::new())
///         .partition_by_time("dt=%Y-%m-%d")
///         .partition_by("length", |word: &String| word.len()),
/// );
/// # }
/// ```
#[derive(Clone)]
pub struct FileSink<T, F> {
    location: Location,
    format: F,
    old_files: OldFiles,
    merges: bool,
    compression: Option<Compression>,
    partitioning: Partitioning<T>,
    /// The fields that only the names of directories hold.
    left_out: Vec<String>,
    time_zone: Zone,
    max_open_files: usize,
    /// Drawn at planning. It tells this sink's files from those of any other sink or job.
    owner: u64,
}

/// What a sink does about the visible files that its directory has.
#[derive(Clone, Copy, PartialEq, Eq)]
enum OldFiles {
    Refuse,
    Keep,
    Replace(Scope),
}

impl<T, F: WriteFormat<T>> FileSink<T, F> {
    /// Writes to `directory`: an `hdfs://` or `file://` URL, or a local path.
    pub fn new(directory: impl AsRef<Path>, format: F) -> Self {
        Self {
            location: Location::new(directory.as_ref()),
            format,
            old_files: OldFiles::Refuse,
            merges: false,
            compression: None,
            partitioning: Partitioning::default(),
            left_out: Vec::new(),
            time_zone: Zone::UTC,
            max_open_files: DEFAULT_MAX_OPEN_FILES,
            owner: 0,
        }
    }

    /// Adds to the files that the directory has, and leaves them as they are.
    #[must_use]
    pub fn append(self) -> Self {
        Self { old_files: OldFiles::Keep, ..self }
    }

    /// Replaces all visible files and directories in the directory, when the job finishes. A job that
    /// fails or is stopped before then leaves them as they are. Planning fails if the job has no end.
    #[must_use]
    pub fn overwrite(self) -> Self {
        Self { old_files: OldFiles::Replace(Scope::Directory), ..self }
    }

    /// As [`overwrite`](Self::overwrite), for only the partitions that the job writes a record to.
    #[must_use]
    pub fn overwrite_partitions(self) -> Self {
        Self { old_files: OldFiles::Replace(Scope::Partitions), ..self }
    }

    /// Adds directories that are named by each record's event time. Each gets a `_SUCCESS` file
    /// once the watermark has passed its end and its files are visible.
    ///
    /// `pattern` is as for `strftime`, such as `dt=%Y-%m-%d/hour=%H`.
    #[must_use]
    pub fn partition_by_time(mut self, pattern: impl Into<String>) -> Self {
        self.partitioning.add_time(pattern.into());
        self
    }

    /// The zone of [`partition_by_time`](Self::partition_by_time), such as `Asia/Shanghai`. It is
    /// UTC unless this is called.
    #[must_use]
    pub fn time_zone(self, time_zone: Zone) -> Self {
        Self { time_zone, ..self }
    }

    /// Adds a level of directories named `name=value`, with the value escaped as Hive does it.
    #[must_use]
    pub fn partition_by<V: Display>(
        mut self,
        name: &str,
        value: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> Self {
        self.partitioning.add_field(name, value);
        self
    }

    /// Adds a level of directories named by the record's field `name`, and leaves that field out of
    /// the files, as Hive and Spark do. A [`FileSource`](crate::FileSource) puts it back.
    #[must_use]
    pub fn partition_by_field(mut self, name: &str) -> Self
    where
        T: Data,
    {
        self.partitioning.add_own_field(name);
        self.left_out.push(name.into());
        self
    }

    /// Merges each partition's small files, from all tasks, before they become visible.
    ///
    /// With [`partition_by_time`](Self::partition_by_time) they stay hidden until the watermark has
    /// passed the partition, or until they have 128 MiB together. Without it, the files of each
    /// checkpoint are merged.
    #[must_use]
    pub fn merge_files(self) -> Self {
        Self { merges: true, ..self }
    }

    /// Compresses files of text, and ends their names as the codec's are ended.
    #[must_use]
    pub fn compress(self, compression: Compression) -> Self {
        Self { compression: Some(compression), ..self }
    }

    /// How many files each task keeps open: 16 unless this is called. The records of further
    /// partitions wait on a local disk until the checkpoint.
    #[must_use]
    pub fn max_open_files(self, files: usize) -> Self {
        Self { max_open_files: files, ..self }
    }

    fn leave_out_fields(&mut self) -> Result<()>
    where
        T: Data,
    {
        let mut fields = field_names::<T>();
        for name in &self.left_out {
            self.format.leave_out(name)?;
            let Some(index) = fields.iter().position(|field| field == name) else {
                let fields = fields.join(",");
                return Err(format!("the records have no field `{name}` among `{fields}`").into());
            };
            fields.remove(index);
            if fields.is_empty() {
                return Err("the partitions take every field, and leave none for the files".into());
            }
        }
        Ok(())
    }

    fn extension(&self) -> String {
        [self.format.extension(), self.compression.map_or("", Compression::extension)].concat()
    }

    fn overwrites(&self) -> Option<Scope> {
        if let OldFiles::Replace(scope) = self.old_files { Some(scope) } else { None }
    }

    fn plan_overwrite(&self, scope: Scope, env: &Environment) -> Result<()> {
        if self.merges {
            return Err("a sink that overwrites takes no `merge_files`; for one file in each \
                        partition, `key_by` the partition before the sink"
                .into());
        }
        if scope == Scope::Partitions
            && !self.partitioning.has_time()
            && !self.partitioning.has_field()
        {
            return Err("`overwrite_partitions` needs a sink with partitions".into());
        }
        env.require_bounded("a sink that overwrites");
        env.note_overwritten_path(self.location.path()?.to_string());
        Ok(())
    }

    /// The stage that commits for all tasks, unless each can do that for itself.
    fn commits(&self) -> Option<Commits> {
        let overwrites = self.overwrites();
        (self.merges || self.partitioning.has_time() || overwrites.is_some()).then(|| Commits {
            overwrites,
            location: self.location.clone(),
            owner: self.owner,
            extension: self.extension(),
        })
    }
}

impl<T: Data, F: WriteFormat<T>> Sink<T> for FileSink<T, F> {
    type Writer = FileWriter<T, F>;

    fn name(&self) -> &str {
        F::SINK_NAME
    }

    fn plan(&mut self, env: &Environment) -> Result<()> {
        if self.max_open_files == 0 {
            return Err("`max_open_files` must be at least 1".into());
        }
        if self.compression.is_some() && self.format.joint() == Joint::Parquet {
            return Err("Parquet compresses its own pages, so its sink takes no `compress`".into());
        }
        self.format.plan_writing()?;
        self.leave_out_fields()?;
        self.format.warning().into_iter().for_each(|warning| env.warn(warning));
        self.partitioning.plan(self.time_zone)?;
        self.owner = env.random_id()?;
        let must_be_empty = self.old_files == OldFiles::Refuse;
        self.location
            .plan(env, if must_be_empty { PathUse::EmptyOutput } else { PathUse::Output })?;
        self.overwrites().map_or(Ok(()), |scope| self.plan_overwrite(scope, env))
    }

    fn open(&self, context: &Context) -> Result<Self::Writer> {
        let (root, task) = (self.location.path()?, context.subtask().to_string());
        let directory = Directory::new(context, root, self.owner, task, self.extension())?;
        // One task does this for all, since none commits before it has opened its writer.
        let is_first = context.subtask() == 0;
        if is_first {
            directory.create()?;
            if self.old_files == OldFiles::Refuse && !context.is_restored() {
                refuse_visible_files(&directory)?;
            }
        }
        let hands_over = self.commits().is_some();
        let transactions = Transactions::open(directory, is_first && !hands_over)?;
        let options = Options {
            max_open_files: self.max_open_files,
            merges: self.merges,
            compression: self.compression,
            hands_over,
        };
        Ok(FileWriter::new(self.format.clone(), self.partitioning.clone(), transactions, options))
    }

    fn global_committer(&self) -> Option<GlobalCommitter<Committable>> {
        self.commits().map(GlobalCommitter::new)
    }

    fn warning(&self, tasks: u32, checkpoint_interval: Duration) -> Option<String> {
        if checkpoint_interval >= QUIET_INTERVAL || (self.merges && self.partitioning.has_time()) {
            return None;
        }
        let writers = if self.merges { 1 } else { u128::from(tasks) };
        let files = writers * DAY.as_millis() / checkpoint_interval.as_millis().max(1);
        let scope = if self.partitioning.has_field() { " for each partition value" } else { "" };
        Some(format!(
            "with a checkpoint every {checkpoint_interval:?}, expect up to {files} files a day{scope} \
             in {}; for fewer, raise `{}`, or use `merge_files` with `partition_by_time`",
            self.location.path().ok()?,
            keys::CHECKPOINT_INTERVAL.name(),
        ))
    }
}

fn refuse_visible_files(Directory { storage, root, .. }: &Directory) -> Result<()> {
    check_empty(storage, root).map_err(|error| match error {
        ListingError::NotEmpty { .. } => FileError::from(error).unrecoverable(),
        error => FileError::from(error).into(),
    })
}

impl<T, F> fmt::Debug for FileSink<T, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileSink").field("location", &self.location).finish_non_exhaustive()
    }
}
