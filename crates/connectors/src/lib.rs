//! Sources, sinks and formats.
//!
//! This crate is internal: depend on `yarnflow` instead, which re-exports it.
//!
//! - A row or a row group belongs to the split in which it starts, so any cuts give the same
//!   records.
//! - Input that cannot be decoded is never dropped: it fails the job, or goes to a side output.
//! - A name that starts with `.` or `_` is hidden. Sources skip such files, and sinks write under
//!   such names until they commit.
//! - A sink touches no file but those of its own job, and of the job that it resumes.
//!
//! `docs/files.md` and `docs/formats.md` describe the behaviour that users see.

mod error;
pub mod format;
mod hive;
mod input;
#[cfg(feature = "kafka")]
pub mod kafka;
mod listing;
mod location;
mod sealed {
    /// Keeps others from implementing a trait, so that it can gain methods.
    pub trait Sealed {}

    impl Sealed for yarnflow_dataflow::Environment {}
    impl<T> Sealed for yarnflow_dataflow::Stream<T> {}
}
mod sink;
mod source;
#[cfg(test)]
mod testing;

pub use input::Compression;
pub use sink::{FileSink, WriteLines};
pub use source::{FileSource, ReadText};
