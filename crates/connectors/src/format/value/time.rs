//! Times that are written as text.

use jiff::civil::Time;
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};

/// What [`parse_millis`] takes, for a message.
pub(super) const SPELLINGS: &str =
    "a time such as `2026-03-01 12:00:00`, `2026-03-01T20:00+08:00` or milliseconds since 1970";

/// The milliseconds since 1970 of a date or a time that starts with its year. One that has no offset
/// is in UTC.
pub(super) fn parse_millis(text: &str) -> Option<i64> {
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
    fn what_is_ambiguous_or_impossible_is_no_time() {
        for text in ["01/03/2026", "01/03/26", "2026-02-30", "2026-10-25T02:30[Europe/Berlin]", ""]
        {
            assert_eq!(parse_millis(text), None, "{text}");
        }
    }
}
