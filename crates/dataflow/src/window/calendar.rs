//! The arithmetic of hours, days, weeks and months in a time zone.
//!
//! A window starts when the zone's clocks first show its beginning, or jump past it. So windows
//! follow each other with no gap or overlap, however the clocks are set.

use std::fmt;
use std::ops::Range;

use super::grid::Millis;
use crate::Zone;
use crate::time::MILLIS_PER_DAY;
use crate::zone::fold;

/// 1970 began on a Thursday.
const FIRST_MONDAY: Millis = 4 * MILLIS_PER_DAY;

#[derive(Debug, Clone, Copy)]
pub(super) enum Period {
    Hours,
    Days,
    Weeks,
    Months,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Calendar {
    pub(super) period: Period,
    pub(super) zone: Zone,
    /// How much later on the clocks each window starts than its period.
    pub(super) offset: Millis,
}

impl Period {
    /// The period that holds a local time.
    fn around(self, local: Millis) -> Range<Millis> {
        let even = |length: Millis, first: Millis| {
            let start = local - (local - first).rem_euclid(length);
            start..start + length
        };
        match self {
            Self::Hours => even(MILLIS_PER_DAY / 24, 0),
            Self::Days => even(MILLIS_PER_DAY, 0),
            Self::Weeks => even(7 * MILLIS_PER_DAY, FIRST_MONDAY),
            Self::Months => {
                let date = jiff::tz::Offset::UTC.to_datetime(fold(local)).date();
                let days_before = Millis::from(date.day() - 1);
                let start = Self::Days.around(local).start - days_before * MILLIS_PER_DAY;
                start..start + Millis::from(date.days_in_month()) * MILLIS_PER_DAY
            }
        }
    }
}

impl Calendar {
    /// The window that holds `time`.
    pub(super) fn span_of(self, time: Millis) -> Range<Millis> {
        let first_at = |local| self.zone.first_at(local + self.offset);
        let mut period = self.period.around(self.zone.local(time) - self.offset);
        loop {
            match first_at(period.end) {
                end if time < end => return first_at(period.start)..end,
                // The clocks have been set back into a period that is over.
                _ => period = self.period.around(period.end),
            }
        }
    }
}

/// This is stored with the windows' state, so it can never change.
impl fmt::Display for Calendar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let period = match self.period {
            Period::Hours => "hours",
            Period::Days => "days",
            Period::Weeks => "weeks",
            Period::Months => "months",
        };
        write!(f, "{period} in {}", self.zone)
    }
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZoneDatabase;

    use super::Period::{Days, Hours, Months, Weeks};
    use super::*;
    use crate::window::Window;
    use crate::window::grid::{Cuts, Grid, clamp};

    const HOUR: Millis = MILLIS_PER_DAY / 24;

    fn at(text: &str) -> Millis {
        text.parse::<jiff::Timestamp>().unwrap().as_millisecond().into()
    }

    fn calendar(period: Period, zone: &str, offset: Millis) -> Calendar {
        Calendar { period, zone: zone.parse().unwrap(), offset }
    }

    #[test]
    fn a_window_follows_the_clocks_of_its_zone() {
        let (berlin, shift) = ("Europe/Berlin", 5 * HOUR / 2);
        for (period, zone, offset, start, minutes) in [
            (Days, berlin, 0, "2026-03-29T00:00+01", 23 * 60),
            (Days, berlin, 0, "2026-10-25T00:00+02", 25 * 60),
            (Days, berlin, 6 * HOUR, "2026-03-28T06:00+01", 23 * 60),
            // On these days 02:30 is skipped, and comes twice.
            (Days, berlin, shift, "2026-03-29T03:00+02", 23 * 60 + 30),
            (Days, berlin, shift, "2026-10-25T02:30+02", 25 * 60),
            (Hours, berlin, 0, "2026-10-25T02:00+02", 120),
            (Hours, berlin, 0, "2026-03-29T01:00+01", 60),
            (Hours, "Asia/Kathmandu", 0, "2026-03-01T12:00+05:45", 60),
            (Hours, "Australia/Lord_Howe", 0, "2026-10-04T02:30+11", 30),
            (Weeks, berlin, 0, "2026-03-23T00:00+01", 167 * 60),
            (Weeks, "UTC", 144 * HOUR, "1969-12-28T00:00Z", 168 * 60),
            (Months, berlin, 0, "2026-03-01T00:00+01", (31 * 24 - 1) * 60),
            (Months, berlin, 0, "9026-03-01T00:00+01", (31 * 24 - 1) * 60),
            (Months, "Asia/Shanghai", 0, "2028-02-01T00:00+08", 29 * 24 * 60),
            // This day had no midnight, and the day after that one was skipped.
            (Days, "America/Sao_Paulo", 0, "2018-11-04T01:00-02", 23 * 60),
            (Days, "Pacific/Apia", 0, "2011-12-29T00:00-10", 24 * 60),
        ] {
            let span = at(start)..at(start) + minutes * 60_000;
            for time in [span.start, span.start.midpoint(span.end), span.end - 1] {
                assert_eq!(calendar(period, zone, offset).span_of(time), span, "{start}");
            }
        }
    }

    #[track_caller]
    fn assert_seamless(calendar: Calendar, time: Millis) {
        let span = calendar.span_of(time);
        assert!(span.contains(&time), "{calendar} at {time}");
        let [before, first, last, after] =
            [span.start - 1, span.start, span.end - 1, span.end].map(|it| calendar.span_of(it));
        assert_eq!(
            (before.end..after.start, &first),
            (span.clone(), &span),
            "{calendar} at {time}"
        );
        assert_eq!(last, span, "{calendar} at {time}");
    }

    #[test]
    fn windows_have_no_gap_or_overlap_at_any_change_of_any_zone() {
        let end = "2030-01-01T00:00Z".parse().unwrap();
        for name in TimeZoneDatabase::bundled().available() {
            let zone: Zone = name.as_str().parse().unwrap();
            let changes = zone.rules().preceding(end).filter(|_| zone.rules().is_primary());
            for (index, change) in changes.enumerate() {
                let period = [Hours, Days, Hours, Weeks, Months][index % 5];
                let calendar = Calendar { period, zone, offset: [0, 0, HOUR / 3][index % 3] };
                assert_seamless(calendar, change.timestamp().as_millisecond().into());
            }
        }
    }

    #[test]
    fn windows_go_on_to_the_ends_of_time() {
        let cycles = (9..13).map(|count| count * 146_097 * MILLIS_PER_DAY);
        for time in cycles.chain([i64::MAX.into(), Millis::MAX / 2]).flat_map(|it| [it, -it]) {
            for period in [Hours, Days, Weeks, Months] {
                assert_seamless(calendar(period, "America/Santiago", 0), time);
                assert_seamless(calendar(period, "Europe/Berlin", i64::MAX.into()), time);
            }
        }
    }

    #[test]
    fn a_window_that_was_stored_under_other_rules_is_refused() {
        let grid = Grid::new(Cuts::Calendar(calendar(Days, "Europe/Berlin", 0)), 0);
        let stored = |start: &str| -> Window { clamp(&(at(start)..at(start) + 24 * HOUR)) };
        assert!(grid.stored_slice(stored("2026-07-01T00:00+02")).is_ok());
        let error = grid.stored_slice(stored("2026-07-01T00:00+01")).unwrap_err();
        assert!(error.to_string().contains("the zone's rules have changed"), "{error}");
    }
}
