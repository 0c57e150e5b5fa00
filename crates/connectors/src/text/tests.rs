use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use yarnflow_dataflow::{Progress, SplitReader};

use super::reader::CHUNK_BYTES;
use super::*;
use crate::testing::{Place, on_both};

on_both! {
    terminators_and_a_leading_bom_are_dropped,
    a_large_file_is_read_in_parallel,
    invalid_utf8_is_named_by_file_and_offset,
    a_file_is_read_as_long_as_it_was_found,
    a_watched_directory_gives_each_file_once_and_forgets_deleted_ones,
}

fn splits(place: &Place, name: &str, readers: u32) -> Vec<TextSplit> {
    let source = TextFiles::new(place.url(name));
    source.new_splits(&place.context(0, "a", false), readers, &mut BTreeSet::new()).unwrap()
}

/// Reads the splits, and starts again from the remainder after every so many reads.
fn read_restoring(place: &Place, splits: &[TextSplit], reads: usize) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for split in splits {
        let mut reader = LineReader::open(&place.storage, split.clone())?;
        let (mut count, mut restored) = (0, split.clone());
        while reader.read(&mut lines)? == Progress::More {
            count += 1;
            if count % reads == 0 && reader.remainder() != restored {
                restored = reader.remainder();
                reader = LineReader::open(&place.storage, restored.clone())?;
            }
        }
        let mut rest = LineReader::open(&place.storage, reader.remainder())?;
        assert_eq!(rest.read(&mut lines)?, Progress::End);
    }
    Ok(lines)
}

fn read(place: &Place, splits: &[TextSplit]) -> Result<Vec<String>> {
    read_restoring(place, splits, usize::MAX)
}

fn read_bytes(place: &Place, bytes: impl Into<Vec<u8>>, readers: u32) -> Result<Vec<String>> {
    place.put("file", bytes);
    read(place, &splits(place, "file", readers))
}

fn terminators_and_a_leading_bom_are_dropped(place: &Place) {
    let cases: [(&str, &[&str]); 6] = [
        ("", &[]),
        ("\u{feff}", &[]),
        ("\n", &[""]),
        ("a\r\n\r\nb\rc\nlast", &["a", "", "b\rc", "last"]),
        ("\u{feff}\u{feff}a\n\u{feff}b\n", &["\u{feff}a", "\u{feff}b"]),
        ("日本語\r\r\n\r", &["日本語\r", "\r"]),
    ];
    for (text, lines) in cases {
        assert_eq!(read_bytes(place, text, 2).unwrap(), lines, "{text:?}");
    }
}

fn a_large_file_is_read_in_parallel(place: &Place) {
    let lines: Vec<_> = (0..80_000).map(|n| format!("línea {n}")).collect();
    place.put("file", lines.join("\n"));
    let splits = splits(place, "file", 4);
    assert_eq!(splits.len(), 4);
    assert!(read(place, &splits).unwrap() == lines);
    assert!(read_restoring(place, &splits, 1).unwrap() == lines);
}

fn invalid_utf8_is_named_by_file_and_offset(place: &Place) {
    let long = "é\n".repeat(100_000);
    for (bytes, offset) in [
        (b"\xef\xbb\xbfa\xff\n".to_vec(), 4),
        (b"ab\n\xe2\x82".to_vec(), 3),
        ([long.as_bytes(), b"x\xc3\n", long.as_bytes()].concat(), 300_001),
    ] {
        let message = read_bytes(place, bytes, 3).unwrap_err().to_string();
        let expected = format!("{} has invalid UTF-8 at byte offset {offset};", place.url("file"));
        assert!(message.starts_with(&expected), "{message}");
    }
}

fn a_file_is_read_as_long_as_it_was_found(place: &Place) {
    place.put("file", "a\nb\n");
    let splits = splits(place, "file", 1);
    place.put("file", "a\nb\nc\n");
    assert_eq!(read(place, &splits).unwrap(), ["a", "b"]);
    place.put("file", "a\n");
    assert!(read(place, &splits).unwrap_err().to_string().ends_with("has fewer now"));
    place.delete("file");
    assert!(read(place, &splits).unwrap_err().to_string().contains(&place.url("file")));
}

