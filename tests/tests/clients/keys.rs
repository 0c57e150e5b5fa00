//! One job for each key.

use yarnflow_client::{ErrorKind, Event, JobStatus};
use yarnflow_testbed::{Signal, wait_for};
use yarnflow_tests::{Launch, Run, assert_ledger_is_exact};

use crate::clients::relay::{Fault, Relay};
use crate::clients::scene::{Scene, endless, observe};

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

/// What a scheduler would take for application ids in all that a command printed.
fn ids_in(run: &Run) -> Vec<String> {
    let output = run.to_string();
    let words = output.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let is_id = |word: &&str| word.parse::<yarnflow_client::ApplicationId>().is_ok();
    let mut ids: Vec<_> = words.filter(is_id).map(String::from).collect();
    ids.dedup();
    ids
}

#[test]
#[ignore = "needs the testbed"]
fn two_submissions_at_once_run_one_copy_and_print_only_their_own_ids() {
    let mut scene = Scene::new("race");
    let relay = Relay::join(&mut scene);
    relay.set(Some(Fault::Gather(2)));
    let both = [(); 2].map(|()| scene.ledger(2000, 1000).spawn());
    let both = both.map(|run| run.wait().succeeded());

    assert_ledger_is_exact(&scene.output(), 2000);
    let [application] = &scene.applications()[..] else { panic!("not one application") };
    for run in &both {
        let own = run.application_id();
        assert_eq!(ids_in(run), std::slice::from_ref(&own), "{}", **run);
        assert_eq!(run.stdout().contains("Attaching to"), own != application.id);
        assert!(!scene.bed.hdfs().exists(&scene.staging(&own)));
    }
    assert_ne!(both[0].application_id(), both[1].application_id());
}

#[test]
#[ignore = "needs the testbed"]
fn a_crashed_client_does_not_keep_its_key_and_a_follower_never_names_the_application() {
    let mut scene = Scene::new("crashed-claim");
    scene.set("yarnflow.job-key", scene.name.clone());
    let relay = Relay::join(&mut scene);
    let submit = || scene.command(Launch::test_job("endless"));
    relay.set(Some(Fault::SwallowSubmissions));
    let crashed = submit().spawn();
    wait_for("the submission to vanish", || (relay.fired() > 0).then_some(()));
    crashed.signal(Signal::KILL);
    let crashed = crashed.wait();
    relay.set(None);

    let successor = submit().set("client.timeout", "10s").spawn();
    let job_id = successor.job_id();
    scene.bed.hdfs().remove(&scene.staging(&crashed.application_id()));

    let follower = submit().spawn();
    assert_eq!(follower.job_id(), job_id);
    follower.signal(Signal::INT);
    let follower = follower.wait().exited_with(130);
    assert!(follower.stderr().contains("attach") && follower.stderr().contains("--job-key="));
    let scripted = submit().option("--json").option("-d").run().succeeded();
    assert!(ids_in(&follower).is_empty() && ids_in(&scripted).is_empty());

    let cancel = scene.command(Launch::yarnflow("cancel")).args(["--job-key", &scene.name]);
    assert!(cancel.run().succeeded().stdout().contains(&format!("Cancelled job {job_id}")));
    assert_eq!(scene.applications().len(), 1);
}
