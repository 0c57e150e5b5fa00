//! The messages of `gateways.proto`.

use yarnflow_core::Epoch;

use super::{Wire, pb, required};
use yarnflow_core::protocol::{
    Heartbeat, HeldSlots, JobInfo, Registration, Reply, Requirement, RpcError, SlotFailure,
    SlotOffer, SlotQuery, SlotReport, SlotRequest, Submission, Supply, TaskUpdate, WorkerInfo,
    WorkerLoss,
};

message!(Epoch { cluster, application, attempt });
message!(JobInfo { address; id });
message!(WorkerInfo { id, address, data_address });
message!(Requirement { version, slots });
message!(Registration { address; report });
message!(SlotQuery { worker });
message!(SlotReport { worker, version, slots, leases });
message!(SlotRequest { worker, job_master, allocations });
message!(SlotOffer { worker, allocations });
message!(HeldSlots { version, allocations });
message!(SlotFailure { worker, allocations; cause });
message!(WorkerLoss { worker; cause });
message!(Supply { version, requirement, requested, starting, waiting, start_failure, refusal });
message!(Submission { ; deployment, directive });
message!(Heartbeat { worker; slots, directive });
message!(TaskUpdate { worker, reports });

choice!(RpcError as Refusal in refusal {
    UnknownCaller, Released, TooLarge, Timeout;
    StaleEpoch, NotReady, UnknownSlot, Malformed, Unreachable
});

impl Wire for Result<Reply, RpcError> {
    type Pb = pb::Reply;

    fn encode(&self) -> pb::Reply {
        use pb::reply::Kind;
        let kind = match self {
            Err(error) => Kind::Refused(error.encode()),
            Ok(Reply::Done) => Kind::Done(pb::Empty {}),
            Ok(Reply::Slots(report)) => Kind::Slots(report.encode()),
            Ok(Reply::Held(slots)) => Kind::Held(slots.encode()),
            Ok(Reply::Required(requirement)) => Kind::Required(requirement.encode()),
            Ok(Reply::Tasks(update)) => Kind::Tasks(update.encode()),
        };
        pb::Reply { kind: Some(kind) }
    }

    fn decode(pb: pb::Reply) -> Result<Self, RpcError> {
        use pb::reply::Kind;
        Ok(match required(pb.kind, "Reply")? {
            Kind::Refused(error) => Err(Wire::decode(error)?),
            Kind::Done(_) => Ok(Reply::Done),
            Kind::Slots(report) => Ok(Reply::Slots(Wire::decode(report)?)),
            Kind::Held(slots) => Ok(Reply::Held(Wire::decode(slots)?)),
            Kind::Required(requirement) => Ok(Reply::Required(Wire::decode(requirement)?)),
            Kind::Tasks(update) => Ok(Reply::Tasks(Wire::decode(update)?)),
        })
    }
}
