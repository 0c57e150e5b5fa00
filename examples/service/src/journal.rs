//! The operations of one tenant that are under way, in a file for each job key.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use tempfile::NamedTempFile;

use crate::operation::Operation;

pub(crate) struct Journal(PathBuf);

impl Journal {
    /// The directory is private, since a job's arguments may hold a password.
    pub(crate) fn open(directory: PathBuf) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(&directory)?;
        Ok(Self(directory))
    }

    /// Stores `operation` for good. It fails as `AlreadyExists` if the key has one.
    pub(crate) fn begin(&self, key: &str, operation: &Operation) -> io::Result<()> {
        let draft = NamedTempFile::new_in(&self.0)?;
        serde_json::to_writer(&draft, operation)?;
        draft.as_file().sync_all()?;
        draft.persist_noclobber(self.0.join(key))?;
        File::open(&self.0)?.sync_all()
    }

    pub(crate) fn end(&self, key: &str) -> io::Result<()> {
        fs::remove_file(self.0.join(key))
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.0.join(key).exists()
    }

    pub(crate) fn read(&self, key: &str) -> io::Result<Operation> {
        Ok(serde_json::from_slice(&fs::read(self.0.join(key))?)?)
    }

    pub(crate) fn keys(&self) -> io::Result<Vec<String>> {
        let names =
            fs::read_dir(&self.0)?.map(|it| Ok(it?.file_name().to_string_lossy().into_owned()));
        let mut keys = names.collect::<io::Result<Vec<_>>>()?;
        // A crash may have left a draft.
        keys.retain(|key| !key.starts_with('.'));
        Ok(keys)
    }
}
