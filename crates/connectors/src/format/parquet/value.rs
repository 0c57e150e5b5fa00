//! Hands one row of a column to serde, as whichever type its field asks for.
//!
//! `serde_arrow` reads a column only as its own type, and knows neither `Timestamp` nor the other
//! spellings of a field's name.

use std::borrow::Cow;
use std::fmt::{self, Display};

use serde::Deserialize;
use serde::de::value::{CowStrDeserializer, SeqDeserializer};
use serde::de::{Deserializer, Visitor};

use super::column::{Column, Group, Values, items_of};
use super::scalar::Scalar;
use crate::format::value::{
    Cell, Entries, ValueError, Whole, is_timestamp, visit_millis, whole_numbers,
};

#[derive(Clone, Copy)]
pub(super) struct Value<'c, 'a> {
    pub(super) column: &'c Column<'a>,
    pub(super) row: usize,
}

impl<'c, 'a> Value<'c, 'a> {
    #[inline]
    fn values(self) -> Result<&'c Values<'a>, ValueError> {
        if self.column.is_null(self.row) {
            Err(ValueError::null())
        } else {
            Ok(&self.column.values)
        }
    }

    #[inline]
    fn scalar(self) -> Result<Scalar<'a>, ValueError> {
        match self.values()? {
            Values::Longs(numbers) => Ok(Scalar::Signed(numbers[self.row])),
            Values::Texts(texts) => Ok(Scalar::Text(texts.value(self.row))),
            Values::Scalars(read) => Ok(read(self.row)),
            Values::Partition(value) => Ok(Scalar::Text(value.unwrap_or_default())),
            _ => Err(self.type_mismatch("a plain value")),
        }
    }

    #[inline]
    fn whole<T: Whole>(self) -> Result<T, ValueError> {
        self.scalar()?.whole()
    }

    #[cold]
    fn type_mismatch(self, wanted: &str) -> ValueError {
        match self.column.values {
            Values::Unsupported(kind) => {
                ValueError::new(format_args!("is of the type {kind}, which no field can take"))
            }
            _ => ValueError::of(&self.to_string(), wanted),
        }
    }

    #[inline]
    fn children(self, group: &'c Group<'a>) -> impl Iterator<Item = Self> {
        group.columns.iter().map(move |column| Self { column, ..self })
    }

    #[inline]
    fn visit_group<V: Visitor<'a>>(
        self,
        group: &'c Group<'a>,
        names: &[&'a str],
        visitor: V,
    ) -> Result<V::Value, ValueError> {
        let names = names.iter().map(|name| Cell::text(name));
        Entries::new(names.zip(self.children(group))).visit_named(visitor)
    }
}

/// Text as it is, and anything else as JSON.
impl Display for Value<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match serde_json::Value::deserialize(*self) {
            Ok(serde_json::Value::String(text)) => text.fmt(f),
            Ok(json) => json.fmt(f),
            Err(_) => f.write_str("..."),
        }
    }
}

