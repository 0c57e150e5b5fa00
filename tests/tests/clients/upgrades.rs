//! Upgrades whose client dies, and upgrades of jobs that fail.

use std::fs;

use tempfile::TempDir;
use yarnflow_client::{Job, JobStatus, Result, Target, Upgrade};
use yarnflow_testbed::{Signal, binary, wait_for};
use yarnflow_tests::{Launch, assert_ledger_so_far};

use crate::clients::promises::checkpointed;
use crate::clients::relay::{Fault, Relay};
use crate::clients::scene::{Scene, application_of, running};

#[test]
#[ignore = "needs the testbed"]
fn an_upgrade_whose_client_dies_holds_its_key_until_it_is_finished_rolled_back_or_cancelled() {
    let mut scene = Scene::with_own_user("orphaned");
    scene.set("execution.checkpointing.savepoint-dir", scene.url("savepoints"));
    let (relay, temporary) = (Relay::join(&mut scene), TempDir::new().unwrap());
    let command = |verb| scene.command(Launch::yarnflow(verb)).args(["--job-key", &scene.name]);
    let live = || Vec::from_iter(scene.applications().into_iter().filter(|it| !it.has_ended()));
    let die_after_the_stop = |parallelism: &str| {
        let upgrade =
            command("upgrade").option(parallelism).env("TMPDIR", temporary.path()).spawn();
        upgrade.wait_for_output("Stopping the old job");
        let before = relay.fired();
        relay.set(Some(Fault::SwallowSubmissions));
        wait_for("the submission to vanish", || (relay.fired() > before).then_some(()));
        upgrade.signal(Signal::KILL);
        drop(upgrade.wait());
        relay.set(None);
        assert!(command("status").run().succeeded().stdout().contains("UPGRADING"));
        wait_for("$TMPDIR to be empty", || {
            fs::read_dir(&temporary).unwrap().next().is_none().then_some(())
        });
    };
    let _first = scene.ledger(1 << 20, 50).option("-d").run().succeeded();
    scene.wait_for_a_commit();

    die_after_the_stop("-p2");
    command("upgrade").option("-p3").run().failed_saying(&["another upgrade"]);
    assert!(command("list").run().succeeded().stdout().contains("(UPGRADING)"));
    let sweep = scene.command(Launch::yarnflow("gc")).option("--min-age=0s");
    assert!(sweep.run().succeeded().stdout().lines().all(|line| !line.contains("upgrade")));
    let _finished = command("upgrade").option("--finish").run().succeeded();
    assert_eq!(scene.bed.containers(&live()[0].id).len(), 1 + 2);

    die_after_the_stop("-p1");
    let _rolled_back = command("upgrade").option("--roll-back").run().succeeded();
    assert_eq!(scene.bed.containers(&live()[0].id).len(), 1 + 2);
    scene.wait_for_a_commit();

    die_after_the_stop("-p1");
    let advice = command("cancel").run().succeeded().stderr();
    assert!(advice.contains(&scene.url("savepoints")) && advice.contains(" --resume "), "{advice}");
    command("upgrade").option("--finish").run().failed_saying(&["is not started again"]);
    assert!(live().is_empty());
    assert_ledger_so_far(&scene.output());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the testbed"]
async fn a_job_in_a_crash_loop_and_one_that_has_failed_are_upgraded_from_their_checkpoints()
-> Result<()> {
    let scene = Scene::with_own_user("failing");
    let (client, directory) = (scene.client(), TempDir::new().unwrap());
    for (strategy, failing) in [("fixed-delay", JobStatus::Restarting), ("none", JobStatus::Failed)]
    {
        let [lost, kept] = ["lost", "kept"].map(|name| directory.path().join(name));
        [&lost, &kept].into_iter().for_each(|file| fs::write(file, "a verse").unwrap());
        let job =
            Job::new(binary("test-jobs")).select("recite").arg(&lost).target(Target::YarnPerJob);
        let job = job
            .set("execution.checkpointing.interval", "300ms")
            .set("restart-strategy.type", strategy);
        let job = client.deploy(job.set("restart-strategy.fixed-delay.attempts", "1000")).await?;
        checkpointed(&job).await?;
        fs::remove_file(&lost).unwrap();
        while job.status().await? != failing {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }

        let upgrade = Upgrade::new().args([&kept]).savepoint_directory(scene.url("savepoints"));
        let upgraded = job.upgrade(upgrade).await?;
        assert!(upgraded.rolled_back.is_none(), "{upgraded:?}");
        running(&upgraded.job).await;
        assert_eq!(upgraded.job.checkpoints().await?.restored, Some(upgraded.savepoint));
        assert_eq!(upgraded.job.cancel().await?.status(), JobStatus::Canceled);
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the testbed"]
async fn a_job_whose_masters_have_all_crashed_is_upgraded_from_its_checkpoint() -> Result<()> {
    let scene = Scene::with_own_user("masterless");
    let job = scene.ledger_job(1 << 20, 50).set("yarn.application-attempts", "1");
    let job = scene.client().deploy(job).await?;
    scene.wait_for_a_commit();
    scene.process(&application_of(&job), "entrypoint").signal(Signal::KILL);
    assert_eq!(job.wait().await?.status(), JobStatus::Failed);

    let upgraded = job.upgrade(Upgrade::new().savepoint_directory(scene.url("savepoints"))).await?;
    assert!(upgraded.rolled_back.is_none(), "{upgraded:?}");
    scene.wait_for_a_commit();
    upgraded.job.stop(Some(&scene.url("savepoints"))).await?;
    assert_ledger_so_far(&scene.output());
    Ok(())
}
