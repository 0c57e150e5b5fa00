use std::fs;

use tempfile::TempDir;
use yarnflow_core::FailureKind;
use yarnflow_core::checkpoint::BarrierKind;

use super::*;
use crate::Sweep;
use crate::fixtures::{config, graph, part};

/// Directories for a job, its epoch, its checkpoints and a savepoint.
struct Site {
    temporary: TempDir,
    storage: Storage,
}

impl Site {
    fn new() -> Self {
        let temporary = TempDir::new().unwrap();
        fs::create_dir_all(temporary.path().join("job/epoch")).unwrap();
        Self { temporary, storage: Storage::from_env() }
    }

    fn path(&self, relative: &str) -> StoragePath {
        StoragePath::local(self.temporary.path().join(relative)).unwrap()
    }

    fn store(&self, graph: Arc<JobGraph>, restore: Option<&StoragePath>, settings: &str) -> Store {
        let mut config = config(settings);
        config.set("execution.checkpointing.dir", self.path("checkpoints").to_string()).unwrap();
        if let Some(path) = restore {
            config.set("execution.state-recovery.path", path.to_string()).unwrap();
        }
        let (job, epoch) = (self.path("job"), self.path("job/epoch"));
        let mut store = Store::new(self.storage.clone(), graph, &config, job, epoch);
        store.locate(&config).unwrap();
        store
    }

    fn plain_store(&self) -> Store {
        self.store(graph(&[1, 1]), None, "")
    }

    /// Writes a state file, as a worker does.
    async fn write_state(&self, directory: &StoragePath) -> StateData {
        let (storage, directory) = (self.storage.clone(), directory.clone());
        let write = move || storage.write_state(&directory, |file| file.write_all(&[7; 20_000]));
        tokio::task::spawn_blocking(write).await.unwrap().unwrap()
    }

    async fn take(&self, id: u64, kind: BarrierKind, at: &StoragePath) -> Result<(), PublishError> {
        let parts = vec![part(1, self.write_state(at).await)];
        let checkpoint = Checkpoint { id: CheckpointId(id), kind, directory: at.clone() };
        self.plain_store()
            .publish(Publication { checkpoint, parts, dropped_records: 10 * id })
            .await
    }

    async fn checkpoint(&self, id: u64) -> Result<(), PublishError> {
        self.take(id, BarrierKind::Checkpoint, &self.chk(id)).await
    }

    fn chk(&self, id: u64) -> StoragePath {
        self.plain_store().root.join(&format!("chk-{id}"))
    }

    /// Takes savepoint 5, and returns its directory and its state file.
    async fn savepoint(&self) -> (StoragePath, StoragePath) {
        let directory = self.path("savepoint");
        self.take(5, BarrierKind::Savepoint, &directory).await.unwrap();
        let file = directory.join(&self.names(&directory).await[1]);
        (directory, file)
    }

    async fn names(&self, directory: &StoragePath) -> Vec<String> {
        let entries = self.storage.list(directory).await.unwrap();
        entries.iter().map(|entry| entry.path.name().to_owned()).collect()
    }

    async fn refusal(&self, graph: Arc<JobGraph>, restore: &StoragePath) -> String {
        let failure = self.store(graph, Some(restore), "").recover().await.unwrap_err();
        assert_eq!(failure.kind, FailureKind::Unrecoverable);
        failure.message
    }
}

fn sweep(through: u64, keep: &[u64]) -> Sweep {
    let keep = keep.iter().copied().map(CheckpointId).collect();
    Sweep { through: CheckpointId(through), keep, savepoints: Vec::new() }
}

#[tokio::test]
async fn a_later_master_finds_what_was_published_and_the_ids_that_were_used() {
    let site = Site::new();
    for id in [9, 10] {
        site.checkpoint(id).await.unwrap();
    }
    site.savepoint().await;
    site.write_state(&site.chk(11)).await;
    let recovery = site.plain_store().recover().await.unwrap();
    assert!(recovery.published.iter().map(|it| it.id.0).eq([9, 10]));
    assert_eq!(recovery.last_id, CheckpointId(11));
}

#[tokio::test]
async fn a_deposed_master_neither_publishes_nor_sweeps() {
    let site = Site::new();
    site.checkpoint(1).await.unwrap();
    site.storage.rename(&site.path("job/epoch"), &site.path("job/next")).await.unwrap();
    assert!(matches!(site.checkpoint(2).await, Err(PublishError::InDoubt(_))));
    site.plain_store().sweep(&sweep(2, &[2])).await;
    assert_eq!(site.names(&site.path("job/next")).await, ["checkpoint-1"]);
    assert_eq!(site.names(&site.plain_store().root).await, ["chk-1", "chk-2"]);
}

#[tokio::test]
async fn publishing_again_after_a_lost_reply_succeeds() {
    let (site, id) = (Site::new(), CheckpointId(1));
    site.checkpoint(1).await.unwrap();
    let pointer = CheckpointPointer {
        id,
        kind: BarrierKind::Checkpoint,
        directory: site.chk(1),
        dropped_records: 10,
    };
    assert_eq!(site.plain_store().write_pointer(&pointer).await, Ok(()));
    assert_eq!(site.plain_store().inventory().await.unwrap().dropped_records, 10);
}

