//! Takes the fields that name a partition out of a record.

use serde::de::DeserializeOwned;
use serde::ser::{Error, Impossible, Serialize, SerializeStruct, Serializer};
use serde_json::Value;
use yarnflow_dataflow::Timestamp;

use super::shape::Field;
use super::value::{Spelled, Spelling, as_sql_time};

/// The names of the fields of `T`, if it is a struct.
pub(crate) fn field_names<T: DeserializeOwned>() -> Vec<&'static str> {
    Field::all_of::<T>().iter().map(|field| field.name).collect()
}

/// The text of one field of `record`, which is empty for `None`.
pub(crate) fn field_text(record: &impl Serialize, name: &str) -> serde_json::Result<String> {
    match record.serialize(Struct(|_, _| Ok(Pick { name, value: None })))? {
        Some(Value::Null) => Ok(String::new()),
        Some(Value::String(text)) => Ok(text),
        Some(plain @ (Value::Bool(_) | Value::Number(_))) => Ok(plain.to_string()),
        Some(_) => Err(Error::custom("it holds more than one value")),
        None => Err(Error::custom("the record writes no field of that name")),
    }
}

/// A record without some of its fields.
pub(super) struct Without<'a, T>(pub(super) &'a T, pub(super) &'a [String]);

impl<T: Serialize> Serialize for Without<'_, T> {
    #[inline]
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let Self(record, names) = *self;
        if names.is_empty() {
            return record.serialize(to);
        }
        record.serialize(Struct(|name, length: usize| {
            Ok(Omit { names, to: to.serialize_struct(name, length.saturating_sub(names.len()))? })
        }))
    }
}

struct Omit<'a, S> {
    names: &'a [String],
    to: S,
}

impl<S: SerializeStruct> SerializeStruct for Omit<'_, S> {
    type Ok = S::Ok;
    type Error = S::Error;

    fn serialize_field<V: Serialize + ?Sized>(
        &mut self,
        name: &'static str,
        value: &V,
    ) -> Result<(), S::Error> {
        if self.names.iter().any(|it| it == name) {
            Ok(())
        } else {
            self.to.serialize_field(name, value)
        }
    }

    fn end(self) -> Result<S::Ok, S::Error> {
        self.to.end()
    }
}

struct Pick<'a> {
    name: &'a str,
    value: Option<Value>,
}

/// Keeps NaN from passing for `None`, and spells a time as Hive does.
#[derive(Clone, Copy)]
struct AsText;

impl Spelling for AsText {
    fn time(self, time: impl FnOnce() -> Option<Timestamp>) -> Option<String> {
        as_sql_time(time()?)
    }
}

impl SerializeStruct for Pick<'_> {
    type Ok = Option<Value>;
    type Error = serde_json::Error;

    fn serialize_field<V: Serialize + ?Sized>(
        &mut self,
        name: &'static str,
        value: &V,
    ) -> serde_json::Result<()> {
        if name == self.name {
            self.value = Some(serde_json::to_value(Spelled::new(value, AsText))?);
        }
        Ok(())
    }

    fn skip_field(&mut self, name: &'static str) -> serde_json::Result<()> {
        self.serialize_field(name, &())
    }

    fn end(self) -> serde_json::Result<Option<Value>> {
        Ok(self.value)
    }
}

/// Takes nothing but a struct, whose fields go to what its function starts.
struct Struct<F>(F);

macro_rules! refuse {
    ($($method:ident$(<$value:ident>)?($($type:ty),*) -> $ok:ident)*) => {$(
        fn $method$(<$value: Serialize + ?Sized>)?(self, $(_: $type),*) -> Result<Self::$ok, S::Error> {
            Err(Error::custom("the record is no struct"))
        }
    )*};
}

impl<S, F> Serializer for Struct<F>
where
    S: SerializeStruct,
    F: FnOnce(&'static str, usize) -> Result<S, S::Error>,
{
    type Ok = S::Ok;
    type Error = S::Error;
    type SerializeStruct = S;
    type SerializeSeq = Impossible<S::Ok, S::Error>;
    type SerializeTuple = Impossible<S::Ok, S::Error>;
    type SerializeTupleStruct = Impossible<S::Ok, S::Error>;
    type SerializeTupleVariant = Impossible<S::Ok, S::Error>;
    type SerializeMap = Impossible<S::Ok, S::Error>;
    type SerializeStructVariant = Impossible<S::Ok, S::Error>;

    fn serialize_struct(self, name: &'static str, length: usize) -> Result<S, S::Error> {
        (self.0)(name, length)
    }

    fn serialize_newtype_struct<V: Serialize + ?Sized>(
        self,
        _: &'static str,
        value: &V,
    ) -> Result<S::Ok, S::Error> {
        value.serialize(self)
    }

    refuse! {
        serialize_bool(bool) -> Ok serialize_char(char) -> Ok
        serialize_i8(i8) -> Ok serialize_i16(i16) -> Ok serialize_i32(i32) -> Ok
        serialize_u8(u8) -> Ok serialize_u16(u16) -> Ok serialize_u32(u32) -> Ok
        serialize_i64(i64) -> Ok serialize_u64(u64) -> Ok
        serialize_f32(f32) -> Ok serialize_f64(f64) -> Ok
        serialize_str(&str) -> Ok serialize_bytes(&[u8]) -> Ok
        serialize_none() -> Ok serialize_some<V>(&V) -> Ok
        serialize_unit() -> Ok serialize_unit_struct(&'static str) -> Ok
        serialize_unit_variant(&'static str, u32, &'static str) -> Ok
        serialize_newtype_variant<V>(&'static str, u32, &'static str, &V) -> Ok
        serialize_seq(Option<usize>) -> SerializeSeq
        serialize_tuple(usize) -> SerializeTuple
        serialize_tuple_struct(&'static str, usize) -> SerializeTupleStruct
        serialize_tuple_variant(&'static str, u32, &'static str, usize) -> SerializeTupleVariant
        serialize_map(Option<usize>) -> SerializeMap
        serialize_struct_variant(&'static str, u32, &'static str, usize) -> SerializeStructVariant
    }
}
