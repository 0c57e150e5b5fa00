//! What a restore makes of missing files.

use yarnflow_core::CheckpointId;
use yarnflow_core::checkpoint::BarrierKind;
use yarnflow_dataflow::Checkpoint;
use yarnflow_dataflow::runtime::{from_stored, to_stored};

use super::*;

on_both! {
    a_pending_file_that_was_deleted_fails_each_restore_until_its_loss_is_accepted,
    a_committed_file_may_be_moved,
    a_job_that_ends_leaves_only_the_receipts_of_its_savepoints,
}

fn checkpoint(writer: &mut Writer, kind: BarrierKind, lines: &[&str]) -> Vec<Committable> {
    writer.begin_checkpoint(Checkpoint::new(CheckpointId::default(), kind));
    from_stored(&to_stored(&prepare(writer, lines)).unwrap()).unwrap()
}

fn complete(writer: &mut Writer, kind: BarrierKind, lines: &[&str]) -> Vec<Committable> {
    let prepared = checkpoint(writer, kind, lines);
    commit(writer, &prepared);
    writer.checkpoint_completed(0).unwrap();
    prepared
}

fn restore(place: &Place, job: &Lines, attempt: &str, stored: &[Committable]) -> Result<Writer> {
    let mut writer = job.open(&place.context(0, attempt, true))?;
    stored.iter().try_for_each(|committable| writer.commit(committable.clone()))?;
    Ok(writer)
}

fn refusal(outcome: Result<Writer>) -> String {
    let failure = outcome.err().unwrap().downcast::<Failure>().unwrap();
    assert_eq!(failure.kind, FailureKind::Unrecoverable);
    failure.message
}

fn delete_all(place: &Place, start: &str) {
    let files = starting_with(place, start);
    assert!(!files.is_empty());
    files.iter().for_each(|file| place.delete(place.relative(file)));
}

fn a_pending_file_that_was_deleted_fails_each_restore_until_its_loss_is_accepted(place: &Place) {
    let job = planned(sink(place));
    let mut writer = restore(place, &job, "first", &[]).unwrap();
    publish(&mut writer, &["a"]);
    let stored = prepare(&mut writer, &["b"]);
    delete_all(place, names::PART);
    assert!(writer.commit(stored[1].clone()).unwrap_err().to_string().contains("records are lost"));
    assert!(refusal(restore(place, &job, "second", &stored)).contains("records are lost"));

    delete_all(place, ".");
    let message = refusal(restore(place, &job, "third", &stored));
    let waiver = message.split(' ').rev().find_map(|word| word.strip_prefix(&place.url("")));
    place.put(waiver.unwrap(), "");
    restore(place, &job, "fourth", &stored).unwrap();
    assert_eq!(texts(place), ["a\n"]);
}

fn a_committed_file_may_be_moved(place: &Place) {
    let job = planned(sink(place));
    let mut writer = restore(place, &job, "first", &[]).unwrap();
    let committed = complete(&mut writer, BarrierKind::Checkpoint, &["a"]);
    publish(&mut writer, &["b"]);
    let pending = prepare(&mut writer, &["c"]);
    drop(writer);
    for attempt in ["second", "third"] {
        delete_all(place, "part");
        restore(place, &job, attempt, &[&committed[..], &pending].concat()).unwrap();
    }
    assert_eq!(texts(place), [""; 0]);

    let mut writer = restore(place, &job, "fourth", &pending).unwrap();
    let stopped = complete(&mut writer, BarrierKind::Stop, &["d"]);
    assert_eq!(starting_with(place, "."), []);
    place.delete("out");
    restore(place, &planned(sink(place)), "resumed", &stopped).unwrap();
}

fn a_job_that_ends_leaves_only_the_receipts_of_its_savepoints(place: &Place) {
    let job = planned(sink(place));
    let mut writer = restore(place, &job, "first", &[]).unwrap();
    let savepoint = checkpoint(&mut writer, BarrierKind::Savepoint, &["a"]);
    commit(&mut writer, &savepoint);
    let stored = complete(&mut writer, BarrierKind::Checkpoint, &["b"]);
    drop(writer);
    let mut writer = restore(place, &job, "second", &stored).unwrap();
    complete(&mut writer, BarrierKind::Checkpoint, &["c"]);
    complete(&mut writer, BarrierKind::Final, &["d"]);
    assert_eq!(starting_with(place, ".").len(), 1);

    delete_all(place, "part");
    restore(place, &planned(sink(place)), "resumed", &savepoint).unwrap();
}

#[test]
fn a_file_that_is_deleted_while_it_is_open_fails_its_checkpoint() {
    let place = &Place::local();
    let mut writer = open(place, sink(place));
    writer.write(long_line(""), None).unwrap();
    delete_all(place, names::PART);
    assert!(writer.prepare().unwrap_err().to_string().ends_with("while it was being written"));
}

#[test]
fn a_deleted_file_of_the_last_checkpoint_fails_the_restart_that_would_commit_it() {
    let place = &Place::local();
    let job = planned(sink(place));
    let last =
        checkpoint(&mut restore(place, &job, "first", &[]).unwrap(), BarrierKind::Final, &["a"]);
    delete_all(place, names::PART);
    assert!(refusal(restore(place, &job, "second", &last)).contains("records are lost"));
    place.delete("out");
    let resumed = restore(place, &planned(sink(place)), "resumed", &last);
    assert!(refusal(resumed).contains("records are lost"));
}

#[test]
fn a_file_that_a_failed_commit_left_pending_must_still_be_there() {
    for kind in [BarrierKind::Checkpoint, BarrierKind::Stop] {
        let place = &Place::local();
        let job = || planned(sink(place).partition_by("k", |_| "v"));
        let mut writer = restore(place, &job(), "first", &[]).unwrap();
        let stored = checkpoint(&mut writer, kind, &["a"]);
        place.put("out/k=v", "");
        assert!(stored.iter().try_for_each(|it| writer.commit(it.clone())).is_err());
        drop(writer);
        place.delete("out/k=v");

        let [pending] = &starting_with(place, names::PART)[..] else { panic!("not one file") };
        let bytes = place.bytes(pending);
        place.delete(place.relative(pending));
        assert!(refusal(restore(place, &job(), "second", &stored)).contains("records are lost"));

        place.put(place.relative(pending), bytes);
        restore(place, &job(), "third", &stored).unwrap();
        assert_eq!(texts(place), ["a\n"]);
        place.delete("out/k=v");
        restore(place, &job(), "fourth", &stored).unwrap();
    }
}
