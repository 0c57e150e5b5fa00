//! How records become bytes, and bytes records.
//!
//! | Format | In a file | In a message |
//! |---|---|---|
//! | [`Utf8`] | A line | Text |
//! | [`Json`] | A line of JSON Lines | A value |
//! | [`Csv`] | A row of CSV or TSV | A row |
//! | `Parquet`, with the feature `parquet` | A row | |
//! | [`Raw`] | | Bytes |

mod csv;
mod fields;
mod files;
mod json;
#[cfg(feature = "parquet")]
mod parquet;
mod plain;
mod rows;
mod shape;
#[cfg(test)]
mod tests;
mod undecodable;
mod value;

use yarnflow_core::{Failure, FailureKind};
use yarnflow_dataflow::{Data, Result};

pub use self::csv::Csv;
pub(crate) use self::fields::{field_names, field_text};
pub(crate) use self::files::{FileReader, Joint, OpenFile};
pub use self::files::{ReadFormat, WriteFormat};
pub use self::json::Json;
#[cfg(feature = "parquet")]
pub use self::parquet::Parquet;
#[cfg(feature = "parquet")]
pub(crate) use self::parquet::merge as merge_parquet;
pub(crate) use self::plain::decode_text;
pub use self::plain::{Raw, Utf8};
pub(crate) use self::rows::{BOM, CHUNK_BYTES, Extent, RowReader, Rows, check_line_breaks};
pub use self::undecodable::{OrUndecodable, Undecodable};

/// A format that a source can read. Every task works on a clone of its own.
pub trait Format: Clone + Send + Sync + 'static {
    /// The records.
    type Record: Data;

    /// What a source makes of input that is no record. By default that fails the job without a restart.
    fn undecodable(&self, input: Undecodable) -> Result<Self::Record> {
        Err(input.into_failure())
    }

    /// Makes input that cannot be decoded a side output, instead of the job's failure.
    ///
    /// The records become [`Either`](yarnflow_dataflow::Either)s, which
    /// [`split`](yarnflow_dataflow::Stream::split) takes apart.
    fn or_undecodable(self) -> OrUndecodable<Self> {
        OrUndecodable(self)
    }
}

/// A format that can read a record from one message.
pub trait Decode: Format {
    /// The record that `bytes` hold. An error says what is wrong, and the source adds where.
    fn decode(&mut self, bytes: &[u8]) -> Result<Self::Record>;
}

/// A format that can write a record as one message. Every task works on a clone of its own.
pub trait Encode<T>: Clone + Send + Sync + 'static {
    /// Appends `record` to `out`, without a terminator.
    fn encode(&mut self, record: &T, out: &mut Vec<u8>) -> Result<()>;
}

/// The error for a record that a format cannot hold. A restart would meet that record again.
fn unwritable(reason: impl std::fmt::Display) -> yarnflow_dataflow::Error {
    Failure::new(FailureKind::Unrecoverable, reason.to_string()).into()
}
