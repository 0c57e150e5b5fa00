use std::os::unix::fs::symlink;

use super::*;
use crate::testing::{Place, on_both};

on_both! {
    directories_and_globs_give_their_visible_files_in_path_order,
    a_path_that_exists_is_literal,
    no_match_is_an_error_unless_files_are_yet_to_come,
}

fn find(place: &Place, path: &str, expect: Expect) -> Result<Vec<String>, FileError> {
    let files = input_files(&place.storage, &place.root.join(path), expect)?;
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

fn no_match_is_an_error_unless_files_are_yet_to_come(place: &Place) {
    place.put("in/.hidden", "");
    let is_refused = |path, expect| matches!(find(place, path, expect), Err(FileError::NoMatch(_)));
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
        assert!(matches!(found, Err(FileError::BadGlob { .. })), "{glob}");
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
    assert!(matches!(find(&place, "real", Expect::Matches), Err(FileError::NotAFile(_))));

    link(".", "real/again");
    link(".", "real/and-again");
    assert!(matches!(find(&place, "real", Expect::Matches), Err(FileError::TooDeep(_))));
}
