//! What a running job's master knows: metrics, checkpoints, failures and the outcomes of triggers.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use yarnflow_core::rest::{self, OperationResult};

use crate::error::{Error, ErrorKind, Result};
use crate::handle::JobHandle;
use crate::ids::TriggerId;
use crate::job_client::Answer;
use crate::savepoint;
use crate::status::{JobResult, JobStatus};

/// A job's figures. They start from zero with each restart, except for `restarts`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Metrics {
    /// How many times the present master has restarted the job.
    pub restarts: u32,
    /// Its chains of operators, sources first.
    pub vertices: Vec<VertexMetrics>,
}

/// The figures of one chain of operators, over all of its tasks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct VertexMetrics {
    /// The names of its operators.
    pub name: String,
    /// How many tasks run it.
    pub parallelism: u32,
    /// The records that it has received.
    pub records_in: u64,
    /// The records that it has sent to other chains.
    pub records_out: u64,
    /// How many records it has lately received in a second.
    pub records_in_per_second: f64,
    /// The share of the time in which its busiest task has lately worked, from 0 to 1.
    pub busy: f64,
    /// The highest share of the time in which a task has lately waited for the next chain.
    pub backpressured: f64,
    /// Its watermark in milliseconds since 1970, if it has one.
    pub watermark: Option<i64>,
}

/// The checkpoints and savepoints that a job's present master has seen.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Checkpoints {
    /// How many have completed.
    pub completed: u64,
    /// How many have failed.
    pub failed: u64,
    /// The URL of the newest completed checkpoint.
    pub latest: Option<String>,
    /// The URL of what the job has last started from.
    pub restored: Option<String>,
    /// The recent ones, newest first.
    pub history: Vec<Checkpoint>,
}

/// One checkpoint or savepoint. It is in progress until it has a path or a failure.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Checkpoint {
    /// The checkpoint's number, which grows within a job.
    pub id: u64,
    /// Whether it is a savepoint.
    pub is_savepoint: bool,
    /// When it was begun.
    pub triggered: SystemTime,
    /// How long it took, or has taken so far.
    pub duration: Duration,
    /// The size of its state in bytes.
    pub size: Option<u64>,
    /// Its URL. An older checkpoint may have been removed since.
    pub path: Option<String>,
    /// Why the checkpoint failed, if it did.
    pub failure: Option<String>,
}

/// Something that has made a job restart or fail.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failure {
    /// When it happened, where that is known.
    pub time: Option<SystemTime>,
    /// The operator in which it happened, if it was in one.
    pub operator: Option<String>,
    /// What happened.
    pub message: String,
}

/// What has become of a [triggered](JobHandle::trigger_savepoint) savepoint or stop.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum TriggerOutcome {
    /// The savepoint is being taken, or waits for the job to run.
    InProgress,
    /// The savepoint is complete.
    #[non_exhaustive]
    Completed {
        /// Its URL.
        savepoint: String,
    },
    /// There is no savepoint, and the job runs on.
    #[non_exhaustive]
    Failed {
        /// The kind of error that waiting for it would have given.
        kind: ErrorKind,
        /// Why the savepoint failed.
        message: String,
    },
    /// The job has ended, and its master with it. The result of a stop names its savepoint.
    #[non_exhaustive]
    JobEnded {
        /// How the job ended.
        result: JobResult,
    },
}

impl JobHandle {
    /// The job's figures now. It fails as [`ErrorKind::Ended`] once the job has ended.
    pub async fn metrics(&self) -> Result<Metrics> {
        let wire::Job { restarts, vertices } = self.observe("").await?;
        let vertex = |vertex: wire::Vertex| VertexMetrics {
            name: vertex.name,
            parallelism: vertex.parallelism,
            records_in: vertex.metrics.read_records,
            records_out: vertex.metrics.write_records,
            records_in_per_second: vertex.rates.read_records,
            busy: vertex.rates.busy,
            backpressured: vertex.rates.backpressured,
            watermark: vertex.watermark,
        };
        Ok(Metrics { restarts, vertices: vertices.into_iter().map(vertex).collect() })
    }

    /// The job's checkpoints. It fails as [`ErrorKind::Ended`] once the job has ended, and then its
    /// [result](JobResult::checkpoint) names the last.
    pub async fn checkpoints(&self) -> Result<Checkpoints> {
        let wire::Checkpoints { summary: rest::Checkpoints { counts, latest }, history } =
            self.observe("/checkpoints").await?;
        let checkpoint = |entry: wire::Checkpoint| Checkpoint {
            id: entry.id,
            is_savepoint: entry.is_savepoint,
            triggered: time(entry.trigger_timestamp),
            duration: Duration::from_millis(entry.end_to_end_duration.unwrap_or(0)),
            size: entry.state_size,
            path: entry.external_path,
            failure: entry.failure_message,
        };
        Ok(Checkpoints {
            completed: counts.completed,
            failed: counts.failed,
            latest: latest.completed.map(|it| it.external_path),
            restored: latest.restored.map(|it| it.external_path),
            history: history.into_iter().map(checkpoint).collect(),
        })
    }

