//! Derives the columns of a record's type, by deserialising a made-up record and noting what it
//! asks for.
//!
//! `serde_arrow` can do that too, but takes times, dates and decimals for integers and text.

use std::cell::RefCell;
use std::iter;
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields, Schema, TimeUnit};
use serde::de::value::{I64Deserializer, StrDeserializer};
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, EnumAccess, VariantAccess, Visitor,
};
use yarnflow_dataflow::typed::Kind;

use crate::format::value::{Cell, Entries, ValueError, is_timestamp};

/// A type that goes deeper contains itself.
const MAX_DEPTH: u8 = 32;

/// `for_hive` leaves out the unsigned integers.
pub(super) fn schema_of<T: DeserializeOwned>(for_hive: bool) -> Result<Schema, String> {
    let mut pass = RefCell::new(Pass { for_hive, variant: 0, has_more_variants: true });
    let mut record = Node::default();
    while std::mem::take(&mut pass.get_mut().has_more_variants) {
        T::deserialize(Tracer { node: &mut record, pass: &pass, depth: 0 }).map_err(
            |mismatch| {
                let cause =
                    if mismatch.is_about_names() { ", as a field with an alias does" } else { "" };
                format!("{mismatch}{cause}")
            },
        )?;
        pass.get_mut().variant += 1;
    }
    match record {
        Node { kind: Some(DataType::Struct(columns)), is_optional: false } => {
            Ok(Schema::new(columns))
        }
        _ => Err("it is not a struct".into()),
    }
}

/// `field` with another type for each column within it that holds no others.
pub(super) fn with_leaves(
    field: &FieldRef,
    map: &mut impl FnMut(&DataType) -> DataType,
) -> FieldRef {
    let kind = match field.data_type() {
        DataType::List(item) => DataType::List(with_leaves(item, map)),
        DataType::Map(entry, sorted) => DataType::Map(with_leaves(entry, map), *sorted),
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| with_leaves(field, map)).collect())
        }
        leaf => map(leaf),
    };
    Arc::new(field.as_ref().clone().with_data_type(kind))
}

/// A record has one variant of each enum, so it takes several to see them all.
struct Pass {
    for_hive: bool,
    variant: usize,
    has_more_variants: bool,
}

#[derive(Default, Clone)]
struct Node {
    kind: Option<DataType>,
    is_optional: bool,
}

impl Node {
    fn into_field(self, name: &str) -> Result<Field, ValueError> {
        let kind =
            self.kind.ok_or_else(|| ValueError::new("does not read all that it asks for"))?;
        Ok(Field::new(name, kind, self.is_optional))
    }
}

struct Tracer<'a> {
    node: &'a mut Node,
    pass: &'a RefCell<Pass>,
    depth: u8,
}

impl Tracer<'_> {
    fn within<'n>(&'n self, node: &'n mut Node) -> Result<Tracer<'n>, ValueError> {
        match self.depth {
            MAX_DEPTH => Err(ValueError::new("contains its own type")),
            depth => Ok(Tracer { node, pass: self.pass, depth: depth + 1 }),
        }
    }

    /// Notes a group, whose columns `visit` reads.
    fn group<T>(
        self,
        names: &[&str],
        visit: impl FnOnce(Vec<Tracer<'_>>) -> Result<T, ValueError>,
    ) -> Result<T, ValueError> {
        if names.is_empty() {
            return Err(ValueError::new("holds nothing"));
        }
        let mut nodes = vec![Node::default(); names.len()];
        let value =
            visit(nodes.iter_mut().map(|node| self.within(node)).collect::<Result<_, _>>()?)?;
        let fields = iter::zip(nodes, names).map(|(node, name)| node.into_field(name));
        self.node.kind = Some(DataType::Struct(fields.collect::<Result<Fields, _>>()?));
        Ok(value)
    }
}

macro_rules! plain {
    ($($method:ident: $kind:ident $(or $signed:ident)?, $visit:ident($sample:expr);)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
            self.node.kind = Some(DataType::$kind);
            $(if self.pass.borrow().for_hive {
                self.node.kind = Some(DataType::$signed);
            })?
            visitor.$visit($sample)
        }
    )*};
}

macro_rules! refused {
    ($($method:ident($($type:ty)?): $problem:literal;)*) => {$(
        fn $method<V: Visitor<'de>>(self, $(_: $type,)? _: V) -> Result<V::Value, ValueError> {
            Err(ValueError::new($problem))
        }
    )*};
}

