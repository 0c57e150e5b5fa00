//! Other programs read what we write, and we read what they write.

use std::path::Path;
use std::process::Command;

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde::{Deserialize, Serialize};
use serde_json::json;
use yarnflow_dataflow::{Date, Decimal, Timestamp};
use yarnflow_testbed::{Pyarrow, java_with_hive};

use super::decimal;
use crate::format::{Csv, Json, Parquet};
use crate::testing::Place;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Flat {
    text: Option<String>,
    count: Option<u32>,
    ratio: Option<f64>,
    flag: Option<bool>,
    day: Option<Date>,
    time: Option<Timestamp>,
    price: Option<Decimal<9, 2>>,
    wide: Option<Decimal<38, 10>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Nested {
    items: Vec<Flat>,
}

/// The last has no values at all. Dates and times are of the years 1700 to 2250, in which every
/// peer has the same calendar and can count nanoseconds.
fn records() -> Vec<Flat> {
    let record = (
        option::of("[a-cé ,;\"\\\\\n]{0,8}"),
        any::<Option<u32>>(),
        option::of(prop::num::f64::NORMAL | prop::num::f64::NEGATIVE | prop::num::f64::POSITIVE),
        any::<Option<bool>>(),
        option::of((-98_000..102_000).prop_map(|days| Date::from_days(days).unwrap())),
        option::of((-8_400_000_000_000..8_800_000_000_000_i64).prop_map(Timestamp::from)),
        option::of(decimal()),
        option::of(decimal()),
    );
    let values = vec(record, 499).new_tree(&mut TestRunner::deterministic()).unwrap().current();
    let flat = |(text, count, ratio, flag, day, time, price, wide)| Flat {
        text,
        count,
        ratio,
        flag,
        day,
        time,
        price,
        wide,
    };
    values.into_iter().chain([Default::default()]).map(flat).collect()
}

fn nested(records: &[Flat]) -> Vec<Nested> {
    records.chunks(5).map(|items| Nested { items: items.to_vec() }).collect()
}

/// The integers within a record, which say what it holds without any of our spellings.
fn integers(record: &Flat) -> serde_json::Value {
    json!([
        record.text,
        record.count,
        record.ratio.map(f64::to_bits),
        record.flag,
        record.day.map(Date::as_days),
        record.time.map(Timestamp::as_millis),
        record.price.map(|it| it.as_units().to_string()),
        record.wide.map(|it| it.as_units().to_string()),
    ])
}

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "needs pyarrow and DuckDB"]
fn pyarrow_and_duckdb_agree_with_each_format_both_ways() {
    let (place, flat) = (Place::local(), records());
    let nested = nested(&flat);
    place.write("csv", Csv::new(), &flat).unwrap();
    place.write("json", Json::new(), &nested).unwrap();
    place.write("parquet", Parquet::new(), &nested).unwrap();
    place.write("hive", Parquet::hive(), &nested).unwrap();
    place.put("integers", json!(Vec::from_iter(flat.iter().map(integers))).to_string());

    let python = Pyarrow::fetch().unwrap().with_duckdb().unwrap();
    run(python.script(include_str!("peers.py")).current_dir(place.root.path()));

    for peer in ["pyarrow", "duckdb"] {
        assert_eq!(place.read(&format!("{peer}.csv"), Csv::<Flat>::new()).unwrap(), flat, "{peer}");
        let read = place.read(&format!("{peer}.parquet"), Parquet::<Nested>::new());
        assert_eq!(read.unwrap(), nested, "{peer}");
    }
    assert_eq!(place.read("duckdb.json", Json::<Nested>::new()).unwrap(), nested);
}

#[test]
#[ignore = "needs Java and Maven"]
fn hive_3_1_reads_the_form_for_hive_and_not_the_default_one() {
    let (place, records) = (Place::local(), records());
    place.write("hive", Parquet::hive(), &nested(&records)).unwrap();
    place.write("default", Parquet::new(), &nested(&records)).unwrap();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/format/tests/ReadWithHive.java");
    let files = ["hive", "default"].map(|name| place.files(name).remove(0).path);
    let output = run(java_with_hive(&source).unwrap().args(files.iter().map(|it| it.path())));

    let mut lines = output.lines();
    for record in &records {
        let read: serde_json::Value = serde_json::from_str(lines.next().unwrap()).unwrap();
        assert_eq!(read, integers(record));
    }
    assert!(lines.next().unwrap().contains("TimestampWritableV2"), "{output}");
}
