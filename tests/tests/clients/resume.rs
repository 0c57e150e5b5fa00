//! A key's next application goes on where the last one ended.

use yarnflow_testbed::{NO_SUCH_QUEUE, Signal, wait_for};
use yarnflow_tests::{Launch, assert_ledger_is_exact, get_json};

use crate::clients::scene::Scene;

const COUNT: u64 = 50_000;
/// At this rate the ledger outlasts any test.
const SLOWLY: u64 = 50;
const AT_ONCE: u64 = 1_000_000;
const NO_CHECKPOINT: &str = "there is no checkpoint on record";

fn resume(scene: &Scene, rate: u64) -> Launch {
    scene.ledger(COUNT, rate).option("--resume")
}

/// The complete checkpoint with the highest number.
fn newest_under(scene: &Scene, directory: &str) -> String {
    let files = scene.bed.hdfs().files_under(directory);
    let complete = files.iter().filter_map(|file| file.path.strip_suffix("/_metadata"));
    let number = |path: &&str| path.rsplit_once("chk-").and_then(|(_, n)| n.parse::<u64>().ok());
    complete.max_by_key(number).expect("a checkpoint").to_owned()
}

#[test]
#[ignore = "needs the testbed"]
fn a_job_that_is_killed_in_mid_checkpoint_resumes_from_the_newest_complete_one() {
    let scene = Scene::new("killed");
    resume(&scene, SLOWLY).run().failed_saying(&[NO_CHECKPOINT]);
    assert!(scene.applications().is_empty());

    let first = scene.ledger(COUNT, SLOWLY).set("state.checkpoints.num-retained", 3).spawn();
    let (id, job_id) = (first.application_id(), first.job_id());
    (0..2).for_each(|_| scene.wait_for_a_commit());
    let worker = scene.process(&id, "taskexecutor");
    worker.signal(Signal::STOP);
    let url = format!("{}/v1/jobs/{job_id}/checkpoints", first.rest_url());
    wait_for("a checkpoint to hang", || {
        get_json(&url).filter(|it| it["counts"]["in_progress"] == 1)
    });
    scene.bed.yarn().kill(&id);
    first.wait().failed_saying(&["was cancelled"]);
    wait_for("the containers to end", || scene.bed.processes(&id).is_empty().then_some(()));

    let directory = scene.staging(&format!("keys-{}/{}", scene.bed.user(), scene.name));
    let (hdfs, newest) = (scene.bed.hdfs(), newest_under(&scene, &directory));
    hdfs.put(&format!("{directory}/checkpoints/chk-100000/torn"), "half a state");
    let manifest = format!("{newest}/_metadata");
    let intact = hdfs.read(&manifest);
    hdfs.remove(&manifest);
    hdfs.put(&manifest, &intact[..intact.len() / 2]);
    resume(&scene, AT_ONCE).run().failed_saying(&["cannot resume", &manifest]);
    hdfs.remove(&manifest);
    hdfs.put(&manifest, intact);

    let second = resume(&scene, AT_ONCE).run().succeeded();
    assert_eq!(second.wait_for_output("Resuming from "), hdfs.url(&newest));
    assert_eq!(second.job_id(), job_id);
    assert_ledger_is_exact(&scene.output(), COUNT);
    assert!(!hdfs.exists(&format!("{directory}/checkpoints")));
    resume(&scene, AT_ONCE).run().failed_saying(&[NO_CHECKPOINT]);
}

mod full {
    use super::*;

    #[test]
    #[ignore = "needs the testbed"]
    fn a_job_resumes_after_its_checkpoints_failed_and_after_a_stop() {
        let mut scene = Scene::with_own_user("read-only");
        scene.set("execution.checkpointing.dir", scene.url("checkpoints"));
        let first = scene
            .ledger(COUNT, SLOWLY)
            .set("execution.checkpointing.tolerable-failed-checkpoints", 2)
            .set("restart-strategy.type", "none")
            .spawn();
        let directory = scene.path(&format!("checkpoints/{}", first.job_id()));
        scene.wait_for_a_commit();
        scene.bed.hdfs().set_permission(&directory, 0o555);
        first.wait().failed_saying(&["checkpoint", "denied"]);
        scene.bed.hdfs().set_permission(&directory, 0o755);

        let second = resume(&scene, SLOWLY).spawn();
        scene.wait_for_a_commit();
        let stop = scene.command(Launch::yarnflow("stop"));
        let stop = stop.args(["--job-key", &scene.name, "-p", &scene.url("savepoints")]).run();
        let savepoint = stop.succeeded().wait_for_output("Path: ");
        second.wait().succeeded();

        let third = resume(&scene, AT_ONCE).run().succeeded();
        assert_eq!(third.wait_for_output("Resuming from "), savepoint);
        assert_ledger_is_exact(&scene.output(), COUNT);
        assert!(!scene.bed.hdfs().exists(&directory));
        assert_eq!(scene.bed.hdfs().list(&scene.path("savepoints")).len(), 1);
    }

    #[test]
    #[ignore = "needs the testbed"]
    fn a_key_keeps_its_state_until_a_job_starts_that_was_asked_to_discard_it() {
        let mut scene = Scene::new("afresh");
        scene.set("high-availability.storageDir", scene.url("ha"));
        let first = scene.ledger(COUNT, SLOWLY).spawn();
        scene.wait_for_a_commit();
        let cancel = scene.command(Launch::yarnflow("cancel")).args(["--job-key", &scene.name]);
        cancel.run().succeeded();
        scene.bed.hdfs().remove(&scene.path("out"));
        let afresh = |count, rate| scene.ledger(count, rate).set("yarnflow.job-start", "discard");
        // None of these runs, so the key keeps its checkpoint.
        scene.ledger(1, 1).run().failed_saying(&["could resume from"]);
        afresh(1, 1).option("--queue").option(NO_SUCH_QUEUE).run().failed_saying(&["rejected"]);
        let typo = scene.ledger(1, 1).option("-s").option(scene.url("typo"));
        typo.run().failed_saying(&["cannot find the savepoint"]);
        let moved =
            |job: Launch| job.set("high-availability.storageDir", scene.url("elsewhere")).run();
        moved(scene.ledger(1, 1)).failed_saying(&["with other directories"]);
        moved(afresh(1, 1)).succeeded();
        resume(&scene, AT_ONCE).run().failed_saying(&["with other directories"]);
        scene.bed.hdfs().remove(&scene.path("out"));

        let second = afresh(COUNT, AT_ONCE).run().succeeded();
        let passed_over = second.wait_for_output("could have resumed from ");
        assert!(passed_over.starts_with(&scene.url("ha")), "{passed_over}");
        assert_ne!(second.job_id(), first.job_id());
        assert_ledger_is_exact(&scene.output(), COUNT);
    }
}
