//! Lets a format spell some values itself, at any depth, and leaves the rest to its serialiser.

use std::any::type_name;

use jiff::SignedDuration;
use jiff::civil::datetime;
use serde::ser::{self, Serialize, Serializer};
use yarnflow_dataflow::Timestamp;
use yarnflow_dataflow::typed::Kind;

/// The values that a format's library would lose or confuse.
pub(crate) trait Spelling: Copy {
    /// `is_optional` says that the text is the whole content of a `Some`.
    #[inline]
    fn text<S: Serializer>(self, text: &str, _is_optional: bool, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(text)
    }

    #[inline]
    fn none<S: Serializer>(self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_none()
    }

    fn bytes<S: Serializer>(
        self,
        bytes: &[u8],
        _is_optional: bool,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        to.serialize_bytes(bytes)
    }

    /// The text of a time, if it is not to be written as milliseconds.
    #[inline]
    fn time(self, _time: impl FnOnce() -> Option<Timestamp>) -> Option<String> {
        None
    }

    /// NaN or an infinity.
    fn non_finite<S: Serializer>(self, number: f64, to: S) -> Result<S::Ok, S::Error> {
        // Java takes no `inf`, while Rust, Python and DuckDB take these too.
        let infinity = if number > 0.0 { "Infinity" } else { "-Infinity" };
        to.serialize_str(if number.is_nan() { "NaN" } else { infinity })
    }
}

/// Spells `time` in UTC, as `2026-03-01 12:00:00.25`, if its year has at most four digits.
pub(crate) fn as_sql_time(time: Timestamp) -> Option<String> {
    let since = SignedDuration::from_millis(time.as_millis());
    let time = datetime(1970, 1, 1, 0, 0, 0, 0).checked_add(since).ok()?;
    (time.year() >= 0).then(|| format!("{} {}", time.date(), time.time()))
}

/// A value, a serialiser or one of its compounds, under a [`Spelling`].
pub(crate) struct Spelled<T, P> {
    inner: T,
    spelling: P,
    is_optional: bool,
}

impl<T, P> Spelled<T, P> {
    #[inline]
    pub(crate) fn new(inner: T, spelling: P) -> Self {
        Self { inner, spelling, is_optional: false }
    }
}

impl<T: Serialize + ?Sized, P: Spelling> Serialize for Spelled<&T, P> {
    #[inline]
    fn serialize<S: Serializer>(&self, inner: S) -> Result<S::Ok, S::Error> {
        let Self { spelling, is_optional, .. } = *self;
        let time = || Some(serde_json::to_value(self.inner).ok()?.as_i64()?.into());
        if type_name::<T>() == type_name::<Timestamp>()
            && let Some(text) = spelling.time(time)
        {
            return spelling.text(&text, is_optional, inner);
        }
        self.inner.serialize(Spelled { inner, spelling, is_optional })
    }
}

macro_rules! unchanged {
    ($($method:ident($($name:ident: $type:ty),*))*) => {$(
        #[inline]
        fn $method(self, $($name: $type),*) -> Result<S::Ok, S::Error> {
            self.inner.$method($($name),*)
        }
    )*};
}

macro_rules! floats {
    ($($method:ident($type:ty))*) => {$(
        #[inline]
        fn $method(self, number: $type) -> Result<S::Ok, S::Error> {
            match number.is_finite() {
                true => self.inner.$method(number),
                false => self.spelling.non_finite(number.into(), self.inner),
            }
        }
    )*};
}

macro_rules! compounds {
    ($($compound:ident $method:ident($($name:ident: $type:ty),*))*) => {$(
        type $compound = Spelled<S::$compound, P>;

        #[inline]
        fn $method(self, $($name: $type),*) -> Result<Self::$compound, S::Error> {
            Ok(Spelled::new(self.inner.$method($($name),*)?, self.spelling))
        }
    )*};
}

type Name = &'static str;

impl<S: Serializer, P: Spelling> Serializer for Spelled<S, P> {
    type Ok = S::Ok;
    type Error = S::Error;

    unchanged! {
        serialize_bool(v: bool)  serialize_unit()
        serialize_i8(v: i8) serialize_i16(v: i16) serialize_i32(v: i32) serialize_i64(v: i64)
        serialize_u8(v: u8) serialize_u16(v: u16) serialize_u32(v: u32) serialize_u64(v: u64)
        serialize_i128(v: i128) serialize_u128(v: u128) serialize_unit_struct(name: Name)
    }
    floats!(serialize_f32(f32) serialize_f64(f64));
    compounds! {
        SerializeSeq serialize_seq(length: Option<usize>)
        SerializeMap serialize_map(length: Option<usize>)
        SerializeTuple serialize_tuple(length: usize)
        SerializeTupleStruct serialize_tuple_struct(name: Name, length: usize)
        SerializeStruct serialize_struct(name: Name, length: usize)
        SerializeTupleVariant serialize_tuple_variant(name: Name, i: u32, variant: Name, n: usize)
        SerializeStructVariant serialize_struct_variant(name: Name, i: u32, variant: Name, n: usize)
    }

    #[inline]
    fn serialize_str(self, text: &str) -> Result<S::Ok, S::Error> {
        self.spelling.text(text, self.is_optional, self.inner)
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Result<S::Ok, S::Error> {
        self.spelling.bytes(bytes, self.is_optional, self.inner)
    }

    fn serialize_char(self, character: char) -> Result<S::Ok, S::Error> {
        self.serialize_str(character.encode_utf8(&mut [0; 4]))
    }

    fn serialize_unit_variant(self, _: Name, _: u32, variant: Name) -> Result<S::Ok, S::Error> {
        self.serialize_str(variant)
    }

    #[inline]
    fn serialize_none(self) -> Result<S::Ok, S::Error> {
        self.spelling.none(self.inner)
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, inner: &T) -> Result<S::Ok, S::Error> {
        self.inner.serialize_some(&Spelled { inner, spelling: self.spelling, is_optional: true })
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        name: Name,
        inner: &T,
    ) -> Result<S::Ok, S::Error> {
        // A date or a decimal is no text, though it is written as some. `-1.5` is not a formula.
        if Kind::of(name).is_some() {
            return self.inner.serialize_newtype_struct(name, inner);
        }
        let Self { spelling, is_optional, .. } = self;
        self.inner.serialize_newtype_struct(name, &Spelled { inner, spelling, is_optional })
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: Name,
        index: u32,
        variant: Name,
        value: &T,
    ) -> Result<S::Ok, S::Error> {
        let value = Spelled::new(value, self.spelling);
        self.inner.serialize_newtype_variant(name, index, variant, &value)
    }
}

macro_rules! impl_compounds {
    ($($compound:ident { $($method:ident($($key:ident)?))* })*) => {$(
        impl<C: ser::$compound, P: Spelling> ser::$compound for Spelled<C, P> {
            type Ok = C::Ok;
            type Error = C::Error;

            $(#[inline]
            fn $method<T>(&mut self, $($key: Name,)? value: &T) -> Result<(), C::Error>
            where
                T: Serialize + ?Sized,
            {
                self.inner.$method($($key,)? &Spelled::new(value, self.spelling))
            })*

            #[inline]
            fn end(self) -> Result<C::Ok, C::Error> {
                self.inner.end()
            }
        }
    )*};
}

impl_compounds! {
    SerializeSeq { serialize_element() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeStruct { serialize_field(key) }
    SerializeTupleVariant { serialize_field() }
    SerializeStructVariant { serialize_field(key) }
}
