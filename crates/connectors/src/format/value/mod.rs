//! What all formats share in turning values into fields and back: the spellings that are accepted,
//! and the words for a value that does not fit.

mod cell;
mod entries;
mod error;
mod spelling;

pub(super) use self::cell::{Cell, Origin, Whole, is_timestamp, visit_millis, whole_numbers};
pub(super) use self::entries::Entries;
pub(super) use self::error::{ValueError, excerpt};
pub(super) use self::spelling::{Spelled, Spelling, as_sql_time};
