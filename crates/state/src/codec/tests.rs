use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::net::Ipv4Addr;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::*;
use crate::Text;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Point {
    x: i8,
    y: i8,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Shape {
    Empty,
    Dot(Point),
    Line(Point, Point),
    Circle { center: Point, radius: f32 },
}

const POINT: Point = Point { x: 1, y: -2 };

fn bytes(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode(&mut bytes, value).unwrap();
    bytes
}

fn read_as<T: DeserializeOwned>(stored: impl Serialize) -> Result<T> {
    let bytes = bytes(&stored);
    let mut decoder = Decoder::new(&bytes);
    decoder.value().inspect(|_| assert!(decoder.is_empty()))
}

#[track_caller]
fn survives<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: T) {
    assert_eq!(read_as::<T>(&value).unwrap(), value);
}

#[track_caller]
fn refusal<T: DeserializeOwned + Debug>(stored: impl Serialize) -> String {
    read_as::<T>(stored).unwrap_err().to_string()
}

#[test]
fn the_bytes_are_those_of_the_specification() {
    let value = (300u16, -1i8, Some(true), "é", POINT, Shape::Empty, 1.0f32);
    let expected: [&[u8]; 9] = [
        b"\x0c",
        b"\x06\xac\x02",
        b"\x07\x00",
        b"\x03\x05",
        b"\x0a\x02\xc3\xa9",
        b"\x0d\x0a\x01x\x06\x01\x0a\x01y\x07\x01\x00",
        b"\x0d\x0a\x05Empty\x01\x00",
        b"\x08\x00\x00\x80\x3f",
        b"\x00",
    ];
    assert_eq!(bytes(&value), expected.concat());
}

#[test]
fn every_kind_of_value_reads_back() {
    survives([None, Some(None), Some(Some(()))]);
    survives((u128::MAX, i128::MIN, i128::MAX, u64::MAX, i64::MIN, 'é', f64::MIN_POSITIVE));
    survives([Shape::Empty, Shape::Dot(POINT), Shape::Line(POINT, POINT)]);
    survives(Shape::Circle { center: POINT, radius: 0.1 });
    survives(BTreeMap::from([((1u8, Text::from("a")), BTreeSet::from([false]))]));
    survives(std::ffi::CString::from(c"bytes"));
}

#[test]
fn the_attributes_that_records_cannot_use_work_in_state() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Loose {
        Number(u8),
        Shape(Shape),
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "kind")]
    enum Tagged {
        Host {
            address: Ipv4Addr,
            #[serde(flatten)]
            at: Point,
            #[serde(skip_serializing_if = "Option::is_none")]
            note: Option<String>,
        },
    }
    survives([Loose::Number(1), Loose::Shape(Shape::Empty)]);
    survives(Tagged::Host { address: Ipv4Addr::LOCALHOST, at: POINT, note: None });
}

#[test]
fn a_type_that_holds_all_of_the_stored_value_reads_it() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Later {
        y: Option<i64>,
        #[serde(default)]
        z: u8,
        x: u8,
    }
    assert_eq!(read_as::<Later>(POINT).unwrap(), Later { y: Some(-2), z: 0, x: 1 });
    assert_eq!(read_as::<(f64, Text)>((0.5f32, "a")).unwrap(), (0.5, "a".into()));
}

#[test]
fn a_type_that_would_lose_or_alter_anything_is_refused() {
    refusal::<u8>(256);
    refusal::<u64>(-1);
    refusal::<f64>(u64::MAX);
    refusal::<f32>(0.1f64);
    refusal::<i64>(1.0);
    refusal::<String>(1);
    refusal::<u8>(Some(1));
    refusal::<(u8, u8)>((1, 2, 3));
    refusal::<(u8, u8, u8)>((1, 2));
    refusal::<(i8, i8)>(POINT);
    refusal::<Point>(BTreeMap::from([(0, 1), (1, 2)]));
    refusal::<Shape>(0);
    refusal::<Shape>(BTreeMap::from([(0, ())]));
    let message = refusal::<Point>((1, 2));
    assert_eq!(message, "invalid type: a sequence or tuple, expected struct Point");
}

#[test]
fn a_removed_field_is_refused_by_name_unless_it_may_be_dropped() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Renamed {
        x: i8,
        height: Option<i8>,
    }
    #[derive(Debug, PartialEq, Deserialize)]
    enum Smaller {
        Circle { radius: f32 },
    }
    assert!(refusal::<Renamed>(POINT).contains("no longer has the field `y`"));
    let circle = Shape::Circle { center: POINT, radius: 1.0 };
    assert!(refusal::<Smaller>(&circle).contains("the field `center`"));
    let dropped = Decoder::new(&bytes(&circle)).dropping_fields(true).value::<Smaller>();
    assert_eq!(dropped.unwrap(), Smaller::Circle { radius: 1.0 });
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_value_reads_back_and_no_part_of_it_does(
        value: (i128, u64, Vec<Option<String>>),
        cut: prop::sample::Index,
    ) {
        let bytes = bytes(&value);
        let read = |bytes| Decoder::new(bytes).value::<(i128, u64, Vec<Option<String>>)>().ok();
        prop_assert_eq!(read(&bytes[..cut.index(bytes.len())]), None);
        prop_assert_eq!(read(&bytes), Some(value));
    }
}
