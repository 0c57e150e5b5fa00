//! Local and HDFS files behind one interface, and the formats that Yarnflow stores in them.
//!
//! This crate is internal: depend on `yarnflow` or `yarnflow-client` instead.
//!
//! - Nothing is ever overwritten. A file appears under its final name by a rename, which fails if
//!   that name is taken or its directory is gone. Commits and fencing are built on that.
//! - An HDFS call outlasts a failover, safe mode and dead DataNodes, within a bound. Every error
//!   names its path.
//! - Hadoop's configuration is not read, and no connection made, until an `hdfs:` path is used.
//! - Stored bytes are verified before they are believed. `docs/stored-formats.md` specifies them.

pub mod listing;

mod blocking;
mod compatibility;
mod copy;
mod error;
mod fence;
mod file_system;
mod format;
mod hdfs;
mod launch;
mod local;
mod login;
mod memory;
mod path;
mod publish;
mod retry;
mod staging_key;
mod state;
mod storage;
mod succession;
mod tokens;
mod upgrade_log;

pub use blocking::{BlockingReader, BlockingWriter};
pub use compatibility::IncompatibleCheckpoint;
pub use error::{Error, ErrorKind};
pub use fence::{EpochDirectory, FenceError, JobDirectory, POINTER_PREFIX};
pub use file_system::{CreateOptions, Reader, Scan, Status, Writer};
pub use format::{
    ADDRESS_FILE, Build, CheckpointPointer, FormatError, MANIFEST_FILE, Manifest, MasterAddress,
    RESULT_FILE, Record, StopOrder, UpgradePhase, UpgradeRecord, checkpoint_directory,
};
pub use launch::LaunchFiles;
pub use login::log_in;
pub use memory::{Gate, MemoryFiles};
pub use path::{PathError, StoragePath};
pub use publish::unique_name;
pub use retry::{Transient, retry_with_backoff};
pub use staging_key::StagingKey;
pub use storage::Storage;
pub use succession::{Hold, KeyRecords, KeyState, Revocation, epoch_of, owner_of};
pub use tokens::Tokens;
pub use upgrade_log::{UpgradeLog, UpgradeLogs};
