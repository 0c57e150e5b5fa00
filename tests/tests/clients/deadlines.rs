//! Deployments that wait, and networks that fail them.

use std::time::Duration;

use yarnflow_client::{ErrorKind, Event, JobStatus};
use yarnflow_testbed::{Signal, wait_for};
use yarnflow_tests::Launch;

use crate::clients::relay::{Fault, Relay};
use crate::clients::scene::{Scene, application_of, endless, observe};

/// With the master's 256 MB, all that the queue `etl` may hold.
const WHOLE_QUEUE: &str = "3840m";

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the testbed"]
async fn a_deployment_in_a_full_queue_is_withdrawn_at_its_deadline_a_signal_or_a_drop() {
    let scene = Scene::new("full-queue");
    let (client, queued) = (scene.client(), endless().queue("etl"));
    let filler = queued.clone().set("yarnflow.single-container", "true");
    let filler =
        client.deploy(filler.set("taskmanager.memory.process.size", WHOLE_QUEUE)).await.unwrap();

    let late = client.deploy(queued.clone().deployment_timeout(Duration::from_secs(10)));
    let interrupted = scene.command(Launch::test_job("endless")).option("--queue=etl").spawn();
    let mut dropped = client.deploy(queued);

    while !matches!(dropped.next_event().await.unwrap(), Event::Waiting { .. }) {}
    drop(dropped);
    interrupted.wait_for_output("YARN: ");
    interrupted.signal(Signal::INT);
    let _interrupted = interrupted.wait().exited_with(130);
    let error = late.await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::DeadlineExceeded, "{error:?}");
    assert!(error.to_string().contains("YARN's reason: "), "{error}");
    client.settled().await.unwrap();

    let applications = scene.applications();
    assert_eq!((applications.len(), &applications[0].id), (4, &application_of(&filler)));
    for withdrawn in &applications[1..] {
        assert_eq!(withdrawn.state, "KILLED");
        assert!(!scene.bed.hdfs().exists(&scene.staging(&withdrawn.id)));
        assert!(scene.bed.containers(&withdrawn.id).is_empty());
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the testbed"]
async fn a_lost_submit_reply_starts_one_copy_and_a_job_out_of_reach_has_not_failed() {
    let mut scene = Scene::new("lost-reply");
    let relay = Relay::join(&mut scene);
    relay.set(Some(Fault::LoseSubmitReply));
    let (job, _) = observe(scene.client().deploy(endless())).await;
    let job = job.unwrap();
    assert_eq!((relay.fired(), scene.applications().len()), (1, 1));

    let stranger = scene.client().attach(job.application_id().unwrap()).await.unwrap();
    relay.set(Some(Fault::Unreachable));
    let error = stranger.status().await.unwrap_err();
    assert!(error.is_retryable() && error.to_string().contains("is unknown"), "{error:?}");
    assert!(!job.status().await.unwrap().is_terminal(), "a known master answers without YARN");

    let before = relay.fired();
    let waiting = tokio::spawn(async move { stranger.wait().await });
    wait_for("the wait to find YARN away", || (relay.fired() > before).then_some(()));
    relay.set(None);
    assert_eq!(job.cancel().await.unwrap().status(), JobStatus::Canceled);
    assert_eq!(waiting.await.unwrap().unwrap().status(), JobStatus::Canceled);
}
