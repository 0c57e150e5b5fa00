//! The file source.

mod progress;
mod seen;
#[cfg(test)]
mod tests;
mod version;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use encoding_rs::Encoding;
use yarnflow_core::graph::PathUse;
use yarnflow_dataflow::{
    Context, Discovery, Environment, Progress, Result, Source, SplitReader, Stream,
};
use yarnflow_storage::listing::ListingError;

use self::progress::Probe;
use self::seen::Seen;
use crate::error::FileError;
use crate::format::{FileReader, ReadFormat, Utf8};
use crate::input::{FileSplit, divide};
use crate::listing::{Expect, PartitionFilter, input_files};
use crate::location::{Location, storage};
use crate::sealed::Sealed;

/// How often a source that does not watch looks at a file whose last line is unfinished.
const AWAIT_INTERVAL: Duration = Duration::from_secs(1);

/// Adds [`read_text`](Self::read_text) to an [`Environment`].
pub trait ReadText: Sealed {
    /// The lines of a file, of all files under a directory, or of a glob's matches.
    ///
    /// This is short for `env.source(FileSource::new(path, Utf8))`; see [`FileSource`].
    fn read_text(&self, path: impl AsRef<Path>) -> Stream<String>;
}

impl ReadText for Environment {
    fn read_text(&self, path: impl AsRef<Path>) -> Stream<String> {
        self.source(FileSource::new(path, Utf8))
    }
}

/// A source of the records in files, in a [format](crate::format).
///
/// The path is an `hdfs://` or `file://` URL, or a local path. If it exists it is literal, and
/// otherwise it is a glob. Directories are read recursively, except for names that start with `.`
/// or `_`. Large files are read in parallel, so records keep their order only at a parallelism of 1.
/// Text is decompressed as its name says. A field that a file lacks takes its value from a
/// `name=value` directory above the file.
///
/// ```
/// # use std::time::Duration;
/// # use yarnflow_connectors::{FileSource, format::Utf8};
/// # fn job(env: &yarnflow_dataflow::Environment) {
/// let files = FileSource::new("hdfs:///logs/*.log.gz", Utf8);
/// let lines = env.source(files.watch(Duration::from_secs(10)));
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct FileSource<F> {
    location: Location,
    format: F,
    watch: Option<Duration>,
    filter: PartitionFilter,
    encoding: String,
}

impl<F: ReadFormat> FileSource<F> {
    /// Reads the files that are at `path` when the job starts, and then ends.
    pub fn new(path: impl AsRef<Path>, format: F) -> Self {
        Self {
            location: Location::new(path.as_ref()),
            format,
            watch: None,
            filter: PartitionFilter::default(),
            encoding: "UTF-8".into(),
        }
    }

    /// Never ends, and looks for new files and appended lines every `interval`.
    ///
    /// A line is read once it is complete. Any other change to a file fails the job.
    #[must_use]
    pub fn watch(self, interval: Duration) -> Self {
        Self { watch: Some(interval), ..self }
    }

    /// Reads only the files under those `name=value` directories whose value `keep` accepts.
    /// Hive's default partition has the value `None`.
    #[must_use]
    pub fn partition_filter(
        mut self,
        name: &str,
        keep: impl Fn(Option<&str>) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.filter.add(name, Arc::new(keep));
        self
    }

    /// The encoding of text files, by its label on the web, such as `gbk`, `shift_jis` or
    /// `windows-1252`. It is UTF-8 unless this is called.
    #[must_use]
    pub fn encoding(self, label: impl Into<String>) -> Self {
        Self { encoding: label.into(), ..self }
    }

