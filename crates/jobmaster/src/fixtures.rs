//! Values that the tests share.

use std::sync::Arc;

use yarnflow_core::checkpoint::{StateData, StateLabel, StatePart, StateScope};
use yarnflow_core::graph::{TaskId, VertexId};
use yarnflow_core::protocol::WorkerInfo;
use yarnflow_core::task::{TaskReport, TaskState};
use yarnflow_core::{
    Attempt, Config, Epoch, Failure, FailureKind, JobGraph, JobId, OperatorId, WorkerId,
};
use yarnflow_storage::StoragePath;

pub(crate) const EPOCH: Epoch = Epoch { cluster: 1, application: 1, attempt: 1 };

/// Reads `key=value` pairs that are separated by whitespace.
pub(crate) fn config(settings: &str) -> Config {
    let mut config = Config::default();
    for (key, value) in settings.split_whitespace().map(|pair| pair.split_once('=').unwrap()) {
        config.set(key, value).unwrap();
    }
    config
}

pub(crate) fn path(text: &str) -> StoragePath {
    StoragePath::parse(text).unwrap()
}

/// A job with the operators `op0`, `op1`, ... at these parallelisms, all in one slot group.
pub(crate) fn graph(parallelisms: &[u32]) -> Arc<JobGraph> {
    Arc::new(JobGraph { id: JobId::from_bits(0xabcdef << 104), ..JobGraph::stand_in(parallelisms) })
}

pub(crate) fn task(vertex: u32, subtask: u32) -> TaskId {
    TaskId { vertex: VertexId(vertex), subtask }
}

pub(crate) fn worker(index: usize) -> WorkerInfo {
    WorkerInfo {
        id: WorkerId(format!("worker-{index:05}")),
        address: format!("worker-{index}:1"),
        data_address: format!("worker-{index}:2"),
    }
}

/// A report of the first attempt, with no snapshot.
pub(crate) fn report(task: TaskId, state: TaskState) -> TaskReport {
    TaskReport { attempt: Attempt(0), task, state, snapshot: None }
}

pub(crate) fn failure(kind: FailureKind) -> Failure {
    Failure::new(kind, format!("{kind:?}"))
}

/// A state of the operator `op<operator>`.
pub(crate) fn part(operator: u128, data: StateData) -> StatePart {
    let label = StateLabel {
        operator: OperatorId::from_bits(operator),
        operator_name: format!("op{operator}"),
        name: "state".into(),
        codec: "raw".into(),
        subtask: 0,
        parallelism: 1,
        scope: StateScope::Items,
    };
    StatePart { label, data }
}
