//! What a person sees who follows YARN's tracking URL.
//!
//! It is plain text, so a job's name or failure can never become markup.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use yarnflow_core::VERSION;

use super::Context;

pub(super) async fn show(State(context): State<Arc<Context>>) -> impl IntoResponse {
    let (job, workers) = (context.dispatcher.job(), *context.workers.borrow());
    let (id, counts, latest) = (job.id, job.checkpoints.counts, job.checkpoints.latest);
    let rows = [
        ("Job", Some(job.name)),
        ("Id", Some(id.to_string())),
        ("Status", Some(job.status.to_string())),
        ("Started", jiff::Timestamp::try_from(job.started).ok().map(|time| format!("{time:.0}"))),
        ("Tasks", Some(format!("{} of {} running", job.tasks.running, job.tasks.total))),
        ("Workers", Some(workers.workers.to_string())),
        ("Slots", Some(format!("{} of {} free", workers.free_slots, workers.slots))),
        ("Checkpoints", Some(format!("{} completed, {} failed", counts.completed, counts.failed))),
        ("Last checkpoint", latest.completed.map(|stored| stored.external_path)),
        ("Last savepoint", latest.savepoint.map(|stored| stored.external_path)),
        ("Restarts", Some(job.restarts.to_string())),
        ("Last failure", job.failure.map(|failure| failure.to_string())),
    ];
    let facts: String = rows
        .into_iter()
        .filter_map(|(label, value)| Some(format!("{label:<17}{}\n", value?)))
        .collect();
    let text = format!(
        "Yarnflow {VERSION}

{facts}
GET   /v1/overview
GET   /v1/jobs/overview
GET   /v1/jobs/{id}/status
GET   /v1/jobs/{id}/checkpoints
GET   /v1/jobs/{id}/execution-result

With the job's secret:
PATCH /v1/jobs/{id}?mode=cancel
POST  /v1/jobs/{id}/savepoints
POST  /v1/jobs/{id}/stop
POST  /v1/savepoint-disposal
"
    );
    ([(header::X_CONTENT_TYPE_OPTIONS, "nosniff"), (header::REFRESH, "5")], text)
}
