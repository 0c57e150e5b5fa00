//! What a worker measures. Counts start from 0 with each attempt.

use std::time::Duration;

use crate::graph::TaskId;
use crate::{Attempt, OperatorId};

/// One worker at one moment.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct WorkerSample {
    /// The memory that its process has resident, where the system tells.
    pub resident_bytes: Option<u64>,
    /// The NodeManager's page for its container's logs.
    pub log_url: Option<String>,
    /// The attempt that its tasks belong to.
    pub attempt: Attempt,
    /// A sample of each of the worker's tasks.
    pub tasks: Vec<TaskSample>,
}

/// One task at one moment.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TaskSample {
    /// The task.
    pub task: TaskId,
    /// What it has done so far.
    pub totals: TaskTotals,
    /// Its operators.
    pub operators: Vec<OperatorSample>,
    /// The counters that they keep.
    pub counters: Vec<CounterSample>,
}

/// What has passed through a task's exchanges, and how it has spent its time.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct TaskTotals {
    /// The bytes that it has received. Between the tasks of one worker, they are an estimate.
    pub bytes_in: u64,
    /// The records that it has sent.
    pub records_out: u64,
    /// Their bytes.
    pub bytes_out: u64,
    /// The time in its operators.
    pub busy: Duration,
    /// The time for which it had nothing to do.
    pub idle: Duration,
    /// The time for which a consumer could take no more.
    pub blocked: Duration,
}

impl TaskTotals {
    /// The totals of two tasks together.
    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        self.combine(other, u64::saturating_add, Duration::saturating_add)
    }

    /// What has been added since `earlier`.
    #[must_use]
    pub fn since(self, earlier: Self) -> Self {
        self.combine(earlier, u64::saturating_sub, Duration::saturating_sub)
    }

    /// The time that these totals cover.
    pub fn elapsed(&self) -> Duration {
        self.busy.saturating_add(self.idle).saturating_add(self.blocked)
    }

    fn combine(
        self,
        other: Self,
        counts: fn(u64, u64) -> u64,
        times: fn(Duration, Duration) -> Duration,
    ) -> Self {
        Self {
            bytes_in: counts(self.bytes_in, other.bytes_in),
            records_out: counts(self.records_out, other.records_out),
            bytes_out: counts(self.bytes_out, other.bytes_out),
            busy: times(self.busy, other.busy),
            idle: times(self.idle, other.idle),
            blocked: times(self.blocked, other.blocked),
        }
    }
}

/// One operator of one task.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OperatorSample {
    /// The operator.
    pub id: OperatorId,
    /// The records that it has been given.
    pub records_in: u64,
    /// The newest watermark that it has emitted, in milliseconds since 1970.
    pub watermark: Option<i64>,
    /// If it makes watermarks, the input that they wait for.
    pub laggard: Option<Laggard>,
}

/// Of the splits that are not idle, the one that is furthest behind in event time.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Laggard {
    /// Its name. `None` if the operator does not see splits, and has one watermark for its input.
    pub split: Option<String>,
    /// Its watermark, if it has one yet.
    pub watermark: Option<i64>,
    /// For how long it has been the laggard, at that watermark.
    pub stalled: Duration,
    /// Whether the last look for its records found none.
    pub silent: bool,
}

/// A counter that an operator keeps by name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CounterSample {
    /// The operator's name.
    pub operator: String,
    /// The counter's name.
    pub name: String,
    /// The counter's value.
    pub value: u64,
}

/// The counter in which a window counts the records that came too late for it.
pub const LATE_RECORDS: &str = "late_records";

/// The counter of those late records that the job did not ask for, and that are therefore lost.
pub const DROPPED_RECORDS: &str = "dropped_records";

/// The counter of the records whose time was too far ahead of the clock to move the watermark.
pub const FUTURE_RECORDS: &str = "future_records";

/// The counter in which a source keeps how many records it has yet to read. It also falls.
pub const PENDING_RECORDS: &str = "pending_records";
