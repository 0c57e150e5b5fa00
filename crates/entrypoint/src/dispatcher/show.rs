//! From what the JobMaster reports to what clients see.

use yarnflow_core::rest::{
    CheckpointCounts, Checkpoints, LatestCheckpoints, StoredCheckpoint, TaskCounts,
};
use yarnflow_jobmaster::{CheckpointStats, CompletedCheckpoint, JobReport};

use super::JobView;

/// Brings `view` up to date, short of the job's end, which shows only once it is published.
pub(super) fn report(view: &mut JobView, report: JobReport) {
    if !report.status.is_terminal() {
        view.set_status(report.status);
    }
    let tasks = report.tasks();
    view.tasks = TaskCounts { total: tasks.total(), running: tasks.running + tasks.exhausted };
    view.restarts = report.restarts;
    view.dropped_earlier = report.checkpoints.dropped_earlier;
    view.failures.observe(&report);
    view.checkpoints = checkpoints(report.checkpoints);
}

fn checkpoints(stats: CheckpointStats) -> Checkpoints {
    let in_progress = u64::from(stats.in_progress.is_some());
    let stored = |checkpoint: CompletedCheckpoint| StoredCheckpoint {
        id: checkpoint.id,
        external_path: checkpoint.directory,
    };
    Checkpoints {
        counts: CheckpointCounts {
            restored: stats.restored,
            total: in_progress + stats.completed + stats.failed,
            in_progress,
            completed: stats.completed,
            failed: stats.failed,
        },
        latest: LatestCheckpoints {
            completed: stats.latest.map(stored),
            savepoint: stats.latest_savepoint.map(stored),
            restored: stats.restored_from.map(|checkpoint| StoredCheckpoint {
                id: checkpoint.id,
                external_path: checkpoint.directory.to_string(),
            }),
        },
    }
}
