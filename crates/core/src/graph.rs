//! A job's plan: pure data, so that a master that holds none of the job's code can run it.

use std::ffi::OsString;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{JobId, OperatorId};

/// The highest parallelism and the highest number of key groups, as in Flink.
pub const MAX_PARALLELISM: u32 = 32_768;

/// The plan of one job.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JobGraph {
    /// Chosen at planning.
    pub id: JobId,
    /// The name that people see.
    pub name: String,
    /// What a worker needs in order to rebuild the operators.
    pub program: Program,
    /// The outside values that the job read at planning, encoded, in the order of its calls.
    pub planned: Vec<Vec<u8>>,
    /// How many groups the keys are spread over. State is filed by key group.
    pub key_groups: u32,
    /// Whether every source ends.
    pub bounded: bool,
    /// The paths on the submitter's own file system that the job uses.
    pub local_paths: Vec<String>,
    /// The URLs that its file sources and sinks use.
    pub paths: Vec<(String, PathUse)>,
    /// The indexes of the `planned` values that are random bytes, and new at each submission.
    pub random_ids: Vec<u32>,
    /// The operator chains. Every edge leads from a lower index to a higher one.
    pub vertices: Vec<Vertex>,
    /// The exchanges between the chains.
    pub edges: Vec<Edge>,
}

/// What a job needs of a path in order to start.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PathUse {
    /// It reads the files there.
    Input,
    /// It reads the files that appear there.
    WatchedInput,
    /// It writes files there.
    Output,
    /// It writes files there, and refuses to start afresh among others.
    EmptyOutput,
}

/// Which job of an executable to build, and from which arguments.
#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Program {
    /// The job's name, in an executable that holds several.
    pub job: Option<String>,
    /// The job's own arguments.
    pub args: Vec<OsString>,
}

/// A chain of operators that runs as `parallelism` tasks, each on a thread.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Vertex {
    /// The operators, head first.
    pub operators: Vec<Operator>,
    /// How many tasks run the chain.
    pub parallelism: u32,
    /// Vertices of one group share slots.
    pub slot_group: String,
}

/// One operator of a chain.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Operator {
    /// What its state is filed under.
    pub id: OperatorId,
    /// The name that people see.
    pub name: String,
    /// A hash of its kind and its inputs. A worker refuses a graph in which this differs from its
    /// own executable's.
    pub fingerprint: u64,
    /// Whether it can have state and has no uid, so that its id comes from its place in the job.
    pub positional: bool,
    /// Set if only its order tells it from a *twin*: a positional operator with the same kind,
    /// inputs and name. It is a hash that changes whenever the two may have changed places.
    pub twin_signature: Option<u64>,
}

impl Operator {
    /// An operator that no executable holds, for tests and simulations.
    pub fn stand_in(id: OperatorId, name: impl Into<String>) -> Self {
        Self { id, name: name.into(), fingerprint: 0, positional: false, twin_signature: None }
    }
}

/// An index into [`JobGraph::vertices`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VertexId(pub u32);

/// An index into [`JobGraph::edges`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EdgeId(pub u32);

/// One parallel instance of a vertex.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskId {
    /// The chain that the task runs.
    pub vertex: VertexId,
    /// Its index among the vertex's tasks.
    pub subtask: u32,
}

/// An exchange between two vertices.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Edge {
    /// The producer.
    pub from: VertexId,
    /// The consumer.
    pub to: VertexId,
    /// Which consumer tasks get a record.
    pub partitioning: Partitioning,
}

/// How an edge spreads records over the consumer's tasks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Partitioning {
    /// To the task with the producer's own index. The only kind that is not all-to-all.
    Forward,
    /// To each task in turn.
    Rebalance,
    /// To the task that owns the record's key group.
    Hash,
    /// To every task.
    Broadcast,
}

/// A graph that cannot be run.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the job graph is invalid: {0}")]
pub struct InvalidGraph(String);

impl JobGraph {
    /// A job that no executable holds, for tests and simulations: the operators `op0`, `op1`, ...
    /// at these parallelisms, in one slot group and with no edges.
    pub fn stand_in(parallelisms: &[u32]) -> Self {
        let vertex = |(index, &parallelism)| Vertex {
            operators: vec![Operator::stand_in(OperatorId::from_bits(index), format!("op{index}"))],
            parallelism,
            slot_group: "default".into(),
        };
        Self {
            id: JobId::from_bits(1),
            name: "stand-in".into(),
            program: Program::default(),
            planned: Vec::new(),
            key_groups: 128,
            bounded: true,
            local_paths: Vec::new(),
            paths: Vec::new(),
            random_ids: Vec::new(),
            vertices: (0..).zip(parallelisms).map(vertex).collect(),
            edges: Vec::new(),
        }
    }

