use std::collections::BTreeMap;

use parquet::basic::ColumnOrder;
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::schema::printer::print_schema;
use serde::{Deserialize, Serialize};
use yarnflow_dataflow::{Date, Decimal, Either, Timestamp};
use yarnflow_storage::CreateOptions;

use super::ranges::Ranges;
use super::*;
use crate::testing::Place;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct At<T> {
    at: T,
}

/// The columns of the one file in `directory` that hold no others.
fn leaves(place: &Place, directory: &str) -> Vec<String> {
    let [file] = &place.files(directory)[..] else { panic!("not one file") };
    let metadata = footer::load(&Ranges::new(&place.storage, &file.path, file.end)).unwrap();
    let describe = |column: &parquet::schema::types::ColumnDescPtr| {
        let mut text = Vec::new();
        print_schema(&mut text, column.self_type());
        String::from_utf8(text).unwrap().trim().replace(column.name(), &column.path().string())
    };
    metadata.parquet_schema().columns().iter().map(describe).collect()
}

fn merge_into(place: &Place, directory: &str, parts: &[&str]) -> Result<()> {
    let storage = &place.storage;
    let status =
        |part: &&str| storage.block_on(storage.status(&place.files(part)[0].path)).unwrap();
    let path = place.root.join(directory).join("merged");
    let output = storage.create_blocking(&path, CreateOptions::default()).unwrap();
    merge(storage, &Vec::from_iter(parts.iter().map(status)), output)
}

#[test]
fn floats_have_the_order_that_hive_knows() {
    let (place, records) = (Place::local(), [At { at: (0.5_f32, 1_u8, -2.5_f64) }]);
    place.write("out", Parquet::new(), &records).unwrap();
    let file = std::fs::File::open(place.files("out")[0].path.path()).unwrap();
    let footer = ParquetMetaDataReader::new().parse_and_finish(&file).unwrap();
    let orders = footer.file_metadata().column_orders().unwrap();
    assert_eq!(orders.len(), 3);
    assert!(orders.iter().all(|it| matches!(it, ColumnOrder::TYPE_DEFINED_ORDER(_))), "{orders:?}");
}

#[test]
fn each_type_has_its_column_at_any_depth() {
    type Nested = (Vec<Timestamp>, BTreeMap<Date, Option<Decimal<9, 2>>>, u64);
    let (place, records) = (Place::local(), [At::<Nested> { at: Default::default() }]);
    place.write("new", Parquet::new(), &records).unwrap();
    place.write("hive", Parquet::hive(), &records).unwrap();
    let mut expected = [
        "REQUIRED INT64 at.0.list.element (TIMESTAMP(MILLIS,true));",
        "REQUIRED INT32 at.1.entries.key (DATE);",
        "OPTIONAL FIXED_LEN_BYTE_ARRAY (4) at.1.entries.value (DECIMAL(9,2));",
        "REQUIRED INT64 at.2 (INTEGER(64,false));",
    ];
    assert_eq!(leaves(&place, "new"), expected);
    (expected[0], expected[3]) = ("REQUIRED INT96 at.0.list.element;", "REQUIRED INT64 at.2;");
    assert_eq!(leaves(&place, "hive"), expected);
}

#[test]
fn submission_names_the_columns_that_need_the_form_for_hive() {
    fn warning<T: Data>(mut format: Parquet<T>) -> Option<String> {
        format.plan_writing().unwrap();
        format.warning()
    }
    type Row = (Vec<At<Timestamp>>, Date, u8);
    let message = warning(Parquet::<Row>::new()).unwrap();
    assert!(message.ends_with("write `0`, `2` with `Parquet::hive()`"), "{message}");
    assert_eq!(warning(Parquet::<Row>::hive()), None);
    assert_eq!(warning(Parquet::<(i64, Date, Decimal<5, 2>)>::new()), None);
}

#[test]
fn what_hive_cannot_hold_fails_the_job() {
    let place = Place::local();
    let error = place.write("times", Parquet::hive(), &[At { at: Timestamp::MAX }]).unwrap_err();
    assert!(error.to_string().contains("Hive's timestamps cannot hold"), "{error}");
    let error = place.write("counts", Parquet::hive(), &[At { at: u64::MAX }]).unwrap_err();
    assert!(error.to_string().contains("cannot hold"), "{error}");
}

#[test]
fn a_merge_keeps_the_types_of_the_columns() {
    let time = Timestamp::from_millis(253_402_214_400_001);
    let records = [At { at: (vec![Some(time), None], Decimal::<4, 1>::MIN) }];
    for format in [Parquet::new(), Parquet::hive()] {
        let place = Place::local();
        place.write("part", format.clone(), &records).unwrap();
        merge_into(&place, "whole", &["part", "part"]).unwrap();
        assert_eq!(leaves(&place, "whole"), leaves(&place, "part"));
        assert_eq!(
            place.read("whole", format).unwrap(),
            [records.clone(), records.clone()].concat()
        );
    }
}

#[test]
fn a_merge_takes_the_files_that_have_nested_times_as_integers() {
    let (place, time) = (Place::local(), |millis| At { at: vec![Timestamp::from_millis(millis)] });
    place.write("old", Parquet::new(), &[At { at: vec![1_i64] }]).unwrap();
    place.write("new", Parquet::new(), &[time(2)]).unwrap();
    merge_into(&place, "whole", &["old", "new"]).unwrap();
    assert_eq!(leaves(&place, "whole"), leaves(&place, "new"));
    assert_eq!(place.read("whole", Parquet::<At<Vec<_>>>::new()).unwrap(), [time(1), time(2)]);
}

#[test]
fn a_type_that_parquet_cannot_hold_is_refused_at_planning() {
    #[derive(Clone, Serialize, Deserialize)]
    enum Late {
        Plain,
        Full(u8),
    }
    #[derive(Clone, Serialize, Deserialize)]
    struct Chain(Option<Box<Chain>>);
    fn refusal<T: Data>() -> String {
        Parquet::<T>::new().plan_writing().unwrap_err().to_string()
    }
    for (message, cause) in [
        (refusal::<u64>(), "it is not a struct"),
        (refusal::<At<i128>>(), "column `at` is an integer of 128 bits; use a `Decimal<38, 0>`"),
        (refusal::<At<Either<u8, bool>>>(), "is an enum whose variant `Left` holds data"),
        (refusal::<At<At<Late>>>(), "column `at.at` is an enum whose variant `Full` holds data"),
        (refusal::<At<Chain>>(), "column `at` contains its own type"),
        (refusal::<At<serde_json::Value>>(), "column `at` has no fixed type"),
        (refusal::<At<[u8; 0]>>(), "column `at` holds nothing"),
    ] {
        assert!(message.starts_with("Parquet cannot hold a `"), "{message}");
        assert!(message.ends_with(cause), "{message}");
    }
}
