//! How dates and decimals pass through serde, whose data model has neither.
//!
//! Each is a newtype struct with a reserved name, by which a format knows the column's type. Within
//! is the value's text, or an integer where the encoding is not for people to read.

use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::str::FromStr;

use serde::de::{self, DeserializeOwned, Deserializer, Unexpected, Visitor};
use serde::{Deserialize, Serialize, Serializer};

pub(crate) const DATE_NAME: &str = "$yarnflow::Date";
const DECIMAL_PREFIX: &str = "$yarnflow::Decimal";

/// The type that a newtype struct's name stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A [`Date`](crate::Date).
    Date,
    /// A [`Decimal`](crate::Decimal).
    Decimal {
        /// How many digits it has in all.
        precision: u8,
        /// How many of them follow the point.
        scale: u8,
    },
}

impl Kind {
    /// `None` for the name of any other type.
    #[inline]
    pub fn of(name: &str) -> Option<Self> {
        match name.strip_prefix(DECIMAL_PREFIX).map(str::as_bytes) {
            Some(&[precision, scale]) => Some(Self::Decimal { precision, scale }),
            _ => (name == DATE_NAME).then_some(Self::Date),
        }
    }
}

/// The name of a decimal type. The two numbers are its last two bytes.
pub(crate) const fn decimal_name(precision: u8, scale: u8) -> [u8; DECIMAL_PREFIX.len() + 2] {
    let mut name = [precision; _];
    name.split_at_mut(DECIMAL_PREFIX.len()).0.copy_from_slice(DECIMAL_PREFIX.as_bytes());
    name[DECIMAL_PREFIX.len() + 1] = scale;
    name
}

/// Text that is not a [`Date`](crate::Date), a [`Decimal`](crate::Decimal) or a
/// [`Zone`](crate::Zone).
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("`{text}` is not {wanted}")]
pub struct ParseError {
    text: String,
    wanted: String,
}

impl ParseError {
    #[cold]
    pub(crate) fn new(text: &str, wanted: impl Display) -> Self {
        Self { text: text.into(), wanted: wanted.to_string() }
    }
}

/// A value that has one text and one integer, which equal values share.
pub(crate) trait Typed: Copy + Display + FromStr {
    const NAME: &'static str;
    type Integer: Serialize + DeserializeOwned;

    fn to_integer(self) -> Self::Integer;
    fn from_integer(integer: Self::Integer) -> Option<Self>;
    /// Which values there are, to complete "is not".
    fn description() -> impl Display;
}

#[inline]
pub(crate) fn serialize<T: Typed, S: Serializer>(value: T, to: S) -> Result<S::Ok, S::Error> {
    if to.is_human_readable() {
        to.serialize_newtype_struct(T::NAME, &value.to_string())
    } else {
        to.serialize_newtype_struct(T::NAME, &value.to_integer())
    }
}

#[inline]
pub(crate) fn deserialize<'de, T: Typed, D: Deserializer<'de>>(from: D) -> Result<T, D::Error> {
    from.deserialize_newtype_struct(T::NAME, TypedVisitor(PhantomData))
}

struct TypedVisitor<T>(PhantomData<T>);

impl<'de, T: Typed> Visitor<'de> for TypedVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::description().fmt(f)
    }

    #[inline]
    fn visit_newtype_struct<D: Deserializer<'de>>(self, from: D) -> Result<T, D::Error> {
        if from.is_human_readable() {
            return from.deserialize_str(self);
        }
        let beyond = || de::Error::invalid_value(Unexpected::Other("a number out of range"), &self);
        T::from_integer(T::Integer::deserialize(from)?).ok_or_else(beyond)
    }

    #[inline]
    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.trim().parse().map_err(|_| E::invalid_value(Unexpected::Str(text), &self))
    }
}
