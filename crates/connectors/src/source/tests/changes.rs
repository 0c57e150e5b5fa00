//! Files that grow, move or change while a source knows them.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::SystemTime;

use yarnflow_dataflow::runtime::{from_stored, to_stored};

use super::super::progress::QUIET_TIME;
use super::*;
use crate::format::Csv;

const NOTHING: [&str; 0] = [];

on_both! {
    a_watched_directory_gives_each_line_once,
    a_renamed_file_or_directory_is_not_read_again,
    a_replaced_file_is_an_error,
    a_split_is_read_only_from_the_file_that_it_was_cut_from,
}

/// A source that is restored before each look.
struct Watcher<'a, F> {
    place: &'a Place,
    source: FileSource<F>,
    stored: Vec<u8>,
}

impl<'a, F: ReadFormat> Watcher<'a, F> {
    fn new(place: &'a Place, format: F) -> Self {
        let source = FileSource::new(place.url(""), format).watch(Duration::from_secs(1));
        Self { place, source, stored: to_stored(&Seen::default()).unwrap() }
    }

    fn bounded(mut self) -> Self {
        self.source.watch = None;
        self
    }

    fn seen(&self) -> Seen {
        from_stored(&self.stored).unwrap()
    }

    fn splits(&mut self) -> Result<Vec<FileSplit>> {
        let (mut seen, context) = (self.seen(), self.place.context(0, "a", true));
        self.source.check_restored(&context, &seen)?;
        let splits = self.source.new_splits(&context, 2, &mut seen)?;
        self.stored = to_stored(&seen)?;
        Ok(splits)
    }

    fn read(&self, splits: &[FileSplit]) -> Result<Vec<F::Record>> {
        self.place.read_source(self.source.clone(), splits, 1)
    }

    fn look(&mut self) -> Vec<F::Record> {
        let splits = self.splits().unwrap();
        self.read(&splits).unwrap()
    }

    fn refusal(&mut self) -> String {
        unrecoverable(self.splits().unwrap_err())
    }
}

fn unrecoverable(error: yarnflow_dataflow::Error) -> String {
    let failure = error.downcast::<Failure>().unwrap();
    assert_eq!(failure.kind, FailureKind::Unrecoverable);
    failure.message
}

fn let_rest(place: &Place, name: &str) {
    let file = File::open(place.root.join(name).path()).unwrap();
    file.set_modified(SystemTime::now() - QUIET_TIME).unwrap();
}

fn a_watched_directory_gives_each_line_once(place: &Place) {
    let mut watcher = Watcher::new(place, Utf8);
    assert_eq!(watcher.look(), NOTHING);
    for name in ["m", "b", ".unfinished"] {
        place.put(name, format!("{name}\n"));
    }
    place.put("empty", "");
    assert_eq!(watcher.look(), ["b", "m"]);
    place.put("z/new", "new\n");
    place.append("empty", "filled\n");
    place.append("m", "more\n");
    assert_eq!(watcher.look(), ["filled", "more", "new"]);
    assert_eq!(watcher.look(), NOTHING);

    place.delete("m");
    assert_eq!(watcher.look(), NOTHING);
    place.put("m", "another m\n");
    assert_eq!(watcher.look(), ["another m"]);

    place.put("last", "last");
    assert_eq!(watcher.bounded().look(), ["last"]);
}

fn a_renamed_file_or_directory_is_not_read_again(place: &Place) {
    let mut watcher = Watcher::new(place, Utf8);
    place.put("day/log", "a\n");
    assert_eq!(watcher.look(), ["a"]);
    place.rename("day", ".away");
    assert_eq!(watcher.look(), NOTHING);
    place.rename(".away", "day");
    assert_eq!(watcher.look(), NOTHING);

    place.append("day/log", "b\n");
    place.rename("day/log", "day/log.1");
    place.put("day/log", "a\n");
    assert_eq!(watcher.look(), ["a", "b"]);
    place.rename("day", "night");
    assert_eq!(watcher.look(), NOTHING);
}

