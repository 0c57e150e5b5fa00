//! Reads the state that tasks start from.

use std::sync::OnceLock;

use yarnflow_core::checkpoint::StatePart;
use yarnflow_core::graph::TaskId;
use yarnflow_core::{Failure, FailureKind, JobGraph, describe};
use yarnflow_dataflow::runtime::RestoredState;
use yarnflow_storage::{Error, ErrorKind, MANIFEST_FILE, Manifest, Storage, StoragePath};

/// The checkpoint or savepoint of one deployment. The first task to ask reads its manifest.
pub(crate) struct Restore {
    url: String,
    opened: OnceLock<Result<(StoragePath, Manifest), Failure>>,
}

impl Restore {
    pub(crate) fn new(url: String) -> Self {
        Self { url, opened: OnceLock::new() }
    }

    /// Reads the parts that `task` needs. This blocks.
    pub(crate) fn state_of(
        &self,
        task: TaskId,
        graph: &JobGraph,
        storage: &Storage,
    ) -> Result<Vec<RestoredState>, Failure> {
        let opened = self.opened.get_or_init(|| self.open(storage));
        let (directory, manifest) = opened.as_ref().map_err(Failure::clone)?;
        let vertex = graph.vertex(task.vertex);
        let is_needed = |StatePart { label, .. }: &&StatePart| {
            vertex.operators.iter().any(|operator| operator.id == label.operator)
                && label.is_needed_by(task.subtask, vertex.parallelism, graph.key_groups)
        };
        let read = |StatePart { label, data }: &StatePart| match storage.read_state(directory, data)
        {
            Ok(bytes) => Ok(RestoredState { label: label.clone(), bytes }),
            Err(error) => Err(unreadable(&error).in_operator(&label.operator_name)),
        };
        manifest.parts.iter().filter(is_needed).map(read).collect()
    }

    fn open(&self, storage: &Storage) -> Result<(StoragePath, Manifest), Failure> {
        let directory = StoragePath::parse(&self.url)
            .map_err(|error| Failure::new(FailureKind::Unrecoverable, describe(&error)))?;
        let manifest = storage.block_on(storage.read_record(&directory.join(MANIFEST_FILE)));
        Ok((directory, manifest.map_err(|error| unreadable(&error))?))
    }
}

fn unreadable(error: &Error) -> Failure {
    let kind = match error.kind() {
        // The file system may be back for the next attempt.
        ErrorKind::TimedOut | ErrorKind::Other => FailureKind::Checkpoint,
        _ => FailureKind::Unrecoverable,
    };
    Failure::new(kind, describe(error))
}
