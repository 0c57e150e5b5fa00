//! Jobs whose code does not run on the client's machine, or is not there.

use std::fs;

use tempfile::TempDir;
use yarnflow_client::{ErrorKind, Job, Plan, Result, Target};
use yarnflow_testbed::binary;
use yarnflow_tests::{assert_ledger_is_exact, hdfs_lines};

use crate::clients::scene::Scene;

#[tokio::test]
#[ignore = "needs the testbed"]
async fn an_executable_on_hdfs_is_planned_in_a_wrapper_and_deployed_from_its_stored_plan()
-> Result<()> {
    let (scene, directory) = (Scene::new("planned"), TempDir::new().unwrap());
    scene.bed.hdfs().put(&scene.path("apps/ledger"), fs::read(binary("ledger")).unwrap());
    let job = Job::new(scene.url("apps/ledger")).target(Target::YarnPerJob);
    let job = job.args(["--count=5", "--rate=1000", "--output", &scene.url("out")]);

    let runs = directory.path().join("runs");
    let wrapper = ["sh", "-c", r#"echo "$1" >> "$0"; exec "$@""#, runs.to_str().unwrap()];
    let client = scene.builder().planner_wrapper(wrapper).build()?;
    let stored = serde_json::to_string(&client.plan(&job).await?).unwrap();
    let plan: Plan = serde_json::from_str(&stored).unwrap();
    assert_eq!(plan.name(), "ledger");

    let job = job.plan(plan);
    assert_eq!(
        client.deploy(job.clone().parallelism(2)).await.unwrap_err().kind(),
        ErrorKind::Configuration
    );
    let mut names = Vec::new();
    for _ in 0..2 {
        scene.bed.hdfs().remove(&scene.path("out"));
        client.check(&job).await?;
        let deployed = client.deploy(job.clone()).await?;
        assert!(deployed.wait().await?.is_success());
        assert_ledger_is_exact(&hdfs_lines(&scene.bed, &scene.path("out")), 5);
        // A file's name starts with the id of its submission.
        let file = scene.bed.hdfs().list(&scene.path("out")).pop().unwrap();
        names.push((deployed.job_id(), file.name().split('-').nth(1).unwrap().to_owned()));
    }
    assert!(names[0].0 != names[1].0 && names[0].1 != names[1].1, "{names:?}");
    assert_eq!(fs::read_to_string(runs).unwrap().lines().count(), 1);
    Ok(())
}