macro_rules! same_as {
    ($target:ident: $($method:ident($($type:ty),*))*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $(_: $type,)* visitor: V) -> Result<V::Value, ValueError> {
            self.$target(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Value<'_, 'de> {
    type Error = ValueError;

    whole_numbers!();
    same_as!(deserialize_str: deserialize_string() deserialize_identifier());
    same_as!(deserialize_bytes: deserialize_byte_buf());
    same_as!(deserialize_seq: deserialize_tuple(usize) deserialize_tuple_struct(&'static str, usize));
    same_as!(deserialize_unit: deserialize_ignored_any() deserialize_unit_struct(&'static str));

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        match self.values() {
            Err(_) => visitor.visit_unit(),
            Ok(Values::List { .. }) => self.deserialize_seq(visitor),
            Ok(Values::Map { .. } | Values::Struct(_)) => self.deserialize_map(visitor),
            Ok(_) => match self.scalar()? {
                Scalar::Bool(value) => visitor.visit_bool(value),
                Scalar::Signed(count) | Scalar::Clock(count, _) => visitor.visit_i64(count),
                // It may be for a `Timestamp` under `#[serde(flatten)]`.
                time @ (Scalar::Time { .. } | Scalar::Date(_)) => visitor.visit_i64(time.millis()?),
                Scalar::Unsigned(number) => visitor.visit_u64(number),
                Scalar::Float(number) => visitor.visit_f32(number),
                Scalar::Double(number) => visitor.visit_f64(number),
                Scalar::Bytes(bytes) if str::from_utf8(bytes).is_err() => {
                    self.deserialize_seq(visitor)
                }
                _ => self.deserialize_str(visitor),
            },
        }
    }

    #[inline]
    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        visitor.visit_bool(match self.scalar()? {
            Scalar::Bool(value) => value,
            Scalar::Signed(number) => number != 0,
            Scalar::Unsigned(number) => number != 0,
            other => other.parse(|cell| cell.boolean())?,
        })
    }

    #[inline]
    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        visitor.visit_f32(match self.scalar()? {
            Scalar::Float(number) => number,
            other => other.parse(|cell| cell.float())?,
        })
    }

    #[inline]
    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        visitor.visit_f64(match self.scalar()? {
            Scalar::Double(number) => number,
            Scalar::Float(number) => number.into(),
            Scalar::Signed(number) => number as f64,
            other => other.parse(|cell| cell.float())?,
        })
    }

    #[inline]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        if let Values::Texts(texts) = self.values()? {
            return visitor.visit_borrowed_str(texts.value(self.row));
        }
        match self.scalar()?.text()? {
            Cow::Borrowed(text) => visitor.visit_borrowed_str(text),
            Cow::Owned(text) => visitor.visit_string(text),
        }
    }

    /// The sink writes a `char` as its number.
    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        let (Scalar::Signed(_) | Scalar::Unsigned(_)) = self.scalar()? else {
            return self.deserialize_str(visitor);
        };
        visitor.visit_char(
            char::from_u32(self.whole()?).ok_or_else(|| self.type_mismatch("a character"))?,
        )
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        match self.scalar() {
            Ok(Scalar::Bytes(bytes) | Scalar::Uuid(bytes)) => visitor.visit_borrowed_bytes(bytes),
            Ok(Scalar::Text(text)) => visitor.visit_borrowed_bytes(text.as_bytes()),
            _ => self.deserialize_seq(visitor),
        }
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        if self.column.is_null(self.row) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        visitor.visit_unit()
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, ValueError> {
        if is_timestamp::<V>() {
            return visit_millis(visitor, self.scalar()?.millis()?);
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        match (self.values()?, self.row) {
            (Values::List { offsets, items: column }, row) => {
                let items = items_of(offsets, row).map(|row| (None::<&str>, Self { column, row }));
                Entries::new(items).visit_all(visitor)
            }
            (Values::Struct(group), _) => {
                let names = group.names.iter().map(Some);
                visitor.visit_seq(Entries::new(names.zip(self.children(group))))
            }
            (Values::Scalars(read), row) => match read(row) {
                Scalar::Bytes(bytes) | Scalar::Uuid(bytes) => {
                    SeqDeserializer::new(bytes.iter().copied()).deserialize_seq(visitor)
                }
                _ => Err(self.type_mismatch("a list")),
            },
            _ => Err(self.type_mismatch("a list")),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        match self.values()? {
            Values::Struct(group) => self.visit_group(group, &group.names, visitor),
            Values::Map { offsets, entries } => {
                let entry = |row| entries.each_ref().map(|column| Self { column, row }).into();
                let entries = items_of(offsets, self.row).map(entry);
                visitor.visit_map(Entries::<_, Self, Self>::new(entries))
            }
            _ => Err(self.type_mismatch("a group or a map")),
        }
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ValueError> {
        match self.values()? {
            Values::Struct(group) => self.visit_group(group, group.names_among(fields), visitor),
            _ => self.deserialize_map(visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ValueError> {
        visitor.visit_enum(CowStrDeserializer::new(self.scalar()?.text()?))
    }
}
