//! Finds what a master starts from, and makes sure that the job can restore it.

use yarnflow_core::{Failure, FailureKind, describe};
use yarnflow_storage::{
    CheckpointPointer, IncompatibleCheckpoint, MANIFEST_FILE, Manifest, StoragePath, Transient,
    retry_with_backoff,
};

use super::Store;
use crate::{Checkpoint, Recovery};

#[derive(Debug, thiserror::Error)]
pub(super) enum RestoreError {
    #[error(transparent)]
    Storage(#[from] yarnflow_storage::Error),
    #[error("cannot restore {0}")]
    IncompatibleCheckpoint(StoragePath, #[source] IncompatibleCheckpoint),
}

impl Transient for RestoreError {
    fn is_transient(&self) -> bool {
        matches!(self, Self::Storage(error) if error.is_transient())
    }
}

impl Store {
    pub(crate) async fn recover(&self) -> Result<Recovery, Failure> {
        retry_with_backoff(|| self.find_start()).await.map_err(|error| {
            if error.is_transient() {
                self.strand();
            }
            let message = format!("the job cannot start: {}", describe(&error));
            Failure::new(FailureKind::Unrecoverable, message)
        })
    }

    /// What earlier masters have published, and which ids they have used.
    pub(super) async fn inventory(&self) -> Result<Recovery, yarnflow_storage::Error> {
        let (pointers, directories) = tokio::try_join!(self.pointers(), self.directories())?;
        let mut found = Recovery::default();
        for (_, path) in &pointers {
            let CheckpointPointer { id, kind, directory, dropped_records } =
                self.storage.read_record(path).await?;
            found.published.push(Checkpoint { id, kind, directory });
            found.dropped_records = dropped_records;
        }
        let last_id = pointers.iter().chain(&directories).map(|(id, _)| *id).max();
        Ok(Recovery { last_id: last_id.unwrap_or_default(), ..found })
    }

    async fn find_start(&self) -> Result<Recovery, RestoreError> {
        let mut recovery = self.inventory().await?;
        match (recovery.published.last(), &self.restore) {
            // Workers verify the bytes as they read them, and a failover should be quick.
            (Some(Checkpoint { directory, .. }), _) => {
                self.storage.check_files(directory, &self.read_manifest(directory).await?).await?;
            }
            (None, Some(directory)) => {
                let restore = self.verify(directory).await?;
                recovery.last_id = recovery.last_id.max(restore.id);
                recovery.restore = Some(restore);
            }
            (None, None) => {}
        }
        Ok(recovery)
    }

    pub(super) async fn verify(&self, directory: &StoragePath) -> Result<Checkpoint, RestoreError> {
        let manifest = self.read_manifest(directory).await?;
        self.storage.verify_files(directory, &manifest).await?;
        Ok(Checkpoint { id: manifest.id, kind: manifest.kind, directory: directory.clone() })
    }

    /// Reads a manifest, and checks that it fits the job.
    async fn read_manifest(&self, directory: &StoragePath) -> Result<Manifest, RestoreError> {
        let manifest: Manifest = self.storage.read_record(&directory.join(MANIFEST_FILE)).await?;
        let fit = manifest.check_fit(&self.graph, self.allow_unclaimed_state);
        if let Some(loss) =
            fit.map_err(|it| RestoreError::IncompatibleCheckpoint(directory.clone(), it))?
        {
            tracing::warn!("{loss}");
        }
        Ok(manifest)
    }
}
