//! How a sibling crate adds operators and exchanges whose batches are not lists of records, such
//! as columnar ones.
//!
//! It implements [`AnyBatch`] for its batches, and [`Stage`] for its operators and for the
//! producer's end of its edges. A [`Step`] opens the one, and each of the step's [`Link`]s the other.
//! A stage converts to and from [`Batch`] where it meets a [`Stream`].

pub use crate::channel::{AnyBatch, Batch, Event, Outlet};
pub use crate::context::Activity;
pub use crate::halt::Halt;
pub use crate::operator::{Control, ExchangeSetup, NodeSetup, Signal, Stage, guard};
pub use crate::plan::{Link, Step, StepId};
use crate::{Data, Environment, Stream};

/// The job that `stream` belongs to, and the links by which a step gets its records.
pub fn into_links<T>(stream: Stream<T>) -> (Environment, Vec<Link>) {
    (stream.env, stream.links)
}

/// Adds `step` to the job. Its output ends if all of its inputs do, and has event time if any has.
pub fn add_step(env: &Environment, step: Step) -> StepId {
    env.draft().add(step)
}

/// The output of `step`, whose stage must emit a [`Batch`] of `T`s.
pub fn output_of<T: Data>(env: &Environment, step: StepId) -> Stream<T> {
    Stream::after(env, step)
}
