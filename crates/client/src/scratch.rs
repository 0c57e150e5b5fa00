//! Private temporary directories.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;

use tempfile::TempDir;
use tokio::process::{Child, Command};
use yarnflow_storage::StoragePath;

use crate::error::{ErrorKind, Explain, Result};

const UNUSABLE: &str = "cannot use a temporary directory";

/// A directory for this user alone, which goes when it is dropped.
#[derive(Debug)]
pub(crate) struct Scratch {
    directory: TempDir,
    _cleaner: Option<Child>,
}

impl Scratch {
    pub(crate) fn new() -> Result<Self> {
        let mut builder = tempfile::Builder::new();
        let directory = builder.prefix("yarnflow-").permissions(Permissions::from_mode(0o700));
        Ok(Self {
            directory: directory.tempdir().context(ErrorKind::Io, UNUSABLE)?,
            _cleaner: None,
        })
    }

    /// One that also goes if this process is killed: a shell waits for its standard input to close.
    pub(crate) fn guarded() -> Result<Self> {
        let scratch = Self::new()?;
        let mut cleaner = Command::new("/bin/sh");
        cleaner.args(["-c", r#"read -r line; rm -rf -- "$0""#]).arg(scratch.path());
        cleaner.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // An image without a shell does without.
        Ok(Self { _cleaner: cleaner.process_group(0).kill_on_drop(true).spawn().ok(), ..scratch })
    }

    pub(crate) fn path(&self) -> &Path {
        self.directory.path()
    }

    /// The path of an entry, for a storage to write.
    pub(crate) fn entry(&self, name: &str) -> Result<StoragePath> {
        StoragePath::local(self.path().join(name)).context(ErrorKind::Io, UNUSABLE)
    }
}
