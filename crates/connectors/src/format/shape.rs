//! Finds out which columns a type has, by starting to deserialise one and noting what it asks for.

use serde::de::Expected;
use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::iter;
use std::sync::{Mutex, PoisonError};

use serde::de::value::MapDeserializer;
use serde::de::{self, DeserializeOwned, Deserializer, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;
use yarnflow_storage::StoragePath;

use crate::hive::Partition;

/// What a type asks a deserialiser for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    /// The names include serde's aliases.
    Struct(&'static [&'static str]),
    Tuple(usize),
    /// A sequence or a map.
    Collection,
    /// A struct with `#[serde(flatten)]`, which reads itself from a map.
    Flattened,
    Other,
    /// The struct has no such field.
    Absent,
}

/// A field of a struct.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Field {
    pub(super) name: &'static str,
}

impl Shape {
    pub(super) fn of<T: DeserializeOwned>() -> Self {
        T::deserialize(Probe(None)).err().unwrap_or(Self::Other)
    }

    /// How many fields a struct has. Its names include aliases too.
    pub(super) fn count_fields<T: DeserializeOwned>() -> usize {
        let names = Field::all_of::<T>().len();
        let shape = |index| T::deserialize(Probe(Some(index))).err();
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
        Self::named(names)
    }

    pub(super) fn named(names: &[&'static str]) -> Vec<Self> {
        names.iter().map(|&name| Self { name }).collect()
    }

    /// The field that each of a file's `columns` stands for. Where none of them spells a field's
    /// name exactly, one that is [alike](are_alike) will do.
    pub(super) fn for_columns(fields: &[Self], columns: &[&str]) -> Vec<Option<Self>> {
        let find = |column: &&str| {
            let mut alike = fields.iter().filter(|field| are_alike(field.name, column));
            let exact = fields.iter().find(|field| field.name == *column);
            exact.or_else(|| alike.find(|field| !columns.contains(&field.name)))
        };
        columns.iter().map(|column| find(column).copied()).collect()
    }

    /// A field that only a directory names. Each such name is stored once, and never freed.
    fn interned(name: &str) -> Self {
        static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
        let mut names = NAMES.lock().unwrap_or_else(PoisonError::into_inner);
        let name = names.get(name).copied().unwrap_or_else(|| name.to_owned().leak());
        names.insert(name);
        Self { name }
    }

    /// The fields of `T` to which a directory above `file` gives a value. The innermost one counts.
    pub(super) fn partitions<T: DeserializeOwned>(
        file: &StoragePath,
    ) -> Vec<(Self, Option<String>)> {
        let (fields, mut found) = (Self::all_of::<T>(), Vec::<(Self, _)>::new());
        // A struct with `#[serde(flatten)]` does not tell its fields, so it is offered them all.
        let takes_all = Shape::of::<T>() == Shape::Flattened;
        for Partition { name, value } in Partition::above(file) {
            let field = match takes_all {
                true => Some(Self::interned(&name)),
                false => Self::for_columns(&fields, &[&name]).pop().flatten(),
            };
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

/// Whether two names are the same but for case, spaces, `_` and `-`.
#[inline]
pub(super) fn are_alike(left: &str, right: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        let counts = |c: &char| !c.is_whitespace() && !matches!(c, '_' | '-');
        name.chars().filter(counts).flat_map(char::to_lowercase)
    }
    // JSON asks for each member that it skips, and the ends of most names tell them apart.
    let differ = |end: fn(&[u8]) -> Option<&u8>| {
        end(left.as_bytes()).zip(end(right.as_bytes())).is_some_and(|(a, b)| {
            !a.eq_ignore_ascii_case(b) && a.is_ascii_alphanumeric() && b.is_ascii_alphanumeric()
        })
    };
    !differ(<[u8]>::first) && !differ(<[u8]>::last) && letters(left).eq(letters(right))
}

/// Fails with the shape of a value, or with that of the struct's field at this position.
struct Probe(Option<usize>);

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
    answer!(Collection: deserialize_seq);

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Shape> {
        let expected = (&visitor as &dyn Expected).to_string();
        Err(if expected.starts_with("struct ") { Shape::Flattened } else { Shape::Collection })
    }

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
        let position = self.0.ok_or(Shape::Struct(names))?;
        visitor.visit_map(MapDeserializer::new(iter::once((position, Self(None)))))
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