    /// The job's recent failures, newest first. After its end, only one that has ended it is known.
    pub async fn failures(&self) -> Result<Vec<Failure>> {
        let read = |master: crate::rest::Master| async move { master.observe("/exceptions").await };
        Ok(match self.0.ask(read).await? {
            Answer::Reply(wire::Exceptions { exception_history }) => {
                let failure = |entry: wire::Exception| Failure {
                    time: Some(time(entry.timestamp)),
                    operator: entry.task_name,
                    message: entry.stacktrace,
                };
                exception_history.entries.into_iter().map(failure).collect()
            }
            Answer::Ended(JobResult { status, diagnostics, .. }) => {
                let cause = diagnostics.filter(|_| status == JobStatus::Failed);
                Vec::from_iter(cause.map(|message| Failure { time: None, operator: None, message }))
            }
        })
    }

    /// What has become of a trigger. It fails as [`ErrorKind::NotFound`] if the job's present master
    /// does not know the trigger, as after a failover.
    pub async fn trigger_outcome(&self, id: TriggerId) -> Result<TriggerOutcome> {
        let operation =
            match self.0.ask(|master| async move { master.operation(id.0).await }).await? {
                Answer::Reply(Some(reply)) => reply.operation,
                Answer::Reply(None) => {
                    let message = format!("the job's master does not know the trigger {id}");
                    return Err(Error::new(ErrorKind::NotFound, message));
                }
                Answer::Ended(result) => return Ok(TriggerOutcome::JobEnded { result }),
            };
        Ok(match operation {
            None => TriggerOutcome::InProgress,
            Some(OperationResult { location: Some(savepoint), .. }) => {
                TriggerOutcome::Completed { savepoint }
            }
            Some(OperationResult { failure_cause: Some(failure), .. }) => {
                let error = savepoint::error_of(failure);
                TriggerOutcome::Failed { kind: error.kind(), message: error.to_string() }
            }
            Some(_) => TriggerOutcome::JobEnded { result: self.wait().await? },
        })
    }

    async fn observe<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        match self.0.ask(|master| async move { master.observe(route).await }).await? {
            Answer::Reply(reply) => Ok(reply),
            Answer::Ended(result) => Err(Error::new(ErrorKind::Ended, format!("the job {result}"))),
        }
    }
}

fn time(millis: u64) -> SystemTime {
    UNIX_EPOCH.checked_add(Duration::from_millis(millis)).unwrap_or(UNIX_EPOCH)
}

/// The parts of Flink's replies that are read here.
mod wire {
    use serde::Deserialize;

    #[derive(Deserialize)]
    pub(super) struct Job {
        pub(super) restarts: u32,
        pub(super) vertices: Vec<Vertex>,
    }

    #[derive(Deserialize)]
    pub(super) struct Vertex {
        pub(super) name: String,
        pub(super) parallelism: u32,
        pub(super) watermark: Option<i64>,
        pub(super) metrics: Totals,
        pub(super) rates: Rates,
    }

    #[derive(Deserialize)]
    #[serde(rename_all = "kebab-case")]
    pub(super) struct Totals {
        pub(super) read_records: u64,
        pub(super) write_records: u64,
    }

    #[derive(Deserialize)]
    #[serde(rename_all = "kebab-case")]
    pub(super) struct Rates {
        pub(super) read_records: f64,
        pub(super) busy: f64,
        pub(super) backpressured: f64,
    }

    #[derive(Deserialize)]
    pub(super) struct Checkpoints {
        #[serde(flatten)]
        pub(super) summary: yarnflow_core::rest::Checkpoints,
        pub(super) history: Vec<Checkpoint>,
    }

    #[derive(Deserialize)]
    pub(super) struct Checkpoint {
        pub(super) id: u64,
        pub(super) is_savepoint: bool,
        pub(super) trigger_timestamp: u64,
        pub(super) end_to_end_duration: Option<u64>,
        pub(super) state_size: Option<u64>,
        pub(super) external_path: Option<String>,
        pub(super) failure_message: Option<String>,
    }

    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    pub(super) struct Exceptions {
        pub(super) exception_history: History,
    }

    #[derive(Deserialize)]
    pub(super) struct History {
        pub(super) entries: Vec<Exception>,
    }

    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    pub(super) struct Exception {
        pub(super) timestamp: u64,
        pub(super) task_name: Option<String>,
        pub(super) stacktrace: String,
    }
}
