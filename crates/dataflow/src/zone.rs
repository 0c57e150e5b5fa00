//! Time zones, whose rules are built into the executable.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use jiff::SignedDuration;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone, TimeZoneDatabase};
use parking_lot::Mutex;

use crate::ParseError;
use crate::time::MILLIS_PER_DAY;

/// The calendar repeats itself every 400 years, weekdays included.
const CYCLE: i128 = 146_097 * MILLIS_PER_DAY;

static UTC: TimeZone = TimeZone::UTC;
/// Each zone is loaded once and then kept, so that a [`Zone`] can be `Copy`.
static LOADED: Mutex<BTreeMap<String, &'static TimeZone>> = Mutex::new(BTreeMap::new());

/// A time zone, by its name in the IANA database. Every node has the same rules, whether or not it
/// has zone files.
///
/// ```
/// # use yarnflow_dataflow::Zone;
/// let berlin: Zone = "Europe/Berlin".parse()?;
/// # Ok::<(), yarnflow_dataflow::ParseError>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Zone(&'static TimeZone);

/// A *local* time is what the zone's clocks show, in milliseconds since they showed 1970.
impl Zone {
    /// Coordinated Universal Time.
    pub const UTC: Self = Self(&UTC);

    #[doc(hidden)]
    pub fn rules(self) -> &'static TimeZone {
        self.0
    }

    pub(crate) fn local(self, time: i128) -> i128 {
        time + 1000 * i128::from(self.0.to_offset(fold(time)).seconds())
    }

    /// The first time at which the clocks show `local`, or jump past it.
    pub(crate) fn first_at(self, local: i128) -> i128 {
        let near = fold(local);
        let offset = match self.0.to_ambiguous_timestamp(Offset::UTC.to_datetime(near)).offset() {
            AmbiguousOffset::Unambiguous { offset } => offset,
            AmbiguousOffset::Fold { before, .. } => before,
            AmbiguousOffset::Gap { before, after } => {
                let earlier = near - after.duration_since(Offset::UTC);
                match self.0.following(earlier).next() {
                    Some(jump) => return local + jump.timestamp().duration_since(near).as_millis(),
                    None => before,
                }
            }
        };
        local - 1000 * i128::from(offset.seconds())
    }
}

/// The same time of the same day in a year that `jiff` has. No zone's rules change in the years
/// that this moves a time across.
pub(crate) fn fold(time: i128) -> jiff::Timestamp {
    let kept = time.clamp(-10 * CYCLE, 10 * CYCLE);
    jiff::Timestamp::UNIX_EPOCH + SignedDuration::from_millis((kept + (time - kept) % CYCLE) as i64)
}

impl FromStr for Zone {
    type Err = ParseError;

    fn from_str(name: &str) -> Result<Self, ParseError> {
        // A job that uses `jiff` itself may turn on the node's own zone files for `TimeZone::get`.
        let rules = TimeZoneDatabase::bundled().get(name).ok().filter(|rules| !rules.is_unknown());
        let wanted = "the name of a time zone, such as `Europe/Berlin`";
        let rules = rules.ok_or_else(|| ParseError::new(name, wanted))?;
        let mut loaded = LOADED.lock();
        let kept = loaded.entry(name.to_lowercase()).or_insert_with(|| Box::leak(Box::new(rules)));
        Ok(Self(kept))
    }
}

/// Writes the name.
impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0.iana_name().unwrap_or_default())
    }
}

impl fmt::Debug for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zone_is_found_by_its_name_in_any_case() {
        assert_eq!("europe/BERLIN".parse::<Zone>().unwrap().to_string(), "Europe/Berlin");
        assert_eq!(("UTC".parse(), Zone::UTC.to_string()), (Ok(Zone::UTC), "UTC".into()));
        for name in ["Berlin", "+08:00", "Etc/Unknown", ""] {
            let error = name.parse::<Zone>().unwrap_err().to_string();
            assert!(error.starts_with(&format!("`{name}` is not the name of a time zone")));
        }
    }
}
