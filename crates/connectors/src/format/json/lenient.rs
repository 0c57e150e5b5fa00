//! Reads JSON whose values are spelled otherwise than their fields would write them.

use std::borrow::Cow;
use std::fmt::{self, Display};

use super::variant::Variant;
use serde::de::{Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::format::shape::Field;
use crate::format::value::{
    Cell, Entries, Origin, ValueError, Whole, is_timestamp, visit_millis, whole_numbers,
};

/// As in `serde_json`.
const MAX_DEPTH: u8 = 128;

pub(super) type Members<'a> = Vec<(&'a RawValue, &'a RawValue)>;

/// A value whose syntax has been checked. A number keeps all of its digits until a field takes it.
#[derive(Clone, Copy)]
pub(super) struct Lenient<'a> {
    json: &'a RawValue,
    /// Members that a struct's object has unless it names them itself.
    defaults: &'a [(&'a RawValue, &'a RawValue)],
    depth: u8,
}

impl<'a> Lenient<'a> {
    pub(super) fn new(json: &'a RawValue, defaults: &'a Members<'a>) -> Self {
        Self { json, defaults, depth: 0 }
    }

    fn starts_with(self, character: char) -> bool {
        self.json.get().starts_with(character)
    }

    /// Escapes stay as they are, since no number or time needs any.
    fn cell(self) -> Cell<'a> {
        let text = self.json.get();
        match text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(string) => Cell::label(Some(string)),
            None if text == "null" => Cell::label(None),
            None => Cell { text, origin: Origin::Number },
        }
    }

    fn whole<T: Whole>(self) -> Result<T, ValueError> {
        self.cell().whole()
    }

    fn type_mismatch(self, wanted: &str) -> ValueError {
        if self.starts_with('n') {
            ValueError::null()
        } else {
            ValueError::of(self.json.get(), wanted)
        }
    }

    /// Makes the values within this one.
    fn inner(self) -> Result<impl Fn(&'a RawValue) -> Self, ValueError> {
        if self.depth == MAX_DEPTH {
            return Err(ValueError::new(format_args!("is nested more than {MAX_DEPTH} deep")));
        }
        Ok(move |json| Self { json, defaults: &[], depth: self.depth + 1 })
    }

    fn object(self) -> Result<Members<'a>, ValueError> {
        self.json.deserialize_map(MembersVisitor).map_err(|_| self.type_mismatch("an object"))
    }

    fn members(
        self,
    ) -> Result<Entries<impl Iterator<Item = (Self, Self)>, Self, Self>, ValueError> {
        let (members, inner) = (self.object()?, self.inner()?);
        Ok(Entries::new(members.into_iter().map(move |(name, value)| (inner(name), inner(value)))))
    }

    /// Gives an object to a struct, with each member under the name of its field.
    fn visit_fields<V: Visitor<'a>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ValueError> {
        let (object, inner) = (self.object()?, self.inner()?);
        let names = object.iter().map(|(name, _)| inner(name).text());
        let names = names.collect::<Result<Vec<_>, _>>()?;
        let names = Vec::from_iter(names.iter().map(|name| &**name));
        let found = Field::for_columns(&Field::named(fields), &names);

        let member = |(name, value)| (inner(name).cell(), inner(value));
        let mut members = Vec::from_iter(object.into_iter().map(member));
        for ((name, _), field) in members.iter_mut().zip(found) {
            name.text = field.map_or(name.text, |field| field.name);
        }
        for default in self.defaults.iter().copied().map(member) {
            if members.iter().all(|(name, _)| name.text != default.0.text) {
                members.push(default);
            }
        }
        Entries::new(members.into_iter()).visit_named(visitor)
    }

    /// A string, without its escapes.
    fn text(self) -> Result<Cow<'a, str>, ValueError> {
        match self.cell().text {
            text if !text.contains('\\') => Ok(text.into()),
            _ => serde_json::from_str(self.json.get()).map(Cow::Owned).map_err(refusal),
        }
    }
}

/// For a member's name.
impl Display for Lenient<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cell().fmt(f)
    }
}

struct MembersVisitor;

impl<'de> Visitor<'de> for MembersVisitor {
    type Value = Members<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| object.next_entry().transpose()).collect()
    }
}

/// The position that `serde_json` gives would be one within the value.
fn refusal(error: serde_json::Error) -> ValueError {
    let message = error.to_string();
    ValueError::custom(message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause))
}

macro_rules! as_it_is {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
            self.json.$method(visitor).map_err(refusal)
        }
    )*};
}

macro_rules! as_cell {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
            self.cell().$method(visitor)
        }
    )*};
}

macro_rules! as_text {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
            if self.starts_with('{') || self.starts_with('[') {
                Err(self.type_mismatch("text"))
            } else if self.json.get().contains('\\') {
                visitor.visit_string(self.text()?.into_owned())
            } else {
                self.cell().$method(visitor)
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for Lenient<'de> {
    type Error = ValueError;

    whole_numbers!();
    as_it_is!(deserialize_any deserialize_bytes deserialize_byte_buf deserialize_unit);
    as_cell!(deserialize_bool deserialize_f32 deserialize_f64 deserialize_ignored_any);
    as_text!(deserialize_str deserialize_string deserialize_char deserialize_identifier);

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        if self.starts_with('n') { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, ValueError> {
        self.deserialize_unit(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, ValueError> {
        if is_timestamp::<V>() {
            visit_millis(visitor, self.cell().millis()?)
        } else if name.starts_with("$serde_json") {
            self.json.deserialize_newtype_struct(name, visitor).map_err(refusal)
        } else {
            visitor.visit_newtype_struct(self)
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        let items = serde_json::from_str::<Vec<&RawValue>>(self.json.get());
        let (items, inner) = (items.map_err(|_| self.type_mismatch("an array"))?, self.inner()?);
        Entries::new(items.into_iter().map(|item| (None::<&str>, inner(item)))).visit_all(visitor)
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

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        match self.defaults.is_empty() {
            true => self.members()?.visit_named(visitor),
            false => self.visit_fields(&[], visitor),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ValueError> {
        match self.starts_with('[') {
            true => self.deserialize_seq(visitor),
            false => self.visit_fields(fields, visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ValueError> {
        if self.starts_with('{') {
            if self.object()?.len() != 1 {
                return Err(self.type_mismatch("an object whose one member names a variant"));
            }
            visitor.visit_enum(Variant(self.members()?))
        } else if self.json.get().contains('\\') {
            self.json.deserialize_enum(name, variants, visitor).map_err(refusal)
        } else {
            self.cell().deserialize_enum(name, variants, visitor)
        }
    }
}
