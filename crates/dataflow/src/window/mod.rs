//! Windows: aggregates over spans of time, or over so many records.
//!
//! ```
//! # use std::time::Duration;
//! # use yarnflow_dataflow::window::{Window, Windows};
//! # use yarnflow_dataflow::{Aggregations, Stream, Watermarks};
//! # fn job(views: Stream<(i64, String)>) {
//! let per_minute: Stream<(Window, String, u64)> = views
//!     .event_time(|(millis, _)| *millis, Watermarks::bounded(Duration::from_secs(5)))
//!     .key_by(|(_, page)| page)
//!     .window(Windows::tumbling(Duration::from_secs(60)))
//!     .count();
//! # }
//! ```
//!
//! A time window fires when the watermark reaches its last millisecond, which is also the event
//! time of its row. A record that no window takes any more is *late*: it is counted as
//! `late_records` and dropped, unless the job asks for it with [`Windowed::with_late`].

mod blocks;
mod calendar;
mod count;
mod grid;
mod rows;
mod session;
mod sliced;
mod stored_shape;
mod stream;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use count::CountWindowed;
pub(crate) use rows::LateRecords;
pub use rows::{PerKey, Rows, Whole, WithLate};
pub use stream::Windowed;

use self::calendar::Period;
use crate::time::millis;
use crate::{Timestamp, Zone};

/// A span of time, from `start` up to but not including `end`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Window {
    /// The first millisecond.
    pub start: Timestamp,
    /// The millisecond after the last.
    pub end: Timestamp,
}

impl Window {
    /// The last millisecond.
    pub fn last(self) -> Timestamp {
        self.end - Duration::from_millis(1)
    }
}

/// How time is cut into windows.
#[derive(Debug, Clone, Copy)]
pub struct Windows {
    shape: Shape,
    offset: i64,
    lateness: i64,
}

/// Lengths are in milliseconds.
#[derive(Debug, Clone, Copy)]
enum Shape {
    Sliding { size: i64, slide: i64 },
    Calendar { period: Period, zone: Zone },
    Session { gap: i64 },
}

impl Windows {
    /// Windows of one `size`, one after the other, counted from 1970.
    pub fn tumbling(size: Duration) -> Self {
        Self::sliding(size, size)
    }

    /// Windows of one `size`, a new one every `slide`. A record is aggregated once, however many
    /// windows it is in.
    pub fn sliding(size: Duration, slide: Duration) -> Self {
        Self::of(Shape::Sliding { size: millis(size), slide: millis(slide) })
    }

    /// A window for each hour on the clocks of `zone`. An hour that they repeat is one window.
    pub fn hours(zone: Zone) -> Self {
        Self::of(Shape::Calendar { period: Period::Hours, zone })
    }

    /// A window for each day in `zone`, however long daylight saving makes it.
    pub fn days(zone: Zone) -> Self {
        Self::of(Shape::Calendar { period: Period::Days, zone })
    }

    /// A window for each week in `zone`, from Monday to Sunday.
    pub fn weeks(zone: Zone) -> Self {
        Self::of(Shape::Calendar { period: Period::Weeks, zone })
    }

    /// A window for each month in `zone`.
    pub fn months(zone: Zone) -> Self {
        Self::of(Shape::Calendar { period: Period::Months, zone })
    }

    /// A window for each run of a key's records that are at most `gap` apart. It ends `gap` after
    /// its last record.
    pub fn session(gap: Duration) -> Self {
        Self::of(Shape::Session { gap: millis(gap) })
    }

    /// Starts windows this much later, unless they are sessions. In a zone, that is by its clocks:
    /// days with an offset of 6 hours start at 06:00 all year.
    #[must_use]
    pub fn offset(self, offset: Duration) -> Self {
        Self { offset: millis(offset), ..self }
    }

    /// Keeps a window for this long after it has fired. Each record that arrives in that time makes
    /// it fire again, with all of its key's records.
    #[must_use]
    pub fn allowed_lateness(self, lateness: Duration) -> Self {
        Self { lateness: millis(lateness), ..self }
    }

    fn of(shape: Shape) -> Self {
        Self { shape, offset: 0, lateness: 0 }
    }

    fn is_valid(self) -> bool {
        match self.shape {
            Shape::Sliding { size, slide } => size > 0 && slide > 0,
            Shape::Calendar { .. } => true,
            Shape::Session { gap } => gap > 0,
        }
    }
}
