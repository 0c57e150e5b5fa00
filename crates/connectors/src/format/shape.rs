//! Finds out which columns a type has, by starting to deserialise one and noting what it asks for.

use std::fmt::{self, Display};
use std::iter;

use serde::de::value::MapDeserializer;
use serde::de::{self, DeserializeOwned, Deserializer, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;
use yarnflow_storage::StoragePath;

use super::value::is_timestamp;
use crate::hive::Partition;

/// What a type asks a deserialiser for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    /// The names include serde's aliases.
    Struct(&'static [&'static str]),
    Tuple(usize),
    /// A sequence or a map.
    Collection,
    Time,
    Other,
    /// The struct has no such field.
    Absent,
}

/// A field of a struct.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Field {
    pub(super) name: &'static str,
    pub(super) is_time: bool,
}

impl Shape {
    pub(super) fn of<T: DeserializeOwned>() -> Self {
        T::deserialize(Probe(None)).err().unwrap_or(Self::Other)
    }

    /// How many fields a struct has. Its names include aliases too.
    pub(super) fn count_fields<T: DeserializeOwned>() -> usize {
        let names = Field::all_of::<T>().len();
        let shape = |index| T::deserialize(Probe(Some(Key::Position(index)))).err();
        match (0..names).map_while(shape).take_while(|shape| *shape != Self::Absent).count() {
            // A `Deserialize` that is written by hand may know its fields only by name.
            0 => names,
            count => count,
        }
    }
}

impl Field {
    /// The fields of `T`, if it is a struct.
    pub(super) fn all_of<T: DeserializeOwned>() -> Vec<Self> {
        let Shape::Struct(names) = Shape::of::<T>() else { return Vec::new() };
        let shape = |name| T::deserialize(Probe(Some(Key::Name(name)))).err();
        names.iter().map(|&name| Self { name, is_time: shape(name) == Some(Shape::Time) }).collect()
    }

    /// The field that each of a file's `columns` stands for. Where none of them spells a field's
    /// name exactly, case, spaces, `_` and `-` do not count.
    pub(super) fn for_columns(fields: &[Self], columns: &[&str]) -> Vec<Option<Self>> {
        fn letters(name: &str) -> impl Iterator<Item = char> {
            let counts = |c: &char| !c.is_whitespace() && !matches!(c, '_' | '-');
            name.chars().filter(counts).flat_map(char::to_lowercase)
        }
        let find = |column: &&str| {
            let mut unclaimed = fields.iter().filter(|field| !columns.contains(&field.name));
            let exact = fields.iter().find(|field| field.name == *column);
            exact.or_else(|| unclaimed.find(|field| letters(field.name).eq(letters(column))))
        };
        columns.iter().map(|column| find(column).copied()).collect()
    }

    /// Those of `fields` to which a directory above `file` gives a value. The innermost one counts.
    pub(super) fn partitions(fields: &[Self], file: &StoragePath) -> Vec<(Self, Option<String>)> {
        let mut found: Vec<(Self, _)> = Vec::new();
        for Partition { name, value } in Partition::above(file) {
            let field = Self::for_columns(fields, &[&name]).pop().flatten();
            let is_new = |field: &Self| found.iter().all(|(known, _)| known != field);
            found.extend(field.filter(is_new).map(|field| (field, value)));
        }
        found
    }

    /// The names, for a message.
    pub(super) fn list(fields: &[Self]) -> String {
        fields.iter().map(|field| field.name).collect::<Vec<_>>().join(",")
    }
}

/// Fails with the shape of a value, or with that of the struct's field which it names.
struct Probe(Option<Key>);

enum Key {
    Name(&'static str),
    Position(usize),
}

macro_rules! answer {
    ($shape:ident: $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Shape> {
            Err(Shape::$shape)
        }
    )*};
}

impl<'de> Deserializer<'de> for Probe {
    type Error = Shape;

    answer!(Other: deserialize_any);
    answer!(Absent: deserialize_ignored_any);
    answer!(Collection: deserialize_seq deserialize_map);

    forward_to_deserialize_any! {
        i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 unit unit_struct enum identifier
        bool char str string bytes byte_buf
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Shape> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Shape> {
        if is_timestamp::<V>() {
            return Err(Shape::Time);
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, length: usize, _: V) -> Result<V::Value, Shape> {
        Err(Shape::Tuple(length))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        length: usize,
        _: V,
    ) -> Result<V::Value, Shape> {
        Err(Shape::Tuple(length))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Shape> {
        match self.0.ok_or(Shape::Struct(names))? {
            Key::Name(name) => {
                visitor.visit_map(MapDeserializer::new(iter::once((name, Self(None)))))
            }
            Key::Position(index) => {
                visitor.visit_map(MapDeserializer::new(iter::once((index, Self(None)))))
            }
        }
    }
}

impl IntoDeserializer<'_, Shape> for Probe {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl de::Error for Shape {
    fn custom<M: Display>(_: M) -> Self {
        Self::Other
    }

    /// How `deny_unknown_fields` refuses a position.
    fn invalid_value(_: de::Unexpected<'_>, _: &dyn de::Expected) -> Self {
        Self::Absent
    }
}

impl std::error::Error for Shape {}

impl Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
