//! Stream and batch jobs in Rust, on Hadoop YARN, with no JVM.
//!
//! A job is an ordinary executable. Run it, and it runs on this machine; run it with
//! `-t yarn-per-job`, and it ships itself to the cluster.
//!
//! ```no_run
//! use yarnflow::prelude::*;
//!
//! #[derive(clap::Parser)]
//! struct Args {
//!     input: String,
//!     output: String,
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     yarnflow::main(|env, args: Args| {
//!         env.read_text(args.input)
//!             .flat_map_into(|line, words| {
//!                 words.extend(line.split_ascii_whitespace().map(Text::from));
//!                 Ok(())
//!             })
//!             .key_by(|word| word)
//!             .at_end()
//!             .count()
//!             .map(|(word, count)| format!("{word}\t{count}"))
//!             .write_lines(args.output);
//!         Ok(())
//!     })
//! }
//! ```
//!
//! | To | See |
//! |---|---|
//! | start a stream | [`Environment`], [`files`], [`mod@format`], [`Sequence`] |
//! | transform it | [`Stream`], [`KeyedStream`], [`aggregate`] |
//! | hold times, dates and money | [`Timestamp`], [`Date`], [`Zone`], [`Decimal`] |
//! | work with time and state | [`Watermarks`], [`window`], [`process`] |
//! | write a source or sink | [`connector`] |
//! | test a pipeline | [`testing`] |
//! | submit jobs from a service | the `yarnflow-client` crate |

mod jobs;

pub use jobs::{Jobs, NoArgs, main};
#[doc(inline)]
pub use yarnflow_core::config::parse_duration;
#[doc(inline)]
pub use yarnflow_dataflow::{
    Aggregate, Aggregations, AsyncCalls, AtEnd, BoundedDisorder, Collector, Context, Counter, Data,
    Date, Decimal, Either, Environment, Error, Key, KeySelector, KeyedStream, LookupTable,
    ParseError, Rejected, Result, Running, Sequence, SinkHandle, Stream, Text, Timestamp,
    WatermarkGenerator, Watermarks, Zone, aggregate, process, testing, window,
};

#[doc(inline)]
pub use yarnflow_connectors::format;

/// Files on `file://` and `hdfs://`.
pub mod files {
    #[doc(inline)]
    pub use yarnflow_connectors::{Compression, FileSink, FileSource, ReadText, WriteLines};
}

/// Kafka's topics, with the feature `kafka`.
#[cfg(feature = "kafka")]
pub mod kafka {
    #[doc(inline)]
    pub use yarnflow_connectors::kafka::{Kafka, KafkaSink, KafkaSource, Message, Position};
}

/// The traits of sources and sinks.
pub mod connector {
    #[doc(inline)]
    pub use yarnflow_dataflow::{
        Checkpoint, Discovery, GlobalCommitter, Progress, Sink, SinkWriter, Source, SplitReader,
    };
}

/// What most jobs use.
pub mod prelude {
    pub use crate::files::{ReadText as _, WriteLines as _};
    pub use crate::format::Format as _;
    #[doc(no_inline)]
    pub use crate::window::{Window, Windows};
    #[doc(no_inline)]
    pub use crate::{
        Aggregations as _, Collector, Either, Environment, Sequence, Stream, Text, Timestamp,
        Watermarks, aggregate,
    };
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/connectors.md")]
struct ConnectorsPage;

#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
