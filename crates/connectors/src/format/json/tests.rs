use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use yarnflow_dataflow::Timestamp;

use super::*;
use crate::testing::Place;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct One<T> {
    n: T,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum Event {
    Idle,
    Paid { cents: i64 },
}

fn read_as<T: Data>(value: &str) -> Result<T, String> {
    let record = Json::<One<T>>::new().decode(format!(r#"{{"n": {value}}}"#).as_bytes());
    record.map(|record| record.n).map_err(|error| error.to_string())
}

#[test]
fn a_value_may_be_spelled_as_another_type() {
    assert_eq!(read_as(r#"["42", 42.0, 42.000]"#), Ok([42_i64; 3]));
    assert_eq!(read_as("123.456789012345678901"), Ok("123.456789012345678901".to_owned()));
    assert_eq!(read_as(r#"["TRUE", "a\nb", "1.5"]"#), Ok((true, "a\nb".to_owned(), 1.5)));
    assert_eq!(read_as(r#"{"1": "2"}"#), Ok(BTreeMap::from([(1_u8, 2_u8)])));
    let events = read_as(r#"["Idle", {"Paid": {"cents": "5"}}, null]"#);
    assert_eq!(events, Ok([Some(Event::Idle), Some(Event::Paid { cents: 5 }), None]));
    let times = read_as(r#"["2026-03-01T20:00:00+08:00", 1772366400000, "1772366400000"]"#);
    assert_eq!(times, Ok([Timestamp::from(1_772_366_400_000); 3]));
}

#[test]
fn a_value_that_does_not_fit_is_named_with_what_would() {
    for (mismatch, expected) in [
        (read_as::<u8>("256").err(), "`n` has `256`, which is not a whole number from 0 to 255"),
        (read_as::<Vec<f32>>("[1, null]").err(), "`n[1]` has no value"),
        (read_as::<[u8; 1]>("[1, 2]").err(), "`n` has more values than 1"),
        (read_as::<One<u8>>("{}").err(), "`n.n` is missing"),
        (read_as::<Timestamp>(r#""2026030112""#).err(), "not a time"),
        (read_as::<String>("[1]").err(), "`n` has `[1]`, which is not text"),
        (read_as::<Event>(r#""idle""#).err(), "not one of `Idle`, `Paid`"),
        (read_as::<Event>(r#"{"Idle": null, "x": 1}"#).err(), "one member"),
        (read_as::<Timestamp>(r#""01/03/2026""#).err(), "not a time such as `2026-03-01 12:00:00`"),
    ] {
        assert!(
            mismatch.as_ref().is_some_and(|it| it.contains(expected)),
            "{expected}: {mismatch:?}"
        );
    }
}

#[test]
fn names_match_as_in_csv_at_any_depth() {
    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
    struct Shop {
        shop_é: Option<u8>,
    }
    let shop = || Shop { shop_é: Some(1) };
    for members in [
        r#""shopÉ": 1"#,
        r#""Shop \u00c9": 1"#,
        r#""SHOP_É": 2, "shop_é": 1"#,
        r#""shop_\u00e9": 1"#,
    ] {
        assert_eq!(read_as(&format!("[{{{members}}}]")), Ok(vec![Some(shop())]), "{members}");
        let by_name = BTreeMap::from([("Key".to_owned(), shop())]);
        assert_eq!(read_as(&format!(r#"{{"Key": {{{members}}}}}"#)), Ok(by_name), "{members}");
    }
    assert_eq!(read_as(r#"{"Paid": {"CENTS": 5}}"#), Ok(Event::Paid { cents: 5 }));
    assert_eq!(read_as(r#"{"shop": 1}"#), Ok(Shop { shop_é: None }));
    let twice = read_as::<Shop>(r#"{"Shop_é": 1, "SHOP_É": 2}"#).unwrap_err();
    assert_eq!(twice, "column `n.shop_é` appears twice");

    let place = Place::local();
    place.put("n=7/file", r#"{"N": 2}"#);
    assert_eq!(place.read("", Json::<One<u8>>::new()).unwrap(), [One { n: 2 }]);
}

#[test]
fn endless_nesting_is_refused() {
    #[derive(Debug, Clone, Serialize, Deserialize)]
    struct Tree(Vec<Tree>);
    let mismatch = read_as::<Tree>(&("[".repeat(5000) + &"]".repeat(5000))).unwrap_err();
    assert!(mismatch.ends_with("is nested more than 128 deep"), "{mismatch}");
}

#[test]
fn a_file_that_is_one_array_is_refused_as_a_whole() {
    let place = Place::local();
    place.put("file", "[\n  {\"n\": 1},\n  {\"n\": 2}\n]");
    let error = place.read("file", Json::<One<u8>>::new().or_undecodable()).unwrap_err();
    assert!(error.to_string().contains("is one JSON array"), "{error}");
}

#[test]
fn a_directory_gives_the_member_that_a_line_lacks() {
    let place = Place::local();
    place.put("n=1/n=7/file", "{}\n{\"n\": 2}\n");
    let records = place.read("", Json::<One<Option<u8>>>::new()).unwrap();
    assert_eq!(records, [Some(7), Some(2)].map(|n| One { n }));
}
