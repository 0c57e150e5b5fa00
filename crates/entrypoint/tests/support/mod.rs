//! A job and a worker for tests that need no engine.

use yarnflow_core::graph::{Operator, Program, Vertex};
use yarnflow_core::{Config, JobGraph, JobId, OperatorId};

/// An executable that runs the shell script given to [`config`].
pub(crate) const WORKER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/worker.sh");

/// A job of one operator with two tasks.
pub(crate) fn graph() -> JobGraph {
    let operator = Operator { id: OperatorId::from_bits(1), name: "source".into(), fingerprint: 1 };
    JobGraph {
        id: JobId::random(),
        name: "<b>clicks</b>".into(),
        program: Program::default(),
        planned: Vec::new(),
        key_groups: 128,
        bounded: false,
        local_paths: Vec::new(),
        vertices: vec![Vertex {
            operators: vec![operator],
            parallelism: 2,
            slot_group: "default".into(),
        }],
        edges: Vec::new(),
    }
}

/// A configuration under which [`WORKER`] runs `script`, and has the slots for [`graph`].
pub(crate) fn config(script: &str, settings: &[(&str, &str)]) -> Config {
    let mut config = Config::default();
    let worker =
        [("containerized.taskmanager.env.SCRIPT", script), ("taskmanager.numberOfTaskSlots", "2")];
    for (key, value) in worker.iter().chain(settings) {
        config.set(key, *value).expect("the setting is valid");
    }
    config
}
