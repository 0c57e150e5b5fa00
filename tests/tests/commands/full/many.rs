use std::collections::BTreeSet;

use futures::future::try_join_all;
use yarnflow_client::{Client, JobHandle, JobStatus, Result};

use crate::embedding::{endless, running};

#[tokio::test]
#[ignore = "needs the built executables"]
async fn one_thread_drives_fifty_jobs_at_once() -> Result<()> {
    // 150 processes start at once, perhaps on two cores.
    let patient = ["client.timeout", "heartbeat.timeout", "pekko.ask.timeout"].into_iter();
    let client = patient.fold(Client::builder(), |it, key| it.set(key, "3min")).build()?;
    let deployments = (0..50).map(|_| client.deploy(endless()).into_future());
    let jobs = try_join_all(deployments).await?;
    try_join_all(jobs.iter().map(running)).await?;

    assert_eq!(BTreeSet::from_iter(jobs.iter().map(JobHandle::job_id)).len(), 50);
    let statuses = try_join_all(jobs.iter().map(JobHandle::status)).await?;
    assert_eq!(statuses, [JobStatus::Running; 50]);
    let results = try_join_all(jobs.iter().map(JobHandle::cancel)).await?;
    assert!(results.iter().all(|result| result.status() == JobStatus::Canceled));
    Ok(())
}
