//! What `check` passes, starts.

use yarnflow_client::{ErrorKind, Job, Result, Start, Target};
use yarnflow_testbed::binary;

use crate::clients::scene::Scene;

#[tokio::test]
#[ignore = "needs the testbed"]
async fn a_job_whose_files_would_fail_it_is_refused_and_one_that_passes_runs() -> Result<()> {
    let scene = Scene::with_own_user("checked");
    let (client, hdfs) = (scene.client(), scene.bed.hdfs());
    hdfs.put(&scene.path("in/words.txt"), "to be\n");
    hdfs.put(&scene.path("full/deep/old.txt"), "old");
    hdfs.set_owner(&scene.path("full"), &scene.name);
    hdfs.create_dir(&scene.path("closed"));
    let job = |input: &str, output: &str| {
        let args = ["--input", &scene.url(input), "--output", &scene.url(output)];
        Job::new(binary("wordcount")).args(args).target(Target::YarnPerJob)
    };
    let closed = |key| job("in", "out").set(key, scene.url("closed/deep"));

    for (job, kind, named) in [
        (job("absent", "out"), ErrorKind::NotFound, "absent"),
        (job("in/*.csv", "out"), ErrorKind::NotFound, "*.csv"),
        (job("in", "full"), ErrorKind::Conflict, "old.txt"),
        (job("in", "closed/out"), ErrorKind::PermissionDenied, "closed"),
        (closed("execution.checkpointing.dir"), ErrorKind::PermissionDenied, "closed"),
        (closed("execution.checkpointing.savepoint-dir"), ErrorKind::PermissionDenied, "closed"),
    ] {
        let refusal = client.check(&job).await.unwrap_err();
        assert!(refusal.kind() == kind && format!("{refusal:#}").contains(named), "{refusal:?}");
    }

    hdfs.create_dir(&scene.staging(&format!("keys-{}/emptied/checkpoints", scene.name)));
    for directory in [".yarnflow".into(), format!(".yarnflow/keys-{}", scene.name)] {
        hdfs.set_owner(&scene.path(&directory), &scene.name);
        hdfs.set_permission(&scene.path(&directory), 0o700);
    }
    let emptied = job("in", "out").key("emptied").start(Start::Discard);
    assert_eq!(client.check(&emptied).await.unwrap_err().kind(), ErrorKind::StateLost);
    assert_eq!(client.deploy(emptied).await.unwrap_err().kind(), ErrorKind::StateLost);

    let good = job("in/*.txt", "out/new");
    assert_eq!(client.check(&good).await?.warnings(), [""; 0]);
    assert!(!hdfs.exists(&scene.path("out")));
    assert!(client.deploy(good).await?.wait().await?.is_success());
    Ok(())
}