    /// The same plan for another submission, which shares no id with the first.
    #[must_use]
    pub fn renewed(mut self) -> Self {
        for &index in &self.random_ids {
            if let Some(value) = self.planned.get_mut(index as usize) {
                *value = crate::ids::random_bytes::<8>().into();
            }
        }
        Self { id: JobId::random(), ..self }
    }

    /// Checks what the other methods rely on. Call it on every graph that was read from a file.
    pub fn validate(&self) -> Result<(), InvalidGraph> {
        let invalid = |reason: String| Err(InvalidGraph(reason));
        if self.vertices.is_empty() {
            return invalid("it has no operators".into());
        }
        if !(1..=MAX_PARALLELISM).contains(&self.key_groups) {
            return invalid(format!("it has {} key groups", self.key_groups));
        }
        for vertex in &self.vertices {
            if vertex.operators.is_empty() {
                return invalid("a chain has no operators".into());
            }
            if !(1..=MAX_PARALLELISM).contains(&vertex.parallelism) {
                return invalid(format!(
                    "`{}` has a parallelism of {}, outside 1 to {MAX_PARALLELISM}",
                    vertex.name(),
                    vertex.parallelism
                ));
            }
        }
        self.edges.iter().try_for_each(|edge| self.validate_edge(edge).map_err(InvalidGraph))
    }

    fn validate_edge(&self, edge: &Edge) -> Result<(), String> {
        if edge.from >= edge.to || edge.to.0 as usize >= self.vertices.len() {
            return Err(format!("an edge leads from chain {} to {}", edge.from.0, edge.to.0));
        }
        let (from, to) = (self.vertex(edge.from), self.vertex(edge.to));
        match edge.partitioning {
            Partitioning::Forward if from.parallelism != to.parallelism => {
                Err(format!("`{}` forwards to a chain of another parallelism", from.name()))
            }
            Partitioning::Hash if to.parallelism > self.key_groups => Err(format!(
                "`{}` has a parallelism of {}, above `pipeline.max-parallelism` ({})",
                to.name(),
                to.parallelism,
                self.key_groups
            )),
            _ => Ok(()),
        }
    }

    /// The vertex with this id, which must be one of this graph's.
    pub fn vertex(&self, id: VertexId) -> &Vertex {
        &self.vertices[id.0 as usize]
    }

    /// The edge with this id, which must be one of this graph's.
    pub fn edge(&self, id: EdgeId) -> &Edge {
        &self.edges[id.0 as usize]
    }

    /// Whether `task` is one of this job's. Check a peer's task ids with this.
    pub fn contains(&self, task: TaskId) -> bool {
        self.vertices.get(task.vertex.0 as usize).is_some_and(|v| task.subtask < v.parallelism)
    }

    /// Every operator of the job, chain by chain.
    pub fn operators(&self) -> impl Iterator<Item = &Operator> {
        self.vertices.iter().flat_map(|vertex| &vertex.operators)
    }

    /// Every task of the job, in order.
    pub fn tasks(&self) -> impl Iterator<Item = TaskId> {
        (0..).zip(&self.vertices).flat_map(|(index, vertex)| {
            (0..vertex.parallelism).map(move |subtask| TaskId { vertex: VertexId(index), subtask })
        })
    }

    /// The edges that end at `vertex`, in order.
    pub fn inputs(&self, vertex: VertexId) -> impl Iterator<Item = EdgeId> {
        (0..).zip(&self.edges).filter(move |(_, edge)| edge.to == vertex).map(|(i, _)| EdgeId(i))
    }

    /// The edges that start at `vertex`, in order.
    pub fn outputs(&self, vertex: VertexId) -> impl Iterator<Item = EdgeId> {
        (0..).zip(&self.edges).filter(move |(_, edge)| edge.from == vertex).map(|(i, _)| EdgeId(i))
    }

    /// The subtasks that the producer's `subtask` sends to over `edge`.
    pub fn consumers(&self, edge: EdgeId, subtask: u32) -> Range<u32> {
        self.peers(edge, subtask, self.edge(edge).to)
    }

    /// The subtasks that the consumer's `subtask` receives from over `edge`.
    pub fn producers(&self, edge: EdgeId, subtask: u32) -> Range<u32> {
        self.peers(edge, subtask, self.edge(edge).from)
    }

