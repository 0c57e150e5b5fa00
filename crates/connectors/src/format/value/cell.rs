//! One value that is spelled as text.

use std::any::type_name;
use std::fmt::{self, Display};
use std::str::FromStr;

use serde::de::value::{BorrowedStrDeserializer, I64Deserializer};
use serde::de::{Deserializer, Visitor};
use serde::forward_to_deserialize_any;
use yarnflow_dataflow::Timestamp;
use yarnflow_dataflow::time_text::{TIME_SPELLINGS, parse_millis};
use yarnflow_dataflow::typed::Kind;

use super::ValueError;

/// Milliseconds since 1970 have so many from 2001 to 2286.
const MILLIS_DIGITS: usize = 13;

/// Text that becomes whichever plain value its field asks for.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Cell<'a> {
    pub(crate) text: &'a str,
    pub(crate) origin: Origin,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    /// A person may have written it, in any locale.
    Text,
    /// A directory's name, or a string in a format that has numbers too.
    Label,
    /// The format holds it as a number.
    Number,
    /// Nothing was written. That is `None`, or else empty text.
    Blank,
    /// The format's own mark for `None`.
    Null,
}

/// An integer type.
pub(crate) trait Whole: FromStr + TryFrom<i128> {
    fn description() -> String;
}

macro_rules! impl_whole {
    ($($type:ty)*) => {$(
        impl Whole for $type {
            fn description() -> String {
                format!("a whole number from {} to {}", Self::MIN, Self::MAX)
            }
        }
    )*};
}

impl_whole!(i8 i16 i32 i64 i128 u8 u16 u32 u64 u128);

/// Implements a `Deserializer`'s methods for integers by its own method `whole`.
macro_rules! whole_numbers {
    () => {
        $crate::format::value::whole_numbers! {
            deserialize_i8 visit_i8 deserialize_i16 visit_i16 deserialize_i32 visit_i32
            deserialize_i64 visit_i64 deserialize_i128 visit_i128 deserialize_u8 visit_u8
            deserialize_u16 visit_u16 deserialize_u32 visit_u32 deserialize_u64 visit_u64
            deserialize_u128 visit_u128
        }
    };
    ($($method:ident $visit:ident)+) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
            visitor.$visit(self.whole()?)
        }
    )+};
}

pub(crate) use whole_numbers;

/// Whether `V` makes a `Timestamp`. A user's own type may have that name too.
pub(crate) fn is_timestamp<'de, V: Visitor<'de>>() -> bool {
    type_name::<V::Value>() == type_name::<Timestamp>()
}

pub(crate) fn visit_millis<'de, V: Visitor<'de>>(
    visitor: V,
    millis: i64,
) -> Result<V::Value, ValueError> {
    visitor.visit_newtype_struct(I64Deserializer::new(millis))
}

impl<'a> Cell<'a> {
    #[inline]
    pub(crate) fn text(text: &'a str) -> Self {
        Self { text, origin: Origin::Text }
    }

    pub(crate) fn label(text: Option<&'a str>) -> Self {
        let origin = if text.is_some() { Origin::Label } else { Origin::Null };
        Self { text: text.unwrap_or_default(), origin }
    }

    #[cold]
    fn type_mismatch(self, wanted: impl Display) -> ValueError {
        match self.origin {
            Origin::Blank | Origin::Null => ValueError::null(),
            _ => ValueError::of(self.text, wanted),
        }
    }

    #[inline]
    pub(crate) fn whole<T: Whole>(self) -> Result<T, ValueError> {
        self.text.parse().or_else(|_| self.whole_in_other_spellings())
    }

    /// Takes `5.0`, as pandas writes a column with gaps. An exponent is refused, since a spreadsheet
    /// writes one where it has cut digits off.
    fn whole_in_other_spellings<T: Whole>(self) -> Result<T, ValueError> {
        let text = self.text.trim();
        if self.origin != Origin::Number && text.ends_with(".000") {
            self.check_thousands()?;
        }
        let number = match (text.split_once('.'), text.strip_prefix("0x")) {
            (Some((whole, zeros)), _) if zeros.bytes().all(|it| it == b'0') => whole.parse().ok(),
            (_, Some(hex)) => i128::from_str_radix(hex, 16).ok().and_then(|it| it.try_into().ok()),
            _ => text.parse().ok(),
        };
        number.ok_or_else(|| self.type_mismatch(T::description()))
    }

    /// Refuses `12.500`, which in many countries is a number in the thousands.
    fn check_thousands(self) -> Result<(), ValueError> {
        let Some((thousands, rest)) = self.text.trim().split_once('.') else { return Ok(()) };
        let is_group = rest.len() == 3 && rest.bytes().all(|it| it.is_ascii_digit());
        if !is_group || !matches!(thousands.parse::<i16>(), Ok(-999..=-1 | 1..=999)) {
            return Ok(());
        }
        let fraction = self.text.trim().trim_end_matches('0').trim_end_matches('.');
        Err(self.type_mismatch(format_args!("clearly {fraction} or {thousands}{rest}")))
    }

