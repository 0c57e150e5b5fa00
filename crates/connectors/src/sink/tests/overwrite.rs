//! A sink that overwrites: its writer and its committer, driven as a job drives them.

use yarnflow_core::CheckpointId;
use yarnflow_core::checkpoint::BarrierKind;
use yarnflow_dataflow::Checkpoint;

use super::super::committer::Committer;
use super::*;
use crate::testing::check_golden;

on_both! {
    the_old_data_stays_until_the_last_commit_and_then_all_of_it_goes,
    only_the_partitions_with_new_records_are_replaced,
    a_restart_from_the_last_checkpoint_keeps_the_new_files,
}

struct Job {
    writer: Writer,
    committer: Committer,
}

/// What a checkpoint stores of the committer.
struct Stored {
    prepared: Vec<Committable>,
    held: Vec<Committable>,
}

/// A line goes to the partition of its first letter. The table has the lines `a old` and `b old`.
fn table(place: &Place, mode: fn(Lines) -> Lines) -> Lines {
    place.put("out/first=a/old", "a old\n");
    place.put("out/first=b/old", "b old\n");
    planned(mode(sink(place).partition_by("first", |line: &String| line[..1].to_owned())))
}

fn lines(place: &Place) -> Vec<String> {
    let mut lines = place.read("out", Utf8).unwrap();
    lines.sort();
    lines
}

impl Job {
    fn start(place: &Place, sink: &Lines, attempt: &str, from: Option<&Stored>) -> Result<Self> {
        let context = place.context(0, attempt, from.is_some());
        let committer = sink.commits().unwrap().open(&context)?;
        let mut job = Self { writer: sink.open(&context)?, committer };
        if let Some(stored) = from {
            job.commit(stored);
            stored.held.iter().try_for_each(|one| job.committer.write(one.clone(), None))?;
        }
        Ok(job)
    }

    fn checkpoint(&mut self, lines: &[&str], kind: BarrierKind) -> Result<Stored> {
        for file in prepare(&mut self.writer, lines) {
            self.committer.write(file, None)?;
        }
        self.committer.begin_checkpoint(Checkpoint::new(CheckpointId(1), kind));
        Ok(Stored { prepared: self.committer.prepare()?, held: self.committer.held() })
    }

    fn commit(&mut self, stored: &Stored) {
        stored.prepared.iter().for_each(|one| self.committer.commit(one.clone()).unwrap());
    }

    fn step(&mut self, lines: &[&str], kind: BarrierKind) -> Stored {
        let stored = self.checkpoint(lines, kind).unwrap();
        self.commit(&stored);
        stored
    }
}

fn the_old_data_stays_until_the_last_commit_and_then_all_of_it_goes(place: &Place) {
    let sink = table(place, Lines::overwrite);
    let kept = place.put("out/_notes", "hidden");
    let mut first = Job::start(place, &sink, "first", None).unwrap();
    let stored = first.step(&["a 1"], BarrierKind::Checkpoint);
    first.checkpoint(&["a lost"], BarrierKind::Checkpoint).unwrap();
    drop(first);

    let mut second = Job::start(place, &sink, "second", Some(&stored)).unwrap();
    second.step(&["c 2"], BarrierKind::Checkpoint);
    let last = second.checkpoint(&["a 3"], BarrierKind::Final).unwrap();
    assert_eq!(lines(place), ["a old", "b old"]);
    second.commit(&last);
    assert_eq!(lines(place), ["a 1", "a 3", "c 2"]);
    let entries = place.storage.block_on(place.storage.list(&place.root.join("out"))).unwrap();
    let names = entries.iter().map(|entry| entry.path.name());
    assert!(
        names.clone().all(|name| name != "first=b" && !name.starts_with(".part-")),
        "{entries:?}"
    );
    assert_eq!(place.bytes(&kept), b"hidden");
}

fn only_the_partitions_with_new_records_are_replaced(place: &Place) {
    let sink = table(place, Lines::overwrite_partitions);
    Job::start(place, &sink, "first", None).unwrap().step(&["a 1", "c 2"], BarrierKind::Final);
    assert_eq!(lines(place), ["a 1", "b old", "c 2"]);
}

fn a_restart_from_the_last_checkpoint_keeps_the_new_files(place: &Place) {
    let sink = table(place, Lines::overwrite);
    let mut first = Job::start(place, &sink, "first", None).unwrap();
    let last = first.checkpoint(&["a 1"], BarrierKind::Final).unwrap();
    drop(first);
    for attempt in ["second", "third"] {
        Job::start(place, &sink, attempt, Some(&last)).unwrap().step(&[], BarrierKind::Final);
        assert_eq!(lines(place), ["a 1"]);
    }
}

#[test]
fn a_job_that_has_appended_cannot_go_on_to_overwrite() {
    let place = &Place::local();
    let of_appending = Stored { prepared: Vec::new(), held: Vec::new() };
    let mut job =
        Job::start(place, &table(place, Lines::overwrite), "second", Some(&of_appending)).unwrap();
    let error = job.checkpoint(&["a 1"], BarrierKind::Final).err().unwrap();
    assert!(error.to_string().contains("did not overwrite"), "{error}");
    assert_eq!(lines(place), ["a old", "b old"]);
}

#[test]
fn a_resumed_overwrite_cannot_append_or_move() {
    let place = &Place::local();
    let by_time = |sink: Lines| planned(sink.partition_by_time("day=%d"));
    let first = planned(sink(place).overwrite());
    let stored =
        Job::start(place, &first, "first", None).unwrap().step(&["a 1"], BarrierKind::Stop);
    let moved = FileSink::new(place.url("other"), Utf8).overwrite();
    for (sink, cause) in
        [(by_time(sink(place).append()), "was overwriting"), (planned(moved), "did not overwrite")]
    {
        let error = Job::start(place, &sink, "second", Some(&stored)).err().unwrap();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn a_partition_that_links_to_old_data_is_refused() {
    let place = &Place::local();
    let sink = table(place, Lines::overwrite);
    std::os::unix::fs::symlink("first=b", place.root.join("out/first=c").path()).unwrap();
    let mut job = Job::start(place, &sink, "first", None).unwrap();
    let error = job.checkpoint(&["c 1"], BarrierKind::Final).err().unwrap();
    assert!(error.to_string().contains("first=c is a symbolic link"), "{error}");
}

#[test]
fn a_waiting_file_that_was_deleted_fails_the_restore() {
    let place = &Place::local();
    let sink = table(place, Lines::overwrite);
    let stored = Job::start(place, &sink, "first", None).unwrap().step(&["a 1"], BarrierKind::Stop);
    let Committable::Publish { hidden, .. } = &stored.held[0] else { panic!("{:?}", stored.held) };
    place.delete(&format!("out/{}", hidden.name()));
    let error = Job::start(place, &sink, "second", Some(&stored)).err().unwrap();
    assert!(error.to_string().contains("its records are lost"), "{error}");
}

#[test]
fn the_stored_progress_of_an_overwrite_opens() {
    check_golden(
        "v2.overwrite",
        &[false, true].map(|is_done| Committable::Overwrite { is_done }).to_vec(),
    );
}
