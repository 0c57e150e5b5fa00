//! What can be wrong with a job's files.

use yarnflow_storage::StoragePath;

use crate::text::MAX_LINE_BYTES;

#[derive(Debug, thiserror::Error)]
pub(crate) enum FileError {
    #[error(transparent)]
    Storage(#[from] yarnflow_storage::Error),
    #[error("this task has no storage to reach files through")]
    NoStorage,
    #[error("{0} does not exist, and matches no visible file as a glob")]
    NoMatch(StoragePath),
    #[error("{path} does not exist, and is not a usable glob: {reason}")]
    BadGlob { path: StoragePath, reason: String },
    #[error("{0} is nested too deeply; look for a symbolic link that leads back up")]
    TooDeep(StoragePath),
    #[error("{0} is a pipe, a device or a broken link; only regular files can be read")]
    NotAFile(StoragePath),
    #[error("{path} had {length} bytes when the job found it, and has fewer now")]
    Shrunk { path: StoragePath, length: u64 },
    #[error(
        "{path} has invalid UTF-8 at byte offset {offset}; \
         decompress or convert a file that is not plain UTF-8 text"
    )]
    NotUtf8 { path: StoragePath, offset: u64 },
    #[error(
        "the line at byte offset {offset} of {path} is longer than the limit of {} MiB",
        MAX_LINE_BYTES >> 20
    )]
    LineTooLong { path: StoragePath, offset: u64 },
    #[error(
        "the output directory {directory} already has visible files, such as {example}; \
         empty it, choose another, or let the sink append"
    )]
    NotEmpty { directory: StoragePath, example: StoragePath },
    #[error("{0} was deleted before it could be committed, so its lines are lost")]
    Lost(StoragePath),
    #[error(
        "`{0}` cannot name a bucket: a directory's name has 1 to 255 bytes and no `:`, \
         and does not start with `.` or `_`"
    )]
    BadBucket(String),
    #[error("cannot write the time {millis} ms as `{format}`")]
    BadTime { millis: i64, format: String, source: jiff::Error },
    #[error("a record has no event time to be bucketed by; assign one before the sink")]
    NoEventTime,
    #[error("the `Display` implementation of a record or of its bucket failed")]
    Display(#[from] std::fmt::Error),
}
