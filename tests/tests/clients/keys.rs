//! One job for each key.

use yarnflow_client::{ErrorKind, Event, JobStatus};

use crate::scene::{Scene, endless, observe};

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the testbed"]
async fn a_key_finds_its_users_job_while_it_runs_and_after() {
    let scene = Scene::new("by-key");
    let (client, key) = (scene.client(), scene.name.as_str());
    assert_eq!(client.attach_key(key).await.unwrap_err().kind(), ErrorKind::NotFound);
    let job = client.deploy(endless().key(key)).await.unwrap();
    let id = job.application_id().unwrap();

    let listed = client.list().await.unwrap().into_iter().find(|job| job.application_id == id);
    let listed = listed.unwrap();
    assert_eq!((listed.key.as_deref(), listed.status), (Some(key), JobStatus::Running));
    assert_eq!(client.attach_key(&key.to_uppercase()).await.unwrap().job_id(), job.job_id());
    let other_user = scene.builder().user("somebody-else").build().unwrap();
    assert_eq!(other_user.attach_key(key).await.unwrap_err().kind(), ErrorKind::NotFound);

    let mut abandoned = client.deploy(endless().key(key));
    while !matches!(abandoned.next_event().await.unwrap(), Event::Attached { .. }) {}
    abandoned.abort().await.unwrap();
    let (second, events) = observe(client.deploy(endless().key(key))).await;
    let second = second.unwrap();
    assert_eq!((second.application_id(), second.job_id()), (Some(id), job.job_id()));
    assert!(!events.iter().any(|event| matches!(event, Event::Created { .. })), "{events:?}");

    assert_eq!(second.cancel().await.unwrap().status(), JobStatus::Canceled);
    assert_eq!(client.attach_key(key).await.unwrap().status().await.unwrap(), JobStatus::Canceled);
    assert!(client.list().await.unwrap().iter().all(|job| job.application_id != id));
    assert!(client.list_all().await.unwrap().iter().any(|job| job.application_id == id));
}
