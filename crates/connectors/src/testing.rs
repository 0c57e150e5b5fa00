//! A directory for tests, on either file system.

use std::fmt::Debug;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::{env, fs};

use tokio::runtime::Runtime;
use yarnflow_dataflow::runtime::{from_stored, to_stored};
use yarnflow_dataflow::{
    Context, Data, Environment, Progress, Result, Sink, SinkWriter, Source, SplitReader,
};
use yarnflow_storage::listing::Everything;
use yarnflow_storage::{CreateOptions, Storage, StoragePath};
use yarnflow_testbed::Testbed;

use crate::format::{ReadFormat, WriteFormat};
use crate::input::FileSplit;
use crate::listing::{Expect, input_files};
use crate::{FileSink, FileSource};

/// An empty directory, which is deleted afterwards.
pub(crate) struct Place {
    pub(crate) storage: Storage,
    pub(crate) root: StoragePath,
    _runtime: Runtime,
}

impl Place {
    pub(crate) fn local() -> Self {
        Self::new(StoragePath::local(tempfile::tempdir().unwrap().keep()).unwrap())
    }

    pub(crate) fn hdfs() -> Self {
        let bed = Testbed::from_env();
        Self::new(bed.hdfs().url(&bed.hdfs().unique_path("connectors")).parse().unwrap())
    }

    fn new(root: StoragePath) -> Self {
        let runtime = Runtime::new().unwrap();
        let storage = runtime.block_on(async { Storage::from_env() });
        storage.block_on(storage.create_dir(&root, 0o755)).unwrap();
        Self { storage, root, _runtime: runtime }
    }

    pub(crate) fn url(&self, name: &str) -> String {
        self.root.join(name).to_string()
    }

    pub(crate) fn context(&self, subtask: u32, attempt: &str, restored: bool) -> Context {
        Context::detached(subtask, 2, attempt, restored, vec![Arc::new(self.storage.clone())])
    }

    /// Writes a file, in place of any that has the name.
    pub(crate) fn put(&self, name: &str, bytes: impl Into<Vec<u8>>) -> StoragePath {
        self.delete(name);
        let path = self.root.join(name);
        let write = self.storage.write(&path, bytes.into(), CreateOptions::default());
        self.storage.block_on(write).unwrap();
        path
    }

    /// Adds to a file in place.
    pub(crate) fn append(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.root.join(name);
        if let Some(local) = path.as_local() {
            let mut file = fs::File::options().append(true).open(local).unwrap();
            return file.write_all(bytes.as_ref()).unwrap();
        }
        let mut addition = tempfile::NamedTempFile::new().unwrap();
        addition.write_all(bytes.as_ref()).unwrap();
        dfs(&["-appendToFile", addition.path().to_str().unwrap(), path.path()]);
    }

    pub(crate) fn rename(&self, from: &str, to: &str) {
        let [from, to] = [from, to].map(|name| self.root.join(name));
        self.storage.block_on(self.storage.rename(&from, &to)).unwrap();
    }

    pub(crate) fn delete(&self, name: &str) {
        self.storage.block_on(self.storage.delete(&self.root.join(name))).unwrap();
    }

    /// The visible files at or under `name`.
    pub(crate) fn files(&self, name: &str) -> Vec<FileSplit> {
        let files = input_files(&self.storage, &self.root.join(name), Expect::Matches, &Everything)
            .unwrap();
        files.into_iter().map(|file| FileSplit::whole(file.path, file.length)).collect()
    }

    pub(crate) fn bytes(&self, path: &StoragePath) -> Vec<u8> {
        self.storage.block_on(self.storage.read(path, u64::MAX)).unwrap()
    }

    /// Reads the splits, and starts again from the remainder after every so many reads.
    pub(crate) fn read_restoring<F: ReadFormat>(
        &self,
        format: F,
        splits: &[FileSplit],
        reads: usize,
    ) -> Result<Vec<F::Record>> {
        self.read_source(FileSource::new("unused", format), splits, reads)
    }

