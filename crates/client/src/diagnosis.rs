//! Why a job makes no progress.

use std::fmt;

use serde::{Deserialize, Serialize};
use yarnflow_core::rest;

use crate::error::Result;
use crate::handle::JobHandle;
use crate::job_client::Answer;
use crate::status::{JobResult, JobStatus};

/// How a job is doing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The job's status at the time of the diagnosis.
    pub status: JobStatus,
    /// How many times its present master has restarted it. `None` without a master.
    pub restarts: Option<u32>,
    /// What holds it back, the gravest first. A healthy job has none.
    pub findings: Vec<Finding>,
}

/// One thing that holds a job back.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// What sort of thing it is.
    pub kind: FindingKind,
    /// A sentence for people, which names the slot, operator, split or checkpoint.
    pub message: String,
}

/// The sorts of [`Finding`]. They print in lower case, as in `missing-slots`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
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
    /// An upgrade has ended the job's application, and has yet to start the next.
    Upgrade,
    /// The job's secret cannot be read, so its master cannot be asked.
    Inaccessible,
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
        let (status, cluster) = (self.status().await?, &self.0.cluster);
        let only = |kind, message| {
            Ok(Diagnosis { status, restarts: None, findings: vec![Finding { kind, message }] })
        };
        if status == JobStatus::Upgrading {
            let message = "an upgrade is under way; if its client is gone, any other can finish it or \
                           roll it back";
            return only(FindingKind::Upgrade, message.into());
        }
        if status == JobStatus::Initializing
            && cluster.application_id().is_some()
            && let report = cluster.report().await?
            && report.master.is_none()
            && !report.state.is_terminal()
        {
            let reason = match report.diagnostics.trim() {
                "" => "it gives no reason",
                reason => reason,
            };
            let message =
                format!("YARN has no master running, in queue {}: {reason}", report.queue);
            return only(FindingKind::Queued, message);
        }
        if !status.is_terminal()
            && let Err(cause) = cluster.connect().await
        {
            return only(
                FindingKind::Inaccessible,
                format!("only YARN's view is known: {cause:#}"),
            );
        }
        Ok(match self.0.ask(|master| async move { master.diagnosis().await }).await? {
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
            Self::Upgrade => "upgrade",
            Self::Inaccessible => "inaccessible",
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
