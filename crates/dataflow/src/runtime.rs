//! All that the TaskExecutor needs to run a job, without knowing any record type.
//!
//! The TaskExecutor owns threads, channels and storage. On each task's thread it builds a [`Chain`]
//! from the [`Plan`], with [`Outlet`]s for its output, and steps a [`StreamTask`] that feeds it.
//! Types are erased per batch, never per record.

pub use yarnflow_state::{
    PendingState, RestoredState, StateEncoder, StateSizes, from_stored, size_of_record, to_stored,
};

pub use crate::channel::{
    AnyBatch, Credit, Event, InFlight, Item, MAX_RECORD_BYTES, Outlet, Payload, Queues, SourceEvent,
};
pub use crate::context::{Interrupts, TaskSetup, metrics};
pub use crate::halt::Halt;
pub use crate::jobs::Jobs;
pub use crate::operator::Chain;
pub use crate::plan::{Plan, PlanError};
pub use crate::task::{Mail, Next, Parcel, StreamTask, TaskHost};
