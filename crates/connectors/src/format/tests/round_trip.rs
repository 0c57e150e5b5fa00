//! Each type comes back from each format as it was.

use std::collections::BTreeMap;
use std::fmt::Debug;

use proptest::collection::{btree_map, vec};
use proptest::num::{f32, f64};
use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use serde::{Deserialize, Serialize};
use yarnflow_dataflow::{Data, Date, Text, Timestamp};

use super::decimal;
use crate::format::{Csv, Json, ReadFormat, WriteFormat};
use crate::testing::Place;

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Flat<T> {
    plain: T,
    optional: Option<T>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Nested<T> {
    flat: Option<Flat<T>>,
    list: Vec<Option<T>>,
    map: BTreeMap<Date, Vec<Flat<T>>>,
    pair: Pair<T>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Pair<T>(T, Wrapped<T>);

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Wrapped<T>(T);

#[derive(Debug, Clone, Serialize, Deserialize)]
enum Level {
    Low,
    High,
}

fn flat<T: Debug + 'static>(value: &BoxedStrategy<T>) -> impl Strategy<Value = Flat<T>> + use<T> {
    (value.clone(), option::of(value.clone()))
        .prop_map(|(plain, optional)| Flat { plain, optional })
}

fn nested<T: Debug + 'static>(value: &BoxedStrategy<T>) -> impl Strategy<Value = Nested<T>> {
    let list = vec(option::of(value.clone()), 0..3);
    let map = btree_map(date(), vec(flat(value), 0..2), 0..3);
    let pair = (value.clone(), value.clone()).prop_map(|(a, b)| Pair(a, Wrapped(b)));
    (option::of(flat(value)), list, map, pair).prop_map(|(flat, list, map, pair)| Nested {
        flat,
        list,
        map,
        pair,
    })
}

fn date() -> impl Strategy<Value = Date> {
    let [first, last] = [Date::new(-9999, 1, 1), Date::new(9999, 12, 31)].map(Option::unwrap);
    let between = (first.as_days()..=last.as_days()).prop_map(|it| Date::from_days(it).unwrap());
    prop_oneof![8 => between, 1 => Just(first), 1 => Just(last)]
}

/// Records are compared by their `Debug` form, in which NaN is NaN and -0 is not 0.
fn check<T: Data + Debug>(
    format: impl ReadFormat<Record = T> + WriteFormat<T>,
    record: impl Strategy<Value = T>,
) {
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        cases: 4,
        failure_persistence: None,
        ..Default::default()
    };
    let outcome = TestRunner::new(config).run(&vec(record, 1..100), |records| {
        let place = Place::local();
        place.write("out", format.clone(), &records).unwrap();
        let read = place.read("out", format.clone()).unwrap();
        prop_assert_eq!(format!("{read:?}"), format!("{records:?}"));
        Ok(())
    });
    outcome.unwrap();
}

fn check_text<T: Data + Debug>(value: &BoxedStrategy<T>) {
    check(Csv::new(), flat(value));
    check(Csv::spark(), flat(value));
    check(Json::new(), nested(value));
}

fn check_all<T: Data + Debug>(value: impl Strategy<Value = T> + 'static) {
    let value = value.boxed();
    check_text(&value);
    #[cfg(feature = "parquet")]
    for format in [crate::format::Parquet::new(), crate::format::Parquet::hive()] {
        check(format, nested(&value));
    }
}

#[test]
fn integers_and_booleans() {
    check_all(any::<bool>());
    check_all(any::<i8>());
    check_all(any::<i64>());
    check_all(any::<u8>());
    check_all(any::<u32>());
    check_text(&any::<i128>().boxed());
    check_text(&any::<u128>().boxed());
}

#[test]
fn floats() {
    check_all(f32::ANY);
    check_all(f64::ANY);
}

#[test]
fn text_and_enums() {
    check_all("(?s)[\\s\",;\\\\]{0,3}|.{0,20}");
    check_all(".{0,40}".prop_map(|text| Text::from(&*text)));
    check_all(any::<char>());
    check_all(prop_oneof![Just(Level::Low), Just(Level::High)]);
}

#[test]
fn dates_and_times() {
    check_all(date());
    check(Csv::hive(), flat(&date().boxed()));
    check_all((-62_135_596_800_000..253_402_300_800_000_i64).prop_map(Timestamp::from));
}

#[test]
fn decimals() {
    check_all(decimal::<1, 0>());
    check_all(decimal::<7, 3>());
    check_all(decimal::<18, 2>());
    check_all(decimal::<38, 0>());
    check_all(decimal::<38, 38>());
    check(Csv::hive(), flat(&decimal::<38, 10>().boxed()));
    check(Csv::new().for_spreadsheets(), flat(&decimal::<38, 10>().boxed()));
}

#[test]
fn what_is_beyond_hive() {
    let value = (any::<u64>(), any::<i64>().prop_map(Timestamp::from)).boxed();
    check(Csv::new().without_header(), value.clone());
    check(Json::new(), nested(&value));
    #[cfg(feature = "parquet")]
    check(crate::format::Parquet::new(), nested(&value));
}
