//! The logs of a job's containers. Both routes need the job's secret.

use serde::{Deserialize, Serialize};

/// The name of the master among the containers. A worker goes by its id.
pub const MASTER_CONTAINER: &str = "master";

/// `GET /v1/logs`.
#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Logs {
    /// The logs of the master, and then those of each worker that answers.
    pub logs: Vec<LogFile>,
}

/// One log of one container.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogFile {
    /// [`MASTER_CONTAINER`], or a worker's id.
    pub container: String,
    /// Its name within that container.
    pub name: String,
    /// The offset of its end: the bytes written so far, those that were rolled away included.
    pub size: u64,
}

/// `GET /v1/logs/:container/:name?offset=BYTES`.
#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct LogChunk {
    /// Where the text starts. It is past the requested offset if that part was rolled away.
    pub offset: u64,
    /// What to ask for next.
    pub next_offset: u64,
    /// The text. It is empty at the log's end.
    pub text: String,
}
