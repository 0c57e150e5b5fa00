//! Lays out the channels of one deployment.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use yarnflow_core::config::keys;
use yarnflow_core::graph::{EdgeId, SlotLayout, TaskId};
use yarnflow_core::task::Deployment;
use yarnflow_core::{Config, JobGraph};

use super::tcp::{Inbound, Outbound};
use super::{Budget, ChannelId, Credits, Destination, Mailbox, Origin, OutputChannel, Peer};

/// Which worker runs which task.
pub(crate) struct Placement {
    layout: SlotLayout,
    /// The worker of each slot.
    peers: Vec<Peer>,
    pub(crate) me: Peer,
}

impl Placement {
    /// Returns `None` if the deployment has no slot, or leaves one of the job's without a worker.
    pub(crate) fn new(layout: SlotLayout, deployment: &Deployment) -> Option<Self> {
        let local: BTreeSet<u32> = deployment.slots.iter().map(|slot| slot.slot).collect();
        let me = Peer(*local.first()?);
        let mut by_address = HashMap::new();
        let peer_of = |slot| {
            if local.contains(&slot) {
                return Some(me);
            }
            let address = deployment.addresses.get(slot)?;
            Some(*by_address.entry(address).or_insert(Peer(slot)))
        };
        let peers = (0..layout.slots()).map(peer_of).collect::<Option<_>>()?;
        Some(Self { layout, peers, me })
    }

    fn peer_of(&self, task: TaskId) -> Peer {
        self.peers[self.layout.slot_of(task) as usize]
    }

    /// How many ends of channels the busiest worker holds.
    fn most_channel_ends(&self, graph: &JobGraph) -> u64 {
        let mut ends = HashMap::<Peer, u64>::new();
        for task in graph.tasks() {
            let inputs = graph.inputs(task.vertex).map(|e| graph.producers(e, task.subtask));
            let outputs = graph.outputs(task.vertex).map(|e| graph.consumers(e, task.subtask));
            let count: usize = inputs.chain(outputs).map(|peers| peers.len()).sum();
            *ends.entry(self.peer_of(task)).or_default() += count as u64;
        }
        ends.into_values().max().unwrap_or(0)
    }
}

/// One task's ends of its channels.
pub(crate) struct TaskWiring {
    pub(crate) mailbox: Arc<Mailbox>,
    /// In the order of the mailbox's channels.
    pub(crate) inputs: Vec<Origin>,
    /// For each edge that starts here, the channels to its consumers.
    pub(crate) outputs: Vec<Vec<OutputChannel>>,
}

/// One worker's channels.
pub(crate) struct Wiring {
    pub(crate) budget: Budget,
    pub(crate) tasks: BTreeMap<TaskId, TaskWiring>,
    pub(crate) channel_credits: Vec<Arc<Credits>>,
    pub(crate) inbound: BTreeMap<Peer, Inbound>,
    pub(crate) outbound: BTreeMap<Peer, Outbound>,
}

impl Wiring {
    pub(crate) fn new(graph: &JobGraph, placement: &Placement, config: &Config) -> Self {
        let memory = config.get(&keys::WORKER_MEMORY);
        let mut wirer = Wirer {
            graph,
            placement,
            force_tcp: config.get(&keys::FORCE_TCP),
            local: HashMap::new(),
            wiring: Self {
                budget: Budget::new(memory, placement.most_channel_ends(graph)),
                tasks: BTreeMap::new(),
                channel_credits: Vec::new(),
                inbound: BTreeMap::new(),
                outbound: BTreeMap::new(),
            },
        };
        let tasks: Vec<_> =
            graph.tasks().filter(|&task| placement.peer_of(task) == placement.me).collect();
        // Edges lead to later vertices, so this wires every consumer before its producers.
        tasks.into_iter().rev().for_each(|task| wirer.add(task));
        wirer.wiring
    }
}

struct Wirer<'a> {
    graph: &'a JobGraph,
    placement: &'a Placement,
    force_tcp: bool,
    /// The channels within this process that still lack their producer.
    local: HashMap<ChannelId, OutputChannel>,
    wiring: Wiring,
}

