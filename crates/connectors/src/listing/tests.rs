use std::os::unix::fs::symlink;

use yarnflow_storage::listing::ListingError;

use super::*;
use crate::testing::{Place, on_both};

on_both! {
    directories_and_globs_give_their_visible_files_in_path_order,
    a_path_that_exists_is_literal,
    files_that_are_being_written_are_skipped,
    a_table_with_obsolete_files_is_refused_wherever_the_path_enters_it,
    a_filter_chooses_partitions,
    no_match_is_an_error_unless_files_are_yet_to_come,
}

fn find(place: &Place, path: &str, expect: Expect) -> Result<Vec<String>, ListingError> {
    let files =
        input_files(&place.storage, &place.root.join(path), expect, &PartitionFilter::default())?;
    Ok(files.iter().map(|file| place.relative(&file.path).to_owned()).collect())
}

fn check(place: &Place, files: &[&str], cases: &[(&str, &[&str])]) {
    for name in files {
        place.put(name, "");
    }
    for (path, expected) in cases {
        assert_eq!(find(place, path, Expect::Matches).unwrap(), *expected, "{path}");
    }
}

fn directories_and_globs_give_their_visible_files_in_path_order(place: &Place) {
    let files = ["b.txt", "a.log", "_SUCCESS", ".a.txt", "d/c.txt", "d/e/f.txt", "d/_tmp/g.txt"];
    let cases: &[(&str, &[&str])] = &[
        ("", &["a.log", "b.txt", "d/c.txt", "d/e/f.txt"]),
        ("*", &["a.log", "b.txt", "d/c.txt", "d/e/f.txt"]),
        ("*.txt", &["b.txt"]),
        ("?/e", &["d/e/f.txt"]),
        ("*/*/*.txt", &["d/e/f.txt"]),
        ("**/*.txt", &["b.txt", "d/c.txt", "d/e/f.txt"]),
        ("d/**", &["d/c.txt", "d/e/f.txt"]),
        ("{b,a,*}.{log,txt}", &["a.log", "b.txt"]),
        ("[^a].*", &["b.txt"]),
        ("_SUCCESS", &["_SUCCESS"]),
        ("*/_tmp", &["d/_tmp/g.txt"]),
    ];
    check(place, &files, cases);
}

fn a_path_that_exists_is_literal(place: &Place) {
    let files = ["[ab]/x", "a/x", "50%25 {.txt"];
    let cases: &[(&str, &[&str])] = &[
        ("[ab]", &["[ab]/x"]),
        ("[ab]/*", &["[ab]/x"]),
        ("[ac]/*", &["a/x"]),
        ("50%25 {.txt", &["50%25 {.txt"]),
    ];
    check(place, &files, cases);
}

fn files_that_are_being_written_are_skipped(place: &Place) {
    let files = ["a._COPYING_", "FlumeData.1.tmp", "d.tmp/b", "_db=shop/c", "_x=1"];
    let cases: &[(&str, &[&str])] = &[
        ("", &["_db=shop/c", "d.tmp/b"]),
        ("*", &["_db=shop/c", "d.tmp/b"]),
        ("F*.tmp", &["FlumeData.1.tmp"]),
        ("a._COPYING_", &["a._COPYING_"]),
    ];
    check(place, &files, cases);
}

fn a_table_with_obsolete_files_is_refused_wherever_the_path_enters_it(place: &Place) {
    for (marker, directory, kind) in [
        ("_delta_log/0.json", "dt=1", "Delta Lake"),
        (".hoodie/hoodie.properties", "2026", "Hudi"),
        ("_spark_metadata/0", "dt=1", "Spark Structured Streaming"),
        ("metadata/v1.metadata.json", "data", "Iceberg"),
        ("_orc_acid_version", "delta_0000001_0000001_0000", "transactional Hive"),
        ("_orc_acid_version", "base_0000002_v0000009", "transactional Hive"),
    ] {
        place.put(&format!("db/t/{marker}"), "");
        place.put(&format!("db/t/{directory}/sub/file"), "");
        for path in ["db", "db/t/*/sub", "db/t/@/sub", "db/t/@/*", "*/t/@/sub/*"] {
            let found = find(place, &path.replace('@', directory), Expect::Matches);
            let expected = format!("{} is a", place.url("db/t"));
            let message = found.unwrap_err().to_string();
            assert!(message.starts_with(&expected) && message.contains(kind), "{path}: {message}");
        }
        place.delete("db");
    }
    let plain = ["base_20260301/a", "data/b", "delta_1_2/c", "metadata/d.json"];
    check(place, &plain, &[("", &plain)]);
}

fn a_filter_chooses_partitions(place: &Place) {
    for name in ["c=a%2Fb/1", "c=DE/2", "c=__HIVE_DEFAULT_PARTITION__/3", "c=DE/_delta_log/0"] {
        place.put(name, "");
    }
    let find = |name| {
        let mut filter = PartitionFilter::default();
        filter.add(name, std::sync::Arc::new(|value| matches!(value, None | Some("a/b"))));
        let files = input_files(&place.storage, &place.root, Expect::Matches, &filter);
        files.map(|files| Vec::from_iter(files.iter().map(|file| file.path.name().to_owned())))
    };
    assert_eq!(find("C").unwrap(), ["3", "1"]);
    place.delete("c=DE");
    assert!(matches!(find("country"), Err(ListingError::NoPartition { .. })));
}

fn no_match_is_an_error_unless_files_are_yet_to_come(place: &Place) {
    place.put("in/.hidden", "");
    let is_refused =
        |path, expect| matches!(find(place, path, expect), Err(ListingError::NoMatch(_)));
    assert!(is_refused("missing", Expect::Matches));
    assert!(is_refused("in/*", Expect::Matches));
    assert!(is_refused("missing/*", Expect::MatchesLater));
    assert!(find(place, "in/*", Expect::MatchesLater).unwrap().is_empty());
    assert!(find(place, "in", Expect::Matches).unwrap().is_empty());
}

#[test]
fn a_malformed_or_explosive_glob_is_refused() {
    let place = Place::local();
    for glob in ["[a", "{a,b", "{a,{b,c}}", &"{a,b}".repeat(40)] {
        let found = find(&place, glob, Expect::Matches);
        assert!(matches!(found, Err(ListingError::BadGlob { .. })), "{glob}");
    }
}

#[test]
fn links_are_followed_but_not_in_circles_or_to_nowhere() {
    let place = Place::local();
    let link = |target: &str, name: &str| symlink(target, place.root.join(name).path()).unwrap();
    place.put("real/a", "");
    link("real", "linked");
    assert_eq!(find(&place, "linked", Expect::Matches).unwrap(), ["linked/a"]);

    link("nowhere", "real/broken");
    assert!(matches!(find(&place, "real", Expect::Matches), Err(ListingError::NotAFile(_))));

    link(".", "real/again");
    link(".", "real/and-again");
    assert!(matches!(find(&place, "real", Expect::Matches), Err(ListingError::TooDeep(_))));
}