    fn find_encoding(&self) -> Result<&'static Encoding> {
        let label = &self.encoding;
        match Encoding::for_label(label.as_bytes()) {
            Some(encoding) if encoding.is_ascii_compatible() => Ok(encoding),
            Some(_) => Err(format!("`{label}` cannot be read; save the files as UTF-8").into()),
            None => {
                Err(format!("there is no encoding `{label}`; use a label such as `gbk`").into())
            }
        }
    }

    fn probe<'a>(&'a self, context: &'a Context) -> Result<Probe<'a, F>> {
        let (storage, encoding) = (storage(context)?, self.find_encoding()?);
        Ok(Probe { storage, format: &self.format, encoding, is_bounded: self.is_bounded() })
    }

    fn new_splits(
        &self,
        context: &Context,
        readers: u32,
        seen: &mut Seen,
    ) -> Result<Vec<FileSplit>> {
        let (probe, path) = (self.probe(context)?, self.location.path()?);
        let list = |expect| {
            input_files(probe.storage, &path, expect, &self.filter).map_err(|error| match error {
                ListingError::Table { .. } | ListingError::NoPartition { .. } => {
                    FileError::from(error).unrecoverable()
                }
                error => FileError::from(error).into(),
            })
        };
        let files = match (self.watch, seen.only_listing()) {
            (Some(_), _) => seen.look(&probe, list(Expect::MatchesLater)?)?,
            (None, None) => seen.look_once(&probe, list(Expect::Matches)?, path.clone())?,
            (None, Some(_)) => seen.look_at_awaited(&probe)?,
        };
        Ok(divide(&files, readers, F::MAX_PIECES))
    }
}

impl<F: ReadFormat> Source for FileSource<F> {
    type Record = F::Record;
    type Split = FileSplit;
    type Discovered = Seen;
    type Reader = Reader<F>;

    fn name(&self) -> &str {
        F::SOURCE_NAME
    }

    fn is_bounded(&self) -> bool {
        self.watch.is_none()
    }

    fn plan(&mut self, env: &Environment) -> Result<()> {
        if self.watch == Some(Duration::ZERO) {
            return Err("the interval at which files are watched must be longer than zero".into());
        }
        self.format.plan_reading(self.find_encoding()?)?;
        self.location
            .plan(env, if self.is_bounded() { PathUse::Input } else { PathUse::WatchedInput })
    }

    fn check_restored(&self, context: &Context, seen: &Seen) -> Result<()> {
        let (Some(stored), path) = (seen.only_listing(), self.location.path()?) else {
            return Ok(());
        };
        let storage = storage(context)?;
        let wish = match self.watch {
            Some(_) => format!("watch {path}"),
            None if storage.qualify(&path)? != storage.qualify(stored)? => format!("read {path}"),
            None => return Ok(()),
        };
        Err(FileError::OtherInput { stored: stored.clone(), wish }.unrecoverable())
    }

    fn discover(
        &mut self,
        context: &Context,
        readers: u32,
        seen: &mut Self::Discovered,
    ) -> Result<Discovery<FileSplit>> {
        let splits = self.new_splits(context, readers, seen)?;
        Ok(match self.watch {
            Some(interval) => Discovery::again_after(splits, interval),
            None if seen.awaits_files() => Discovery::again_after(splits, AWAIT_INTERVAL),
            None => Discovery::last(splits),
        })
    }

    fn open(&mut self, context: &Context, split: FileSplit) -> Result<Reader<F>> {
        let probe = self.probe(context)?;
        Ok(Reader {
            file: self.format.open(probe.storage, probe.locate(split)?, probe.encoding)?,
            format: self.format.clone(),
        })
    }
}

/// Reads one split of a [`FileSource`].
pub struct Reader<F: ReadFormat> {
    file: F::Reader,
    format: F,
}

impl<F: ReadFormat> SplitReader for Reader<F> {
    type Record = F::Record;
    type Split = FileSplit;

    fn read(&mut self, records: &mut Vec<F::Record>) -> Result<Progress> {
        self.read_up_to(records, usize::MAX)
    }

    fn read_up_to(&mut self, records: &mut Vec<F::Record>, limit: usize) -> Result<Progress> {
        self.file.read(limit, |decoded| {
            records.push(decoded.or_else(|input| self.format.undecodable(input))?);
            Ok(())
        })
    }

    fn remainder(&self) -> FileSplit {
        self.file.remainder()
    }
}
