//! Deployments that are dropped and repeated.

use yarnflow_client::testing::{FakeCluster, Operation};
use yarnflow_client::{Deployment, ErrorKind, Event, Job, JobStatus, Result, Start};

use crate::clients::promises::checkpointed;
use crate::clients::scene::{Scene, endless, observe, running};

async fn until(deployment: &mut Deployment, is_awaited: impl Fn(&Event) -> bool) {
    while !is_awaited(&deployment.next_event().await.expect("the deployment goes on")) {}
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the testbed"]
async fn a_repeated_deployment_runs_whether_the_first_is_undone_before_or_after_it_attaches()
-> Result<()> {
    let scene = Scene::new("repeated");
    let (client, job) = (scene.client(), endless().key(&scene.name).start(Start::Discard));
    for is_undone_first in [true, false] {
        let mut first = client.deploy(job.clone());
        until(&mut first, |event| matches!(event, Event::Submitted { .. })).await;
        let second = if is_undone_first {
            drop(first);
            client.deploy(job.clone())
        } else {
            let mut second = client.deploy(job.clone());
            until(&mut second, |event| matches!(event, Event::Attached { .. })).await;
            first.abort().await?;
            second
        };
        let second = second.await?;
        client.settled().await?;
        running(&second).await;
        assert_eq!(second.cancel().await?.status(), JobStatus::Canceled);
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the testbed"]
async fn a_key_remembers_the_savepoint_that_its_job_has_started_from() -> Result<()> {
    let scene = Scene::new("origin");
    let client = scene.client();
    let job = scene.ledger_job(1 << 20, 50);
    let first = client.deploy(job.clone()).await?;
    checkpointed(&first).await?;
    let savepoint = first.stop(Some(&scene.url("savepoints"))).await?.unwrap();

    // Only this job has the staging directory, and only YARN can tell a client of it.
    let job = job.key(&scene.name).set("execution.checkpointing.interval", "1h");
    let job = job.set("yarn.staging-directory", scene.url("Staging Area"));
    let second = client.deploy(job.clone().restore_from(&savepoint)).await?;
    running(&second).await;
    assert_eq!(client.attach_key(&scene.name).await?.job_id(), second.job_id());
    assert_eq!(second.cancel().await?.status(), JobStatus::Canceled);

    let (third, events) = observe(client.deploy(job.resume(true))).await;
    let resumes =
        |it: &Event| matches!(it, Event::Resuming { checkpoint, .. } if *checkpoint == savepoint);
    assert!(events.iter().any(resumes), "{events:?}");
    let third = third?;
    running(&third).await;
    assert_eq!(third.checkpoints().await?.restored, Some(savepoint));
    third.cancel().await.map(drop)
}

#[test]
#[ignore = "needs the testbed"]
fn a_command_with_a_request_id_gives_the_first_jobs_result() {
    let scene = Scene::new("request");
    let run = |id: &str| {
        let run = scene
            .command(yarnflow_tests::Launch::yarnflow("run"))
            .option("--request-id")
            .option(id);
        run.arg(yarnflow_testbed::binary("ledger"))
            .args(["--count=5", "--rate=1000", "--output", &scene.url("out")])
            .run()
    };
    let _first = run(&scene.name).succeeded();
    assert!(run(&scene.name).succeeded().stdout().contains("runs under the request id"));
    assert_eq!((scene.applications().len(), scene.output().len()), (1, 5));
}

#[tokio::test]
async fn an_undo_that_fails_is_returned_once() {
    let cluster = FakeCluster::new();
    let client = cluster.client();
    cluster.set_queue_full(true);
    let mut deployment = client.deploy(Job::new("job"));
    until(&mut deployment, |event| matches!(event, Event::Waiting { .. })).await;
    cluster.fail_next(Operation::Kill, ErrorKind::Unreachable);
    drop(deployment);
    assert_eq!(client.settled().await.unwrap_err().kind(), ErrorKind::InDoubt);
    client.settled().await.unwrap();
}
