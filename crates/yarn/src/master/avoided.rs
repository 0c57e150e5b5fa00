//! The hosts that an application's masters have ever avoided.
//!
//! YARN hands one attempt's blacklist to the next without showing it. So each master leaves a mark
//! for every host that it lists, by which its successors can take that host off again.

use yarnflow_core::describe;
use yarnflow_storage::{ErrorKind, Storage, StoragePath, retry_with_backoff};

use super::MasterContext;

#[derive(Debug, Clone)]
pub(super) struct AvoidedHosts {
    storage: Storage,
    directory: StoragePath,
}

impl AvoidedHosts {
    pub(super) fn new(context: &MasterContext) -> Self {
        let directory = context.staging_directory().join("avoided");
        Self { storage: context.storage().clone(), directory }
    }

    pub(super) async fn mark(self, host: String) {
        let mark = self.directory.join(&host);
        if let Err(error) = retry_with_backoff(|| self.storage.create_dir(&mark, 0o700)).await {
            tracing::warn!("later masters will go on avoiding {host}: {}", describe(&error));
        }
    }

    pub(super) async fn read(self) -> Vec<String> {
        let marks =
            retry_with_backoff(|| self.storage.list(&self.directory)).await.inspect_err(|error| {
                if error.kind() != ErrorKind::NotFound {
                    tracing::warn!("hosts may still be avoided: {}", describe(error));
                }
            });
        marks.iter().flatten().map(|mark| mark.path.name().to_owned()).collect()
    }
}
