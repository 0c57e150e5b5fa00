//! The messages of `tasks.proto`.

use std::ops::Range;

use yarnflow_core::checkpoint::{
    Barrier, BarrierKind, StateData, StateLabel, StatePart, StateScope,
};
use yarnflow_core::graph::{TaskId, VertexId};
use yarnflow_core::task::{
    Deployment, Directive, SlotAddresses, SlotAssignment, SlotRun, Snapshot, TaskReport, TaskState,
};
use yarnflow_core::{
    AllocationId, Attempt, CheckpointId, Failure, FailureKind, JobId, OperatorId, WorkerId,
};

use super::{Wire, pb, required};
use yarnflow_core::protocol::RpcError;

fn split(bits: u128) -> pb::Id {
    pb::Id { high: (bits >> 64) as u64, low: bits as u64 }
}

fn join(id: pb::Id) -> u128 {
    (u128::from(id.high) << 64) | u128::from(id.low)
}

scalar!(AllocationId as pb::Id, |id| split(id.to_bits()), |id| Self::from_bits(join(id)));
scalar!(JobId as pb::Id, |id| split(id.to_bits()), |id| Self::from_bits(join(id)));
scalar!(OperatorId as pb::Id, |id| split(id.to_bits()), |id| Self::from_bits(join(id)));
scalar!(Attempt as u32, |id| id.0, Self);
scalar!(CheckpointId as u64, |id| id.0, Self);
scalar!(VertexId as u32, |id| id.0, Self);
scalar!(WorkerId as String, |id| id.0.clone(), Self);

message!(Failure { operator, message, unreachable_slot; kind });
message!(Deployment { attempt, slots, addresses, restore });
message!(SlotAssignment { slot; allocation });
message!(SlotRun { end, address });
message!(Directive { attempt, barrier, committed, aborted, drain, cancel });
message!(Barrier { id, directory; kind });
message!(TaskId { vertex, subtask });
message!(TaskReport { attempt, snapshot; task, state });
message!(StatePart { ; label, data });
message!(StateLabel { operator_name, name, codec, subtask, parallelism; operator, scope });
message!(Range<u32> { start, end });

choice!(FailureKind as FailureKind in failure_kind {
    Operator, Exchange, WorkerLost, Preempted, NoResources, Checkpoint, Unrecoverable
});
choice!(BarrierKind as BarrierKind in barrier_kind { Checkpoint, Savepoint, Stop, Final });
choice!(TaskState as TaskState in task_state {
    Deploying, Running, Exhausted, Finished, Canceled; Failed
});
choice!(StateScope as StateScope in state_scope { Items, Broadcast; Keyed });

impl Wire for SlotAddresses {
    type Pb = Vec<pb::SlotRun>;

    fn encode(&self) -> Self::Pb {
        self.0.iter().map(Wire::encode).collect()
    }

    fn decode(pb: Self::Pb) -> Result<Self, RpcError> {
        pb.into_iter().map(SlotRun::decode).collect::<Result<_, _>>().map(Self)
    }
}

impl Wire for Snapshot {
    type Pb = pb::Snapshot;

    fn encode(&self) -> pb::Snapshot {
        let (parts, error) = match &self.outcome {
            Ok(parts) => (parts.encode(), None),
            Err(error) => (Vec::new(), Some(error.clone())),
        };
        pb::Snapshot {
            checkpoint: self.checkpoint.encode(),
            parts,
            error,
            dropped_records: self.dropped_records,
        }
    }

    fn decode(pb: pb::Snapshot) -> Result<Self, RpcError> {
        let outcome = match pb.error {
            None => Ok(Wire::decode(pb.parts)?),
            Some(error) => Err(error),
        };
        Ok(Self {
            checkpoint: Wire::decode(pb.checkpoint)?,
            outcome,
            dropped_records: pb.dropped_records,
        })
    }
}

impl Wire for StateData {
    type Pb = pb::StateData;

    fn encode(&self) -> pb::StateData {
        let kind = match self.clone() {
            Self::Inline(bytes) => pb::state_data::Kind::Inline(bytes),
            Self::File { name, length, checksum } => {
                pb::state_data::Kind::File(pb::StateFile { name, length, checksum })
            }
        };
        pb::StateData { kind: Some(kind) }
    }

    fn decode(pb: pb::StateData) -> Result<Self, RpcError> {
        Ok(match required(pb.kind, "StateData")? {
            pb::state_data::Kind::Inline(bytes) => Self::Inline(bytes),
            pb::state_data::Kind::File(pb::StateFile { name, length, checksum }) => {
                Self::File { name, length, checksum }
            }
        })
    }
}
