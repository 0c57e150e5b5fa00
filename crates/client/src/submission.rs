//! All that is settled before a cluster is started.

use std::path::PathBuf;
use std::sync::Arc;

use yarnflow_core::{Config, JobGraph, Secret};

use crate::scratch::Scratch;

#[derive(Clone)]
pub(crate) struct Submission {
    pub(crate) config: Config,
    pub(crate) graph: JobGraph,
    pub(crate) secret: Secret,
    pub(crate) executables: Executables,
    /// Whether a local job outlives its client.
    pub(crate) is_detached: bool,
}

/// Each is a path on this machine, or a URL.
#[derive(Clone, Default)]
pub(crate) struct Executables {
    pub(crate) entrypoint: PathBuf,
    pub(crate) taskexecutor: PathBuf,
    /// The one that has given the plan on this machine. A plan that was made earlier has none.
    pub(crate) planner: Option<PathBuf>,
    /// Holds the copy of an executable on HDFS.
    pub(crate) download: Option<Arc<Scratch>>,
}

impl Submission {
    pub(crate) fn new(config: Config, graph: JobGraph, executables: Executables) -> Self {
        Self { config, graph, secret: Secret::random(), executables, is_detached: false }
    }
}
