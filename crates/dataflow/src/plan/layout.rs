//! Joins steps into chains.

use yarnflow_core::Config;
use yarnflow_core::config::keys;
use yarnflow_core::graph::{Edge, EdgeId, Operator, Partitioning, Vertex, VertexId};

use super::{Step, StepId, Target};

const DEFAULT_SLOT_GROUP: &str = "default";

#[derive(Default)]
pub(super) struct Layout {
    pub(super) vertices: Vec<Vertex>,
    pub(super) edges: Vec<Edge>,
    pub(super) heads: Vec<StepId>,
    pub(super) targets: Vec<Vec<Target>>,
    /// The vertex of each step so far.
    placed: Vec<VertexId>,
}

impl Layout {
    pub(super) fn of(steps: &[Step], identities: &[Operator], config: &Config) -> Self {
        let mut layout = Self { targets: vec![Vec::new(); steps.len()], ..Self::default() };
        for (id, (step, identity)) in steps.iter().zip(identities).enumerate() {
            let wanted = Vertex {
                operators: vec![identity.clone()],
                parallelism: layout.parallelism(step, config),
                slot_group: layout.slot_group(step),
            };
            let may_chain = step.glued || config.get(&keys::CHAINING) && !step.starts_chain;
            let input = step.plain_input().filter(|input| {
                let before = layout.vertex_of(*input);
                before.parallelism == wanted.parallelism && before.slot_group == wanted.slot_group
            });
            match input {
                Some(input) if may_chain => layout.chain(id, input, wanted),
                _ => layout.start_vertex(id, step, wanted),
            }
        }
        layout
    }

    fn vertex_of(&self, step: StepId) -> &Vertex {
        &self.vertices[self.placed[step].0 as usize]
    }

    fn parallelism(&self, step: &Step, config: &Config) -> u32 {
        let glued_to = step.plain_input().filter(|_| step.glued);
        let inherited = glued_to.map(|input| self.vertex_of(input).parallelism);
        step.parallelism.or(inherited).unwrap_or_else(|| config.get(&keys::PARALLELISM).get())
    }

    /// A step is in the group that all of its inputs are in, unless it names one.
    fn slot_group(&self, step: &Step) -> String {
        let mut groups =
            step.inputs.iter().map(|link| self.vertex_of(link.from).slot_group.as_str());
        let shared = groups.next().filter(|first| groups.all(|group| group == *first));
        step.slot_group.as_deref().or(shared).unwrap_or(DEFAULT_SLOT_GROUP).to_owned()
    }

    fn chain(&mut self, id: StepId, input: StepId, wanted: Vertex) {
        let vertex = self.placed[input];
        self.vertices[vertex.0 as usize].operators.extend(wanted.operators);
        self.targets[input].push(Target::Chained(id));
        self.placed.push(vertex);
    }

    fn start_vertex(&mut self, id: StepId, step: &Step, vertex: Vertex) {
        let to = VertexId(self.vertices.len() as u32);
        for link in &step.inputs {
            let partitioning = match link.partitioning {
                Some(chosen) => chosen,
                None if self.vertex_of(link.from).parallelism == vertex.parallelism => {
                    Partitioning::Forward
                }
                None => Partitioning::Rebalance,
            };
            let edge = EdgeId(self.edges.len() as u32);
            self.edges.push(Edge { from: self.placed[link.from], to, partitioning });
            self.targets[link.from].push(Target::Exchanged(edge, link.clone()));
        }
        self.vertices.push(vertex);
        self.heads.push(id);
        self.placed.push(to);
    }
}
