//! The typed API that job authors write, and the operators behind it.
//!
//! This crate is internal: depend on `yarnflow` instead, which re-exports its public part.
//!
//! - A [`Stream`] only describes work. Planning turns the description into a job graph for the
//!   master, and each worker repeats it to get the operators.
//! - Operators work on batches. Each is compiled for its own record types and closures, and hands
//!   its output to the next through one dynamic call per batch.
//! - An operator has one input type and one output type. Several inputs are a union, and several
//!   outputs a sum type that the next operators take apart.
//! - Nothing here owns a thread, a socket or an open file. [`runtime`] is what the TaskExecutor
//!   uses, and [`extension`] what a crate with operators of its own does.
//! - Each module uses only those in its own and in earlier groups below.

// Values.
mod date;
mod decimal;
mod either;
mod halt;
mod key;
mod time;
#[doc(hidden)]
pub mod time_text;
#[doc(hidden)]
pub mod typed;
mod watermark;
mod zone;

// What runs in a task.
mod channel;
mod context;
mod debloater;
mod operator;
mod task;

// How a job is described and planned.
mod environment;
mod jobs;
mod plan;
mod stream;

// The features, each with its methods on streams and its operators.
pub mod aggregate;
mod deduplicate;
mod join;
pub mod process;
mod sink;
mod source;
pub mod window;

// Ways in.
#[doc(hidden)]
pub mod extension;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzzing;
#[doc(hidden)]
pub mod runtime;
pub mod testing;

mod sealed {
    /// Keeps other crates from implementing a trait, so that it can grow.
    pub trait Sealed {}
}

#[doc(inline)]
pub use yarnflow_state::{Data, Error, Key, Result, Text};

pub use aggregate::keyed::{AtEnd, Running};
pub use aggregate::{Aggregate, Aggregations};
pub use context::Context;
pub use context::metrics::Counter;
pub use date::Date;
pub use decimal::Decimal;
pub use either::Either;
pub use environment::Environment;
pub use join::LookupTable;
pub use key::KeySelector;
pub use operator::{AsyncCalls, Collector};
pub use sink::{Checkpoint, GlobalCommitter, Sink, SinkWriter};
pub use source::{Discovery, Progress, Sequence, Source, SplitReader};
pub use stream::{KeyedStream, Rejected, SinkHandle, Stream};
pub use time::Timestamp;
pub use typed::ParseError;
pub use watermark::{BoundedDisorder, WatermarkGenerator, Watermarks};
pub use zone::Zone;
