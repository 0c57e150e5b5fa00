//! Flink's routes that only read. Their fields are Flink's, with a few of our own beside them.

mod checkpoints;
mod cluster;
mod jobs;
mod throwable;
mod vertices;

use axum::routing::get;
use serde_json::Value;

pub(super) use self::throwable::failure_cause;
use super::Routes;

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/config", get(cluster::dashboard))
        .route("/overview", get(cluster::overview))
        .route("/jobmanager/config", get(cluster::configuration))
        .route("/taskmanagers", get(cluster::workers))
        .route("/taskmanagers/{worker}", get(cluster::worker))
        .route("/jobs", get(jobs::ids))
        .route("/jobs/overview", get(jobs::overviews))
        .route("/jobs/{job}", get(jobs::details))
        .route("/jobs/{job}/status", get(jobs::status))
        .route("/jobs/{job}/config", get(jobs::configuration))
        .route("/jobs/{job}/plan", get(jobs::plan))
        .route("/jobs/{job}/exceptions", get(jobs::exceptions))
        .route("/jobs/{job}/checkpoints", get(checkpoints::statistics))
        .route("/jobs/{job}/checkpoints/config", get(checkpoints::configuration))
        .route("/jobs/{job}/checkpoints/details/{checkpoint}", get(checkpoints::details))
        .route("/jobs/{job}/vertices/{vertex}", get(vertices::details))
        .route("/jobs/{job}/vertices/{vertex}/watermarks", get(vertices::watermarks))
        .route("/jobs/{job}/vertices/{vertex}/backpressure", get(vertices::backpressure))
}

/// One object with the fields of two.
fn joined(mut object: Value, more: Value) -> Value {
    if let (Value::Object(fields), Value::Object(more)) = (&mut object, more) {
        fields.extend(more);
    }
    object
}
