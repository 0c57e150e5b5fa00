//! Savepoints and retained checkpoints of a job with every kind of state.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

use yarnflow_tests::{Launch, Run};

use crate::streaming::site::{
    MANIFEST, Site, cancel, entries, local, name, resuming, savepoint_of, sorted,
    wait_while_running,
};

/// Names a new directory, into which a run copies its savepoint and checkpoint.
const GOLDEN_VARIABLE: &str = "YARNFLOW_NEW_GOLDEN";

/// The lines of a run that was never interrupted.
pub(crate) static WHOLE: LazyLock<Vec<String>> = LazyLock::new(|| {
    let site = Site::new();
    job(&site, 1).run().succeeded();
    site.output()
});

fn job(site: &Site, parallelism: u32) -> Launch {
    Launch::test_job("every-kind-of-state").option(format!("-p{parallelism}")).arg(site.path("out"))
}

/// A job that has committed its first half, and has nothing left to commit.
fn halfway(site: &Site) -> Run {
    let running = site.checkpointed(job(site, 2)).arg("--pause").spawn();
    site.wait_for_line(&running, "total 39 ");
    let newest = || site.newest_checkpoint(&running).map(|(id, _)| id);
    let committed = wait_while_running(&running, "a checkpoint", newest);
    wait_while_running(&running, "more checkpoints", || newest().filter(|id| *id > committed + 2));
    running
}

fn keep_as_golden(kind: &str, directory: &Path, site: &Site) {
    let Some(golden) = env::var_os(GOLDEN_VARIABLE) else { return };
    let target = Path::new(&golden).join(kind);
    fs::create_dir_all(&target).unwrap();
    for file in entries(directory) {
        fs::copy(&file, target.join(name(&file))).unwrap();
    }
    fs::write(target.with_extension("txt"), site.output().join("\n") + "\n").unwrap();
}

fn state_file(savepoint: &Path) -> PathBuf {
    entries(savepoint).into_iter().find(|file| name(file) != MANIFEST).expect("a state file")
}

#[test]
#[ignore = "needs the built executables"]
fn a_moved_savepoint_resumes_with_more_tasks_a_new_map_and_a_new_field() {
    let site = Site::new();
    let savepoint = site.stop(halfway(&site), &[]);
    keep_as_golden("savepoint", &savepoint, &site);
    let moved = site.path("moved here");
    fs::rename(savepoint, &moved).unwrap();

    let changed = resuming(job(&site, 3), &moved).arg("--change=alter-type").run();
    changed.failed_saying(&["operator `accounts`", "`value total`", "its type has changed"]);
    resuming(job(&site, 3), &moved).arg("--change=add-map-and-field").run().succeeded();
    assert_eq!(site.output(), *WHOLE);
    assert!(moved.join(MANIFEST).exists(), "a job leaves its savepoint alone");
}

#[test]
#[ignore = "needs the built executables"]
fn a_retained_checkpoint_resumes_with_fewer_tasks() {
    let site = Site::new();
    let cancelled = cancel(halfway(&site));
    let [(_, checkpoint)] = &site.checkpoints(&cancelled)[..] else { panic!("one is retained") };
    keep_as_golden("checkpoint", checkpoint, &site);
    resuming(job(&site, 1), &checkpoint.join(MANIFEST)).run().succeeded();
    assert_eq!(site.output(), *WHOLE);
}

#[test]
#[ignore = "needs the built executables"]
fn every_golden_checkpoint_and_savepoint_resumes() {
    let versions = entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/streaming/golden"));
    assert!(!versions.is_empty());
    for golden in versions.iter().flat_map(|v| [v.join("checkpoint"), v.join("savepoint")]) {
        let site = Site::new();
        resuming(job(&site, 3), &golden).run().succeeded();
        let before = fs::read_to_string(golden.with_extension("txt")).unwrap();
        assert_eq!(sorted(before.lines().map(String::from).chain(site.output())), *WHOLE);
    }
}

#[test]
#[ignore = "needs the built executables"]
fn state_without_an_operator_is_refused_unless_it_may_be_dropped() {
    let site = Site::new();
    let savepoint = site.stop(halfway(&site), &[]);
    let smaller = || resuming(job(&site, 2), &savepoint).arg("--change=remove-operator");
    smaller().run().failed_saying(&["operator `tally`", "--allowNonRestoredState"]);
    smaller().option("-n").run().succeeded();
    let kept =
        |lines: &[String]| sorted(lines.iter().filter(|l| !l.starts_with("running")).cloned());
    assert_eq!(kept(&site.output()), kept(&WHOLE));
}

#[test]
#[ignore = "needs the built executables"]
fn a_damaged_or_missing_file_is_named_and_nothing_starts() {
    let site = Site::new();
    let savepoint = site.stop(halfway(&site), &[]);
    let before = site.output();
    let refused = |from: &Path, named: &Path| {
        resuming(job(&site, 2), from).run().failed_saying(&[named.to_str().unwrap()]);
    };
    for file in [savepoint.join(MANIFEST), state_file(&savepoint)] {
        let intact = fs::read(&file).unwrap();
        let mut flipped = intact.clone();
        flipped[intact.len() / 2] ^= 1;
        for damaged in [&flipped[..], &intact[..intact.len() - 1]] {
            fs::write(&file, damaged).unwrap();
            refused(&savepoint, &file);
        }
        fs::remove_file(&file).unwrap();
        refused(&savepoint, &file);
        fs::write(&file, intact).unwrap();
    }
    refused(&site.path("nowhere"), &site.path("nowhere"));
    assert_eq!(site.output(), before);
}

#[test]
#[ignore = "needs the built executables"]
fn a_job_runs_on_after_a_savepoint_or_a_refused_stop_and_disposal_spares_other_files() {
    let site = Site::new();
    let running = halfway(&site);
    let id = running.job_id();
    Launch::yarnflow("stop")
        .arg(&id)
        .run()
        .failed_saying(&["execution.checkpointing.savepoint-dir"]);
    let not_a_directory = site.put("file", "").join("savepoints");
    let stop = Launch::yarnflow("stop").arg("-p").arg(&not_a_directory).arg(&id);
    stop.run().failed_saying(&[not_a_directory.to_str().unwrap()]);

    let take = || Launch::yarnflow("savepoint").arg(&id).arg(site.path("savepoints")).run();
    let [plain, annotated] = [take(), take()].map(|command| local(&savepoint_of(command)));
    cancel(running);
    resuming(job(&site, 2), &plain).run().succeeded();
    assert_eq!(site.output(), *WHOLE);

    let dispose = |path: &Path| Launch::yarnflow("savepoint").arg("-d").arg(path).run();
    fs::write(annotated.join("notes"), "mine").unwrap();
    dispose(&plain).succeeded();
    dispose(&annotated).succeeded();
    assert_eq!((plain.exists(), entries(&annotated)), (false, vec![annotated.join("notes")]));
    dispose(&site.path("out")).failed_saying(&[MANIFEST]);
    assert_eq!(site.output(), *WHOLE);
}

#[test]
#[ignore = "needs the built executables"]
fn stopping_a_job_that_has_finished_succeeds() {
    let site = Site::new();
    let detached = job(&site, 1).option("-d").run().succeeded();
    Launch::yarnflow("attach").arg(detached.job_id()).run().succeeded();
    let stop = Launch::yarnflow("stop").arg(detached.job_id()).run().succeeded();
    assert!(stop.stdout().contains("has already finished"), "{}", stop.stdout());
}
