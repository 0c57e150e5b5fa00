//! Cleans up after a master that died between publishing the job's result and its last sweep.

use std::sync::Arc;

use yarnflow_core::{Config, JobGraph, JobOutcome, describe};
use yarnflow_storage::{EpochDirectory, Storage};

use super::Store;
use crate::checkpoint::CheckpointCoordinator;
use crate::termination::Termination;

/// Removes the checkpoints that a job with this `outcome` does not retain. A failure is only logged.
pub async fn sweep_leftovers(
    storage: Storage,
    graph: JobGraph,
    config: &Config,
    directory: &EpochDirectory,
    outcome: &JobOutcome,
) {
    let (job_directory, graph) = (directory.job().path().clone(), Arc::new(graph));
    let mut store =
        Store::new(storage, graph.clone(), config, job_directory, directory.path().clone());
    if store.locate(config).is_err() {
        // The job has failed for that, before it wrote anything.
        return;
    }
    let recovery = match store.inventory().await {
        Ok(recovery) => recovery,
        Err(error) => return tracing::warn!("checkpoints are left behind: {}", describe(&error)),
    };
    let mut checkpoints = CheckpointCoordinator::new(&graph, config, store.root().clone(), 0);
    checkpoints.recover(recovery);
    if let Some(sweep) = Termination::new(config).last_sweep(outcome, &checkpoints) {
        store.sweep_last(&sweep).await;
    }
}
