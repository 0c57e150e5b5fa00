//! A handle outlives its job's master.

use yarnflow_client::JobStatus;
use yarnflow_testbed::Signal;

use crate::clients::scene::{Scene, application_of, endless, running};

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the testbed"]
async fn the_same_handle_and_job_id_work_under_the_next_master() {
    let scene = Scene::new("following");
    let client = scene.client();
    let job = client.deploy(endless().set("execution.checkpointing.interval", "1s")).await.unwrap();
    let waiting = tokio::spawn({
        let job = job.clone();
        async move { job.wait().await }
    });
    running(&job).await;
    let id = application_of(&job);
    let first = scene.process(&id, "entrypoint");

    first.signal(Signal::KILL);

    running(&job).await;
    assert_ne!(scene.process(&id, "entrypoint").container, first.container);
    assert_eq!(client.attach(id.parse().unwrap()).await.unwrap().job_id(), job.job_id());
    let savepoint = job.savepoint(Some(&scene.url("savepoints"))).await.unwrap();
    assert!(savepoint.starts_with(&scene.url("savepoints")), "{savepoint}");
    assert!(!waiting.is_finished());
    assert_eq!(job.cancel().await.unwrap().status(), JobStatus::Canceled);
    assert_eq!(waiting.await.unwrap().unwrap().status(), JobStatus::Canceled);
}