impl<'de> Deserializer<'de> for Tracer<'_> {
    type Error = ValueError;

    plain! {
        deserialize_bool: Boolean, visit_bool(true);
        deserialize_i8: Int8, visit_i8(1);
        deserialize_i16: Int16, visit_i16(1);
        deserialize_i32: Int32, visit_i32(1);
        deserialize_i64: Int64, visit_i64(1);
        deserialize_u8: UInt8 or Int16, visit_u8(1);
        deserialize_u16: UInt16 or Int32, visit_u16(1);
        deserialize_u32: UInt32 or Int64, visit_u32(1);
        deserialize_u64: UInt64 or Int64, visit_u64(1);
        deserialize_f32: Float32, visit_f32(1.0);
        deserialize_f64: Float64, visit_f64(1.0);
        deserialize_char: UInt32 or Utf8, visit_char('a');
        deserialize_str: Utf8, visit_borrowed_str("");
        deserialize_string: Utf8, visit_borrowed_str("");
        deserialize_identifier: Utf8, visit_borrowed_str("");
        deserialize_bytes: Binary, visit_borrowed_bytes(&[]);
        deserialize_byte_buf: Binary, visit_borrowed_bytes(&[]);
    }

    refused! {
        deserialize_i128(): "is an integer of 128 bits; use a `Decimal<38, 0>`";
        deserialize_u128(): "is an integer of 128 bits; use a `Decimal<38, 0>`";
        deserialize_unit(): "holds nothing; mark it with `#[serde(skip)]`";
        deserialize_unit_struct(&'static str): "holds nothing; mark it with `#[serde(skip)]`";
        deserialize_ignored_any(): "holds nothing";
        deserialize_any(): "has no fixed type";
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        let mut content = Node::default();
        let value = visitor.visit_some(self.within(&mut content)?)?;
        *self.node = Node { is_optional: true, ..content };
        Ok(value)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, ValueError> {
        if is_timestamp::<V>() {
            self.node.kind = Some(DataType::Timestamp(TimeUnit::Millisecond, Some("UTC".into())));
            return visitor.visit_newtype_struct(I64Deserializer::new(0));
        }
        let (kind, sample) = match Kind::of(name) {
            Some(Kind::Date) => (DataType::Date32, "1970-01-01"),
            Some(Kind::Decimal { precision, scale }) => {
                (DataType::Decimal128(precision, scale.cast_signed()), "0")
            }
            None => return visitor.visit_newtype_struct(self),
        };
        self.node.kind = Some(kind);
        visitor.visit_newtype_struct(StrDeserializer::new(sample))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        let mut item = Node::default();
        let items = iter::once((None::<&str>, self.within(&mut item)?));
        let value = visitor.visit_seq(Entries::new(items))?;
        self.node.kind = Some(DataType::List(item.into_field("element")?.into()));
        Ok(value)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        let (mut key, mut value) = (Node::default(), Node::default());
        let entry = iter::once((self.within(&mut key)?, self.within(&mut value)?));
        let map = visitor.visit_map(serde::de::value::MapDeserializer::new(entry))?;
        if key.is_optional {
            return Err(ValueError::new("is a map whose keys are optional"));
        }
        let entry = vec![key.into_field("key")?, value.into_field("value")?];
        self.node.kind =
            Some(DataType::Map(Field::new_struct("entries", entry, false).into(), false));
        Ok(map)
    }

    fn deserialize_tuple<V: Visitor<'de>>(
        self,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, ValueError> {
        let names = Vec::from_iter((0..length).map(|index| index.to_string()));
        let names = Vec::from_iter(names.iter().map(String::as_str));
        self.group(&names, |columns| {
            visitor.visit_seq(Entries::new(names.iter().map(Some).zip(columns)))
        })
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, ValueError> {
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ValueError> {
        self.group(names, |columns| {
            Entries::new(names.iter().map(|name| Cell::text(name)).zip(columns))
                .visit_named(visitor)
        })
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ValueError> {
        let mut pass = self.pass.borrow_mut();
        pass.has_more_variants |= pass.variant + 1 < variants.len();
        self.node.kind = Some(DataType::Utf8);
        let name = variants.get(pass.variant).or(variants.first());
        visitor.visit_enum(Variant(name.ok_or_else(|| ValueError::new("holds nothing"))?))
    }
}

impl serde::de::IntoDeserializer<'_, ValueError> for Tracer<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// The name of a variant that must have no data.
struct Variant(&'static str);

impl Variant {
    fn holds_data<T>(self) -> Result<T, ValueError> {
        Err(ValueError::new(format_args!("is an enum whose variant `{}` holds data", self.0)))
    }
}

impl<'de> EnumAccess<'de> for Variant {
    type Error = ValueError;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(
        self,
        seed: S,
    ) -> Result<(S::Value, Self), ValueError> {
        Ok((seed.deserialize(Cell::text(self.0))?, self))
    }
}

impl<'de> VariantAccess<'de> for Variant {
    type Error = ValueError;

    fn unit_variant(self) -> Result<(), ValueError> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, _: S) -> Result<S::Value, ValueError> {
        self.holds_data()
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, _: V) -> Result<V::Value, ValueError> {
        self.holds_data()
    }

    fn struct_variant<V: Visitor<'de>>(self, _: &[&str], _: V) -> Result<V::Value, ValueError> {
        self.holds_data()
    }
}
