use yarnflow_dataflow::{SinkWriter, Timestamp};

use super::parts::Committable;
use super::*;
use crate::listing::{Expect, input_files};
use crate::testing::{Place, on_both};

type Writer = LineWriter<String>;

on_both! {
    lines_are_hidden_until_their_checkpoint_commits,
    an_empty_result_is_an_empty_directory,
    visible_files_are_refused_unless_restoring_or_appending,
    a_dropped_writer_keeps_only_what_it_prepared,
    a_killed_job_recovers_without_touching_its_neighbour,
    only_a_restored_commit_tolerates_a_missing_file,
    no_value_leaves_its_directory_or_hides_in_it,
    more_buckets_than_open_files_lose_nothing,
}

fn sink(place: &Place) -> LineFiles<String> {
    LineFiles::new(place.url("out"))
}

fn planned(mut sink: LineFiles<String>) -> LineFiles<String> {
    sink.plan(&Environment::detached()).unwrap();
    sink
}

fn open(place: &Place, sink: LineFiles<String>) -> Writer {
    planned(sink).open(&place.context(0, "first", false)).unwrap()
}

fn prepare(writer: &mut Writer, lines: &[&str]) -> Vec<Committable> {
    lines.iter().for_each(|&line| writer.write(line.into(), None).unwrap());
    writer.prepare().unwrap()
}

fn commit(writer: &mut Writer, prepared: &[Committable]) {
    prepared.iter().for_each(|committable| writer.commit(committable.clone()).unwrap());
}

fn publish(writer: &mut Writer, lines: &[&str]) {
    let prepared = prepare(writer, lines);
    commit(writer, &prepared);
}

/// A line that does not wait in a buffer.
fn long_line(start: &str) -> String {
    format!("{start}{}", "x".repeat(300_000))
}

/// The directory and the text of each visible file, sorted.
fn visible(place: &Place) -> Vec<(String, String)> {
    let files = input_files(&place.storage, &place.root.join("out"), Expect::Matches).unwrap();
    let describe = |file: yarnflow_storage::Status| {
        let bytes = place.storage.block_on(place.storage.read(&file.path, u64::MAX)).unwrap();
        (place.relative(&file.path.parent().unwrap()).to_owned(), String::from_utf8(bytes).unwrap())
    };
    let mut files: Vec<_> = files.into_iter().map(describe).collect();
    files.sort();
    files
}

fn texts(place: &Place) -> Vec<String> {
    visible(place).into_iter().map(|(_, text)| text).collect()
}

fn hidden(place: &Place) -> Vec<StoragePath> {
    let entries = place.storage.block_on(place.storage.list(&place.root.join("out"))).unwrap();
    entries.into_iter().map(|entry| entry.path).filter(StoragePath::is_hidden).collect()
}

fn lines_are_hidden_until_their_checkpoint_commits(place: &Place) {
    let mut writer = open(place, sink(place));
    let (first, second) = (prepare(&mut writer, &["a", ""]), prepare(&mut writer, &["b"]));
    assert_eq!((texts(place).len(), hidden(place).len()), (0, 2));
    commit(&mut writer, &first);
    assert_eq!(texts(place), ["a\n\n"]);
    commit(&mut writer, &[first, second].concat());
    assert_eq!(texts(place), ["a\n\n", "b\n"]);
    assert_eq!(hidden(place), []);
}

fn an_empty_result_is_an_empty_directory(place: &Place) {
    assert_eq!(prepare(&mut open(place, sink(place)), &[]), []);
    assert_eq!((texts(place).len(), hidden(place).len()), (0, 0));
}

fn visible_files_are_refused_unless_restoring_or_appending(place: &Place) {
    let try_open = |sink, restored| planned(sink).open(&place.context(0, "first", restored));
    place.put("out/_SUCCESS", "");
    place.put("out/day/.partial", "");
    assert!(try_open(sink(place), false).is_ok());

    place.put("out/day/old", "old\n");
    let failure = try_open(sink(place), false).err().unwrap().downcast::<Failure>().unwrap();
    assert_eq!(failure.kind, FailureKind::Unrecoverable);
    assert!(failure.message.contains(&place.url("out/day/old")), "{failure}");

    publish(&mut try_open(sink(place), true).unwrap(), &["restored"]);
    publish(&mut try_open(sink(place).append(), false).unwrap(), &["appended"]);
    assert_eq!(texts(place), ["appended\n", "restored\n", "old\n"]);
}

fn a_dropped_writer_keeps_only_what_it_prepared(place: &Place) {
    let by_initial = sink(place).bucket_by("initial", |line: &String| line[..1].to_owned());
    let mut writer = open(place, by_initial.max_open_files(1));
    prepare(&mut writer, &["prepared"]);
    let prepared = hidden(place);
    writer.write(long_line("closed"), None).unwrap();
    writer.write(long_line("open"), None).unwrap();
    assert_eq!(hidden(place).len(), 3);
    drop(writer);
    assert_eq!(hidden(place), prepared);
}

