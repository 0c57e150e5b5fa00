//! Jobs that show how time, state and checkpoints fare.

mod everything;
mod faults;
mod numbers;
mod time;

use yarnflow::Jobs;

pub(crate) fn add(jobs: Jobs) -> Jobs {
    jobs.job("every-kind-of-state", everything::job)
        .job("unreliable-ledger", faults::ledger)
        .job("failing", faults::failing)
        .job("declining", faults::declining)
        .job("two-splits", time::two_splits)
        .job("stalling", time::stalling)
        .job("dropping", time::dropping)
        .job("twins", time::twins)
        .job("watching", time::watching)
}
