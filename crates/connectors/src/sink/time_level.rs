//! The directories that a pattern of time names.

use jiff::tz::TimeZone;
use yarnflow_dataflow::Timestamp;

use super::partition::check_name;
use crate::error::FileError;

/// Longer than a year, which is the longest that a pattern can tell apart from the next.
const LONGEST_SECONDS: i64 = 1 << 26;
/// The fields of the patterns that Flink takes, and their spellings here.
const JAVA_FIELDS: [(&str, &str); 17] = [
    ("yyyy", "%Y"),
    ("YYYY", "%Y"),
    ("yy", "%y"),
    ("MMMM", "%B"),
    ("MMM", "%b"),
    ("MM", "%m"),
    ("dd", "%d"),
    ("HH", "%H"),
    ("mm", "%M"),
    ("ss", "%S"),
    ("hh", "%I"),
    ("DDD", "%j"),
    ("ww", "%V"),
    ("M", "%-m"),
    ("d", "%-d"),
    ("H", "%-H"),
    ("h", "%-I"),
];

#[derive(Clone)]
pub(super) struct TimeLevel {
    pattern: String,
    zone: TimeZone,
    /// The last second that was formatted. Most records share it with the one before.
    second: Option<i64>,
    formatted: String,
}

impl TimeLevel {
    pub(super) fn new(pattern: String) -> Self {
        Self { pattern, zone: TimeZone::UTC, second: None, formatted: String::new() }
    }

    pub(super) fn plan(&mut self, zone: TimeZone) -> Result<(), FileError> {
        let (pattern, spelling) = (self.pattern.clone(), in_strftime(&self.pattern));
        if spelling != pattern {
            return Err(FileError::JavaPattern { pattern, spelling });
        }
        if !pattern.contains('%') {
            return Err(FileError::ConstantPattern(pattern));
        }
        (self.zone, self.second) = (zone, None);
        self.name(Timestamp::from_millis(0)).map(drop)
    }

    fn format(&self, second: i64) -> Result<String, jiff::Error> {
        let time =
            jiff::ZonedDateTime::new(jiff::Timestamp::from_second(second)?, self.zone.clone());
        jiff::fmt::strtime::format(&self.pattern, &time)
    }

    /// The last second at which clocks show what they do at `second`, as they are set back.
    fn last_occurrence(&self, second: i64) -> Result<i64, jiff::Error> {
        let local = self.zone.to_datetime(jiff::Timestamp::from_second(second)?);
        Ok(self.zone.to_ambiguous_timestamp(local).later()?.as_second())
    }

    /// Searches for the second at which the name changes, so that any pattern will do. The steps
    /// double, and so cannot jump to where a name such as `hour=07` comes round again.
    pub(super) fn last_time(&self, time: Timestamp) -> Timestamp {
        let second = time.as_millis().div_euclid(1000);
        let name = self.format(second).ok();
        let again = self.last_occurrence(second).ok().filter(|it| self.format(*it).ok() == name);
        let second = again.unwrap_or(second);
        let is_within = |ahead: i64| self.format(second + ahead).ok() == name;
        let (mut within, mut beyond) = (0, 1);
        while is_within(beyond) {
            if beyond > LONGEST_SECONDS {
                return Timestamp::MAX;
            }
            (within, beyond) = (beyond, 2 * beyond);
        }
        while beyond - within > 1 {
            let middle = i64::midpoint(within, beyond);
            *(if is_within(middle) { &mut within } else { &mut beyond }) = middle;
        }
        Timestamp::from_millis((second + beyond) * 1000 - 1)
    }

    pub(super) fn name(&mut self, time: Timestamp) -> Result<&str, FileError> {
        let millis = time.as_millis();
        let second = millis.div_euclid(1000);
        if self.second != Some(second) {
            let formatted = self.format(second).map_err(|source| FileError::BadTime {
                millis,
                pattern: self.pattern.clone(),
                source,
            })?;
            formatted.split('/').try_for_each(check_name)?;
            (self.second, self.formatted) = (Some(second), formatted);
        }
        Ok(&self.formatted)
    }
}

/// Respells each word that is nothing but Java's fields. A column's name, as in `mm=%m`, stays.
fn in_strftime(pattern: &str) -> String {
    let respell = |piece: &str| {
        let word = piece.trim_end_matches(|c: char| !c.is_alphabetic());
        let runs = word.as_bytes().chunk_by(u8::eq);
        let field = |run| JAVA_FIELDS.iter().find(|it| it.0.as_bytes() == run).map(|it| it.1);
        // Beside fields of `strftime`, a single letter is likelier meant as it stands.
        let is_literal = word.len() == 1 && pattern.contains('%');
        match runs.map(field).collect::<Option<String>>() {
            Some(fields) if !is_literal => fields + &piece[word.len()..],
            _ => piece.to_owned(),
        }
    };
    let respell_level = |level: &str| {
        let (name, value) = level.split_at(level.find('=').map_or(0, |at| at + 1));
        let pieces = value.split_inclusive(|c: char| !c.is_alphabetic() && c != '%');
        name.to_owned() + &pieces.map(respell).collect::<String>()
    };
    let respelled: String = pattern.split_inclusive('/').map(respell_level).collect();
    // Java puts quotes around text that is no field.
    if respelled == pattern { respelled } else { respelled.replace('\'', "") }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn planned(pattern: &str, zone: &str) -> Result<TimeLevel, FileError> {
        let mut level = TimeLevel::new(pattern.into());
        level.plan(TimeZone::get(zone).unwrap()).map(|()| level)
    }

    fn at(text: &str) -> Timestamp {
        text.parse::<jiff::Timestamp>().unwrap().as_millisecond().into()
    }

    #[test]
    fn a_pattern_of_flinks_is_refused_with_its_spelling() {
        for (pattern, spelling) in [
            ("yyyy-MM-dd--HH", "`%Y-%m-%d--%H`"),
            ("dt=yyyyMMdd/hh=%H", "`dt=%Y%m%d/hh=%H`"),
            ("yyyy-M-d'T'hh", "`%Y-%-m-%-dT%I`"),
            ("daily", "no field of time"),
        ] {
            let message = planned(pattern, "UTC").err().unwrap().to_string();
            assert!(message.contains(spelling), "{message}");
        }
        assert!(planned("yyyy=%Y/mm=%m/summer-address-%dd", "UTC").is_ok());
    }

    #[test]
    fn a_partition_follows_its_zone_across_daylight_saving() {
        for (pattern, time, name, next) in [
            ("%F", "2026-03-28T23:30Z", "2026-03-29", "2026-03-29T22:00Z"),
            ("%F", "2026-10-24T22:00Z", "2026-10-25", "2026-10-25T23:00Z"),
            ("%d-%H%M", "2026-10-25T00:30Z", "25-0230", "2026-10-25T01:31Z"),
            ("%H%M%z", "2026-10-25T00:30Z", "0230+0200", "2026-10-25T00:31Z"),
        ] {
            let mut level = planned(pattern, "Europe/Berlin").unwrap();
            assert_eq!(level.name(at(time)).unwrap(), name);
            assert_eq!(level.last_time(at(time)).as_millis() + 1, at(next).as_millis(), "{name}");
        }
    }
}
