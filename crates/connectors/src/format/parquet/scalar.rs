//! A value of a Parquet file that holds no others, and what it is to each type of field.

use std::borrow::Cow;

use jiff::SignedDuration;
use jiff::civil::{DateTime, date};

use crate::format::value::{Cell, Origin, ValueError, Whole};

pub(super) const MILLIS_PER_DAY: i64 = 86_400_000;

pub(super) enum Scalar<'a> {
    Bool(bool),
    Signed(i64),
    Unsigned(u64),
    Float(f32),
    Double(f64),
    Decimal(String),
    Text(&'a str),
    Bytes(&'a [u8]),
    Uuid(&'a [u8]),
    /// Days since 1970.
    Date(i32),
    /// A time of day, and how many of its units make a millisecond.
    Clock(i64, i32),
    Time {
        count: i64,
        per_milli: i32,
        is_utc: bool,
    },
}

impl<'a> Scalar<'a> {
    pub(super) fn text(self) -> Result<Cow<'a, str>, ValueError> {
        Ok(match self {
            Self::Text(text) => text.into(),
            Self::Bytes(bytes) => match simdutf8::basic::from_utf8(bytes) {
                Ok(text) => text.into(),
                Err(_) => {
                    return Err(ValueError::of(&bytes.escape_ascii().to_string(), "UTF-8 text"));
                }
            },
            Self::Decimal(text) => text.into(),
            Self::Bool(value) => value.to_string().into(),
            Self::Signed(number) => number.to_string().into(),
            Self::Unsigned(number) => number.to_string().into(),
            Self::Float(number) => number.to_string().into(),
            Self::Double(number) => number.to_string().into(),
            Self::Uuid(bytes) => {
                [0..4, 4..6, 6..8, 8..10, 10..16].map(|at| hex::encode(&bytes[at])).join("-").into()
            }
            Self::Date(days) => {
                since_1970(i64::from(days) * MILLIS_PER_DAY, 1)?.date().to_string().into()
            }
            Self::Clock(count, per_milli) => {
                since_1970(count, per_milli)?.time().to_string().into()
            }
            Self::Time { count, per_milli, is_utc } => {
                format!("{}{}", since_1970(count, per_milli)?, if is_utc { "Z" } else { "" }).into()
            }
        })
    }

    /// Reads the value's text as `read` would a cell of CSV.
    #[inline(never)]
    pub(super) fn parse<T>(
        self,
        read: impl FnOnce(Cell<'_>) -> Result<T, ValueError>,
    ) -> Result<T, ValueError> {
        let is_text = matches!(self, Self::Text(_) | Self::Bytes(_));
        read(Cell {
            text: &self.text()?,
            origin: if is_text { Origin::Label } else { Origin::Number },
        })
    }

    /// A time or a date gives its count in the column's own unit.
    #[inline]
    pub(super) fn whole<T: Whole>(self) -> Result<T, ValueError> {
        let number = match self {
            Self::Signed(count) | Self::Clock(count, _) | Self::Time { count, .. } => count.into(),
            Self::Unsigned(number) => number.into(),
            Self::Date(days) => days.into(),
            Self::Bool(value) => value.into(),
            // Their shortest text would round them.
            Self::Float(number) if is_whole(number.into()) => number as i128,
            Self::Double(number) if is_whole(number) => number as i128,
            other => return other.parse(|cell| cell.whole()),
        };
        let mismatch = |_| ValueError::of(&i128::to_string(&number), T::description());
        T::try_from(number).map_err(mismatch)
    }

    #[inline]
    pub(super) fn millis(self) -> Result<i64, ValueError> {
        match self {
            Self::Time { count, per_milli, .. } => Ok(count.div_euclid(per_milli.into())),
            Self::Date(days) => Ok(i64::from(days) * MILLIS_PER_DAY),
            Self::Signed(millis) => Ok(millis),
            other => other.parse(|cell| cell.millis()),
        }
    }
}

fn is_whole(number: f64) -> bool {
    number.fract() == 0.0 && number.abs() < i128::MAX as f64
}

fn since_1970(count: i64, per_milli: i32) -> Result<DateTime, ValueError> {
    let nanos = i128::from(count) * i128::from(1_000_000 / per_milli);
    let time = date(1970, 1, 1).at(0, 0, 0, 0).checked_add(SignedDuration::from_nanos_i128(nanos));
    time.map_err(|_| ValueError::of(&count.to_string(), "a time of the years -9999 to 9999"))
}
