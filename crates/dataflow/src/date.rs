//! Days of the calendar.

use std::fmt::{self, Display};
use std::str::FromStr;

use jiff::SignedDuration;
use jiff::civil::{self, Time};
use jiff::fmt::temporal::Pieces;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::time::MILLIS_PER_DAY;
use crate::typed::{self, ParseError, Typed};
use crate::{Timestamp, Zone};

const EPOCH: civil::Date = civil::date(1970, 1, 1);

/// SQL's `DATE`: a day of the Gregorian calendar, in no time zone, from the year -9999 to 9999.
///
/// ```
/// # use yarnflow_dataflow::{Date, Timestamp, Zone};
/// let shanghai: Zone = "Asia/Shanghai".parse()?;
/// let day: Date = "2026-03-01".parse()?;
/// assert_eq!(day.start(shanghai), Timestamp::from_millis(1_772_294_400_000));
/// assert_eq!(Date::at(day.start(shanghai), Zone::UTC), Date::new(2026, 2, 28));
/// # Ok::<(), yarnflow_dataflow::ParseError>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Date(civil::Date);

impl Date {
    /// The date, if there is one. Months and days count from 1.
    pub fn new(year: i32, month: u32, day: u32) -> Option<Self> {
        let (year, month, day) = (year.try_into(), month.try_into(), day.try_into());
        civil::Date::new(year.ok()?, month.ok()?, day.ok()?).ok().map(Self)
    }

    /// The date that the clocks of `zone` show at `time`.
    pub fn at(time: Timestamp, zone: Zone) -> Option<Self> {
        let local = zone.local(time.as_millis().into());
        Self::from_days(local.div_euclid(MILLIS_PER_DAY).try_into().ok()?)
    }

    /// The date so many days after 1970-01-01.
    pub fn from_days(days: i32) -> Option<Self> {
        Self(EPOCH).checked_add_days(days)
    }

    /// How many days after 1970-01-01 this is.
    pub fn as_days(self) -> i32 {
        (self.0.duration_since(EPOCH).as_hours() / 24) as i32
    }

    /// The date so many days later, or for a negative number earlier.
    pub fn checked_add_days(self, days: i32) -> Option<Self> {
        self.0.checked_add(SignedDuration::from_hours(24 * i64::from(days))).ok().map(Self)
    }

    /// When the day begins in `zone`.
    pub fn start(self, zone: Zone) -> Timestamp {
        Timestamp::from_millis(zone.first_at(i128::from(self.as_days()) * MILLIS_PER_DAY) as i64)
    }

    /// The year.
    pub fn year(self) -> i32 {
        self.0.year().into()
    }

    /// The month, from 1 to 12.
    pub fn month(self) -> u32 {
        self.0.month().unsigned_abs().into()
    }

    /// The day of the month, from 1.
    pub fn day(self) -> u32 {
        self.0.day().unsigned_abs().into()
    }

    /// The day of the week, from 1 for Monday to 7 for Sunday.
    pub fn weekday(self) -> u32 {
        self.0.weekday().to_monday_one_offset().unsigned_abs().into()
    }

    fn parse_iso(text: &str) -> Option<Self> {
        let pieces = Pieces::parse(text).ok()?;
        pieces.time().is_none_or(|time| time == Time::MIN).then(|| Self(pieces.date()))
    }

    /// Spreadsheets write slashes, and leave out leading zeros.
    fn parse_loosely(text: &str) -> Option<Self> {
        let (date, time) = text.split_at(text.find([' ', 'T']).unwrap_or(text.len()));
        let (year, rest) = date.split_once(['-', '/', '.'])?;
        let (month, day) = rest.split_once(['-', '/', '.'])?;
        let iso = format!("{year}-{month:0>2}-{day:0>2}{time}");
        Self::parse_iso(&iso).filter(|_| year.len() == 4)
    }
}

/// Takes a date that starts with its year: `2026-03-01`, `2026/3/1` or `20260301`. A time may follow
/// if it is midnight.
impl FromStr for Date {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let date = Self::parse_iso(text).or_else(|| Self::parse_loosely(text));
        date.ok_or_else(|| ParseError::new(text, Self::description()))
    }
}

/// Writes ISO-8601: `2026-03-01`.
impl Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl Typed for Date {
    const NAME: &'static str = typed::DATE_NAME;
    type Integer = i32;

    fn to_integer(self) -> i32 {
        self.as_days()
    }

    fn from_integer(days: i32) -> Option<Self> {
        Self::from_days(days)
    }

    fn description() -> impl Display {
        "a date that starts with its year and has no time of day, such as `2026-03-01`"
    }
}

impl Serialize for Date {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        typed::serialize(*self, to)
    }
}

impl<'de> Deserialize<'de> for Date {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        typed::deserialize(from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_that_starts_with_the_year_gives_the_same_date() {
        for text in [
            "2026-03-01",
            "20260301",
            "2026/3/1",
            "2026.03.01",
            "2026/03/01 00:00:00",
            "2026-03-01T00:00:00.000Z",
            "2026-03-01T00:00+08:00",
        ] {
            let date: Date = text.parse().unwrap();
            assert_eq!((date.as_days(), date.weekday()), (20_513, 7), "{text}");
        }
    }

    #[test]
    fn what_is_ambiguous_impossible_or_more_than_a_date_is_refused() {
        for text in ["01/03/2026", "26-03-01", "2026-02-30", "2026-03-01 12:00", "20513", "2026-03"]
        {
            assert!(text.parse::<Date>().is_err(), "{text}");
        }
    }

    #[test]
    fn the_first_and_the_last_date_have_a_text_a_number_and_a_start() {
        let zone = "Pacific/Kiritimati".parse().unwrap();
        for (year, month, day, step) in [(-9999, 1, 1, -1), (9999, 12, 31, 1)] {
            let date = Date::new(year, month, day).unwrap();
            assert_eq!((date.year(), date.month(), date.day()), (year, month, day));
            assert_eq!(date.to_string().parse(), Ok(date));
            assert_eq!(Date::from_days(date.as_days()), Some(date));
            assert_eq!(Date::at(date.start(zone), zone), Some(date));
            assert_eq!(date.checked_add_days(step), None);
        }
        assert_eq!(Date::at(Timestamp::MAX, zone), None);
    }
}