fn a_watched_directory_gives_each_file_once_and_forgets_deleted_ones(place: &Place) {
    let mut seen = BTreeSet::new();
    // Each look is by a new source, which like a restored one has only `seen` to go on.
    let mut look = || {
        let source = TextFiles::new(place.url("")).watch(Duration::from_secs(1));
        let splits = source.new_splits(&place.context(0, "a", true), 2, &mut seen).unwrap();
        read(place, &splits).unwrap()
    };
    assert!(look().is_empty());
    for name in ["m", "b", ".unfinished"] {
        place.put(name, name);
    }
    assert_eq!(look(), ["b", "m"]);
    for name in ["z/new", "a"] {
        place.put(name, name);
    }
    assert_eq!(look(), ["a", "z/new"]);
    assert!(look().is_empty());

    place.delete("z");
    place.delete("m");
    assert!(look().is_empty());
    place.put("m", "another m");
    assert_eq!(look(), ["another m"]);
    assert_eq!(seen.len(), 3);

    place.put("last", "last");
    let unwatched = TextFiles::new(place.url(""));
    let splits = unwatched.new_splits(&place.context(0, "a", true), 2, &mut seen).unwrap();
    assert_eq!(read(place, &splits).unwrap(), ["last"]);
}

#[test]
fn a_line_may_have_64_mib_and_no_more() {
    let place = Place::local();
    let longest = "x".repeat(MAX_LINE_BYTES);
    let lines = read_bytes(&place, format!("\u{feff}{longest}\r\nb"), 1).unwrap();
    assert!(lines == [longest.as_str(), "b"]);
    let message = read_bytes(&place, format!("a\n{longest}x\n"), 1).unwrap_err().to_string();
    assert!(message.starts_with("the line at byte offset 2 of"), "{message}");
}

#[test]
fn an_endless_line_is_refused_without_reading_to_its_end() {
    let place = Place::local();
    let sparse = std::fs::File::create(place.root.join("file").path()).unwrap();
    sparse.set_len(1 << 40).unwrap();
    let message = read(&place, &splits(&place, "file", 1)).unwrap_err().to_string();
    assert!(message.ends_with("longer than the limit of 64 MiB"), "{message}");
}

#[test]
fn planning_makes_a_path_absolute_and_refuses_bad_settings() {
    let env = Environment::detached();
    let mut source = TextFiles::new("in/*.txt");
    source.plan(&env).unwrap();
    assert!(format!("{source:?}").contains(&StoragePath::local("in/*.txt").unwrap().to_string()));
    assert!(TextFiles::new("s3://bucket/in").plan(&env).is_err());
    assert!(TextFiles::new("in").watch(Duration::ZERO).plan(&env).is_err());
}

/// Short pieces, and sometimes one that moves what follows to the edge of a chunk.
fn piece() -> impl Strategy<Value = String> {
    prop_oneof![
        12 => select(&["\n", "\r\n", "\r", "a", "é", "𝄞", "\u{feff}"][..]).prop_map(String::from),
        1 => (CHUNK_BYTES - 16..CHUNK_BYTES + 2).prop_map(|length| "x".repeat(length)),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_cuts_and_restores_give_the_same_lines(
        pieces in vec(piece(), 1..30),
        cuts in vec((any::<Index>(), 0..5_usize, any::<bool>()), 0..8),
        reads in 1..4_usize,
    ) {
        let (place, text) = (Place::local(), pieces.concat());
        let path = place.root.join("file");
        std::fs::write(path.path(), &text).unwrap();
        let cut = |(index, shift, near_piece): &(Index, usize, bool)| match near_piece {
            true => text.len().min(pieces[..index.index(pieces.len())].concat().len() + shift),
            false => index.index(text.len()),
        };
        let mut cuts: Vec<_> = cuts.iter().map(cut).chain([0, text.len()]).map(|c| c as u64).collect();
        cuts.sort_unstable();
        let whole = TextSplit::whole(path, text.len() as u64);
        let split = |ends: &[u64]| TextSplit { start: ends[0], end: ends[1], ..whole.clone() };
        let splits: Vec<_> = cuts.windows(2).map(split).collect();
        let expected = text.strip_prefix('\u{feff}').unwrap_or(&text).lines();
        prop_assert!(read_restoring(&place, &splits, reads).unwrap().into_iter().eq(expected));
    }
}