    /// The same, with a source's other settings.
    pub(crate) fn read_source<F: ReadFormat>(
        &self,
        mut source: FileSource<F>,
        splits: &[FileSplit],
        reads: usize,
    ) -> Result<Vec<F::Record>> {
        let context = self.context(0, "a", false);
        let mut records = Vec::new();
        for split in splits {
            let mut reader = source.open(&context, split.clone())?;
            let (mut count, mut restored) = (0, split.clone());
            // Every test of a format also reads in small steps, as behind a slow operator.
            let mut limits = [1, 3, usize::MAX, 2, usize::MAX].into_iter().cycle();
            loop {
                let (before, limit) = (records.len(), limits.next().unwrap());
                let progress = reader.read_up_to(&mut records, limit)?;
                assert!(records.len() - before <= limit);
                if progress != Progress::More {
                    break;
                }
                count += 1;
                if count % reads == 0 && reader.remainder() != restored {
                    restored = reader.remainder();
                    reader = source.open(&context, restored.clone())?;
                }
            }
            let mut rest = source.open(&context, reader.remainder())?;
            assert_eq!(rest.read(&mut records)?, Progress::End);
        }
        Ok(records)
    }

    /// The records of the files at or under `name`.
    pub(crate) fn read<F: ReadFormat>(&self, name: &str, format: F) -> Result<Vec<F::Record>> {
        self.read_restoring(format, &self.files(name), usize::MAX)
    }

    /// Writes and commits `records` in the directory `name`.
    pub(crate) fn write<T: Data>(
        &self,
        name: &str,
        format: impl WriteFormat<T>,
        records: &[T],
    ) -> Result<()> {
        self.write_to(FileSink::new(self.url(name), format), records)
    }

    /// The same, with a sink's other settings.
    pub(crate) fn write_to<T: Data>(
        &self,
        mut sink: FileSink<T, impl WriteFormat<T>>,
        records: &[T],
    ) -> Result<()> {
        sink.plan(&Environment::detached())?;
        let mut writer = sink.open(&self.context(0, "a", false))?;
        records.iter().try_for_each(|record| writer.write(record.clone(), None))?;
        writer.prepare()?.into_iter().try_for_each(|committable| writer.commit(committable))
    }

    /// The part of `path` below this directory.
    pub(crate) fn relative<'a>(&self, path: &'a StoragePath) -> &'a str {
        &path.path()[self.root.path().len() + 1..]
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let _ = self.storage.block_on(self.storage.delete(&self.root));
    }
}

/// What Hadoop's own `dfs` command prints.
pub(crate) fn dfs(arguments: &[&str]) -> String {
    let output = Testbed::from_env().tool("dfs").args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Cuts a whole file at `offsets`, which are in order.
pub(crate) fn cut(file: &FileSplit, offsets: impl IntoIterator<Item = u64>) -> Vec<FileSplit> {
    let ends: Vec<_> = [0].into_iter().chain(offsets).chain([file.end]).collect();
    ends.windows(2).map(|ends| FileSplit { start: ends[0], end: ends[1], ..file.clone() }).collect()
}

/// Asserts that what an earlier release stored as `name` still restores as `value`.
pub(crate) fn check_golden<T: Data + PartialEq + Debug>(name: &str, value: &T) {
    if let Some(directory) = env::var_os("YARNFLOW_NEW_GOLDEN") {
        fs::write(Path::new(&directory).join(name), to_stored(value).unwrap()).unwrap();
    }
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("golden").join(name);
    assert_eq!(from_stored::<T>(&fs::read(path).unwrap()).unwrap(), *value);
}

/// Makes a local test and an HDFS test of each function that takes a [`Place`].
macro_rules! on_both {
    ($($test:ident,)*) => {
        mod local {
            $(#[test] fn $test() { super::$test(&super::Place::local()) })*
        }
        mod hdfs {
            $(#[test] #[ignore = "needs the testbed"] fn $test() { super::$test(&super::Place::hdfs()) })*
        }
    };
}

pub(crate) use on_both;
