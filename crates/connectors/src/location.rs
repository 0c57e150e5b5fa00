//! The path that a source or sink was given, and the storage to reach it through.

use std::path::{Path, PathBuf};

use yarnflow_core::graph::PathUse;
use yarnflow_dataflow::{Context, Environment, Result};
use yarnflow_storage::{PathError, Storage, StoragePath};

use crate::error::FileError;

/// A path as the job's author wrote it, until planning has made it absolute.
#[derive(Debug, Clone)]
pub(crate) struct Location(PathBuf);

impl Location {
    pub(crate) fn new(path: &Path) -> Self {
        Self(path.into())
    }

    /// Resolves the path in the submitter's working directory, which workers do not share.
    pub(crate) fn plan(&mut self, env: &Environment, usage: PathUse) -> Result<()> {
        let path = env.planned(|| Ok(self.path()?))?;
        if path.is_local() {
            env.note_local_path(path.path());
        }
        env.note_path(path.to_string(), usage);
        self.0 = path.to_string().into();
        Ok(())
    }

    pub(crate) fn path(&self) -> Result<StoragePath, PathError> {
        self.0.to_str().ok_or_else(|| PathError::NotUtf8(self.0.clone()))?.parse()
    }
}

pub(crate) fn storage(context: &Context) -> Result<&Storage, FileError> {
    context.service().ok_or(FileError::NoStorage)
}
