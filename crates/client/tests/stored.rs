//! What a service stores with serde opens in every later release.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use yarnflow_client::{ApplicationId, Event, Job, JobId, JobResult, JobStatus, Plan};

fn reopen<T: Serialize + DeserializeOwned>(stored: Value) -> T {
    let opened = T::deserialize(&stored).expect("it opens");
    assert_eq!(json!(opened), stored);
    opened
}

#[test]
fn ids_statuses_events_and_results_keep_their_form() {
    reopen::<ApplicationId>(json!("application_1700000000000_0042"));
    reopen::<JobId>(json!("5f0c1d0e8a7b4c3d9e2f1a0b6c7d8e9f"));
    assert_eq!(reopen::<JobStatus>(json!("CANCELED")), JobStatus::Canceled);
    reopen::<Event>(json!({"event": "created", "application_id": "application_1_0002"}));
    reopen::<Event>(json!({"event": "awaiting-checkpoint"}));
    let result: JobResult = reopen(json!({
        "status": "FINISHED", "runtime": {"secs": 1, "nanos": 5}, "diagnostics": null,
        "savepoint": "hdfs://nn/s", "checkpoint": null, "dropped_records": 2,
    }));
    assert_eq!((result.savepoint(), result.dropped_records()), (Some("hdfs://nn/s"), 2));
}

#[test]
fn a_job_and_its_plan_keep_their_form() {
    let graph = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/v1.graph");
    let graph = STANDARD.encode(std::fs::read(graph).unwrap());
    let stored_plan = json!({"graph": graph, "parallelism": 2, "warnings": []});
    let plan: Plan = reopen(stored_plan.clone());
    assert_eq!((plan.name(), plan.slots()), ("wörter", 2));

    let job: Job = reopen(json!({
        "executable": "/a/jobs", "entrypoint": "/a/entrypoint", "name": "words",
        "args": ["--input", [255]], "settings": [["parallelism.default", "2"]],
        "detached": false, "plan": stored_plan,
    }));
    let args = ["--input".into(), OsString::from_vec(vec![255])];
    assert_eq!(job, Job::named("/a/jobs", "words").args(args).parallelism(2).plan(plan));
    assert_eq!(
        serde_json::from_value::<Job>(json!({"executable": "job"})).unwrap(),
        Job::new("job")
    );
}
