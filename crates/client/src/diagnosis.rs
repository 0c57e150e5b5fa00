//! Why a job makes no progress.

use std::fmt;

use yarnflow_core::rest;

use crate::handle::{Answer, Cluster};
use crate::{JobHandle, JobResult, JobStatus, Result, yarn};

/// How a job is doing.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnosis {
    /// Its status.
    pub status: JobStatus,
    /// How many times its present master has restarted it. `None` without a master.
    pub restarts: Option<u32>,
    /// What holds it back, the gravest first. A healthy job has none.
    pub findings: Vec<Finding>,
}

/// One thing that holds a job back.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// What sort of thing it is.
    pub kind: FindingKind,
    /// A sentence for people, which names the slot, operator, split or checkpoint.
    pub message: String,
}

/// The sorts of [`Finding`]. They print in lower case, as in `missing-slots`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FindingKind {
    /// YARN has not started the job's master.
    Queued,
    /// The job has failed, or restarts after a failure.
    Failure,
    /// It has fewer slots than it needs.
    MissingSlots,
    /// A worker does not answer.
    SilentWorker,
    /// Its checkpoints fail, or one is overdue.
    Checkpoint,
    /// An operator is too slow for those before it.
    Backpressure,
    /// A split holds event time back.
    Watermark,
    /// Records came too late, and were dropped.
    DroppedRecords,
    /// Records had a time far ahead of the clock, which the watermark did not follow.
    FutureRecords,
    /// One that this client is too old to know. The message still tells.
    Other,
}

impl JobHandle {
    /// Answers "why is it stuck?", also before the job has a master and after its end.
    ///
    /// ```no_run
    /// # async fn example(job: yarnflow_client::JobHandle) -> yarnflow_client::Result<()> {
    /// for finding in job.diagnose().await?.findings {
    ///     println!("{}: {}", finding.kind, finding.message);
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub async fn diagnose(&self) -> Result<Diagnosis> {
        if self.status().await? == JobStatus::Initializing
            && let Cluster::Yarn(application) = self.cluster()
            && let report = yarn::report(application).await?
            && report.master.is_none()
            && !report.state.is_terminal()
        {
            let reason = match report.diagnostics.trim() {
                "" => "it gives no reason",
                reason => reason,
            };
            let message =
                format!("YARN has no master running, in queue {}: {reason}", report.queue);
            let findings = vec![Finding { kind: FindingKind::Queued, message }];
            return Ok(Diagnosis { status: JobStatus::Initializing, restarts: None, findings });
        }
        Ok(match self.ask(|master| async move { master.diagnosis().await }).await? {
            Answer::Reply(diagnosis) => Diagnosis::of_master(diagnosis),
            Answer::Ended(result) => Diagnosis::of_end(result),
        })
    }
}

impl Diagnosis {
    fn of_master(rest::Diagnosis { state, restarts, findings }: rest::Diagnosis) -> Self {
        let finding =
            |rest::Finding { kind, message }| Finding { kind: FindingKind::of(kind), message };
        let findings = findings.into_iter().map(finding).collect();
        Self { status: JobStatus::of(state), restarts: Some(restarts), findings }
    }

    fn of_end(JobResult { status, diagnostics, .. }: JobResult) -> Self {
        let failure = diagnostics.filter(|_| status == JobStatus::Failed);
        let finding = failure.map(|message| Finding { kind: FindingKind::Failure, message });
        Self { status, restarts: None, findings: finding.into_iter().collect() }
    }
}

impl FindingKind {
    fn of(kind: rest::FindingKind) -> Self {
        match kind {
            rest::FindingKind::Failure => Self::Failure,
            rest::FindingKind::MissingSlots => Self::MissingSlots,
            rest::FindingKind::SilentWorker => Self::SilentWorker,
            rest::FindingKind::Checkpoint => Self::Checkpoint,
            rest::FindingKind::Backpressure => Self::Backpressure,
            rest::FindingKind::Watermark => Self::Watermark,
            rest::FindingKind::DroppedRecords => Self::DroppedRecords,
            rest::FindingKind::FutureRecords => Self::FutureRecords,
            rest::FindingKind::Other => Self::Other,
        }
    }
}

impl fmt::Display for FindingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Queued => "queued",
            Self::Failure => "failure",
            Self::MissingSlots => "missing-slots",
            Self::SilentWorker => "silent-worker",
            Self::Checkpoint => "checkpoint",
            Self::Backpressure => "backpressure",
            Self::Watermark => "watermark",
            Self::DroppedRecords => "dropped-records",
            Self::FutureRecords => "future-records",
            Self::Other => "other",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_finding_that_only_a_newer_master_knows_keeps_its_message() {
        let reply = r#"{"state": "RUNNING", "restarts": 0, "novelty": 1,
                        "findings": [{"kind": "skew", "message": "one key is hot"}]}"#;
        let expected = Finding { kind: FindingKind::Other, message: "one key is hot".into() };
        assert_eq!(Diagnosis::of_master(serde_json::from_str(reply).unwrap()).findings, [expected]);
    }
}
