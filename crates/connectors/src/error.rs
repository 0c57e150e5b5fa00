//! What can be wrong with a job's files.

use std::io;
use std::path::PathBuf;

use yarnflow_core::{Failure, FailureKind, describe};
use yarnflow_dataflow::Error;
use yarnflow_storage::StoragePath;
use yarnflow_storage::listing::ListingError;

/// The most bytes that a source accepts for one record.
pub(crate) const MAX_RECORD_BYTES: usize = 64 << 20;

#[derive(Debug, thiserror::Error)]
pub(crate) enum FileError {
    #[error(transparent)]
    Storage(#[from] yarnflow_storage::Error),
    #[error("this task has no storage to reach files through")]
    NoStorage,
    #[error(transparent)]
    Listing(#[from] ListingError),
    #[error("{path} had {length} bytes when the job found it, and has fewer now")]
    Shrunk { path: StoragePath, length: u64 },
    #[error(
        "{0} was shortened, changed or replaced after the job had found it; a file may only be \
         appended to, so put it back, or give its new content another name"
    )]
    Changed(StoragePath),
    #[error(
        "the last line of {0} had no line break and was taken as complete, but has been \
         continued; write whole lines, or write the file under a hidden name and then rename it"
    )]
    Continued(StoragePath),
    #[error(
        "the restored job has listed {stored} once and for all, so it cannot {wish}; keep the \
         source as it was, or give it a new `uid` and drop its state with `--allowNonRestoredState`"
    )]
    OtherInput { stored: StoragePath, wish: String },
    #[error("{path} {advice}")]
    NotText { path: StoragePath, advice: &'static str },
    #[error("cannot decompress {path}")]
    Compressed { path: StoragePath, source: io::Error },
    #[error("cannot read {path}: {reason}")]
    Unreadable { path: StoragePath, reason: String },
    #[error(
        "the record that starts in line {line} of {path} is longer than the limit of {} MiB",
        MAX_RECORD_BYTES >> 20
    )]
    TooLong { path: StoragePath, line: u64 },
    #[error(
        "cannot keep records in a temporary file in {}; make room there, or raise `max_open_files`",
        directory.display()
    )]
    Spill { directory: PathBuf, source: io::Error },
    #[error("{0} was deleted while it was being written")]
    Deleted(StoragePath),
    #[error(
        "{file} was deleted before it could be committed, so its records are lost; put it back, \
         or create the empty file {waiver} to resume without them"
    )]
    Lost { file: StoragePath, waiver: StoragePath },
    #[error(
        "the job that this one resumes, or another that resumed it, still writes to {0}, and \
         both would write the same records; stop that job first, or choose another directory"
    )]
    StillRunning(StoragePath),
    #[error(
        "the job that this one resumes did not overwrite {0}, so its own output could be deleted as \
         old data; keep the sink as it was, or run the job from its beginning"
    )]
    OverwriteOnResume(StoragePath),
    #[error(
        "the job that this one resumes was overwriting {0}, so its output would be mixed with the \
         old data; keep the sink as it was, or run the job from its beginning"
    )]
    OverwriteDropped(StoragePath),
    #[error("the partition {0} is a symbolic link, so its table cannot be overwritten")]
    LinkedPartition(StoragePath),
    #[error(
        "`{0}` cannot name a partition: a directory's name has 1 to 255 bytes and no `:`, \
         and does not start with `.` or `_`"
    )]
    BadPartition(String),
    #[error("cannot name a partition by the field `{name}`")]
    PartitionField { name: String, source: serde_json::Error },
    #[error("cannot write the time {millis} ms as `{pattern}`")]
    BadTime { millis: i64, pattern: String, source: jiff::Error },
    #[error("`{pattern}` would be taken literally; in `strftime`'s spelling it is `{spelling}`")]
    JavaPattern { pattern: String, spelling: String },
    #[error("`{0}` has no field of time, such as `%Y`, `%m`, `%d` or `%H`")]
    ConstantPattern(String),
    #[error(transparent)]
    UnknownZone(#[from] yarnflow_dataflow::ParseError),
    #[error("a record has no event time to be partitioned by; assign one before the sink")]
    NoEventTime,
    #[error("the `Display` implementation of a partition's value failed")]
    Display(#[from] std::fmt::Error),
    #[cfg(not(feature = "parquet"))]
    #[error("the restored job has Parquet files to merge, so build it with the `parquet` feature")]
    NoParquet,
}

impl FileError {
    /// Fails the job without a restart, which would only meet the same files again.
    pub(crate) fn unrecoverable(self) -> Error {
        self.into_failure().into()
    }

    pub(crate) fn into_failure(self) -> Failure {
        Failure::new(FailureKind::Unrecoverable, describe(&self))
    }
}
