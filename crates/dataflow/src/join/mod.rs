//! Joins of two keyed streams, and of a stream with a table.

mod bounded;
mod lookup;
mod table_load;
mod timed;

pub use lookup::LookupTable;
