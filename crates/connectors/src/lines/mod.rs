//! The line sink.

mod bucket;
mod parts;
#[cfg(test)]
mod tests;
mod writer;

use std::fmt::{self, Display};
use std::path::Path;

use yarnflow_core::{Failure, FailureKind, JobId};
use yarnflow_dataflow::{Context, Data, Environment, Result, Sink, SinkHandle, Stream};
use yarnflow_storage::{Storage, StoragePath};

use self::bucket::Bucketing;
use self::parts::Parts;
use self::writer::LineWriter;
use crate::error::FileError;
use crate::listing::Walk;
use crate::location::{Location, storage};

const DEFAULT_MAX_OPEN_FILES: usize = 64;

/// Adds [`write_lines`](Self::write_lines) to a [`Stream`] of records that can be displayed.
pub trait WriteLines {
    /// Writes each record as a line, to files in `directory`, exactly once.
    ///
    /// This is short for `stream.sink(LineFiles::new(directory))`; see [`LineFiles`].
    fn write_lines(self, directory: impl AsRef<Path>) -> SinkHandle;
}

impl<T: Data + Display> WriteLines for Stream<T> {
    fn write_lines(self, directory: impl AsRef<Path>) -> SinkHandle {
        self.sink(LineFiles::new(directory))
    }
}

/// A sink that writes each record's [`Display`] form and an LF to files in a directory.
///
/// Files are hidden until a checkpoint completes or the job finishes, and each line becomes
/// visible exactly once. The directory is created. One that already has visible files is refused,
/// unless the job is restored or the sink [appends](Self::append).
///
/// ```
/// # use yarnflow_connectors::LineFiles;
/// # fn job(words: yarnflow_dataflow::Stream<String>) {
/// // hdfs:///words/day=2026-01-31/length=5/part-...
/// words.sink(
///     LineFiles::new("hdfs:///words")
///         .bucket_by_time("day=%Y-%m-%d")
///         .bucket_by("length", |word: &String| word.len()),
/// );
/// # }
/// ```
#[derive(Clone)]
pub struct LineFiles<T> {
    location: Location,
    append: bool,
    bucketing: Bucketing<T>,
    max_open_files: usize,
    /// Drawn at planning. It tells this sink's files from those of any other sink or job.
    owner: u64,
}

impl<T> LineFiles<T> {
    /// Writes to `directory`: an `hdfs://` or `file://` URL, or a local path.
    pub fn new(directory: impl AsRef<Path>) -> Self {
        Self {
            location: Location::new(directory.as_ref()),
            append: false,
            bucketing: Bucketing::default(),
            max_open_files: DEFAULT_MAX_OPEN_FILES,
            owner: 0,
        }
    }

    /// Adds to the files that the directory has, and leaves them as they are.
    #[must_use]
    pub fn append(self) -> Self {
        Self { append: true, ..self }
    }

    /// Adds a level of directories, named by each record's event time in UTC.
    ///
    /// `format` is as for `strftime`, such as `%Y-%m-%d--%H` or `year=%Y/month=%m`.
    #[must_use]
    pub fn bucket_by_time(mut self, format: impl Into<String>) -> Self {
        self.bucketing.add_time(format.into());
        self
    }

    /// Adds a level of directories, named `name=value` as Hive's partitions are.
    ///
    /// Characters that are special in a path are percent-encoded, so any value is safe.
    #[must_use]
    pub fn bucket_by<V: Display>(
        mut self,
        name: &str,
        value: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> Self {
        self.bucketing.add_field(name, value);
        self
    }

    /// How many files each task keeps open: 64 unless this is called. A task that writes to more
    /// buckets than that between two checkpoints makes more and smaller files.
    #[must_use]
    pub fn max_open_files(self, files: usize) -> Self {
        Self { max_open_files: files, ..self }
    }
}

impl<T: Data + Display> Sink<T> for LineFiles<T> {
    type Writer = LineWriter<T>;

    fn name(&self) -> &str {
        "write_lines"
    }

    fn plan(&mut self, env: &Environment) -> Result<()> {
        if self.max_open_files == 0 {
            return Err("`max_open_files` must be at least 1".into());
        }
        self.bucketing.check()?;
        self.owner = env.planned(|| Ok(JobId::random().to_bits() as u64))?;
        self.location.plan(env)
    }

    fn open(&self, context: &Context) -> Result<LineWriter<T>> {
        let (storage, directory) = (storage(context)?, self.location.path()?);
        let mut parts = Parts::new(storage, &directory, self.owner, context, self.max_open_files);
        // One task does this for all, since none commits before it has opened its writer.
        if context.subtask() == 0 {
            storage.block_on(storage.create_dir(&directory, 0o777))?;
            if !self.append && !context.is_restored() {
                refuse_visible_files(storage, &directory)?;
            }
            parts.find_orphans(self.owner)?;
        }
        Ok(LineWriter::new(self.bucketing.clone(), parts))
    }
}

fn refuse_visible_files(storage: &Storage, directory: &StoragePath) -> Result<()> {
    for entry in Walk::new(storage, storage.block_on(storage.status(directory))?) {
        let entry = entry?;
        if !entry.is_dir {
            let error = FileError::NotEmpty { directory: directory.clone(), example: entry.path };
            return Err(Failure::new(FailureKind::Unrecoverable, error.to_string()).into());
        }
    }
    Ok(())
}

impl<T> fmt::Debug for LineFiles<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LineFiles").field("location", &self.location).finish_non_exhaustive()
    }
}