    /// The edge and the producer's subtask of each input channel of `task`. A channel's number is
    /// its position here.
    pub fn input_channels(&self, task: TaskId) -> impl Iterator<Item = (EdgeId, u32)> {
        let over = move |edge| self.producers(edge, task.subtask).map(move |from| (edge, from));
        self.inputs(task.vertex).flat_map(over)
    }

    fn peers(&self, edge: EdgeId, subtask: u32, other_end: VertexId) -> Range<u32> {
        match self.edge(edge).partitioning {
            Partitioning::Forward => subtask..subtask + 1,
            _ => 0..self.vertex(other_end).parallelism,
        }
    }
}

impl Vertex {
    /// The names of the chain's operators, joined by arrows.
    pub fn name(&self) -> String {
        self.operators.iter().map(|op| op.name.as_str()).collect::<Vec<_>>().join(" -> ")
    }
}

/// Which of a job's slots runs which task.
///
/// Slots are numbered from 0, one slot group after another, and a group's n-th slot runs the n-th
/// task of each of its vertices. Master and workers derive this alike, so only the address of each
/// slot is ever sent.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SlotLayout {
    /// The slots of each vertex's tasks.
    vertices: Vec<Range<u32>>,
    slots: u32,
}

impl SlotLayout {
    /// The layout of a valid graph.
    pub fn of(graph: &JobGraph) -> Self {
        let mut groups: Vec<(&str, u32)> = Vec::new();
        for vertex in &graph.vertices {
            match groups.iter_mut().find(|(name, _)| *name == vertex.slot_group) {
                Some((_, width)) => *width = vertex.parallelism.max(*width),
                None => groups.push((&vertex.slot_group, vertex.parallelism)),
            }
        }
        let slots_of = |vertex: &Vertex| {
            let earlier = groups.iter().take_while(|(name, _)| *name != vertex.slot_group);
            let first: u32 = earlier.map(|(_, width)| width).sum();
            first..first + vertex.parallelism
        };
        Self {
            vertices: graph.vertices.iter().map(slots_of).collect(),
            slots: groups.iter().map(|(_, width)| width).sum(),
        }
    }

    /// How many slots the job needs.
    pub fn slots(&self) -> u32 {
        self.slots
    }

    /// The slot that runs `task`.
    pub fn slot_of(&self, task: TaskId) -> u32 {
        self.vertices[task.vertex.0 as usize].start + task.subtask
    }

    /// The tasks that `slot` runs.
    pub fn tasks_in(&self, slot: u32) -> impl Iterator<Item = TaskId> {
        (0..).zip(&self.vertices).filter(move |(_, slots)| slots.contains(&slot)).map(
            move |(index, slots)| TaskId { vertex: VertexId(index), subtask: slot - slots.start },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn graph(chains: &[(u32, &str)], partitioning: Partitioning) -> JobGraph {
        let parallelisms: Vec<_> = chains.iter().map(|(parallelism, _)| *parallelism).collect();
        let edge = |to| Edge { from: VertexId(to - 1), to: VertexId(to), partitioning };
        let edges = (1..chains.len() as u32).map(edge).collect();
        let mut graph = JobGraph { key_groups: 4, edges, ..JobGraph::stand_in(&parallelisms) };
        for (vertex, &(_, group)) in graph.vertices.iter_mut().zip(chains) {
            vertex.slot_group = group.into();
        }
        graph
    }

    #[test]
    fn each_slot_group_needs_as_many_slots_as_its_widest_vertex() {
        let graph = graph(&[(1, "a"), (2, "b"), (3, "a")], Partitioning::Hash);
        let layout = SlotLayout::of(&graph);
        assert_eq!(layout.slots(), 5);
        assert_eq!(
            graph.tasks().map(|t| layout.slot_of(t)).collect::<Vec<_>>(),
            [0, 3, 4, 0, 1, 2]
        );
        for task in graph.tasks() {
            assert!(layout.tasks_in(layout.slot_of(task)).any(|placed| placed == task));
        }
    }

    #[test]
    fn graphs_that_cannot_run_are_refused() {
        let reason = |graph: JobGraph| graph.validate().unwrap_err().to_string();
        assert!(reason(graph(&[], Partitioning::Hash)).contains("no operators"));
        assert!(reason(graph(&[(0, "a")], Partitioning::Hash)).contains("parallelism of 0"));
        assert!(reason(graph(&[(1, "a"), (2, "a")], Partitioning::Forward)).contains("forwards"));
        assert!(
            reason(graph(&[(1, "a"), (5, "a")], Partitioning::Hash)).contains("max-parallelism")
        );
        assert_eq!(graph(&[(1, "a"), (4, "a")], Partitioning::Hash).validate(), Ok(()));
    }
}
