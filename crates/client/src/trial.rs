//! Tries a job's executable on stored state.

use yarnflow_core::launch::PlanRequest;
use yarnflow_storage::{MANIFEST_FILE, StoragePath};

use crate::error::{Context, ErrorKind, Result, in_storage};
use crate::event::Events;
use crate::submission::Submission;
use crate::{Client, plan};

/// The executable gets a local copy, because it has neither this client's user nor its site files.
pub(crate) async fn try_restore(
    client: &Client,
    submission: &Submission,
    savepoint: &str,
    events: &Events,
) -> Result<()> {
    let Submission { config, graph, planner, .. } = submission;
    let path = client.resolve(savepoint, config).await?;
    let storage = client.storage_of(&path, config).await?;
    let mut directory = path.parent().filter(|_| path.name() == MANIFEST_FILE).unwrap_or(path);
    let manifest = storage.status(&directory.join(MANIFEST_FILE)).await;
    manifest.map_err(in_storage(format!("cannot find a savepoint in {directory}")))?;
    let scratch = plan::private_directory()?;
    if !directory.is_local() {
        let copy = StoragePath::local(scratch.path().join("savepoint"));
        let copy = copy.context(ErrorKind::Io, "cannot use the temporary directory")?;
        let copied = storage.copy(&directory, &copy, 0o600).await;
        copied.map_err(in_storage("cannot copy the savepoint, to try the job on it"))?;
        directory = copy;
    }
    let request = PlanRequest { program: graph.program.clone(), config: config.clone() };
    plan::try_restore(planner, &request, &directory, events).await
}
