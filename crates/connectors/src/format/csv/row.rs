//! Hands the cells of one row to serde.

use serde::de::{Deserializer, Visitor};
use yarnflow_dataflow::typed::Kind;

use crate::format::value::{Cell, Entries, ValueError, Whole, is_timestamp, whole_numbers};

pub(super) struct Row<'a, I> {
    pub(super) cells: I,
    /// Each cell's column, as far as that is known.
    pub(super) names: &'a [String],
    /// Whether the names decide which field gets a cell, and not the order.
    pub(super) has_header: bool,
}

impl<'a, I: Iterator<Item = Cell<'a>>> Row<'a, I> {
    /// For a record that is one plain value.
    fn first(mut self) -> Cell<'a> {
        self.cells.next().unwrap_or(Cell::label(None))
    }

    fn whole<T: Whole>(self) -> Result<T, ValueError> {
        self.first().whole()
    }
}

macro_rules! of_first_cell {
    ($($method:ident($($name:ident: $type:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(self, $($name: $type,)* visitor: V) -> Result<V::Value, ValueError> {
            self.first().$method($($name,)* visitor)
        }
    )*};
}

impl<'de, I: Iterator<Item = Cell<'de>>> Deserializer<'de> for Row<'de, I> {
    type Error = ValueError;

    whole_numbers!();
    of_first_cell! {
        deserialize_any() deserialize_bool() deserialize_f32() deserialize_f64() deserialize_char()
        deserialize_str() deserialize_string() deserialize_bytes() deserialize_byte_buf()
        deserialize_option() deserialize_unit() deserialize_identifier() deserialize_ignored_any()
        deserialize_unit_struct(name: &'static str)
        deserialize_enum(name: &'static str, variants: &'static [&'static str])
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, ValueError> {
        if is_timestamp::<V>() || Kind::of(name).is_some() {
            return self.first().deserialize_newtype_struct(name, visitor);
        }
        visitor.visit_newtype_struct(self)
    }

    #[inline]
    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        let mut names = self.names.iter();
        visitor.visit_seq(Entries::new(self.cells.map(|cell| (names.next(), cell))))
    }

    fn deserialize_tuple<V: Visitor<'de>>(
        self,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, ValueError> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, ValueError> {
        self.deserialize_seq(visitor)
    }

    #[inline]
    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        if !self.has_header {
            return self.deserialize_seq(visitor);
        }
        let names = self.names.iter().map(|name| Cell::text(name));
        Entries::new(names.zip(self.cells)).visit_named(visitor)
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ValueError> {
        self.deserialize_map(visitor)
    }
}