fn a_replaced_file_is_an_error(place: &Place) {
    let mut watcher = Watcher::new(place, Utf8);
    place.put("file", "a\nb\n");
    watcher.look();
    for text in ["a\n", "x\ny\n", "x\ny\nz\n"] {
        place.put("file", text);
        assert!(watcher.refusal().contains("changed or replaced"), "{text}");
    }
    // That is how `rsync` appends.
    place.put("file", "a\nb\nc\n");
    assert_eq!(watcher.look(), ["c"]);
}

#[test]
fn a_file_that_is_rewritten_in_place_is_an_error() {
    let place = &Place::local();
    let (mut watcher, long) = (Watcher::new(place, Utf8), "line\n".repeat(10_000));
    let path = place.put("file", format!("a\n{long}b\n"));
    watcher.look();
    for text in [format!("x\n{long}b\nc\n"), format!("a\n{long}x\nc\n"), String::new()] {
        fs::write(path.path(), text).unwrap();
        assert!(watcher.refusal().contains("changed or replaced"));
    }
}

fn a_split_is_read_only_from_the_file_that_it_was_cut_from(place: &Place) {
    for mut watcher in [Watcher::new(place, Utf8), Watcher::new(place, Utf8).bounded()] {
        place.put("file", "a\nb\n");
        let splits = watcher.splits().unwrap();
        place.append("file", "c\n");
        assert_eq!(watcher.read(&splits).unwrap(), ["a", "b"]);
        place.rename("file", "file.1");
        place.put("file", "x\ny\nz\n");
        assert_eq!(watcher.read(&splits).unwrap(), ["a", "b"]);
        place.delete("file.1");
        place.put("file", "x\n");
        assert!(unrecoverable(watcher.read(&splits).unwrap_err()).contains("changed or replaced"));
        place.delete("file");
        assert!(watcher.read(&splits).unwrap_err().to_string().contains(&place.url("file")));
    }
}

#[test]
fn a_last_line_waits_for_its_line_break_or_for_the_file_to_rest() {
    let place = &Place::local();
    let mut watcher = Watcher::new(place, Utf8);
    place.put("file", "alice,100\nbob,12");
    assert_eq!(watcher.look(), ["alice,100"]);
    place.append("file", format!("345\n{}", "x".repeat(2 * CHUNK_BYTES)));
    assert_eq!(watcher.look(), ["bob,12345"]);
    let_rest(place, "file");
    assert_eq!(watcher.look()[0].len(), 2 * CHUNK_BYTES);

    place.append("file", "\ncarol,7");
    let_rest(place, "file");
    assert_eq!(watcher.look(), ["carol,7"]);
    place.append("file", "0\n");
    assert!(watcher.refusal().contains("has been continued"));
}

#[test]
fn a_source_that_does_not_watch_notices_that_it_would_cut_a_line() {
    let place = &Place::local();
    let mut watcher = Watcher::new(place, Utf8).bounded();
    place.put("file", "bob,12");
    let splits = watcher.splits().unwrap();
    place.append("file", "345\n");
    assert!(unrecoverable(watcher.read(&splits).unwrap_err()).contains("has been continued"));
}

/// What a watcher reads of a file that grows a byte at a time.
fn trickle<F: ReadFormat>(name: &str, format: F, bytes: &[u8]) -> Vec<F::Record> {
    let place = &Place::local();
    let mut watcher = Watcher::new(place, format);
    place.put(name, "");
    let look = |byte| {
        place.append(name, [byte]);
        watcher.look()
    };
    bytes.iter().copied().flat_map(look).collect()
}

#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
struct Note {
    n: u32,
    text: String,
}

fn notes() -> [Note; 2] {
    [(10, "a\nb"), (20, "é")].map(|(n, text)| Note { n, text: text.into() })
}

