//! Partitions that take a field out of the records.

use super::*;
use crate::format::{Csv, Json, ReadFormat};

#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
struct Sale {
    shop: Option<String>,
    cents: i64,
    day: u8,
    note: String,
}

fn round_trip(format: impl WriteFormat<Sale> + ReadFormat<Record = Sale>) -> Place {
    let sale = |shop: Option<&str>, cents| Sale {
        shop: shop.map(Into::into),
        cents,
        day: 7,
        note: "x".into(),
    };
    let (place, sales) = (Place::local(), [sale(None, 1), sale(Some("a/b"), 2)]);
    let sink = FileSink::new(place.url("out"), format.clone());
    place.write_to(sink.partition_by_field("day").partition_by_field("shop"), &sales).unwrap();
    assert_eq!(place.read("out", format).unwrap(), sales);
    place
}

#[test]
fn a_field_moves_to_its_directory_and_is_read_back_from_there() {
    let second = |place: Place| visible(&place).remove(1);
    let expected = |text: &str| ("out/day=7/shop=a%2Fb".into(), text.into());
    assert_eq!(second(round_trip(Csv::new())), expected("cents,note\n2,x\n"));
    assert_eq!(second(round_trip(Csv::hive())), expected("2\u{1}x\n"));
    assert_eq!(second(round_trip(Json::new())), expected("{\"cents\":2,\"note\":\"x\"}\n"));
}

#[cfg(feature = "parquet")]
#[test]
fn a_parquet_file_has_no_column_for_its_partition() {
    let place = round_trip(crate::format::Parquet::new());
    let bytes = place.bytes(&place.files("out")[1].path);
    let has = |name: &str| memchr::memmem::find(&bytes, name.as_bytes()).is_some();
    assert_eq!(["cents", "shop", "day"].map(has), [true, false, false]);
}

#[test]
fn a_field_that_cannot_be_left_out_is_refused_at_planning() {
    let env = Environment::detached();
    for (names, cause) in [
        (&["store"][..], "no field `store` among `shop,cents,day,note`"),
        (&["shop", "cents", "day", "note"], "every field"),
    ] {
        let sink = FileSink::new("out", Json::<Sale>::new());
        let mut sink = names.iter().fold(sink, |sink, name| sink.partition_by_field(name));
        assert!(sink.plan(&env).unwrap_err().to_string().contains(cause), "{cause}");
    }
    assert!(Lines::new("out", Utf8).partition_by_field("a").plan(&env).is_err());
}