#[tokio::test]
async fn a_checkpoint_whose_files_the_master_cannot_see_is_not_published() {
    let site = Site::new();
    let parts = vec![part(1, site.write_state(&site.path("elsewhere")).await)];
    let checkpoint =
        Checkpoint { id: CheckpointId(1), kind: BarrierKind::Final, directory: site.chk(1) };
    let outcome =
        site.plain_store().publish(Publication { checkpoint, parts, dropped_records: 0 }).await;
    assert!(matches!(outcome, Err(PublishError::Failed(reason)) if reason.contains("missing")));
    assert_eq!(site.plain_store().recover().await.unwrap().published, []);
}

#[tokio::test]
async fn late_files_of_two_hundred_aborted_checkpoints_go_and_the_retained_ones_restore() {
    let site = Site::new();
    let store = site.plain_store();
    for id in 1..=3 {
        site.checkpoint(id).await.unwrap();
    }
    for id in 4..204 {
        store.sweep(&sweep(id, &[2, 3])).await;
        site.write_state(&site.chk(id)).await;
    }
    store.sweep(&sweep(203, &[2, 3])).await;
    assert_eq!(site.names(&store.root).await, ["chk-2", "chk-3"]);
    assert_eq!(site.names(&site.path("job/epoch")).await, ["checkpoint-2", "checkpoint-3"]);
    for id in [2, 3] {
        assert_eq!(store.verify(&site.chk(id)).await.unwrap().id, CheckpointId(id));
    }
}

#[tokio::test]
async fn the_last_sweep_leaves_nothing_but_what_the_user_restored_from() {
    let site = Site::new();
    for id in 1..=2 {
        site.checkpoint(id).await.unwrap();
    }
    site.store(graph(&[1, 1]), Some(&site.chk(1)), "").sweep_last(&sweep(2, &[])).await;
    assert_eq!(site.names(&site.plain_store().root).await, ["chk-1"]);
    site.plain_store().sweep_last(&sweep(2, &[])).await;
    assert!(site.names(&site.path("checkpoints")).await.is_empty());
}

#[tokio::test]
async fn a_moved_savepoint_restores_by_its_directory_or_its_manifest() {
    let site = Site::new();
    let moved = site.path("moved");
    site.storage.rename(&site.savepoint().await.0, &moved).await.unwrap();
    for path in [&moved, &moved.join("_metadata")] {
        let recovery = site.store(graph(&[3, 3]), Some(path), "").recover().await.unwrap();
        assert_eq!(recovery.restore.unwrap().directory, moved);
        assert_eq!(recovery.last_id, CheckpointId(5));
    }
}

#[tokio::test]
async fn a_damaged_or_missing_file_is_named() {
    let site = Site::new();
    let (directory, state) = site.savepoint().await;
    for file in [state, directory.join("_metadata")] {
        let local = file.as_local().unwrap();
        let mut bytes = fs::read(local).unwrap();
        bytes[30] ^= 1;
        fs::write(local, bytes).unwrap();
        let damaged = site.refusal(graph(&[1, 1]), &directory).await;
        assert!(damaged.contains(file.path()) && damaged.contains("damaged"), "{damaged}");
        fs::remove_file(local).unwrap();
        assert!(site.refusal(graph(&[1, 1]), &directory).await.contains(file.path()));
    }
}

#[tokio::test]
async fn another_number_of_key_groups_is_refused() {
    let site = Site::new();
    let other = JobGraph { key_groups: 64, ..(*graph(&[1, 1])).clone() };
    let refusal = site.refusal(other.into(), &site.savepoint().await.0).await;
    assert!(refusal.ends_with("set `pipeline.max-parallelism` to 128"), "{refusal}");
}

#[tokio::test]
async fn unclaimed_state_is_refused_by_its_operator_unless_it_may_be_dropped() {
    let site = Site::new();
    let (directory, _) = site.savepoint().await;
    assert!(site.refusal(graph(&[1]), &directory).await.contains("operator `op1`"));
    let allow = "execution.state-recovery.ignore-unclaimed-state=true";
    let recovery = site.store(graph(&[1]), Some(&directory), allow).recover().await;
    assert!(recovery.unwrap().restore.is_some());
}

#[tokio::test]
async fn disposal_removes_only_what_the_manifest_lists() {
    let site = Site::new();
    let (directory, _) = site.savepoint().await;
    site.storage.dispose_checkpoint(&directory.join("_metadata")).await.unwrap();
    assert!(site.storage.try_status(&directory).await.unwrap().is_none());

    site.savepoint().await;
    fs::write(directory.join("notes").as_local().unwrap(), "mine").unwrap();
    site.storage.dispose_checkpoint(&directory).await.unwrap();
    let again = site.storage.dispose_checkpoint(&directory).await;
    assert_eq!(again.unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(site.names(&directory).await, ["notes"]);
}
