use std::collections::BTreeSet;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use yarnflow_client::{Client, ClientBuilder, JobHandle, JobStatus, Result, Target};
use yarnflow_testbed::Options;

use crate::commands::embedding::{endless, running};

const JOBS: usize = 50;

#[tokio::test]
#[ignore = "needs the built executables"]
async fn one_thread_drives_fifty_jobs_at_once() -> Result<()> {
    let client = patient().build()?;
    let deployments = (0..JOBS).map(|_| async { client.deploy(endless()).await });
    let jobs = try_join_all(deployments).await?;
    all_run(&jobs).await?;
    cancel_all(&jobs).await
}

#[tokio::test]
#[ignore = "needs Java and the built executables"]
async fn one_thread_drives_fifty_jobs_on_yarn_at_once() -> Result<()> {
    let settings = [("yarn.scheduler.minimum-allocation-mb".into(), "256".into())].into();
    let bed = Options { settings, ..Options::default() }.start_temporary().unwrap();
    let client = patient().hadoop_conf_dir(bed.conf_dir()).user(bed.user()).build()?;
    let job = endless()
        .target(Target::YarnPerJob)
        .set("yarnflow.single-container", "true")
        .set("execution.checkpointing.externalized-checkpoint-retention", "DELETE_ON_CANCELLATION")
        .set("jobmanager.memory.process.size", "128m")
        .set("taskmanager.memory.process.size", "128m");

    // The first uploads the executable for all. The rest come as fast as YARN takes them on two cores.
    let deploy = || async { client.deploy(job.clone()).await };
    let mut jobs = vec![deploy().await?];
    let others = stream::iter(1..JOBS).map(|_| deploy()).buffer_unordered(10);
    jobs.extend(others.try_collect::<Vec<_>>().await?);
    all_run(&jobs).await?;
    assert_eq!(client.list().await?.len(), JOBS);
    cancel_all(&jobs).await?;

    assert_eq!(client.list().await?, []);
    let left = bed.hdfs().files_under(&format!("{}/.yarnflow", bed.hdfs().home()));
    assert_eq!(left.len(), 1, "only the shared executable should stay: {left:?}");
    Ok(())
}

/// 150 processes start at once, perhaps on two cores.
fn patient() -> ClientBuilder {
    let keys = ["client.timeout", "heartbeat.timeout", "pekko.ask.timeout"].into_iter();
    keys.fold(Client::builder(), |it, key| it.set(key, "3min"))
}

async fn all_run(jobs: &[JobHandle]) -> Result<()> {
    try_join_all(jobs.iter().map(running)).await?;
    assert_eq!(BTreeSet::from_iter(jobs.iter().map(JobHandle::job_id)).len(), JOBS);
    assert_eq!(try_join_all(jobs.iter().map(JobHandle::status)).await?, [JobStatus::Running; JOBS]);
    Ok(())
}

async fn cancel_all(jobs: &[JobHandle]) -> Result<()> {
    let results = try_join_all(jobs.iter().map(JobHandle::cancel)).await?;
    assert!(results.iter().all(|result| result.status() == JobStatus::Canceled), "{results:?}");
    Ok(())
}
