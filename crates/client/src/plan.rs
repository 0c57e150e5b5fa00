//! How a job would run.

use std::fmt;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use yarnflow_core::config::keys;
use yarnflow_core::graph::{SlotLayout, VertexId};
use yarnflow_core::launch::PlanRequest;
use yarnflow_core::{Config, JobGraph};
use yarnflow_storage::Record;

use crate::error::{Error, ErrorKind, Result};

/// How a job would run. It can be stored with serde, and [deployed](crate::Job::plan) later.
///
/// It holds the job's arguments, and the values that the job has read while it planned.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "StoredPlan", into = "StoredPlan")]
pub struct Plan {
    graph: Arc<JobGraph>,
    parallelism: u32,
    warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct StoredPlan {
    /// The stored format of a graph, in Base64.
    graph: String,
    parallelism: u32,
    warnings: Vec<String>,
}

impl Plan {
    pub(crate) fn new(graph: JobGraph, config: &Config, warnings: Vec<String>) -> Self {
        Self { graph: Arc::new(graph), parallelism: config.get(&keys::PARALLELISM).get(), warnings }
    }

    /// The graph of one more submission, unless that would have been planned otherwise.
    pub(crate) fn graph_for(
        &self,
        PlanRequest { program, config }: &PlanRequest,
    ) -> Result<JobGraph> {
        let other = if *program != self.graph.program {
            "other arguments, or for another job of the executable".to_owned()
        } else if config.get(&keys::PARALLELISM).get() != self.parallelism {
            format!("another `{}`", keys::PARALLELISM.name())
        } else if config.get(&keys::KEY_GROUPS).get() != self.graph.key_groups {
            format!("another `{}`", keys::KEY_GROUPS.name())
        } else {
            let graph = JobGraph::clone(&self.graph).renewed();
            return Ok(JobGraph {
                name: config.get(&keys::PIPELINE_NAME).unwrap_or(graph.name),
                ..graph
            });
        };
        Err(Error::new(ErrorKind::Configuration, format!("the job's plan was made with {other}")))
    }

    /// The job's name.
    pub fn name(&self) -> &str {
        &self.graph.name
    }

    /// How many slots the job needs.
    pub fn slots(&self) -> u32 {
        SlotLayout::of(&self.graph).slots()
    }

    /// What a deployment would [warn](crate::Event::Warning) of.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The plan in the JSON of Flink's `info`, with a node for each chain of operators.
    pub fn to_json(&self) -> String {
        format!("{:#}", describe(&self.graph))
    }
}

/// Leaves out the arguments, which may hold a password.
impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan")
            .field("name", &self.name())
            .field("slots", &self.slots())
            .field("warnings", &self.warnings)
            .finish_non_exhaustive()
    }
}

impl From<Plan> for StoredPlan {
    fn from(Plan { graph, parallelism, warnings }: Plan) -> Self {
        Self { graph: STANDARD.encode(graph.encode()), parallelism, warnings }
    }
}

impl TryFrom<StoredPlan> for Plan {
    type Error = String;

    fn try_from(StoredPlan { graph, parallelism, warnings }: StoredPlan) -> Result<Self, String> {
        let unusable = |cause: &dyn fmt::Display| format!("cannot use the stored plan: {cause}");
        let bytes = STANDARD.decode(graph).map_err(|error| unusable(&error))?;
        let graph = JobGraph::decode(&bytes).map_err(|error| unusable(&error))?;
        Ok(Self { graph: Arc::new(graph), parallelism, warnings })
    }
}

fn describe(graph: &JobGraph) -> Value {
    let nodes = (0..).map(VertexId).zip(&graph.vertices).map(|(id, vertex)| {
        let predecessors = graph.inputs(id).map(|edge| graph.edge(edge)).map(|edge| {
            let strategy = format!("{:?}", edge.partitioning).to_uppercase();
            json!({"id": edge.from.0 + 1, "ship_strategy": strategy, "side": "second"})
        });
        let pact = match (graph.inputs(id).next(), graph.outputs(id).next()) {
            (None, _) => "Data Source",
            (_, None) => "Data Sink",
            _ => "Operator",
        };
        json!({
            "id": id.0 + 1,
            "type": vertex.name(),
            "pact": pact,
            "contents": vertex.name(),
            "parallelism": vertex.parallelism,
            "predecessors": Value::from_iter(predecessors),
        })
    });
    json!({"nodes": Value::from_iter(nodes)})
}
