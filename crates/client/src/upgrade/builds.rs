//! The two builds of an upgrade, as they are staged and as they run.

use std::path::PathBuf;
use std::sync::Arc;

use async_recursion::async_recursion as boxed;
use yarnflow_core::config::{Key, keys};
use yarnflow_storage::{JobDirectory, KeyRecords, UpgradeRecord};
use yarnflow_yarn::Description;

use super::record::Side;
use crate::backend::Backend;
use crate::error::{Result, in_storage};
use crate::launch::{UNRECORDED, dispose, revoke};
use crate::submission::{Executables, Submission};

/// These name files of a client's machine, which need not be the one that deployed the job.
pub(super) const ACCESS_KEYS: [&str; 3] = ["security.kerberos.", "env.hadoop.", "env.yarn."];

/// The submission that starts a job again from its uploaded files.
pub(super) fn submission_of(Description { graph, mut config, .. }: Description) -> Submission {
    let mut take = |key: &Key<Option<String>>| {
        let url = config.get(key);
        config.unset(key);
        PathBuf::from(url.unwrap_or_default())
    };
    let (entrypoint, taskexecutor) =
        (take(&keys::ENTRYPOINT_EXECUTABLE), take(&keys::TASKEXECUTOR_EXECUTABLE));
    Submission::new(
        config,
        graph.renewed(),
        Executables { entrypoint, taskexecutor, ..Executables::default() },
    )
}

/// The directory in which the masters of a build keep their records.
pub(super) async fn directory_of(
    backend: &Arc<dyn Backend>,
    record: &UpgradeRecord,
    side: Side,
) -> Result<JobDirectory> {
    let path = &side.build(record).job_directory;
    Ok(JobDirectory::new(backend.storage_of(path).await?, path.clone()))
}

/// The directory's records, if an application from after the old job has it.
pub(super) async fn successor_in(
    directory: &JobDirectory,
    record: &UpgradeRecord,
) -> Result<Option<KeyRecords>> {
    let records = directory.key_records().await.map_err(in_storage(UNRECORDED))?;
    Ok(records.filter(|records| records.holder() > record.old))
}

/// Takes the directory from its holder, and ends that. It returns false if `records` are outdated.
#[boxed]
pub(super) async fn evict(
    backend: &Arc<dyn Backend>,
    directory: &JobDirectory,
    records: &KeyRecords,
) -> Result<bool> {
    let is_revoked = revoke(directory, records.epoch).await?;
    if is_revoked {
        dispose(&*backend.application(records.holder()).await?, true).await?;
    }
    Ok(is_revoked)
}

/// Removes the staged builds of an upgrade that is over. `gc` takes what this leaves.
#[boxed]
pub(super) async fn remove(backend: &Arc<dyn Backend>, record: &UpgradeRecord) {
    for files in [record.previous.files, record.next.files] {
        if let Err(error) = async { backend.application(files).await?.remove_files().await }.await {
            tracing::warn!("{error:#}");
        }
    }
}
