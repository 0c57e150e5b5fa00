mod committer;
mod fields;
mod overwrite;
mod restores;

use yarnflow_core::{Failure, FailureKind};
use yarnflow_dataflow::{SinkWriter, Timestamp};
use yarnflow_storage::StoragePath;

use super::*;
use crate::listing::{Expect, input_files};
use crate::testing::{Place, on_both};

type Writer = FileWriter<String, Utf8>;
type Lines = FileSink<String, Utf8>;

const CODECS: [Compression; 6] = {
    use Compression::*;
    [Gzip, Zstd, Bzip2, Deflate, Snappy, Lz4]
};

on_both! {
    lines_are_hidden_until_their_checkpoint_commits,
    an_empty_result_is_an_empty_directory,
    visible_files_are_refused_unless_restoring_or_appending,
    a_dropped_writer_keeps_only_what_it_prepared,
    a_killed_job_recovers_without_touching_its_neighbour,
    no_value_leaves_its_directory_or_hides_in_it,
    more_partitions_than_open_files_get_one_file_each,
}

fn sink(place: &Place) -> Lines {
    FileSink::new(place.url("out"), Utf8)
}

fn planned(mut sink: Lines) -> Lines {
    sink.plan(&Environment::detached()).unwrap();
    sink
}

fn open(place: &Place, sink: Lines) -> Writer {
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

#[test]
fn a_line_that_would_come_back_as_two_is_refused() {
    let place = Place::local();
    let error = open(&place, sink(&place)).write("a\nb".into(), None).unwrap_err();
    assert!(error.to_string().contains(r"`a\nb` has a line break"), "{error}");
}

/// A line that does not wait in a buffer.
fn long_line(start: &str) -> String {
    format!("{start}{}", "x".repeat(300_000))
}

/// The directory and the text of each visible file, sorted.
fn visible(place: &Place) -> Vec<(String, String)> {
    let files = input_files(
        &place.storage,
        &place.root.join("out"),
        Expect::Matches,
        &yarnflow_storage::listing::Everything,
    )
    .unwrap();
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
    starting_with(place, names::PART)
}

fn starting_with(place: &Place, start: &str) -> Vec<StoragePath> {
    let entries = place.storage.block_on(place.storage.list(&place.root.join("out"))).unwrap();
    entries
        .into_iter()
        .map(|entry| entry.path)
        .filter(|path| path.name().starts_with(start))
        .collect()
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
    publish(&mut open(place, sink(place)), &[]);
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
    let by_initial = sink(place).partition_by("initial", |line: &String| line[..1].to_owned());
    let mut writer = open(place, by_initial);
    prepare(&mut writer, &["prepared"]);
    let prepared = hidden(place);
    writer.write(long_line("first"), None).unwrap();
    writer.write(long_line("second"), None).unwrap();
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

fn no_value_leaves_its_directory_or_hides_in_it(place: &Place) {
    let mut writer = open(place, sink(place).partition_by("k", String::clone));
    publish(&mut writer, &["", "..", "../../x", "/", "%2F", "_a", "é :\0"]);
    let partitions: Vec<_> = visible(place).into_iter().map(|(partition, _)| partition).collect();
    let expected =
        ["%252F", "%2F", "..", "..%2F..%2Fx", "__HIVE_DEFAULT_PARTITION__", "_a", "é %3A%00"];
    assert_eq!(partitions, expected.map(|value| format!("out/k={value}")));
    let too_long = writer.write("x".repeat(254), None).unwrap_err();
    assert!(too_long.to_string().contains("1 to 255 bytes"), "{too_long}");
}

fn more_partitions_than_open_files_get_one_file_each(place: &Place) {
    let by_initial = sink(place).partition_by("initial", |line: &String| line[..1].to_owned());
    let mut writer = open(place, by_initial.max_open_files(1));
    let long = ["a1", "b1", "c1", "a2", "c2", "b2", "b3"].map(long_line);
    let lines = [&long[..], &["b4".into(), "a3".into(), "d1".into()]].concat();
    for checkpoint in 1..=2 {
        lines.iter().for_each(|line| writer.write(line.clone(), None).unwrap());
        assert_eq!(hidden(place).len(), 1);
        publish(&mut writer, &[]);
        let starts = |text: &String| text.lines().map(|line| &line[..2]).collect::<String>();
        let expected = ["a1a2a3", "b1b2b3b4", "c1c2", "d1"].map(|it| vec![it; checkpoint]);
        assert_eq!(Vec::from_iter(texts(place).iter().map(starts)), expected.concat());
    }
}

#[cfg(feature = "parquet")]
#[test]
fn parquet_rows_that_waited_on_disk_keep_their_values_and_order() {
    use crate::format::Parquet;
    #[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
    struct Row {
        time: Timestamp,
        text: Option<String>,
    }
    let place = Place::local();
    let row = |n: i64| Row { time: n.into(), text: (n % 7 > 0).then(|| "é".repeat(10_000)) };
    let sink = FileSink::new(place.url("out"), Parquet::new()).max_open_files(1);
    let sink = sink.partition_by("k", |row: &Row| row.time.as_millis() % 3);
    place.write_to(sink, &Vec::from_iter((0..150).map(row))).unwrap();
    assert_eq!(place.files("out").len(), 3);
    let expected = (0..3).flat_map(|k| (k..150).step_by(3)).map(row);
    assert!(place.read("out", Parquet::<Row>::new()).unwrap().into_iter().eq(expected));
}

#[test]
fn buffers_of_many_partitions_are_written_before_they_outgrow_their_budget() {
    let place = Place::local();
    let mut writer = open(&place, sink(&place).partition_by("length", String::len));
    (0..100).for_each(|n| writer.write("x".repeat(200_000 + n), None).unwrap());
    assert!(!hidden(&place).is_empty());
    publish(&mut writer, &[]);
    assert!(texts(&place).iter().map(String::len).eq(200_001..200_101));
}

/// Writes more than a block of any codec, and gives the text.
fn write_compressed(place: &Place, compression: Compression) -> String {
    let lines = Vec::from_iter((0..12_000_u64).map(|n| format!("{:>99}", n.pow(4))));
    place.write_to(sink(place).append().compress(compression), &lines).unwrap();
    lines.join("\n") + "\n"
}

#[test]
fn compressed_text_is_smaller_and_reads_back() {
    for compression in CODECS {
        let place = Place::local();
        let text = write_compressed(&place, compression);
        assert!(place.files("out")[0].file_length < text.len() as u64 / 3, "{compression:?}");
        assert!(place.read("out", Utf8).unwrap().into_iter().eq(text.lines()), "{compression:?}");
    }
}

#[test]
#[ignore = "needs the testbed"]
fn hadoop_reads_compressed_text() {
    use Compression::*;
    let place = Place::hdfs();
    // LZ4 needs a jar, and zstd a native library, that the testbed's Hadoop does not bring.
    let text = [Gzip, Bzip2, Deflate, Snappy].map(|it| write_compressed(&place, it)).concat();
    assert!(crate::testing::dfs(&["-text", &place.url("out/part-*")]) == text);
}

#[test]
fn time_partitions_follow_event_time_in_utc() {
    let place = Place::local();
    let mut writer = open(&place, sink(&place).partition_by_time("%Y-%m-%d/hour=%H"));
    for millis in [-1, 0, 3_600_000, 3_599_999] {
        writer.write(millis.to_string(), Some(Timestamp::from_millis(millis))).unwrap();
    }
    publish(&mut writer, &[]);
    let expected = [
        ("out/1969-12-31/hour=23", "-1\n"),
        ("out/1970-01-01/hour=00", "0\n3599999\n"),
        ("out/1970-01-01/hour=01", "3600000\n"),
    ];
    assert_eq!(visible(&place), expected.map(|(partition, text)| (partition.into(), text.into())));

    let mut refusal = |time| writer.write(String::new(), time).unwrap_err().to_string();
    assert!(refusal(None).contains("no event time"));
    assert!(refusal(Some(Timestamp::MAX)).starts_with("cannot write the time"));
}

#[test]
fn bad_settings_are_refused_at_planning() {
    let sink = || Lines::new("out", Utf8);
    let formats = ["", "%H:%M", "../%Y", "_%Y", "%Y//%m", "%"].map(|f| sink().partition_by_time(f));
    let names = ["", "_a", "a/b"].map(|name| sink().partition_by(name, String::len));
    let others =
        [sink().max_open_files(0), Lines::new("", Utf8), Lines::new("s3://bucket/out", Utf8)];
    for (case, mut sink) in formats.into_iter().chain(names).chain(others).enumerate() {
        assert!(sink.plan(&Environment::detached()).is_err(), "case {case}");
    }
}

#[test]
fn a_partition_ends_where_its_name_changes() {
    // 2024-02-28 23:30 UTC, a Wednesday before a leap day.
    let now = Timestamp::from_millis(1_709_163_000_000);
    let last = |pattern: &str| {
        let mut partitioning = Partitioning::<()>::default();
        partitioning.add_time(pattern.into());
        partitioning.last_time(now).unwrap()
    };
    for (pattern, minutes) in [
        ("%M", 1),
        ("dt=%F/hour=%H", 30),
        ("%H", 30),
        ("%Y-%m", 30 + 24 * 60),
        ("%G-%V", 30 + 4 * 24 * 60),
        ("%Y", 30 + 307 * 24 * 60),
    ] {
        assert_eq!(last(pattern).as_millis(), now.as_millis() + minutes * 60_000 - 1, "{pattern}");
    }
    assert_eq!(last("always"), Timestamp::MAX);
}

#[test]
fn frequent_checkpoints_are_warned_of_with_the_files_that_they_make() {
    let (sink, seconds) = (|| Lines::new("/out", Utf8), Duration::from_secs);
    let says = |sink: Lines, text| sink.warning(4, seconds(10)).unwrap().contains(text);
    assert!(says(sink(), "up to 34560 files a day in file:///out"));
    assert!(says(sink().merge_files(), "up to 8640 files"));
    assert!(says(sink().partition_by("k", String::len), "a day for each partition value"));
    assert_eq!(sink().warning(4, seconds(60)), None);
    assert_eq!(sink().partition_by_time("%F").merge_files().warning(4, seconds(1)), None);
}

#[cfg(feature = "parquet")]
#[test]
fn parquet_rows_that_wait_on_disk_are_not_deserialised_again() {
    use serde::{Deserialize, Deserializer, Serialize};

    use crate::format::Parquet;
    fn doubled<'de, D: Deserializer<'de>>(from: D) -> Result<i64, D::Error> {
        i64::deserialize(from).map(|n| 2 * n)
    }
    #[derive(Clone, Serialize, Deserialize)]
    struct Row {
        #[serde(deserialize_with = "doubled")]
        n: i64,
        text: String,
    }
    let place = Place::local();
    let sink = FileSink::new(place.url("out"), Parquet::new()).max_open_files(1);
    let rows = [1, 2].map(|n| Row { n, text: long_line("") });
    place.write_to(sink.partition_by("k", |row: &Row| row.n), &rows).unwrap();
    let read = place.read("out", Parquet::<Row>::new()).unwrap();
    assert_eq!(Vec::from_iter(read.iter().map(|row| row.n)), [2, 4]);
}
