//! Jobs that show what a submission brought about.

use yarnflow::prelude::*;
use yarnflow::{Jobs, NoArgs, Result};

pub(crate) fn add(jobs: Jobs) -> Jobs {
    jobs.job("endless", endless)
}

/// Runs until it is cancelled, at almost no cost.
fn endless(env: &Environment, _: NoArgs) -> Result<()> {
    env.source(Sequence::endless().per_second(10)).rebalance().filter(|_| false).print();
    Ok(())
}
