//! What a master publishes for clients, workers and its successors.

use std::time::Duration;

use yarnflow_core::{Epilogue, Epoch, Failure, FailureKind, JobId, JobOutcome, JobResult};

use super::proto::job_result::Outcome;
use super::{Format, FormatError, Record, id_bits, id_bytes, invalid, proto};

/// The name of the file that holds a [`MasterAddress`].
pub const ADDRESS_FILE: &str = "address";
/// The name of the file that holds a [`JobResult`].
pub const RESULT_FILE: &str = "result";

const ADDRESS: Format = Format { magic: b"YFLWADDR", description: "a Yarnflow master's address" };
const RESULT: Format = Format { magic: b"YFLWRSLT", description: "a Yarnflow job's result" };
const FAILURE: Format = Format { magic: b"YFLWFAIL", description: "a Yarnflow job's failure" };
const STOP: Format = Format { magic: b"YFLWSTOP", description: "an order to stop a Yarnflow job" };

/// Where a job's master can be reached.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MasterAddress {
    /// The `host:port` of its REST endpoint.
    pub rest: String,
    /// The `host:port` of its gateways.
    pub gateways: String,
    /// The master's epoch.
    pub epoch: Epoch,
}

impl Record for MasterAddress {
    const MAX_BYTES: u64 = 64 << 10;

    fn encode(&self) -> Vec<u8> {
        let Epoch { cluster, application, attempt } = self.epoch;
        let Self { rest, gateways, .. } = self.clone();
        ADDRESS.frame(&proto::MasterAddress { rest, cluster, application, attempt, gateways })
    }

    fn decode(bytes: &[u8]) -> Result<Self, FormatError> {
        let proto::MasterAddress { rest, cluster, application, attempt, gateways } =
            ADDRESS.unframe(bytes, Self::MAX_BYTES)?;
        Ok(Self { rest, gateways, epoch: Epoch { cluster, application, attempt } })
    }
}

impl Record for JobResult {
    const MAX_BYTES: u64 = 1 << 20;

    fn encode(&self) -> Vec<u8> {
        let outcome = match &self.outcome {
            JobOutcome::Finished => Outcome::Finished(proto::Empty {}),
            JobOutcome::Canceled => Outcome::Canceled(proto::Empty {}),
            JobOutcome::Failed(failure) => Outcome::Failed(encode_failure(failure)),
        };
        RESULT.frame(&proto::JobResult {
            job: id_bytes(self.job.to_bits()),
            runtime_micros: self.runtime.as_micros().try_into().unwrap_or(u64::MAX),
            outcome: Some(outcome),
            dropped_records: self.epilogue.dropped_records,
            checkpoint: self.epilogue.checkpoint.clone(),
            savepoint: self.epilogue.savepoint.clone(),
        })
    }

    fn decode(bytes: &[u8]) -> Result<Self, FormatError> {
        let stored: proto::JobResult = RESULT.unframe(bytes, Self::MAX_BYTES)?;
        let outcome = match stored.outcome.ok_or_else(|| invalid("the outcome is unknown"))? {
            Outcome::Finished(_) => JobOutcome::Finished,
            Outcome::Canceled(_) => JobOutcome::Canceled,
            Outcome::Failed(failure) => JobOutcome::Failed(decode_failure(failure)),
        };
        Ok(Self {
            job: JobId::from_bits(id_bits(&stored.job)?),
            outcome,
            runtime: Duration::from_micros(stored.runtime_micros),
            epilogue: Epilogue {
                dropped_records: stored.dropped_records,
                checkpoint: stored.checkpoint,
                savepoint: stored.savepoint,
            },
        })
    }
}

impl Record for Failure {
    const MAX_BYTES: u64 = 1 << 20;

    fn encode(&self) -> Vec<u8> {
        FAILURE.frame(&encode_failure(self))
    }

    fn decode(bytes: &[u8]) -> Result<Self, FormatError> {
        FAILURE.unframe(bytes, Self::MAX_BYTES).map(decode_failure)
    }
}

/// A stop that a master has accepted, and that its successor must carry out.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StopOrder {
    /// Where the savepoint goes.
    pub directory: String,
    /// Whether the job's windows and timers fire first.
    pub drain: bool,
}

impl Record for StopOrder {
    const MAX_BYTES: u64 = 64 << 10;

    fn encode(&self) -> Vec<u8> {
        STOP.frame(&proto::StopOrder { directory: self.directory.clone(), drain: self.drain })
    }

    fn decode(bytes: &[u8]) -> Result<Self, FormatError> {
        let proto::StopOrder { directory, drain } = STOP.unframe(bytes, Self::MAX_BYTES)?;
        Ok(Self { directory, drain })
    }
}

fn encode_failure(failure: &Failure) -> proto::Failure {
    let kind = match failure.kind {
        FailureKind::Operator => proto::FailureKind::Operator,
        FailureKind::Exchange => proto::FailureKind::Exchange,
        FailureKind::WorkerLost => proto::FailureKind::WorkerLost,
        FailureKind::Preempted => proto::FailureKind::Preempted,
        FailureKind::NoResources => proto::FailureKind::NoResources,
        FailureKind::Checkpoint => proto::FailureKind::Checkpoint,
        FailureKind::Unrecoverable => proto::FailureKind::Unrecoverable,
    };
    let Failure { operator, message, .. } = failure.clone();
    proto::Failure { kind: kind.into(), operator, message }
}

fn decode_failure(stored: proto::Failure) -> Failure {
    let kind = match stored.kind() {
        proto::FailureKind::Operator => FailureKind::Operator,
        proto::FailureKind::Exchange => FailureKind::Exchange,
        proto::FailureKind::WorkerLost => FailureKind::WorkerLost,
        proto::FailureKind::Preempted => FailureKind::Preempted,
        proto::FailureKind::NoResources => FailureKind::NoResources,
        proto::FailureKind::Checkpoint => FailureKind::Checkpoint,
        // A later release may know more kinds, and its message is still worth showing.
        proto::FailureKind::Unrecoverable | proto::FailureKind::Unspecified => {
            FailureKind::Unrecoverable
        }
    };
    Failure { kind, operator: stored.operator, message: stored.message, unreachable_slot: None }
}
