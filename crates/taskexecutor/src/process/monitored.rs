//! What a worker shows its master.

use yarnflow_core::WorkerId;
use yarnflow_core::metrics::WorkerSample;
use yarnflow_core::rest::{LogChunk, Logs};
use yarnflow_process::{LogFiles, log_url, resident_bytes};
use yarnflow_rpc::Monitored;

use crate::Meters;

pub(super) struct Worker {
    pub(super) id: WorkerId,
    pub(super) meters: Meters,
    pub(super) logs: LogFiles,
}

impl Monitored for Worker {
    fn sample(&self) -> WorkerSample {
        let (attempt, tasks) = self.meters.sample();
        WorkerSample { resident_bytes: resident_bytes(), log_url: log_url(), attempt, tasks }
    }

    fn logs(&self) -> Logs {
        Logs { logs: self.logs.list(&self.id.0) }
    }

    fn read_log(&self, name: &str, offset: u64) -> Option<LogChunk> {
        self.logs.read(name, offset)
    }
}
