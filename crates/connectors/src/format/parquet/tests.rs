use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::types::{Date32Type, IntervalDayTimeType};
use arrow_array::{
    Array, ArrayRef, BinaryArray, Date32Array, Decimal128Array, FixedSizeBinaryArray, Float64Array,
    Int32Array, IntervalDayTimeArray, ListArray, RecordBatch, StringArray, StructArray,
    TimestampMicrosecondArray,
};
use parquet::arrow::ArrowWriter;
use parquet::file::metadata::ParquetMetaDataWriter;
use parquet::file::properties::WriterProperties;
use serde::{Deserialize, Serialize};
use yarnflow_dataflow::{Either, Text, Timestamp};

use super::*;
use crate::testing::{Place, cut, on_both};

on_both! {
    records_of_every_kind_come_back,
    any_cuts_and_restores_give_each_row_once,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum Level {
    Low,
    High,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Everything {
    time: Timestamp,
    until: Option<Timestamp>,
    name: Text,
    count: u64,
    ratio: Option<f64>,
    level: Level,
    initial: char,
    tags: Vec<String>,
    labels: BTreeMap<String, i32>,
    inner: Inner,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Inner {
    flag: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Reading {
    n: i64,
    time: Timestamp,
    missing: Option<u8>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct At<T> {
    at: T,
}

/// A file of another writer: row groups of 2500 rows, microseconds, and a column to be left out.
fn foreign(numbers: Int32Array) -> Vec<u8> {
    let micros = (0..numbers.len() as i64).map(|n| n * 1000 - 1);
    let times = TimestampMicrosecondArray::from_iter_values(micros).with_timezone("+02:00");
    let numbers: ArrayRef = Arc::new(numbers);
    let columns = [("other", numbers.clone()), ("Time", Arc::new(times)), ("N", numbers)];
    file_of(RecordBatch::try_from_iter(columns).unwrap())
}

fn file_of(batch: RecordBatch) -> Vec<u8> {
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(2500)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn records_of_every_kind_come_back(place: &Place) {
    let record = |n: i32| Everything {
        time: i64::from(n - 1).into(),
        until: (n % 2 == 0).then(|| 5.into()),
        name: "é".repeat(n as usize % 300).as_str().into(),
        count: u64::MAX - n as u64,
        ratio: (n % 3 == 0).then_some(0.5),
        level: if n % 2 == 0 { Level::Low } else { Level::High },
        initial: ['\t', 'é'][n as usize % 2],
        tags: vec![n.to_string(); n as usize % 3],
        labels: (0..n % 3).map(|i| (i.to_string(), i)).collect(),
        inner: Inner { flag: n % 5 == 0 },
    };
    let records: Vec<_> = (0..2000).map(record).collect();
    place.write("out", Parquet::new(), &records).unwrap();
    assert!(place.read("out", Parquet::<Everything>::new()).unwrap() == records);
}

fn any_cuts_and_restores_give_each_row_once(place: &Place) {
    place.put("file", foreign((0..10_000).collect()));
    let file = &place.files("file")[0];
    let rows: Vec<_> =
        (0..10_000).map(|n| Reading { n, time: (n - 1).into(), missing: None }).collect();
    let halves = cut(file, [file.end / 2]);
    let first_half =
        place.read_restoring(Parquet::<Reading>::new(), &halves[..1], 9).unwrap().len();
    assert!(first_half.is_multiple_of(2500) && (1..10_000).contains(&first_half));
    for splits in [halves, cut(file, [4, 5, file.end / 3, file.end - 1])] {
        assert!(place.read_restoring(Parquet::<Reading>::new(), &splits, 1).unwrap() == rows);
    }
}

#[test]
fn int96_reaches_the_year_9999_at_any_depth() {
    use parquet::data_type::{Int96, Int96Type};
    use parquet::file::writer::SerializedFileWriter;

    let place = Place::local();
    let put = |columns: &str| {
        let schema =
            parquet::schema::parser::parse_message_type(&format!("message m {{ {columns} }}"));
        let mut file =
            SerializedFileWriter::new(Vec::new(), Arc::new(schema.unwrap()), Arc::default())
                .unwrap();
        let mut group = file.next_row_group().unwrap();
        let mut column = group.next_column().unwrap().unwrap();
        // Midnight of the Julian day of 9999-12-31.
        column
            .typed::<Int96Type>()
            .write_batch(&[Int96::from(vec![0, 0, 5_373_484])], None, None)
            .unwrap();
        column.close().unwrap();
        group.close().unwrap();
        place.put("file", file.into_inner().unwrap());
    };
    put("required int96 at;");
    let at = Timestamp::from_millis(253_402_214_400_000);
    assert_eq!(place.read("file", Parquet::<At<Timestamp>>::new()).unwrap(), [At { at }]);
    put("required group at { required int96 at; }");
    let nested = place.read("file", Parquet::<At<At<Timestamp>>>::new()).unwrap();
    assert_eq!(nested, [At { at: At { at } }]);
}

/// The one value of a column, or why it is undecodable.
fn read_as<T: Data>(values: impl Array + 'static) -> Result<T, String> {
    let place = Place::local();
    place
        .put("file", file_of(RecordBatch::try_from_iter([("at", Arc::new(values) as _)]).unwrap()));
    match place.read("file", Parquet::<At<T>>::new().or_undecodable()).unwrap().remove(0) {
        Either::Left(row) => Ok(row.at),
        Either::Right(input) => Err(format!("{}; {}", input.reason, input.text)),
    }
}

#[test]
fn a_column_is_read_as_any_type_that_holds_its_value() {
    let decimal = |units, scale| {
        Decimal128Array::from(vec![units]).with_precision_and_scale(38, scale).unwrap()
    };
    let uuid = FixedSizeBinaryArray::try_from_iter([1_u128.to_be_bytes()].into_iter()).unwrap();
    assert_eq!(read_as(BinaryArray::from_vec(vec![b"ann"])), Ok("ann".to_owned()));
    assert_eq!(read_as(BinaryArray::from_vec(vec![b"\xff"])), Ok(vec![255_u8]));
    assert_eq!(read_as(uuid), Ok("00000000-0000-0000-0000-000000000001".to_owned()));
    assert_eq!(read_as(decimal(1250, 2)), Ok(12.5));
    assert_eq!(read_as(decimal(1250, 2)), Ok("12.50".to_owned()));
    assert_eq!(read_as(decimal(7000, 3)), Ok(7_i64));
    assert_eq!(read_as(Int32Array::from(vec![5])), Ok(5.0));
    assert_eq!(read_as(Float64Array::from(vec![5.0])), Ok(5_u8));
    assert_eq!(read_as(Float64Array::from(vec![2_f64.powi(60)])), Ok(1_i64 << 60));
    assert_eq!(read_as(Date32Array::from(vec![20_513])), Ok("2026-03-01".to_owned()));
    assert_eq!(read_as(StringArray::from(vec!["1970-01-01 00:00:01"])), Ok(Timestamp::from(1000)));
    let micros = TimestampMicrosecondArray::from(vec![1_000_001]).with_timezone("+00:00");
    assert_eq!(read_as(micros), Ok("1970-01-01T00:00:01.000001Z".to_owned()));
}

#[test]
fn names_and_times_are_adapted_at_any_depth() {
    let days = ListArray::from_iter_primitive::<Date32Type, _, _>([Some([Some(1), None])]);
    let group = || StructArray::try_from(vec![("AT", Arc::new(days.clone()) as ArrayRef)]).unwrap();
    let at = vec![Some(Timestamp::from(86_400_000)), None];
    assert_eq!(read_as(group()), Ok(At { at }));
    let mismatch = read_as::<At<Vec<Timestamp>>>(group()).unwrap_err();
    let expected = r#"column `at.at[1]` has no value, which only an `Option` takes; {"at":{"AT":[86400000,null]}}"#;
    assert_eq!(mismatch, expected);
}

#[test]
fn a_value_that_does_not_fit_is_named_with_what_would() {
    let mismatch = read_as::<u8>(Float64Array::from(vec![1.5])).unwrap_err();
    assert!(
        mismatch.starts_with("column `at` has `1.5`, which is not a whole number from 0 to 255")
    );
    let interval = IntervalDayTimeArray::from(vec![IntervalDayTimeType::make_value(1, 0)]);
    let mismatch = read_as::<i64>(interval).unwrap_err();
    assert!(mismatch.starts_with("column `at` is of the type Interval"), "{mismatch}");
}

#[test]
fn a_directory_gives_the_column_that_a_file_lacks() {
    let place = Place::local();
    place.put("n=9/missing=4/file", foreign((0..1).collect()));
    place.put("at=20260301/file", foreign((0..2).collect()));
    let row = Reading { n: 0, time: (-1).into(), missing: Some(4) };
    assert_eq!(place.read("n=9", Parquet::<Reading>::new()).unwrap(), [row]);
    let rows = place.read("at=20260301", Parquet::<At<Timestamp>>::new()).unwrap();
    assert_eq!(rows, vec![At { at: 1_772_323_200_000.into() }; 2]);
}

#[test]
fn a_column_under_an_alias_outranks_its_directory_in_each_format() {
    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
    struct Aliased {
        #[serde(alias = "other")]
        id: u8,
        shop: u8,
    }
    let (place, expected) = (Place::local(), [Aliased { id: 7, shop: 2 }]);
    place.put("parquet/shop=2/id=1/file", foreign((7..8).collect()));
    place.put("csv/shop=2/id=1/file", "other\n7\n");
    place.put("json/shop=2/id=1/file", r#"{"other": 7}"#);
    assert_eq!(place.read("parquet", Parquet::<Aliased>::new()).unwrap(), expected);
    assert_eq!(place.read("csv", crate::format::Csv::<Aliased>::new()).unwrap(), expected);
    assert_eq!(place.read("json", crate::format::Json::<Aliased>::new()).unwrap(), expected);
}

#[test]
fn a_footer_that_counts_no_rows_hides_none() {
    let (place, mut file) = (Place::local(), foreign((0..3).collect()));
    // In Thrift, the count of 3 and then the list of one row group.
    let count = file.windows(4).rposition(|bytes| bytes == b"\x16\x06\x19\x1c").unwrap();
    file[count + 1] = 0;
    place.put("file", file);
    assert_eq!(place.read("file", Parquet::<Reading>::new()).unwrap().len(), 3);
}

#[test]
fn a_dictionary_at_offset_zero_is_absent_or_the_first_page() {
    for has_dictionary in [false, true] {
        let numbers = Arc::new(Int32Array::from(vec![7, 8, 7])) as ArrayRef;
        let batch = RecordBatch::try_from_iter([("at", numbers)]).unwrap();
        let properties = WriterProperties::builder().set_dictionary_enabled(has_dictionary).build();
        let mut file = Vec::new();
        let mut writer = ArrowWriter::try_new(&mut file, batch.schema(), Some(properties)).unwrap();
        writer.write(&batch).unwrap();
        let mut metadata = writer.close().unwrap().into_builder();

        let mut groups = metadata.take_row_groups();
        let chunk = &mut groups[0].columns_mut()[0];
        let misplaced = chunk.clone().into_builder().set_dictionary_page_offset(Some(0));
        *chunk = misplaced.set_data_page_offset(4).build().unwrap();
        let metadata = metadata.set_row_groups(groups).set_page_index(None).build();
        ParquetMetaDataWriter::new(&mut file, &metadata).finish().unwrap();

        let place = Place::local();
        place.put("file", file);
        let rows = place.read("file", Parquet::<At<u8>>::new()).unwrap();
        assert_eq!(rows, [7, 8, 7].map(|at| At { at }));
    }
}

#[test]
fn a_row_that_does_not_fit_is_named_by_its_number() {
    let place = Place::local();
    let path = place.put("file", foreign((0..3000).map(|n| (n != 2600).then_some(n)).collect()));
    let message = place.read("file", Parquet::<Reading>::new()).unwrap_err().to_string();
    assert!(message.contains(&format!("row 2601 of {path}")), "{message}");
    let records = place.read("file", Parquet::<Reading>::new().or_undecodable()).unwrap();
    let bad: Vec<_> =
        (0..records.len()).filter(|i| matches!(records[*i], Either::Right(_))).collect();
    assert_eq!((records.len(), bad), (3000, vec![2600]));
}

#[test]
fn a_damaged_or_foreign_file_is_refused_by_name() {
    let place = Place::local();
    let good = foreign((0..10).collect());
    let huge_footer = [&good[..good.len() - 8], b"\xff\xff\xff\x7fPAR1"].concat();
    for (bytes, cause) in [
        (&b"n\n1\n"[..], "not a Parquet file"),
        (b"n", "not a Parquet file"),
        (b"ORC\x0a\x06\0\0ORC\x18", "an ORC file"),
        (b"Obj\x01\x04\x16avro.schema", "an Avro file"),
        (&good[..good.len() - 1], "cut short"),
        (&huge_footer, ""),
    ] {
        let path = place.put("file", bytes);
        let message = place.read("file", Parquet::<Reading>::new()).unwrap_err().to_string();
        assert!(message.contains(&format!("cannot read {path}")), "{message}");
        assert!(message.contains(cause), "{message}");
    }
    place.put("file", good);
    let message = place.read("file", Parquet::<Inner>::new()).unwrap_err().to_string();
    assert!(message.ends_with("none of the columns `flag`, but `other,Time,N`"), "{message}");
}

#[test]
fn no_changed_byte_makes_the_reader_panic() {
    let place = Place::local();
    let good = foreign((0..10).collect());
    let path = place.put("file", good.clone());
    for index in 0..good.len() {
        let mut bytes = good.clone();
        bytes[index] ^= [0x01, 0x80, 0xff][index % 3];
        std::fs::write(path.path(), bytes).unwrap();
        if let Err(error) = place.read("file", Parquet::<Reading>::new()) {
            assert!(error.to_string().contains(path.path()), "byte {index}: {error}");
        }
    }
}
