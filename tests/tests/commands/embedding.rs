use std::env;

use futures::{FutureExt, TryStreamExt};
use yarnflow_client::{Client, Event, Job, JobHandle, JobStatus, Result, Target, Upgrade};
use yarnflow_testbed::{Testbed, binary, unique_name};

use crate::commands::support::Named;

pub(crate) fn endless() -> Job {
    Job::new(binary("test-jobs")).select("endless").set("taskmanager.memory.process.size", "256m")
}

pub(crate) async fn running(job: &JobHandle) -> Result<()> {
    let mut statuses = job.statuses();
    while let Some(status) = statuses.try_next().await? {
        if status == JobStatus::Running {
            return Ok(());
        }
    }
    panic!("the job {}", job.wait().await?)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the testbed"]
async fn two_clients_act_as_two_users_and_leave_the_process_alone() -> Result<()> {
    let bed = Testbed::from_env();
    let environment: Vec<_> = env::vars_os().collect();
    let named = Named(&bed, unique_name("tenant"));
    let act = async |user: String| {
        let home = format!("/user/{user}");
        bed.hdfs().create_dir(&home);
        bed.hdfs().set_owner(&home, &user);
        let client = Client::builder().hadoop_conf_dir(bed.conf_dir()).user(&user).build()?;
        let job = endless().target(Target::YarnPerJob).set("pipeline.name", &named.1);
        let id = client.deploy(job).await?.application_id().unwrap();

        assert_eq!(bed.yarn().application(id).user, user);
        assert_eq!(bed.hdfs().status(&format!("{home}/.yarnflow/{id}")).unwrap().owner, user);
        assert!(client.list().await?.iter().map(|job| job.application_id).eq([id]));
        assert_eq!(client.attach(id).await?.cancel().await?.status(), JobStatus::Canceled);
        Result::<()>::Ok(())
    };
    tokio::try_join!(act(unique_name("ann")), act(unique_name("bob")))?;

    assert!(env::vars_os().eq(environment));
    assert!(!tracing::dispatcher::has_been_set());
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the testbed"]
async fn dropped_futures_leave_a_running_job_as_it_was() -> Result<()> {
    let bed = Testbed::from_env();
    let named = Named(&bed, unique_name("dropped"));
    let savepoints = bed.hdfs().unique_path("dropped");
    bed.hdfs().create_dir(&savepoints);
    let client = Client::builder().hadoop_conf_dir(bed.conf_dir()).user(bed.user());
    let client = client.set("state.savepoints.dir", bed.hdfs().url(&savepoints)).build()?;
    let job = endless().target(Target::YarnPerJob).set("pipeline.name", &named.1);
    let job = client.deploy(job).await?;
    running(&job).await?;

    assert!(job.wait().now_or_never().is_none());
    // These are dropped after one poll too, unless the runtime's other threads have answered by then.
    job.diagnose().now_or_never().transpose()?;
    job.follow_logs().try_next().now_or_never().transpose()?;
    drop(job.clone());
    // Once its task has asked for the trial's savepoint, the upgrade has something to undo.
    let mut upgrading = job.upgrade(Upgrade::new().parallelism(2));
    while !matches!(upgrading.next_event().await.expect("it goes on"), Event::CheckingState { .. })
    {
    }
    drop(upgrading);
    client.settled().await.unwrap();

    assert_eq!(named.only_live(), job.application_id().unwrap().to_string());
    assert_eq!(bed.hdfs().list(&savepoints).len(), 0);
    assert!(job.stop(None).await?.is_some());
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the testbed"]
async fn of_two_upgrades_at_once_only_one_starts_a_job() -> Result<()> {
    let bed = Testbed::from_env();
    let named = Named(&bed, unique_name("contested"));
    let savepoints = bed.hdfs().url(&bed.hdfs().unique_path("contested"));
    let client = Client::builder().hadoop_conf_dir(bed.conf_dir()).user(bed.user()).build()?;
    let job = endless().target(Target::YarnPerJob).set("pipeline.name", &named.1);
    let job = client.deploy(job).await?;
    running(&job).await?;

    let upgrade = || job.upgrade(Upgrade::new().savepoint_directory(&savepoints)).into_future();
    let winner = match tokio::join!(upgrade(), upgrade()) {
        (Ok(winner), Err(_)) | (Err(_), Ok(winner)) => winner,
        both => panic!("{both:?}"),
    };
    assert_eq!(named.only_live(), winner.job.application_id().unwrap().to_string());
    Ok(())
}
