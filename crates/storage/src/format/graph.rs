//! `job.graph`: a job's plan.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use yarnflow_core::graph::{Edge, Operator, Partitioning, PathUse, Program, Vertex, VertexId};
use yarnflow_core::{JobGraph, JobId, OperatorId};

use super::{Format, FormatError, Record, each, id_bits, id_bytes, invalid, proto};

const FORMAT: Format = Format { magic: b"YFLWPLAN", description: "a Yarnflow job graph" };

impl Record for JobGraph {
    const MAX_BYTES: u64 = 256 << 20;

    fn encode(&self) -> Vec<u8> {
        FORMAT.frame(&proto::JobGraph {
            id: id_bytes(self.id.to_bits()),
            name: self.name.clone(),
            job: self.program.job.clone(),
            args: self.program.args.iter().map(|arg| arg.as_bytes().into()).collect(),
            planned: self.planned.clone(),
            key_groups: self.key_groups,
            bounded: self.bounded,
            local_paths: self.local_paths.clone(),
            paths: self.paths.iter().map(encode_path).collect(),
            random_ids: self.random_ids.clone(),
            vertices: self.vertices.iter().map(encode_vertex).collect(),
            edges: self.edges.iter().map(encode_edge).collect(),
        })
    }

    fn decode(bytes: &[u8]) -> Result<Self, FormatError> {
        let stored: proto::JobGraph = FORMAT.unframe(bytes, Self::MAX_BYTES)?;
        let args = stored.args.into_iter().map(OsString::from_vec).collect();
        let graph = Self {
            id: JobId::from_bits(id_bits(&stored.id)?),
            name: stored.name,
            program: Program { job: stored.job, args },
            planned: stored.planned,
            key_groups: stored.key_groups,
            bounded: stored.bounded,
            local_paths: stored.local_paths,
            paths: stored.paths.into_iter().map(decode_path).collect(),
            random_ids: stored.random_ids,
            vertices: each(stored.vertices, decode_vertex)?,
            edges: each(stored.edges, decode_edge)?,
        };
        graph.validate().map_err(invalid)?;
        Ok(graph)
    }
}

fn encode_path((url, usage): &(String, PathUse)) -> proto::UsedPath {
    proto::UsedPath {
        url: url.clone(),
        is_output: matches!(usage, PathUse::Output | PathUse::EmptyOutput),
        is_open_ended: matches!(usage, PathUse::Output | PathUse::WatchedInput),
    }
}

fn decode_path(stored: proto::UsedPath) -> (String, PathUse) {
    let usage = match (stored.is_output, stored.is_open_ended) {
        (false, false) => PathUse::Input,
        (false, true) => PathUse::WatchedInput,
        (true, false) => PathUse::EmptyOutput,
        (true, true) => PathUse::Output,
    };
    (stored.url, usage)
}

fn encode_vertex(vertex: &Vertex) -> proto::Vertex {
    let operator = |operator: &Operator| proto::Operator {
        id: id_bytes(operator.id.to_bits()),
        name: operator.name.clone(),
        fingerprint: operator.fingerprint,
        positional: operator.positional,
        twin_signature: operator.twin_signature,
    };
    proto::Vertex {
        operators: vertex.operators.iter().map(operator).collect(),
        parallelism: vertex.parallelism,
        slot_group: vertex.slot_group.clone(),
    }
}

fn decode_vertex(stored: proto::Vertex) -> Result<Vertex, FormatError> {
    let operator = |stored: proto::Operator| {
        let proto::Operator { id, name, fingerprint, positional, twin_signature } = stored;
        Ok(Operator {
            id: OperatorId::from_bits(id_bits(&id)?),
            name,
            fingerprint,
            positional,
            twin_signature,
        })
    };
    Ok(Vertex {
        operators: each(stored.operators, operator)?,
        parallelism: stored.parallelism,
        slot_group: stored.slot_group,
    })
}

fn encode_edge(edge: &Edge) -> proto::Edge {
    let partitioning = match edge.partitioning {
        Partitioning::Forward => proto::Partitioning::Forward,
        Partitioning::Rebalance => proto::Partitioning::Rebalance,
        Partitioning::Hash => proto::Partitioning::Hash,
        Partitioning::Broadcast => proto::Partitioning::Broadcast,
    };
    proto::Edge { from: edge.from.0, to: edge.to.0, partitioning: partitioning.into() }
}

fn decode_edge(stored: proto::Edge) -> Result<Edge, FormatError> {
    let partitioning = match stored.partitioning() {
        proto::Partitioning::Forward => Partitioning::Forward,
        proto::Partitioning::Rebalance => Partitioning::Rebalance,
        proto::Partitioning::Hash => Partitioning::Hash,
        proto::Partitioning::Broadcast => Partitioning::Broadcast,
        proto::Partitioning::Unspecified => return Err(invalid("an edge is of an unknown kind")),
    };
    Ok(Edge { from: VertexId(stored.from), to: VertexId(stored.to), partitioning })
}