fn a_killed_job_recovers_without_touching_its_neighbour(place: &Place) {
    let mut neighbour = open(place, sink(place).append());
    let neighbours = prepare(&mut neighbour, &["neighbour"]);

    // The job dies after a checkpoint, when one of its two tasks has committed.
    let job = planned(sink(place).append());
    let tasks = |attempt| [0, 1].map(|i| job.open(&place.context(i, attempt, true)).unwrap());
    let [mut zero, mut one] = tasks("first");
    let checkpoint = [prepare(&mut zero, &["a"]), prepare(&mut one, &["b"])];
    commit(&mut zero, &checkpoint[0]);
    prepare(&mut zero, &["c"]);
    one.write(long_line("unfinished"), None).unwrap();
    std::mem::forget([zero, one]);
    assert_eq!((texts(place), hidden(place).len()), (vec!["a\n".to_owned()], 4));

    let [mut zero, mut one] = tasks("second");
    commit(&mut zero, &checkpoint[0]);
    commit(&mut one, &checkpoint[1]);
    let next = [prepare(&mut zero, &["c"]), prepare(&mut one, &["d"])];
    commit(&mut zero, &next[0]);
    commit(&mut one, &next[1]);
    assert_eq!(hidden(place).len(), 1);

    commit(&mut neighbour, &neighbours);
    assert_eq!(texts(place), ["a\n", "b\n", "c\n", "d\n", "neighbour\n"]);
    assert_eq!(hidden(place), []);
}

fn only_a_restored_commit_tolerates_a_missing_file(place: &Place) {
    let job = planned(sink(place));
    let mut writer = job.open(&place.context(0, "first", false)).unwrap();
    let prepared = prepare(&mut writer, &["a"]).remove(0);
    place.delete(place.relative(&hidden(place)[0]));
    assert!(writer.commit(prepared.clone()).unwrap_err().to_string().ends_with("lines are lost"));
    job.open(&place.context(0, "second", true)).unwrap().commit(prepared).unwrap();
}

fn no_value_leaves_its_directory_or_hides_in_it(place: &Place) {
    let mut writer = open(place, sink(place).bucket_by("k", String::clone));
    publish(&mut writer, &["", "..", "../../x", "/", "%2F", "_a", "é :\0"]);
    let buckets: Vec<_> = visible(place).into_iter().map(|(bucket, _)| bucket).collect();
    let expected = ["", "%252F", "%2F", "..", "..%2F..%2Fx", "_a", "é %3A%00"];
    assert_eq!(buckets, expected.map(|value| format!("out/k={value}")));
    let too_long = writer.write("x".repeat(254), None).unwrap_err();
    assert!(too_long.to_string().contains("1 to 255 bytes"), "{too_long}");
}

fn more_buckets_than_open_files_lose_nothing(place: &Place) {
    let by_initial = sink(place).bucket_by("initial", |line: &String| line[..1].to_owned());
    let mut writer = open(place, by_initial.max_open_files(2));
    let lines = ["a", "b", "a", "c", "a", "b"].map(long_line);
    publish(&mut writer, &lines.each_ref().map(String::as_str));
    let counts = visible(place).into_iter().map(|(bucket, text)| (bucket, text.lines().count()));
    let expected = [("a", 3), ("b", 1), ("b", 1), ("c", 1)];
    assert!(counts.eq(expected.map(|(initial, lines)| (format!("out/initial={initial}"), lines))));
}

#[test]
fn buffers_of_many_buckets_are_written_before_they_outgrow_their_budget() {
    let place = Place::local();
    let mut writer = open(&place, sink(&place).bucket_by("length", String::len));
    (0..100).for_each(|n| writer.write("x".repeat(200_000 + n), None).unwrap());
    assert!(!hidden(&place).is_empty());
    publish(&mut writer, &[]);
    assert!(texts(&place).iter().map(String::len).eq(200_001..200_101));
}

#[test]
fn time_buckets_follow_event_time_in_utc() {
    let place = Place::local();
    let mut writer = open(&place, sink(&place).bucket_by_time("%Y-%m-%d/hour=%H"));
    for millis in [-1, 0, 3_600_000, 3_599_999] {
        writer.write(millis.to_string(), Some(Timestamp::from_millis(millis))).unwrap();
    }
    publish(&mut writer, &[]);
    let expected = [
        ("out/1969-12-31/hour=23", "-1\n"),
        ("out/1970-01-01/hour=00", "0\n3599999\n"),
        ("out/1970-01-01/hour=01", "3600000\n"),
    ];
    assert_eq!(visible(&place), expected.map(|(bucket, text)| (bucket.into(), text.into())));

    let mut refusal = |time| writer.write(String::new(), time).unwrap_err().to_string();
    assert!(refusal(None).contains("no event time"));
    assert!(refusal(Some(Timestamp::MAX)).starts_with("cannot write the time"));
}

#[test]
fn bad_settings_are_refused_at_planning() {
    let sink = || LineFiles::<String>::new("out");
    let formats = ["", "%H:%M", "../%Y", "_%Y", "%Y//%m", "%"].map(|f| sink().bucket_by_time(f));
    let names = ["", "_a", "a/b"].map(|name| sink().bucket_by(name, String::len));
    let others = [sink().max_open_files(0), LineFiles::new(""), LineFiles::new("s3://bucket/out")];
    for (case, mut sink) in formats.into_iter().chain(names).chain(others).enumerate() {
        assert!(sink.plan(&Environment::detached()).is_err(), "case {case}");
    }
}
