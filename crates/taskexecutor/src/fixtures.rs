//! Values that the unit tests share.

use std::time::Duration;

use yarnflow_core::CheckpointId;
use yarnflow_core::checkpoint::{Barrier, BarrierKind};

/// How long a test waits for what must happen.
pub(crate) const WAIT_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) fn barrier(id: u64, kind: BarrierKind, directory: &str) -> Barrier {
    Barrier { id: CheckpointId(id), kind, directory: directory.to_owned() }
}
