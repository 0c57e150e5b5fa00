//! What a checkpoint or a savepoint consists of, and where a completed one is.

use yarnflow_core::checkpoint::{BarrierKind, StateData, StateLabel, StatePart, StateScope};
use yarnflow_core::graph::MAX_PARALLELISM;
use yarnflow_core::{CheckpointId, JobGraph, JobId, OperatorId, Position, Positions};

use super::proto::state_part::{Data, Scope};
use super::{Format, FormatError, Record, each, id_bits, id_bytes, invalid, proto};
use crate::{PathError, StoragePath};

/// The name of the file that holds a [`Manifest`]. A checkpoint is complete once it has one.
pub const MANIFEST_FILE: &str = "_metadata";

const MANIFEST: Format =
    Format { magic: b"YFLWCKPT", description: "a Yarnflow checkpoint manifest" };
const POINTER: Format = Format { magic: b"YFLWCPTR", description: "a Yarnflow checkpoint pointer" };

/// The checkpoint directory that a user means by naming it or its manifest.
pub fn checkpoint_directory(text: &str) -> Result<StoragePath, PathError> {
    let path = StoragePath::parse(text)?;
    Ok(path.parent().filter(|_| path.name() == MANIFEST_FILE).unwrap_or(path))
}

/// Lists the state of one checkpoint or savepoint.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Manifest {
    /// The checkpoint.
    pub id: CheckpointId,
    /// What it was taken for.
    pub kind: BarrierKind,
    /// The job that took it.
    pub job: JobId,
    /// How many groups that job's keys are spread over.
    pub key_groups: u32,
    /// The state of all its tasks.
    pub parts: Vec<StatePart>,
    /// Its operators that have no uid.
    pub positions: Positions,
}

impl Manifest {
    /// The manifest of a checkpoint that the job with this `graph` has taken.
    pub fn new(
        id: CheckpointId,
        kind: BarrierKind,
        graph: &JobGraph,
        parts: Vec<StatePart>,
    ) -> Self {
        let positions = Positions::of(graph);
        Self { id, kind, job: graph.id, key_groups: graph.key_groups, parts, positions }
    }
}

impl Record for Manifest {
    const MAX_BYTES: u64 = 1 << 30;

    fn encode(&self) -> Vec<u8> {
        MANIFEST.frame(&proto::Manifest {
            id: self.id.0,
            kind: encode_kind(self.kind).into(),
            job: id_bytes(self.job.to_bits()),
            key_groups: self.key_groups,
            parts: self.parts.iter().cloned().map(encode_part).collect(),
            positions: self.positions.0.iter().map(encode_position).collect(),
        })
    }

    fn decode(bytes: &[u8]) -> Result<Self, FormatError> {
        let stored: proto::Manifest = MANIFEST.unframe(bytes, Self::MAX_BYTES)?;
        let kind = decode_kind(stored.kind())?;
        let key_groups = stored.key_groups;
        if !(1..=MAX_PARALLELISM).contains(&key_groups) {
            return Err(invalid(format!("it has {key_groups} key groups")));
        }
        Ok(Self {
            id: CheckpointId(stored.id),
            kind,
            job: JobId::from_bits(id_bits(&stored.job)?),
            key_groups,
            parts: each(stored.parts, |part| decode_part(part, key_groups))?,
            positions: Positions(each(stored.positions, decode_position)?.into_iter().collect()),
        })
    }
}

/// Says that a checkpoint has completed, and where it is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CheckpointPointer {
    /// The checkpoint.
    pub id: CheckpointId,
    /// What it was taken for.
    pub kind: BarrierKind,
    /// The directory that holds its [`MANIFEST_FILE`].
    pub directory: StoragePath,
    /// How many late records the job had dropped by then.
    pub dropped_records: u64,
}

impl Record for CheckpointPointer {
    const MAX_BYTES: u64 = 64 << 10;

    fn encode(&self) -> Vec<u8> {
        POINTER.frame(&proto::CheckpointPointer {
            id: self.id.0,
            kind: encode_kind(self.kind).into(),
            directory: self.directory.to_string(),
            dropped_records: self.dropped_records,
        })
    }

