//! One record of each kind, using every field. The golden files hold exactly these.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::time::Duration;

use yarnflow_core::checkpoint::{BarrierKind, StateData, StateLabel, StatePart, StateScope};
use yarnflow_core::graph::{Edge, Operator, Partitioning, Program, Vertex, VertexId};
use yarnflow_core::{
    CheckpointId, Failure, FailureKind, JobGraph, JobId, JobOutcome, JobResult, OperatorId,
};
use yarnflow_storage::{
    Build, CheckpointPointer, Manifest, MasterAddress, StopOrder, UpgradePhase, UpgradeRecord,
};

const JOB: JobId = JobId::from_bits(0x0011_2233_4455_6677_8899_aabb_ccdd_eeff);

pub(crate) fn graph() -> JobGraph {
    let vertex = |id: u8, name: &str| Vertex {
        operators: vec![Operator {
            id: OperatorId::from_bits(id.into()),
            name: name.into(),
            fingerprint: u64::MAX - u64::from(id),
            positional: id == 2,
            twin_signature: None,
        }],
        parallelism: 2,
        slot_group: "default".into(),
    };
    let edge = |partitioning| Edge { from: VertexId(0), to: VertexId(1), partitioning };
    let args = vec!["--input".into(), OsString::from_vec(vec![0xff, b' '])];
    JobGraph {
        id: JOB,
        name: "wörter".into(),
        program: Program { job: Some("wordcount".into()), args },
        planned: vec![vec![1, 2], vec![]],
        key_groups: 128,
        bounded: true,
        local_paths: vec!["/data/in".into()],
        paths: Vec::new(),
        random_ids: Vec::new(),
        vertices: vec![vertex(1, "read"), vertex(2, "count")],
        edges: [
            Partitioning::Forward,
            Partitioning::Rebalance,
            Partitioning::Hash,
            Partitioning::Broadcast,
        ]
        .map(edge)
        .into(),
    }
}

pub(crate) fn failure() -> Failure {
    Failure::new(FailureKind::Operator, "no such user").in_operator("enrich")
}

pub(crate) fn stop_order() -> StopOrder {
    StopOrder { directory: "hdfs:///savepoints".into(), drain: true }
}

pub(crate) fn result() -> JobResult {
    JobResult {
        epilogue: <_>::default(),
        job: JOB,
        outcome: JobOutcome::Failed(failure()),
        runtime: Duration::from_micros(1_500_001),
    }
}

pub(crate) fn address() -> MasterAddress {
    MasterAddress {
        rest: "node7:8081".into(),
        gateways: "node7:6123".into(),
        epoch: "1700000000000-12-3".parse().unwrap(),
    }
}

pub(crate) fn pointer() -> CheckpointPointer {
    let directory = "hdfs://service/checkpoints/chk-7".parse().unwrap();
    CheckpointPointer {
        id: CheckpointId(7),
        kind: BarrierKind::Stop,
        directory,
        dropped_records: 0,
    }
}

/// What the golden state file holds.
pub(crate) const STATE: &[u8] = b"the bytes of one state";

pub(crate) fn manifest() -> Manifest {
    let file = StateData::File { name: "v1.state".into(), length: 34, checksum: 0xc6e8_2252 };
    manifest_of(vec![
        part(StateScope::Keyed(64..128), file),
        part(StateScope::Items, StateData::Inline(vec![1, 2, 3])),
        part(StateScope::Broadcast, StateData::Inline(Vec::new())),
    ])
}

pub(crate) fn manifest_of(parts: Vec<StatePart>) -> Manifest {
    Manifest::new(CheckpointId(7), BarrierKind::Savepoint, &graph(), parts)
}

pub(crate) fn part(scope: StateScope, data: StateData) -> StatePart {
    let label = StateLabel {
        operator: OperatorId::from_bits(2),
        operator_name: "count".into(),
        name: "totals".into(),
        codec: "msgpack".into(),
        subtask: 1,
        parallelism: 2,
        scope,
    };
    StatePart { label, data }
}

pub(crate) fn upgrade() -> UpgradeRecord {
    let application = |number: u32| format!("application_5_{number:04}").parse().unwrap();
    let build = |number| Build {
        files: application(number),
        job_directory: "hdfs://nn/keys/k".parse().unwrap(),
    };
    UpgradeRecord {
        id: yarnflow_core::TriggerId::from_bits(7),
        phase: UpgradePhase::Completed {
            savepoint: "hdfs://nn/s".into(),
            successor: application(5),
        },
        old: application(1),
        previous: build(2),
        next: build(3),
        savepoint_directory: Some("hdfs://nn/savepoints".into()),
        rollback_cause: Some("it failed".into()),
    }
}