#[test]
fn no_record_is_cut_wherever_its_writer_pauses() {
    let csv = "\u{feff}Notes\r\nn;text\r\n10;\"a\nb\"\r\n20;é\r\n".as_bytes();
    assert_eq!(trickle("a.csv", Csv::<Note>::new(), csv), notes());
    assert_eq!(trickle("a.jsonl", Json::<u32>::new(), b"10\n\n200\n"), [10, 200]);
    let members = [gzip(b"a\nb"), gzip(b"c\n"), gzip(b"d\n")].concat();
    assert_eq!(trickle("a.gz", Utf8, &members), ["a", "bc", "d"]);
}

#[cfg(feature = "parquet")]
#[test]
fn a_parquet_file_waits_for_its_footer() {
    use crate::format::Parquet;
    let place = Place::local();
    place.write("out", Parquet::new(), &notes()).unwrap();
    let bytes = place.bytes(&place.files("out")[0].path);
    assert_eq!(trickle("a.parquet", Parquet::<Note>::new(), &bytes), notes());
}

#[test]
#[ignore = "needs the testbed"]
fn a_file_that_is_open_on_hdfs_is_read_as_far_as_it_is_flushed() {
    let place = &Place::hdfs();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/src/source/tests/Flush.java");
    let mut java = yarnflow_testbed::java_with_hadoop(source.as_ref(), &[""; 0]).unwrap();
    java.arg(place.url("file")).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut writer = java.spawn().unwrap();
    let mut replies = BufReader::new(writer.stdout.take().unwrap()).lines();
    let mut input = writer.stdin.take().unwrap();
    let mut flush = move |text: &str| {
        writeln!(input, "{text}").unwrap();
        assert!(replies.any(|line| line.unwrap() == "flushed"));
    };

    let (mut watcher, mut bounded) =
        (Watcher::new(place, Utf8), Watcher::new(place, Utf8).bounded());
    flush("a|b");
    assert_eq!([watcher.look(), bounded.look()], [["a"]; 2]);
    assert!(bounded.seen().awaits_files());
    flush("c|d");
    assert_eq!([watcher.look(), bounded.look()], [["bc"]; 2]);
    assert!(!bounded.seen().awaits_files());
    // This line ends in the second block.
    flush(&format!("{}|e", "d".repeat(1 << 20)));
    assert_eq!(Vec::from_iter(watcher.look().iter().map(String::len)), [(1 << 20) + 1]);

    drop(flush);
    assert!(writer.wait().unwrap().success());
    assert_eq!(watcher.look(), ["e"]);
}

#[test]
fn another_path_takes_effect_on_a_watching_source_and_is_refused_by_any_other() {
    let place = &Place::local();
    place.put("old/file", "old\n");
    place.put("new/file", "new\n");
    let [mut watcher, mut bounded] = [(); 2].map(|()| Watcher::new(place, Utf8));
    bounded = bounded.bounded();
    for watcher in [&mut watcher, &mut bounded] {
        watcher.source.location = Location::new(place.url("old").as_ref());
        assert_eq!(watcher.look(), ["old"]);
        watcher.source.location = Location::new(place.url("new").as_ref());
    }
    assert_eq!(watcher.look(), ["new"]);
    assert!(bounded.refusal().contains(&format!("cannot read {}", place.url("new"))));
    bounded.source = watcher.source;
    assert!(bounded.refusal().contains("cannot watch"));
}

#[test]
fn files_of_which_only_the_paths_were_stored_are_not_read_again() {
    let place = &Place::local();
    let mut watcher = Watcher::new(place, Utf8);
    watcher.stored = to_stored(&BTreeSet::from([place.put("old", "a\n")])).unwrap();
    place.put("new", "b\n");
    assert_eq!(watcher.look(), ["b"]);
    place.append("old", "c\n");
    assert_eq!(watcher.look(), ["c"]);
}
