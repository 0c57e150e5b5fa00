mod changes;

use std::io::Write;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use yarnflow_core::{Failure, FailureKind};
use yarnflow_dataflow::Either;
use yarnflow_storage::StoragePath;

use super::*;
use crate::error::MAX_RECORD_BYTES;
use crate::format::{CHUNK_BYTES, Format, Json};
use crate::testing::{Place, check_golden, cut, on_both};

on_both! {
    terminators_and_a_leading_bom_are_dropped,
    a_large_file_is_read_in_parallel,
    invalid_utf8_is_named_by_file_and_line,
    compressed_files_stay_whole_and_resume_in_their_middle,
}

fn splits(place: &Place, name: &str, readers: u32) -> Vec<FileSplit> {
    let source = FileSource::new(place.url(name), Utf8);
    source.new_splits(&place.context(0, "a", false), readers, &mut Seen::default()).unwrap()
}

fn read(place: &Place, splits: &[FileSplit]) -> Result<Vec<String>> {
    place.read_restoring(Utf8, splits, usize::MAX)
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

#[test]
fn lines_that_end_with_cr_alone_are_refused() {
    for text in ["a\rb".to_owned(), "line\r".repeat(100_000)] {
        let message = read_bytes(&Place::local(), text, 2).unwrap_err().to_string();
        assert!(message.contains("its lines end with CR alone"), "{message}");
    }
}

fn a_large_file_is_read_in_parallel(place: &Place) {
    let lines: Vec<_> = (0..80_000).map(|n| format!("línea {n}")).collect();
    place.put("file", lines.join("\n"));
    let splits = splits(place, "file", 4);
    assert_eq!(splits.len(), 4);
    assert!(read(place, &splits).unwrap() == lines);
    assert!(place.read_restoring(Utf8, &splits, 1).unwrap() == lines);
}

fn invalid_utf8_is_named_by_file_and_line(place: &Place) {
    let long = "é\n".repeat(100_000);
    for (bytes, line, byte) in [
        (b"\xef\xbb\xbfa\xff\n".to_vec(), 1, 2),
        (b"ab\n\xe2\x82".to_vec(), 2, 1),
        ([long.as_bytes(), b"x\xc3\n", long.as_bytes()].concat(), 100_001, 2),
    ] {
        let failure = read_bytes(place, bytes, 3).unwrap_err().downcast::<Failure>().unwrap();
        let expected = format!("line {line} of {}: byte {byte} is not UTF-8", place.url("file"));
        assert!(failure.message.contains(&expected), "{failure}");
        assert_eq!(failure.kind, FailureKind::Unrecoverable);
    }
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    ruzstd::encoding::compress_to_vec(bytes, ruzstd::encoding::CompressionLevel::Uncompressed)
}

fn bzip2(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::best());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zlib(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn lz4_frame(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = lz4_flex::frame::FrameEncoder::new(Vec::new());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn snappy(bytes: &[u8]) -> Vec<u8> {
    snap::raw::Encoder::new().compress_vec(bytes).unwrap()
}

fn hadoop_block(bytes: &[u8], compress: fn(&[u8]) -> Vec<u8>) -> Vec<u8> {
    let length = |bytes: &[u8]| (bytes.len() as u32).to_be_bytes();
    let chunks = bytes.chunks(60_000).map(compress).flat_map(|it| [&length(&it), &it[..]].concat());
    length(bytes).into_iter().chain(chunks).collect()
}

fn compressed_files_stay_whole_and_resume_in_their_middle(place: &Place) {
    let lines: Vec<_> = (0..30_000).map(|n| format!("line {n}")).collect();
    let text = lines.join("\n");
    let (first, second) = text.as_bytes().split_at(100_001);
    let skippable_frame = b"\x50\x2a\x4d\x18\x01\0\0\0x".to_vec();
    place.put("a.gz", [gzip(first), gzip(second), vec![0; 500]].concat());
    place.put("a.bz2", [first, second].map(bzip2).concat());
    place.put("a.deflate", [first, second].map(zlib).concat());
    place.put("a.snappy", [first, &[], second].map(|it| hadoop_block(it, snappy)).concat());
    place.put("a.lz4", [first, second].map(|it| hadoop_block(it, lz4_flex::compress)).concat());
    place.put("b.lz4", [first, second].map(lz4_frame).concat());
    place.put("a.ZST", [zstd(first), skippable_frame, zstd(second)].concat());
    for name in ["a.gz", "a.ZST", "a.bz2", "a.deflate", "a.snappy", "a.lz4", "b.lz4"] {
        let splits = splits(place, name, 4);
        assert_eq!(splits.len(), 1);
        assert!(place.read_restoring(Utf8, &splits, 1).unwrap() == lines, "{name}");
    }
}

#[test]
fn a_damaged_or_misnamed_file_is_refused_with_the_cause() {
    let place = Place::local();
    let text = b"some text\nof two lines\n";
    let short = |bytes: Vec<u8>| bytes[..bytes.len() - 6].to_vec();
    let flipped = |mut bytes: Vec<u8>| {
        *bytes.iter_mut().nth_back(5).unwrap() ^= 1;
        bytes
    };
    for (name, bytes, cause) in [
        ("a.gz", short(gzip(text)), "cannot decompress"),
        ("a.gz", flipped(gzip(text)), "checksum"),
        ("a.gz", text.to_vec(), "invalid gzip header"),
        ("a.zst", short(zstd(text)), "cannot decompress"),
        ("a.zst", flipped(zstd(text)), "checksum"),
        ("a.zst", text.to_vec(), "cannot decompress"),
        ("a.bz2", short(bzip2(text)), "cannot decompress"),
        ("a.deflate", short(zlib(text)), "cannot decompress"),
        ("a.snappy", short(hadoop_block(text, snappy)), "cannot decompress"),
        ("a.lz4", short(lz4_frame(text)), "cannot decompress"),
        ("a.lz4", lz4_frame(text).split_last_chunk::<4>().unwrap().0.into(), "within a frame"),
        ("a.lz4", text.to_vec(), "not in Hadoop's blocks"),
        ("a", bzip2(text), "ends with `.bz2`"),
        ("a", zlib(text), "ends with `.deflate`"),
        ("a", hadoop_block(text, snappy), "`.snappy`"),
        ("a", b"ORC\x0a\x06\0\0".to_vec(), "is an ORC file"),
        ("a", b"Obj\x01\x04".to_vec(), "is an Avro file"),
        ("a", gzip(text), "ends with `.gz`"),
        ("a", zstd(text), "ends with `.zst`"),
        ("a", b"\xff\xfea\0".to_vec(), "UTF-16"),
    ] {
        place.put(name, bytes);
        let message = place
            .read(name, Utf8.or_undecodable())
            .unwrap_err()
            .downcast::<Failure>()
            .unwrap()
            .message;
        assert!(message.contains(cause) && message.contains(&place.url(name)), "{message}");
    }
}

#[test]
fn the_side_output_has_each_bad_line_with_its_number_however_the_file_is_cut() {
    let place = Place::local();
    let url = place.put("file", b"1\n\n  \nx\r\n2\n\xff\n3 4");
    let bad = |line, reason: &str, bytes: &[u8]| {
        (format!("line {line} of {url}: {reason}"), bytes.to_vec())
    };
    let expected = [
        Ok(1),
        Err(bad(4, "it is no JSON: expected value at column 1", b"x")),
        Ok(2),
        Err(bad(6, "byte 1 is not UTF-8; name the file's encoding with `encoding`", b"\xff")),
        Err(bad(7, "it is no JSON: trailing characters at column 3", b"3 4")),
    ];
    let file = &place.files("file")[0];
    for offset in 0..=file.end {
        let format = Json::<u8>::new().or_undecodable();
        let records = place.read_restoring(format, &cut(file, [offset]), 1).unwrap();
        let records = records.into_iter().map(|record| match record {
            Either::Left(number) => Ok(number),
            Either::Right(input) => Err((input.to_string(), input.bytes)),
        });
        assert_eq!(records.collect::<Vec<_>>(), expected, "cut at {offset}");
    }
}

#[test]
fn stored_splits_still_restore() {
    let whole = |path: &str| FileSplit::whole(path.parse().unwrap(), 1000);
    let parquet = FileSplit { start: 4, rows_taken: 7, ..whole("hdfs://host:8020/a.parquet") };
    check_golden("v1.splits", &vec![parquet, FileSplit { start: 5000, ..whole("/a.gz") }]);
}

#[test]
fn a_line_may_have_64_mib_and_no_more() {
    let place = Place::local();
    let longest = "x".repeat(MAX_RECORD_BYTES);
    let lines = read_bytes(&place, format!("\u{feff}{longest}\r\nb"), 1).unwrap();
    assert!(lines == [longest.as_str(), "b"]);
    let message = read_bytes(&place, format!("a\n{longest}x\n"), 1).unwrap_err().to_string();
    assert!(message.contains("the record that starts in line 2 of"), "{message}");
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
    let mut source = FileSource::new("in/*.txt", Utf8);
    source.plan(&env).unwrap();
    assert!(format!("{source:?}").contains(&StoragePath::local("in/*.txt").unwrap().to_string()));
    assert!(FileSource::new("s3://bucket/in", Utf8).plan(&env).is_err());
    assert!(FileSource::new("in", Utf8).watch(Duration::ZERO).plan(&env).is_err());
    for label in ["utf-16", "klingon"] {
        let error = FileSource::new("in", Utf8).encoding(label).plan(&env).unwrap_err();
        assert!(error.to_string().contains(label), "{error}");
    }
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
        let head = &text.as_bytes()[..text.len().min(CHUNK_BYTES)];
        prop_assume!(head.contains(&b'\n') || !head.contains(&b'\r'));
        let path = place.root.join("file");
        std::fs::write(path.path(), &text).unwrap();
        let offset = |(index, shift, near_piece): &(Index, usize, bool)| match near_piece {
            true => text.len().min(pieces[..index.index(pieces.len())].concat().len() + shift),
            false => index.index(text.len()),
        };
        let mut offsets: Vec<_> = cuts.iter().map(|choice| offset(choice) as u64).collect();
        offsets.sort_unstable();
        let splits = cut(&FileSplit::whole(path, text.len() as u64), offsets);
        let expected = text.strip_prefix('\u{feff}').unwrap_or(&text).lines();
        prop_assert!(place.read_restoring(Utf8, &splits, reads).unwrap().into_iter().eq(expected));
    }
}
