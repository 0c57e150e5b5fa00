//! What is left when jobs end, and what a sweep takes of it.

use yarnflow_client::{Client, ErrorKind, GarbageKind, Job, JobStatus, Target};
use yarnflow_testbed::{Signal, binary, wait_for};
use yarnflow_tests::Launch;

use crate::clients::relay::{Fault, Relay};
use crate::clients::scene::{Scene, application_of, endless, running};

fn ledger(scene: &Scene, count: u64, output: &str) -> Job {
    Job::new(binary("ledger"))
        .args([format!("--count={count}"), "--rate=50".into(), format!("--output={output}")])
        .target(Target::YarnPerJob)
        .set("execution.checkpointing.dir", scene.url("checkpoints"))
}

/// The sorted kinds and file names in the output of `gc`.
fn sweep(scene: &Scene, options: &[&str], verb: &str) -> Vec<String> {
    let output = scene.command(Launch::yarnflow("gc")).args(options).run().succeeded().stdout();
    let entries = output.lines().filter_map(|line| line.strip_prefix(verb)?.split_once(' '));
    let mut entries: Vec<_> = entries
        .map(|(kind, url)| format!("{kind} {}", url.rsplit('/').next().unwrap_or_default()))
        .collect();
    entries.sort();
    entries
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the testbed"]
async fn a_sweep_takes_what_dead_applications_left_and_nothing_that_is_in_use() {
    let mut scene = Scene::with_own_user("gc");
    scene.set("execution.checkpointing.dir", scene.url("checkpoints"));
    let direct = scene.builder().set("yarnflow.gc.min-age", "0s").build().unwrap();
    let relay = Relay::join(&mut scene);
    let (client, hdfs) = (scene.client(), scene.bed.hdfs());
    let often = |job: Job| job.set("execution.checkpointing.interval", "500ms");

    // Nobody waits for these two, so only their masters can clean up.
    let finished = client.deploy(ledger(&scene, 1, &scene.url("short")).key("spent"));
    let failed = client.deploy(ledger(&scene, 1, &hdfs.url("/not-this-users")));
    for (job, status) in [(finished, "SUCCEEDED"), (failed, "FAILED")] {
        let id = application_of(&job.await.unwrap());
        assert_eq!(scene.bed.yarn().wait_until_ended(&id).final_status, status);
        wait_for("staging to go", || (!hdfs.exists(&scene.staging(&id))).then_some(()));
    }
    let live = client.deploy(often(endless()));
    let killed = client.deploy(often(ledger(&scene, 1 << 20, &scene.url("out"))).key("resumable"));
    let (live, killed) = (live.await.unwrap(), application_of(&killed.await.unwrap()));
    scene.wait_for_a_commit();
    scene.bed.yarn().kill(&killed);

    relay.set(Some(Fault::SwallowSubmissions));
    let crashed = scene.command(Launch::test_job("endless")).spawn();
    wait_for("the submission to vanish", || (relay.fired() > 0).then_some(()));
    crashed.signal(Signal::KILL);
    let crashed = crashed.application_id();
    let torn = "application_1_0001";
    hdfs.put(&format!("{}/config.json", scene.staging(torn)), "{\"half");
    hdfs.set_owner(&scene.staging(torn), &scene.name);

    relay.set(Some(Fault::Unreachable));
    assert_eq!(client.gc().await.unwrap_err().kind(), ErrorKind::Unreachable);
    relay.set(None);
    // To a client with another ResourceManager's address, the upload may be another cluster's job.
    let elsewhere = direct.gc_dry_run().await.unwrap();
    assert!(elsewhere.iter().any(|it| it.kind == GarbageKind::Staging), "{elsewhere:?}");
    assert!(elsewhere.iter().all(|it| !it.path.ends_with(&crashed)), "{elsewhere:?}");

    let older = scene.path(&format!("checkpoints/keys-{}/spent/checkpoints", scene.name));
    hdfs.put(&format!("{older}/chk-1/_metadata"), "what `-s` could still start from");
    hdfs.set_owner(&older, &scene.name);
    hdfs.set_owner(&format!("{older}/chk-1"), &scene.name);
    assert!(direct.gc_dry_run().await.unwrap().iter().all(|it| it.kind != GarbageKind::Key));
    hdfs.remove(&older);

    let everything = sweep(&scene, &["--dry-run", "--min-age=0s"], "Would remove ");
    let staging = [&killed, &crashed, torn].map(|id| format!("staging {id}"));
    assert!(everything[0].starts_with("executable ") && everything[1] == "key spent");
    assert_eq!(everything[2..], staging);
    assert_eq!(sweep(&scene, &[], "Removed "), staging[..1], "an upload may still be going on");

    running(&live).await;
    scene.process(&application_of(&live), "entrypoint").signal(Signal::KILL);
    let rest: Vec<_> = everything.into_iter().filter(|entry| *entry != staging[0]).collect();
    assert_eq!(sweep(&scene, &["--min-age=0s"], "Removed "), rest);
    assert!(sweep(&scene, &["--min-age=0s"], "Removed ").is_empty());
    running(&live).await;
    assert_eq!(live.cancel().await.unwrap().status(), JobStatus::Canceled);

    assert_eq!(direct.gc().await.unwrap().len(), 1, "the last executable");
    assert!(hdfs.files_under(&scene.path(".yarnflow")).is_empty());
    assert!(!hdfs.exists(&scene.path(&format!("checkpoints/{crashed}"))));
    let keys = hdfs.list(&scene.path(&format!("checkpoints/keys-{}", scene.name)));
    assert!(keys.iter().map(|key| key.name()).eq(["resumable"]));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the testbed"]
async fn the_checkpoint_of_a_cancelled_job_is_private_and_expires_unless_it_is_in_use() {
    let scene = Scene::with_own_user("kept");
    let (client, hdfs) = (scene.client(), scene.bed.hdfs());
    let impatient = scene.builder().set("yarnflow.gc.checkpoint-age", "0s").build().unwrap();
    let expired = async |client: &Client| {
        let garbage = client.gc().await.unwrap().into_iter();
        garbage.filter(|it| it.kind == GarbageKind::Checkpoints).count()
    };
    let job = Job::new(binary("ledger"))
        .args(["--count=1000000", "--rate=50", &format!("--output={}", scene.url("out"))])
        .target(Target::YarnPerJob)
        .set("execution.checkpointing.interval", "500ms");

    let first = client.deploy(job.clone()).await.unwrap();
    scene.wait_for_a_commit();
    assert_eq!(expired(&impatient).await, 0, "its job runs");
    let result = first.cancel().await.unwrap();
    let checkpoint = result.checkpoint().expect("a kept checkpoint");
    let kept = scene.path(&format!(".yarnflow/checkpoints-{}", scene.name));
    assert!(checkpoint.contains(&kept), "{checkpoint}");
    let files = hdfs.files_under(&kept);
    assert!(!files.is_empty() && files.iter().all(|file| file.permission == 0o600), "{files:?}");
    scene.bed.yarn().wait_until_ended(application_of(&first));
    assert_eq!(expired(&client).await, 0, "it is new");

    let second = client.deploy(job.set("execution.state-recovery.path", checkpoint)).await.unwrap();
    running(&second).await;
    assert_eq!(expired(&impatient).await, 0, "a job has started from it");
    assert_eq!(second.cancel().await.unwrap().status(), JobStatus::Canceled);
    scene.bed.yarn().wait_until_ended(application_of(&second));
    assert_ne!(expired(&impatient).await, 0);
    assert!(hdfs.files_under(&kept).is_empty());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the testbed"]
async fn a_request_id_outlives_sweeps_until_it_expires() {
    let mut scene = Scene::with_own_user("remembered");
    scene.set("yarnflow.gc.min-age", "0s");
    let client = scene.client();
    let impatient = scene.builder().set("yarnflow.gc.checkpoint-age", "0s").build().unwrap();
    let swept = async |client: &Client| {
        let kinds = client.gc().await.unwrap().into_iter().map(|it| it.kind);
        Vec::from_iter(kinds.filter(|it| matches!(it, GarbageKind::Key | GarbageKind::Request)))
    };
    for (key, kind) in [(Some("report"), GarbageKind::Key), (None, GarbageKind::Request)] {
        scene.bed.hdfs().remove(&scene.path("out"));
        let job =
            key.into_iter().fold(scene.ledger_job(1, 50), Job::key).request_id(format!("{kind:?}"));
        let first = client.deploy(job.clone()).await.unwrap();
        scene.bed.yarn().wait_until_ended(application_of(&first));

        assert_eq!(swept(&client).await, []);
        assert_eq!(client.deploy(job).await.unwrap().application_id(), first.application_id());
        assert_eq!(swept(&impatient).await, [kind]);
    }
}
