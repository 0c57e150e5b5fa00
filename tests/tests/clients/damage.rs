//! Jobs whose files or workers are gone, or whose directories refuse them.

use futures::StreamExt;
use yarnflow_client::{ErrorKind, JobStatus, Result};
use yarnflow_testbed::Signal;
use yarnflow_tests::assert_ledger_so_far;

use crate::clients::promises::checkpointed;
use crate::clients::scene::{Scene, application_of, running};

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the testbed"]
async fn a_job_without_its_staging_directory_is_seen_stopped_and_cancelled() -> Result<()> {
    let mut scene = Scene::with_own_user("unstaged");
    scene.set("execution.checkpointing.dir", scene.url("checkpoints"));
    let (client, mut job) = (scene.client(), scene.ledger_job(1 << 20, 50));
    for stops in [true, false] {
        let deployed = client.deploy(job.clone()).await?;
        checkpointed(&deployed).await?;
        scene.bed.hdfs().remove(&scene.staging(&application_of(&deployed)));

        let attached = client.attach(deployed.application_id().unwrap()).await?;
        assert_eq!((attached.job_id(), attached.status().await?), (None, JobStatus::Running));
        if stops {
            job = job.restore_from(attached.stop(Some(&scene.url("savepoints"))).await?.unwrap());
        } else {
            assert_eq!(attached.cancel().await?.status(), JobStatus::Canceled);
        }
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the testbed"]
async fn a_refused_drain_has_no_effect_and_a_job_at_its_quota_can_be_cancelled() -> Result<()> {
    let scene = Scene::with_own_user("quota");
    let (client, hdfs) = (scene.client(), scene.bed.hdfs());
    let job = scene
        .ledger_job(1 << 20, 50)
        .set("execution.checkpointing.tolerable-failed-checkpoints", "1000");
    let job = client.deploy(job).await?;
    checkpointed(&job).await?;

    hdfs.create_dir(&scene.path("closed"));
    let refusal = job.drain(Some(&scene.url("closed"))).await.unwrap_err();
    assert_eq!((refusal.kind(), refusal.is_retryable()), (ErrorKind::PermissionDenied, false));
    scene.wait_for_a_commit();
    assert_eq!(job.metrics().await?.restarts, 0);

    scene.bed.administer("dfsadmin", &["-setQuota", "1", &scene.path("")]);
    let refusal = client.deploy(scene.ledger_job(1, 1)).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::QuotaExceeded, "{refusal:?}");
    assert_eq!(job.cancel().await?.status(), JobStatus::Canceled);
    assert_eq!(
        scene.bed.yarn().application(application_of(&job)).state,
        "FINISHED",
        "no kill was needed"
    );
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the testbed"]
async fn a_savepoint_and_a_stop_wait_for_a_job_that_restarts() -> Result<()> {
    let scene = Scene::new("restarting");
    let job = scene.ledger_job(1 << 20, 50).set("restart-strategy.type", "fixed-delay");
    let job = job.set("restart-strategy.fixed-delay.attempts", "2");
    let job = scene.client().deploy(job.set("restart-strategy.fixed-delay.delay", "2s")).await?;
    let directory = scene.url("savepoints");
    let restart = async || {
        running(&job).await;
        scene.process(&application_of(&job), "taskexecutor").signal(Signal::KILL);
        job.statuses().any(async |it| matches!(it, Ok(JobStatus::Restarting))).await
    };

    assert!(restart().await);
    assert!(job.savepoint(Some(&directory)).await?.starts_with(&directory));
    assert!(restart().await);
    assert!(job.stop(Some(&directory)).await?.is_some());
    assert_ledger_so_far(&scene.output());
    Ok(())
}
