//! How far an upgrade has come, so that any client can go on with it.

use yarnflow_core::TriggerId;
use yarnflow_hadoop::ApplicationId;

use super::proto::upgrade::{self, Phase};
use super::{Format, FormatError, Record, id_bits, id_bytes, invalid, proto};
use crate::StoragePath;

const FORMAT: Format = Format { magic: b"YFLWUPGR", description: "a Yarnflow upgrade's record" };

/// One version of an upgrade's record.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UpgradeRecord {
    /// Names the upgrade, and its request to stop the old job.
    pub id: TriggerId,
    /// What is to be done next.
    pub phase: UpgradePhase,
    /// The application that is replaced.
    pub old: ApplicationId,
    /// What that application runs.
    pub previous: Build,
    /// What is to run instead.
    pub next: Build,
    /// Where the old job's savepoint goes, if not to its configured directory.
    pub savepoint_directory: Option<String>,
    /// Why the previous build is to run again, if it is.
    pub rollback_cause: Option<String>,
}

/// A job whose files are staged, ready to be deployed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Build {
    /// The application that has the files. It is never submitted.
    pub files: ApplicationId,
    /// Where the masters of this build keep their records.
    pub job_directory: StoragePath,
}

/// The steps of an upgrade.
#[derive(Debug, Clone, PartialEq, Eq)]
#[allow(missing_docs, reason = "the variants describe their fields")]
pub enum UpgradePhase {
    /// The upgrade holds the job's key, and has not touched the job.
    Proposed,
    /// The old job is to stop at a savepoint.
    Stopping,
    /// The old job cannot take a savepoint, and is to end at its last checkpoint.
    Cancelling,
    /// A build is to start from where the old job has ended.
    Starting { savepoint: String },
    /// The next build is to end, so that the previous one can start.
    Retiring { savepoint: String },
    /// The upgrade is over, and has started this application.
    Completed { savepoint: String, successor: ApplicationId },
    /// The upgrade is over, and starts nothing more. `kind` is the client's name for the error.
    Abandoned { kind: String, cause: String },
}

impl UpgradePhase {
    /// Whether the upgrade still holds the job's key.
    pub fn is_open(&self) -> bool {
        !matches!(self, Self::Completed { .. } | Self::Abandoned { .. })
    }

    /// Where the old job has ended, if the upgrade has come that far.
    pub fn savepoint(&self) -> Option<&str> {
        match self {
            Self::Starting { savepoint }
            | Self::Retiring { savepoint }
            | Self::Completed { savepoint, .. } => Some(savepoint),
            _ => None,
        }
    }
}

impl Record for UpgradeRecord {
    const MAX_BYTES: u64 = 4 << 20;

    fn encode(&self) -> Vec<u8> {
        let (phase, successor, abandonment) = match &self.phase {
            UpgradePhase::Proposed => (Phase::Proposed, None, None),
            UpgradePhase::Stopping => (Phase::Stopping, None, None),
            UpgradePhase::Cancelling => (Phase::Cancelling, None, None),
            UpgradePhase::Starting { .. } => (Phase::Starting, None, None),
            UpgradePhase::Retiring { .. } => (Phase::Retiring, None, None),
            UpgradePhase::Completed { successor, .. } => {
                (Phase::Completed, Some(successor.to_string()), None)
            }
            UpgradePhase::Abandoned { kind, cause } => {
                (Phase::Abandoned, None, Some((kind.clone(), cause.clone())))
            }
        };
        let (abandonment_kind, abandonment_cause) = abandonment.unzip();
        FORMAT.frame(&proto::Upgrade {
            id: id_bytes(self.id.to_bits()),
            phase: phase.into(),
            old: self.old.to_string(),
            previous: Some(encode_build(&self.previous)),
            next: Some(encode_build(&self.next)),
            savepoint_directory: self.savepoint_directory.clone(),
            savepoint: self.phase.savepoint().map(String::from),
            rollback_cause: self.rollback_cause.clone(),
            successor,
            abandonment_cause,
            abandonment_kind,
        })
    }

    fn decode(bytes: &[u8]) -> Result<Self, FormatError> {
        let stored: proto::Upgrade = FORMAT.unframe(bytes, Self::MAX_BYTES)?;
        let savepoint = stored.savepoint().to_owned();
        let phase = match stored.phase() {
            Phase::Unspecified => return Err(invalid("the upgrade is in an unknown phase")),
            Phase::Proposed => UpgradePhase::Proposed,
            Phase::Stopping => UpgradePhase::Stopping,
            Phase::Cancelling => UpgradePhase::Cancelling,
            Phase::Starting => UpgradePhase::Starting { savepoint },
            Phase::Retiring => UpgradePhase::Retiring { savepoint },
            Phase::Completed => {
                let successor = stored.successor().parse().map_err(invalid)?;
                UpgradePhase::Completed { savepoint, successor }
            }
            Phase::Abandoned => UpgradePhase::Abandoned {
                kind: stored.abandonment_kind().into(),
                cause: stored.abandonment_cause().into(),
            },
        };
        Ok(Self {
            id: TriggerId::from_bits(id_bits(&stored.id)?),
            phase,
            old: stored.old.parse().map_err(invalid)?,
            previous: decode_build(stored.previous.unwrap_or_default())?,
            next: decode_build(stored.next.unwrap_or_default())?,
            savepoint_directory: stored.savepoint_directory,
            rollback_cause: stored.rollback_cause,
        })
    }
}

fn encode_build(build: &Build) -> upgrade::Build {
    let (files, job_directory) = (build.files.to_string(), build.job_directory.to_string());
    upgrade::Build { files, job_directory }
}

fn decode_build(stored: upgrade::Build) -> Result<Build, FormatError> {
    Ok(Build {
        files: stored.files.parse().map_err(invalid)?,
        job_directory: stored.job_directory.parse().map_err(invalid)?,
    })
}
