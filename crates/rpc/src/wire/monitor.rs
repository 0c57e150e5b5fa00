//! The messages of `monitor.proto`.

use std::time::Duration;

use yarnflow_core::metrics::{
    CounterSample, Laggard, OperatorSample, TaskSample, TaskTotals, WorkerSample,
};
use yarnflow_core::rest::{LogChunk, LogFile, Logs};

use super::{Wire, pb, required};
use yarnflow_core::protocol::RpcError;

scalar!(i64 as i64, Clone::clone, std::convert::identity);
scalar!(Duration as u64, |time| time.as_nanos().try_into().unwrap_or(u64::MAX), Self::from_nanos);

message!(WorkerSample { resident_bytes, log_url, attempt, tasks });
message!(TaskSample { operators, counters; task, totals });
message!(TaskTotals { bytes_in, records_out, bytes_out, busy, idle, blocked });
message!(OperatorSample { records_in, watermark, laggard; id });
message!(Laggard { split, watermark, stalled, silent });
message!(CounterSample { operator, name, value });
message!(Logs { logs });
message!(LogFile { container, name, size });
message!(LogChunk { offset, next_offset, text });
