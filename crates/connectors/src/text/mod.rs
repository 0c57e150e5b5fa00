//! The text source.

mod reader;
mod split;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::mem;
use std::path::Path;
use std::time::Duration;

use yarnflow_dataflow::{Context, Discovery, Environment, Result, Source, Stream};
use yarnflow_storage::StoragePath;

use self::reader::LineReader;
pub(crate) use self::reader::MAX_LINE_BYTES;
use self::split::TextSplit;
use crate::listing::{Expect, input_files};
use crate::location::{Location, storage};

/// Adds [`read_text`](Self::read_text) to an [`Environment`].
pub trait ReadText {
    /// The lines of a file, of all files under a directory, or of a glob's matches.
    ///
    /// This is short for `env.source(TextFiles::new(path))`; see [`TextFiles`].
    fn read_text(&self, path: impl AsRef<Path>) -> Stream<String>;
}

impl ReadText for Environment {
    fn read_text(&self, path: impl AsRef<Path>) -> Stream<String> {
        self.source(TextFiles::new(path))
    }
}

/// A source of the lines of UTF-8 files, without their LF or CRLF.
///
/// The path is an `hdfs://` or `file://` URL, or a local path. If it exists it is literal, and
/// otherwise it is a glob. Directories are read recursively, except for names that start with `.`
/// or `_`. Large files are read in parallel, so lines keep their order only at a parallelism of 1.
///
/// ```
/// # use std::time::Duration;
/// # use yarnflow_connectors::TextFiles;
/// # fn job(env: &yarnflow_dataflow::Environment) {
/// let lines = env.source(TextFiles::new("hdfs:///logs/*.log").watch(Duration::from_secs(10)));
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct TextFiles {
    location: Location,
    watch: Option<Duration>,
}

impl TextFiles {
    /// Reads the files that are at `path` when the job starts, and then ends.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self { location: Location::new(path.as_ref()), watch: None }
    }

    /// Never ends, and looks for new files every `interval`.
    ///
    /// Each file is read once, up to the length that it had when it was found. So write a new
    /// file under a hidden name, and rename it when it is complete.
    #[must_use]
    pub fn watch(self, interval: Duration) -> Self {
        Self { watch: Some(interval), ..self }
    }

    fn new_splits(
        &self,
        context: &Context,
        readers: u32,
        seen: &mut BTreeSet<StoragePath>,
    ) -> Result<Vec<TextSplit>> {
        let expect = if self.is_bounded() { Expect::Matches } else { Expect::MatchesLater };
        let mut files = input_files(storage(context)?, &self.location.path()?, expect)?;
        // Forgetting the files that have gone keeps the state as small as the directory. A source
        // that does not watch remembers none, but it may resume one that did.
        let listed = files.iter().filter(|_| !self.is_bounded()).map(|file| file.path.clone());
        let earlier = mem::replace(seen, listed.collect());
        files.retain(|file| !earlier.contains(&file.path));
        let files: Vec<_> = files.into_iter().map(|f| TextSplit::whole(f.path, f.length)).collect();
        Ok(split::divide(&files, readers))
    }
}

impl Source for TextFiles {
    type Record = String;
    type Split = TextSplit;
    type Discovered = BTreeSet<StoragePath>;
    type Reader = LineReader;

    fn name(&self) -> &str {
        "read_text"
    }

    fn is_bounded(&self) -> bool {
        self.watch.is_none()
    }

    fn plan(&mut self, env: &Environment) -> Result<()> {
        if self.watch == Some(Duration::ZERO) {
            return Err("the interval at which files are watched must be longer than zero".into());
        }
        self.location.plan(env)
    }

    fn discover(
        &mut self,
        context: &Context,
        readers: u32,
        seen: &mut Self::Discovered,
    ) -> Result<Discovery<TextSplit>> {
        let splits = self.new_splits(context, readers, seen)?;
        Ok(match self.watch {
            Some(interval) => Discovery::again_after(splits, interval),
            None => Discovery::last(splits),
        })
    }

    fn open(&mut self, context: &Context, split: TextSplit) -> Result<LineReader> {
        Ok(LineReader::open(storage(context)?, split)?)
    }
}
