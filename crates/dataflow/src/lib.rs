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
//! - Nothing here owns a thread, a socket or an open file. [`runtime`] is the seam to the
//!   TaskExecutor.

pub mod aggregate;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzzing;
pub mod process;
#[doc(hidden)]
pub mod runtime;
pub mod testing;
#[doc(hidden)]
pub mod typed;
pub mod window;

mod builtin;
mod context;
mod data;
mod date;
mod decimal;
mod environment;
mod join;
mod key;
mod operator;
mod plan;
mod sink;
mod source;
mod state;
mod stream;
mod text;
mod time;
mod time_text;
mod watermark;
mod zone;

mod sealed {
    /// Keeps other crates from implementing a trait, so that it can grow.
    pub trait Sealed {}
}

pub use aggregate::{Aggregate, Aggregations};
pub use builtin::Sequence;
pub use context::Context;
pub use data::{Data, Error, Key, Result};
pub use date::Date;
pub use decimal::Decimal;
pub use environment::Environment;
pub use key::KeySelector;
pub use operator::{AsyncCalls, Collector};
pub use runtime::metrics::Counter;
pub use sink::{Sink, SinkWriter};
pub use source::{Discovery, Progress, Source, SplitReader};
pub use stream::{AtEnd, Either, KeyedStream, Running, SinkHandle, Stream};
pub use text::Text;
pub use time::Timestamp;
pub use typed::ParseError;
pub use watermark::{BoundedDisorder, WatermarkGenerator, Watermarks};
pub use zone::Zone;
