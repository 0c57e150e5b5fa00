//! Times that are written as text.

use std::fmt;
use std::str::FromStr;

use jiff::civil::Time;
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};
use serde::de::{self, Deserialize, Deserializer, Visitor};

use crate::{ParseError, Timestamp};

/// Which texts are times, for a message.
pub const TIME_SPELLINGS: &str =
    "a time such as `2026-03-01 12:00:00`, `2026-03-01T20:00+08:00` or milliseconds since 1970";

/// The milliseconds since 1970 of a date or a time that starts with its year. One that has no offset
/// is in UTC.
pub fn parse_millis(text: &str) -> Option<i64> {
    let text = text.strip_suffix(" UTC").unwrap_or(text);
    let pieces = |text: &str| {
        let pieces = Pieces::parse(text).ok()?;
        let offset = match (pieces.to_numeric_offset(), pieces.time_zone_annotation()) {
            (Some(offset), _) => offset,
            (None, None) => Offset::UTC,
            // The same time can come twice in a zone.
            (None, Some(_)) => return None,
        };
        let local = pieces.date().to_datetime(pieces.time().unwrap_or(Time::MIN));
        // jiff's instants end a day before its dates do, and 9999-12-31 is a common "never".
        let since = local.duration_since(TimeZone::UTC.to_datetime(jiff::Timestamp::UNIX_EPOCH));
        let millis = i64::try_from(since.as_nanos().div_euclid(1_000_000)).ok()?;
        Some(millis - 1000 * i64::from(offset.seconds()))
    };
    pieces(text)
        .or_else(|| pieces(&text.replacen('/', "-", 2).replace(" +", "+").replace(" -", "-")))
}

/// Digits such as `20260301` are refused, since they may be a date or milliseconds.
impl FromStr for Timestamp {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match (text.trim().parse().ok(), parse_millis(text.trim())) {
            (Some(millis), None) | (None, Some(millis)) => Ok(Self::from_millis(millis)),
            _ => Err(ParseError::new(text, TIME_SPELLINGS)),
        }
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_newtype_struct("Timestamp", TimeVisitor)
    }
}

struct TimeVisitor;

impl<'de> Visitor<'de> for TimeVisitor {
    type Value = Timestamp;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(TIME_SPELLINGS)
    }

    #[inline]
    fn visit_newtype_struct<D: Deserializer<'de>>(self, from: D) -> Result<Timestamp, D::Error> {
        if from.is_human_readable() {
            from.deserialize_any(self)
        } else {
            from.deserialize_i64(self)
        }
    }

    #[inline]
    fn visit_i64<E: de::Error>(self, millis: i64) -> Result<Timestamp, E> {
        Ok(Timestamp::from_millis(millis))
    }

    #[inline]
    fn visit_u64<E: de::Error>(self, millis: u64) -> Result<Timestamp, E> {
        let beyond = |_| E::invalid_value(de::Unexpected::Unsigned(millis), &self);
        millis.try_into().map(Timestamp::from_millis).map_err(beyond)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Timestamp, E> {
        text.parse().map_err(E::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_that_starts_with_the_year_gives_the_same_time() {
        for text in [
            "2026-03-01 12:00:00",
            "2026-03-01T12:00Z",
            "2026-03-01T20:00:00+08:00",
            "2026-03-01 20:00:00.000999+08",
            "2026-03-01 07:00:00 -0500",
            "2026/03/01 12:00:00 UTC",
            "2026-03-01T13:00+01:00[Europe/Berlin]",
        ] {
            assert_eq!(parse_millis(text), Some(1_772_366_400_000), "{text}");
        }
        assert_eq!(parse_millis("1969-12-31 23:59:59.9999"), Some(-1));
        assert_eq!(parse_millis("9999-12-31"), Some(253_402_214_400_000));
    }

    #[test]
    fn digits_are_milliseconds_unless_they_could_be_a_date() {
        assert_eq!("-5".parse(), Ok(Timestamp::from_millis(-5)));
        assert_eq!("1772366400000".parse::<Timestamp>(), "2026-03-01T12:00Z".parse());
        assert!("20260301".parse::<Timestamp>().is_err());
    }

    #[test]
    fn what_is_ambiguous_or_impossible_is_no_time() {
        for text in ["01/03/2026", "01/03/26", "2026-02-30", "2026-10-25T02:30[Europe/Berlin]", ""]
        {
            assert_eq!(parse_millis(text), None, "{text}");
        }
    }
}
