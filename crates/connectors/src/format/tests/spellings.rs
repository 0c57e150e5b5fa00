//! The ways in which other programs and people write dates and decimals.

use serde::{Deserialize, Serialize};
use yarnflow_dataflow::{Data, Date, Decimal, Timestamp};

use crate::format::{Csv, Decode, Encode, Json};
use crate::testing::Place;

type Money = Decimal<22, 2>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct One<T> {
    n: T,
}

fn from_csv<T: Data>(cell: &str) -> Result<T, String> {
    Csv::<One<T>>::new().decode(cell.as_bytes()).map(|it| it.n).map_err(|error| error.to_string())
}

fn from_json<T: Data>(value: &str) -> Result<T, String> {
    let record = Json::<One<T>>::new().decode(format!(r#"{{"n": {value}}}"#).as_bytes());
    record.map(|record| record.n).map_err(|error| error.to_string())
}

fn money(units: i128) -> Money {
    Money::from_units(units).unwrap()
}

#[test]
fn a_decimal_never_passes_through_a_float() {
    let exact = money(1_234_567_890_123_456_789_012);
    assert_eq!(from_csv(" 12345678901234567890.120 "), Ok(exact));
    let spellings = r#"[12345678901234567890.12, "12345678901234567890.12"]"#;
    assert_eq!(from_json(spellings), Ok([exact; 2]));
    assert_eq!(from_json("[12, 1.2E+1, 12.000]"), Ok([money(1200); 3]));
    assert_eq!(from_csv("0E-18"), Ok(money(0)));
}

#[test]
fn dates_and_decimals_are_written_as_their_text() {
    let (record, mut json, mut csv) = ((Date::new(2026, 3, 1), money(-50)), vec![], vec![]);
    Json::new().encode(&record, &mut json).unwrap();
    Csv::new().for_spreadsheets().encode(&record, &mut csv).unwrap();
    assert_eq!((&*json, &*csv), (&br#"["2026-03-01","-0.50"]"#[..], &b"2026-03-01,-0.50"[..]));
}

#[test]
fn a_date_may_be_a_number_a_directory_or_nothing() {
    let date = Date::new(2026, 3, 1);
    assert_eq!(from_json(r#"[20260301, "2026\/03\/01", null]"#), Ok([date, date, None]));
    assert_eq!(["", "\"\"", " "].map(from_csv::<Option<Date>>), [Ok(None), Ok(None), Ok(None)]);
    let place = Place::local();
    place.put("n=2026-03-01/file", "{}");
    assert_eq!(place.read("", Json::<One<_>>::new()).unwrap(), [One { n: date }]);
}

#[test]
fn a_value_that_does_not_fit_is_named_with_what_would() {
    let digits = "which is not a number with at most 20 digits before a `.` and 2 after it";
    for (mismatch, expected) in [
        (from_csv::<Money>("0.125").err(), &*format!("column `n` has `0.125`, {digits}")),
        (from_json::<Vec<Money>>("[1e20]").err(), &format!("column `n[0]` has `1e20`, {digits}")),
        (from_csv::<Money>("\"1,50\"").err(), digits),
        (from_csv::<Money>("1.500").err(), "has `1.500`, which is not clearly 1.5 or 1500"),
        (from_csv::<Money>("1.23457E+11").err(), "not a number with all of its digits"),
        (from_csv::<Money>("").err(), "has no value"),
        (from_json::<Date>("null").err(), "has no value"),
        (from_csv::<Date>("01/03/2026").err(), "has `01/03/2026`, which is not a date that starts"),
        (from_json::<Date>(r#""2026-03-01 12:00""#).err(), "has no time of day"),
    ] {
        assert!(
            mismatch.as_ref().is_some_and(|it| it.contains(expected)),
            "{expected}: {mismatch:?}"
        );
    }
}

#[test]
fn hive_spark_and_spreadsheets_get_times_as_text() {
    let record = One { n: Some(Timestamp::from_millis(1_772_366_400_250)) };
    for (mut format, expected) in [
        (Csv::new(), "1772366400250"),
        (Csv::hive(), "2026-03-01 12:00:00.25"),
        (Csv::spark(), "2026-03-01T12:00:00.25Z"),
        (Csv::new().for_spreadsheets(), "2026-03-01 12:00:00.25"),
    ] {
        let mut row = Vec::new();
        format.encode(&record, &mut row).unwrap();
        assert_eq!(String::from_utf8_lossy(&row), expected);
        assert_eq!(format.decode(&row).unwrap(), record);
    }
    assert_eq!(Csv::hive().decode(b"12.500").ok(), Some(One { n: money(1250) }));
}

#[test]
fn a_flattened_struct_reads_times_as_text_and_gets_its_partitions() {
    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
    struct Outer {
        country: Option<String>,
        #[serde(flatten)]
        inner: One<Timestamp>,
    }
    let place = Place::local();
    place.put("json/country=de/a", r#"{"n": "1970-01-01 00:00:01"}"#);
    place.put("csv/country=de/a", "n\n1970-01-01 00:00:01\n");
    let expected = [Outer { country: Some("de".into()), inner: One { n: 1000.into() } }];
    assert_eq!(place.read("json", Json::<Outer>::new()).unwrap(), expected);
    assert_eq!(place.read("csv", Csv::<Outer>::new()).unwrap(), expected);
    #[cfg(feature = "parquet")]
    {
        use crate::format::Parquet;
        place.write("parquet/country=de", Parquet::new(), &[expected[0].inner.clone()]).unwrap();
        assert_eq!(place.read("parquet", Parquet::<Outer>::new()).unwrap(), expected);
    }
}