    /// Refuses the decimals that a spreadsheet may have spoilt. Java's `0E-18` is not one of them.
    fn check_decimal(self, scale: u8) -> Result<(), ValueError> {
        if self.text.contains("E+") {
            return Err(self.type_mismatch("a number with all of its digits"));
        }
        if scale < 3 { self.check_thousands() } else { Ok(()) }
    }

    #[inline]
    pub(crate) fn float<T: FromStr + Copy + Into<f64>>(self) -> Result<T, ValueError> {
        let has_overflowed = |number: T| {
            number.into().is_infinite() && self.text.contains(|c: char| c.is_ascii_digit())
        };
        match self.text.trim().parse() {
            Ok(number) if !has_overflowed(number) => Ok(number),
            _ => {
                Err(self.type_mismatch(format_args!("an `{}` such as `-1234.5`", type_name::<T>())))
            }
        }
    }

    #[inline]
    pub(crate) fn boolean(self) -> Result<bool, ValueError> {
        self.text.parse().or_else(|_| self.boolean_in_other_spellings())
    }

    fn boolean_in_other_spellings(self) -> Result<bool, ValueError> {
        match self.text.trim() {
            text if text.eq_ignore_ascii_case("true") => Ok(true),
            text if text.eq_ignore_ascii_case("false") => Ok(false),
            _ => Err(self.type_mismatch("`true` or `false`")),
        }
    }

    #[inline]
    pub(crate) fn millis(self) -> Result<i64, ValueError> {
        let millis = match self.origin {
            // Here other digits are likelier a date such as `20260301` than a moment in 1970.
            Origin::Label if self.text.trim().len() != MILLIS_DIGITS => {
                parse_millis(self.text.trim())
            }
            _ => self.text.parse().ok().or_else(|| self.whole_or_time()),
        };
        millis.ok_or_else(|| self.type_mismatch(TIME_SPELLINGS))
    }

    fn whole_or_time(self) -> Option<i64> {
        let text = self.text.trim();
        if text.contains(['T', ':', '/']) || text.rfind('-').is_some_and(|at| at > 0) {
            parse_millis(text)
        } else {
            self.whole().ok()
        }
    }

    #[inline]
    fn string(self) -> Result<&'a str, ValueError> {
        if self.origin == Origin::Null { Err(ValueError::null()) } else { Ok(self.text) }
    }
}

impl Display for Cell<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text)
    }
}

macro_rules! as_text {
    ($($method:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
            visitor.visit_borrowed_str(self.string()?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Cell<'de> {
    type Error = ValueError;

    whole_numbers!();
    as_text!(deserialize_str deserialize_string deserialize_char deserialize_identifier);
    forward_to_deserialize_any!(seq tuple tuple_struct map struct);

    /// A type that does not say what it wants gets what the text looks like.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        let text = self.text.trim();
        if self.origin == Origin::Null {
            visitor.visit_unit()
        } else if let Ok(value) = text.parse() {
            visitor.visit_bool(value)
        } else if let Ok(number) = text.parse() {
            visitor.visit_u64(number)
        } else if let Ok(number) = text.parse() {
            visitor.visit_i64(number)
        } else if let Ok(number) = text.parse() {
            visitor.visit_u128(number)
        } else if let Ok(number) = text.parse() {
            visitor.visit_i128(number)
        } else if let Ok(number) = text.parse() {
            visitor.visit_f64(number)
        } else {
            visitor.visit_borrowed_str(self.text)
        }
    }

    #[inline]
    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        visitor.visit_bool(self.boolean()?)
    }

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        visitor.visit_f32(self.float()?)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        visitor.visit_f64(self.float()?)
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        visitor.visit_borrowed_bytes(self.string()?.as_bytes())
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        self.deserialize_bytes(visitor)
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        match self.origin {
            Origin::Blank | Origin::Null => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, ValueError> {
        if is_timestamp::<V>() {
            return visit_millis(visitor, self.millis()?);
        }
        match (Kind::of(name), self.origin) {
            (Some(_), Origin::Blank) => return Err(ValueError::null()),
            (Some(Kind::Decimal { scale, .. }), Origin::Text) => self.check_decimal(scale)?,
            _ => {}
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ValueError> {
        let text = self.string()?;
        let name = if variants.contains(&text) { text } else { text.trim() };
        visitor.visit_enum(BorrowedStrDeserializer::new(name))
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        visitor.visit_unit()
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, ValueError> {
        visitor.visit_unit()
    }

    #[inline]
    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ValueError> {
        visitor.visit_unit()
    }
}