impl Wirer<'_> {
    fn add(&mut self, task: TaskId) {
        let (graph, TaskId { vertex, subtask }) = (self.graph, task);
        let channel = |(edge, producer)| ChannelId { edge, producer, consumer: subtask };
        let channels: Vec<_> = graph.input_channels(task).map(channel).collect();
        let mailbox = Arc::new(Mailbox::new(channels.len(), self.wiring.budget));
        let inputs = (0..).zip(channels).map(|(at, id)| self.input(id, &mailbox, at)).collect();
        let outputs = graph.outputs(vertex).map(|edge| self.outputs(edge, subtask)).collect();
        self.wiring.tasks.insert(task, TaskWiring { mailbox, inputs, outputs });
    }

    fn input(&mut self, id: ChannelId, mailbox: &Arc<Mailbox>, index: usize) -> Origin {
        let producer = TaskId { vertex: self.graph.edge(id.edge).from, subtask: id.producer };
        let peer = self.placement.peer_of(producer);
        if peer != self.placement.me || self.force_tcp {
            let budget = self.wiring.budget;
            let inbound = self.wiring.inbound.entry(peer).or_insert_with(|| Inbound::new(budget));
            return Origin::Remote(inbound.add(id, Arc::clone(mailbox), index), id);
        }
        let credits = self.credits();
        let destination = Destination::Local(Arc::clone(mailbox), index);
        self.local.insert(id, OutputChannel { credits: Arc::clone(&credits), destination });
        Origin::Local(credits)
    }

    fn outputs(&mut self, edge: EdgeId, producer: u32) -> Vec<OutputChannel> {
        let consumers = self.graph.consumers(edge, producer);
        consumers.map(|consumer| self.output(ChannelId { edge, producer, consumer })).collect()
    }

    fn output(&mut self, id: ChannelId) -> OutputChannel {
        self.local.remove(&id).unwrap_or_else(|| {
            let consumer = TaskId { vertex: self.graph.edge(id.edge).to, subtask: id.consumer };
            let credits = self.credits();
            let outbound = self.wiring.outbound.entry(self.placement.peer_of(consumer));
            let (outbox, index) = outbound.or_default().add(id, Arc::clone(&credits));
            OutputChannel { credits, destination: Destination::Remote(outbox, index) }
        })
    }

    fn credits(&mut self) -> Arc<Credits> {
        let credits = Arc::new(Credits::new(self.wiring.budget));
        self.wiring.channel_credits.push(Arc::clone(&credits));
        credits
    }
}

#[cfg(test)]
mod tests {
    use yarnflow_core::graph::{Edge, Partitioning, VertexId};
    use yarnflow_core::task::SlotAssignment;
    use yarnflow_core::{AllocationId, Attempt};

    use super::*;

    const PARALLELISM: u32 = 1000;
    /// A connection's buffered reader and writer.
    const CONNECTION_BYTES: usize = 16 << 10;

    fn shuffling(times: u32) -> JobGraph {
        let partitioning = Partitioning::Hash;
        let edge = |from| Edge { from: VertexId(from), to: VertexId(from + 1), partitioning };
        let chains = JobGraph::stand_in(&vec![PARALLELISM; times as usize + 1]);
        JobGraph { key_groups: PARALLELISM, edges: (0..times).map(edge).collect(), ..chains }
    }

    /// The first worker's connections, and its buffers in MiB when every channel is full.
    fn needs(slots: u32, shuffles: u32) -> (usize, usize) {
        let graph = shuffling(shuffles);
        let assign = |slot| SlotAssignment { slot, allocation: AllocationId::from_bits(1) };
        let deployment = Deployment {
            attempt: Attempt(0),
            slots: (0..slots).map(assign).collect(),
            addresses: (0..PARALLELISM).map(|slot| format!("worker-{}", slot / slots)).collect(),
            restore: None,
        };
        let placement = Placement::new(SlotLayout::of(&graph), &deployment).unwrap();
        let Wiring { budget, tasks, inbound, outbound, .. } =
            Wiring::new(&graph, &placement, &Config::default());

        let depth = budget.depth as usize;
        // A producer fills one batch beyond those that it has paid for.
        let batches = |task: &TaskWiring| {
            task.inputs.len() * depth + task.outputs.iter().flatten().count() * (depth + 1)
        };
        let connections = inbound.len() + outbound.len();
        let records = tasks.values().map(batches).sum::<usize>() * budget.batch_bytes;
        (connections, (records + connections * CONNECTION_BYTES).div_ceil(1 << 20))
    }

    #[test]
    fn a_worker_at_a_parallelism_of_1000_fits_a_quarter_of_the_default_container() {
        let container = (Config::default().get(&keys::WORKER_MEMORY).bytes() >> 20) as usize;
        for (slots, shuffles, expected) in [(1, 1, 1998), (1, 4, 1998), (4, 1, 498), (10, 4, 198)] {
            let (connections, mebibytes) = needs(slots, shuffles);
            assert_eq!(connections, expected);
            assert!(mebibytes <= container / 4, "{mebibytes} MiB for {slots} slots");
        }
    }
}
