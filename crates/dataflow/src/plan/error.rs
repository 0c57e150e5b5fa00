//! Why planning fails.

use yarnflow_core::graph::InvalidGraph;

use super::MAX_CHAIN_LENGTH;
use crate::Error;

/// Why a job has no plan.
#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    /// The job's own code refused, or described something impossible.
    #[error(transparent)]
    Job(Error),
    /// The executable does not hold the job that was asked for.
    #[error(
        "this executable has no {asked}; choose with `-c NAME` among those that it holds: {held}"
    )]
    NoSuchJob {
        /// The job that was asked for.
        asked: String,
        /// Those that there are.
        held: String,
    },
    /// Two operators were given one uid.
    #[error("two operators have the uid `{0}`")]
    DuplicateUid(String),
    /// The executable's digest is needed, and it cannot be read.
    #[error("cannot read this executable, to tell operators without a uid apart")]
    Executable(#[source] std::io::Error),
    /// A chain has too many operators.
    #[error("a chain has over {MAX_CHAIN_LENGTH} operators; divide it with `new_chain`")]
    LongChain,
    /// A sink would delete other files of its own job.
    #[error(
        "a sink overwrites {directory}, which would delete the job's own files in {other}; keep those elsewhere"
    )]
    Overwritten {
        /// The sink's directory.
        directory: String,
        /// The directory of another sink, of checkpoints or of savepoints.
        other: String,
    },
    /// The graph cannot be run.
    #[error(transparent)]
    Invalid(#[from] InvalidGraph),
    /// A worker built another graph than the one that was submitted.
    #[error(
        "this executable builds another job than the one submitted, from operator `{0}` on. Ship \
         the build that planned the job, and read outside values through `Environment::planned`"
    )]
    Mismatch(String),
}
