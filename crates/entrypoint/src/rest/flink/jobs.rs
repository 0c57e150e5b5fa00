//! The job: its status, its plan, its settings and its failures.

use std::collections::BTreeMap;
use std::time::SystemTime;

use axum::Json;
use axum::extract::State;
use serde_json::{Value, json};
use yarnflow_core::JobGraph;
use yarnflow_core::config::keys;
use yarnflow_core::graph::{Partitioning, VertexId};
use yarnflow_core::rest::{JobOverview, JobStatusReply, JobsOverview};

use super::{joined, vertices};
use crate::clock::millis;
use crate::dispatcher::JobView;
use crate::rest::Shared;
use crate::rest::extract::{Job, Observed};

pub(super) async fn ids(State(context): Shared) -> Json<Value> {
    let job = context.dispatcher.job();
    Json(json!({"jobs": [{"id": job.id, "status": job.status}]}))
}

pub(super) async fn overviews(State(context): Shared) -> Json<JobsOverview> {
    Json(JobsOverview { jobs: vec![overview(&context.dispatcher.job())] })
}

pub(super) fn overview(job: &JobView) -> JobOverview {
    let ended = job.status.is_terminal().then_some(job.modified);
    JobOverview {
        jid: job.id,
        name: job.name.clone(),
        state: job.status,
        start_time: millis(job.started),
        end_time: ended.map_or(-1, millis),
        duration: millis(ended.unwrap_or_else(SystemTime::now)) - millis(job.started),
        last_modification: millis(job.modified),
        tasks: job.tasks,
    }
}

pub(super) async fn status(Job(job): Job) -> Json<JobStatusReply> {
    Json(JobStatusReply { status: job.status })
}

pub(super) async fn details(Observed(seen): Observed) -> Json<Value> {
    let entered = seen.job.entered.iter().map(|(status, at)| (status.to_string(), millis(*at)));
    let statuses = seen.vertices().map(|vertex| vertices::status(seen.tasks_of(vertex)));
    let details = json!({
        "isStoppable": false,
        "job-type": job_type(&seen.graph),
        "maxParallelism": seen.graph.key_groups,
        "now": millis(SystemTime::now()),
        "timestamps": entered.collect::<BTreeMap<_, _>>(),
        "status-counts": vertices::tally(statuses),
        "vertices": seen.vertices().map(|it| vertices::summary(&seen, it)).collect::<Value>(),
        "plan": plan_of(&seen.graph),
        "restarts": seen.job.restarts,
    });
    Json(joined(json!(overview(&seen.job)), details))
}

fn job_type(graph: &JobGraph) -> &'static str {
    if graph.bounded { "BATCH" } else { "STREAMING" }
}

pub(super) async fn plan(State(context): Shared, _: Job) -> Json<Value> {
    Json(json!({"plan": plan_of(context.monitor.graph())}))
}

fn plan_of(graph: &JobGraph) -> Value {
    let id = |vertex| graph.vertex(vertex).operators[0].id;
    let node = |vertex: VertexId| {
        let inputs = graph.inputs(vertex).map(|edge| graph.edge(edge)).enumerate();
        let inputs = inputs.map(|(number, edge)| {
            let strategy = match edge.partitioning {
                Partitioning::Forward => "FORWARD",
                Partitioning::Rebalance => "REBALANCE",
                Partitioning::Hash => "HASH",
                Partitioning::Broadcast => "BROADCAST",
            };
            json!({
                "num": number,
                "id": id(edge.from),
                "ship_strategy": strategy,
                "exchange": "pipelined_bounded",
            })
        });
        json!({
            "id": id(vertex),
            "parallelism": graph.vertex(vertex).parallelism,
            "operator": "",
            "operator_strategy": "",
            "description": as_html(&graph.vertex(vertex).name()),
            "inputs": inputs.collect::<Value>(),
        })
    };
    let nodes: Value = (0..graph.vertices.len() as u32).map(VertexId).map(node).collect();
    json!({"jid": graph.id, "name": graph.name, "type": job_type(graph), "nodes": nodes})
}

/// Consoles that were made for Flink paste a node's description into their pages.
fn as_html(text: &str) -> String {
    [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\"", "&quot;"), ("'", "&#39;")]
        .into_iter()
        .fold(text.to_owned(), |text, (character, entity)| text.replace(character, entity))
}

pub(super) async fn configuration(State(context): Shared, Job(job): Job) -> Json<Value> {
    let config = context.monitor.config();
    Json(json!({
        "jid": job.id,
        "name": job.name,
        "execution-config": {
            "execution-mode": "PIPELINED",
            "job-parallelism": config.get(&keys::PARALLELISM),
            "object-reuse-mode": false,
            "user-config": config.redacted().collect::<BTreeMap<_, _>>(),
        },
    }))
}

pub(super) async fn exceptions(Job(job): Job) -> Json<Value> {
    let entries = job.failures.iter().map(|(at, cause)| {
        json!({
            "exceptionName": cause.kind,
            "stacktrace": cause.to_string(),
            "timestamp": millis(*at),
            "taskName": cause.operator,
            "failureLabels": {},
            "concurrentExceptions": [],
        })
    });
    let newest = job.failures.newest();
    Json(json!({
        "root-exception": newest.map(|(_, cause)| cause.to_string()),
        "timestamp": newest.map(|(at, _)| millis(*at)),
        "all-exceptions": [],
        "truncated": false,
        "exceptionHistory": {
            "entries": entries.collect::<Value>(),
            "truncated": job.failures.truncated,
        },
    }))
}
