//! The file source.

mod compression;
mod input;
mod rows;
mod split;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::mem;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};
use yarnflow_dataflow::{
    Context, Discovery, Environment, Progress, Result, Source, SplitReader, Stream,
};
use yarnflow_storage::StoragePath;

pub(crate) use self::compression::Compression;
pub(crate) use self::rows::{BOM, RowReader, Rows, check_line_breaks};
pub(crate) use self::split::FileSplit;
use crate::error::FileError;
use crate::format::{FileReader, ReadFormat, Utf8};
use crate::listing::{Expect, PartitionFilter, input_files};
use crate::location::{Location, storage};
use crate::sealed::Sealed;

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

    /// Never ends, and looks for new files every `interval`.
    ///
    /// Each file is read once, up to the length that it had when it was found. So write a new
    /// file under a hidden name, and rename it when it is complete.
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

    fn new_splits(
        &self,
        context: &Context,
        readers: u32,
        seen: &mut BTreeSet<StoragePath>,
    ) -> Result<Vec<FileSplit>> {
        let expect = if self.is_bounded() { Expect::Matches } else { Expect::MatchesLater };
        let mut files =
            input_files(storage(context)?, &self.location.path()?, expect, &self.filter).map_err(
                |error| match error {
                    FileError::Table { .. } | FileError::NoPartition { .. } => error.for_good(),
                    error => error.into(),
                },
            )?;
        // Forgetting the files that have gone keeps the state as small as the directory. A source
        // that does not watch remembers none, but it may resume one that did.
        let listed = files.iter().filter(|_| !self.is_bounded()).map(|file| file.path.clone());
        let earlier = mem::replace(seen, listed.collect());
        files.retain(|file| !earlier.contains(&file.path));
        let files: Vec<_> = files.into_iter().map(|f| FileSplit::whole(f.path, f.length)).collect();
        Ok(split::divide(&files, readers, F::MAX_PIECES))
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
        self.location.plan(env)
    }

    fn discover(
        &mut self,
        context: &Context,
        readers: u32,
        seen: &mut Self::Discovered,
    ) -> Result<Discovery<FileSplit>> {
        let splits = self.new_splits(context, readers, &mut seen.0)?;
        Ok(match self.watch {
            Some(interval) => Discovery::again_after(splits, interval),
            None => Discovery::last(splits),
        })
    }

    fn open(&mut self, context: &Context, split: FileSplit) -> Result<Reader<F>> {
        Ok(Reader {
            file: self.format.open(storage(context)?, split, self.find_encoding()?)?,
            format: self.format.clone(),
        })
    }
}

/// The files that a watching [`FileSource`] found when it last looked.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Seen(BTreeSet<StoragePath>);

/// Reads one split of a [`FileSource`].
pub struct Reader<F: ReadFormat> {
    file: F::Reader,
    format: F,
}

impl<F: ReadFormat> SplitReader for Reader<F> {
    type Record = F::Record;
    type Split = FileSplit;

    fn read(&mut self, records: &mut Vec<F::Record>) -> Result<Progress> {
        self.file.read(|decoded| {
            records.push(decoded.or_else(|input| self.format.undecodable(input))?);
            Ok(())
        })
    }

    fn remainder(&self) -> FileSplit {
        self.file.remainder()
    }
}
