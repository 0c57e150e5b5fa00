//! Aborts the transactions that dead attempts have left open, and no others.
//!
//! A transactional id names its job. Another job's open transaction may belong to one that runs, or to
//! a savepoint, so the prefix alone proves nothing. Only these are aborted:
//!
//! - those of this job's earlier attempts;
//! - those of a job whose periodic checkpoint this one goes on from, if this one writes their
//!   messages to the same topic again, once they are too old for that job to be running still.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use yarnflow_dataflow::{Context, Result, Timestamp};

use crate::kafka::wire::Coordinators;

/// A job that runs commits a transaction within two checkpoint intervals and this much more.
const SLACK: Duration = Duration::from_secs(10);

/// A job that has written transactions. Checkpoints store it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    /// How the ids of all its attempts start.
    ids: String,
    topic: String,
    /// The time between its checkpoints.
    interval: Duration,
}

pub(super) struct Leftovers {
    /// How the ids of all jobs with this prefix start, and how those of this attempt do.
    prefix: String,
    attempt: String,
    own: Job,
    /// One task sees to the job's own attempts.
    is_first_task: bool,
    /// The jobs that this one goes on from, until they have nothing open.
    predecessors: Vec<Job>,
    /// What is to be aborted, each with the age that it must have reached.
    found: Vec<(String, Duration)>,
}

impl Leftovers {
    pub(super) fn new(prefix: &str, topic: &str, interval: Duration, context: &Context) -> Self {
        // An attempt's name starts with its job's id.
        let attempt = context.attempt_name();
        let job = attempt.split_inclusive('-').next().unwrap_or(attempt);
        Self {
            prefix: format!("{prefix}:"),
            attempt: format!("{prefix}:{attempt}:"),
            own: Job { ids: format!("{prefix}:{job}"), topic: topic.into(), interval },
            is_first_task: context.subtask() == 0,
            predecessors: Vec::new(),
            found: Vec::new(),
        }
    }

    /// How the ids of this attempt start.
    pub(super) fn attempt(&self) -> &str {
        &self.attempt
    }

    /// The jobs that whoever restores a periodic checkpoint of this task goes on from.
    pub(super) fn jobs(&self) -> Vec<Job> {
        self.predecessors.iter().chain(self.is_first_task.then_some(&self.own)).cloned().collect()
    }

    /// Takes what [`jobs`](Self::jobs) gave to the restored checkpoint.
    pub(super) fn inherit(&mut self, jobs: Vec<Job>) {
        let is_replaced = |job: &Job| job.ids != self.own.ids && job.topic == self.own.topic;
        self.predecessors.extend(jobs.into_iter().filter(is_replaced));
    }

    /// Call it at the attempt's first checkpoint. If that completes, no later attempt has begun yet,
    /// so none of its ids is found.
    pub(super) fn find(&mut self, coordinators: &mut Coordinators) -> Result<()> {
        if !self.is_first_task && self.predecessors.is_empty() {
            return Ok(());
        }
        for id in coordinators.open_ids()? {
            if id.starts_with(&self.own.ids) {
                if self.is_first_task && !id.starts_with(&self.attempt) {
                    self.found.push((id, Duration::ZERO));
                }
            } else if let Some(job) = self.predecessors.iter().find(|it| id.starts_with(&it.ids)) {
                self.found.push((id, job.interval.saturating_mul(2).saturating_add(SLACK)));
            } else if self.is_first_task && id.starts_with(&self.prefix) {
                tracing::info!(
                    "Another job has the transaction {id} open. It holds back `read_committed` \
                     consumers until that job or its successor commits it, or it expires"
                );
            }
        }
        Ok(())
    }

    /// Call it when a checkpoint is complete. Every task has committed what it restored by then, so
    /// no checkpoint that counts names what is still open.
    pub(super) fn abort(&mut self, coordinators: &mut Coordinators) -> Result<()> {
        for (id, age) in std::mem::take(&mut self.found) {
            match coordinators.open_transaction(&id)? {
                None => {}
                Some((_, began)) if !age.is_zero() && Timestamp::now() < began + age => {
                    self.found.push((id, age));
                }
                Some(_) => {
                    coordinators.abort(&id)?;
                    tracing::info!(
                        "Aborted the transaction {id}, which an earlier attempt left open"
                    );
                }
            }
        }
        if self.found.is_empty() {
            self.predecessors.clear();
        }
        Ok(())
    }
}