    fn decode(bytes: &[u8]) -> Result<Self, FormatError> {
        let stored: proto::CheckpointPointer = POINTER.unframe(bytes, Self::MAX_BYTES)?;
        Ok(Self {
            id: CheckpointId(stored.id),
            kind: decode_kind(stored.kind())?,
            directory: stored.directory.parse().map_err(invalid)?,
            dropped_records: stored.dropped_records,
        })
    }
}

fn encode_kind(kind: BarrierKind) -> proto::CheckpointKind {
    match kind {
        BarrierKind::Checkpoint => proto::CheckpointKind::Checkpoint,
        BarrierKind::Savepoint => proto::CheckpointKind::Savepoint,
        BarrierKind::Stop => proto::CheckpointKind::Stop,
        BarrierKind::Final => proto::CheckpointKind::Final,
    }
}

fn decode_kind(stored: proto::CheckpointKind) -> Result<BarrierKind, FormatError> {
    match stored {
        proto::CheckpointKind::Checkpoint => Ok(BarrierKind::Checkpoint),
        proto::CheckpointKind::Savepoint => Ok(BarrierKind::Savepoint),
        proto::CheckpointKind::Stop => Ok(BarrierKind::Stop),
        proto::CheckpointKind::Final => Ok(BarrierKind::Final),
        proto::CheckpointKind::Unspecified => Err(invalid("the checkpoint is of an unknown kind")),
    }
}

fn encode_position((operator, position): (&OperatorId, &Position)) -> proto::Position {
    let Position { name, twin_signature } = position.clone();
    proto::Position { operator: id_bytes(operator.to_bits()), name, twin_signature }
}

fn decode_position(stored: proto::Position) -> Result<(OperatorId, Position), FormatError> {
    let proto::Position { operator, name, twin_signature } = stored;
    Ok((OperatorId::from_bits(id_bits(&operator)?), Position { name, twin_signature }))
}

fn encode_part(StatePart { label, data }: StatePart) -> proto::StatePart {
    let scope = match label.scope {
        StateScope::Keyed(groups) => {
            Scope::Keyed(proto::KeyGroups { start: groups.start, end: groups.end })
        }
        StateScope::Items => Scope::Items(proto::Empty {}),
        StateScope::Broadcast => Scope::Broadcast(proto::Empty {}),
    };
    let data = match data {
        StateData::Inline(bytes) => Data::Inline(bytes),
        StateData::File { name, length, checksum } => {
            Data::File(proto::StateFile { name, length, checksum })
        }
    };
    proto::StatePart {
        operator: id_bytes(label.operator.to_bits()),
        operator_name: label.operator_name,
        name: label.name,
        codec: label.codec,
        subtask: label.subtask,
        parallelism: label.parallelism,
        scope: Some(scope),
        data: Some(data),
    }
}

fn decode_part(stored: proto::StatePart, key_groups: u32) -> Result<StatePart, FormatError> {
    let proto::StatePart { operator_name, name, codec, subtask, parallelism, .. } = stored;
    let refuse = |what: &str| Err(invalid(format!("state `{name}` of `{operator_name}` {what}")));
    if subtask >= parallelism || parallelism > MAX_PARALLELISM {
        return refuse(&format!("is from task {subtask} of {parallelism}"));
    }
    let scope = match stored.scope {
        Some(Scope::Keyed(groups)) if groups.start <= groups.end && groups.end <= key_groups => {
            StateScope::Keyed(groups.start..groups.end)
        }
        Some(Scope::Keyed(_)) => return refuse("has key groups that the job lacks"),
        Some(Scope::Items(_)) => StateScope::Items,
        Some(Scope::Broadcast(_)) => StateScope::Broadcast,
        None => return refuse("has an unknown scope"),
    };
    let data = match stored.data {
        Some(Data::Inline(bytes)) => StateData::Inline(bytes),
        Some(Data::File(proto::StateFile { name, length, checksum })) if is_plain(&name) => {
            StateData::File { name, length, checksum }
        }
        Some(Data::File(_)) => return refuse("is in a file outside the checkpoint's directory"),
        None => return refuse("is stored in an unknown way"),
    };
    let operator = OperatorId::from_bits(id_bits(&stored.operator)?);
    let label = StateLabel { operator, operator_name, name, codec, subtask, parallelism, scope };
    Ok(StatePart { label, data })
}

fn is_plain(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains('/')
}
